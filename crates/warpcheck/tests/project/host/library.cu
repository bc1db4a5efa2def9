// Host functions that anyone may call. Each kernel's name starts with its verdict; `open` is any but `holds`.
#include <cuda.h>

#include <algorithm>
#include <cassert>
#include <cmath>
#include <functional>
#include <map>
#include <stdexcept>
#include <vector>

// Right for one block of at most 64 threads.
#define SMALL(name) __global__ void name(float *a) { a[threadIdx.x % 64] += 1; }
#define SHIFT(name) __global__ void name(const float *in, float *out) { out[threadIdx.x] = in[threadIdx.x + 1]; }
#define UNGUARDED(name) __global__ void name(float *a) { a[blockIdx.x * blockDim.x + threadIdx.x] = 1; }
#define STAGED(name)                                                           \
    __global__ void name(float *a, int n) {                                    \
        extern __shared__ float s[];                                           \
        for (int i = threadIdx.x; i < n; i += blockDim.x) s[i] = a[i];         \
    }

int elsewhere();
void fill(int *);
int *address_of(int *);
void launch_elsewhere(void (*)(float *));
__global__ void holds_counting(int *count) { atomicAdd(count, 1); }

// Conditions
SMALL(holds_after_a_throw) SMALL(violated_after_a_catch) SMALL(holds_by_switch) SMALL(violated_by_default)
SMALL(holds_by_min) SMALL(violated_by_max) SMALL(violated_against_the_conventions)
long double total;
void conditions(float *a, int n, int mode) {
    total = total * 0.5L + n;
    try {
        if (n > 64) throw std::runtime_error("large");
        holds_after_a_throw<<<1, n>>>(a);
    } catch (...) {
        violated_after_a_catch<<<1, n>>>(a);
    }
    switch (mode) {
        case 32: case 64: holds_by_switch<<<1, mode>>>(a); break;
        default: violated_by_default<<<1, mode>>>(a);
    }
    holds_by_min<<<1, std::min(n, 64)>>>(a);
    violated_by_max<<<1, std::max(n, 64)>>>(a);
    violated_against_the_conventions<<<1, 64>>>(a);
    if (n < 0) violated_against_the_conventions<<<n * n, 64>>>(a);
}

// Loops and recursion
SMALL(holds_doubling) SMALL(violated_in_the_last_pass) SMALL(open_in_a_late_pass) SMALL(open_by_recursion) SMALL(open_by_a_static)
static void descend(float *a, int threads, int depth) {
    open_by_recursion<<<1, threads>>>(a);
    if (depth) descend(a, threads + 1, depth - 1);
}
void loops(float *a, int n) {
    for (int threads = 1; threads <= 64; threads *= 2) holds_doubling<<<1, threads>>>(a);
    for (int threads = 32; threads <= 128; threads *= 2) violated_in_the_last_pass<<<1, threads>>>(a);
    for (int pass = 0; pass < 100000; pass++) open_in_a_late_pass<<<1, pass == 99999 ? 128 : 64>>>(a);
    descend(a, 60, n);
    static int threads = 64;
    open_by_a_static<<<1, threads++>>>(a);
}

// Memory that other code writes
SMALL(open_by_a_callee) SMALL(open_by_an_alias) SMALL(open_by_a_copy_back) SMALL(open_by_managed_memory)
SMALL(open_by_a_map) SMALL(holds_by_a_vector) SMALL(open_by_an_index) SMALL(open_by_a_global)
SMALL(open_through_a_constant)
struct Knobs { int *threads; };
void tune(const Knobs &knobs);
void tuned(float *a) {
    int threads = 64;
    tune(Knobs{&threads});
    open_through_a_constant<<<1, threads>>>(a);
}
SMALL(violated_after_any_box)
void any_box(float *a, cuuint32_t rows, bool encodes) {
    if (!encodes) return violated_after_any_box<<<1, 64>>>(a);
    void *encode;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &encode, 12000, cudaEnableDefault);
    CUtensorMap map;
    cuuint64_t size = 4096;
    cuuint32_t step = 1;
    ((decltype(&cuTensorMapEncodeTiled))encode)(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 1, a, &size, &size, &rows, &step, {}, {}, {}, {});
    violated_after_any_box<<<1, 128>>>(a);
}
int global_threads;
void memory(float *a, int *device, int *managed, int index) {
    int filled = 64, aliased, *alias = address_of(&aliased), copied = 64, sizes[] = {64, 64};
    fill(&filled);
    open_by_a_callee<<<1, filled>>>(a);
    aliased = 64, *alias = 128;
    open_by_an_alias<<<1, aliased>>>(a);
    cudaMemcpy(device, &copied, 4, cudaMemcpyHostToDevice);
    holds_counting<<<1, 1>>>(device);
    cudaMemcpy(&copied, device, 4, cudaMemcpyDeviceToHost);
    open_by_a_copy_back<<<1, copied>>>(a);
    *managed = 64;
    holds_counting<<<1, 1>>>(managed);
    cudaDeviceSynchronize();
    open_by_managed_memory<<<1, *managed>>>(a);
    std::map<int, int> map;
    int &entry = map[1];
    entry = 64, map[1] = 128;
    open_by_a_map<<<1, entry>>>(a);
    for (int threads : std::vector<int>{32, 64}) holds_by_a_vector<<<1, threads>>>(a);
    sizes[index] = 128;
    open_by_an_index<<<1, sizes[0]>>>(a);
    global_threads = 64;
    elsewhere();
    open_by_a_global<<<1, global_threads>>>(a);
}

// Ways to launch
SMALL(holds_by_the_runtime) SMALL(violated_by_the_runtime) SMALL(violated_by_a_configuration) SMALL(violated_cooperatively)
SMALL(violated_by_a_graph) SMALL(violated_by_a_lambda) SMALL(open_by_a_function_object) SMALL(open_by_a_virtual_call)
SMALL(open_when_handed_over) SMALL(open_when_returned) SMALL(holds_first_in_a_table) SMALL(violated_second_in_a_table)
struct Stage { virtual void run(float *) = 0; };
struct Wide : Stage { void run(float *a) override { open_by_a_virtual_call<<<1, 128>>>(a); } };
Stage *make_stage() { return new Wide; }
auto kernel_for_callers() { return open_when_returned; }
void ways(float *a, cudaGraph_t graph, bool wide) {
    void *arguments[] = {&a};
    cudaLaunchKernel((void *)holds_by_the_runtime, 1, 64, arguments);
    cudaLaunchKernel((void *)violated_by_the_runtime, dim3(1, 1, 2), 64, arguments);
    cudaLaunchConfig_t configuration = {dim3(1), dim3(32, 2)};
    cudaLaunchKernelEx(&configuration, violated_by_a_configuration, a);
    cudaLaunchCooperativeKernel((void *)violated_cooperatively, 2, 64, arguments);
    cudaGraphNode_t node;
    cudaKernelNodeParams parameters = {(void *)violated_by_a_graph, 1, 128, 0, arguments};
    cudaGraphAddKernelNode(&node, graph, nullptr, 0, &parameters);
    int threads = 64;
    auto launch = [&] { violated_by_a_lambda<<<1, threads>>>(a); };
    std::function<void()> later = [&] { open_by_a_function_object<<<1, threads>>>(a); };
    threads = 128;
    launch(), later();
    open_by_a_virtual_call<<<1, 64>>>(a);
    open_when_handed_over<<<1, 64>>>(a);
    launch_elsewhere(open_when_handed_over);
    open_when_returned<<<1, 64>>>(a);
    static const struct { void (*kernel)(float *); int threads; } table[] = {{holds_first_in_a_table, 64}, {violated_second_in_a_table, 128}};
    table[wide].kernel<<<1, table[wide].threads>>>(a);
}

// Pointers
SHIFT(holds_in_two_halves) SHIFT(violated_in_halves_that_meet) SHIFT(violated_sometimes_in_place) SHIFT(violated_at_any_distance)
SHIFT(open_after_a_swap)
struct Pair { const float *in; float *out; };
__global__ void violated_in_a_struct(Pair p) { p.out[threadIdx.x] = p.in[threadIdx.x + 1]; }
void pointers(float *a, float *b, bool in_place, int distance, int passes) {
    holds_in_two_halves<<<1, 64>>>(a, a + 65);
    violated_in_halves_that_meet<<<1, 64>>>(a, a + 64);
    violated_sometimes_in_place<<<1, 64>>>(a, in_place ? a : b);
    violated_at_any_distance<<<1, 64>>>(a, a + distance);
    violated_in_a_struct<<<1, 64>>>({a, a});
    for (int pass = 0; pass < passes; pass++, a = b) open_after_a_swap<<<1, 64>>>(a, b);
}

// Sizes
UNGUARDED(holds_in_whole_blocks) UNGUARDED(violated_in_a_last_block) UNGUARDED(violated_without_sizeof) UNGUARDED(violated_by_ceil)
STAGED(holds_with_room) STAGED(violated_without_room)
__global__ void violated_bins_without_room(const int *keys, int bins) {
    extern __shared__ int counts[];
    for (int i = threadIdx.x; i < bins; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    atomicAdd(&counts[keys[threadIdx.x]], 1);
}
#define PLANE(name)                                                                          \
    __global__ void name(float *a, int w, int h) {                                           \
        int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;            \
        a[y * w + x] += 1;                                                                   \
    }
PLANE(holds_in_tiles) PLANE(open_with_axes_swapped) PLANE(violated_with_a_tile_too_many)
void sizes(int n, int w, int h, float *plane, const int *keys) {
    float *a, *small;
    cudaMalloc(&a, n * sizeof(float));
    cudaMalloc(&small, n);
    holds_in_whole_blocks<<<n / 256, 256>>>(a);
    violated_in_a_last_block<<<(n + 255) / 256, 256>>>(a);
    violated_by_ceil<<<std::ceil(n / 256.0), 256>>>(a);
    violated_without_sizeof<<<n / 256, 256>>>(small);
    holds_with_room<<<1, 64, n * sizeof(float)>>>(a, n);
    violated_without_room<<<1, 64, n>>>(a, n);
    violated_bins_without_room<<<1, 64, n>>>(keys, n);
    holds_in_tiles<<<dim3(w / 16, h / 16), dim3(16, 16)>>>(plane, w, h);
    open_with_axes_swapped<<<dim3(h / 16, w / 16), dim3(16, 16)>>>(plane, w, h);
    violated_with_a_tile_too_many<<<dim3(w / 16 + 1, h / 16), dim3(16, 16)>>>(plane, w, h);
}

// Numbers that are parsed
#define ROWS(name) __global__ void name(float *a, int pitch) { a[blockIdx.x * pitch + threadIdx.x] += 1; }
ROWS(holds_with_a_default) ROWS(violated_by_its_default) ROWS(open_with_an_optional_stride)
static int option(int argc, char **argv, int usual) {
    for (int i = 1; i < argc; i++)
        if (argv[i][0] == '-') return atoi(argv[i] + 1);
    return usual;
}
void parsing(int argc, char **argv, float *a, bool is_strided, int stride) {
    holds_with_a_default<<<4, 64>>>(a, option(argc, argv, 64));
    violated_by_its_default<<<4, 64>>>(a, option(argc, argv, 32));
    open_with_an_optional_stride<<<4, 64>>>(a, is_strided ? stride : 0);
}

// A kernel's own assertions
#define EVEN(name) __global__ void name(int n) { assert(n % 2 == 0); }
EVEN(holds_for_its_callers) EVEN(violated_by_a_constant) EVEN(violated_by_one_choice)
void assertions(int n, bool odd) {
    holds_for_its_callers<<<1, 1>>>(n);
    violated_by_a_constant<<<1, 1>>>(3);
    violated_by_one_choice<<<1, 1>>>(odd ? 3 : 4);
}

// Tensor maps
#define STORE(name, step)                                                                                 \
    __global__ void name(const __grid_constant__ CUtensorMap map) {                                       \
        __shared__ alignas(128) float tile[32 * 8];                                                       \
        unsigned from = __cvta_generic_to_shared(tile), row = blockIdx.x * step;                          \
        asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, %1}], [%2];"         \
                     "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::"l"(&map), "r"(row), "r"(from)); \
    }
STORE(holds_in_boxes_apart, 8) STORE(open_in_boxes_that_overlap, 4)
void maps(float *a) {
    CUtensorMap map;
    cuuint64_t sizes[] = {32, 64}, strides[] = {128};
    cuuint32_t box[] = {32, 8}, steps[] = {1, 1};
    cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 2, a, sizes, strides, box, steps, {}, {}, {}, {});
    holds_in_boxes_apart<<<8, 1>>>(map);
    open_in_boxes_that_overlap<<<8, 1>>>(map);
}

__global__ void open_last_iterations(float *a) { a[threadIdx.x] = 1; }
__global__ void holds_every_chunk(float *a) { a[threadIdx.x] = 1; }
void chunks() {
    float *a;
    cudaMalloc(&a, 32000 * sizeof(float));
    for (int i = 0, at = 0; i <= 1000; i++, at += 32) open_last_iterations<<<1, 32>>>(a + at);
    for (int i = 0, at = 0; i < 1000; i++, at += 32) holds_every_chunk<<<1, 32>>>(a + at);
}

__global__ void open_callback(float *a) { a[threadIdx.x % 64] += 1; }
void visit(void (*)());
static int callback_threads;
static void widen() { callback_threads = 128; }
void callback(float *a) {
    callback_threads = 64;
    visit(widen);
    open_callback<<<1, callback_threads>>>(a);
}

__global__ void violated_shifted_under_mask(float *to, const float *from, const int *mask) {
    if (mask[threadIdx.x]) to[threadIdx.x] = from[threadIdx.x];
}
void shifted_under_mask(float *x, const int *mask) {
    violated_shifted_under_mask<<<1, 64>>>(x, x + 1, mask);
}

__global__ void violated_shifted_beside_gather(float *to, const float *from, const float *weights, const int *ids) {
    to[threadIdx.x] = from[threadIdx.x] * weights[ids[threadIdx.x]];
}
void shifted_beside_gather(float *x, const float *weights, const int *ids) {
    violated_shifted_beside_gather<<<1, 64>>>(x, x + 1, weights, ids);
}

// The second algorithm comes after the steps for following calls are spent.
SMALL(open_after_an_algorithm)
template <int N> static int busy(int x) { return busy<N - 1>(x) ^ busy<N - 1>(x + 1); }
template <> int busy<0>(int x) { return x; }
static void choose_threads(int &threads) {
    int values[1] = {busy<14>(1)}, low, high;
    std::for_each(values, values + 1, [&](int x) { low = high = x, threads = 128; });
}
void after_an_algorithm(float *a) {
    int threads = 64;
    choose_threads(threads);
    open_after_an_algorithm<<<1, threads>>>(a);
}

UNGUARDED(open_any_occupancy)
void any_occupancy() {
    float *a;
    int grid, block;
    cudaMalloc(&a, 32000 * sizeof(float));
    cudaOccupancyMaxPotentialBlockSize(&grid, &block, open_any_occupancy);
    open_any_occupancy<<<(32000 + block - 1) / block, block>>>(a);
}

// A whole block would take hundreds of millions of steps to come to the fault.
__global__ void violated_in_the_last_round(const float *in, float *out, int rounds) {
    __shared__ float tile[1024];
    float sum = 0;
    for (int round = 0; round <= rounds; round++) {
        tile[threadIdx.x] = in[round * 1024 + threadIdx.x];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += tile[k];
        __syncthreads();
    }
    out[threadIdx.x] = sum;
}
void last_round(float *out) {
    float *in;
    cudaMalloc(&in, 2000 * 1024 * sizeof(float));
    violated_in_the_last_round<<<1, 1024>>>(in, out, 2000);
}
