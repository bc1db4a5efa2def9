"""PyTorch with no GPU: code sees a card, and its tensors live on the CPU."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from types import SimpleNamespace
from typing import Any

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from .._card import Card
from .comparisons import pass_comparisons
from .idle import Idle
from .session import Session
from .stale import is_stale, mark_fresh, mark_stale

# Floating-point results with more elements than this, or from such operands, are not computed.
_LARGE = 1 << 16
# From this size on, `malloc` always takes fresh pages from the system.
_MAPPED_BYTES = 32 << 20
_CPU, _CARD = torch.device("cpu"), torch.device("cuda", 0)
_PRETENDED = {
    torch.Tensor.device.__get__: _CARD,
    torch.Tensor.is_cuda.__get__: True,
    torch.Tensor.get_device: 0,
}
_COMPARISONS = {torch.allclose, torch.equal, torch.Tensor.allclose, torch.Tensor.equal}
_TO_PYTHON = {torch.Tensor.item, torch.Tensor.tolist, torch.Tensor.__int__, torch.Tensor.__index__}


def hook(session: Session) -> None:
    """Stands in for the card, if there is none."""
    if not session.card:
        return
    devices = _Devices(session)
    devices.__enter__()
    _Values().__enter__()
    _pretend(session.card)
    _redirect(devices)
    _compile_nothing(session)
    pass_comparisons(torch.testing)


def _on_cpu(device: Any) -> Any:
    name = device.type if isinstance(device, torch.device) else device
    return "cpu" if isinstance(name, str) and name.partition(":")[0] == "cuda" else device


def _is_torch_asking() -> bool:
    """Whether the caller's caller is PyTorch itself, which must know the truth."""
    return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0] == "torch"


class _Devices(TorchFunctionMode):  # type: ignore[misc]
    """Puts on the CPU what is meant for the card, and says that it is on the card."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _PRETENDED and not args[0].is_meta and not _is_torch_asking():
            return _PRETENDED[function]
        if function in (torch.Tensor.cuda, torch.Tensor.pin_memory):
            return args[0]
        if function is torch.Tensor.record_stream:
            return None
        if function in _COMPARISONS and any(map(is_stale, args)):
            return True
        kwargs = dict(kwargs or {})
        kwargs.pop("pin_memory", None)
        if "device" in kwargs:
            device = kwargs["device"]
            kwargs["device"] = "cpu" if isinstance(device, int) else _on_cpu(device)
        if function is torch.Tensor.to:
            args = ["cpu" if type(arg) is int else _on_cpu(arg) for arg in args]
        if function in _TO_PYTHON and is_stale(args[0]) and not _is_torch_asking():
            is_integer = not args[0].is_floating_point() and args[0].dtype != torch.bool
            self._session.is_guessing |= is_integer
        return function(*args, **kwargs)


class _Values(TorchDispatchMode):  # type: ignore[misc]
    """Follows stale contents through operations, and skips arithmetic whose result cannot count."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    def __torch_dispatch__(self, operation: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = operation.__name__.partition(".")[0]
        if operation.is_view:
            return operation(*args, **kwargs)
        if "empty" in name:
            # What a kernel fails to overwrite may be taken for a size or an index.
            empty = operation(*args, **kwargs)
            return empty if empty.is_floating_point() or not empty.is_cpu else empty.zero_()
        operands = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        is_overwrite = name in ("zero_", "fill_", "copy_")
        sources = [] if name.endswith("_like") or name.startswith("new_") else operands
        has_stale = any(map(is_stale, sources[is_overwrite:]))

        # Indices must stay in range, for PyTorch's own operations on them.
        def is_idle(tensor: Any) -> bool:
            return bool(tensor.is_floating_point() or (has_stale and tensor.dtype == torch.bool))

        is_large = _is_large(args, kwargs, operands)
        result = _blanks(operation, args, kwargs, is_idle) if is_large else None
        has_stale |= result is not None
        try:
            result = operation(*args, **kwargs) if result is None else result
        except (IndexError, RuntimeError) as error:
            # Some operations exist only for a card, and stale indices may be out of range.
            is_excused = has_stale or isinstance(error, NotImplementedError)
            result = _blanks(operation, args, kwargs, lambda _: True) if is_excused else None
            if result is None:
                raise
            has_stale = True
        if has_stale:
            mark_stale(tree_leaves(result))
        elif is_overwrite and args[0].nbytes == args[0].untyped_storage().nbytes():
            mark_fresh(args[0])
        return result


def _is_large(args: Any, kwargs: Any, operands: list[Any]) -> bool:
    shape = args[0] if args and not operands and isinstance(args[0], list | tuple) else ()
    size = max((operand.numel() for operand in operands), default=torch.Size(shape).numel())
    is_plain = all(operand.is_cpu and operand.layout == torch.strided for operand in operands)
    return bool(size > _LARGE and is_plain and kwargs.get("device", _CPU) == _CPU)


def _blanks(operation: Any, args: Any, kwargs: Any, is_idle: Callable[[Any], bool]) -> Any:
    """Tensors of the shapes that an operation gives, with nothing in them, if all are idle."""
    originals = {}

    def to_meta(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return "meta" if isinstance(value, torch.device) else value
        empty = torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
        originals[id(empty)] = (empty, value)
        return empty

    try:
        result = operation(*tree_map(to_meta, args), **tree_map(to_meta, kwargs))
    except Exception:  # noqa: BLE001
        # Its shape depends on the data, or it has an error of its own to raise.
        return None
    for leaf in tree_leaves(result):
        is_free = isinstance(leaf, torch.Tensor) and is_idle(leaf)
        if not is_free or originals.get(id(leaf), (leaf, leaf))[1].shape != leaf.shape:
            return None

    def to_cpu(leaf: Any) -> Any:
        if id(leaf) in originals:
            return originals[id(leaf)][1]
        # The system gives large blocks as zeros, and only when they are touched.
        empty = torch.empty_strided(leaf.shape, leaf.stride(), dtype=leaf.dtype, device="cpu")
        is_large = leaf.is_floating_point() and leaf.numel() > _LARGE
        return empty if is_large or leaf.nbytes >= _MAPPED_BYTES else empty.zero_()

    return tree_map(to_cpu, result)


def _pretend(card: Card) -> None:
    """Answers for `torch.cuda`."""
    major, minor = divmod(card.capability, 10)
    properties = SimpleNamespace(
        name=f"NVIDIA sm_{card.capability}",
        major=major,
        minor=minor,
        multi_processor_count=card.multiprocessors,
        max_threads_per_multi_processor=card.threads,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=card.shared_bytes,
        shared_memory_per_multiprocessor=card.shared_bytes + 1024,
        regs_per_multiprocessor=1 << 16,
        total_memory=80 << 30,
        L2_cache_size=40 << 20,
        warp_size=32,
    )
    answers = {
        "is_available": True,
        "is_bf16_supported": major >= 8,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": (major, minor),
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "mem_get_info": (properties.total_memory,) * 2,
    }
    answers |= dict.fromkeys(["init", "synchronize", "set_device", "set_stream"])
    answers |= dict.fromkeys(["reset_peak_memory_stats", "reset_max_memory_allocated"])
    answers |= dict.fromkeys(["current_stream", "default_stream", "stream"], Idle())

    def answer(name: str, value: Any) -> None:
        real = getattr(torch.cuda, name)

        @wraps(real)
        def pretended(*args: Any, **kwargs: Any) -> Any:
            return real(*args, **kwargs) if _is_torch_asking() else value

        setattr(torch.cuda, name, pretended)

    for name, value in answers.items():
        answer(name, value)
    for name in ("Stream", "Event", "device"):
        real = getattr(torch.cuda, name)
        setattr(torch.cuda, name, type(name, (real,), {"__new__": lambda *_, **__: Idle()}))


def _redirect(devices: _Devices) -> None:
    """Covers the ways to name a device that a mode does not see."""

    def with_cpu(real: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(real)
        def redirected(*args: Any, **kwargs: Any) -> Any:
            return real(*map(_on_cpu, args), **{key: _on_cpu(arg) for key, arg in kwargs.items()})

        return redirected

    for owner, name in [
        (torch.utils._device.DeviceContext, "__init__"),
        (torch.autocast, "__init__"),
        (torch.amp, "custom_fwd"),
        (torch.amp, "custom_bwd"),
    ]:
        setattr(owner, name, with_cpu(getattr(owner, name)))
    generator = torch.Generator
    members = {"__new__": with_cpu(generator.__new__), "__module__": generator.__module__}
    torch.Generator = type(generator)("Generator", (generator,), members)

    # A mode is off within the call of `backward` that it handles.
    node = torch.autograd.function.BackwardCFunction
    for name in ("apply", "apply_boxed"):
        if hasattr(node, name):
            setattr(node, name, _within(devices, getattr(node, name)))


def _within(devices: _Devices, real: Callable[..., Any]) -> Callable[..., Any]:
    def inside(*args: Any) -> Any:
        is_on = devices in torch.overrides._get_current_function_mode_stack()
        with nullcontext() if is_on else devices:
            return real(*args)

    return inside


def _compile_nothing(session: Session) -> None:
    """`torch.compile` makes kernels only for a card, so its code runs as it is."""

    def miss(*_: object) -> None:
        session.miss("torch.compile", "it makes kernels only on a machine with a GPU")

    def compile_(model: Any = None, **_: Any) -> Any:
        if model is None:
            return compile_
        if isinstance(model, torch.nn.Module):
            model.register_forward_pre_hook(miss)
            return model

        @wraps(model)
        def eager(*args: Any, **kwargs: Any) -> Any:
            miss()
            return model(*args, **kwargs)

        return eager

    torch.compile = compile_
