// Reverses each block of an array, and forgets a barrier.
__global__ void reverse(int *data) {
    __shared__ int tile[64];
    int first = blockIdx.x * 64;
    tile[threadIdx.x] = data[first + threadIdx.x];
    data[first + threadIdx.x] = tile[63 - threadIdx.x];
}

void reverse_all(int *data) { reverse<<<16, 64>>>(data); }
