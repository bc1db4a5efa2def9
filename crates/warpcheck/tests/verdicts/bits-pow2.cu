// not-holds
__global__ void k(int *out, unsigned n) {
    bool pow2 = n && !(n & (n - 1));
    if (!pow2 && n < 2) out[0] = threadIdx.x;
}
