// Asynchronous copies and matrix loads, for 4 blocks of 128 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cuda/barrier>
#include <cuda/pipeline>
#include <cuda_pipeline.h>
#include <mma.h>
namespace cg = cooperative_groups;
using namespace nvcuda;
#define T threadIdx.x
#define G (blockIdx.x * 128 + threadIdx.x)
#define INSTANCE(name, number) template __global__ void name<number>(const int *, int *, int);

// Each template leaves out its synchronisation of that number; 0 leaves out none.

// three_stages<0>: holds
// three_stages<1>: violated, asynchronously writes
// three_stages<2>: violated, race
// three_stages<3>: violated, race
// three_stages<4>: violated, race
template <int Cut> __global__ void three_stages(const int *in, int *a, int n) {
    __shared__ int s[3][128];
    for (int i = 0; i < 2; i++) {
        if (i < n) __pipeline_memcpy_async(&s[i][T], in + i * 128 + T, 4);
        __pipeline_commit();
    }
    for (int i = 0; i < n; i++) {
        if (Cut != 1) __pipeline_wait_prior(Cut == 4 ? 2 : 1);
        if (Cut != 2) __syncthreads();
        if (i < n - 2) __pipeline_memcpy_async(&s[(i + 2) % 3][T], in + (i + 2) * 128 + T, 4);
        if (Cut != 3) __pipeline_commit();
        a[G] += s[i % 3][127 - T];
    }
}
INSTANCE(three_stages, 0) INSTANCE(three_stages, 1) INSTANCE(three_stages, 2) INSTANCE(three_stages, 3) INSTANCE(three_stages, 4)

// late_fault<0>: holds
// late_fault<1>: violated, race
template <int Late> __global__ void late_fault(const int *in, int *a, int) {
    __shared__ int s[2][128];
    for (int i = 0; i < 100000; i++) {
        __pipeline_memcpy_async(&s[i % 2][T], in + T, 4);
        __pipeline_commit();
        __pipeline_wait_prior(0);
        if (!Late || i != 300) __syncthreads();
        a[G] += s[i % 2][127 - T];
    }
}
INSTANCE(late_fault, 0) INSTANCE(late_fault, 1)

// copy_or_zero: holds
__global__ void copy_or_zero(const int *in, int *a, int n) {
    __shared__ int s[128];
    if (G < n) __pipeline_memcpy_async(&s[T], in + G, 4); else s[T] = 0;
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    a[G] = s[127 - T];
}

// in_place<0>: holds
// in_place<1>: violated, asynchronously reads
template <int Cut> __global__ void in_place(const int *, int *a, int) {
    __shared__ int s[128];
    __pipeline_memcpy_async(&s[T], a + G, 4);
    __pipeline_commit();
    if (Cut != 1) __pipeline_wait_prior(0);
    a[G] = 1;
}
INSTANCE(in_place, 0) INSTANCE(in_place, 1)

// thread_pipeline<0>: holds
// thread_pipeline<1>: violated, race
// thread_pipeline<2>: violated, race
template <int Cut> __global__ void thread_pipeline(const int *in, int *a, int n) {
    __shared__ int s[2][128];
    auto pipeline = cuda::make_pipeline();
    for (int i = 0; i < n; i++) {
        pipeline.producer_acquire();
        cuda::memcpy_async(&s[i % 2][T], in + T, sizeof(int), pipeline);
        pipeline.producer_commit();
        if (Cut != 1) pipeline.consumer_wait();
        if (Cut != 2) __syncthreads();
        a[G] += s[i % 2][0];
        pipeline.consumer_release();
    }
}
INSTANCE(thread_pipeline, 0) INSTANCE(thread_pipeline, 1) INSTANCE(thread_pipeline, 2)

// block_pipeline<0>: holds, n <= 1073741824
// block_pipeline<1>: violated
template <int Cut> __global__ void block_pipeline(const int *in, int *a, int n) {
    __shared__ int s[2][128];
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    auto block = cg::this_thread_block();
    auto pipeline = cuda::make_pipeline(block, &state);
    for (int used = 0, fetched = 0; used < n; used++) {
        for (; fetched < n && fetched < used + 2; fetched++) {
            pipeline.producer_acquire();
            cuda::memcpy_async(&s[fetched % 2][T], in + T, sizeof(int), pipeline);
            pipeline.producer_commit();
        }
        if (Cut != 1) pipeline.consumer_wait();
        a[G] += s[used % 2][127 - T];
        pipeline.consumer_release();
    }
}
INSTANCE(block_pipeline, 0) INSTANCE(block_pipeline, 1)

// arrive_and_wait<0>: holds
// arrive_and_wait<1>: violated, race
// arrive_and_wait<2>: violated, race
// arrive_and_wait<3>: violated, deadlock
template <int Cut> __global__ void arrive_and_wait(const int *in, int *a, int n) {
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    __shared__ int s[128];
    if (T == 0) init(&barrier, Cut == 3 ? 129 : 128);
    if (Cut != 1) __syncthreads();
    for (int i = 0; i < n; i++) {
        cuda::memcpy_async(&s[T], in + T, sizeof(int), barrier);
        barrier.arrive_and_wait();
        int read = s[127 - T];
        auto token = barrier.arrive();
        a[G] += Cut == 2 ? s[0] : read;
        barrier.wait(std::move(token));
    }
}
INSTANCE(arrive_and_wait, 0) INSTANCE(arrive_and_wait, 1) INSTANCE(arrive_and_wait, 2) INSTANCE(arrive_and_wait, 3)

// group_copy<0>: holds
// group_copy<1>: violated, race
template <int Cut> __global__ void group_copy(const int *in, int *a, int) {
    __shared__ alignas(16) int s[256];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, s, in, sizeof(s));
    if (Cut == 1) block.sync(); else cg::wait(block);
    a[G] = s[255 - T];
}
INSTANCE(group_copy, 0) INSTANCE(group_copy, 1)

// load_matrix<0>: holds
// load_matrix<1>: violated, race
// load_matrix<2>: violated, race
template <int Cut> __global__ void load_matrix(const int *in, int *a, int n) {
    __shared__ int4 rows[128];
    for (int i = 0; i < n; i++) {
        rows[T] = make_int4(in[T], i, 2, 3);
        if (Cut != 1) __syncwarp();
        int w, x, y, z;
        unsigned row = __cvta_generic_to_shared(&rows[T ^ 3]);
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(w), "=r"(x), "=r"(y), "=r"(z) : "r"(row));
        a[G] += w + x + y + z;
        if (Cut != 2) __syncwarp();
    }
}
INSTANCE(load_matrix, 0) INSTANCE(load_matrix, 1) INSTANCE(load_matrix, 2)

// fragments<0>: holds
// fragments<1>: violated, race
// fragments<2>: violated, race
// fragments<3>: violated, race
// fragments<4>: violated, absent-lane
template <int Cut> __global__ void fragments(const int *in, int *a, int) {
    __shared__ half tile[16][16];
    __shared__ float sums[4][256];
    ((int *)tile)[T] = in[T];
    if (Cut != 1) __syncthreads();
    wmma::fragment<wmma::matrix_a, 16, 16, 16, half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, half, wmma::col_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> sum;
    wmma::fill_fragment(sum, 0);
    wmma::load_matrix_sync(left, tile[0], 16);
    wmma::load_matrix_sync(right, tile[0], 16);
    if (Cut != 4 || T % 2) wmma::mma_sync(sum, left, right, sum);
    wmma::store_matrix_sync(sums[T / 32], sum, 16, wmma::mem_row_major);
    if (Cut != 2) __syncwarp();
    sum.x[0] += sums[T / 32][T % 32 * 8];
    wmma::store_matrix_sync((float *)a + blockIdx.x * 1024 + T / 32 * (Cut == 3 ? 8 : 16), sum, 64, wmma::mem_row_major);
}
INSTANCE(fragments, 0) INSTANCE(fragments, 1) INSTANCE(fragments, 2) INSTANCE(fragments, 3) INSTANCE(fragments, 4)
