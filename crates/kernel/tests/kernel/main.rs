#[path = "../support/mod.rs"]
mod support;

mod files;
mod instructions;
mod manual;

use kernel::interpret::{Fill, Launch, Machine, Memory, Outcome, Schedule};
use kernel::{Entry, Kernel, Op, Program, Space};
use rand::prelude::*;
use report::Source;

/// The first words of the array `out` after one warp has run.
fn run(kernel: &Kernel, count: usize, schedule: Schedule) -> Vec<i32> {
    let mut machine = Machine::new(
        kernel,
        Launch::new([1; 3], [32, 1, 1]),
        support::arguments(kernel, -7),
        Memory::new(Fill::Zeros),
    );
    machine.schedule = schedule;
    assert_eq!(machine.run(&mut ()), Outcome::Finished);
    let changes = machine.memory.changes(kernel);
    (0..count as i64)
        .map(|index| {
            (changes.get(&("out".into(), index / 2 * 8)).unwrap_or(&0) >> (index % 2 * 32)) as i32
        })
        .collect()
}

#[test]
fn compilers_keep_the_accesses_that_optimisers_drop() {
    let probes = [
        ("int x = a[n + 1]; a[n] = 1;", 1, 1),
        ("a[0] = a[0];", 1, 1),
        ("a[n] = a[n + 1] * 0;", 1, 1),
        ("a[0] = 1; a[0] = 2;", 0, 2),
        ("a[0] = n; a[1] = a[0];", 1, 2),
    ];
    for (extension, head) in [
        ("cu", "__global__ void k@(int *a, int n)"),
        ("cl", "kernel void k@(global int *a, int n)"),
    ] {
        let text: String = probes
            .iter()
            .enumerate()
            .map(|(index, probe)| {
                format!("{} {{ {} }}\n", head.replace('@', &index.to_string()), probe.0)
            })
            .collect();
        for (kernel, (probe, loads, stores)) in
            support::lift(&support::compile(extension, &text)).iter().zip(probes)
        {
            let count = |writes| {
                kernel
                    .insts
                    .iter()
                    .filter(|inst| inst.op.access().is_some() && inst.op.writes() == writes)
                    .count()
            };
            assert_eq!((count(false), count(true)), (loads, stores), "{extension}: {probe}");
        }
    }
}

const CUDA: &str = "
    struct Pair { short a; int b; };
    __device__ int twice(int x) { return 2 * x; }
    __device__ int thrice(int x) { return 3 * x; }
    __global__ void k(int *out, int n) {
        __shared__ int tile[4][8];
        int t = threadIdx.x, own[3] = {4, 5, 6};
        Pair pair = {(short)n, t}, copy = pair;
        tile[t / 8][t % 8] = t;
        __syncthreads();
        int below = __shfl_down_sync(~0u, t, 3), odd = __popc(__ballot_sync(~0u, t & 1));
        atomicAdd(out, t);
        if (t != 5) return;
        int results[] = {tile[3][t], below, odd, own[t % 3], copy.a * copy.b, n / 2, n % 4, n >> 1, __mul24(n, t),
            (t > 2 ? twice : thrice)(t), (int)(sqrtf(t + 11) * 1.5f), __umulhi(n, 16)};
        for (int i = 0; i < 12; i++) out[i + 1] = results[i];
    }";

#[test]
fn cuda_runs_as_written_under_any_schedule() {
    let kernel = &support::lift(&support::compile("cu", CUDA))[0];
    for schedule in [Schedule::InOrder, Schedule::Random(3), Schedule::Lockstep(32)] {
        assert_eq!(run(kernel, 13, schedule), [496, 29, 8, 16, 6, -35, -3, -3, -4, -35, 10, 6, 15]);
    }
    let tile = kernel.regions.iter().find(|region| region.space == Space::Shared).unwrap();
    assert_eq!(tile.describe(4 * 29), "tile[3][5]");
    assert!(kernel.regions.iter().all(|region| region.name != "copy"), "{kernel}");
}

#[test]
fn opencl_built_ins_have_their_meaning() {
    let text = "kernel void k(global int *out, int n) {
        atomic_max(out + 8, get_global_id(0));
        if (get_local_id(0)) return;
        vstore4(select(clamp((int4)(n, 1, 9, 4), 0, 5), (int4)n, (int4)(0, 0, 0, -1)), 0, out);
        vstore4((int4)(convert_uchar_sat(n), rotate(3u, 31u) >> 28, dot((float2)(2, 3), (float2)(4, 5)), clz((uchar)3)), 1, out);
    }";
    assert_eq!(
        run(&support::lift(&support::compile("cl", text))[0], 9, Schedule::InOrder),
        [0, 1, 5, -7, 0, 8, 23, 6, 31]
    );
}

#[test]
fn a_file_is_read_whatever_its_name_and_encoding() {
    let folder = tempfile::Builder::new().prefix("$HOME `true`").tempdir().unwrap();
    let (file, text) = (
        folder.path().join("a \"b\", $(c).cu"),
        "\u{feff}#include \"one.h\"\r\n__global__ void k(int *out) { *out = ONE; }",
    );
    std::fs::write(folder.path().join("one.h"), "#define ONE 1").unwrap();
    std::fs::write(&file, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>())
        .unwrap();
    let ptx =
        kernel::compile::Compiler::default().ptx(&file).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(run(&support::lift(&ptx)[0], 1, Schedule::InOrder), [1]);
}

#[test]
fn old_cuda_still_compiles() {
    let text = "texture<float, 2> image; __global__ void k(float *a) { a[0] = __shfl(tex2D(image, 1, 2), 0); }";
    let kernel = &support::lift(&support::compile("cu", text))[0];
    assert!(kernel.insts.iter().all(|inst| !matches!(inst.op, Op::Opaque(_))), "{kernel}");
}

#[test]
fn printed_ptx_parses_to_the_same_text() {
    let source = support::compile("cu", CUDA);
    let printed = Source::new("printed", ptx::parse(&source).unwrap().to_string());
    assert_eq!(ptx::parse(&printed).unwrap().to_string(), printed.text());
    let shown = |source| support::lift(source)[0].to_string();
    assert_eq!(shown(&source), shown(&printed));
}

#[test]
fn malformed_ptx_points_at_the_fault() {
    let source = Source::new(
        "bad.ptx",
        ".version 8.0\n.address_size 64\n.entry k() {\n  add.s32 %r1 %r2;\n}",
    );
    assert!(Program::new(&source).err().unwrap().to_string().contains("bad.ptx:4:15"));
}

#[test]
fn damaged_ptx_is_refused_or_lifted() {
    let source = support::compile("cu", CUDA);
    let words: Vec<&str> = source.text().split_inclusive([' ', '\t', ',', '\n', '.']).collect();
    let odd = [
        "{",
        "}",
        "-1",
        "99999999999",
        "[",
        "b128 ",
        "pred ",
        "\"",
        "é",
        "(",
        "0 ",
        "_",
        "|",
        "@",
        "u8 ",
        "v4.",
    ];
    for seed in support::seeds() {
        let mut rng = StdRng::seed_from_u64(seed);
        for _ in 0..1000 {
            let mut damaged = words.clone();
            for _ in 0..rng.random_range(1..3) {
                let at = rng.random_range(0..damaged.len());
                damaged[at] =
                    if rng.random() { words.choose(&mut rng) } else { odd.choose(&mut rng) }
                        .unwrap();
            }
            let source = Source::new("damaged", damaged.concat());
            if let Ok(program) = Program::new(&source) {
                for entry in program.entries("damaged", None).unwrap_or_default() {
                    program.lift(&entry).validate().unwrap();
                }
            }
        }
    }
}

#[test]
fn a_template_is_named_without_casts() {
    let entry = Entry { name: "sum<(unsigned int)128, true>".into(), symbol: "_Z3sum".into() };
    assert!(entry.answers_to("sum<128, true>") && entry.answers_to(&entry.name));
    assert!(!entry.answers_to("sum<64, true>"));
}
