// Sizes and strides from outside. Each kernel's name starts with its verdict; `open` is any but `holds`.
__global__ void violated_axis_lost(float *out, long n, long a, long b, long s0, long s1) { long i = blockIdx.x * 256L + threadIdx.x; if (i >= n) return;
  long z = i / (a * b), y = (i - z * a * b) / a, x = i - z * a * b - y * a; out[x * s0 + y * s1] = i; }
void strided2(float *out, long n, long a, long b, long s0, long s1) { violated_axis_lost<<<(n + 255) / 256, 256>>>(out, n, a, b, s0, s1); }
__global__ void violated_short_row(float *out, int n, int w) { int i = blockIdx.x * 256 + threadIdx.x; if (i >= n) return; int r = i / w; out[r * (w - 1) + i - r * w] = i; }
void strided3(float *out, int n, int w) { violated_short_row<<<(n + 255) / 256, 256>>>(out, n, w); }
__global__ void open_row_of_the_grid(float *out, int pitch) { out[blockIdx.y * pitch + blockIdx.x * 256 + threadIdx.x] = blockIdx.y; }
void strided4(float *out, int w, int h, int pitch) { open_row_of_the_grid<<<dim3((w + 256 - 1) / 256, h), 256>>>(out, pitch); }
__global__ void violated_one_past_the_row(float *out, int w, int pitch) { for (int x = threadIdx.x; x <= w; x += 256) out[blockIdx.x * pitch + x] = blockIdx.x; }
void strided5(float *out, int w, int h, int pitch) { violated_one_past_the_row<<<h, 256>>>(out, w, pitch); }
__global__ void violated_digit_lost(float *out, int n, int a) { int i = blockIdx.x * 256 + threadIdx.x; if (i >= n) return;
  int y = i / a, x = i - y * a; out[x + (y & 1) * a] = i; }
void strided6(float *out, int n, int a) { violated_digit_lost<<<(n + 255) / 256, 256>>>(out, n, a); }

#define PLACE long i = blockIdx.x * 256L + threadIdx.x; if (i >= n) return
#define FLAT(name, ...) name<<<(n + 255) / 256, 256>>>(__VA_ARGS__)

__global__ void holds_unravelled(char *out, long n, long a, long b, long s0, long s1, long s2) {
    PLACE;
    long z = i / (a * b), y = (i - z * a * b) / a, x = i - z * a * b - y * a;
    *(float *)(out + x * s0 + y * s1 + z * s2) = i;
}
void unravelled(char *out, long n, long a, long b, long s0, long s1, long s2) {
    FLAT(holds_unravelled, out, n, a, b, s0, s1, s2);
}

__global__ void holds_contiguous(float *out, int w, int h, int d) {
    int x = blockIdx.x * 256 + threadIdx.x, z = blockIdx.z % d, batch = blockIdx.z / d;
    if (x < w) out[batch * (w * h * d) + z * (w * h) + blockIdx.y * w + x] = x;
}
void contiguous(float *out, int w, int h, int d, int batches) {
    holds_contiguous<<<dim3((w + 255) / 256, h, d * batches), 256>>>(out, w, h, d);
}

__global__ void holds_pairs(float *out, int w, int pitch) {
    int x = 2 * (blockIdx.x * 256 + threadIdx.x);
    if (x < w) out[blockIdx.y * pitch + x] = out[blockIdx.y * pitch + x + 1] = x;
}
__global__ void violated_odd_pairs(float *out, int w, int pitch) {
    int x = 2 * (blockIdx.x * 256 + threadIdx.x);
    if (x < w) out[blockIdx.y * pitch + x] = out[blockIdx.y * pitch + x + 1] = x;
}
void pairs(float *out, int w, int h, int pitch) {
    if (w % 2 == 0) holds_pairs<<<dim3((w + 511) / 512, h), 256>>>(out, w, pitch);
    else violated_odd_pairs<<<dim3((w + 511) / 512, h), 256>>>(out, w, pitch);
}

__global__ void holds_whole_tiles(float *out, int pitch) { out[blockIdx.y * pitch + blockIdx.x * 256 + threadIdx.x] = blockIdx.y; }
void whole_tiles(float *out, int w, int h, int pitch) {
    if (w % 256 == 0) holds_whole_tiles<<<dim3((w + 255) / 256, h), 256>>>(out, pitch);
}

// Small sizes do not keep these from wrapping.
__global__ void violated_hash(float *out, long n) { PLACE; out[(unsigned)i * 0x10000000u / 0x10000000u] = i; }
__global__ void open_short_index(float *out, long n) { PLACE; out[(unsigned short)i] = i; }
__global__ void violated_below_zero(float *out, unsigned n) {
    unsigned i = blockIdx.x * 256 + threadIdx.x;
    if (i - n > n) out[0] = i;
}
__global__ void open_always_large(float *out, int w) {
    for (int x = threadIdx.x; x < w; x += 256) out[blockIdx.x * (unsigned)w + x] = x + blockIdx.x;
}
void wrapping(float *out, long n, int w, int h) {
    FLAT(violated_hash, out, n);
    FLAT(open_short_index, out, n);
    FLAT(violated_below_zero, out, n);
    if (w >= 1 << 20 && h >= 1 << 13) open_always_large<<<h, 256>>>(out, w);
}

// A divisor that steers nothing still has the host's value.
__global__ void holds_divisor(int *out, int by) { out[threadIdx.x] = threadIdx.x % by; }
void divisor(int *out) { holds_divisor<<<1, 32>>>(out, 3); }
