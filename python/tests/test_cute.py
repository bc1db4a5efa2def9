import numpy as np
import pytest
import warpcheck

cutlass = pytest.importorskip("cutlass")
cute = pytest.importorskip("cutlass.cute")


@cute.kernel
def spread(out: cute.Tensor, row: cute.Tensor, step: cutlass.Int32):
    thread, _, _ = cute.arch.thread_idx()
    block, _, _ = cute.arch.block_idx()
    out[block * step + thread] = row[thread] + block


@cute.jit
def run(step: cutlass.Int32, blocks: cutlass.Constexpr, row: cute.Tensor, out: cute.Tensor):
    spread(out, row, step).launch(grid=(blocks, 1, 1), block=(64, 1, 1))


def test_the_trace_gives_the_launch_and_the_examples_its_arguments():
    row, out = np.zeros(64, np.float32), np.zeros(256, np.float32)
    warpcheck.verify(run, 64, 4, row, out).assert_holds()
    for arguments, kind in [
        ((32, 4, row, out), "race"),
        ((64, 5, row, out), "out-of-bounds"),
        ((64, 4, out[:64], out), "race"),
    ]:
        result = warpcheck.verify(run, *arguments)
        found = result.findings[0]
        assert (result.verdict, found.kind, found.array) == ("violated", kind, "out")
