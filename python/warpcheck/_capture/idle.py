"""What stands in for the card's own objects, where there is no GPU."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any


class Idle(nullcontext[None]):
    """A stream, an event, a choice of device, or the result of waiting for one."""

    cuda_stream = 0

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def __getattr__(self, name: str) -> Callable[..., float]:
        return lambda *_, **__: 1.0
