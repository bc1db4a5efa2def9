// violated --block 64 --grid 1
__global__ void reverse(int *a) {
    __shared__ int s[64];
    s[threadIdx.x] = threadIdx.x;
#ifdef __CUDACC_DEBUG__
    __syncthreads();
#endif
    a[threadIdx.x] = s[63 - threadIdx.x];
}
