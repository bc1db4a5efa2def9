// Places that are shared out by a prefix sum or a staged list, in 4 blocks of 128 threads.
#include <cub/block/block_scan.cuh>

#define KERNEL __global__ void
#define T threadIdx.x
#define OWN(array) (array + blockIdx.x * 2048)
#define BOTH(kernel, ...) template KERNEL kernel<0>(__VA_ARGS__); template KERNEL kernel<1>(__VA_ARGS__);

// in_a_warp<0>: holds
// in_a_warp<1>: violated, owner
template <int slip> KERNEL in_a_warp(const int *count, int *owner) {
    int own = count[T] & 15, sum = own;
    for (int d = 1; d < 32 - 16 * slip; d *= 2) {
        int before = __shfl_up_sync(~0u, sum, d);
        if (T % 32 >= d) sum += before;
    }
    for (int i = sum - own; i < sum; i++) OWN(owner)[T / 32 * 512 + i] = T;
}
BOTH(in_a_warp, const int *, int *)

// warps_share_places: violated, owner
KERNEL warps_share_places(const int *count, int *owner) {
    int own = count[T] & 15, sum = own;
    for (int d = 1; d < 32; d *= 2) {
        int before = __shfl_up_sync(~0u, sum, d);
        if (T % 32 >= d) sum += before;
    }
    for (int i = sum - own; i < sum; i++) OWN(owner)[i] = T;
}

// by_doubling<0>: holds
// by_doubling<1>: violated, out
template <int slip> KERNEL by_doubling(const int *in, int *out) {
    __shared__ int sums[128];
    int keep = in[T] % 2 != 0;
    sums[T] = keep;
    __syncthreads();
    for (int d = 1; d < 128; d *= 2) {
        int before = T >= d ? sums[T - d] : 0;
        __syncthreads();
        sums[T] += before;
        __syncthreads();
    }
    if (keep || slip) OWN(out)[sums[T]] = T;
}
BOTH(by_doubling, const int *, int *)

// by_one_thread<0>: holds
// by_one_thread<1>: violated, owner
template <int slip> KERNEL by_one_thread(const int *count, int *owner) {
    __shared__ int start[129];
    if (T == 0) {
        start[0] = 0;
        for (int e = 0; e < 128; e++) start[e + 1] = start[e] + (count[e] & 7);
    }
    __syncthreads();
    for (int i = start[T]; i < start[T + 1] + slip; i++) OWN(owner)[i] = T;
}
BOTH(by_one_thread, const int *, int *)

// with_negative_counts: violated, owner
KERNEL with_negative_counts(const int *count, int *owner) {
    __shared__ int start[129];
    if (T == 0) {
        start[0] = 512;
        for (int e = 0; e < 128; e++) start[e + 1] = start[e] + (count[e] & 7) - 3;
    }
    __syncthreads();
    for (int i = start[T]; i < start[T + 1]; i++) OWN(owner)[i] = T;
}

// by_ballots<0>: holds
// by_ballots<1>: violated, out
template <int slip> KERNEL by_ballots(const int *in, int *out) {
    __shared__ int totals[4];
    bool keep = in[T] > 0;
    unsigned votes = __ballot_sync(~0u, keep);
    if (T % 32 == 0) totals[T / 32] = __popc(votes >> slip);
    __syncthreads();
    int first = 0;
    for (int w = 0; w < T / 32; w++) first += totals[w];
    if (keep) OWN(out)[first + __popc(votes & ((1u << T % 32) - 1))] = T;
}
BOTH(by_ballots, const int *, int *)

// with_cub<0>: holds
// with_cub<1>: violated, owner
template <int slip> KERNEL with_cub(const int *count, int *owner) {
    using Scan = cub::BlockScan<int, 128>;
    __shared__ typename Scan::TempStorage storage;
    int own = count[T] & 7, first;
    if (slip) Scan(storage).InclusiveSum(own, first); else Scan(storage).ExclusiveSum(own, first);
    for (int i = 0; i < own; i++) OWN(owner)[first + i] = T;
}
BOTH(with_cub, const int *, int *)

// staged_rows<0>: holds
// staged_rows<1>: violated, out
template <int slip> KERNEL staged_rows(int *out) {
    __shared__ int rows[256];
    for (int j = T; j < 256; j += 128) rows[j] = (255 - j) >> slip;
    __syncthreads();
    for (int j = T; j < 256; j += 128) OWN(out)[rows[255 - j]] = T;
}
BOTH(staged_rows, int *)
