"""Triton's launches, which are also Gluon's and those of `torch.compile`."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.nvidia.compiler import CUDABackend
from triton.backends.nvidia.driver import CudaDriver
from triton.compiler import CompiledKernel

from .. import _triton
from .._card import Card
from .comparisons import pass_comparisons
from .session import Session
from .stale import mark_stale

# A launcher takes the grid, the stream, the function, two kinds of metadata and two hooks first.
_PREAMBLE = 9


def hook(session: Session) -> None:
    """Wraps the launcher of each compiled kernel."""
    _triton.require_support()
    if triton.knobs.runtime.interpret:
        raise RuntimeError("TRITON_INTERPRET is set")
    launcher = CompiledKernel.run.fget

    def run(compiled: Any) -> Callable[..., Any]:
        launch = launcher(compiled)

        def captured(*words: Any) -> Any:
            grid, arguments = words[:3], words[_PREAMBLE:]
            can_read = bool(session.card) or not _is_building_a_graph()
            job = partial(_triton.job_of, compiled, arguments, grid)
            session.capture(compiled.name, job, can_read)
            if session.card:
                mark_stale(_outputs(compiled, arguments))
            return launch(*words)

        # Inductor asks a launcher for its attributes.
        captured.__dict__.update(getattr(launch, "__dict__", {}))
        return captured

    CompiledKernel.run = property(run)
    if session.card:
        _stand_in(session.card)


def _is_building_a_graph() -> bool:
    """Whether reading an array would break the capture of a CUDA graph."""
    torch = sys.modules.get("torch")
    return bool(torch and torch.cuda.is_current_stream_capturing())


def _outputs(compiled: Any, arguments: Sequence[Any]) -> Iterator[Any]:
    """The arguments that a kernel may write."""
    unwritten = _only_read(compiled.asm.get("ttir", ""))
    for name, value in zip(compiled.src.signature, arguments, strict=False):
        for part in value if isinstance(value, tuple) else [value]:
            if name not in unwritten:
                yield part.base if hasattr(part, "block_shape") else part


@lru_cache
def _only_read(code: str) -> frozenset[str]:
    """The pointer parameters of some TTIR from which nothing is computed but loads."""
    header, _, body = code.partition("tt.func public")[2].partition("\n")
    lines = [(line, set(re.findall(r"%[\w.$-]+", line))) for line in body.split("\n")]
    lines = [(line, names) for line, names in lines if "!tt.ptr" in line and "tt.load" not in line]

    def is_read(name: str) -> bool:
        reached, before = {f"%{name}"}, 0
        while len(reached) > before:
            before = len(reached)
            for line, names in lines:
                if names & reached:
                    # Pointers that a loop carries are taken to be written, as stored ones are.
                    if not re.search(r"= tt\.(addptr|splat|broadcast|expand_dims) ", line):
                        return False
                    reached.add(line.split()[0])
        return True

    return frozenset(filter(is_read, re.findall(r"%(\w+): !tt\.ptr", header)))


def _once(call: Callable[[], object], *_: object, quantiles: Any = None, **__: object) -> Any:
    """Stands in for a benchmark."""
    call()
    return [1.0] * len(quantiles) if quantiles and len(quantiles) > 1 else 1.0


def _stand_in(card: Card) -> None:
    """Makes Triton compile for a card that is not there, and launch nothing."""
    properties = {
        "max_shared_mem": card.shared_bytes,
        "multiprocessor_count": card.multiprocessors,
        "max_num_regs": 1 << 16,
        "warpSize": 32,
        "sm_clock_rate": 1_500_000,
        "mem_clock_rate": 1_500_000,
        "mem_bus_width": 5120,
    }
    driver = CudaDriver.__new__(CudaDriver)
    driver.utils = SimpleNamespace(
        get_device_properties=lambda _: properties,
        # The module and the function, the registers and the spills, and the most threads.
        load_binary=lambda *_: (0, 0, 32, 0, 1024),
        unload_module=lambda _: None,
    )
    driver.launcher_cls = lambda *_: lambda *_: None
    driver.get_device_capability = lambda _=None: divmod(card.capability, 10)
    driver.get_current_device = driver.get_current_stream = lambda _=None: 0
    driver.set_current_device = lambda _: None
    driver.get_benchmarker = lambda: _once
    triton.runtime.driver.set_active(driver)

    pass_comparisons(triton.testing)
    # Every configuration is launched once, whatever an earlier run found.
    triton.testing.do_bench = triton.testing.do_bench_cudagraph = _once
    triton.runtime.Autotuner.check_disk_cache = lambda _, key, configurations, run: run()
    # Machine code would never run. The key keeps what lacks it apart in Triton's cache.
    key = CUDABackend.hash
    CUDABackend.make_cubin = lambda *_: b""
    CUDABackend.hash = lambda backend: f"{key(backend)}-without-cubin"
