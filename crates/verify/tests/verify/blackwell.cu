// Tensor memory, pairs of blocks and cluster launch control, in 4 blocks of 128 threads.

#define KERNEL __global__ __launch_bounds__(128) void
#define T threadIdx.x
#define DO(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define AT(pointer) "r"((unsigned)__cvta_generic_to_shared(pointer))
#define BEFORE DO("tcgen05.fence::before_thread_sync;", )
#define AFTER DO("tcgen05.fence::after_thread_sync;", )
#define CLUSTER_SYNC DO("barrier.cluster.arrive; barrier.cluster.wait;", )

using Barrier = unsigned long long;

__device__ void init(Barrier *barrier, unsigned count) { DO("mbarrier.init.shared.b64 [%0], %1;", AT(barrier), "r"(count)); }
__device__ void wait(Barrier *barrier, unsigned phase) {
    DO("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }", AT(barrier), "r"(phase));
}
__device__ void handover() { BEFORE; __syncthreads(); AFTER; }
__device__ unsigned allocate(unsigned *slot, unsigned columns) {
    if (T < 32) DO("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;", AT(slot), "r"(columns));
    handover();
    return *slot;
}
__device__ void release(unsigned base, unsigned columns) {
    handover();
    if (T < 32) DO("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;", "r"(base), "r"(columns));
}
__device__ unsigned own_lanes(unsigned base) { return base + (T / 32 * 32 << 16); }
__device__ float load(unsigned address, bool waits = true) {
    float value;
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=f"(value) : "r"(address) : "memory");
    if (waits) DO("tcgen05.wait::ld.sync.aligned;", );
    return value;
}
__device__ void store(unsigned address, float value, bool waits = true) {
    DO("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};", "r"(address), "f"(value));
    if (waits) DO("tcgen05.wait::st.sync.aligned;", );
}
// Rows of 32 bytes, with no swizzle.
__device__ unsigned long long describe(const void *tile) {
    return (unsigned)__cvta_generic_to_shared(tile) >> 4 & 0x3fff | 8ull << 16 | 16ull << 32 | 1ull << 46;
}
constexpr __device__ unsigned shape(unsigned m, unsigned n) { return 1 << 4 | n / 8 << 17 | m / 16 << 24; }
__device__ void multiply(unsigned to, const void *a, const void *b) {
    DO("{ .reg .pred p; setp.eq.u32 p, 0, 1; tcgen05.mma.cta_group::1.kind::f16 [%0], %1, %2, %3, p; }",
       "r"(to), "l"(describe(a)), "l"(describe(b)), "r"(shape(128, 32)));
}
__device__ void commit(Barrier *barrier) {
    DO("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];", AT(barrier));
}

struct Stage {
    alignas(128) uint4 a[256], b[64];
    Barrier done;
    unsigned slot;

    __device__ void fill(const uint4 *in) {
        a[T] = a[T + 128] = in[T];
        if (T < 64) b[T] = in[T];
    }
};

enum Slip { none, no_wait, no_proxy_fence, no_fence, early_refill, other_lanes, beyond, leak, unfinished_load };

// product<(Slip)0>: holds
// product<(Slip)1>: violated, tensor memory
// product<(Slip)2>: violated, missing-proxy-fence
// product<(Slip)3>: violated, missing-tensor-fence
// product<(Slip)4>: violated, data race on `stage`
// product<(Slip)5>: violated, tensor-memory-misuse
// product<(Slip)6>: violated, tensor-memory-misuse
// product<(Slip)7>: violated, tensor-memory-misuse
// product<(Slip)8>: violated, tensor memory
template <Slip slip> KERNEL product(const uint4 *in, float *out, int n) {
    __shared__ Stage stage;
    if (T == 0) init(&stage.done, 1);
    unsigned base = allocate(&stage.slot, 32);
    float sum = 0;
    for (int i = 0; i < n; i++) {
        stage.fill(in);
        if (slip != no_proxy_fence) DO("fence.proxy.async;", );
        handover();
        if (T == 0) {
            multiply(base, stage.a, stage.b);
            commit(&stage.done);
        }
        if (slip == early_refill) stage.fill(in);
        if (slip != no_wait) wait(&stage.done, i & 1);
        if (slip != no_fence) AFTER;
        sum += load(slip == other_lanes ? base + (32 << 16) : own_lanes(base) + (slip == beyond ? 32 : 31), slip != unfinished_load);
        if (slip == no_wait) wait(&stage.done, i & 1);
    }
    out[blockIdx.x * 128 + T] = sum;
    if (slip != leak) release(base, 32);
}
#define PRODUCT(slip) template __global__ void product<slip>(const uint4 *, float *, int);
PRODUCT(none) PRODUCT(no_wait) PRODUCT(no_proxy_fence) PRODUCT(no_fence) PRODUCT(early_refill)
PRODUCT(other_lanes) PRODUCT(beyond) PRODUCT(leak) PRODUCT(unfinished_load)

// spill<true>: holds
// spill<false>: violated, tensor memory
template <bool waits> KERNEL spill(float *data) {
    __shared__ unsigned slot;
    unsigned base = allocate(&slot, 64);
    store(own_lanes(base) + 40, data[blockIdx.x * 128 + T], waits);
    data[blockIdx.x * 128 + T] = load(own_lanes(base) + 40);
    release(base, 64);
}
template __global__ void spill<true>(float *);
template __global__ void spill<false>(float *);

// odd_allocation: violated, tensor-memory-misuse
KERNEL odd_allocation() {
    __shared__ unsigned slot;
    release(allocate(&slot, 96), 96);
}

// too_many_columns: violated, deadlock
KERNEL too_many_columns() {
    __shared__ unsigned slots[2];
    unsigned first = allocate(slots, 512), second = allocate(slots + 1, 32);
    release(first, 512);
    release(second, 32);
}

// guessed_address: unknown, does not come from its allocation
KERNEL guessed_address(float *out) {
    __shared__ unsigned slot;
    unsigned base = allocate(&slot, 32);
    out[blockIdx.x * 128 + T] = load(own_lanes(0));
    release(base, 32);
}

// copy<true>: holds
// copy<false>: violated, tensor memory
template <bool waits> KERNEL copy(const uint4 *in, float *out) {
    __shared__ Stage stage;
    if (T == 0) init(&stage.done, 1);
    stage.fill(in);
    DO("fence.proxy.async;", );
    unsigned base = allocate(&stage.slot, 32);
    if (T == 0) {
        DO("tcgen05.cp.cta_group::1.128x256b [%0], %1;", "r"(base), "l"(describe(stage.a)));
        commit(&stage.done);
    }
    if (waits) wait(&stage.done, 0);
    handover();
    out[blockIdx.x * 128 + T] = load(own_lanes(base) + 7);
    wait(&stage.done, 0);
    release(base, 32);
}
template __global__ void copy<true>(const uint4 *, float *);
template __global__ void copy<false>(const uint4 *, float *);

// pair<true>: holds
// pair<false>: violated
template <bool waits_for_peer> __global__ __cluster_dims__(2) void pair(const uint4 *in, float *out) {
    __shared__ Stage stage;
    if (T == 0) init(&stage.done, 1);
    if (T < 32) DO("tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%0], 64;", AT(&stage.slot));
    BEFORE; CLUSTER_SYNC; AFTER;
    unsigned base = stage.slot;
    stage.fill(in);
    DO("fence.proxy.async;", );
    if (waits_for_peer) CLUSTER_SYNC; else __syncthreads();
    if (T == 0 && blockIdx.x % 2 == 0) {
        DO("{ .reg .pred p; setp.eq.u32 p, 0, 1; tcgen05.mma.cta_group::2.kind::f16 [%0], %1, %2, %3, p; }",
           "r"(base), "l"(describe(stage.a)), "l"(describe(stage.b)), "r"(shape(256, 64)));
        DO("tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::cluster.multicast::cluster.b64 [%0], %1;",
           AT(&stage.done), "h"((short)3));
    }
    wait(&stage.done, 0);
    AFTER;
    out[blockIdx.x * 128 + T] = load(own_lanes(base) + 63);
    BEFORE; CLUSTER_SYNC; AFTER;
    if (T < 32) DO("tcgen05.dealloc.cta_group::2.sync.aligned.b32 %0, 64;", "r"(base));
}
template __global__ void pair<true>(const uint4 *, float *);
template __global__ void pair<false>(const uint4 *, float *);

// steal<0>: holds
// steal<1>: violated
// steal<2>: violated, out
template <int slip> KERNEL steal(float *out) {
    __shared__ uint4 response;
    __shared__ Barrier arrived;
    if (T == 0) init(&arrived, 1);
    unsigned tile = blockIdx.x, more;
    for (unsigned phase = 0;; phase ^= 1) {
        if (slip != 1 || tile == blockIdx.x) __syncthreads();
        if (T == 0) {
            DO("fence.proxy.async;", );
            DO("mbarrier.arrive.expect_tx.shared.b64 _, [%0], 16;", AT(&arrived));
            DO("clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];", AT(&response), AT(&arrived));
        }
        out[(slip == 2 ? tile / 2 : tile) * 128 + T] += 1;
        wait(&arrived, phase);
        asm volatile("{ .reg .pred p; .reg .b128 r; ld.shared.b128 r, [%2];"
                     "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 p, r; selp.u32 %0, 1, 0, p;"
                     "@p clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %1, r; }"
                     : "=r"(more), "+r"(tile) : AT(&response) : "memory");
        if (!more) break;
    }
}
template __global__ void steal<0>(float *);
template __global__ void steal<1>(float *);
template __global__ void steal<2>(float *);

// clear<true>: holds
// clear<false>: violated, tile
template <bool waits> KERNEL clear(float *out) {
    __shared__ alignas(8) float tile[128];
    if (T == 0) DO("st.bulk.weak.shared::cta [%0], 512, 0;", AT(tile));
    if (waits) __syncthreads();
    out[blockIdx.x * 128 + T] = tile[T];
}
template __global__ void clear<true>(float *);
template __global__ void clear<false>(float *);

// no_fence_at_all: violated, missing-tensor-fence
KERNEL no_fence_at_all(const uint4 *in, float *out) {
    __shared__ Stage stage;
    if (T == 0) init(&stage.done, 1);
    if (T < 32) DO("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;", AT(&stage.slot));
    stage.fill(in);
    DO("fence.proxy.async;", );
    __syncthreads();
    if (T == 0) {
        multiply(stage.slot, stage.a, stage.b);
        commit(&stage.done);
    }
    wait(&stage.done, 0);
    out[blockIdx.x * 128 + T] = load(own_lanes(stage.slot));
    __syncthreads();
    if (T < 32) DO("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;", "r"(stage.slot));
}
