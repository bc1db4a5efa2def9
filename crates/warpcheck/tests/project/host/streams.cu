// Each kernel's name starts with its verdict. `unchecked` holds, and names a race that it did not rule out.
#include <cuda_runtime.h>

#define READER(name) \
    __global__ void name(const float *mid, float *out) { out[threadIdx.x] = mid[threadIdx.x]; }
#define SCALER(name) \
    __global__ void name(float *a, int start, int n) { \
        int i = blockIdx.x * blockDim.x + threadIdx.x; \
        if (i < n) a[start + i] *= 2; \
    }
#define STREAMS(flags) \
    cudaStream_t a, b; \
    cudaStreamCreateWithFlags(&a, flags); \
    cudaStreamCreateWithFlags(&b, flags); \
    cudaEvent_t done; \
    cudaEventCreate(&done)

__global__ void holds_produce(float *mid) { mid[threadIdx.x] = threadIdx.x; }
__global__ void holds_trigger(const float *in, float *mid) {
    cudaTriggerProgrammaticLaunchCompletion();
    mid[threadIdx.x] = in[threadIdx.x];
}
READER(holds_no_trigger)
void unseen();
cudaStream_t unseen_stream();

READER(violated_two_streams)
void two_streams(float *mid, float *out) {
    STREAMS(0);
    holds_produce<<<1, 64, 0, a>>>(mid);
    violated_two_streams<<<1, 64, 0, b>>>(mid, out);
}

READER(violated_given_streams)
void given_streams(float *mid, float *out, cudaStream_t a, cudaStream_t b) {
    holds_produce<<<1, 64, 0, a>>>(mid);
    violated_given_streams<<<1, 64, 0, b>>>(mid, out);
}

READER(holds_one_stream)
void one_stream(float *mid, float *out, cudaStream_t a) {
    holds_produce<<<1, 64, 0, a>>>(mid);
    holds_one_stream<<<1, 64, 0, a>>>(mid, out);
}

READER(holds_event)
void event(float *mid, float *out) {
    STREAMS(0);
    holds_produce<<<1, 64, 0, a>>>(mid);
    cudaEventRecord(done, a);
    cudaStreamWaitEvent(b, done);
    holds_event<<<1, 64, 0, b>>>(mid, out);
}

READER(violated_event_too_early)
void event_too_early(float *mid, float *out) {
    STREAMS(0);
    cudaEventRecord(done, a);
    holds_produce<<<1, 64, 0, a>>>(mid);
    cudaStreamWaitEvent(b, done);
    violated_event_too_early<<<1, 64, 0, b>>>(mid, out);
}

READER(violated_event_recorded_again)
void event_recorded_again(float *mid, float *out) {
    STREAMS(0);
    holds_produce<<<1, 64, 0, a>>>(mid);
    cudaEventRecord(done, a);
    cudaEventRecord(done, b);
    cudaStreamWaitEvent(b, done);
    violated_event_recorded_again<<<1, 64, 0, b>>>(mid, out);
}

READER(holds_after_synchronise)
READER(violated_wrong_synchronise)
void synchronise(float *mid, float *out, float *other) {
    STREAMS(0);
    holds_produce<<<1, 64, 0, a>>>(mid);
    cudaStreamSynchronize(b);
    violated_wrong_synchronise<<<1, 64, 0, b>>>(mid, out);
    cudaStreamSynchronize(a);
    holds_after_synchronise<<<1, 64, 0, b>>>(mid, other);
}

READER(holds_default_stream)
READER(holds_through_default_stream)
void blocking(float *mid, float *out) {
    STREAMS(cudaStreamDefault);
    holds_produce<<<1, 64, 0, a>>>(mid);
    holds_default_stream<<<1, 64>>>(mid, out);
    holds_through_default_stream<<<1, 64, 0, b>>>(mid, out);
}

READER(violated_non_blocking)
void non_blocking(float *mid, float *out) {
    STREAMS(cudaStreamNonBlocking);
    holds_produce<<<1, 64>>>(mid);
    violated_non_blocking<<<1, 64, 0, b>>>(mid, out);
}

READER(holds_exclusive)
READER(violated_sometimes_synchronised)
void branches(float *mid, float *out, int mode) {
    STREAMS(0);
    if (mode == 1) holds_produce<<<1, 64, 0, a>>>(mid);
    if (mode != 1) holds_exclusive<<<1, 64, 0, b>>>(mid, out);
    holds_produce<<<1, 64, 0, a>>>(out + 64);
    if (mode > 2) cudaDeviceSynchronize();
    violated_sometimes_synchronised<<<1, 64, 0, b>>>(out + 64, out);
}

SCALER(holds_halves)
SCALER(holds_chunks)
SCALER(violated_chunks_meet)
void chunks(int n) {
    float *x, *y, *z;
    cudaMalloc(&x, 4000 * sizeof(float));
    cudaMalloc(&y, 4004 * sizeof(float));
    cudaStream_t streams[4];
    for (auto &stream : streams) cudaStreamCreate(&stream);
    if (n > 0 && n < 1000000) {
        cudaMalloc(&z, 2 * n * sizeof(float));
        holds_halves<<<(n + 255) / 256, 256, 0, streams[0]>>>(z, 0, n);
        holds_halves<<<(n + 255) / 256, 256, 0, streams[1]>>>(z + n, 0, n);
    }
    for (int i = 0; i < 4; i++) holds_chunks<<<4, 256, 0, streams[i]>>>(x, 1000 * i, 1000);
    for (int i = 0; i < 4; i++) violated_chunks_meet<<<4, 256, 0, streams[i]>>>(y + 1000 * i, 0, 1001);
}

__global__ void holds_columns(float *image, int width, int height, int parity) {
    int x = 2 * (blockIdx.x * 16 + threadIdx.x) + parity, y = blockIdx.y * 16 + threadIdx.y;
    if (x < width && y < height) image[y * width + x] += 1;
}
void columns(float *image, int width, int height, cudaStream_t a, cudaStream_t b) {
    dim3 grid((width + 31) / 32, (height + 15) / 16);
    holds_columns<<<grid, dim3(16, 16), 0, a>>>(image, width, height, 0);
    holds_columns<<<grid, dim3(16, 16), 0, b>>>(image, width, height, 1);
}

__device__ int total;
__global__ void holds_atomic() { atomicAdd(&total, 1); }
__global__ void violated_variable(int *out) { *out = total; }
void variables(int *out, cudaStream_t a, cudaStream_t b) {
    holds_atomic<<<2, 64, 0, a>>>();
    holds_atomic<<<2, 64, 0, b>>>();
    violated_variable<<<1, 1, 0, b>>>(out);
}

__global__ void violated_after_barrier(const float *in, float *out) {
    __shared__ float tile[64];
    tile[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    if (threadIdx.x == 63) out[blockIdx.x] = tile[0] + tile[1];
}
void after_barrier(float *in, float *out, cudaStream_t a, cudaStream_t b) {
    holds_produce<<<1, 64, 0, a>>>(out);
    violated_after_barrier<<<2, 64, 0, b>>>(in, out + 63);
}

__global__ void unknown_polls(volatile int *flag, const float *mid, float *out) {
    while (*flag == 0) {}
    __threadfence();
    out[threadIdx.x] = mid[threadIdx.x];
}
void polls(int *flag, float *mid, float *out, cudaStream_t a, cudaStream_t b) {
    holds_produce<<<1, 64, 0, a>>>(mid);
    unknown_polls<<<1, 64, 0, b>>>(flag, mid, out);
}

__global__ void unknown_table(float **rows) { rows[0][threadIdx.x] += 1; }
void table(float **rows, cudaStream_t a, cudaStream_t b) {
    unknown_table<<<1, 64, 0, a>>>(rows);
    unknown_table<<<1, 64, 0, b>>>(rows);
}

READER(unchecked_unseen_call)
READER(unchecked_unseen_stream)
void out_of_view(float *mid, float *out, cudaStream_t a, cudaStream_t b) {
    holds_produce<<<1, 64, 0, a>>>(mid);
    unseen();
    unchecked_unseen_call<<<1, 64, 0, b>>>(mid, out);
    unchecked_unseen_stream<<<1, 64, 0, unseen_stream()>>>(mid, out);
}

SCALER(unchecked_new_streams)
void new_streams(float *x, int count) {
    for (int i = 0; i < count; i++) {
        cudaStream_t stream;
        cudaStreamCreate(&stream);
        if (i >= 100) unchecked_new_streams<<<1, 64, 0, stream>>>(x, 0, 64);
    }
}

template <class... Arguments>
void launch_early(void (*kernel)(Arguments...), cudaStream_t stream, bool is_early, Arguments... all) {
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = is_early;
    cudaLaunchConfig_t how = {dim3(1), dim3(64), 0, stream, &early, 1};
    cudaLaunchKernelEx(&how, kernel, all...);
}
#define DEPENDENT(name, before, is_early, body) \
    __global__ void name(float *in, float *mid, float *out) { int i = threadIdx.x; body; } \
    void run_##name(float *in, float *mid, float *out, cudaStream_t stream, bool flag) { \
        before<<<1, 64, 0, stream>>>(in, mid); \
        launch_early(name, stream, is_early, in, mid, out); \
    }
#define WAIT cudaGridDependencySynchronize()

DEPENDENT(holds_waits, holds_trigger, true, float x = in[i]; WAIT; out[i] = x * mid[i])
DEPENDENT(holds_not_early, holds_trigger, false, out[i] = mid[i])
DEPENDENT(holds_other_elements, holds_trigger, true, mid[64 + i] = 1; WAIT)
DEPENDENT(holds_input_is_over, holds_no_trigger, true, in[i] = 1; WAIT)
DEPENDENT(violated_never_waits, holds_trigger, true, out[i] = mid[i])
DEPENDENT(violated_waits_late, holds_no_trigger, flag, float x = mid[i]; WAIT; out[i] = x)
DEPENDENT(violated_writes_input, holds_trigger, true, in[i] = 1; WAIT)
DEPENDENT(violated_one_waits, holds_trigger, true, if (i == 0) WAIT; out[i] = mid[i])
DEPENDENT(unknown_one_tells, holds_trigger, true, if (i == 0) WAIT; __syncthreads(); out[i] = mid[i])

READER(unchecked_first_in_view)
void first_in_view(const float *mid, float *out, cudaStream_t stream) {
    launch_early(unchecked_first_in_view, stream, true, mid, out);
}

__constant__ int offset;
__global__ void violated_with_constant(float *a) { a[offset + threadIdx.x] += 1; }
__global__ void violated_with_mask(float *a, const int *mask) {
    if (mask[threadIdx.x]) a[threadIdx.x] += 1;
}
void shifted(float *x, const int *mask, cudaStream_t a, cudaStream_t b) {
    int zero = 0;
    cudaMemcpyToSymbol(offset, &zero, sizeof zero);
    violated_with_constant<<<1, 32, 0, a>>>(x);
    violated_with_constant<<<1, 32, 0, b>>>(x + 31);
    cudaDeviceSynchronize();
    violated_with_mask<<<1, 32, 0, a>>>(x, mask);
    violated_with_mask<<<1, 32, 0, b>>>(x + 31, mask);
}

__global__ void violated_with_gather(float *a, const int *table) {
    a[threadIdx.x] += table[table[0] & 3];
}
void gather(float *x, const int *table, cudaStream_t a, cudaStream_t b) {
    violated_with_gather<<<1, 64, 0, a>>>(x, table);
    violated_with_gather<<<1, 64, 0, b>>>(x + 32, table);
}

READER(unchecked_pageable_copy)
READER(violated_pinned_copy)
void copies_back(float *mid, float *out) {
    STREAMS(0);
    float pageable, *pinned;
    cudaMallocHost(&pinned, 4);
    holds_produce<<<1, 64, 0, a>>>(mid);
    cudaMemcpyAsync(&pageable, mid, 4, cudaMemcpyDeviceToHost, a);
    unchecked_pageable_copy<<<1, 64, 0, b>>>(mid, out);
    cudaDeviceSynchronize();
    holds_produce<<<1, 64, 0, a>>>(mid);
    cudaMemcpyAsync(pinned, mid, 4, cudaMemcpyDeviceToHost, a);
    violated_pinned_copy<<<1, 64, 0, b>>>(mid, out);
}
