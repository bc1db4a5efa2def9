// What the statements of a generated kernel mean in CUDA. native.h gives their meaning on the host.

__device__ int table[8] = {0, 1, 2, 3, 4, 5, 6, 7};

#define KERNEL(name, threads, words)                                                              \
    extern "C" __global__ void __launch_bounds__(threads)                                         \
        name(int *a, int *b, const int *in, int *flag, int n, unsigned m) {                       \
        __shared__ __align__(16) int s[words];                                                    \
        int tid = threadIdx.x, bid = blockIdx.x, size = blockDim.x, blocks = gridDim.x;           \
        int gid = bid * size + tid, i = 0, j = 0, k = 0, l = 0, sum = 0;                          \
        unsigned u = 0;                                                                           \
        short h = 0;                                                                              \
        unsigned char c = 0;                                                                      \
        long long w = 0;                                                                          \
        unsigned long long z = 0;
// A read whose value is never used cannot be harmed by a race, so each goes into a sum.
__device__ int total;
#define END atomicAdd(&total, sum); }
#define READ(to, value) { auto read = value; sum += read; to = read; }

// Without a variable, nvcc loads only the bytes that `to` keeps.
#define LOAD(to, type, array, index) { type v = ((type *)array)[index]; READ(to, v) }
#define STORE(type, array, index, value) ((type *)array)[index] = (type)(value)
#define LOAD_VOLATILE(to, array, index) LOAD(to, volatile int, array, index)
#define STORE_VOLATILE(array, index, value) ((volatile int *)array)[index] = (int)(value)
#define LOAD_CACHED(to, array, index) READ(to, __ldg(&array[index]))
#define LOAD2(to, array, index) { int2 v = ((int2 *)array)[index]; READ(to, v.x ^ v.y) }
#define LOAD4(to, array, index) { int4 v = ((int4 *)array)[index]; READ(to, v.x ^ v.y ^ v.z ^ v.w) }
#define STORE2(array, index, value) { int v = value; ((int2 *)array)[index] = int2{v, v}; }
#define STORE4(array, index, value) { int v = value; ((int4 *)array)[index] = int4{v, v, v, v}; }
#define LOAD_SECOND(to, array, index)                                                             \
    { int v; asm volatile("ld.v2.u32 {_, %0}, [%1];" : "=r"(v) : "l"((int2 *)array + (index))); READ(to, v) }
#define ATOMIC_ADD(to, array, index, value) to = atomicAdd(&array[index], (int)(value))

#define LOAD_AT_BYTE(to, byte) LOAD(to, int, ((char *)in + (byte)), 0)
#define DIVIDE(to, divisor) to = 1000u / (divisor)
#define LOAD_SCALED(to, row, pitch) LOAD(to, int, in, (row) * (pitch))

#define COPY(bytes, index)                                                                        \
    asm volatile("cp.async.ca.shared.global [%0], [%1], " #bytes ";" ::"r"(                       \
        (unsigned)__cvta_generic_to_shared((char *)s + (long long)(index) * bytes)), "l"(in))
#define COMMIT asm volatile("cp.async.commit_group;")
#define WAIT(left) asm volatile("cp.async.wait_group " #left ";")

#define SYNC __syncthreads()
#define WARP_SYNC __syncwarp()
#define FENCE __threadfence()
#define SIGNAL(atomic) if (atomic) atomicExch(flag, 1); else *(volatile int *)flag = 1
#define AWAIT(atomic) while ((atomic ? atomicAdd(flag, 0) : *(volatile int *)flag) != 1)
#define EXIT { atomicAdd(&total, sum); return; }
#define TICK

#define WHEN_PINNED(id, variable, miss, also) if (variable == (decltype(variable))PINNED_##id && (also))

#define MIN(x, y) min(x, y)
#define MAX(x, y) max(x, y)
#define ABS(x) abs(x)
#define POPC(x) __popc(x)
#define CLZ(x) __clz(x)
#define FFS(x) __ffs(x)
#define UMULHI(x, y) __umulhi(x, y)
#define MUL24(x, y) __mul24(x, y)
#define FUNNEL(x, y, by) __funnelshift_l(x, y, by)
