"""Runs the `warpcheck` program that the wheel carries."""

import json
import os
import subprocess
from collections.abc import Sequence
from functools import cache
from importlib.metadata import files
from typing import Any


class Error(Exception):
    """Bad input or a missing tool, in the program's words."""


@cache
def find() -> str:
    """The program of this very installation, which need not be on the path."""
    for file in files("warpcheck") or ():
        if file.name == "warpcheck" and file.parent.name == "bin":
            return os.path.abspath(str(file.locate()))
    raise Error("this installation of warpcheck has lost its program; install the wheel again")


def verify(arguments: Sequence[str]) -> list[dict[str, Any]]:
    """The objects that `warpcheck verify --json` prints."""
    ran = subprocess.run(
        [find(), "verify", "--json", *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if ran.returncode not in (0, 1, 3):
        message = ran.stderr.strip().removeprefix("error: ")
        raise Error(message or f"warpcheck ended with status {ran.returncode}")
    # Only a newline ends an object: `splitlines` would also cut at separators inside a name.
    return [json.loads(line) for line in ran.stdout.split("\n") if line]
