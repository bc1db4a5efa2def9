#include <cooperative_groups.h>
#include <cassert>
#define T threadIdx.x
#define I (blockIdx.x * blockDim.x + threadIdx.x)

// neighbour: violated, "line":10,"column":0,"after":false
__global__ void neighbour(int *a) {
    __shared__ int s[65];
    s[T] = a[I];
    a[I] = s[T + 1];
}

// reused_buffer: violated, "after":true
__global__ void reused_buffer(int *a, int n) {
    __shared__ int s[64];
    for (int i = 0; i < n; i++) {
        s[T] = a[I];
        __syncthreads();
        a[I] = s[63 - T];
    }
}

// wraps: violated
__global__ void wraps(int *a) { a[I << 31] = T; }

// counts_past_zero: violated, data race on `a`
__global__ void counts_past_zero(int *a) {
    for (unsigned i = T + 128; i < 192; i -= blockDim.x) a[256 + I] = i;
    a[0] = T;
}

// between_blocks: violated
__global__ void between_blocks(int *a) { a[T] = blockIdx.x; }

// bytes_of_a_word: violated
__global__ void bytes_of_a_word(int *a) { a[I] = ((char *)a)[4 * I + 4]; }

// same_value: holds, same-value-writes
__global__ void same_value(int *a, int n) { a[0] = n; }

// atomics: holds
__global__ void atomics(int *a, int *b) { atomicAdd(a + b[I] % 4, 1); }

// atomic_and_plain: violated
__global__ void atomic_and_plain(int *a, int *b) { atomicAdd(a, 1); b[I] = *a; }

// block_atomics: violated
__global__ void block_atomics(int *a) { atomicAdd_block(a, 1); }

// tickets: holds, does not wrap
__global__ void tickets(unsigned *count, int *a) { if (T % 3) a[atomicAdd(count, 1)] = T; }

// early_exit: holds, exited-thread
__global__ void early_exit(int *a, int n) {
    if (I >= n) return;
    __syncthreads();
}

// whole_warps: holds, split-barrier
__global__ void whole_warps(int *a) {
    __shared__ int s[64];
    if (T < 32) { s[T] = 1; __syncthreads(); } else { __syncthreads(); a[I] = s[T - 32]; }
}

// unequal_counts: violated
__global__ void unequal_counts(int *a) {
    if (T < 32) { __syncthreads(); __syncthreads(); } else { __syncthreads(); }
    a[I] = 1;
}

// shared_flag: holds
__global__ void shared_flag(int *a) {
    __shared__ int more;
    do {
        __syncthreads();
        if (T == 0) more = a[blockIdx.x]--;
        __syncthreads();
    } while (more);
}

// warp_reduction: holds
__global__ void warp_reduction(int *a) {
    __shared__ int s[96];
    int x = a[I];
    for (int d = 16; d > 0 && T < 32; d /= 2) { s[T] = x; __syncwarp(); x += s[T + d]; __syncwarp(); }
}

// not_in_lockstep: violated
__global__ void not_in_lockstep() {
    __shared__ volatile int s[64];
    if (T < 16) { s[T] += s[T + 16]; s[T] += s[T + 8]; }
}

// shuffled_index: holds
__global__ void shuffled_index(int *a) { a[__shfl_xor_sync(~0u, I, 1)] = T; }

// broadcast_index: violated
__global__ void broadcast_index(int *a) { a[__shfl_sync(~0u, I, 0)] = T; }

// past_the_end: violated, `s[64]`
__global__ void past_the_end() { __shared__ int s[64]; s[T + 1] = 0; }

// asserts: violated, assertion fails
__global__ void asserts() { assert(T != 7); }

// scatter: unknown, "holds_if":"distinct(ids)"
__global__ void scatter(int *a, const int *ids) { a[ids[I]] = T; }

// swaps_buffers: holds
__global__ void swaps_buffers(int n) {
    __shared__ int a[64], b[64];
    int *from = a, *to = b;
    for (int i = 0; i < n; i++) { to[T] = from[63 - T]; __syncthreads(); int *old = from; from = to; to = old; }
}

__device__ int down(int n) { return n > 0 ? down(n - 1) + 1 : 0; }
// recursive: unknown, is recursive
__global__ void recursive(int *a) { a[I] = down(a[I]); }

struct Large { int *out; int filler[64]; };
// large_struct: holds
__global__ void large_struct(Large given) { Large copy = given; copy.out[I] = copy.filler[3]; }

struct Cursor { int *at; __device__ void put(int x) { *at++ = x; } };
// methods: holds
__global__ void methods(int *a) { Cursor cursor{a + 2 * I}; cursor.put(1); cursor.put(2); }

// rows_of_a_matrix: unknown, "holds_if":"sorted(starts)"
__global__ void rows_of_a_matrix(const int *starts, int *a) {
    for (int j = starts[I]; j < starts[I + 1]; j++) a[j] += 1;
}

// not_modelled: unknown, discard.global
__global__ void not_modelled(int *a) { asm volatile("discard.global.L2 [%0], 128;" ::"l"(a)); }

// only_traps: unknown, trap
__global__ void only_traps() { __trap(); }

// last_block: violated, missing acquire fence, fence.sc.gpu
__global__ void last_block(int *parts, unsigned *done, int *sum) {
    if (T != 0) return;
    parts[blockIdx.x] = 1;
    __threadfence();
    if (atomicAdd(done, 1) == gridDim.x - 1) *sum = parts[0] + parts[1];
}

// reserves_places: holds, does not wrap
__global__ void reserves_places(unsigned *top, const unsigned char *counts, int *out) {
    int count = counts[blockIdx.x * blockDim.x + T];
    size_t first = atomicAdd(top, count);
    for (int i = 0; i < count; i++) out[first + i] = T;
}

// overruns_its_places: violated, data race on `out`
__global__ void overruns_its_places(unsigned *top, const unsigned char *counts, int *out) {
    int count = counts[blockIdx.x * blockDim.x + T];
    size_t first = atomicAdd(top, count);
    for (int i = 0; i <= count; i++) out[first + i] = T;
}

// pops: holds
__global__ void pops(int *top, int *out) { out[atomicSub(top, 1) - 1] = T; }

// ring_of_places: violated, data race on `out`
__global__ void ring_of_places(unsigned *top, int *out) { out[atomicInc(top, 7)] = T; }

template <int SHORT> __device__ void compact(unsigned *top, const int *in, int *out) {
    __shared__ unsigned kept, first;
    if (T == 0) kept = 0;
    __syncthreads();
    bool keep = in[blockIdx.x * blockDim.x + T] > 0;
    unsigned place = keep ? atomicAdd(&kept, 1) : 0;
    __syncthreads();
    if (T == 0) first = atomicAdd(top, kept / (1 + SHORT));
    __syncthreads();
    if (keep) out[first + place] = T;
}

// compacts: holds
__global__ void compacts(unsigned *top, const int *in, int *out) { compact<0>(top, in, out); }

// reserves_too_few: violated, data race on `out`
__global__ void reserves_too_few(unsigned *top, const int *in, int *out) { compact<1>(top, in, out); }

// claims_each_once: holds
__global__ void claims_each_once(int *seen, const int *next, int *parent) {
    int node = next[blockIdx.x * blockDim.x + T];
    if (atomicExch(&seen[node], 1) == 0) parent[node] = T;
}

// peterson: unknown, possible data race on `total`
__global__ void peterson(volatile int *wants, volatile int *turn, int *total) {
    int own = blockIdx.x;
    if (T || own > 1) return;
    wants[own] = 1;
    __threadfence();
    *turn = 1 - own;
    __threadfence();
    while (wants[1 - own] && *turn == 1 - own);
    __threadfence();
    *total += 1;
    __threadfence();
    wants[own] = 0;
}

template <bool TWICE> __device__ void mirror(int *a, int n) {
    auto grid = cooperative_groups::this_grid();
    for (int i = 0; i < n; i++) {
        int opposite = a[grid.size() - 1 - grid.thread_rank()];
        grid.sync();
        a[grid.thread_rank()] = opposite + 1;
        if (TWICE) grid.sync();
    }
}

// grid_barriers: holds, cooperative
__global__ void grid_barriers(int *a, int n) { mirror<true>(a, n); }

// one_grid_barrier_short: violated, data race on `a`
__global__ void one_grid_barrier_short(int *a, int n) { mirror<false>(a, n); }

// one_block_skips_the_grid_barrier: violated, barrier divergence
__global__ void one_block_skips_the_grid_barrier() {
    if (blockIdx.x) cooperative_groups::this_grid().sync();
}

// any_signal_may_come_last: violated, data race on `out`
__global__ void any_signal_may_come_last(int *out) {
    __shared__ volatile int word;
    word = threadIdx.x + 1;
    while (!word);
    __syncthreads();
    out[blockIdx.x * 128 + word] = threadIdx.x;
}

// one_of_two_locks: violated
__global__ void one_of_two_locks(int *total) {
    __shared__ int first, second;
    if (threadIdx.x == 0) first = second = 0;
    __syncthreads();
    int *volatile locks[2] = {&first, &second};
    int *lock = locks[threadIdx.x % 2];
    while (atomicCAS(lock, 0, 1));
    __threadfence();
    total[blockIdx.x] += 1;
    __threadfence();
    atomicExch(lock, 0);
}

// scrambled<37>: holds
// scrambled<38>: violated, race
template <int Factor> __global__ void scrambled(int *a) {
    unsigned at = blockIdx.x * 64 + threadIdx.x;
    for (int round = 0; round < 50; round++) at = (__brev(at) >> 24) * Factor % 256 ^ round;
    a[at] += 1;
}
template __global__ void scrambled<37>(int *);
template __global__ void scrambled<38>(int *);

// flattened<4>: holds
// flattened<3>: violated, race
template <int Step> __global__ void flattened(int4 *a) {
    for (int i = 0, k = 0, tile = blockIdx.x, row = 0; i < 100; i++) {
        if (k == 0) row = tile % 8 * 8 + tile / 8, tile += Step;
        if (k == 9) a[row * 64 + threadIdx.x] = make_int4(i, k, row, tile);
        k = k == 9 ? 0 : k + 1;
    }
}
template __global__ void flattened<4>(int4 *);
template __global__ void flattened<3>(int4 *);

// scrambled_if_aligned: unknown
__global__ void scrambled_if_aligned(int *a) {
    unsigned at = __brev(blockIdx.x * 64 + threadIdx.x) >> 24;
    a[(unsigned long)a % 16 ? at / 2 : at] += 1;
}

// scrambled_by_data: violated, race
__global__ void scrambled_by_data(int *a, const float *in) {
    unsigned at = __brev(blockIdx.x * 64 + threadIdx.x) >> 24;
    if (in[at] > 0) at /= 2;
    a[at] += 1;
}
