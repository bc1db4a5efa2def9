// `square` should wait for `fill`, but the event is recorded too early.
#include <cuda_runtime.h>

__global__ void fill(float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = i;
}

__global__ void square(const float *in, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] * in[i];
}

void run(float *numbers, float *squares, int n, cudaStream_t first, cudaStream_t second) {
    cudaEvent_t filled;
    cudaEventCreate(&filled);
    cudaEventRecord(filled, first);
    fill<<<(n + 255) / 256, 256, 0, first>>>(numbers, n);
    cudaStreamWaitEvent(second, filled);
    square<<<(n + 255) / 256, 256, 0, second>>>(numbers, squares, n);
}
