//! A file's host code as LLVM's text, and that as PTX.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use report::{Diagnostic, Source};

use super::{Compiler, Language, failure, run};

/// Unoptimised, so that each call and each variable of the source is there, with its name and line.
const TO_LLVM: [&str; 9] = [
    "-w",
    "-O0",
    "-S",
    "-emit-llvm",
    "-gline-tables-only",
    "-fno-discard-value-names",
    "-ffp-contract=off",
    "-o",
    "-",
];

/// The flag that adds the headers which come with g++ and not with clang, such as `omp.h`.
static GCC_HEADERS: LazyLock<Option<String>> = LazyLock::new(|| {
    let mut command = Command::new(toolchain::GXX.find().ok()?);
    command.arg("-print-file-name=include");
    Some(format!("-Xcompiler=-idirafter{}", run(command).ok()?.trim()))
});

/// The host's half of a file.
pub struct HostCode {
    /// Its source, as plain C++.
    pub preprocessed: String,
    /// The module that clang makes of that.
    pub llvm: String,
}

/// What host code is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    /// Its launches, and the device's variables that it writes.
    Launches,
    /// Only those variables.
    Variables,
}

impl Interest {
    /// Whether a source may have any of it, and so is worth compiling.
    pub fn is_in(self, text: &str) -> bool {
        let launches = [
            "<<<",
            "<< <",
            "< < <",
            "Launch",
            "launch(",
            "launch<",
            "launch_kernel",
            "::device::",
            "KernelNode",
            "cub::Device",
            "thrust::",
        ];
        let has = |marks: &[&str]| marks.iter().any(|mark| text.contains(mark));
        has(&["Symbol", "__managed__", "cudaStream", "StreamSerialization"])
            || self == Interest::Launches && has(&launches)
    }
}

impl Compiler {
    /// The text of a file and of its own headers.
    pub fn own_text(&self, path: &Path) -> String {
        let files = self.job(path).map(|job| job.own_files()).unwrap_or_default();
        files.into_iter().map(|(_, text)| text + "\n").collect()
    }

    /// The host code of a CUDA, C or C++ file. nvcc's own front end takes out all that is CUDA.
    pub fn host_code(&self, path: &Path) -> Result<HostCode, Diagnostic> {
        let (clang, job) = (toolchain::CLANG.find().map_err(failure)?, self.job(path)?);
        let mut dialect = "c++-cpp-output";
        let preprocessed = if self.language(path)? == Language::Cuda {
            // clang cannot read what g++'s preprocessor makes of the system's headers.
            let mut compiler = self.clone();
            compiler.flags.extend(["-ccbin".to_owned(), clang.display().to_string()]);
            let mut mode = vec!["-cuda", "-allow-unsupported-compiler", "--fdevice-syntax-only"];
            mode.extend(GCC_HEADERS.as_deref());
            let text = compiler.cuda(path, Source::read(path)?.text(), &mode)?;
            String::from_utf8_lossy(&text).into_owned()
        } else {
            let mut command = job.clang(false)?;
            if let Some(toolkit) = toolchain::cuda_toolkit() {
                command.arg("-isystem").arg(toolkit.join("include"));
                command.arg("-isystem").arg(toolkit.join("include/cccl"));
            }
            if path.extension().is_some_and(|extension| extension == "c") {
                dialect = "cpp-output";
            }
            command.args(GCC_HEADERS.as_deref().and_then(|flag| flag.strip_prefix("-Xcompiler=")));
            command.arg("-E").arg(&job.file);
            run(command)?
        };
        let mut command = Command::new(&clang);
        command.current_dir(&job.folder).args(["-x", dialect]).args(TO_LLVM);
        command.args(job.flags.host_switches().filter(|flag| *flag != "-fopenmp"));
        command.args(job.flags.standard().map(|standard| format!("-std={standard}")));
        let llvm = run_on(command, &preprocessed)?;
        Ok(HostCode { preprocessed, llvm })
    }
}

/// Compiles a module of LLVM that has no target yet, instruction by instruction.
pub fn llvm_to_ptx(module: &str) -> Result<String, Diagnostic> {
    let mut command = Command::new(toolchain::CLANG.find().map_err(failure)?);
    command.args(["-x", "ir", "--target=nvptx64-nvidia-cuda", "-march=sm_80", "-w", "-O0", "-S"]);
    command.args(["-Xclang", "-target-feature", "-Xclang", "+ptx80"]);
    command.args(["-mllvm", "-combiner-disabled", "-o", "-"]);
    run_on(command, module)
}

fn run_on(mut command: Command, input: &str) -> Result<String, Diagnostic> {
    let file = tempfile::NamedTempFile::with_prefix("warpcheck-").map_err(failure)?;
    std::fs::write(&file, input).map_err(failure)?;
    command.arg(file.path());
    run(command)
}
