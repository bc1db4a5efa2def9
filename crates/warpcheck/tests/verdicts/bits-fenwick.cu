// violated --block 256 --grid 4
__global__ void k(int *out, int mode) {
    __shared__ int s[256];
    int t = threadIdx.x;
    s[t] = t;
    __syncthreads();
    int parent = t > 0 ? t & (t - 1) : 255;
    if (mode == 3 && t == 255) s[255] = 1;
    out[blockIdx.x * 256 + t] = s[parent];
}
