"""What each kind of kernel is turned into: a source, and what is known of its launch."""

import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._arrays import Array

Sizes = int | Sequence[int | None]
Grid = Sizes | Callable[[dict[str, Any]], Sizes]


@dataclass
class Request:
    """The arguments of `verify` that say what to compile."""

    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    signature: Any
    grid: Grid | None
    architecture: str
    exact: bool

    @property
    def capability(self) -> int:
        """The architecture as a number, such as 90."""
        number = re.fullmatch(r"(?:sm_|compute_)?(\d+)[af]?", self.architecture)
        if not number:
            raise ValueError(f"write the architecture like sm_90, not {self.architecture!r}")
        return int(number[1])

    def by_position(self) -> dict[str, Any]:
        """The arguments of a CUDA kernel, which may come in one tuple as they do for CuPy."""
        return {f"param{index}": value for index, value in enumerate(self.unpacked())}

    def unpacked(self) -> tuple[Any, ...]:
        """The arguments, for a kernel that cannot take a tuple."""
        is_packed = len(self.arguments) == 1 and isinstance(self.arguments[0], tuple)
        return tuple(self.arguments[0]) if is_packed else self.arguments

    def refuse_triton_options(self) -> None:
        """Says so if something was given that only Triton understands, such as a misspelt option."""
        if self.keywords or callable(self.grid):
            unknown = next(iter(self.keywords), "a function as the grid")
            raise TypeError(f"verify() takes {unknown} only for a Triton kernel that has it")


@dataclass
class Job:
    """One run of the program."""

    source: Path | str
    suffix: str = ".cu"
    grid: Grid | None = None
    configuration: str | None = None
    options: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    def bind(self, values: Mapping[str, Any], exact: bool) -> None:
        """Passes on example arguments: the integers' values, and which arrays overlap."""
        arrays = {name: array for name, value in values.items() if (array := Array.of(value))}
        first, end = "", 0
        for name, array in sorted(arrays.items(), key=lambda item: item[1].low):
            if array.low == array.high:
                continue
            if array.low < end:
                offset = array.address - arrays[first].address
                self.options.append(f"--alias={name}={first}{f'{offset:+}' if offset else ''}")
            else:
                first = name
            end = max(end, array.high)
        if exact:
            for name, value in values.items():
                if isinstance(value, numbers.Integral):
                    self.options.append(f"--arg={name}={int(value)}")


def with_names(ptx: str, names: Sequence[str | None]) -> tuple[str, list[str]]:
    """PTX whose kernel's parameters have these names, and what `verify` then calls each.

    A compiler's own parameters come last, and have no name.
    """
    entry = re.search(r"\.entry\s+([\w$]+)", ptx)
    plain = [name if name and name.isascii() else None for name in names]

    def rename(found: re.Match[str]) -> str:
        name = dict(enumerate(plain)).get(int(found[1]))
        return f"{found[0]}${name.replace('.', '$')}" if name else found[0]

    if entry:
        ptx = re.sub(rf"(?<![\w$]){re.escape(entry[1])}_param_(\d+)\b", rename, ptx)
    return ptx, [name or f"param{index}" for index, name in enumerate(plain)]
