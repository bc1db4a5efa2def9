// Faults of one thread: alignment, division, overflow, member arrays and unwritten memory.
// The launch is four blocks of 64 threads.

#define KERNEL extern "C" __global__ void
#define T threadIdx.x
#define G (blockIdx.x * 64 + threadIdx.x)
#define FLOAT4(x) (reinterpret_cast<float4 *>(&(x))[0])

// padded_row: violated, misaligned
KERNEL padded_row(float *out) {
    __shared__ __align__(16) float s[64][5];
    *(float4 *)&s[T][0] = make_float4(1, 2, 3, 4);
    out[G] = s[T][0];
}

// padded_by_a_vector: holds
KERNEL padded_by_a_vector(float *out) {
    __shared__ __align__(16) float s[64][8];
    *(float4 *)&s[T][0] = make_float4(1, 2, 3, 4);
    out[G] = s[T][0];
}

// vector_by_a_macro: violated, misaligned
KERNEL vector_by_a_macro(float *in, float *out) {
    FLOAT4(out[G * 4]) = FLOAT4(in[G * 4 + 2]);
}

// pair_through_a_pointer: violated, misaligned
KERNEL pair_through_a_pointer(const int *in, int *out) {
    const int2 *pairs = reinterpret_cast<const int2 *>(in + 1);
    int2 pair = pairs[G];
    out[G] = pair.x + pair.y;
}

// gathered_scalars: holds
KERNEL gathered_scalars(const float *in, float *out) {
    const float *p = in + G * 3;
    *(float4 *)&out[G * 4] = make_float4(p[0], p[1], p[2], p[3]);
}

struct Plain { float a, b, c, d; };

// struct_of_scalars: holds
KERNEL struct_of_scalars(float *out) {
    *(Plain *)&out[G * 5] = Plain{1, 2, 3, 4};
}

// any_pitch: holds, alignment of `in` for some `pitch`
KERNEL any_pitch(const float *in, float4 *out, int pitch) {
    out[G] = *(const float4 *)(in + (long long)blockIdx.x * pitch + T * 4);
}

// shifted_whatever_the_pitch: violated, misaligned
KERNEL shifted_whatever_the_pitch(const float *in, float4 *out, int pitch) {
    out[G] = *(const float4 *)(in + (long long)blockIdx.x * pitch + T * 4 + 1);
}

// tests_the_address: holds
KERNEL tests_the_address(const float *in, float4 *out) {
    const float *p = in + G;
    if ((size_t)p % 16 == 0) out[G] = *(const float4 *)p;
}

// wide_atomic: violated, misaligned
KERNEL wide_atomic(unsigned *counts) {
    atomicAdd((unsigned long long *)(counts + T), 1ull);
}

// divides_by_its_index: violated, division-by-zero
KERNEL divides_by_its_index(int *out, int n) {
    out[G] = n / (int)(T % 32);
}

// divides_under_a_guard: holds
KERNEL divides_under_a_guard(int *out, int n) {
    out[G] = T > 0 ? n % T : 0;
}

// divides_by_a_size: holds, division by zero for some `n`
KERNEL divides_by_a_size(int *out, int n) {
    out[G] = 100 / n;
}

// divides_by_data: holds, division by zero at
KERNEL divides_by_data(int *out, const int *in) {
    out[G] = 100 / in[G];
}

// large_rows: violated, index-overflow
KERNEL large_rows(const float *in, float *out) {
    int row = blockIdx.x;
    out[G] = in[row * 1000000000 + (int)T];
}

// large_rows_in_64_bits: holds
KERNEL large_rows_in_64_bits(const float *in, float *out) {
    out[G] = in[blockIdx.x * 1000000000ll + T];
}

// widened_too_late: violated, index-overflow
KERNEL widened_too_late(const float *in, float *out) {
    const float *row = in + (size_t)(blockIdx.x * 2000000000u);
    float sum = 0;
    for (int k = 0; k < 3; k++, row += 64) sum += row[T];
    out[G] = sum;
}

// stride_wraps: violated, index-overflow
KERNEL stride_wraps(const float *in, float *out) {
    float sum = 0;
    for (int k = 0, at = T; k < 4; k++, at += 1000000000) sum += in[at];
    out[G] = sum;
}

// unsigned_neighbour: violated, index-overflow
KERNEL unsigned_neighbour(const float *in, float *out, unsigned n) {
    if (G < n) out[G] = in[G - 1];
}

// address_before_its_guard: holds
KERNEL address_before_its_guard(const float *in, float *out) {
    const float *left = in + (G - 1);
    if (G > 0) out[G] = *left;
}

// negative_step: holds
KERNEL negative_step(const float *in, float *out) {
    float sum = 0;
    for (int step = -1; step <= 1; step++) sum += in[G + 1 + step];
    out[G] = sum;
}

// hashes: holds
KERNEL hashes(const float *in, float *out) {
    unsigned hash = G * 2654435761u + 12345;
    out[G] = in[hash >> 20] + in[hash % 1000] + in[hash & 255];
}

// any_width: holds, sizes beyond `width <=, multiplication at, it needs
KERNEL any_width(const float *in, float *out, int width) {
    int row = blockIdx.x, column = T;
    if (column < width) out[G] = in[row * width + column];
}

struct Storage { float keys[32]; float values[64]; };

// past_a_member: violated, out-of-bounds, s.keys
KERNEL past_a_member(float *out) {
    __shared__ Storage s;
    s.keys[T] = 1;
    out[G] = s.keys[T];
}

// before_a_member: violated, out-of-bounds, s.values
KERNEL before_a_member(float *out) {
    __shared__ Storage s;
    s.values[(int)T - 1] = 1;
    out[G] = s.values[(int)T - 1];
}

// clears_the_whole_struct: holds
KERNEL clears_the_whole_struct(float *out) {
    __shared__ Storage s;
    for (int i = T; i < 96; i += 64) ((float *)&s)[i] = 0;
    __syncthreads();
    out[G] = s.keys[T % 32] + s.values[T];
}

// tail_of_a_tile: violated, unwritten-read
KERNEL tail_of_a_tile(const float *in, float *out, int n) {
    __shared__ float tile[64];
    if (G < n) tile[T] = in[G];
    __syncthreads();
    float most = tile[0];
    for (int k = 1; k < 64; k++) most = fmaxf(most, tile[k]);
    if (T == 0) out[blockIdx.x] = most;
}

// filled_by_both_arms: holds, !unwritten
KERNEL filled_by_both_arms(const float *in, float *out, int n) {
    __shared__ float tile[64];
    if (G < n) tile[T] = in[G];
    else tile[T] = 0;
    __syncthreads();
    out[G] = tile[63 - T];
}

// filled_by_a_loop: holds, !unwritten
KERNEL filled_by_a_loop(const unsigned char *in, int *out) {
    __shared__ int counts[256];
    for (int i = T; i < 256; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    atomicAdd(&counts[in[G]], 1);
    __syncthreads();
    for (int i = T; i < 256; i += blockDim.x) atomicAdd(&out[i], counts[i]);
}

// maximum_without_a_start: violated, unwritten-read
KERNEL maximum_without_a_start(const float *in, float *out) {
    __shared__ float most[64];
    for (int k = 0; k < 4; k++)
        if (in[k * 64 + T] > most[T]) most[T] = in[k * 64 + T];
    out[G] = most[T];
}

// loop_stops_short: violated, unwritten-read
KERNEL loop_stops_short(const unsigned char *in, int *out) {
    __shared__ int counts[256];
    for (int i = T; i < 255; i += blockDim.x) counts[i] = 0;
    __syncthreads();
    atomicAdd(&counts[in[G]], 1);
    __syncthreads();
    for (int i = T; i < 256; i += blockDim.x) atomicAdd(&out[i], counts[i]);
}

// loop_skips_a_round: violated, unwritten-read
KERNEL loop_skips_a_round(int *out) {
    __shared__ int s[256];
    for (int k = 0; k != 4; k++) {
        if (k == 2) break;
        s[k * 64 + T] = k;
    }
    __syncthreads();
    out[G] = s[192 + T];
}

// transposed_tile: holds, !unwritten
KERNEL transposed_tile(const float *in, float *out, int tiles) {
    __shared__ float tile[8][9];
    float sum = 0;
    for (int k = 0; k < tiles; k++) {
        tile[T % 8][T / 8] = in[(long long)k * 64 + T];
        __syncthreads();
        for (int j = 0; j < 8; j++) sum += tile[T / 8][j];
        __syncthreads();
    }
    out[G] = sum;
}

// written_only_later: violated, unwritten-read
KERNEL written_only_later(float *out) {
    __shared__ float s[64];
    for (int k = 0; k < 3; k++) {
        out[G] += s[63 - T];
        __syncthreads();
        s[T] = k;
        __syncthreads();
    }
}

// partial_sums: holds, !unwritten
KERNEL partial_sums(float *out) {
    __shared__ float sums[2];
    if (T % 32 == 31) sums[T / 32] = T;
    __syncthreads();
    out[G] = T < 2 ? sums[T] : 0;
}

// thrown_away: holds
KERNEL thrown_away(float *out) {
    __shared__ float s[128];
    s[T] = T;
    __syncthreads();
    float next = s[T + 1], larger = next > s[T] ? next : s[T];
    if (T < 63) out[G] = larger;
}

// placed_by_data: holds, unwritten reads of `s`
KERNEL placed_by_data(const int *count, float *out) {
    __shared__ float s[64];
    if (T < count[0]) s[T] = 1;
    __syncthreads();
    out[G] = s[0];
}

// sum_without_a_start: violated, unwritten-read
KERNEL sum_without_a_start(const float *in, float *out, int n) {
    float sum;
    for (int k = 0; k < n; k++) sum += in[k];
    out[G] = sum;
}

// set_in_each_mode: holds
KERNEL set_in_each_mode(float *out, int mode) {
    float value;
    if (mode == 0) value = 1;
    else if (mode == 1) value = 2;
    out[G] = value;
}

// local_array: violated, unwritten-read
KERNEL local_array(float *out) {
    float sums[4];
    for (int k = 0; k < 3; k++) sums[k] = k;
    out[G] = sums[T % 4];
}

struct Padded { char tag; double value; };

// copies_padding: holds
KERNEL copies_padding(Padded *out) {
    __shared__ Padded s[64];
    s[T].tag = 1;
    s[T].value = 2;
    __syncthreads();
    out[G] = s[63 - T];
}
