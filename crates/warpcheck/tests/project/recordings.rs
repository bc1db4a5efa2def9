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
