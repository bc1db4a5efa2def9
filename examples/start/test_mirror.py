import numpy as np
from numba import cuda, float32


@cuda.jit
def mirror(rows):
    row, column = cuda.shared.array(64, float32), cuda.threadIdx.x
    row[column] = rows[cuda.blockIdx.x, column]
    rows[cuda.blockIdx.x, column] = row[63 - column]


def test_mirror():
    rows = np.arange(8 * 64, dtype=np.float32).reshape(8, 64)
    on_card = cuda.to_device(rows)
    mirror[8, 64](on_card)
    np.testing.assert_array_equal(on_card.copy_to_host(), rows[:, ::-1])
