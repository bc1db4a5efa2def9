// violated --block 256 --grid 4
__device__ int a[4], b[4];
__device__ int *table[2] = {a, b};
__global__ void k(long *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = (long)table[threadIdx.x & 3]; }
