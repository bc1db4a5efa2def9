//! Launches that are read from host code.

use crate::Folder;

const SMALL: &str = "__global__ void small(float *a) { a[threadIdx.x % 64] += 1; }\n";

/// Checks that each kernel's name starts with its worst verdict. Returns the report.
fn verdicts_are_in_names(source: &str, least: usize) -> verify::FileReport {
    let folder = Folder::new(&[("k.cu", source)]);
    let output = folder.expect("k.cu --arch sm_90 --json", 1, &[]);
    let report: verify::FileReport = serde_json::from_str(&output.stdout).unwrap();
    let mut worst = std::collections::BTreeMap::new();
    for kernel in &report.kernels {
        let verdict = worst.entry(&*kernel.name).or_insert(kernel.verdict);
        *verdict = kernel.verdict.max(*verdict);
    }
    assert!(worst.len() > least);
    worst.retain(|name, verdict| match name.split('_').next().unwrap() {
        "open" => verdict.to_string() == "holds",
        "unchecked" => verdict.to_string() != "holds",
        wanted => verdict.to_string() != wanted,
    });
    assert!(worst.is_empty(), "{worst:#?}");
    report
}

#[test]
fn each_kernel_gets_the_verdict_in_its_name() {
    verdicts_are_in_names(include_str!("host/library.cu"), 50);
}

#[test]
fn conventions_about_sizes_and_strides_hide_no_fault() {
    verdicts_are_in_names(include_str!("host/strides.cu"), 12);
}

#[test]
fn kernels_race_unless_streams_events_or_waits_order_them() {
    let report = verdicts_are_in_names(include_str!("host/streams.cu"), 37);
    let is_left = |name: &str| {
        let own = report.kernels.iter().filter(|kernel| kernel.name == name);
        own.flat_map(|kernel| &kernel.not_checked).any(|text| text.starts_with("races with"))
    };
    for kernel in &report.kernels {
        assert_eq!(is_left(&kernel.name), kernel.name.starts_with("unchecked"), "{}", kernel.name);
        let kinds =
            kernel.findings.iter().filter(|finding| finding.confirmed).map(|finding| finding.kind);
        assert!(
            kinds.into_iter().all(|kind| kind == verify::FindingKind::KernelRace),
            "{kernel:?}"
        );
    }
}

#[test]
fn kernels_of_two_files_race_and_the_cache_sees_an_edit_of_either() {
    let first = |index: &str| {
        format!(
            "__global__ void fill(float *a) {{ a[{index}] = 1; }}
            void start(float *a, cudaStream_t s) {{ fill<<<1, 64, 0, s>>>(a); }}"
        )
    };
    let main = format!(
        "{SMALL}void start(float *, cudaStream_t);
        int main() {{ float *a; cudaMalloc(&a, 512); cudaStream_t s, t; cudaStreamCreate(&s);
            cudaStreamCreate(&t); start(a, s); small<<<1, 64, 0, t>>>(a); }}"
    );
    let folder = Folder::new(&[("k.cu", &first("threadIdx.x + 64")), ("main.cu", &main)]);
    folder.expect("k.cu main.cu", 0, &["`fill` at k.cu:2, which may still be running"]);
    folder.write("k.cu", &first("threadIdx.x + 63"));
    let words = [
        "data race between kernels on `a`",
        "in `fill`, thread 0 of block 0",
        "in `small`, thread 63",
    ];
    folder.expect("k.cu main.cu", 1, &words);
    folder.expect("k.cu main.cu --block 64 --grid 1", 1, &words);
    folder.expect("k.cu main.cu --check global", 0, &["not checked: shared, kernels"]);
}

#[test]
fn main_gives_the_sizes_from_another_file() {
    let shared =
        "inline int &threads() { static int count = 64; return count; }\nvoid run(float *, int);\n";
    let library = format!(
        "#include \"run.h\"\n{SMALL}void run(float *a, int blocks) {{ small<<<blocks, threads()>>>(a); }}"
    );
    let main = |body: &str| format!("#include \"run.h\"\nint main() {{ {body} }}");
    let folder = Folder::new(&[("run.h", shared), ("k.cu", &library)]);
    folder.write("main.cpp", &main("run(new float[64], 1);"));
    folder.expect("k.cu main.cpp", 0, &["k.cu:3", "gridDim is (1, 1, 1)"]);
    folder.write("main.cpp", &main("threads() = 128; run(new float[64], 1);"));
    folder.expect("k.cu main.cpp", 1, &["blockDim = 128", "the launch is at k.cu:3"]);
}

#[test]
fn a_launch_that_cannot_be_read_may_have_any_size() {
    let unreadable = "#ifdef __clang__\n#error only for g++\n#endif\n";
    let launch = "void run(float *a) { small<<<1, 64>>>(a); }";
    let folder = Folder::new(&[("k.cu", &format!("{SMALL}{unreadable}{launch}"))]);
    folder.expect("k.cu", 3, &["could not be read", "k.cu:3"]);
    let kernel = "__global__ void small(float *a) { a[threadIdx.x] += 1; }";
    folder.write("k.cu", kernel);
    folder.write("run.cu", &format!("__global__ void small(float *);\n{unreadable}{launch}"));
    folder.expect("k.cu run.cu", 3, &["k.cu: small: unknown", "could not be read"]);
}

#[test]
fn a_launch_that_cuda_refuses_is_a_finding() {
    let source = format!("{SMALL}void run(float *a) {{ small<<<dim3(1, 70000), 64>>>(a); }}");
    Folder::new(&[("k.cu", &source)]).expect("k.cu", 1, &["CUDA refuses", "gridDim.y is 70000"]);
}

#[test]
fn an_instance_that_main_never_launches_is_said_to_be_so() {
    let source = "template <int size> __global__ void k(float *a) { a[threadIdx.x % size] += 1; }
        void run(int n) { if (n > 8) k<64><<<1, 64>>>(new float[64]); else k<8><<<1, 64>>>(new float[64]); }";
    let folder =
        Folder::new(&[("k.cu", source), ("main.cu", "void run(int); int main() { run(9); }")]);
    folder.expect("k.cu main.cu", 0, &["never launches this instance"]);
    folder.expect("k.cu", 1, &["k<8>: violated"]);
}
