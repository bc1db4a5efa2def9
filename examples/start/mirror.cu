#include <cstdlib>

// Reverses each row of a matrix, in place.
__global__ void mirror(float *rows) {
    extern __shared__ float row[];
    float *first = rows + blockIdx.x * blockDim.x;
    row[threadIdx.x] = first[threadIdx.x];
    __syncthreads();
    first[threadIdx.x] = row[blockDim.x - 1 - threadIdx.x];
}

int main(int argc, char **argv) {
    int height = argc > 1 ? atoi(argv[1]) : 100, width = 256;
    float *rows;
    cudaMalloc(&rows, sizeof(float) * height * width);
    mirror<<<height, width, width>>>(rows);
    return cudaDeviceSynchronize();
}
