// Warps and named barriers, for 4 blocks of 128 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
#define T threadIdx.x
#define G (blockIdx.x * 128 + threadIdx.x)
#define LANE (threadIdx.x % 32)
#define ALL 0xffffffffu

// half_mask: holds
__global__ void half_mask(int *a) { int v = a[G]; if (LANE < 16) v += __shfl_down_sync(0xffff, v, 1, 16); a[G] = v; }

// named_but_absent: violated, absent-lane
__global__ void named_but_absent(int *a) { int v = a[G]; if (LANE < 16) v += __shfl_down_sync(ALL, v, 1); a[G] = v; }

// absent_at_a_barrier: violated, absent-lane
__global__ void absent_at_a_barrier(int *a) { int v = 0; if (LANE < 16) v = __ballot_sync(ALL, a[G]); __syncthreads(); a[G] = v; }

// not_in_own_mask: violated, not in its own mask
__global__ void not_in_own_mask(int *a) { a[G] = __shfl_sync(0xffff, a[G], 0); }

// reads_a_returned_lane: violated, has returned
__global__ void reads_a_returned_lane(int *a, int n) { if (G >= n) return; a[G] += __shfl_down_sync(ALL, a[G], 1); }

// only_names_a_returned_lane: holds, exited-lane
__global__ void only_names_a_returned_lane(int *a, unsigned n) { if (G >= n) return; a[G] += __shfl_sync(ALL, a[G], 0); }

// whole_warps_return: holds
__global__ void whole_warps_return(int *a, int n) { if (G / 32 >= n) return; a[G] += __shfl_xor_sync(ALL, a[G], 1); }

// mask_from_ballot: holds
__global__ void mask_from_ballot(int *a, int n) {
    unsigned mask = __ballot_sync(ALL, G < n);
    int v = 0;
    if (G < n) v = __shfl_sync(mask, a[G], T % 32);
    a[G] = v;
}

// stale_ballot: violated, absent-lane
__global__ void stale_ballot(int *a, int n, int m) {
    unsigned mask = __ballot_sync(ALL, G < n);
    int v = 0;
    if (G < n && G < m) v = __shfl_down_sync(mask, a[G], 1);
    a[G] = v;
}

// active_lanes: holds
__global__ void active_lanes(int *a) { int v = a[G]; if (v > 0) v = __popc(__ballot_sync(__activemask(), v > 4)); a[G] = v; }

// uneven_trips: violated, absent-lane
__global__ void uneven_trips(int *a, int n) { int v = 0; for (int i = T; i < n; i += 128) v += __any_sync(ALL, i & 1); a[G] = v; }

// match_leader: holds
__global__ void match_leader(const unsigned char *keys) {
    __shared__ int counts[4][256];
    int key = keys[G];
    unsigned peers = __match_any_sync(ALL, key);
    if (LANE == __ffs(peers) - 1) counts[T / 32][key] += __popc(peers);
}

// match_without_leader: violated, race
__global__ void match_without_leader(const unsigned char *keys) {
    __shared__ int counts[4][256];
    int key = keys[G / 2];
    counts[T / 32][key] += __popc(__match_any_sync(ALL, key));
}

// warp_sum: holds
__global__ void warp_sum(int *a) { a[G] = __reduce_add_sync(ALL, a[G]); }

// tiles<1>: holds
// tiles<8>: holds
// tiles<16>: violated, race
template <int Distance> __global__ void tiles(int *a) {
    __shared__ int s[128];
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    s[T] = a[G];
    tile.sync();
    a[G] = cg::reduce(tile, s[T ^ Distance], cg::plus<int>());
}
template __global__ void tiles<1>(int *);
template __global__ void tiles<8>(int *);
template __global__ void tiles<16>(int *);

// coalesced: holds
__global__ void coalesced(const int *in, int *count, int *a) {
    if (in[G] > 0) {
        auto active = cg::coalesced_threads();
        a[G] = active.shfl(in[G], 0) + active.size();
    }
}

__device__ void sync(int id, int count) { asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(count) : "memory"); }
__device__ void arrive(int id, int count) { asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(count) : "memory"); }

enum Fault { None, EarlySignal, NoEmpty, WrongCount, Crossed, TwoSignals };

// handover<(Fault)0>: holds
// handover<(Fault)1>: violated, race
// handover<(Fault)2>: violated
// handover<(Fault)3>: violated
// handover<(Fault)4>: violated, deadlock
// handover<(Fault)5>: violated, barrier-misuse
template <Fault fault> __global__ void handover(const int *in, int *a, int n) {
    __shared__ int s[2][64];
    if (T < 64) {
        for (int i = 0; i < n; i++) {
            if (i >= 2 && fault != NoEmpty) sync(3 + i % 2, 128);
            if (fault == EarlySignal) arrive(1 + i % 2, 128);
            s[i % 2][T] = in[T];
            if (fault != EarlySignal) arrive(1 + (fault == Crossed ? 1 : i % 2), fault == WrongCount ? 96 : 128);
            if (fault == TwoSignals) arrive(1 + i % 2, 128);
        }
    } else {
        for (int i = 0; i < n; i++) {
            sync(1 + i % 2, 128);
            a[G] += s[i % 2][127 - T];
            if (i < n - 2 && fault != NoEmpty) arrive(3 + i % 2, 128);
        }
    }
}
template __global__ void handover<None>(const int *, int *, int);
template __global__ void handover<EarlySignal>(const int *, int *, int);
template __global__ void handover<NoEmpty>(const int *, int *, int);
template __global__ void handover<WrongCount>(const int *, int *, int);
template __global__ void handover<Crossed>(const int *, int *, int);
template __global__ void handover<TwoSignals>(const int *, int *, int);

// halves<1>: holds
// halves<64>: violated, race
template <int Distance> __global__ void halves(int *a, int *b) {
    a[G] = T;
    sync(1 + T / 64, 64);
    b[G] = a[G ^ Distance];
}
template __global__ void halves<1>(int *, int *);
template __global__ void halves<64>(int *, int *);

// lone_voter: holds
__global__ void lone_voter(int *a) {
    unsigned voters = __ballot_sync(~0u, T % 32 == 0);
    if (T % 32 == 0) a[G] = __reduce_add_sync(voters, T);
}
