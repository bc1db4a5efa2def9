// not-holds --block 256 --grid 4
__device__ int buf[2048];
__device__ int *alias = buf;
__global__ void k(int *out) { int i = blockIdx.x * blockDim.x + threadIdx.x; alias[i] = i; out[i] = buf[i + 1]; }
