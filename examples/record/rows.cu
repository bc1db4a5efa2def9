// The PyTorch extension of pytorch.py.

__global__ void reverse_rows(const float *from, float *to, int columns) {
    extern __shared__ float row[];
    int first = blockIdx.x * columns;
    for (int i = threadIdx.x; i < columns; i += blockDim.x) row[i] = from[first + i];
    __syncthreads();
    for (int i = threadIdx.x; i < columns; i += blockDim.x) to[first + i] = row[columns - 1 - i];
}

// `verify` needs only the kernel, so it runs where PyTorch is not installed.
#ifndef __WARPCHECK__
#include <ATen/core/Tensor.h>
#include <torch/library.h>

static void reverse(const at::Tensor &from, const at::Tensor &to) {
    int columns = from.size(1);
    reverse_rows<<<from.size(0), 128, 4 * columns>>>(from.data_ptr<float>(), to.data_ptr<float>(), columns);
}

TORCH_LIBRARY(rows, library) { library.def("reverse", reverse); }
#endif
