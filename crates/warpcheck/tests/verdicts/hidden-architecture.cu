// not-holds --block 64
__global__ void k(float *a) {
#if __CUDA_ARCH__ >= 900
    a[0] = threadIdx.x;
#endif
}
