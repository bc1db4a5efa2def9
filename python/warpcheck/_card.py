"""The card that kernels are compiled for when the machine has none."""

import re
import subprocess
import sys
from dataclasses import dataclass

# For the usual card of each architecture: its multiprocessors, a block's most shared memory in KiB,
# and a multiprocessor's most threads.
_CARDS = {
    75: (40, 64, 1024),
    80: (108, 163, 2048),
    86: (84, 99, 1536),
    89: (142, 99, 1536),
    90: (132, 227, 2048),
    100: (148, 227, 2048),
    120: (170, 99, 1536),
}

_PROBE = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
exit(driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)) or not count.value)
"""


def is_present() -> bool:
    """Whether there is a GPU. Another process asks, since CUDA does not survive a fork."""
    probe = subprocess.run([sys.executable, "-I", "-c", _PROBE], capture_output=True, check=False)
    return probe.returncode == 0


@dataclass(frozen=True)
class Card:
    """A card of one architecture."""

    capability: int

    @staticmethod
    def named(architecture: str) -> "Card":
        """The card for a name such as `sm_90`."""
        number = re.fullmatch(r"(?:sm_|compute_)?(\d{2,3})[af]?", architecture)
        if not number:
            raise ValueError(f"write the architecture like sm_90, not {architecture!r}")
        return Card(int(number[1]))

    @property
    def multiprocessors(self) -> int:
        """How many it has."""
        return self._figures[0]

    @property
    def shared_bytes(self) -> int:
        """The most shared memory of a block."""
        return self._figures[1] << 10

    @property
    def threads(self) -> int:
        """The most threads of a multiprocessor."""
        return self._figures[2]

    @property
    def _figures(self) -> tuple[int, int, int]:
        return _CARDS[max((known for known in _CARDS if known <= self.capability), default=75)]
