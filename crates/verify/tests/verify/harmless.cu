// Races that cannot matter, and their neighbours that can, in 4 blocks of 64 threads.

#define KERNEL __global__ void
#define T threadIdx.x
#define OWN (blockIdx.x * 64 + T)
#define BOTH(kernel, ...) template KERNEL kernel<0>(__VA_ARGS__); template KERNEL kernel<1>(__VA_ARGS__);

// prefetch<0>: holds, harmless-read
// prefetch<1>: violated
template <int uses_last> KERNEL prefetch(const float *in, float *out) {
    __shared__ float tile[64];
    tile[T] = in[T];
    __syncthreads();
    float sum = 0, next = tile[0];
    for (int i = 0; i < 4; i++) {
        sum += next;
        if (i == 3) __syncthreads();
        next = tile[i + 1];
    }
    tile[T] = sum;
    __syncthreads();
    out[OWN] = tile[63 - T] + (uses_last ? next : 0);
}
BOTH(prefetch, const float *, float *)

// shuffled<0>: holds, harmless-read
// shuffled<1>: violated, missing-syncwarp
template <int stores_other> KERNEL shuffled(float *out) {
    __shared__ float tile[64];
    tile[T] = T;
    __syncthreads();
    float seen = tile[T ^ 1], given = __shfl_xor_sync(~0u, stores_other ? 1.f * T : seen, 1);
    tile[T] = given;
    __syncthreads();
    out[OWN] = tile[63 - T] + seen;
}
BOTH(shuffled, float *)

// shuffled_across_warps: violated
KERNEL shuffled_across_warps(float *out) {
    __shared__ float tile[64];
    tile[T] = T;
    __syncthreads();
    float seen = tile[T ^ 1] + tile[T ^ 32];
    tile[T] = __shfl_xor_sync(~0u, 1.f * T, 1);
    out[OWN] = seen;
}

// walk_to_the_end<0>: holds
// walk_to_the_end<1>: violated, out-of-bounds
template <int more> KERNEL walk_to_the_end(float *out) {
    float values[40];
    for (float *at = values; at != values + 40 + more; at++) *at = T;
    out[OWN] = values[T % 40];
}
BOTH(walk_to_the_end, float *)
