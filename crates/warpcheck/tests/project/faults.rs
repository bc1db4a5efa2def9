//! Three faults that real projects have had, each red without its barrier and green with it.

use crate::Folder;

const KERNELS: &str = "
#include <cub/block/block_load.cuh>
#define GUARD if (guarded) __syncthreads()
template <bool guarded> __global__ void two_reductions(const float *x, float *out) {
    __shared__ float partial[8];
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    if (lane == 0) partial[warp] = x[threadIdx.x];
    __syncthreads();
    float first = partial[lane % 8];
    GUARD;
    if (lane == 0) partial[warp] = first * x[threadIdx.x];
    __syncthreads();
    out[blockIdx.x * 256 + threadIdx.x] = partial[lane % 8];
}
template <bool guarded> __global__ void carry(float *row, int n) {
    __shared__ float total;
    if (threadIdx.x == 0) total = 0;
    for (int start = 0; start < n; start += 256) {
        __syncthreads();
        float own = row[(size_t)blockIdx.x * n + start + threadIdx.x] += total;
        GUARD;
        if (threadIdx.x == 0) total += own;
    }
}
template <bool guarded> __global__ void scratch(const float *a, const float *b, float *out) {
    using Load = cub::BlockLoad<float, 256, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    __shared__ typename Load::TempStorage storage;
    float first[2], second[2];
    Load(storage).Load(a, first);
    GUARD;
    Load(storage).Load(b, second);
    out[blockIdx.x * 256 + threadIdx.x] = first[0] + second[1];
}
void *instances[] = {(void *)two_reductions<false>, (void *)carry<false>, (void *)scratch<false>,
               (void *)two_reductions<true>, (void *)carry<true>, (void *)scratch<true>};";

#[test]
fn a_missing_barrier_is_shown_at_the_lines_that_it_would_part() {
    let folder = Folder::new(&[("k.cu", KERNELS)]);
    let output = folder.expect("k.cu --block 256 --grid 64 --arg n=4096 --json", 1, &[]);
    let report: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    let kernels = report["kernels"].as_array().unwrap();
    let named = |name: String| kernels.iter().find(|kernel| kernel["name"] == *name).unwrap();
    for (name, guard) in [("two_reductions", 10), ("carry", 21), ("scratch", 30)] {
        assert_eq!(named(format!("{name}<true>"))["verdict"], "holds");
        let finding = &named(format!("{name}<false>"))["findings"][0];
        let mut lines = [0, 1].map(|side| finding["locations"][side]["line"].as_u64().unwrap());
        lines.sort();
        assert_eq!((lines, finding["confirmed"].as_bool()), ([guard - 1, guard + 1], Some(true)));
    }
}
