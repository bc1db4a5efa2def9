"""Takes the CUDA source out of CuPy's kernels."""

from collections.abc import Iterator
from math import prod
from pathlib import Path
from typing import Any

import cupy
from cupy._core import RawKernel, RawModule

from ._arrays import Array
from ._job import Job, Request

_HEADERS = Path(cupy.__file__).parent / "_core" / "include"
# The other options steer NVRTC's optimiser, and mean nothing to a proof.
_SELECTING = (
    "-D",
    "-U",
    "-I",
    "-std",
    "--std",
    "--define",
    "--undefine",
    "--include",
    "--pre-include",
)


def jobs(kernel: Any, request: Request) -> Iterator[Job]:
    """The job for a `RawKernel`, a `RawModule` or a `cupyx.jit.rawkernel`."""
    request.refuse_triton_options()
    if request.signature is not None:
        raise TypeError("a CuPy kernel takes example arguments, and no signature")
    if isinstance(kernel, RawKernel | RawModule):
        job = Job(kernel.code or Path(kernel.file_path), grid=request.grid)
        options = kernel.options
        if isinstance(kernel, RawKernel):
            job.kernel = kernel.name
            instances = [kernel.name]
        else:
            instances = kernel.name_expressions or []
        job.instances = [name for name in instances if "<" in name]
        job.arguments = request.by_position()
    elif hasattr(kernel, "_func"):
        job, options = _transpile(kernel, request)
    else:
        kinds = "RawKernel, RawModule or cupyx.jit.rawkernel"
        raise TypeError(f"of CuPy's kernels, verify() takes a {kinds}, not {type(kernel).__name__}")
    job.flags += [option for option in options if option.startswith(_SELECTING)]
    job.flags.append(f"-I{_HEADERS}")
    yield job


def _transpile(kernel: Any, request: Request) -> tuple[Job, tuple[str, ...]]:
    from cupyx.jit import _compile, _cuda_typerules, _cuda_types

    types, values = [], {}
    for name, value in zip(kernel._func.__code__.co_varnames, request.unpacked(), strict=False):
        if array := Array.of(value):
            small = array.high - array.low <= 1 << 31
            types.append(
                _cuda_types.CArray(array.dtype, value.ndim, value.flags.c_contiguous, small)
            )
            values[f"{name}.data_"] = value
            values[f"{name}.size_"] = prod(array.shape)
            values |= {f"{name}.shape_[{axis}]": size for axis, size in enumerate(array.shape)}
            values |= {f"{name}.strides_[{axis}]": by for axis, by in enumerate(array.strides)}
        else:
            types.append(_cuda_typerules.get_ctype_from_scalar(kernel._mode, value))
            values[name] = value
    attributes = ['extern "C"', "__global__"]
    made = _compile.transpile(kernel._func, attributes, kernel._mode, types, _cuda_types.void)
    job = Job(f"#include <cupy/carray.cuh>\n{made.code}", grid=request.grid)
    job.arguments, job.file = values, kernel._func.__code__.co_filename
    return job, made.options
