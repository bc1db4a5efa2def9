// violated --block 256 --grid 4
__global__ void k(int *out) { extern __shared__ int s[]; int t = threadIdx.x; s[t] = 1; __syncthreads(); out[blockIdx.x * blockDim.x + threadIdx.x] = s[t - 1]; }
