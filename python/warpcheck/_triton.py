"""Compiles Triton kernels to PTX as a launch would, with no GPU."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime import Autotuner, Heuristics, JITFunction
from triton.runtime.jit import create_function_from_signature

from ._arrays import Array
from ._job import Job, Request, with_names
from ._program import Error

# Where a value is: a parameter's number, then its places in any tuples.
Where = tuple[int, ...]


class _Parameter(NamedTuple):
    name: str
    where: Where
    kind: str
    value: Any


def jobs(kernel: Any, request: Request) -> Iterator[Job]:
    """One job, or one for each configuration of an autotuned kernel."""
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
    # Triton's cache ignores the file's path, so findings could name another copy of the kernel.
    key = source.hash() + kernel.fn.__code__.co_filename
    source.hash = lambda: key
    compiled = triton.compile(source, target, options.__dict__)

    parameters = _parameters(types, bound, compiled.asm["ptx"])
    ptx, names = with_names(compiled.asm["ptx"], [name for name, *_ in parameters])
    given = _named(kernel, request) | request.keywords
    grid = request.grid(bound | given) if callable(request.grid) else request.grid
    job = Job(ptx, ".ptx", grid)
    ctas = compiled.metadata.num_ctas
    if ctas > 1:
        job.options.append(f"--cluster={ctas}")
    if ctas > 1 and grid is not None:
        # Triton's grid counts clusters.
        x, *rest = [grid] if isinstance(grid, int) else grid
        job.grid = [x and x * ctas, *rest]
    maps = (name for name, found in zip(names, parameters, strict=True) if found.kind == "map")
    for name, layout in zip(maps, compiled.metadata.tensordesc_meta or (), strict=False):
        # Triton cuts a block into boxes that are no wider than its swizzle.
        if not layout.get("is_im2col") and not layout["fp4_padded"]:
            extents = "x".join(map(str, reversed(layout["block_size"])))
            job.options.append(f"--box={name}={extents}:{layout['elem_size']}")
    known = {}
    for name, (_, where, kind, value) in zip(names, parameters, strict=True):
        if kind[0] in "iu":
            known[name] = None if value is None else _signed(int(value), kind)
            if value is None or not request.exact:
                divisors = (by for hint, by in hints.get(where, ()) if hint == "tt.divisibility")
                job.options += (f"--assume={name} % {by} == 0" for by in divisors)
        elif kind[0] == "*":
            known[name] = value
    job.bind(known, request.exact)
    return job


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


def _parameters(types: Mapping[str, Any], values: Mapping[str, Any], ptx: str) -> list[_Parameter]:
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
            found.append(_Parameter(name, where, kind, value))

    def add_descriptor(name: str, rank: int, value: Any) -> None:
        def add_layout(prefix: str, shape_type: str) -> None:
            for field, kind in (("shape", shape_type), ("strides", "i64")):
                for axis, size in enumerate(getattr(value, field, [None] * rank)):
                    add(f"{prefix}.{field}{axis}", (), kind, size)

        # Without Hopper's tensor maps, it is passed as a pointer, its layout and some flags.
        if declared[len(found)] == "align":
            add(name, (), "map", None)
        else:
            add(name, (), "*", getattr(value, "base", None))
            add_layout(f"{name}.base", "i64")
            while declared[len(found)] in ("u8", "b8"):
                add(f"{name}.flag{len(found)}", (), "flag", None)
        add_layout(name, "i32")

    for index, (name, kind) in enumerate(types.items()):
        add(name, (index,), kind, values[name])
    if not 0 <= len(declared) - len(found) <= 2:
        raise Error(f"cannot match the parameters in the PTX of Triton {triton.__version__}")
    return found


def _signed(value: int, kind: str) -> int:
    """PTX does not say which parameters are unsigned, so `verify` reads all as signed."""
    bits = max(8, int(kind[1:]))
    return value - (1 << bits) if value >= 1 << (bits - 1) else value
