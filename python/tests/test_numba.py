import numpy as np
import warpcheck
from numba import cuda, float32


@cuda.jit
def reverse_rows(rows, wait):
    tile = cuda.shared.array(64, float32)
    row, column = cuda.blockIdx.x, cuda.threadIdx.x
    tile[column] = rows[row, column]
    if wait:
        cuda.syncthreads()
    rows[row, column] = tile[63 - column]


def test_example_arguments_give_shapes_and_values():
    rows = np.empty((8, 64), np.float32)
    warpcheck.verify(reverse_rows, rows, True, block=64, grid=8).assert_holds()
    result = warpcheck.verify(reverse_rows, rows, False, block=64, grid=8)
    assert (result.verdict, result.kernels[0].name) == ("violated", "reverse_rows")
    assert result.findings[0].array == "tile"
    assert "tile[63 - column]" in str(result)
    overlapping = np.lib.stride_tricks.as_strided(rows, strides=(128, 4))
    assert warpcheck.verify(reverse_rows, overlapping, True, block=64, grid=8).verdict == "violated"


def test_a_signature_leaves_shapes_open():
    options = {"signature": "void(float32[:, ::1], int32)", "block": 64, "grid": 8}
    wide = "wait == 1 && rows.shape1 >= 64 && rows.shape1 < 1000000"
    warpcheck.verify(reverse_rows, assume=wide, **options).assert_holds()
    assert not warpcheck.verify(reverse_rows, assume="wait == 1", strict=True, **options)


def test_device_functions_need_no_card():
    @cuda.jit(device=True)
    def half(index):
        return index // 2

    @cuda.jit
    def mark(out):
        out[half(cuda.grid(1))] = cuda.grid(1)

    assert warpcheck.verify(mark, np.empty(64), block=64, grid=2).verdict == "violated"
