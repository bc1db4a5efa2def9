"""A PyTorch extension's kernel and a Triton kernel, for `warpcheck record -- python pytorch.py`."""

import sys
import time
from pathlib import Path

import torch
import triton
import triton.language as tl
from torch.utils.cpp_extension import load


@triton.jit
def double(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)


def main(steps: int) -> None:
    load("rows", [str(Path(__file__).with_name("rows.cu"))], is_python_module=False)
    torch.manual_seed(0)
    x = torch.rand(100, 256, device="cuda")
    out = torch.empty_like(x)
    calls = {
        "extension": lambda: torch.ops.rows.reverse(x, out),
        "Triton": lambda: double[(25,)](x, out, x.numel(), BLOCK=1024),
        "Triton in place": lambda: double[(100,)](out, out, x.numel(), BLOCK=256),
    }
    for name, call in calls.items():
        call()
        start = time.perf_counter()
        for _ in range(steps):
            call()
        torch.cuda.synchronize()
        print(f"{name}: {(time.perf_counter() - start) / steps * 1e6:.2f} us a launch")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
