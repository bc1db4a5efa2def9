// holds --block 128 --grid 1
__global__ void gather(const float* in, float* o) {
  __shared__ float s[128];
  s[threadIdx.x] = in[threadIdx.x];
  if (threadIdx.x >= 64) return;
  __syncthreads();
  o[threadIdx.x] = s[63 - threadIdx.x];
}
