//! Seeded random kernels, in CUDA or OpenCL. About half have no race.

use rand::prelude::*;

const CUDA: &str = "#define KERNEL extern \"C\" __global__ void\n#define GLOBAL\n#define SHARED __shared__\n#define POINTER int\n#define BYTE char\n\
    #define T ((int)(threadIdx.y * blockDim.x + threadIdx.x))\n#define X ((int)threadIdx.x)\n#define Y ((int)threadIdx.y)\n\
    #define B ((int)blockIdx.x)\n#define N ((int)(blockDim.x * blockDim.y))\n#define G ((int)gridDim.x)\n\
    #define SYNC __syncthreads()\n#define ADD atomicAdd\n";
const OPENCL: &str = "#define KERNEL kernel void\n#define GLOBAL global\n#define SHARED local\n#define POINTER local int\n#define BYTE local char\n\
    #define T ((int)(get_local_id(1) * get_local_size(0) + get_local_id(0)))\n#define X ((int)get_local_id(0))\n\
    #define Y ((int)get_local_id(1))\n#define B ((int)get_group_id(0))\n\
    #define N ((int)(get_local_size(0) * get_local_size(1)))\n#define G ((int)get_num_groups(0))\n\
    #define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)\n#define ADD atomic_add\n";

/// A file's text, and that of each kernel in it. Kernel `i` is named `k{i}`.
pub fn file(extension: &str, seed: u64, count: usize) -> (String, Vec<String>) {
    let mut writer = Writer { rng: StdRng::seed_from_u64(seed), cuda: extension == "cu", loops: 0 };
    let kernel = |index| {
        let body = writer.block(0, 6);
        format!(
            "KERNEL k{index}(GLOBAL int *a, GLOBAL const int *in, int n) {{\n\
             SHARED int s[4096], t[4096]; int own[4] = {{0, 1, 2, 3}}; int u = 0, v = 1, i = 0, j = 0; unsigned w = T;\n\
             POINTER *p = s, *q = t, *r;\n\
             {body}a[1000000 + B * N + T] = u + v + w;\n}}\n"
        )
    };
    let kernels: Vec<String> = (0..count).map(kernel).collect();
    (format!("{}{}", if extension == "cu" { CUDA } else { OPENCL }, kernels.concat()), kernels)
}

struct Writer {
    rng: StdRng,
    cuda: bool,
    loops: usize,
}

impl Writer {
    /// One of some templates, with each `#` a small number.
    fn pick(&mut self, templates: &[&str]) -> String {
        let template = templates.choose(&mut self.rng).unwrap();
        template
            .chars()
            .map(|c| if c == '#' { self.rng.random_range('1'..='4') } else { c })
            .collect()
    }

    fn value(&mut self, depth: u32) -> String {
        if depth == 0 || self.rng.random_bool(0.4) {
            return self.pick(&[
                "T",
                "X",
                "Y",
                "B",
                "N",
                "n",
                "u",
                "v",
                "w",
                "i",
                "j",
                "#",
                "#",
                "in[#]",
                "in[T]",
                "own[i & 3]",
            ]);
        }
        let forms = [
            "(@ + $)",
            "(@ - $)",
            "(@ * #)",
            "(@ * $)",
            "(@ / #)",
            "(@ % #)",
            "(@ & $)",
            "(@ ^ #)",
            "(@ | $)",
            "(@ >> #)",
            "(@ << 30)",
            "(@ << (i & 3))",
            "(@ < $ ? u : v)",
            "((short)@)",
            "((unsigned char)@)",
            "((int)((unsigned)@ >> 2#))",
        ];
        let form = self.pick(&forms);
        form.replace('@', &self.value(depth - 1)).replace('$', &self.value(depth - 1))
    }

    fn element(&mut self, atomic: bool) -> String {
        let index = match self.rng.random_range(0..20) {
            0 => format!("{} & 63", self.value(2)),
            1..5 => self.pick(&[
                "T + #",
                "(T + #) % N",
                "T ^ #",
                "N - 1 - T",
                "2 * T + 1",
                "T / 2",
                "0",
                "i",
                "T + i",
                "w",
                "T + u",
                "T * v",
                "T + N * (i & 1)",
            ]),
            5..9 => self.pick(&["T + i * N", "T + j * N", "T + # * N"]),
            _ => "T".to_owned(),
        };
        match self.rng.random_range(0..15) {
            0 => format!("a[{index}]"),
            1..4 => format!("a[B * 4096 + ({index})]"),
            4 => format!("(i & 1 ? s : t)[{index}]"),
            5..7 => format!("t[{index}]"),
            7 | 8 => format!("{}[{index}]", self.pick(&["p", "q"])),
            9 if !atomic => format!(
                "((BYTE *)s)[{} * ({index}) + {}]",
                self.pick(&["4", "4", "#"]),
                self.pick(&["0", "#"])
            ),
            _ => format!("s[{index}]"),
        }
    }

    fn condition(&mut self) -> String {
        let usual = [
            "T < #",
            "T == 0",
            "n > #",
            "B == 0",
            "i < #",
            "T % 2 == 0",
            "u < v",
            "Y == 0",
            "T < n && n < 3#",
            "i == # || T > #",
            "T < 32",
            "w < N",
        ];
        if self.rng.random_bool(0.8) {
            self.pick(&usual)
        } else {
            format!("{} < {}", self.value(2), self.value(1))
        }
    }

    fn block(&mut self, depth: u32, most: u32) -> String {
        (0..self.rng.random_range(1..=most)).map(|_| self.statement(depth) + "\n").collect()
    }

    fn statement(&mut self, depth: u32) -> String {
        match self.rng.random_range(0..if depth < 3 { 26 } else { 19 }) {
            0..4 => format!("{} = {};", self.element(false), self.value(1)),
            4..7 => format!("{} = {};", self.pick(&["u", "v", "w"]), self.element(false)),
            7..9 => format!("{} = {};", self.pick(&["u", "v", "w", "own[u & 3]"]), self.value(2)),
            9..11 => self.pick(&[
                "u += #;",
                "w += N;",
                "v *= 2;",
                "u = 1 - u;",
                "w -= N;",
                "u += v;",
                "v >>= 1;",
                "r = p; p = q; q = r;",
                "p += N;",
                "q = u & 1 ? p : t;",
                "u = (u + 1) % 3;",
                "w = w * 2 + 1;",
            ]),
            11..15 => "SYNC;".to_owned(),
            15 if self.rng.random_bool(0.5) => format!("u = ADD(&{}, 1);", self.element(true)),
            15 => "SYNC; if (T == 0) t[4000] = u; SYNC; v = t[4000];".to_owned(),
            16 if self.cuda => self.pick(&[
                "__syncwarp();",
                "__syncwarp();",
                "w = __shfl_xor_sync(~0u, w, #);",
                "u = __shfl_sync(~0u, u, #);",
                "v = __any_sync(~0u, T < #);",
                "v = __syncthreads_or(T == n);",
            ]),
            16 => self.pick(&["barrier(CLK_LOCAL_MEM_FENCE);", "barrier(CLK_GLOBAL_MEM_FENCE);"]),
            17 | 18 if self.loops > 0 => format!(
                "if ({}) {}",
                self.condition(),
                self.pick(&["break;", "continue;", "break;", "return;"])
            ),
            17 | 18 => format!("{} += 1;", self.element(false)),
            19..21 => format!("if ({}) {{\n{}}}", self.condition(), self.block(depth + 1, 3)),
            21 => format!(
                "if ({}) {{\n{}}} else {{\n{}}}",
                self.condition(),
                self.block(depth + 1, 2),
                self.block(depth + 1, 2)
            ),
            _ if self.loops == 2 => "SYNC;".to_owned(),
            22 => {
                let counter = ["i", "j"][self.loops];
                self.loops += 1;
                let (first, second) = (self.block(depth + 1, 2), self.block(depth + 1, 2));
                self.loops -= 1;
                let shapes = [
                    "@ = 0; do {\n<>} while (++@ < n);",
                    "@ = 0; while (1) {\n<if (++@ > n) break;\n>}",
                    "for (@ = 0; @ < n; @++) switch (@ % 3) { case 0:\n<break; case 1:\n>}",
                ];
                let shape = self
                    .pick(&shapes)
                    .replace("\n<", "\nFIRST")
                    .replace(">}", "SECOND}")
                    .replace('@', counter);
                shape.replace("FIRST", &first).replace("SECOND", &second)
            }
            _ => {
                let heads = [
                    "@ = 0; @ < #; @++",
                    "@ = 0; @ < n; @++",
                    "@ = 0; @ < n; @++",
                    "@ = T; @ < n; @ += N",
                    "@ = N / 2; @ > 0; @ /= 2",
                    "@ = 1; @ < N; @ *= 2",
                    "@ = n; @ > 0; @ -= #",
                    "@ = 0; @ < T % 3; @++",
                    "@ = 0; @ < (u & 3); @++",
                    "@ = B; @ < 5; @ += G",
                ];
                let head = self.pick(&heads).replace('@', ["i", "j"][self.loops]);
                self.loops += 1;
                let body = self.block(depth + 1, 4);
                self.loops -= 1;
                format!("for ({head}) {{\n{body}}}")
            }
        }
    }
}
