"""What each kind of kernel is turned into: a source, and what is known of its launch."""

import hashlib
import numbers
import os
import re
import struct
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ._arrays import Array
from ._card import Card
from ._program import Error

Sizes = int | Sequence[int | None]
Grid = Sizes | Callable[[dict[str, Any]], Sizes]

# No access needs more, so launches that differ only beyond it are one.
_ALIGNMENT = 16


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
        return Card.named(self.architecture).capability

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
    """One launch of a kernel. What it leaves out may be anything."""

    source: Path | str
    suffix: str = ".cu"
    grid: Grid | None = None
    block: Sizes | None = None
    cluster: Sizes | None = None
    shared: int | None = None
    kernel: str | None = None
    """The kernel's name, if the source may have others."""
    file: str | None = None
    """The Python file that the kernel is written in."""
    configuration: str | None = None
    instances: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    arguments: dict[str, Any] = field(default_factory=dict)
    boxes: dict[str, tuple[list[int], int]] = field(default_factory=dict)
    """For each tensor map, its box's extents and the bytes of an element."""
    facts: list[str] = field(default_factory=list)
    is_exact: bool = True
    """Whether the arguments are all that the kernel is given, so that their sizes fit it."""

    def save(self, folder: Path, exact: bool, is_known: Callable[[Array], bool]) -> dict[str, Any]:
        """The launch as `verify --captures` reads it. The files that it names go into `folder`.

        Unless it is `exact`, the arguments give only their types, and which arrays overlap.
        """
        arrays = {
            name: array for name, value in self.arguments.items() if (array := Array.of(value))
        }
        exact &= self.is_exact
        arguments: dict[str, Any] = {
            name: number
            for name, value in self.arguments.items()
            if exact and (number := _number(value))
        }
        for name, (allocation, offset) in _placements(arrays).items():
            array = arrays[name]
            contents = array.contents() if exact and is_known(array) else None
            arguments[name] = {
                "array": {
                    "allocation": allocation,
                    "offset": offset,
                    "axes": list(zip(array.shape, array.strides, strict=True)) if exact else None,
                    "element": array.element,
                    "bytes": array.item_bytes,
                    "contents": contents and keep(folder, contents, ".bin"),
                }
            }
        source = self.source
        return {
            "source": keep(folder, source.encode(), self.suffix)
            if isinstance(source, str)
            else os.path.abspath(source),
            "file": self.file,
            "kernel": self.kernel,
            "instances": self.instances,
            "flags": self.flags,
            "grid": _sizes(self.grid),
            "block": _sizes(self.block),
            "cluster": _sizes(self.cluster),
            "shared": self.shared,
            "arguments": arguments,
            "boxes": self.boxes,
            "facts": self.facts,
        }


def keep(folder: Path, contents: bytes, suffix: str, key: bytes | None = None) -> str:
    """Writes a file that is named after its contents or a key, unless it is there."""
    name = hashlib.sha256(key or contents).hexdigest()[:24] + suffix
    # Another process may be writing the same one.
    with suppress(FileExistsError), open(folder / name, "xb") as file:
        file.write(contents)
    return name


def _number(value: Any) -> dict[str, int] | None:
    if isinstance(value, numbers.Integral) or type(value).__name__ in ("bool", "bool_"):
        return {"integer": int(value) % (1 << 64)}
    if isinstance(value, numbers.Real):
        return {"real": struct.unpack("Q", struct.pack("d", float(value)))[0]}
    return None


def _placements(arrays: Mapping[str, Array]) -> dict[str, tuple[int, int]]:
    """For each array, the number of its group of overlapping ones, and its offset in that."""
    places, first, start, end = {}, 0, 0, 0
    for name, array in sorted(arrays.items(), key=lambda item: item[1].low):
        position = list(arrays).index(name)
        # One with no elements or no storage overlaps nothing.
        if array.low == array.high or not array.address:
            places[name] = (position, array.address - array.low)
            continue
        if array.low >= end:
            first, start = position, array.low - array.low % _ALIGNMENT
        places[name], end = (first, array.address - start), max(end, array.high)
    return places


def _sizes(sizes: Grid | None) -> list[int | None] | None:
    if sizes is None or callable(sizes):
        return None
    axes = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    if not 1 <= len(axes) <= 3:
        raise Error(f"a grid or a block has one to three sizes, not {len(axes)}")
    # A size that fits no word is refused as the largest one is.
    words = [size if size is None or 0 <= size < 1 << 32 else (1 << 32) - 1 for size in axes]
    return [None if size is None else int(size) for size in words] + [1] * (3 - len(axes))


def with_names(
    ptx: str, names: Sequence[str | None], symbol: str = r"[\w$]+"
) -> tuple[str, list[str]]:
    """PTX whose kernel's parameters have these names, and what `verify` then calls each.

    A compiler's own parameters come last, and have no name.
    """
    entry = re.search(rf"\.entry\s+({symbol})\s*\(", ptx)
    plain = [name if name and name.isascii() else None for name in names]

    def rename(found: re.Match[str]) -> str:
        name = dict(enumerate(plain)).get(int(found[1]))
        return f"{found[0]}${name.replace('.', '$')}" if name else found[0]

    if entry:
        ptx = re.sub(rf"(?<![\w$]){re.escape(entry[1])}_param_(\d+)\b", rename, ptx)
    return ptx, [name or f"param{index}" for index, name in enumerate(plain)]
