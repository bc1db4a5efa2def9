use crate::Folder;

const KERNELS: &str = "
__global__ void exact(float *out, int n) { int i = blockIdx.x * 256 + threadIdx.x; if (i < n) out[i] = 0; }
__global__ void one_more(float *out, int n) { int i = blockIdx.x * 256 + threadIdx.x; if (i <= n) out[i] = 0; }
__global__ void scale(float *out, int width) {
    for (int c = threadIdx.x, row = blockIdx.x; c < width; c += 256) out[row * width + c] *= 2;
}";

#[test]
fn a_size_bounds_an_array_and_without_one_the_extent_is_printed() {
    let folder = Folder::compiled(KERNELS);
    let launch = "k.ptx --block 256 --grid 1000";
    folder.expect(&format!("{launch} --kernel exact"), 0, &["bounds of `out` (it needs"]);
    let sized = folder.expect(&format!("{launch} --kernel exact --size out=n*4"), 0, &[]);
    assert!(!sized.text.contains("not checked"), "{}", sized.text);
    folder.expect(&format!("{launch} --kernel one_more --size out=n*4"), 1, &["outside `out`"]);
    folder.expect(&format!("{launch} --size in=n*4"), 2, &["unknown pointer `in`"]);

    folder.write("warpcheck.toml", "[kernels.one_more]\nsizes = { out = 'n * 4 + 4' }");
    folder.expect(&format!("{launch} --kernel one_more"), 0, &[]);
    folder.write("warpcheck.toml", "[kernels.one_more]\n\nsizes = { out = 'count * 4' }");
    folder.expect(launch, 2, &["warpcheck.toml:3", "`count`"]);
}

#[test]
fn the_largest_safe_size_is_printed_and_strict_counts_larger_ones() {
    let folder = Folder::compiled(KERNELS);
    let launch = "k.ptx --block 256 --grid 1000 --kernel scale";
    folder.expect(launch, 0, &["width <=", "it needs 1000 * width elements"]);
    let alone = format!("{launch} --check overflow");
    folder.expect(&alone, 0, &["`width <= 2147483` (widen the 32-bit multiplication at k.cu:5)"]);
    folder.expect(&format!("{alone} --arg width=2147483"), 0, &[]);
    folder.expect(&format!("{alone} --strict"), 1, &["wraps in 32 bits"]);
}

#[test]
fn the_host_places_pointers_and_may_contradict_a_size() {
    let source = "
__global__ void copy(const float *in, float4 *out, int n) { if (threadIdx.x < n) out[threadIdx.x] = ((const float4 *)in)[threadIdx.x]; }
void run() {
    float *in; float4 *out;
    cudaMalloc(&in, 1024); cudaMalloc(&out, 512);
    copy<<<1, 32>>>(in + SHIFT, out, 32);
}";
    let folder = Folder::new(&[("k.cu", source)]);
    folder.expect("k.cu --size out=n*16 -- -DSHIFT=4", 0, &[]);
    folder.expect("k.cu -- -DSHIFT=3", 1, &["misaligned access to `in`"]);
    folder.expect("k.cu --size out=n*32 -- -DSHIFT=4", 2, &["k.cu:6 does not give `out`"]);
}
