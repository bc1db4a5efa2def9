use crate::Folder;

const KERNELS: &str = "
struct Shape { int rows, pitch; };
template <int size, typename T> __global__ void reverse(T *a) {
    __shared__ T s[size];
    s[threadIdx.x] = a[threadIdx.x];
    __syncthreads();
    a[threadIdx.x] = s[size - 1 - threadIdx.x];
}
template __global__ void reverse<32, int>(int *);
template __global__ void reverse<128, float>(float *);
__global__ void pitched(float *a, Shape shape) { a[blockIdx.x * shape.pitch + threadIdx.x] = blockIdx.x; }";

#[test]
fn rules_describe_launches() {
    let folder = Folder::compiled(KERNELS);
    folder.write(
        "warpcheck.toml",
        "\u{feff}[kernels]\r\n\"*\" = { block = 64, args = { \"*.pitch\" = 1, \"shape.rows\" = 64 } }\r\n\
         \"rev*\" = { block = \"size\" }\r\n\
         [kernels.pitched]\r\ngrid = 100\r\nlaunches = [\r\n\
         { args.shape.pitch = \"shape.rows\" },\r\n{ block = 128, args.shape.pitch = 127 },\r\n]\r\n",
    );
    let words = [
        "reverse<32, int>: holds",
        "blockDim is (128, 1, 1)",
        "pitched: holds (this PTX, sm_80, warpcheck.toml:7)",
        "pitched: violated (this PTX, sm_80, warpcheck.toml:8)",
        "shape.pitch = 127",
    ];
    folder.expect("k.ptx", 1, &words);
    folder.expect("k.ptx --arg shape.pitch=128", 0, &[]);
    folder.write("warpcheck.toml", "[kernels.reverse]\nlaunches = [{ when = 'size < 64', block = 32 }, { when = 'size > 64', block = 129 }]");
    folder.expect(
        "k.ptx --kernel reverse --strict",
        1,
        &["<32, int>: holds", "<128, float>: violated"],
    );

    for (text, line, words) in [
        ("[kernels.pitched]\n\nblok = 4", 3, "unknown key `blok`"),
        ("kernel = 1", 1, "unknown key `kernel`"),
        ("[kernels.pitched]\nblock = 0", 2, "positive number"),
        ("[kernels.pitched]\nblock = ", 2, "error"),
        ("\n[kernels.'pitched|revers']", 2, "`revers` matches no kernel"),
        (
            "[kernels.'*']\nassume = [\n'shape.rows > 0',\n'shape.cols > 0']",
            4,
            "unknown parameter `shape.cols`",
        ),
        ("[kernels.reverse]\nargs.n = 4", 2, "unknown parameter `n`"),
        ("[kernels.reverse]\nblock = 'siz'", 2, "unknown parameter `siz`"),
        ("[kernels.reverse]\nwhen = 'size == 1'", 2, "true of no kernel"),
        ("[kernels.pitched]\nassume = 'shape.rows >'", 2, "expected a number"),
        ("[kernels.pitched]\nalias = 'a=b'", 2, "unknown pointer `b`"),
        ("[kernels.pitched]\nblock = 32\nassume = 'blockDim.x > 32'", 3, "contradict"),
    ] {
        folder.write("warpcheck.toml", text);
        folder.expect("k.ptx --timeout 0.05", 2, &[words, &format!("warpcheck.toml:{line}:")]);
    }

    folder.write("warpcheck.toml", "# Ours.\n[kernels.reverse]\nblock = 'size'\n\n[kernels.pitched]\nassume = 'shape.pitch > 0'\n");
    folder.expect("k.ptx --suggest", 3, &["for review: 1"]);
    assert!(folder.read("warpcheck.toml").starts_with("# Ours.\n"));
    folder.expect("k.ptx", 0, &["shape.pitch > 0", "shape.pitch >= blockDim.x"]);
    std::fs::remove_file(folder.0.path().join("warpcheck.toml")).unwrap();
    folder.expect("k.ptx --kernel pitched --assume shape.pitch>0 --suggest", 3, &[]);
    folder.expect("k.ptx --kernel pitched", 0, &["shape.pitch >= blockDim.x"]);
}
