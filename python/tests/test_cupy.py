import cupy
import numpy as np
import pytest
import warpcheck
from cupyx import jit

SOURCE = """
template <int Step> __global__ void mark(int *a) { a[threadIdx.x / Step] = threadIdx.x; }
extern "C" __global__ void fill(int *a) { a[threadIdx.x * STRIDE] = threadIdx.x; }
"""


def test_raw_kernels_keep_their_name_and_defines():
    for stride, verdict in [(1, "holds"), (0, "violated")]:
        kernel = cupy.RawKernel(SOURCE, "fill", options=(f"-DSTRIDE={stride}", "--use_fast_math"))
        assert warpcheck.verify(kernel, block=32, grid=1).verdict == verdict


def test_raw_modules_instantiate_their_templates():
    module = cupy.RawModule(code=SOURCE, options=("-DSTRIDE=1",), name_expressions=["mark<2>"])
    result = warpcheck.verify(module, block=32, grid=1)
    assert {k.name: k.verdict for k in result.kernels} == {"fill": "holds", "mark<2>": "violated"}


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_transpiled_kernels():
    @jit.rawkernel()
    def spread(a, step):
        a[jit.threadIdx.x * step] = jit.threadIdx.x

    a = np.empty(64, np.uint32)
    warpcheck.verify(spread, a, np.uint32(2), block=32, grid=1).assert_holds()
    assert warpcheck.verify(spread, a, np.uint32(0), block=32, grid=1).verdict == "violated"
