"""Compiles Triton kernels to PTX as a launch would, with no GPU."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime import Autotuner, Heuristics, JITFunction
from triton.runtime.jit import create_function_from_signature

from ._arrays import Array
from ._card import Card
from ._job import Job, Request, Sizes, with_names
from ._program import Error

# Where a value is: a parameter's number, then its places in any tuples.
Where = tuple[int, ...]

# The first version that works, and the first that is not expected to.
_VERSIONS = ((3, 6), (4, 0))


class _Parameter(NamedTuple):
    name: str
    where: Where
    kind: str
    value: Any


def require_support() -> None:
    """Raises `Error` for a Triton whose compiler is called in another way."""
    if not _VERSIONS[0] <= tuple(map(int, triton.__version__.split(".")[:2])) < _VERSIONS[1]:
        raise Error(f"Triton {triton.__version__} is not supported; install 3.6 or a later 3.x")


def jobs(kernel: Any, request: Request) -> Iterator[Job]:
    """One job, or one for each configuration of an autotuned kernel."""
    require_support()
    if isinstance(kernel, JITFunction):
        yield _compile(kernel, request)
    elif isinstance(kernel, Heuristics):
        keywords = dict(request.keywords)
        for name, heuristic in kernel.values.items():
            if name not in keywords:
                keywords[name] = heuristic(_named(kernel, request) | keywords)
        yield from jobs(kernel.fn, replace(request, keywords=keywords))
    elif isinstance(kernel, Autotuner):
        configurations = kernel.configs
        if kernel.early_config_prune and request.signature is None:
            prune = kernel.early_config_prune
            configurations = prune(configurations, _named(kernel, request), **request.keywords)
        for configuration in configurations:
            keywords = configuration.all_kwargs() | request.keywords
            if configuration.pre_hook and _has_descriptor(request):
                # This is where a tensor descriptor learns the configuration's block shape.
                configuration.pre_hook(_named(kernel, request) | keywords)
            label = ", ".join(f"{key}={keywords[key]}" for key in configuration.all_kwargs())
            for job in jobs(kernel.fn, replace(request, keywords=keywords)):
                # The autotuner passes over a configuration that the card has no room for.
                if (job.shared or 0) <= Card(request.capability).shared_bytes:
                    yield replace(job, configuration=label)
    else:
        raise TypeError(f"{kernel!r} cannot be compiled; is TRITON_INTERPRET set?")


def _named(kernel: Any, request: Request) -> dict[str, Any]:
    return dict(zip(kernel.arg_names, request.arguments, strict=False))


def _has_descriptor(request: Request) -> bool:
    values = (*request.arguments, *request.keywords.values())
    return any(hasattr(value, "block_shape") for value in values)


def _compile(kernel: Any, request: Request) -> Job:
    target = GPUTarget("cuda", request.capability, 32)
    backend = make_backend(target)
    keywords = {"debug": bool(kernel.debug)} | request.keywords
    if request.signature is None:
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        named = {name: _for_triton(value) for name, value in keywords.items()}
        bound, specialisation, _ = bind(*map(_for_triton, request.arguments), **named)
    else:
        bound, specialisation = _declared(kernel, request)
    options, types, constants, hints = kernel._pack_args(
        backend, keywords, bound, specialisation, {}
    )
    source = _source_type(kernel)(kernel, types, constants, hints)
    compiled = triton.compile(source, target, options.__dict__)
    given = _named(kernel, request) | request.keywords
    grid = request.grid(bound | given) if callable(request.grid) else request.grid
    examples = (given.get(name, value) for name, value in bound.items())
    job = job_of(compiled, list(examples), grid)
    for name, (_, where, kind, value) in _code(compiled, list(bound.values()))[1].items():
        if kind[0] in "iu" and (value is None or not request.exact):
            divisors = (by for hint, by in hints.get(where, ()) if hint == "tt.divisibility")
            job.facts += (f"{name} % {by} == 0" for by in divisors)
    return job


def job_of(compiled: Any, arguments: Sequence[Any], grid: Sizes | None) -> Job:
    """A launch of a compiled kernel, with an argument for each parameter, constants included."""
    (ptx, parameters), metadata = _code(compiled, arguments), compiled.metadata
    job = Job(ptx, ".ptx", grid, shared=metadata.shared, file=_file(compiled))
    job.arguments = {name: found.value for name, found in parameters.items()}
    if metadata.num_ctas > 1:
        job.cluster = metadata.num_ctas
    if metadata.num_ctas > 1 and grid is not None:
        # Triton's grid counts clusters.
        x, *rest = [grid] if isinstance(grid, int) else grid
        job.grid = [x and x * metadata.num_ctas, *rest]
    maps = (name for name, found in parameters.items() if found.kind == "map")
    for name, layout in zip(maps, getattr(metadata, "tensordesc_meta", None) or (), strict=False):
        # Triton cuts a block into boxes that are no wider than its swizzle.
        if not layout.get("is_im2col") and not layout["fp4_padded"]:
            job.boxes[name] = (layout["block_size"][::-1], layout["elem_size"])
    return job


def _file(compiled: Any) -> str | None:
    function = getattr(getattr(compiled.src, "fn", None), "fn", None)
    return str(function.__code__.co_filename) if function else None


def _code(compiled: Any, arguments: Sequence[Any]) -> tuple[str, dict[str, _Parameter]]:
    """The kernel's PTX with Python's names, and its parameters by those."""
    parameters = _parameters(compiled.src.signature, arguments, compiled.asm["ptx"])
    names = tuple(name for name, *_ in parameters)
    ptx, called = _renamed(compiled.asm["ptx"], names, _file(compiled))
    return ptx, dict(zip(called, parameters, strict=True))


@lru_cache
def _renamed(ptx: str, names: tuple[str, ...], file: str | None) -> tuple[str, list[str]]:
    # Triton's cache ignores the file's path, so the code may name another copy of the kernel.
    first = re.search(r"\.loc\s+(\d+)", ptx)
    if first and file and re.fullmatch(r'[^"\\\n]+', file):
        ptx = re.sub(rf'(\.file\s+{first[1]}\s+)".*"', lambda found: f'{found[1]}"{file}"', ptx)
    return with_names(ptx, names)


def _source_type(kernel: Any) -> Any:
    if kernel.is_gluon():
        from triton.experimental.gluon._runtime import GluonASTSource

        return GluonASTSource
    return ASTSource


def _for_triton(value: Any) -> Any:
    """Lets a NumPy or CuPy array stand for a tensor."""
    if type(value) is tuple:
        return tuple(map(_for_triton, value))
    return value if hasattr(value, "data_ptr") else Array.of(value) or value


def _declared(kernel: Any, request: Request) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    """Values and specialisations from a signature, which is written as for Triton's own compiler."""
    if request.arguments:
        raise TypeError("give example arguments or a signature, not both")
    constants = {p.name: p.default for p in kernel.params if p.is_constexpr and p.has_default}
    constants |= {k: v for k, v in request.keywords.items() if k in kernel.arg_names}
    open_names = [p.name for p in kernel.params if not p.is_constexpr and p.name not in constants]
    types = request.signature
    if not isinstance(types, Mapping):
        types = [kind.strip() for kind in types.split(",")] if isinstance(types, str) else types
        if len(types) != len(open_names):
            raise TypeError(f"the signature needs a type for each of {', '.join(open_names)}")
        types = dict(zip(open_names, types, strict=True))
    if unknown := types.keys() - set(kernel.arg_names):
        raise TypeError(f"{kernel.__name__} has no parameter {min(unknown)}")
    specialisation: list[tuple[str, Any]] = []
    for name in kernel.arg_names:
        kind, _, hint = types.get(name, "constexpr").partition(":")
        if hint not in ("", "1", "16"):
            raise ValueError(f"the hint in {types[name]!r} must be 1 or 16")
        if hint == "1":
            constants[name] = 1
        if name in constants:
            specialisation.append(("constexpr", None))
        elif kind == "constexpr":
            raise TypeError(f"{name} needs a {'type' if name in open_names else 'value'}")
        else:
            specialisation.append((kind, "D" if hint else ""))
    return {name: constants.get(name) for name in kernel.arg_names}, specialisation


def _parameters(types: Mapping[str, Any], values: Sequence[Any], ptx: str) -> list[_Parameter]:
    """The PTX kernel's parameters in order, without the scratch pointers that Triton adds."""
    header = ptx.partition(".entry")[2].partition(")")[0]
    declared = re.findall(r"\.param\s+\.(\w+)", header)
    found: list[_Parameter] = []

    def add(name: str, where: Where, kind: Any, value: Any) -> None:
        if isinstance(kind, tuple):
            for index, field in enumerate(getattr(value, "_fields", range(len(kind)))):
                add(f"{name}.{field}", (*where, index), kind[index], value[index])
        elif kind.startswith("tensordesc"):
            add_descriptor(name, kind.partition("]")[0].count(",") + 1, value)
        elif kind != "constexpr":
            # Triton's launcher converts a number to its parameter's type.
            is_real = kind in ("fp32", "fp64") and value is not None
            found.append(_Parameter(name, where, kind, float(value) if is_real else value))

    def add_descriptor(name: str, rank: int, value: Any) -> None:
        def add_layout(prefix: str, shape_type: str) -> None:
            for field, kind in (("shape", shape_type), ("strides", "i64")):
                for axis, size in enumerate(getattr(value, field, [None] * rank)):
                    add(f"{prefix}.{field}{axis}", (), kind, size)

        # Without Hopper's tensor maps, it is passed as a pointer, its layout and some flags.
        if declared[len(found)] == "align":
            add(name, (), "map", _tensor_of(value))
        else:
            add(name, (), "*", getattr(value, "base", None))
            add_layout(f"{name}.base", "i64")
            while declared[len(found)] in ("u8", "b8"):
                add(f"{name}.flag{len(found)}", (), "flag", None)
        add_layout(name, "i32")

    for index, ((name, kind), value) in enumerate(zip(types.items(), values, strict=True)):
        add(str(name), (index,), kind, value)
    if not 0 <= len(declared) - len(found) <= 2:
        raise Error(f"cannot match the parameters in the PTX of Triton {triton.__version__}")
    return found


def _tensor_of(descriptor: Any) -> Array | None:
    """The tensor behind a descriptor, in the descriptor's own shape."""
    base = Array.of(getattr(descriptor, "base", None))
    if base is None:
        return None
    strides = tuple(stride * base.item_bytes for stride in descriptor.strides)
    return replace(base, shape=tuple(descriptor.shape), strides=strides, value=None)
