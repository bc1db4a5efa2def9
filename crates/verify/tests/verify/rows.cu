// Blocks of 16 x 2 threads: one warp.

// own_row: holds
__global__ void own_row(int *a) {
    if (threadIdx.y == 0) a[blockIdx.x * 16 + threadIdx.x] = __shfl_sync(0xffff, threadIdx.x, 0);
    __syncthreads();
}

// names_the_other_row: violated, absent-lane
__global__ void names_the_other_row(int *a) {
    if (threadIdx.y == 0 && threadIdx.x == 0) a[blockIdx.x] = __ballot_sync(0x80001, 1);
    __syncthreads();
}
