"""`verify`: from any kind of kernel to runs of the program, and back to one result."""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from . import _program
from ._job import Grid, Job, Request, Sizes
from ._results import KernelResult, Result, read_kernel

# Each front end imports its library, so it is loaded only for a kernel of that library.
_FRONT_ENDS = {"triton": "._triton", "numba": "._numba", "cupy": "._cupy", "cupyx": "._cupy"}
_STRING = "<string>"


def verify(
    kernel: object,
    /,
    *arguments: Any,
    grid: Grid | None = None,
    block: Sizes | None = None,
    signature: Any = None,
    constexprs: Mapping[str, Any] | None = None,
    assume: str | Iterable[str] = (),
    exact: bool = True,
    arch: str | int | None = None,
    name: str | None = None,
    strict: bool = False,
    timeout: float | None = None,
    options: Sequence[str] = (),
    flags: Sequence[str] = (),
    **keywords: Any,
) -> Result:
    """Proves a kernel free of races and barrier divergence for all data, or shows a fault.

    Args:
        kernel: A Triton, Numba or CuPy kernel, CUDA or PTX as a string, or a file's path.
        arguments: Example arguments, as for a launch. Arrays may be on the CPU.
        grid: The grid, or for Triton a function that gives it. `None` is any size.
        block: The block. `None` is any size. Triton takes `num_warps` instead.
        signature: The types of a Triton or Numba kernel's parameters, in place of examples.
        constexprs: Triton's constants, for names that this function has too.
        assume: Conditions on the inputs, such as `"n > 0 && distinct(ids)"`.
        exact: Whether numbers, shapes and indices keep their example values, or may be any.
        arch: The architecture; `sm_80` by default.
        name: Only the kernels of this name, in a source with several.
        strict: Whether notes, and faults that need degenerate input, are violations.
        timeout: The seconds for each kernel; 60 by default.
        options: More options for `warpcheck verify`.
        flags: More flags for the CUDA or OpenCL compiler.
        keywords: Triton's arguments and options, such as `BLOCK=128` and `num_warps=8`.

    Raises:
        Error: The kernel does not compile, an assumption is wrong, or a tool is missing.
    """
    keywords |= constexprs or {}
    request = Request(arguments, keywords, signature, grid, str(arch or "sm_80"), exact)
    conditions = [assume] if isinstance(assume, str) else assume
    common = [f"--assume={condition}" for condition in conditions] + _words(options)
    given = {"arch": arch, "kernel": name, "timeout": timeout}
    common += (f"--{key}={value}" for key, value in given.items() if value is not None)
    common += ["--strict"] * strict

    jobs = list(_jobs(kernel, request))
    for job in jobs:
        job.block = block or job.block
        job.flags += _words(flags)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda job: _run(job, exact, common), jobs))
    if not any(results):
        raise _program.Error("there is no kernel to verify")
    source = {_STRING: jobs[0].source} if isinstance(jobs[0].source, str) else {}
    return Result(tuple(result for each in results for result in each), source)


def _jobs(kernel: object, request: Request) -> Iterable[Job]:
    if isinstance(kernel, str | os.PathLike):
        request.refuse_triton_options()
        if request.signature is not None:
            raise TypeError("only Triton and Numba kernels take a signature")
        job = _source(kernel)
        job.grid = request.grid
        job.arguments = request.by_position()
        return [job]
    if hasattr(kernel, "_dsl_cls") or (
        callable(kernel) and hasattr(type(kernel).__call__, "_dsl_cls")
    ):
        from . import _cute

        return _cute.jobs(kernel, request)
    for kind in type(kernel).__mro__:
        if front_end := _FRONT_ENDS.get(kind.__module__.partition(".")[0]):
            jobs: Iterable[Job] = import_module(front_end, __package__).jobs(kernel, request)
            return jobs
    kinds = "a Triton, Numba or CuPy kernel, a `cute.jit` function, CUDA or PTX, or a path"
    raise TypeError(f"verify() takes {kinds}, not {type(kernel).__name__}")


def _source(given: str | os.PathLike[str]) -> Job:
    if not isinstance(given, str) or re.fullmatch(r"[^\n{]+\.\w+", given):
        return Job(Path(given))
    return Job(given, ".ptx" if re.search(r"^\s*\.version\s", given, re.MULTILINE) else ".cu")


def _words(given: Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _run(job: Job, exact: bool, options: list[str]) -> list[KernelResult]:
    with tempfile.TemporaryDirectory(prefix="warpcheck") as scratch:
        launch, renamed = job.save(Path(scratch), exact, lambda _: True), {}
        Path(scratch, "launch.json").write_text(json.dumps(launch))
        if isinstance(job.source, str):
            renamed = {launch["source"]: _STRING}
            if not any(word.startswith("--config") for word in options):
                # A `warpcheck.toml` above the working folder is about that project's own files.
                empty = Path(scratch, "warpcheck.toml")
                empty.touch()
                options = [*options, f"--config={empty}"]
        try:
            files = _program.verify([f"--captures={scratch}", "--no-cache", *options])
        except _program.Error as error:
            message = str(error)
            for old, new in renamed.items():
                message = message.replace(os.path.join(scratch, old), new)
            raise _program.Error(message) from None
    kernels = (kernel for file in files for kernel in file.get("kernels", ()))
    return [read_kernel(kernel, job.configuration, renamed) for kernel in kernels]
