// Bulk and tensor copies, `wgmma` and clusters, for 4 blocks of 256 threads on sm_90a.
#include <cooperative_groups.h>
#include <cuda.h>
#include <cuda/barrier>
namespace cg = cooperative_groups;
#define T threadIdx.x
#define G (blockIdx.x * 256 + threadIdx.x)
#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define INSTANCE(name, number) template __global__ void name<number>(const int *, int *, int);

__device__ unsigned at(const void *pointer) { return __cvta_generic_to_shared(pointer); }
__device__ void init(long *barrier, int count) { PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(at(barrier)), "r"(count)); }
__device__ void arrive(long *barrier) { PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(at(barrier))); }
__device__ void expect(long *barrier, int bytes) { PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(at(barrier)), "r"(bytes)); }
__device__ void wait(long *barrier, int parity) {
    PTX("{ .reg .pred done; again: mbarrier.try_wait.parity.shared.b64 done, [%0], %1; @!done bra again; }", "r"(at(barrier)), "r"(parity));
}
__device__ void load(void *to, const void *from, int bytes, long *barrier) {
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];", "r"(at(to)), "l"(from), "r"(bytes), "r"(at(barrier)));
}

// Each template leaves out its synchronisation of that number; 0 leaves out none.

// specialised<0>: holds
// specialised<1>: violated
// specialised<2>: violated
// specialised<3>: violated, deadlock
// specialised<4>: violated
// specialised<5>: violated
// specialised<6>: violated, race
// specialised<7>: violated, missing-proxy-fence, WAR-shared+ld
template <int Cut> __global__ void specialised(const int *in, int *a, int n) {
    __shared__ alignas(128) int s[3][128];
    __shared__ long full[3], empty[3];
    if (T < 3) init(&full[T], 1), init(&empty[T], 128);
    __syncthreads();
    if (T == 0) {
        for (int i = 0; i < n; i++) {
            if (Cut != 1) wait(&empty[i % 3], i / 3 % 2 ^ 1);
            expect(&full[i % 3], Cut == 3 ? 1024 : 512);
            load(s[i % 3], in + i * 128, 512, &full[i % 3]);
        }
    } else if (T >= 128) {
        for (int i = 0, stage = 0, parity = 0; i < n; i++) {
            if (Cut == 5) PTX("{ .reg .pred done; mbarrier.try_wait.parity.shared.b64 done, [%0], %1; }", "r"(at(&full[stage])), "r"(parity));
            else if (Cut != 2) wait(&full[stage], Cut == 4 ? 0 : parity);
            if (Cut == 6) arrive(&empty[stage]);
            a[G] += s[stage][255 - T];
            if (Cut != 7) PTX("fence.proxy.async.shared::cta;");
            if (Cut != 6) arrive(&empty[stage]);
            if (++stage == 3) stage = 0, parity ^= 1;
        }
    }
}
INSTANCE(specialised, 0) INSTANCE(specialised, 1) INSTANCE(specialised, 2) INSTANCE(specialised, 3)
INSTANCE(specialised, 4) INSTANCE(specialised, 5) INSTANCE(specialised, 6) INSTANCE(specialised, 7)

// persistent<0>: holds
// persistent<1>: violated
template <int Cut> __global__ void persistent(const int *in, int *a, int n) {
    __shared__ alignas(128) int s[2][128];
    __shared__ long full[2], empty[2];
    if (T < 2) init(&full[T], 1), init(&empty[T], 128);
    __syncthreads();
    int stage = 0, parity = 0;
    for (int tile = 0; tile < n / 64; tile++) {
        if (Cut == 1) stage = 0;
        for (int i = 0; i < n % 64; i++) {
            if (T == 0) {
                wait(&empty[stage], parity ^ 1);
                PTX("fence.proxy.async.shared::cta;");
                expect(&full[stage], 512);
                load(s[stage], in, 512, &full[stage]);
            } else if (T >= 128) {
                wait(&full[stage], parity);
                a[G] += s[stage][255 - T];
                arrive(&empty[stage]);
            }
            if (++stage == 2) stage = 0, parity ^= 1;
        }
    }
}
INSTANCE(persistent, 0) INSTANCE(persistent, 1)

// bulk_store<0>: holds
// bulk_store<1>: violated, missing-proxy-fence, RAW-shared+st
// bulk_store<2>: violated, asynchronously reads, WAR-shared+bulkR+nowait
// bulk_store<3>: violated, asynchronously writes
template <int Cut> __global__ void bulk_store(const int *in, int *a, int) {
    __shared__ alignas(128) int s[256];
    for (int i = 0; i < 8; i++) {
        s[T] = in[T] + i;
        if (Cut != 1) PTX("fence.proxy.async;");
        __syncthreads();
        if (T == 0) {
            int *to = a + (blockIdx.x * (Cut == 3 ? 7 : 8) + i) * 256;
            PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;", "l"(to), "r"(at(s)));
            PTX("cp.async.bulk.commit_group;");
            if (Cut != 2) PTX("cp.async.bulk.wait_group.read 0;");
        }
        __syncthreads();
    }
}
INSTANCE(bulk_store, 0) INSTANCE(bulk_store, 1) INSTANCE(bulk_store, 2) INSTANCE(bulk_store, 3)

// tensors<0>: holds, a box of `left` has 2048 bytes, a box of `right` has 1024 bytes, a box of `out` has 1024 bytes
// tensors<1>: violated, race
// tensors<2>: violated, data race on `out`
template <int Cut>
__global__ void tensors(const __grid_constant__ CUtensorMap left, const __grid_constant__ CUtensorMap right, const __grid_constant__ CUtensorMap out) {
    __shared__ alignas(128) int x[512], y[256], z[256];
    __shared__ long full;
    if (T == 0) {
        init(&full, 1);
        expect(&full, sizeof(x) + sizeof(y));
        PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2}], [%3];", "r"(at(x)), "l"(&left), "r"(blockIdx.x), "r"(at(&full)));
        PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {0, %2}], [%3];", "r"(at(y)), "l"(&right), "r"(blockIdx.x), "r"(at(&full)));
    }
    __syncthreads();
    if (Cut != 1) wait(&full, 0);
    z[T] = x[2 * T] + y[T];
    PTX("fence.proxy.async.shared::cta;");
    __syncthreads();
    if (T == 0) {
        PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {0, %1}], [%2];", "l"(&out), "r"(Cut == 2 ? blockIdx.x / 2 : blockIdx.x), "r"(at(z)));
        PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
    }
}
void *instances[] = {(void *)tensors<0>, (void *)tensors<1>, (void *)tensors<2>};

__device__ unsigned long descriptor(const void *tile) { return (at(tile) & 0x3ffff) >> 4 | 8ul << 16 | 16ul << 32; }

// products<0>: holds
// products<1>: violated, missing-proxy-fence, +wgmmaR
// products<2>: violated, asynchronously reads
// products<3>: violated, missing-wait
// products<4>: violated, race
template <int Cut> __global__ void products(const int *in, int *a, int n) {
    __shared__ alignas(128) int2 left[256];
    __shared__ alignas(128) int right[64];
    float w = 0, x = 0, y = 0, z = 0;
    for (int i = 0; i < (Cut == 3 ? 1 : n); i++) {
        left[T] = make_int2(in[T], i);
        if (T < 64) right[T] = in[i];
        if (Cut != 1) PTX("fence.proxy.async;");
        __syncthreads();
        PTX("wgmma.fence.sync.aligned;");
        asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;"
                     : "+f"(w), "+f"(x), "+f"(y), "+f"(z) : "l"(descriptor(left)), "l"(descriptor(right)));
        PTX("wgmma.commit_group.sync.aligned;");
        if (Cut != 2 && Cut != 3) PTX("wgmma.wait_group.sync.aligned 0;");
        if (Cut != 4) __syncthreads();
    }
    if (Cut == 2) PTX("wgmma.wait_group.sync.aligned 0;");
    a[G] = w + x + y + z;
}
INSTANCE(products, 0) INSTANCE(products, 1) INSTANCE(products, 2) INSTANCE(products, 3) INSTANCE(products, 4)

// neighbours<0>: holds, a cluster is
// neighbours<1>: violated
// neighbours<2>: violated, block-not-running, exit+remote-reader
template <int Cut> __global__ void __cluster_dims__(2, 1, 1) neighbours(const int *in, int *a, int) {
    __shared__ int s[256];
    auto cluster = cg::this_cluster();
    s[T] = in[G];
    if (Cut == 1) __syncthreads(); else cluster.sync();
    a[G] = cluster.map_shared_rank(s, cluster.block_rank() ^ 1)[255 - T];
    if (Cut != 2) cluster.sync();
}
INSTANCE(neighbours, 0) INSTANCE(neighbours, 1) INSTANCE(neighbours, 2)

// histogram<0>: holds
// histogram<1>: violated
template <int Cut> __global__ void __cluster_dims__(2, 1, 1) histogram(const int *in, int *a, int n) {
    __shared__ int bins[256];
    auto cluster = cg::this_cluster();
    bins[T] = 0;
    cluster.sync();
    for (int i = 0; i < n; i++) {
        unsigned bin = (unsigned)in[G + i] * 77 % 512;
        atomicAdd(cluster.map_shared_rank(bins, bin / 256) + bin % 256, 1);
    }
    if (Cut == 1) __syncthreads(); else cluster.sync();
    a[G] = bins[T];
}
INSTANCE(histogram, 0) INSTANCE(histogram, 1)

// through_global<256>: holds
// through_global<512>: violated, race
template <int Distance> __global__ void __cluster_dims__(2, 1, 1) through_global(const int *, int *a, int) {
    a[G] = T;
    cg::this_cluster().sync();
    a[1024 + G] = a[G ^ Distance];
}
INSTANCE(through_global, 256) INSTANCE(through_global, 512)

// multicast<0>: holds
// multicast<1>: violated
template <int Cut> __global__ void __cluster_dims__(2, 1, 1) multicast(const int *in, int *a, int) {
    __shared__ alignas(128) int s[2][128];
    __shared__ long full;
    auto cluster = cg::this_cluster();
    if (T == 0) init(&full, 1), expect(&full, sizeof(s));
    if (Cut == 1) __syncthreads(); else cluster.sync();
    if (T == 0) {
        PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1], 512, [%2], 3;",
            "r"(at(s[cluster.block_rank()])), "l"(in), "r"(at(&full)));
    }
    wait(&full, 0);
    a[G] = s[T % 2][T / 2];
    cluster.sync();
}
INSTANCE(multicast, 0) INSTANCE(multicast, 1)

// unknown_cluster: unknown, --cluster
__global__ void unknown_cluster(int *a) { cg::this_cluster().sync(); a[G] = 1; }

// dependent: holds, finished with `early`
__global__ void dependent(const int *early, const int *late, int *a) {
    int first = early[G];
    PTX("griddepcontrol.wait;");
    a[G] = first + late[G];
    PTX("griddepcontrol.launch_dependents;");
}

// registers<40, 216, 0>: holds
// registers<56, 216, 0>: violated, deadlock
// registers<40, 216, 1>: violated, deadlock
template <int Fewer, int More, int Late> __global__ __launch_bounds__(512, 1) void registers(int *a) {
    if (T >= 128) PTX("setmaxnreg.inc.sync.aligned.u32 %0;", "n"(More));
    if (Late) __syncthreads();
    if (T < 128) PTX("setmaxnreg.dec.sync.aligned.u32 %0;", "n"(Fewer));
    a[G] = 1;
}
template __global__ void registers<40, 216, 0>(int *);
template __global__ void registers<56, 216, 0>(int *);
template __global__ void registers<40, 216, 1>(int *);

// vector_atomics<0>: holds
// vector_atomics<1>: violated, race
template <int Peeks> __global__ void vector_atomics(float4 *sums, float *out) {
    atomicAdd(sums, make_float4(1, 2, 3, 4));
    out[blockIdx.x * blockDim.x + threadIdx.x] = Peeks ? sums->w : sums[1].x;
}
template __global__ void vector_atomics<0>(float4 *, float *);
template __global__ void vector_atomics<1>(float4 *, float *);

// fenced_spaces<0>: holds
// fenced_spaces<1>: violated, missing-proxy-fence
// fenced_spaces<2>: violated, missing-proxy-fence
template <int Narrow> __global__ void fenced_spaces(const int *in, int *a, int n) {
    __shared__ alignas(128) int s[4];
    __shared__ long full;
    if (T != 0) return;
    init(&full, 1);
    a[G] = n;
    if (Narrow == 0) asm volatile("fence.proxy.async;" ::: "memory");
    if (Narrow == 1) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    if (Narrow == 2) asm volatile("fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster;" ::: "memory");
    expect(&full, 16);
    load(s, a + G, 16, &full);
    wait(&full, 0);
}
INSTANCE(fenced_spaces, 0) INSTANCE(fenced_spaces, 1) INSTANCE(fenced_spaces, 2)

// generic_arrival: holds
__global__ void generic_arrival() {
    __shared__ long done;
    if (T != 0) return;
    init(&done, 1);
    PTX("mbarrier.arrive.b64 _, [%0];", "l"(&done));
    wait(&done, 0);
}

// scopes<0>: holds
// scopes<1>: violated, narrow-scope, +remote.cta+
// scopes<2>: violated, narrow-scope, +remote.cta+
template <int Narrow> __global__ void __cluster_dims__(2, 1, 1) scopes(const int *, int *a, int) {
    __shared__ int s[256];
    __shared__ long done;
    auto cluster = cg::this_cluster();
    if (T == 0) init(&done, 256);
    cluster.sync();
    int other = cluster.block_rank() ^ 1;
    cluster.map_shared_rank(s, other)[T] = T;
    if (Narrow == 1) PTX("mbarrier.arrive.b64 _, [%0];", "l"(cluster.map_shared_rank(&done, other)));
    else PTX("mbarrier.arrive.release.cluster.b64 _, [%0];", "l"(cluster.map_shared_rank(&done, other)));
    if (Narrow == 2) wait(&done, 0);
    else PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], 0; @!p bra again; }", "r"(at(&done)));
    a[G] = s[255 - T];
    cluster.sync();
}
INSTANCE(scopes, 0) INSTANCE(scopes, 1) INSTANCE(scopes, 2)

// halves<0>: holds
// halves<1>: violated, missing-proxy-fence
// halves<2>: violated, missing-proxy-fence
template <int Cut> __global__ void halves(const int *, int *a, int) {
    __shared__ alignas(128) int s[256];
    s[T] = T;
    if (Cut != 1) asm volatile("fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster;" ::: "memory");
    __syncthreads();
    if (Cut != 2) asm volatile("fence.proxy.async::generic.acquire.sync_restrict::shared::cluster.cluster;" ::: "memory");
    if (T == 0) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;", "l"(a + G), "r"(at(s)));
}
INSTANCE(halves, 0) INSTANCE(halves, 1) INSTANCE(halves, 2)

// handed_on<0>: holds
// handed_on<1>: violated, missing-proxy-fence, RAW-global+bulkW+cluster+bulkR
template <int Cut> __global__ void __cluster_dims__(2, 1, 1) handed_on(const int *, int *a, int) {
    __shared__ alignas(128) int s[4], t[4];
    __shared__ long full;
    if (T == 0) {
        init(&full, 1);
        PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16;", "l"(a + 4 * blockIdx.x), "r"(at(s)));
        PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
    }
    cg::this_cluster().sync();
    if (Cut != 1) PTX("fence.proxy.async.global;");
    if (T == 0) expect(&full, 16), load(t, a + 4 * (blockIdx.x ^ 1), 16, &full), wait(&full, 0);
}
INSTANCE(handed_on, 0) INSTANCE(handed_on, 1)

// relaxed_start<0>: holds
// relaxed_start<1>: violated, fence.mbarrier_init
// relaxed_start<2>: holds
// relaxed_start<3>: violated, fence.mbarrier_init
// relaxed_start<4>: violated, fence.mbarrier_init
template <int Form> __global__ void __cluster_dims__(2, 1, 1) relaxed_start(const int *, int *, int) {
    __shared__ long done;
    auto cluster = cg::this_cluster();
    if (Form == 4) PTX("fence.mbarrier_init.release.cluster;");
    if (T == 0) init(&done, 1);
    if (Form == 0) PTX("fence.mbarrier_init.release.cluster;");
    if (Form == 2) PTX("fence.acq_rel.cluster;");
    if (Form == 3) PTX("fence.acq_rel.cta;");
    PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
    if (T == 0) PTX("mbarrier.arrive.release.cluster.b64 _, [%0];", "l"(cluster.map_shared_rank(&done, cluster.block_rank() ^ 1)));
    wait(&done, 0);
    cluster.sync();
}
INSTANCE(relaxed_start, 0) INSTANCE(relaxed_start, 1) INSTANCE(relaxed_start, 2) INSTANCE(relaxed_start, 3) INSTANCE(relaxed_start, 4)

// relaxed_data<0>: holds
// relaxed_data<1>: violated, race
// relaxed_data<2>: violated, race
// relaxed_data<3>: violated, race
// relaxed_data<4>: unknown
template <int Form> __global__ void __cluster_dims__(2, 1, 1) relaxed_data(const int *in, int *a, int) {
    __shared__ int s[256];
    auto cluster = cg::this_cluster();
    s[T] = in[G];
    if (Form == 0) PTX("fence.acq_rel.cluster;");
    if (Form == 1) PTX("fence.acq_rel.cta;");
    if (Form == 2) PTX("fence.acquire.cluster;");
    if (Form == 3) PTX("fence.mbarrier_init.release.cluster;");
    if (Form == 4) PTX("fence.release.sync_restrict::shared::cta.cluster;");
    PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
    a[G] = cluster.map_shared_rank(s, cluster.block_rank() ^ 1)[T];
    cluster.sync();
}
INSTANCE(relaxed_data, 0) INSTANCE(relaxed_data, 1) INSTANCE(relaxed_data, 2) INSTANCE(relaxed_data, 3) INSTANCE(relaxed_data, 4)

// remote_store<0>: holds
// remote_store<1>: violated, missing-proxy-fence
// remote_store<2>: violated, not in the block
template <int Form> __global__ void __cluster_dims__(2, 1, 1) remote_store(const int *, int *a, int) {
    __shared__ alignas(128) int s[256];
    __shared__ long full;
    auto cluster = cg::this_cluster();
    s[T] = 0;
    if (T == 0) init(&full, 1), expect(&full, sizeof(s));
    cluster.sync();
    int other = cluster.block_rank() ^ 1;
    PTX("st.async.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];", "l"(cluster.map_shared_rank(s + T, other)), "r"(T),
        "l"(Form == 2 ? &full : cluster.map_shared_rank(&full, other)));
    wait(&full, 0);
    if (Form != 1) PTX("fence.proxy.async;");
    if (T == 0) {
        PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024;", "l"(a + G), "r"(at(s)));
        PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
    }
    cluster.sync();
}
INSTANCE(remote_store, 0) INSTANCE(remote_store, 1) INSTANCE(remote_store, 2)

// columns<0>: holds, a box of `image` has 1024 bytes
// columns<1>: violated, race
template <int Cut> __global__ void columns(const __grid_constant__ CUtensorMap image, int *a) {
    __shared__ alignas(128) int s[256];
    __shared__ long full;
    if (T == 0) {
        init(&full, 1);
        expect(&full, sizeof(s));
        PTX("cp.async.bulk.tensor.3d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {0, 0, %2}], [%3], {%4};",
            "r"(at(s)), "l"(&image), "r"(blockIdx.x), "r"(at(&full)), "h"((short)1));
    }
    __syncthreads();
    if (Cut != 1) wait(&full, 0);
    a[G] = s[T];
}
void *column_instances[] = {(void *)columns<0>, (void *)columns<1>};

#define REPLACE(field, ...) PTX("tensormap.replace.tile." field, "r"(at(staged)), __VA_ARGS__)

// own_map<0>: holds, each tensor map gets
// own_map<1>: violated, data race on `a`
// own_map<2>: violated, data race on `maps`
// own_map<3>: unknown, tensormap
// own_map<4>: violated, data race on `a`
// own_map<5>: unknown, possible data race on `a`
template <int Form> __global__ void own_map(const int *, int *a, char *maps) {
    __shared__ alignas(128) int staged[32], s[256];
    char *map = maps + blockIdx.x * 128;
    if (T == 0) {
        REPLACE("global_address.shared::cta.b1024.b64 [%0], %1;", "l"(a));
        REPLACE("rank.shared::cta.b1024.b32 [%0], %1;", "n"(1));
        REPLACE("elemtype.shared::cta.b1024.b32 [%0], %1;", "n"(3));
        REPLACE("global_stride.shared::cta.b1024.b64 [%0], 0, %1;", "l"(128l));
        REPLACE("global_dim.shared::cta.b1024.b32 [%0], 0, %1; tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%0], 1, %1;", "r"(32));
        REPLACE("box_dim.shared::cta.b1024.b32 [%0], 0, %1; tensormap.replace.tile.box_dim.shared::cta.b1024.b32 [%0], 1, %1;", "r"(16));
        REPLACE("element_stride.shared::cta.b1024.b32 [%0], 0, %1; tensormap.replace.tile.element_stride.shared::cta.b1024.b32 [%0], 1, %1;", "r"(1));
    }
    s[T] = T;
    PTX("fence.proxy.async;");
    __syncthreads();
    if (T < 32) PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;", "l"(map), "r"(at(staged)));
    if (Form != 2) __syncthreads();
    if (Form == 4 && G == 300) a[0] = 1;
    if (T == 0) {
        if (Form != 3) PTX("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;", "l"(map));
        PTX("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];", "l"(map),
            "r"(blockIdx.x % 2 * (Form == 1 ? 0 : Form == 5 ? 12 : 16)), "r"(blockIdx.x / 2 * 16), "r"(at(s)));
        PTX("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
    }
}
void *map_instances[] = {(void *)own_map<0>, (void *)own_map<1>, (void *)own_map<2>, (void *)own_map<3>, (void *)own_map<4>, (void *)own_map<5>};

__device__ bool peek(long *barrier, int parity) {
    int done;
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.s32 %0, 1, 0, p; }" : "=r"(done) : "r"(at(barrier)), "r"(parity) : "memory");
    return done;
}

// ways_to_wait<0>: holds
// ways_to_wait<1>: unknown
// ways_to_wait<2>: holds
// ways_to_wait<3>: violated, race
template <int Form> __global__ void ways_to_wait(const int *, int *a, int) {
    __shared__ int s[256];
    __shared__ long done;
    if (T == 0) init(&done, 256);
    __syncthreads();
    s[T] = T;
    arrive(&done);
    if (Form < 2) {
        bool ready = peek(&done, Form);
        a[G] = 0;
        if (!ready) wait(&done, 0);
    } else {
        PTX("{ .reg .pred p; again: mbarrier.try_wait.parity.relaxed.cta.shared.b64 p, [%0], 0; @!p bra again; }", "r"(at(&done)));
        if (Form == 2) PTX("fence.acquire.cta;"); else PTX("fence.release.cta;");
    }
    a[G] = s[255 - T];
}
INSTANCE(ways_to_wait, 0) INSTANCE(ways_to_wait, 1) INSTANCE(ways_to_wait, 2) INSTANCE(ways_to_wait, 3)

// library_copy<0>: holds
// library_copy<1>: violated, race
template <int Cut> __global__ void library_copy(const int *in, int *a, int) {
    __shared__ alignas(16) int s[256];
    __shared__ cuda::barrier<cuda::thread_scope_block> full;
    if (T == 0) init(&full, 256);
    __syncthreads();
    if (T == 0) cuda::memcpy_async(s, in, cuda::aligned_size_t<16>(sizeof(s)), full);
    if (Cut != 1) full.arrive_and_wait();
    a[G] = s[T];
}
INSTANCE(library_copy, 0) INSTANCE(library_copy, 1)

// unawaited_load: violated, missing-wait, exit+load
__global__ void unawaited_load(const int *in) {
    __shared__ alignas(128) int s[256];
    __shared__ long full;
    if (T == 0) init(&full, 1), expect(&full, sizeof(s)), load(s, in, sizeof(s), &full);
}

// unawaited_store: violated, missing-wait, exit+nowait
__global__ void unawaited_store(int *a) {
    __shared__ alignas(128) int s[256];
    s[T] = T;
    PTX("fence.proxy.async;");
    __syncthreads();
    if (T == 0) PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 1024; cp.async.bulk.commit_group;", "l"(a + G), "r"(at(s)));
}
