"""NumPy's arrays in place of Numba's and CuPy's, where there is no GPU."""

from collections.abc import Callable
from typing import Any

import numpy

from .stale import is_stale, mark_stale


class HostArray(numpy.ndarray):
    """An array on the CPU with the methods of one on the card."""

    def get(self, *_: Any, **__: Any) -> Any:
        """CuPy's download."""
        return self.view(numpy.ndarray)

    def copy_to_host(self, ary: Any = None, stream: Any = 0) -> Any:
        """Numba's download."""
        if ary is None:
            return self.get()
        ary[...] = self
        mark_stale([ary] * is_stale(self))
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        """Numba's upload."""
        self[...] = ary


def on_host(make: Callable[..., Any]) -> Callable[..., Any]:
    """One of NumPy's functions, as one that makes an array on the card."""

    def made(*args: Any, stream: Any = None, **kwargs: Any) -> Any:
        array = numpy.asarray(make(*args, **kwargs)).view(HostArray)
        mark_stale([array] * any(map(is_stale, args)))
        return array

    return made
