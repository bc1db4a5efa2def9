// violated --block 64 --grid 1
__global__ void twice(float* b, float* o) {
  float x = __ldg(&b[threadIdx.x ^ 32]);
  __syncthreads();
  b[threadIdx.x] = x + 1;
  __syncthreads();
  o[threadIdx.x] = __ldg(&b[threadIdx.x ^ 32]);
}
