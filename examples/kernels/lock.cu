__device__ int lock;

// Each block adds its sum to the total, under a spin lock.
__global__ void accumulate(const int *sums, int *total) {
    if (threadIdx.x != 0) return;
    while (atomicCAS(&lock, 0, 1) != 0);
    *total += sums[blockIdx.x];
    __threadfence();
    atomicExch(&lock, 0);
}
