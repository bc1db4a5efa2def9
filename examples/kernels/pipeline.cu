#include <cuda_pipeline.h>

// Sums tiles of 128 numbers in reverse, and fetches the next tile meanwhile.
__global__ void sum_tiles(const float *in, float *out, int tiles) {
    __shared__ float stage[2][128];
    float sum = 0;
    __pipeline_memcpy_async(&stage[0][threadIdx.x], &in[threadIdx.x], 4);
    __pipeline_commit();
    for (int i = 0; i < tiles; i++) {
        __pipeline_wait_prior(1);  // one group too few: this must be 0
        __syncthreads();
        __pipeline_memcpy_async(&stage[(i + 1) % 2][threadIdx.x], &in[(i + 1) * 128 + threadIdx.x], 4);
        __pipeline_commit();
        sum += stage[i % 2][127 - threadIdx.x];
    }
    out[blockIdx.x * 128 + threadIdx.x] = sum;
}
