// violated --block 256 --grid 4
__device__ int hist[4] = {1, 0, 0, 0};
__global__ void k() { atomicAdd(&hist[threadIdx.x & 7], 1); }
