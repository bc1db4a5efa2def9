use serde_json::json;

use crate::Folder;

#[test]
fn each_file_and_architecture_is_checked_and_only_changes_are_checked_again() {
    let folder = Folder::new(&[
        (
            "src/a.cu",
            "#include <step.h>\n__global__ void a(int *p) { p[threadIdx.x / STEP] = threadIdx.x; }",
        ),
        (
            "src/b.cu",
            "__global__ void b(int *p) { p[__CUDA_ARCH__ < LAST ? threadIdx.x : 0] = threadIdx.x; }",
        ),
        ("src/broken.cu", "__global__ void c( {"),
        ("late/step.h", "#define STEP 1"),
        ("build/flags.rsp", "-DLAST=900"),
    ]);
    let command = |file: &str, flags: &str| {
        let command = format!("nvcc {flags} -c ../src/{file}");
        json!({"directory": folder.0.path().join("build"), "file": format!("../src/{file}"), "command": command})
    };
    let mut commands = vec![
        command("a.cu", "-I../early -I ../late"),
        command(
            "b.cu",
            "--options-file flags.rsp -gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90",
        ),
        command("main.cpp", ""),
        command("broken.cu", ""),
    ];
    folder.write("db.json", &json!(commands).to_string());
    let words = [
        "a: holds (sm_80)",
        "b: holds (sm_80)",
        "b: violated (sm_90)",
        "broken.cu",
        "4 compilations (1 failed), 3 checks (0 from",
    ];
    folder.expect("--project db.json", 2, &words);
    commands.pop();
    folder.write("db.json", &json!(commands).to_string());
    folder.write("warpcheck.toml", "project = 'db.json'");
    folder.expect("", 1, &["(3 from the cache)", "data race on `p`", "1        1  violated"]);

    // Whatever a result depends on must be noticed: a header, one that hides it, flags and rules.
    folder.write("late/step.h", "#define STEP 2");
    folder.expect("", 1, &["a: violated", "(2 from the cache)"]);
    folder.write("early/step.h", "#define STEP 1");
    folder.expect("", 1, &["a: holds", "(3 from the cache)"]);
    folder.write("early/step.h", "#define STEP 1\n__global__ void more(int *p) {}");
    folder.expect("src/a.cu --project db.json", 0, &["more: holds", "2 checks (1 from the cache)"]);
    std::fs::remove_file(folder.0.path().join("early/step.h")).unwrap();
    folder.expect("", 1, &["a: violated"]);
    folder.write("late/step.h", "#define STEP 1");
    folder.write("warpcheck.toml", "project = 'db.json'\nkernels.b.block = 1");
    folder.expect("", 0, &["(1 from the cache)"]);
    folder.write("warpcheck.toml", "project = 'db.json'");
    folder.write("build/flags.rsp", "-DLAST=800");
    folder.expect("--arch sm_80 --json", 1, &["\"name\":\"b\"", "2 checks ("]);
    folder.expect("--arch sm_80 --assume n>0", 2, &["unknown parameter `n`"]);
    folder.expect("--project db.json src/a.cu", 0, &["1 checks (1 from the cache)"]);
    folder.expect("--project src/a.cu", 2, &["not a compilation database"]);
}
