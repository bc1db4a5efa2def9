// violated --block 256 --grid 4
struct Four { int a[4]; };
__device__ Four make(int v) { return Four{{v, v, v, v}}; }
__global__ void k(int *out) { out[blockIdx.x * blockDim.x + threadIdx.x] = make(threadIdx.x).a[threadIdx.x & 7]; }
