"""Numba's launches."""

import sys
from functools import partial
from typing import Any

import numpy

from .._job import Job, Request, Sizes
from .host_arrays import on_host
from .idle import Idle
from .session import Session
from .stale import mark_stale


def hook(session: Session) -> None:
    """Wraps the step in which a kernel is given its sizes."""
    cuda: Any = sys.modules["numba.cuda"]
    dispatcher = cuda.dispatcher.CUDADispatcher
    configure = dispatcher.configure

    def describe(kernel: Any, grid: Sizes, block: Sizes, shared: int, arguments: Any) -> Job:
        from .. import _numba

        name = session.architecture
        if not session.card:
            name = "sm_{}{}".format(*cuda.get_current_device().compute_capability)
        (job,) = _numba.jobs(kernel, Request(arguments, {}, None, grid, name, exact=True))
        job.block, job.shared = block, shared
        return job

    def configured(kernel: Any, grid: Any, block: Any, stream: Any = 0, shared: int = 0) -> Any:
        def launch(*arguments: Any) -> None:
            job = partial(describe, kernel, grid, block, shared, arguments)
            session.capture(kernel.py_func.__name__, job)
            if session.card:
                mark_stale(arguments)
            else:
                configure(kernel, grid, block, stream, shared)(*arguments)

        return launch

    dispatcher.configure = configured
    if not session.card:
        return

    def forall(kernel: Any, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Any:
        # On a card, Numba picks the block that fills it best.
        block = tpb or 1024
        return configured(kernel, -(-ntasks // block), block, stream, sharedmem)

    dispatcher.forall = forall
    cuda.is_available = lambda: True
    cuda.synchronize = cuda.stream = cuda.default_stream = cuda.select_device = Idle
    cuda.to_device = on_host(lambda array, *_, **__: numpy.array(array))
    cuda.device_array = cuda.pinned_array = cuda.managed_array = on_host(numpy.zeros)
    cuda.device_array_like = on_host(numpy.zeros_like)
