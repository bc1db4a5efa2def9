"""The launches of CuPy's raw kernels."""

import sys
from functools import partial
from typing import Any

import cupy
import numpy
from cupyx.jit._interface import _JitRawKernel

from .. import _cupy
from .._job import Job, Request
from .comparisons import pass_comparisons
from .host_arrays import on_host
from .idle import Idle
from .imports import when_imported
from .session import Session
from .stale import mark_stale

_MAKERS = "array asarray ascontiguousarray arange linspace eye empty zeros ones full"
_MAKERS += " empty_like zeros_like ones_like full_like"


def hook(session: Session) -> None:
    """Replaces the classes of raw kernels, which are compiled and cannot be changed."""

    def describe(kernel: Any, grid: Any, block: Any, arguments: Any, shared: int) -> Job:
        if not session.card:
            session.architecture = f"sm_{cupy.cuda.Device().compute_capability}"
        request = Request((tuple(arguments),), {}, None, grid, session.architecture, exact=True)
        (job,) = _cupy.jobs(kernel, request)
        job.block, job.shared = block, shared
        return job

    def launch(kernel: Any, name: str, *launched: Any) -> bool:
        can_read = bool(session.card) or not cupy.cuda.get_current_stream().is_capturing()
        session.capture(name, partial(describe, kernel, *launched), can_read)
        mark_stale(launched[2] if session.card else ())
        return not session.card

    class RawKernel(cupy.RawKernel):  # type: ignore[misc]
        real: Any = None

        def __call__(self, grid: Any, block: Any, args: Any, **options: Any) -> None:
            if launch(self, self.name, grid, block, args, options.get("shared_mem", 0)):
                (self.real or super().__call__)(grid, block, args, **options)

    class RawModule(cupy.RawModule):  # type: ignore[misc]
        def get_function(self, name: str) -> Any:
            if self.code is None:
                session.miss(name, "its module was loaded from a file, with no source")
                return (lambda *_, **__: None) if session.card else super().get_function(name)
            if not session.card:
                return _Function(
                    super().get_function(name), RawKernel(self.code, name, self.options)
                )
            return RawKernel(self.code, name, self.options)

    class _Function:
        """A module's kernel, whose attributes are the real one's."""

        def __init__(self, real: Any, source: RawKernel) -> None:
            source.real = real
            vars(self).update(real=real, source=source)

        def __call__(self, *args: Any, **options: Any) -> None:
            self.source(*args, **options)

        def __getattr__(self, name: str) -> Any:
            return getattr(self.real, name)

        def __setattr__(self, name: str, value: Any) -> None:
            setattr(self.real, name, value)

    real = _JitRawKernel.__call__

    def call(
        kernel: Any, grid: Any, block: Any, args: Any, shared_mem: int = 0, stream: Any = None
    ) -> None:
        if launch(kernel, kernel._func.__name__, grid, block, args, shared_mem):
            real(kernel, grid, block, args, shared_mem, stream)

    cupy.RawKernel, cupy.RawModule, _JitRawKernel.__call__ = RawKernel, RawModule, call
    if session.card:
        _stand_in()


def _stand_in() -> None:
    for name in _MAKERS.split():
        setattr(cupy, name, on_host(getattr(numpy, name)))
    for name in ("rand", "randn", "randint", "permutation", "uniform"):
        setattr(cupy.random, name, on_host(partial(_random, name)))
    cupy.asnumpy, cupy.allclose = numpy.asarray, lambda *_, **__: True
    cupy.is_available = cupy.cuda.is_available = lambda: True
    cupy.cuda.Device = cupy.cuda.get_current_stream = cupy.cuda.runtime.deviceSynchronize = Idle
    when_imported("cupy.testing", lambda: pass_comparisons(sys.modules["cupy.testing"]))


def _random(name: str, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
    return numpy.asarray(getattr(numpy.random, name)(*args, **kwargs), dtype)
