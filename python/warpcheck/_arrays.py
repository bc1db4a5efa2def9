"""Example arrays of PyTorch, NumPy, CuPy and Numba. Their contents are never read."""

from dataclasses import dataclass
from math import prod
from typing import Any


@dataclass(frozen=True)
class Array:
    """Where an array lies. Strides are in bytes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    item_bytes: int
    dtype: Any

    @staticmethod
    def of(value: Any) -> "Array | None":
        """The layout of `value`, if it is an array."""
        if isinstance(value, Array):
            return value
        if hasattr(value, "data_ptr") and hasattr(value, "element_size"):
            size = value.element_size()
            strides = tuple(stride * size for stride in value.stride())
            return Array(value.data_ptr(), tuple(value.shape), strides, size, value.dtype)
        layout = getattr(value, "__cuda_array_interface__", None)
        # NumPy's scalars have an interface too, but no length.
        if layout is None and hasattr(type(value), "__len__"):
            layout = getattr(value, "__array_interface__", None)
        if layout is None:
            return None
        shape, size = tuple(layout["shape"]), value.dtype.itemsize
        packed = (size * prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return Array(
            layout["data"][0], shape, tuple(layout.get("strides") or packed), size, value.dtype
        )

    def data_ptr(self) -> int:
        """With `dtype`, this is all that Triton asks of a tensor."""
        return self.address

    @property
    def low(self) -> int:
        """Its lowest address."""
        return self.address + sum(min(0, reach) for reach in self._reaches())

    @property
    def high(self) -> int:
        """The address after its highest. An array with no elements or no storage ends at `low`."""
        if not self.address or 0 in self.shape:
            return self.low
        return self.address + sum(max(0, reach) for reach in self._reaches()) + self.item_bytes

    def _reaches(self) -> list[int]:
        return [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
