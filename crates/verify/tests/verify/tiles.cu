// Cooperative groups' tiles of several warps, and partitions, for 4 blocks of 256 threads.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;
#define T threadIdx.x
#define G (blockIdx.x * 256 + threadIdx.x)
#define INSTANCE(name, number) template __global__ void name<number>(const int *, int *, int);

// exchange<64>: holds, which warp of a tile
// exchange<128>: violated, race
// exchange<65>: violated, race
template <int Distance> __global__ void exchange(const int *in, int *a, int n) {
    __shared__ int s[256];
    auto tile = cg::tiled_partition<128>(cg::this_thread_block());
    for (int i = 0; i < n; i++) {
        s[T] = in[T + i];
        tile.sync();
        a[G] += s[T ^ Distance];
        if (Distance != 65) tile.sync();
    }
}
INSTANCE(exchange, 64) INSTANCE(exchange, 128) INSTANCE(exchange, 65)

// two_sizes<32>: holds
// two_sizes<64>: violated, race
template <int Distance> __global__ void two_sizes(const int *, int *a, int) {
    auto half = cg::tiled_partition<128>(cg::this_thread_block());
    auto quarter = cg::tiled_partition<64>(half);
    a[G] = T;
    half.sync();
    a[1024 + G] = a[G ^ 64];
    quarter.sync();
    a[2048 + G] = a[1024 + (G ^ Distance)];
}
INSTANCE(two_sizes, 32) INSTANCE(two_sizes, 64)

// some_warps<64>: holds
// some_warps<96>: violated, deadlock
template <int Threads> __global__ void some_warps(const int *, int *, int) {
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    if (T < Threads) tile.sync();
}
INSTANCE(some_warps, 64) INSTANCE(some_warps, 96)

// collectives<64>: holds
// collectives<128>: violated, race
template <int Share> __global__ void collectives(const int *in, int *a, int n) {
    auto tile = cg::tiled_partition<64>(cg::this_thread_block());
    int sum = 0;
    for (int i = 0; i < n; i++) {
        sum += cg::reduce(tile, in[G + i], cg::plus<int>());
        sum += cg::exclusive_scan(tile, sum) + tile.shfl(sum, 40) + tile.any(sum > 0);
    }
    if (tile.thread_rank() == 0) a[G / Share] = sum;
}
INSTANCE(collectives, 64) INSTANCE(collectives, 128)

// odd_and_even<0>: holds
// odd_and_even<1>: violated, absent-lane
template <int Form> __global__ void odd_and_even(const int *in, int *a, int n) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    for (unsigned i = G; i < n % 1000u * 32; i += 1024) {
        int element = in[i];
        auto side = cg::binary_partition(warp, element & 1);
        if (element & (Form == 1 ? 2 : 1)) {
            int sum = cg::reduce(side, element, cg::plus<int>());
            if (side.thread_rank() == 0) atomicAdd(a, sum);
        } else if (Form != 1) {
            int sum = cg::reduce(side, element, cg::plus<int>());
            if (side.thread_rank() == 0) atomicAdd(a + 1, sum);
        }
        warp.sync();
    }
}
INSTANCE(odd_and_even, 0) INSTANCE(odd_and_even, 1)

// by_label<0>: unknown, shuffled from outside the mask
// by_label<1>: violated, absent-lane
template <int Form> __global__ void by_label(const int *in, int *a, int) {
    auto warp = cg::tiled_partition<32>(cg::this_thread_block());
    auto peers = cg::labeled_partition(warp, in[G]);
    if (Form == 0 || T % 2) {
        float sum = cg::reduce(peers, 0.5f * T, cg::plus<float>());
        if (peers.thread_rank() == 0) atomicAdd(a + in[G], sum);
    }
    warp.sync();
}
INSTANCE(by_label, 0) INSTANCE(by_label, 1)
