#include <cooperative_groups.h>
#include <cstdio>

// saxpy: holds, do not overlap
__global__ void saxpy(float *y, const float *x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

// sampled: holds, textures do not overlap
__global__ void sampled(float *y, cudaTextureObject_t x) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = tex1Dfetch<float>(x, i + 1);
}

// strided: holds
__global__ void strided(float *y, unsigned n) {
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] += 1;
}

// overflows: holds, n <= 1073741824
__global__ void overflows(float *y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x) y[i] += 1;
}

// pitched: holds, pitch >= width
__global__ void pitched(float *image, int width, int height, int pitch) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x < width && y < height) image[y * pitch + x] += 1;
}

// off_by_one: violated
__global__ void off_by_one(float *image, int width, int height) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x <= width && y < height) image[y * width + x] += 1;
}

// small_tile: unknown, blockDim.x <= 256
__global__ void small_tile(float *a) {
    __shared__ float tile[256];
    tile[threadIdx.x] = a[threadIdx.x];
    cooperative_groups::this_thread_block().sync();
    a[threadIdx.x] = tile[0];
}

// reduce: holds
__global__ void reduce(float *a) {
    extern __shared__ float s[];
    s[threadIdx.x] = 1;
    __syncthreads();
    for (unsigned d = blockDim.x / 2; d > 0; d >>= 1) {
        if (threadIdx.x < d) s[threadIdx.x] += s[threadIdx.x + d];
        __syncthreads();
    }
    if (threadIdx.x == 0) a[blockIdx.x] = s[0];
}

struct View { float *data; int rows, columns; };
// viewed: holds
__global__ void viewed(View view) {
    for (int column = threadIdx.x; column < view.columns && column < 1 << 20; column += blockDim.x)
        view.data[(size_t)blockIdx.x * view.columns + column] += 1;
}

// launched<32>: holds, blockDim is (32
// launched<16>: violated
template <int TILE> __global__ void launched(int *a) { a[blockIdx.x * TILE + threadIdx.x] += 1; }

int main() {
    dim3 block(32);
    int *a;
    cudaMalloc(&a, 512);
    launched<32><<<4, block>>>(a);
    launched<16><<<4, block>>>(a);
    puts("done");
}

// far_blocks: holds, sizes beyond
__global__ void far_blocks(float *sum, const float *in) { atomicAdd(sum, in[blockIdx.x * 65536u]); }

// far_divisor: holds, division by zero for some `gridDim.x`
__global__ void far_divisor(int *sum) { atomicAdd(sum, 1000 / (100000 - blockIdx.x)); }

// first_divisor: violated, division-by-zero
__global__ void first_divisor(int *sum) { atomicAdd(sum, 1000 / blockIdx.x); }

// flat_grid: unknown, gridDim.y == 1
__global__ void flat_grid(int *out) {
    auto grid = cooperative_groups::this_grid();
    if (threadIdx.x == 0) out[blockIdx.x] = grid.thread_rank();
    grid.sync();
    if (grid.thread_rank() == 0) out[0] = 2;
}

// row_number: unknown, row >= 1
__global__ void row_number(float *a, int row, int width) {
    int x = threadIdx.x;
    if (x < width) a[row * width + x] = a[(x + 1) % width];
}
