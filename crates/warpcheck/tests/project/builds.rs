//! What is checked is the code that is built.

use serde_json::json;

use crate::Folder;

/// Checks a file as a database's only CUDA command builds it.
fn project(source: &str, command: &str) -> Folder {
    let folder =
        Folder::new(&[("k.cpp", source), ("own dir/q.h", "#define QUOTED"), ("x.rsp", "-x cu")]);
    let entry =
        |file, command| json!({"directory": folder.0.path(), "file": file, "command": command});
    let entries = json!([entry("k.cpp", command), entry("main.cpp", "g++ -c main.cpp")]);
    folder.write("db.json", &entries.to_string());
    folder
}

#[test]
fn the_source_sees_the_flags_of_its_build_and_no_others() {
    let source = "#include \"q.h\"
        #if !defined __CUDACC_RDC__ || defined __CUDACC_DEBUG__ || !defined __CHAR_UNSIGNED__
        #error
        #elif __cplusplus != 202002L || defined __CUDA_ARCH__ && __CUDA_ARCH__ != 700
        #error
        #endif
        __global__ void k(int *a) { a[0] = threadIdx.x; }";
    let command = "nvcc --options-file x.rsp -dc -ccbin g++ -Xcompiler=-funsigned-char,-Wall \
        -iquote 'own dir' -std=gnu++20 -stdlib=libc++ -gencode arch=compute_70,code=sm_70 -c k.cpp";
    let words = ["k: violated (sm_70", "not CUDA: 1"];
    project(source, command).expect("--project db.json --block 8 --grid 1", 1, &words);
}

#[test]
fn each_variant_that_a_file_selects_is_checked() {
    let header = "#define HOPPER 900\n#define ARCH __CUDA_ARCH__";
    let source = "#include \"arch.h\"
        __global__ void same(int *a) { a[threadIdx.x] = 1; }
        __global__ void newer(int *a) {
        #if ARCH >= HOPPER
            a[0] = threadIdx.x;
        #endif
        }";
    let folder = Folder::new(&[("k.cu", source), ("arch.h", header)]);
    let text = folder.expect("k.cu --block 8 --grid 1", 1, &["newer: violated (sm_90"]).text;
    assert_eq!([": same: ", ": newer: "].map(|name| text.matches(name).count()), [1, 1], "{text}");
    folder.expect("k.cu --block 8 --grid 1 --arch sm_80", 3, &["same: holds", "empty on this"]);
}

#[test]
fn annotations_leave_the_standard_library_alone() {
    let source = "#include <ostream>\n#include <unordered_map>
        __global__ void k(int *a, int n) { __requires(__ite(n > 0, n, 0) == 1); a[threadIdx.x * n] = n + threadIdx.x; }";
    let plain = "bool is_batch_invariant(int __read(int)) { return 0; } __global__ void k() {}";
    Folder::new(&[("k.cu", source), ("plain.cu", plain)]).expect(
        "k.cu plain.cu --block 8 --grid 1",
        0,
        &[],
    );
}

#[test]
fn an_opencl_kernel_has_the_group_size_that_it_requires() {
    let source = "#define SIZE(n) __attribute__((reqd_work_group_size(n, 1, 1)))
        kernel SIZE(4 * 16) void fits(global int *a) { local int s[64]; s[get_local_id(0)] = 1; }
        kernel SIZE(65) void over(global int *a) { local int s[64]; s[get_local_id(0)] = 1; }";
    let words = ["fits: holds", "blockDim is (64, 1, 1)", "over: violated", "blockDim = 65"];
    Folder::new(&[("k.cl", source)]).expect("k.cl --grid 1", 1, &words);
}

#[test]
fn a_result_that_ran_out_of_time_is_not_kept() {
    let folder = project("__global__ void k(int *a) { a[threadIdx.x] = 1; }", "nvcc -xcu k.cpp");
    for _ in 0..2 {
        let flags = "--project db.json --block 8 --grid 1 --timeout 0.000001 --fail-on violated";
        folder.expect(flags, 0, &["(0 from the cache)"]);
    }
}
