use crate::Folder;

#[test]
fn facts_about_memory() {
    let folder = Folder::compiled(
        "struct Shape { int rows, pitch; const int *ids; };
         __global__ void scatter(float *out, Shape s) { out[s.ids[threadIdx.x]] = threadIdx.x; }
         __global__ void table(float *out, const int *targets, int n) {
             __shared__ float t[32];
             out[threadIdx.x] = t[targets[threadIdx.x]];
         }
         __global__ void marks(int *seen, int *out) {
             if (seen[threadIdx.x]) out[0] = threadIdx.x;
             seen[threadIdx.x] = 1;
         }
         __global__ void optional(float *log, float *out) {
             if (log) log[0] = threadIdx.x;
             out[threadIdx.x] = 1;
         }",
    );
    let check = |arguments: &str, status, words| {
        folder.expect(&format!("k.ptx --block 32 --strict --kernel {arguments}"), status, words);
    };
    check("scatter", 1, &[]);
    check("scatter --assume distinct(s.ids)", 0, &["assuming distinct(s.ids)"]);
    check("table --assume range(targets,0,n) --arg n=32", 0, &[]);
    check("table --assume range(param1,0,param2) --arg param2=33", 1, &["outside `t`"]);
    check("marks", 1, &[]);
    check("marks --assume zeroed(seen)", 0, &[]);
    check("marks --assume zeroed(out)", 1, &[]);
    check("marks --assume zeroed(seen)&&range(seen,1,4)", 2, &["contradict"]);
    check("marks --assume zeroed(seen) --alias out=seen", 0, &[]);
    check("marks --assume zeroed(out) --alias seen=out+4096", 1, &[]);
    check("optional --arg log=0", 0, &[]);
    check("optional --assume log!=0", 1, &[]);
    check("optional --assume log==out", 2, &["--alias"]);
}

#[test]
fn in_place() {
    let folder = Folder::compiled(
        "__global__ void scale(const float *src, float *dst) { dst[threadIdx.x] = 2 * src[threadIdx.x]; }
         __global__ void shift(const float *src, float *dst) { dst[threadIdx.x] = src[threadIdx.x + 1]; }
         __global__ void apart(const float *__restrict__ src, float *dst) { dst[threadIdx.x] = src[0]; }",
    );
    folder.expect("k.ptx --kernel scale", 0, &["--alias src=dst, it still holds"]);
    folder.expect("k.ptx --kernel shift", 0, &["--alias src=dst, it races"]);
    assert!(!folder.expect("k.ptx --kernel apart", 0, &[]).text.contains("in place"));
    folder.expect("k.ptx --kernel scale --alias src=dst", 0, &["`src` is `dst`"]);
    folder.expect("k.ptx --kernel shift --alias src=dst", 1, &["data race on `dst`"]);
    folder.expect("k.ptx --kernel shift --alias dst=src+4", 0, &[]);
    folder.expect("k.ptx --kernel scale --alias dst=src+4", 1, &[]);
    folder.expect("k.ptx --alias src=dts", 2, &["unknown pointer `dts`"]);
}

#[test]
fn magic_numbers() {
    let folder = Folder::compiled(
        "__global__ void rows(float *out, uint3 d, unsigned pitch) {
             unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
             unsigned row = (__umulhi(i, d.x) + i) >> d.y;
             out[(size_t)row * pitch + (i - row * d.z)] = i;
         }
         __global__ void thirds(float *out) {
             unsigned i = blockIdx.x * blockDim.x + threadIdx.x, row = __umulhi(i, 0xAAAAAAABu) >> 1;
             out[(size_t)row * 4 + (i - row * 3)] = i;
         }",
    );
    let check = |arguments: &str, status, words| {
        folder.expect(&format!("k.ptx --block 64 --kernel {arguments}"), status, words);
    };
    check("thirds", 0, &[]);
    check("rows --assume pitch>d.z&&pitch<9999", 3, &["holds if magic(d.x, d.y, d.z)"]);
    check("rows --assume pitch>=d.z&&pitch<9999&&magic(d)", 0, &[]);
    check("rows --assume magic(*) --arg d.z=7 --arg pitch=6", 1, &["d.z = 7"]);
    // The numbers for 7, and for 8.
    check("rows --arg d.x=613566757 --arg d.y=3 --arg d.z=7 --arg pitch=8", 0, &[]);
    check("rows --arg d.x=1 --arg d.y=3 --arg d.z=8 --arg pitch=7", 1, &[]);
}
