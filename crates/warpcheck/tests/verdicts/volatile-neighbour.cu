// violated --block 256 --grid 4
__global__ void k(int *out) {
    __shared__ volatile struct { int ready, best; } s;
    if (threadIdx.x == 0) s.ready = 0;
    __syncthreads();
    if (threadIdx.x == 0) s.ready = 1;
    while (!s.ready);
    s.best = threadIdx.x;
    __syncthreads();
    out[blockIdx.x * 256 + threadIdx.x] = s.best;
}
