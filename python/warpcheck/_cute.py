"""Compiles a `cute.jit` function with no GPU, and notes each launch that its trace makes."""

import inspect
import re
import tempfile
from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple
from unittest.mock import patch

import cutlass
from cutlass import cute
from cutlass._mlir import ir
from cutlass.cute.runtime import from_dlpack
from cutlass.cutlass_dsl import extract_mlir_values
from cutlass.cutlass_dsl.cutlass import KernelLauncher

from ._arrays import Array
from ._job import Job, Request, with_names
from ._program import Error


class _Launch(NamedTuple):
    symbol: str
    function: Any
    config: Any
    parameters: list[tuple[str, int | None]]
    """Each one's name, and its position among the host function's own if it is one of those."""


def jobs(host: Any, request: Request) -> Iterator[Job]:
    """One job for each launch."""
    request.refuse_triton_options()
    if request.signature is not None:
        raise TypeError("a CuTe function takes example arguments, and no signature")
    ptx, launches = _compile(host, request)
    declared = inspect.signature(host).parameters.values()
    examples = [
        value
        for value, parameter in zip(request.arguments, declared, strict=False)
        if "Constexpr" not in str(parameter.annotation)
    ]
    # Any other kind of argument may be several of the traced function's, or none.
    is_aligned = all(
        Array.of(value) or isinstance(value, int | float | cute.Tensor) for value in examples
    )
    arrays = [array for value in examples if (array := Array.of(value))]
    overlap = any(a.low < b.high and b.low < a.high for a, b in combinations(arrays, 2))
    for launch in launches:
        job = _job(ptx, launch, examples if is_aligned else [])
        if overlap and not job.is_exact:
            raise Error("the example arrays overlap, and cannot be traced to the kernel's tensors")
        job.grid = request.grid or job.grid
        yield job


def _compile(host: Any, request: Request) -> tuple[str, list[_Launch]]:
    launches, real = [], KernelLauncher.launch

    def launch(launcher: Any, *args: Any, **kwargs: Any) -> Any:
        function = launcher.funcBody
        bound = inspect.signature(function).bind(*launcher.func_args, **launcher.func_kwargs)
        parameters = [
            (name, _position(value))
            for name, argument in bound.arguments.items()
            if "Constexpr" not in str(bound.signature.parameters[name].annotation)
            for value in (
                [None] if type(argument) in (int, float) else extract_mlir_values(argument)
            )
        ]
        result = real(launcher, *args, **kwargs)
        kwargs.pop("_launch_emitter", None)
        launcher.dsl._preprocess_launch_config_args(args, kwargs)
        config = launcher.dsl.LaunchConfig(*args, **kwargs)
        launches.append(_Launch(launcher._launch_name, function, config, parameters))
        return result

    arguments = [from_dlpack(value) if Array.of(value) else value for value in request.arguments]
    target = f"sm_{request.capability}{'a' * (request.capability >= 90)}"
    with tempfile.TemporaryDirectory() as folder, patch.object(KernelLauncher, "launch", launch):
        options = f"--gpu-arch {target} --keep-ptx --generate-line-info --dump-dir {folder}"
        ptx = cute.compile(host, *arguments, options=options).__ptx__
    if not launches:
        raise Error(f"the trace of CuTe DSL {cutlass.__version__} shows no launch")
    return ptx.rstrip("\0"), launches


def _position(value: Any) -> int | None:
    if value is None or not isinstance(value.owner, ir.Block):
        return None
    is_of_function = value.owner.owner.operation.name == "func.func"
    return int(ir.BlockArgument(value).arg_number) if is_of_function else None


def _job(ptx: str, launch: _Launch, examples: list[Any]) -> Job:
    symbol, function, config, parameters = launch
    pattern = rf"\.param [^,\n]*\b{re.escape(symbol)}_param_\d+(?:\[(\d+)\])?"
    sizes = re.findall(pattern, ptx.partition(f".entry {symbol}(")[2].partition(")")[0])
    # A layout with no dynamic part is an argument, and yet no parameter.
    parameters = parameters if len(parameters) == len(sizes) else []
    ptx, called = with_names(ptx, [name for name, _ in parameters], symbol)
    job = Job(ptx, ".ptx", _static(config.grid), _static(config.block), kernel=symbol)
    job.file = inspect.unwrap(function).__code__.co_filename
    job.cluster = _static(config.cluster) if config.has_cluster else None
    job.shared = config.smem if type(config.smem) is int else None
    for name, (_, position), size in zip(called, parameters, sizes, strict=False):
        value = examples[position] if position is not None and position < len(examples) else None
        # A tensor with a dynamic layout has sizes beside its pointer.
        if isinstance(value, int | float) or (Array.of(value) and size == "8"):
            job.arguments[name] = value
    job.is_exact = len(job.arguments) == len(sizes)
    return job


def _static(sizes: Any) -> list[int | None]:
    return [size if type(size) is int else None for size in sizes]
