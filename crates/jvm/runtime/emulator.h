// Enough of CUDA for g++ to compile a kernel for the host. A few system threads share out the
// blocks, and the threads of a block are coroutines that change over at barriers and while waiting.
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#define EMULATED
#define __device__
#define __global__
#define __shared__ thread_local
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)

struct alignas(16) uint4 { unsigned x, y, z, w; };
struct Index { unsigned x, y, z; };
struct Lane { ucontext_t context; Index index; enum { READY, AT_BARRIER, DONE } state; };
struct Emulation { const unsigned long long *arguments; Index grid, block; unsigned long long next_block; };
static const size_t LANE_STACK_BYTES = 4 << 20;
static thread_local Index threadIdx, blockIdx, blockDim, gridDim;
static thread_local char *shared_memory;
static thread_local Lane *lane;
static thread_local ucontext_t scheduler;
static thread_local Emulation *emulation;
static void run_thread(const unsigned long long *arguments);

static void yield() { swapcontext(&lane->context, &scheduler); }
static void rest(unsigned) {}
static void __syncwarp() { yield(); }
// Each thread is lane 0 of a warp that has no others.
static void __syncwarp(unsigned) {}
static unsigned __activemask() { return 1; }
static unsigned lane_number() { return 0; }
static bool __any_sync(unsigned, bool own) { return own; }
static unsigned __ballot_sync(unsigned, bool own) { return own; }
static unsigned __match_any_sync(unsigned, unsigned long long) { return 1; }
template <class T> static T __shfl_sync(unsigned, T own, int) { return own; }
template <class T, class F> static bool try_for_warp(T *, T, T, T &, F) { return false; }
static void __barrier_sync(int) { lane->state = Lane::AT_BARRIER; yield(); }
[[noreturn]] static void leave() { lane->state = Lane::DONE; setcontext(&scheduler); abort(); }

static void *run_blocks(void *shared) {
    emulation = (Emulation *)shared;
    gridDim = emulation->grid;
    blockDim = emulation->block;
    const unsigned count = blockDim.x * blockDim.y * blockDim.z;
    char *stacks = (char *)mmap(0, count * LANE_STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    Lane *lanes = (Lane *)calloc(count, sizeof(Lane));
    shared_memory = (char *)malloc(SHARED_BYTES + 16);
    for (;;) {
        unsigned long long block = __atomic_fetch_add(&emulation->next_block, 1, __ATOMIC_RELAXED);
        if (block >= 1ull * gridDim.x * gridDim.y * gridDim.z) break;
        blockIdx = {unsigned(block % gridDim.x), unsigned(block / gridDim.x % gridDim.y), unsigned(block / gridDim.x / gridDim.y)};
        for (unsigned at = 0; at < count; at++) {
            getcontext(&lanes[at].context);
            lanes[at].context.uc_stack = {stacks + at * LANE_STACK_BYTES, 0, LANE_STACK_BYTES};
            makecontext(&lanes[at].context, [] { run_thread(emulation->arguments); leave(); }, 0);
            lanes[at].index = {at % BLOCK_X, at / BLOCK_X % BLOCK_Y, at / BLOCK_X / BLOCK_Y};
            lanes[at].state = Lane::READY;
        }
        for (unsigned done = 0; done < count;) {
            unsigned ready = done = 0;
            for (lane = lanes; lane < lanes + count; lane++) {
                threadIdx = lane->index;
                if (lane->state == Lane::READY) swapcontext(&scheduler, &lane->context);
                ready += lane->state == Lane::READY;
                done += lane->state == Lane::DONE;
            }
            for (lane = lanes; !ready && lane < lanes + count; lane++)
                if (lane->state == Lane::AT_BARRIER) lane->state = Lane::READY;
        }
    }
    free(shared_memory);
    free(lanes);
    munmap(stacks, count * LANE_STACK_BYTES);
    return 0;
}

extern "C" void emulate(const unsigned long long *arguments, const Index *grid, const Index *block, unsigned worker_count) {
    Emulation shared = {arguments, *grid, *block, 0};
    pthread_t workers[worker_count];
    for (pthread_t &worker : workers) pthread_create(&worker, 0, run_blocks, &shared);
    for (pthread_t &worker : workers) pthread_join(worker, 0);
}

template <class To, class From> static To same_bytes(From from) { To to; memcpy(&to, &from, sizeof to); return to; }
#define __float_as_int same_bytes<int, float>
#define __int_as_float same_bytes<float, int>
#define __double_as_longlong same_bytes<long long, double>
#define __longlong_as_double same_bytes<double, long long>
#define __ffs __builtin_ffs
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
static int __clz(int x) { return x ? __builtin_clz(x) : 32; }
static int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
static int __double2int_rz(double x) { return x != x ? 0 : x >= 0x1p31 ? 0x7fffffff : x <= -0x1p31 ? -0x7fffffff - 1 : (int)x; }
static long long __double2ll_rz(double x) { return x >= 0x1p63 ? ~0ull >> 1 : x <= -0x1p63 ? 1ull << 63 : (long long)x; }
#define __float2int_rz __double2int_rz
#define __float2ll_rz __double2ll_rz
template <class T> static T lesser(T a, T b) { return a < b || (a == b && signbit(a)) ? a : b; }
#define fmin lesser
#define fminf lesser
#define fmax(a, b) -lesser(-a, -b)
#define fmaxf fmax

static void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
template <class T> static T atomicCAS(T *place, T expected, T value) { return __sync_val_compare_and_swap(place, expected, value); }
#define atomicAdd __sync_fetch_and_add
#define atomicAnd __sync_fetch_and_and
#define atomicOr __sync_fetch_and_or
#define atomicXor __sync_fetch_and_xor
#define atomicExch(place, value) __atomic_exchange_n(place, value, __ATOMIC_SEQ_CST)
#define atomicMin atomic_Min<decltype(value)>
#define atomicMax atomic_Max<decltype(value)>
static bool try_acquire(unsigned *owner, unsigned me) { return atomicCAS(owner, 0u, me) == 0; }
static void release(unsigned *owner) { __atomic_store_n(owner, 0, __ATOMIC_RELEASE); }
template <class T> static T acquire(T *place) { T value; __atomic_load(place, &value, __ATOMIC_ACQUIRE); return value; }
#define release_fence __threadfence
#define __threadfence_block __threadfence
#define acquire_in_block acquire
static void release_in_block(unsigned *word, unsigned value) { __atomic_store_n(word, value, __ATOMIC_RELEASE); }
static unsigned peek(unsigned *word) { return __atomic_load_n(word, __ATOMIC_RELAXED); }
static unsigned long long now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}
