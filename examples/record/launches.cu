// Each way to launch a kernel. Build it with `nvcc -arch=sm_90 launches.cu -o launches`, then:
//   warpcheck record -- ./launches
//   warpcheck verify --launches warpcheck-launches.toml launches.cu
#include <cstdio>
#include <cstdlib>

struct Matrix {
    int rows;
    float *cells;
    int columns, pitch;
};

// Safe in place, but not when `to` is a few elements after `from`.
__global__ void scale(float *to, const float *from, float by, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) to[i] = by * from[i];
}

// Safe only because `pitch >= columns`, which the recording shows.
__global__ void clear(Matrix m) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y;
    if (row < m.rows && column < m.columns) m.cells[row * m.pitch + column] = row;
}

template <int Step> __global__ void count(int *counts, int first) {
    extern __shared__ int tile[];
    tile[threadIdx.x] = first + Step * threadIdx.x;
    __syncthreads();
    counts[blockIdx.x * blockDim.x + threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
}

static void launch_directly(float *a, float *b, int *counts) {
    for (int repeat = 0; repeat < 100; repeat++) scale<<<4, 256>>>(b, a, 2, 1000);
    scale<<<4, 256>>>(a, a, 2, 1000);
    Matrix matrix;
    matrix.rows = 8, matrix.cells = b, matrix.columns = 100, matrix.pitch = 128;
    clear<<<dim3(2, 8), 64>>>(matrix);

    int first = 1;
    void *arguments[] = {&counts, &first};
    check(cudaLaunchCooperativeKernel((void *)count<1>, 2, 64, arguments, 256));

    cudaLaunchAttribute cluster{cudaLaunchAttributeClusterDimension};
    cluster.val.clusterDim = {2, 1, 1};
    cudaLaunchConfig_t configuration{4, 32, 128, nullptr, &cluster, 1};
    check(cudaLaunchKernelEx(&configuration, count<2>, counts, 2));
}

static void launch_in_graphs(int *counts) {
    cudaStream_t stream;
    cudaGraph_t captured, graph;
    check(cudaStreamCreate(&stream));
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    float *scratch;
    check(cudaMallocAsync(&scratch, 4096, stream));
    scale<<<1, 32, 0, stream>>>(scratch, scratch, 3, 32);
    check(cudaFreeAsync(scratch, stream));
    check(cudaStreamEndCapture(stream, &captured));

    int first = 3;
    void *arguments[] = {&counts, &first};
    cudaKernelNodeParams kernel{(void *)count<3>, 1, 32, 128, arguments};
    cudaGraphNode_t node, branch, inner;
    check(cudaGraphCreate(&graph, 0));
    check(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &kernel));
    cudaGraphNodeParams conditional{cudaGraphNodeTypeConditional};
    check(cudaGraphConditionalHandleCreate(&conditional.conditional.handle, graph, 1,
                                           cudaGraphCondAssignDefault));
    conditional.conditional.size = 1;
    check(cudaGraphAddNode(&branch, graph, &node, nullptr, 1, &conditional));
    first = 4;
    check(cudaGraphAddKernelNode(&inner, conditional.conditional.phGraph_out[0], nullptr, 0, &kernel));

    cudaGraphExec_t runnable;
    check(cudaGraphInstantiate(&runnable, captured));
    check(cudaGraphLaunch(runnable, stream));
    check(cudaGraphInstantiate(&runnable, graph));
    check(cudaGraphLaunch(runnable, stream));
    first = 5;
    check(cudaGraphExecKernelNodeSetParams(runnable, node, &kernel));
    check(cudaGraphLaunch(runnable, stream));
}

int main() {
    float *a, *b;
    int *counts;
    check(cudaMalloc(&a, 4096));
    check(cudaMalloc(&b, 4096));
    check(cudaMalloc(&counts, 4096));
    launch_directly(a, b, counts);
    check(cudaDeviceSynchronize());
    launch_in_graphs(counts);
    check(cudaDeviceSynchronize());
    puts("done");
}
