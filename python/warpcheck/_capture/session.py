"""What one process has captured."""

import json
import os
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any

from .._card import Card, is_present
from .._job import Job, keep
from .comparisons import pass_comparisons
from .imports import when_imported
from .stale import is_stale

# The module that hooks each library.
_HOOKS = {"triton": "triton", "torch": "torch", "numba.cuda": "numba", "cupy": "cupy"}
# A launch's line is the innermost one that is in none of these.
_LIBRARIES = {"warpcheck", "triton", "torch", "numba", "numba_cuda", "cupy", "cupyx", "functools"}
# Of launches that differ only in what their index arrays hold, so many are kept.
_MOST_CONTENTS = 8


class Session:
    """Captures this process's launches into a folder, which other processes may share."""

    def __init__(self, folder: Path, architecture: str) -> None:
        self.folder, self.architecture = folder, architecture
        self.card = None if is_present() else Card.named(architecture)
        """The card that stands in for a missing one. Kernels then do not run."""
        self.test: str | None = None
        self.is_guessing = False
        """Whether this test has taken an integer from an array that a kernel should have filled."""
        self.has_skipped = False
        """Whether this test has launched a kernel that did not run."""
        self._contents: defaultdict[str, set[str]] = defaultdict(set)

    def start(self) -> None:
        """Hooks each library, now or when it is imported."""
        # Inductor's own launcher would go past Triton's.
        os.environ["TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER"] = "0"
        for library, hooks in _HOOKS.items():
            when_imported(library, partial(self._hook, hooks))
        if self.card:
            when_imported("numpy.testing", lambda: pass_comparisons(sys.modules["numpy.testing"]))

    def _hook(self, name: str) -> None:
        try:
            import_module(f".{name}", __package__).hook(self)
        except Exception as error:  # noqa: BLE001
            self.miss(name, f"its launches cannot be captured: {error}")

    def begin(self, test: str | None) -> None:
        """Says which test makes the launches that follow."""
        self.test, self.is_guessing, self.has_skipped = test, False, False

    def capture(self, kernel: str, describe: Callable[[], Job], can_read: bool = True) -> None:
        """Keeps a launch. Whatever goes wrong is reported at the end, and spares the test."""
        self.has_skipped = self.card is not None
        try:
            job = describe()
            launch = job.save(self.folder, True, lambda _: False)
            launch |= {"architecture": self.architecture, "is_guess": self.is_guessing}
            if 0 in (launch["grid"] or ()):
                if self.is_guessing:
                    self.miss(
                        kernel, "its grid is empty, maybe since an earlier kernel did not run"
                    )
                return
            seen = self._contents[json.dumps(launch)]
            if len(seen) < _MOST_CONTENTS:
                launch |= job.save(
                    self.folder, True, lambda array: can_read and not is_stale(array.value)
                )
                seen.add(self._write(launch))
        except Exception as error:  # noqa: BLE001
            self.miss(kernel, f"{type(error).__name__}: {error}")

    def miss(self, kernel: str, cause: str) -> None:
        """Lists something as not checked."""
        self._write({"kernel": kernel, "failure": cause.strip(), "test": self.test})

    def fail(self, error: BaseException) -> None:
        """Lists a test that an error kept from its launches: any with no GPU, else a compiler's."""
        is_compilers = type(error).__module__.startswith(
            ("triton.", "numba.", "cupy.cuda.compiler")
        )
        if self.card or is_compilers:
            last = str(error).strip().rpartition("\n")[2]
            self.miss(self.test or "", f"the test stopped at {type(error).__name__}: {last}")

    def _write(self, launch: dict[str, Any]) -> str:
        whole = json.dumps(launch | {"place": _place(), "test": self.test})
        return keep(self.folder, whole.encode(), ".json", json.dumps(launch).encode())


def _is_machinery(frame: FrameType) -> bool:
    # Inductor generates a launcher for each kernel, which has no file.
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in _LIBRARIES or frame.f_code.co_filename == "<string>"


def _place() -> str | None:
    frame: FrameType | None = sys._getframe()
    while frame and _is_machinery(frame):
        frame = frame.f_back
    if not frame or frame.f_code.co_filename.startswith("<frozen"):
        return None
    path = Path(frame.f_code.co_filename)
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"{shown}:{frame.f_lineno}"
