use crate::Folder;

#[test]
fn recorded_launches_are_proved_with_their_overlaps() {
    let folder = Folder::compiled(
        "struct Shape { int n; float scale; };
         __global__ void shift(const float *src, float *dst, Shape s) {
             extern __shared__ float tile[];
             int i = blockIdx.x * blockDim.x + threadIdx.x;
             if (i < s.n) dst[s.scale > 0 ? i : 0] = tile[threadIdx.x] = src[i + 1];
         }",
    );
    let record = |symbol: &str, parameters: &str, shared: u32, arguments: &str| {
        let launch = format!(
            "{{ grid = [2], block = [64], shared = {shared}, arguments = \"{arguments}\" }}"
        );
        let text = format!(
            "version = 1\n[[kernel]]\nsymbol = '{symbol}'\nparameters = {parameters}\nlaunches = [\n{launch}]"
        );
        folder.write("r.toml", &text);
    };
    let symbol = "_Z5shiftPKfPf5Shape";
    for (shared, arguments, status, words) in [
        (256, "a, b, {100 0x3f800000}", 0, "r.toml:6"),
        (252, "a, b, {100 0x3f800000}", 1, "outside `tile`"),
        (256, "a, b, {100 0}", 1, "s.n = 100"),
        (256, "a, a, {100 0x3f800000}", 1, "data race on `dst`"),
        (256, "a, a+404, {100 0x3f800000}", 0, "`src` starts -404 bytes from `dst`"),
        (256, "a, a+400, {100 0x3f800000}", 1, "data race on `dst`"),
    ] {
        record(symbol, "[8, 8, 8]", shared, arguments);
        folder.expect("k.ptx --launches r.toml", status, &[words]);
    }
    record(symbol, "[8, 8, 4]", 256, "a, b, 100");
    folder.expect("k.ptx --launches r.toml", 2, &["another signature", "r.toml:4:"]);
    record("_Z5shiftPKfPfl", "[8, 8, 8]", 256, "a, b, 100");
    folder.expect("k.ptx --launches r.toml --timeout 0.05", 2, &["another signature", "r.toml:3:"]);
    record("other", "[8]", 0, "a");
    folder.expect("k.ptx --launches r.toml --block 1 --grid 1", 0, &["1 of the recorded kernels"]);
}

const KERNELS: &str = r#"
    #define INDEX blockIdx.x * blockDim.x + threadIdx.x
    __device__ int total;
    extern "C" __global__ void copy(int *out, const int *in, int n) { int i = INDEX; if (i < n) out[i] = in[i]; }
    extern "C" __global__ void waits(int *out, const int *in, int n) { cudaGridDependencySynchronize(); int i = INDEX; if (i < n) out[i] = in[i]; }
    extern "C" __global__ void back(int *out, const int *in, int n) { int i = INDEX; if (i < n) out[-i] = 0; }
    extern "C" __global__ void span(int *out, int *end, int n) { for (out += threadIdx.x; out < end; out += 64) *out = 0; }
    extern "C" __global__ void sum(int *out, const int *in, int n) { if (INDEX == 0) total += n; }"#;

/// A recording's entry for a kernel of `KERNELS`, with the rest of its one launch.
fn entry(symbol: &str, rest: &str) -> String {
    let blocks = if symbol == "span" { 1 } else { 2 };
    format!(
        "[[kernel]]\nsymbol = '{symbol}'\nparameters = [8, 8, 4]\nlaunches = [{{ grid = [{blocks}], block = [64], {rest} }}]\n"
    )
}

#[test]
fn indices_are_held_to_recorded_extents() {
    let folder = Folder::new(&[("k.cu", KERNELS)]);
    for (kernel, arguments, extents, status, words) in [
        ("copy", "a, b, 100", "a=0..400 b=0..400", 0, "holds"),
        ("copy", "a, b, 101", "a=0..404 b=0..400", 1, "reads `in[100]`"),
        ("copy", "a+4, b, 100", "a=-256..400 b=0..400", 1, "writes `out[99]`"),
        ("copy", "a, b, 101", "a=0..404", 0, "bounds of `in`"),
        ("copy", "a, b, ?", "a=0..400 b=0..400", 0, "not checked"),
        ("back", "a+140, b, 100", "a=-256..144", 0, "holds"),
        ("back", "a+136, b, 100", "a=-256..144", 1, "writes `out[-99]`"),
        ("span", "a, b, 0", "a=0..512 b=0..512", 0, "not checked"),
        ("copy", "a, b, 100", "c=0..400", 2, "no argument points into `c`"),
        ("copy", "a, b, 100", "a=4..400", 2, "not an extent"),
    ] {
        let launch = format!("arguments = '{arguments}', extents = '{extents}'");
        folder.write("r.toml", &format!("version = 2\n{}", entry(kernel, &launch)));
        folder.expect(
            &format!("k.cu --arch sm_90 --launches r.toml --kernel {kernel}"),
            status,
            &[words],
        );
    }
}

#[test]
fn recorded_overlaps_are_checked_for_races() {
    let other = r#"extern "C" __global__ void clear(int *out, int *, int n) { out[threadIdx.x + 64 * blockIdx.x] = 0; }"#;
    let folder = Folder::new(&[("k.cu", KERNELS), ("other.cu", other)]);
    let command = |file| serde_json::json!({"directory": folder.0.path(), "file": file, "command": format!("nvcc -arch=sm_90 -c {file}")});
    folder.write("c.json", &serde_json::json!([command("k.cu"), command("other.cu")]).to_string());
    for (later, ours, earlier, theirs, is_dependent, status, words) in [
        ("copy", "a, b, 100", "copy", "b, c, 100", false, 1, "data race between kernels on `in`"),
        ("copy", "a, b, 100", "copy", "c, b, 100", false, 0, "may still be running"),
        ("copy", "a+400, b, 100", "copy", "a, b, 100", false, 0, "may still be running"),
        ("copy", "a+396, b, 100", "copy", "a, b, 100", false, 1, "writes `out[99]`"),
        ("copy", "a+400, b, 100", "copy", "a, b, ?", false, 3, "whether `earlier.n`"),
        ("copy", "a, b+508, 100", "clear", "b, 0, 0", false, 1, "in `clear`"),
        ("copy", "a, b+512, 100", "clear", "b, 0, 0", false, 0, "may still be running"),
        ("copy", "a, b, 100", "library", "b, 0, 0", false, 0, "its code is not in view"),
        ("waits", "a, b, 100", "copy", "b, c, 100", true, 0, "may still be running"),
        ("waits", "a, b, 100", "copy", "b, c, 100", false, 1, "between kernels"),
        ("copy", "a, b, 100", "copy", "b, c, 100", true, 1, "between kernels"),
        ("sum", "a, b, 1", "sum", "a, b, 1", false, 1, "between kernels on `total`"),
    ] {
        let launch =
            |arguments| format!("{{ grid = [2], block = [64], arguments = '{arguments}' }}");
        let overlap = format!(
            "[[kernel.overlap]]\nlaunch = {}\ndependent = {is_dependent}\nsymbol = '{earlier}'\nparameters = [8, 8, 4]\nearlier = {}",
            launch(ours),
            launch(theirs)
        );
        let own = entry(later, &format!("arguments = '{ours}'"));
        folder.write("r.toml", &format!("version = 2\n{own}{overlap}"));
        folder.expect(
            &format!("--project c.json --launches r.toml --kernel {later}"),
            status,
            &[words],
        );
    }
    for (kernel, unlisted, is_noted) in
        [("copy", "arrays", true), ("copy", "variables", false), ("sum", "variables", true)]
    {
        let own = entry(kernel, &format!("arguments = 'a, b, 1', unlisted = '{unlisted}'"));
        folder.write("r.toml", &format!("version = 2\n{own}"));
        let output =
            folder.expect(&format!("--project c.json --launches r.toml --kernel {kernel}"), 0, &[]);
        assert_eq!(output.text.contains("races with"), is_noted, "{}", output.text);
    }
}
