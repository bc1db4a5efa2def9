"""Compiles Numba kernels to PTX, unoptimised, since optimisers both hide and invent races."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from math import prod
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numba
import numpy
from numba import cuda
from numba.cuda.cudadrv.driver import driver

from ._arrays import Array
from ._job import Job, Request, with_names


def jobs(kernel: Any, request: Request) -> Iterator[Job]:
    """One job for the example arguments or the signature, else for each that was compiled."""
    request.refuse_triton_options()
    if request.signature is not None:
        if request.arguments:
            raise TypeError("give example arguments or a signature, not both")
        signatures = [request.signature]
    elif request.arguments or not inspect.signature(kernel.py_func).parameters:
        signatures = [tuple(map(_type_of, request.arguments))]
    elif not (signatures := kernel.signatures):
        raise TypeError(f"{kernel.__name__} needs example arguments or a signature")
    for signature in signatures:
        yield _compile(kernel, cuda.core.sigutils.normalize_signature(signature)[0], request)


def _type_of(value: Any) -> Any:
    array = Array.of(value)
    if array is None or isinstance(value, numpy.ndarray):
        return numba.typeof(value)
    dtype = array.dtype
    dtype = dtype if isinstance(dtype, numpy.dtype) else str(dtype).removeprefix("torch.")
    view = numpy.lib.stride_tricks.as_strided(numpy.empty(0, dtype), array.shape, array.strides)
    return numba.typeof(view)


def _compile(kernel: Any, types: tuple[Any, ...], request: Request) -> Job:
    function = kernel.py_func
    names = list(inspect.signature(function).parameters)
    if len(types) != len(names):
        raise TypeError(
            f"{function.__name__} takes {', '.join(names)}, but got {len(types)} of them"
        )
    options = {key: kernel.targetoptions.get(key) for key in ("fastmath", "launch_bounds")}
    if isinstance(options["fastmath"], set | dict):
        options["fastmath"] = True
    capability = divmod(request.capability, 10)
    ptx = _ptx(function, types, capability, **options)
    examples = request.arguments or [None] * len(names)
    fields = [
        field for each in zip(names, types, examples, strict=True) for field in _flatten(*each)
    ]
    ptx, called = with_names(ptx, [name for name, _ in fields])
    job = Job(ptx, ".ptx", request.grid, file=function.__code__.co_filename)
    job.arguments = values = dict(zip(called, (value for _, value in fields), strict=True))
    for name, kind in zip(names, types, strict=True):
        if hasattr(kind, "layout") and name in values and not (request.arguments and request.exact):
            job.facts += _layout(name, kind)
    return job


@lru_cache
def _ptx(function: Any, types: Any, capability: tuple[int, int], **options: Any) -> str:
    with _any_card(capability):
        ptx, _ = cuda.compile_ptx(
            function, types, cc=capability, opt=False, lineinfo=True, **options
        )
    return _with_source_names(ptx, function)


def _any_card(capability: tuple[int, int]) -> AbstractContextManager[object]:
    """Numba asks the card for its architecture whenever a kernel calls a device function."""
    if driver.is_available:
        return nullcontext()
    card = SimpleNamespace(compute_capability=capability)
    return patch.object(cuda.dispatcher, "get_current_device", lambda: card)


def _flatten(name: str, kind: Any, value: Any) -> Iterator[tuple[str | None, Any]]:
    """The PTX parameters that one argument becomes, with their example values."""
    if hasattr(kind, "layout"):
        array = Array.of(value)
        yield from [(None, None), (None, None)]
        yield f"{name}.size", array and prod(array.shape)
        yield f"{name}.itemsize", array and array.item_bytes
        yield name, value
        for axis in range(kind.ndim):
            yield f"{name}.shape{axis}", array and array.shape[axis]
        for axis in range(kind.ndim):
            yield f"{name}.strides{axis}", array and array.strides[axis]
    elif hasattr(kind, "types"):
        for index, part in enumerate(kind.types):
            yield from _flatten(f"{name}.{index}", part, None if value is None else value[index])
    elif hasattr(kind, "underlying_float"):
        yield from [(f"{name}.real", None), (f"{name}.imag", None)]
    elif str(kind) != "none":
        is_number = hasattr(kind, "bitwidth") or str(kind) == "bool"
        yield name, value if is_number else None


def _layout(name: str, kind: Any) -> Iterator[str]:
    """What the type of an array says of its fields."""
    shape = [f"{name}.shape{axis}" for axis in range(kind.ndim)]
    yield from (f"{size} >= 0" for size in shape)
    yield f"{name}.size == {' * '.join(shape) or 1}"
    dtype = numba.np.numpy_support.as_dtype(kind.dtype)
    if kind.layout == "A":
        yield from (f"{name}.strides{axis} % {dtype.alignment} == 0" for axis in range(kind.ndim))
    else:
        for axis in range(kind.ndim):
            inner = shape[axis + 1 :] if kind.layout == "C" else shape[:axis]
            # The stride of an axis with one element can be anything, but then it is never used.
            yield f"{name}.strides{axis} == {' * '.join([str(dtype.itemsize), *inner])}"


def _with_source_names(ptx: str, function: Any) -> str:
    """Replaces the names that Numba makes up for the kernel and its shared arrays."""
    names = {}
    entry = re.search(r"\.entry\s+([\w$]+)", ptx)
    if entry and re.fullmatch(r"\w+", function.__name__, re.ASCII):
        names[entry[1]] = function.__name__
    made_up = sorted(
        set(re.findall(r"\b_cudapy_smem_\d+", ptx)), key=lambda name: (len(name), name)
    )
    declared = _shared_arrays(function)
    if len(made_up) == len(declared) == len(set(declared)):
        for old, new in zip(made_up, declared, strict=True):
            # As a C++ name, it cannot be confused with a register or another symbol.
            names[old] = f"_ZL{len(new)}{new}" if new.isascii() else old
    for old, new in names.items():
        ptx = re.sub(rf"(?<![\w$]){re.escape(old)}(?=_param_|\b)", new, ptx)
    return ptx


def _shared_arrays(function: Any) -> list[str]:
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    except (OSError, SyntaxError):
        return []
    assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign))
    return [
        target.id
        for node in sorted(assignments, key=lambda node: node.lineno)
        for target, value in zip(_parts(node.targets[0]), _parts(node.value), strict=False)
        if isinstance(target, ast.Name)
        and isinstance(value, ast.Call)
        and ast.unparse(value.func).endswith("shared.array")
    ]


def _parts(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple) else [node]
