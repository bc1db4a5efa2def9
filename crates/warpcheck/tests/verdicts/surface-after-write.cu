// not-holds --block 256 --grid 4
__global__ void k(cudaSurfaceObject_t s, int *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, v;
    surf2Dwrite(i, s, i * 4, 0);
    __syncthreads();
    surf2Dread(&v, s, (i ^ 1) * 4, 0);
    out[i] = v;
}
