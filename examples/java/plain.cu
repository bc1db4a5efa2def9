// The kernels of Benchmarks.java in plain CUDA, and the speed of the bus from pinned memory.
//     nvcc -O3 --fmad=false -arch=native plain.cu -o plain && ./plain
#include <algorithm>
#include <cstdio>
#include <random>
#include <vector>

const int TILE = 16, BINS = 256, ITERATIONS = 1000, RUNS = 9;

__global__ void saxpy(int count, float a, const float *x, float *y) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) y[index] += a * x[index];
}

__global__ void product(int n, const float *a, const float *b, float *c) {
    __shared__ float left[TILE * TILE], right[TILE * TILE];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        left[y * TILE + x] = a[row * n + start + x];
        right[y * TILE + x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[y * TILE + k] * right[k * TILE + x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

__global__ void forces(int count, const float *x, const float *y, const float *z, const float *mass, float *out) {
    int body = blockIdx.x * blockDim.x + threadIdx.x;
    if (body >= count) return;
    float ax = 0, ay = 0, az = 0;
    for (int other = 0; other < count; other++) {
        float dx = x[other] - x[body], dy = y[other] - y[body], dz = z[other] - z[body];
        float square = dx * dx + dy * dy + dz * dz + 0.01f;
        float pull = mass[other] / (square * sqrtf(square));
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
    }
    out[3 * body] = ax;
    out[3 * body + 1] = ay;
    out[3 * body + 2] = az;
}

__global__ void mandelbrot(int side, int *out) {
    int pixel = blockIdx.x * blockDim.x + threadIdx.x;
    if (pixel >= side * side) return;
    double cx = pixel % side * 3.0 / side - 2, cy = pixel / side * 3.0 / side - 1.5, x = 0, y = 0;
    int count = 0;
    for (; count < ITERATIONS && x * x + y * y <= 4; count++) {
        double next = x * x - y * y + cx;
        y = 2 * x * y + cy;
        x = next;
    }
    out[pixel] = count;
}

__global__ void histogram(int count, const int *values, int *bins) {
    __shared__ int local[BINS];
    local[threadIdx.x] = 0;
    __syncthreads();
    for (int index = blockIdx.x * BINS + threadIdx.x; index < count; index += gridDim.x * BINS)
        atomicAdd(&local[values[index]], 1);
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}

template <class Work> float median(Work work) {
    std::vector<float> times(RUNS);
    cudaEvent_t start, end;
    cudaEventCreate(&start);
    cudaEventCreate(&end);
    for (float &time : times) {
        cudaEventRecord(start);
        work();
        cudaEventRecord(end);
        cudaEventSynchronize(end);
        cudaEventElapsedTime(&time, start, end);
    }
    std::sort(times.begin(), times.end());
    return times[RUNS / 2];
}

int main() {
    const int count = 1 << 26, side = 4096, bodies = 65536;
    const size_t bytes = count * sizeof(float);
    float *host, *x, *y, *out;
    int *values;
    cudaMallocHost(&host, bytes);
    for (float **array : {&x, &y, &out, (float **)&values}) cudaMalloc(array, bytes);
    std::minstd_rand random;
    std::generate_n((int *)host, count, [&] { return random() % BINS; });
    cudaMemcpy(values, host, bytes, cudaMemcpyHostToDevice);
    std::generate_n(host, count, [&] { return random() * 0x1p-31f; });
    cudaMemcpy(y, host, bytes, cudaMemcpyHostToDevice);
    float up = median([=] { cudaMemcpyAsync(x, host, bytes, cudaMemcpyHostToDevice); });
    float down = median([=] { cudaMemcpyAsync(host, x, bytes, cudaMemcpyDeviceToHost); });
    printf("the bus moves %.1f GB/s to the device and %.1f GB/s back\n", bytes / up / 1e6, bytes / down / 1e6);
    auto report = [](const char *name, float time) { printf("%-18s kernel %9.3f ms\n", name, time); };
    report("saxpy", median([=] { saxpy<<<count / 256, 256>>>(count, 1.5f, x, y); }));
    report("tiled product", median([=] { product<<<dim3(side / TILE, side / TILE), dim3(TILE, TILE)>>>(side, x, y, out); }));
    report("n-body", median([=] { forces<<<bodies / 256, 256>>>(bodies, x, x + bodies, x + 2 * bodies, x + 3 * bodies, out); }));
    report("Mandelbrot", median([=] { mandelbrot<<<side * side / 256, 256>>>(side, (int *)out); }));
    report("histogram", median([=] { histogram<<<count >> 14, BINS>>>(count, values, (int *)out); }));
    return cudaGetLastError() != cudaSuccess;
}
