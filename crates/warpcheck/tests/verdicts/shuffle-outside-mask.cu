// violated --block 256 --grid 4
__global__ void k(float *a) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float v = a[i];
    if (threadIdx.x % 32 < 16) v += __shfl_down_sync(0xffff, v, 8);
    a[i] = v;
}
