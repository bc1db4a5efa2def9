"""Prove GPU kernels free of races and barrier divergence, with no GPU.

>>> warpcheck.verify(add, x, y, out, n, BLOCK=1024, grid=(98,)).assert_holds()
"""

from importlib.metadata import version

from ._program import Error
from ._results import Finding, Fix, KernelResult, Location, Result, Site, Verdict, Witness
from ._verify import verify

__version__ = version("warpcheck")

__all__ = [
    "Error",
    "Finding",
    "Fix",
    "KernelResult",
    "Location",
    "Result",
    "Site",
    "Verdict",
    "Witness",
    "verify",
]
