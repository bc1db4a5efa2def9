// Indices that only a census follows, in 4 blocks of 64 threads. With `Slip`, each kernel has
// a race or leaves its array.

#define T threadIdx.x
#define I (blockIdx.x * 64 + T)
#define TWINS(name) \
    template __global__ void name<0>(int *, const int *); \
    template __global__ void name<1>(int *, const int *);

// A permutation of the numbers below 2^12.
__device__ unsigned scramble(unsigned x) {
    for (int round = 0; round < 5; round++) x = ((x ^ x >> 5) * 2477 + round) & 4095;
    return x;
}

__device__ int table[4096];

template <int Slip> __global__ void last_iteration(int *a, const int *in) {
    for (int i = I; i < 4096 + Slip; i += 256) a[scramble(i)] = i;
}
TWINS(last_iteration)

template <int Slip> __global__ void ends_of_an_array(int *a, const int *in) {
    unsigned x = I;
    for (int i = 0; i < 20; i++) x = x == 0 ? 255 : x - 1;
    table[x * 16 + 15 + Slip] = 1;
}
TWINS(ends_of_an_array)

template <int Slip> __global__ void after_uneven_loops(int *a, const int *in) {
    unsigned x = I;
    while (x < 2048) x += 256 * (1 + T % 3) + 3 * (Slip && x == 77);
    a[scramble(x)] = I;
}
TWINS(after_uneven_loops)

template <int Slip> __global__ void data_ends_the_loop(int *a, const int *in) {
    int k = 0;
    for (; k < 8; k++) {
        if (in[I * 8 + k] == 0) break;
        a[scramble(I * 16 + k)] = I;
    }
    if (Slip) a[scramble(I * 16 + 16 - k)] = I;
}
TWINS(data_ends_the_loop)

template <int Slip> __global__ void data_counts_the_loop(int *a, const int *in) {
    unsigned own = scramble(I * 16);
    for (int k = 0; k < in[I]; k++) a[own + Slip * k] = I;
}
TWINS(data_counts_the_loop)

template <int Slip> __global__ void data_chooses(int *a, const int *in) {
    unsigned x = I;
    if (in[I] == 0) {
        x += Slip;
        a[scramble(I + 256)] = I;
    }
    a[scramble(x)] = I;
}
TWINS(data_chooses)

template <int Slip> __global__ void local_array(int *a, const int *in) {
    unsigned places[4];
    for (int k = 0; k < 4; k++) places[k] = I * 4 + k;
    if (Slip && in[I] != 1) places[1] += 4;
    a[scramble(places[T % 4])] = a[scramble(places[1])] + I;
}
TWINS(local_array)

template <int Slip> __global__ void shuffled(int *a, const int *in) {
    a[__shfl_sync(~0u, scramble(I), Slip && T == 9 ? 3 : T * 5 % 32)] = I;
}
TWINS(shuffled)

template <int Slip> __global__ void shares_of_a_row(int *a, const int *in) {
    int *row = a + 64 * scramble(blockIdx.x);
    row[T] = ((short *)row)[Slip ? T : 2 * T + 1];
}
TWINS(shares_of_a_row)
