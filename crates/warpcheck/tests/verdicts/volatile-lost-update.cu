// violated --block 256 --grid 4
__global__ void k(volatile int *hist, const int *in) {
    int b = in[blockIdx.x * 256 + threadIdx.x] & 63;
    if (hist[b] < 255) { hist[b] = hist[b] + 1; __threadfence(); }
}
