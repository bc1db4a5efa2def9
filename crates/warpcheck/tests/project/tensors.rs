//! Indices into tensors of any shape.

use crate::Folder;

const KERNELS: &str = "
__global__ void unravel(char *out, long n, long a, long b, long sa, long sb, long sc) {
    long i = (long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    long z = i / (a * b), y = (i - z * a * b) / a, x = i - z * a * b - y * a;
    *(float *)(out + x * sa + y * sb + z * sc) = i;
}
__global__ void permute(float *out, int n, int c, int h, int w) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n * c * h * w) return;
    int x = i % w, y = i / w % h, k = i / (w * h) % c, b = i / (w * h * c);
    out[((b * h + y) * w + x) * c + k] = i;
}
__global__ void planes(float *out, int columns, int rows, int planes, int pitch, int plane) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y, z = blockIdx.z;
    if (x < columns && y < rows && z < planes) out[x + y * pitch + (long)z * plane] = x + y + z;
}";

#[test]
fn strides_that_clear_their_rows_are_proved_and_shorter_ones_are_not() {
    let folder = Folder::compiled(KERNELS);
    let check = |kernel: &str, assumption: &str, status| {
        let flags = format!("--kernel {kernel} --assume {}", assumption.replace(' ', ""));
        folder.expect(
            &format!("k.ptx --block 64 --strict --check shared,global,barriers {flags}"),
            status,
            &[],
        );
    };
    let sizes = "a > 0 && b > 0 && a * b < 1 << 30 && sc < 1 << 30";
    check("unravel", &format!("{sizes} && sa >= 4 && sb >= a * sa && sc >= b * sb"), 0);
    let small = "a == 3 && b == 5 && n == 60 && sc < 99";
    check("unravel", &format!("{small} && sa >= 3 && sb >= a * sa && sc >= b * sb"), 1);
    check("permute", "n > 0 && c > 0 && h > 0 && w > 0 && n * c * h * w < 1 << 31", 0);
    let sizes = "columns > 0 && rows > 0 && plane < 1 << 30";
    check("planes", &format!("{sizes} && pitch >= columns && plane >= rows * pitch"), 0);
    folder.expect(
        "k.ptx --block 64 --kernel planes",
        0,
        &["pitch >= columns", "plane >= rows * pitch"],
    );
    check("planes", &format!("{sizes} && pitch >= columns && plane >= rows * pitch - 1"), 1);
    check("planes", &format!("{sizes} && pitch >= columns - 1 && plane >= rows * pitch"), 1);
}
