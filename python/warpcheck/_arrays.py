"""Example arrays of PyTorch, NumPy, CuPy and Numba."""

import ctypes
from dataclasses import dataclass, field
from math import prod
from typing import Any

# The contents of a longer array of integers are not passed on.
_MOST_BYTES = 8 << 20


@dataclass(frozen=True)
class Array:
    """Where an array lies. Strides are in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    item_bytes: int
    dtype: Any
    value: Any = field(default=None, compare=False, repr=False)

    @staticmethod
    def of(value: Any) -> "Array | None":
        """The layout of `value`, if it is an array."""
        if isinstance(value, Array):
            return value
        if hasattr(value, "data_ptr") and hasattr(value, "element_size"):
            size = value.element_size()
            strides = tuple(stride * size for stride in value.stride())
            return Array(value.data_ptr(), tuple(value.shape), strides, size, value.dtype, value)
        layout = getattr(value, "__cuda_array_interface__", None)
        # NumPy's scalars have an interface too, but no length.
        if layout is None and hasattr(type(value), "__len__"):
            layout = getattr(value, "__array_interface__", None)
        if layout is None:
            return None
        shape, size = tuple(layout["shape"]), value.dtype.itemsize
        packed = (size * prod(shape[axis + 1 :]) for axis in range(len(shape)))
        strides = tuple(layout.get("strides") or packed)
        return Array(layout["data"][0], shape, strides, size, value.dtype, value)

    def data_ptr(self) -> int:
        """With `dtype`, this is all that Triton asks of a tensor."""
        return self.address

    @property
    def low(self) -> int:
        """Its lowest address."""
        return self.address + sum(min(0, reach) for reach in self._reaches())

    @property
    def high(self) -> int:
        """The address after its highest. An array with no elements ends at `low`."""
        if 0 in self.shape:
            return self.low
        return self.address + sum(max(0, reach) for reach in self._reaches()) + self.item_bytes

    @property
    def element(self) -> str:
        """Whether its elements are `signed`, `unsigned` or `other` numbers."""
        name = str(self.dtype).removeprefix("torch.")
        if name.startswith(("uint", "bool")):
            return "unsigned"
        return "signed" if name.startswith("int") else "other"

    def contents(self) -> bytes | None:
        """Its elements in the order of their indices, if they are integers that can be read."""
        size, value = prod(self.shape) * self.item_bytes, self.value
        if self.element == "other" or not self.address or not 0 < size <= _MOST_BYTES:
            return None
        if hasattr(value, "detach"):
            packed = value.detach().cpu().contiguous()
            return ctypes.string_at(packed.data_ptr(), size)
        for download in ("copy_to_host", "get"):
            value = getattr(value, download)() if hasattr(value, download) else value
        return bytes(value.tobytes()) if hasattr(value, "tobytes") else None

    def _reaches(self) -> list[int]:
        return [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
