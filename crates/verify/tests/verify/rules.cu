// Kernels at the edge of one rule each, for four blocks of 64 threads.
#include <cooperative_groups.h>
#include <cuda/std/utility>
namespace cg = cooperative_groups;
#define T threadIdx.x
#define G (blockIdx.x * blockDim.x + threadIdx.x)
#define KERNEL extern "C" __global__ void

// lowest_bit_of_zero: unknown, race, n >= 1
KERNEL lowest_bit_of_zero(int *out, int n) {
    int low = n > 0 ? (n - 1) ^ n : -5;
    if (low == -5 && n == 0) out[0] = T;
}

// quotient_under_a_guard: unknown, race, d >= 1
KERNEL quotient_under_a_guard(int *out, int n, int d) {
    int q = d > 0 && n > 0 ? n / d : -1;
    if (q == -1 && d == 0 && n == 77) out[0] = T;
}

// shift_under_a_guard: violated, race
KERNEL shift_under_a_guard(int *out, int n) {
    unsigned bit = n >= 0 && n < 32 ? 1u << n : 0;
    if (bit == 0 && n == 4000) out[0] = T;
}

// second_half_only: violated, race
KERNEL second_half_only(int *a) {
    int x;
    asm volatile("ld.v2.u32 {_, %0}, [%1];" : "=r"(x) : "l"(a + 2 * (G * 37 % 256)));
    a[2 * (G * 101 % 256) + 1] = x + 1;
}

__device__ int counts[4] = {1, 2, 3, 4};
__constant__ float weights[3] = {1, 2, 1};

// cached_past_the_end: violated, out-of-bounds
KERNEL cached_past_the_end(int *out) { out[G] = __ldg(&counts[T & 4]); }

// swap_past_the_end: violated, out-of-bounds
KERNEL swap_past_the_end(int *out) {
    int digits[4] = {1, 2, 3, 4};
    cuda::std::swap(digits[0], digits[T % 5]);
    out[G] = digits[0];
}

// constant_past_the_end: violated, out-of-bounds
KERNEL constant_past_the_end(float *out) { out[G] = fmaxf(weights[T & 3], 0); }

// atomic_below_dynamic_memory: violated, out-of-bounds
KERNEL atomic_below_dynamic_memory() {
    extern __shared__ int bins[];
    atomicAdd(&bins[(int)T - 1], 1);
}

// cached_other_half: holds
KERNEL cached_other_half(int *a) { a[G] = __ldg(&a[G + 256]); }

// cached_before_its_write: holds
KERNEL cached_before_its_write(int *a) { a[G] = __ldg(&a[G]) + 1; }

// cached_own_write: violated, stale-read
KERNEL cached_own_write(int *a, int *out) {
    a[G] = 1;
    out[G] = __ldg(&a[G]);
}

// cached_last_iteration: violated, stale-read
KERNEL cached_last_iteration(int *a, int n) {
    for (int i = 0; i < n; i++) a[G] = __ldg(&a[G]) + 1;
}

// absent_source_unused: holds
KERNEL absent_source_unused(float *a) {
    if (T % 32 >= 16) return;
    float v = a[G];
    for (int d = 8; d > 0; d /= 2) v += __shfl_down_sync(0xffff, v, d);
    if (T % 32 == 0) a[G] = v;
}

// absent_source_used: violated, absent-lane
KERNEL absent_source_used(float *a) {
    if (T % 32 >= 16) return;
    float v = a[G];
    for (int d = 16; d > 0; d /= 2) v += __shfl_down_sync(0xffff, v, d);
    if (T % 32 == 0) a[G] = v;
}

// absent_source_steers: violated, absent-lane
KERNEL absent_source_steers(int *a) {
    if (T % 32 < 8 && __shfl_xor_sync(0xff, a[G], 8) > 0) a[G] = 0;
}

// absent_source_in_a_loop: unknown, absent-lane
KERNEL absent_source_in_a_loop(int *a, int n) {
    if (T % 32 >= 16) return;
    int v = T;
    for (int i = 0; i < n; i++) v = __shfl_down_sync(0xffff, v, 1);
    if (T % 32 == 12) a[G] = v;
}

// volatile_maximum: violated, race
KERNEL volatile_maximum(volatile int *best, const int *in) {
    if (*best < in[G]) {
        *best = in[G];
        __threadfence();
    }
}

// volatile_beside_a_flag: violated, race
KERNEL volatile_beside_a_flag(volatile int *words, int *out) {
    if (G == 0) words[0] = 1;
    while (words[0] == 0) {}
    words[1] = words[1] + 1;
}

// exit_then_race: violated, race
KERNEL exit_then_race(int *out) {
    __shared__ int s[64];
    if (T >= 48) return;
    s[T] = T;
    __syncthreads();
    s[T] = s[(T + 1) % 48];
}

// exit_in_a_loop: holds, exited-thread
KERNEL exit_in_a_loop(int *out, int n) {
    __shared__ int s[64];
    for (int i = 0; i < n; i++) {
        if (T == i) return;
        s[T] = i;
        __syncthreads();
        out[G] = s[T];
        __syncthreads();
    }
}

// skipped_barrier_is_no_exit: violated
KERNEL skipped_barrier_is_no_exit(int *out) {
    __shared__ int s[64];
    s[T] = T;
    if (T < 32) __syncthreads();
    out[G] = s[63 - T];
}

// write_of_an_exited_thread: unknown, race
KERNEL write_of_an_exited_thread(int *out) {
    __shared__ int s[64];
    s[T] = T;
    if (T >= 32) return;
    __syncthreads();
    out[G] = s[T + 32];
}

__device__ int buffer[512];
__device__ struct { int size, *data; } view = {512, buffer};

// pointer_in_a_struct: violated, race
KERNEL pointer_in_a_struct(int *out) {
    view.data[G] = T;
    out[G] = buffer[G + 1];
}
