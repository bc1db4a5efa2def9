"""The arrays that lack what a kernel would have put there, since with no GPU none runs."""

import weakref
from collections.abc import Iterable
from typing import Any

_STALE: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def _storage(value: Any) -> Any:
    if hasattr(value, "untyped_storage"):
        try:
            return value.untyped_storage()
        except RuntimeError:
            return None
    if not hasattr(value, "__array_interface__") or not hasattr(type(value), "__len__"):
        return None
    while hasattr(value.base, "__array_interface__"):
        value = value.base
    return value


def mark_stale(values: Iterable[Any]) -> None:
    """Notes it of each array among some values, and so of all views of its storage."""
    for storage in map(_storage, values):
        if storage is not None:
            _STALE[id(storage)] = storage


def mark_fresh(value: Any) -> None:
    """Notes that all of an array's storage has been overwritten."""
    _STALE.pop(id(_storage(value)), None)


def is_stale(value: Any) -> bool:
    """Whether an array is one of them."""
    return id(_storage(value)) in _STALE
