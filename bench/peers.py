#!/usr/bin/env python3
"""Compares one thread of `warpcheck explore` with SPIN or TLC: verdicts, time and memory."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean

PROMELA = {".pml", ".spin", ".pm", ".prom", ".promela", ".prm", ".pr"}


@dataclass
class Run:
    output: str
    seconds: float
    megabytes: float


@dataclass
class Result:
    """One check of a model. `options` make Warpcheck do the same check."""

    options: list[str]
    verdict: str
    states: int
    seconds: float
    megabytes: float


def run(command: list[str], folder: str, limit: float) -> Run:
    started = time.monotonic()
    with subprocess.Popen(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as child:
        timer = threading.Timer(limit, child.kill)
        timer.start()
        assert child.stdout
        output = child.stdout.read().decode(errors="replace")
        usage = os.wait4(child.pid, 0)[2]
        timer.cancel()
    # On a busy machine, the CPU time is the nearer to what an idle one would show.
    seconds = min(time.monotonic() - started, usage.ru_utime + usage.ru_stime)
    return Run(output, seconds, usage.ru_maxrss / 1024)


def last_number(pattern: str, text: str) -> int:
    return int(float(["0", *re.findall(pattern, text)][-1]))


def pan(folder: str, flags: list[str], limit: float) -> tuple[str, Run]:
    """Only the search with the least depth limit that is enough is timed."""
    for depth in (100_000, 3_000_000, 60_000_000):
        search = run(["./pan", "-n", "-b", f"-m{depth}", *flags], folder, limit)
        if "depth limit reached" not in search.output:
            is_cut = re.search("out of memory|MEMLIM bound|VECTORSZ", search.output)
            if is_cut or "errors: " not in search.output:
                break
            return "holds" if "errors: 0" in search.output else "violated", search
    return "unknown", search


def spin(model: Path, limit: float, optimise: str) -> Iterator[Result]:
    """Safety, then without end states if one is invalid, then all the model's properties."""
    with tempfile.TemporaryDirectory() as folder:
        generated = run(["spin", "-a", str(model)], folder, limit)
        if not Path(folder, "pan.c").exists():
            return
        source = "".join(Path(folder, f"pan.{it}").read_text("latin-1") for it in "ch")
        if re.search(r"\bc_(code|expr|decl|state|track)\b", model.read_text("latin-1")):
            return

        def build(*defines: str) -> float:
            Path(folder, "pan").unlink(missing_ok=True)
            sizes = ["-DVECTORSZ=4096", "-DMEMLIM=7000"]
            command = ["gcc", f"-O{optimise}", "-w", *sizes, *defines, "-o", "pan", "pan.c"]
            return run(command, folder, max(limit, 20)).seconds

        def check(built: float, flags: list[str], options: list[str]) -> tuple[Result, str]:
            if not Path(folder, "pan").exists():
                return Result(options, "unknown", 0, built, 0), ""
            verdict, search = pan(folder, flags, limit)
            states = last_number(r"([\d.e+]+) states, stored", search.output)
            seconds = generated.seconds + built + search.seconds
            return Result(options, verdict, states, seconds, search.megabytes), search.output

        built = build("-DSAFETY", "-DNOCLAIM")
        safety, output = check(built, [], ["--claim", "none"])
        if "partial order reduction invalid" in output:
            # That refutes an `xr` or `xs` hint, and says nothing of the model's checks.
            built = build("-DSAFETY", "-DNOCLAIM", "-DNOREDUCE")
            safety, output = check(built, [], ["--claim", "none"])
        yield safety
        if "invalid end state (at" in output:
            yield check(built, ["-E"], ["--claim", "none", "--no-deadlock"])[0]
        names = re.findall(r"^ltl (\w+):", generated.output, re.MULTILINE)
        has_progress = re.search(r"^\tprogstate\[\d+\]\[\d+\] = 1", source, re.MULTILINE)
        if re.search(r"^\t(#define NCLAIMS\t|accpstate\[\d+\]\[\d+\] = 1)", source, re.MULTILINE):
            built = build()
            for name in names:
                yield check(built, ["-a", "-N", name], ["--claim", name])[0]
            if not names and not has_progress:
                yield check(built, ["-a", "-E"], ["--no-deadlock"])[0]
        if has_progress:
            built = build("-DNP", "-DNOCLAIM")
            yield check(built, ["-l", "-E"], ["--claim", "progress", "--no-deadlock"])[0]


def tlc(arguments: argparse.Namespace, module: Path, config: Path) -> Iterator[Result]:
    java = ["java", "-XX:+UseParallelGC", "-XX:ParallelGCThreads=2", "-Xmx4g"]
    java += [f"-DTLA-Library={arguments.library}", "-cp", str(arguments.jar), "tlc2.TLC"]
    with tempfile.TemporaryDirectory() as folder:
        command = [*java, "-workers", "1", "-metadir", folder, "-config", str(config), module.name]
        search = run(command, str(module.parent), arguments.limit)
    verdict = "holds" if "No error has been found" in search.output else "unknown"
    if re.search("is violated|were violated|Deadlock reached", search.output):
        verdict = "violated"
    states = last_number(r"(\d+) distinct states found", search.output.replace(",", ""))
    options = ["--config", str(config)]
    yield Result(options, verdict, states, search.seconds, search.megabytes)


Case = tuple[Path, Callable[[], Iterator[Result]]]


def cases(arguments: argparse.Namespace) -> Iterator[tuple[str, Case]]:
    for path in arguments.paths:
        if path.suffix == ".cfg":
            manifests = (it / "manifest.json" for it in path.parents)
            manifest = next(it for it in manifests if it.exists())
            root = manifest.parents[2]
            for module in json.loads(manifest.read_text())["modules"]:
                if any(root / it["path"] == path for it in module["models"]):
                    file = root / module["path"]
                    yield os.path.relpath(path), (file, partial(tlc, arguments, file, path))
            continue
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.suffix in PROMELA:
                yield (
                    os.path.relpath(file),
                    (file, partial(spin, file, arguments.limit, arguments.optimise)),
                )


def warpcheck(arguments: argparse.Namespace, model: Path, options: list[str]) -> Result:
    command = [str(arguments.warpcheck), "explore", str(model), *options, *arguments.option]
    command += ["--json", "--device", "cpu", "--threads", "1", "--timeout", str(arguments.limit)]
    search = run(command, ".", 2 * arguments.limit)
    lines = [it for it in search.output.splitlines() if it.startswith('{"')]
    value = json.loads(lines[-1]) if lines else {"verdict": "error"}
    return Result(
        options, value["verdict"], int(value.get("states", 0)), search.seconds, search.megabytes
    )


def main() -> None:
    def resolved(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("paths", nargs="+", type=resolved, help="Promela, or .cfg files of tlaplus/Examples")
    add(
        "--warpcheck", type=resolved, default=Path(__file__).parents[1] / "target/release/warpcheck"
    )
    add("--option", action="append", default=[], help="one more argument for Warpcheck")
    add("--jar", type=resolved, help="tla2tools.jar")
    add("--library", type=resolved, default=".", help="the community modules, for TLC")
    add("--limit", type=float, default=60, help="seconds for each search")
    add("--optimise", default="2", help="gcc's level for SPIN; 0 is quicker for verdicts alone")
    add("--jobs", type=int, default=1, help="models at a time")
    add("--saved", type=Path, help="keeps the peer's results, so that it need not run again")
    arguments = parser.parse_args()
    saved = {}
    if arguments.saved and arguments.saved.exists():
        saved = dict(map(json.loads, arguments.saved.read_text().splitlines()))

    def compare(name: str, case: Case) -> list[tuple[Result, Result]]:
        model, peer = case
        if name not in saved:
            saved[name] = [asdict(it) for it in peer()]
            if arguments.saved:
                with arguments.saved.open("a") as file:
                    file.write(json.dumps([name, saved[name]]) + "\n")
        ended = [Result(**it) for it in saved[name] if it["verdict"] != "unknown"]
        pairs = [(it, warpcheck(arguments, model, it.options)) for it in ended]
        for pair in pairs:
            sides = [
                f"{it.verdict}\t{it.states}\t{it.seconds:.2f}\t{it.megabytes:.0f}" for it in pair
            ]
            options = "" if model.suffix == ".tla" else " ".join(pair[0].options)
            print("\t".join([name, options, *sides]) + "\n", end="", flush=True)
        return pairs

    print("model\toptions\tpeer\tstates\ts\tMB\twarpcheck\tstates\ts\tMB")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        pairs = [it for some in pool.map(lambda it: compare(*it), cases(arguments)) for it in some]
    agreed = [(a, b) for a, b in pairs if a.verdict == b.verdict]
    wrong = sum({a.verdict, b.verdict} == {"holds", "violated"} for a, b in pairs)
    print(f"{len(pairs)} checks: {len(agreed)} agree, {wrong} differ")
    for least in (0, 100_000, 1_000_000):
        chosen = [(a, b) for a, b in agreed if a.states >= least and a.seconds >= 1]
        if chosen:
            faster = [a.seconds / b.seconds for a, b in chosen]
            smaller = geometric_mean(a.megabytes / b.megabytes for a, b in chosen)
            print(
                f"{len(chosen)} of {least} states or more: {geometric_mean(faster):.1f} times as"
                f" fast (at least {min(faster):.2f}), in {smaller:.1f} times less memory"
            )
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
