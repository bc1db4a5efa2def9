"""The options that pytest and `python -m warpcheck` share, and the run of the program."""

import shlex
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._card import Card
from .._program import find

# Each option with its value's name, the program's option for it, and its help.
_PASSED = [
    ("json", "FILE", "json-file", "write what `warpcheck verify --json` prints"),
    ("sarif", "FILE", "sarif-file", "write a SARIF log"),
    ("baseline", "FILE", "baseline", "fail only for findings that this baseline lacks"),
    ("timeout", "SECONDS", "timeout", "the most time for each launch; 0 is no limit"),
]


def architecture(name: str) -> str:
    """Checks a name, and spells it as the compilers do."""
    Card.named(name)
    return f"sm_{name.rpartition('_')[2]}"


def add_options(add: Callable[..., object], prefix: str) -> None:
    """Declares them to `argparse` or pytest."""

    def option(name: str, text: str, **more: Any) -> None:
        add(f"--{prefix}{name}", dest=f"warpcheck_{name.replace('-', '_')}", help=text, **more)

    option(
        "arch",
        "the architecture to compile for where there is no GPU (default: sm_80)",
        metavar="ARCH",
        type=architecture,
        default="sm_80",
    )
    for name, value, _, text in _PASSED:
        option(name, text, metavar=value)
    option("write-baseline", "accept this run's findings as the baseline", action="store_true")
    option("keep", "keep the captured launches in this folder", metavar="FOLDER", type=Path)
    option("options", "more options for `warpcheck verify`", metavar="WORDS", type=shlex.split)


def verify(folder: Path, chosen: Any, is_verbose: bool) -> list[str]:
    """The command that verifies the launches in a folder. It copies them, if they are to be kept."""
    if chosen.warpcheck_keep:
        shutil.copytree(folder, chosen.warpcheck_keep, dirs_exist_ok=True)
    words = [find(), "verify", f"--captures={folder}"]
    for name, _, flag, _ in _PASSED:
        value = getattr(chosen, f"warpcheck_{name}")
        words += [f"--{flag}={value}"] * (value is not None)
    words += ["--write-baseline"] * chosen.warpcheck_write_baseline
    words += ["--quiet"] * (not is_verbose)
    return words + (chosen.warpcheck_options or [])
