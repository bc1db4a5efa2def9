//! Sources to PTX, unoptimised, since optimisers both hide and invent races.

mod architectures;
mod database;
mod flags;
mod headers;
mod host;
mod includes;
mod opencl;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use database::{Database, Unit};
use flags::{Flags, Origin};
pub use host::{HostCode, Interest, llvm_to_ptx};
pub use includes::included;
use report::{Diagnostic, Source};

/// What a file is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Language {
    Cuda,
    OpenCl,
    Ptx,
    /// C or C++, which has only host code.
    Host,
}

/// How to compile.
#[derive(Clone, Debug, Default)]
pub struct Compiler {
    /// The language, when the file's extension should not decide.
    pub language: Option<Language>,
    /// Such as `sm_90`. Else the flags decide, else [`DEFAULT_ARCHITECTURE`].
    pub architecture: Option<String>,
    /// What takes the place of [`DEFAULT_ARCHITECTURE`], and of `native`.
    pub usual_architecture: Option<String>,
    /// Flags for the compiler.
    pub flags: Vec<String>,
    /// A compilation database that has more flags for each file.
    pub database: Option<Database>,
    /// Kernel templates to instantiate, such as `reduce<float, 256>`.
    pub instantiate: Vec<String>,
    /// Whether the source expects GPUVerify's headers.
    pub gpuverify: bool,
}

/// The architecture that sources are compiled for unless one is named.
pub const DEFAULT_ARCHITECTURE: &str = "sm_80";

/// How the names of the temporary folders that a compiler reads from start.
pub const TEMPORARY: &str = "warpcheck-include-";

/// All that decides what a file compiles to, but for the files that the compiler reads.
#[derive(Debug)]
pub struct Recipe {
    /// The folder that the compiler runs in.
    pub folder: PathBuf,
    /// The folders that the flags have it search for headers.
    pub header_folders: Vec<PathBuf>,
    /// The flags, the architecture and Warpcheck's own headers.
    pub description: String,
}

/// What the database and the user say of one file.
#[derive(Debug)]
struct Settings {
    folder: PathBuf,
    flags: Flags,
    architecture: Option<String>,
}

/// What one run of a compiler needs to know.
struct Job {
    file: PathBuf,
    folder: PathBuf,
    flags: Flags,
    architecture: String,
    headers: headers::Headers,
}

fn failure(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(cause.to_string())
}

/// Runs a compiler and returns what it printed, or its own error.
fn run(mut command: Command) -> Result<String, Diagnostic> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output =
        command.output().map_err(|cause| failure(format!("cannot run {program}: {cause}")))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let name = program.rsplit('/').next().unwrap_or_default();
    let message = without_temporary_folders(String::from_utf8_lossy(&output.stderr).trim_end());
    Err(failure(format!("{name} failed:\n{message}")))
}

/// A compiler's message that is the same in each run, and names no folder that is gone.
fn without_temporary_folders(message: &str) -> String {
    let start = std::env::temp_dir().join(TEMPORARY).display().to_string();
    let mut parts = message.split(&start);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| text + part.split_once('/').map_or(part, |rest| rest.1))
}

impl Compiler {
    /// The language of a file.
    pub fn language(&self, path: &Path) -> Result<Language, Diagnostic> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        self.language.map(Ok).unwrap_or_else(|| match &*extension {
            "cu" | "cuh" => Ok(Language::Cuda),
            "cl" | "ocl" => Ok(Language::OpenCl),
            "ptx" => Ok(Language::Ptx),
            "c" | "cc" | "cpp" | "cxx" => Ok(Language::Host),
            _ => Err(failure(format!("cannot tell the language of {}", path.display()))
                .help("name it .cu, .cl or .ptx")),
        })
    }

    /// How a file would be compiled.
    pub fn recipe(&self, path: &Path) -> Result<Recipe, Diagnostic> {
        let settings = self.settings(path)?;
        let header_folders =
            settings.flags.header_folders().map(|folder| settings.folder.join(folder)).collect();
        let all = (path, &settings, self.language, &self.instantiate, headers::FILES);
        Ok(Recipe { description: format!("{all:?}"), folder: settings.folder, header_folders })
    }

    fn job(&self, path: &Path) -> Result<Job, Diagnostic> {
        let file = std::path::absolute(path).map_err(failure)?;
        let Settings { folder, flags, architecture } = self.settings(&file)?;
        let architecture = architecture.unwrap_or(DEFAULT_ARCHITECTURE.into());
        Ok(Job { file, folder, flags, architecture, headers: headers::unpack().map_err(failure)? })
    }

    fn settings(&self, file: &Path) -> Result<Settings, Diagnostic> {
        let (folder, mut flags) = match &self.database {
            Some(database) => database.command_for(file)?,
            None => (PathBuf::from("."), Flags::default()),
        };
        let for_nvcc = self.language(file)? == Language::Cuda;
        flags.read(self.flags.clone(), Origin { folder: &folder, for_nvcc, explicit: true })?;
        let usual = self.usual_architecture.clone();
        let values = std::mem::take(&mut flags.architectures);
        let named = architectures::named(&values, usual.as_deref()).pop().or(usual);
        flags.push("-D", "__WARPCHECK__");
        if self.gpuverify {
            flags.push("-D", "__WARPCHECK_GPUVERIFY__");
        }
        Ok(Settings { folder, flags, architecture: self.architecture.clone().or(named) })
    }

    /// The PTX of a file.
    pub fn ptx(&self, path: &Path) -> Result<Source, Diagnostic> {
        let (language, source) = (self.language(path)?, Source::read(path)?);
        let ptx = match language {
            Language::Ptx => return Ok(source),
            Language::Host => {
                let error = failure(format!("{} has no device code", path.display()));
                return Err(error.help("if it is CUDA, name it .cu"));
            }
            Language::OpenCl => {
                let (mut job, scratch) = (self.job(path)?, tempfile::tempdir().map_err(failure)?);
                self.stage(&mut job, source.text(), scratch.path())?;
                job.opencl()?
            }
            Language::Cuda => {
                let ptx = self.cuda(path, source.text(), &["-ptx", "-G"])?;
                let ptx = String::from_utf8_lossy(&ptx).into_owned();
                let wanted =
                    self.settings(path)?.architecture.unwrap_or(DEFAULT_ARCHITECTURE.into());
                match architectures::stand_in(&wanted) {
                    Some(other) => {
                        ptx.replacen(&format!(".target {other}"), &format!(".target {wanted}"), 1)
                    }
                    None => ptx,
                }
            }
        };
        Ok(Source::new(format!("{} as PTX", source.name()), ptx))
    }

    /// A CUDA file's device code, preprocessed.
    fn preprocessed(&self, path: &Path) -> Result<String, Diagnostic> {
        let text = self.cuda(path, Source::read(path)?.text(), &["-E"])?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// What `nvcc -O3` makes of a CUDA file, as a cubin.
    pub fn optimised_cubin(&self, path: &Path) -> Result<Vec<u8>, Diagnostic> {
        self.cuda(path, Source::read(path)?.text(), &["-cubin", "-O3", "-U__WARPCHECK__"])
    }

    fn cuda(&self, path: &Path, text: &str, mode: &[&str]) -> Result<Vec<u8>, Diagnostic> {
        let mut job = self.job(path)?;
        let scratch = tempfile::TempDir::with_prefix(TEMPORARY).map_err(failure)?;
        self.stage(&mut job, text, scratch.path())?;
        if let Some(flag) = job.flags.for_nvcc().iter().find(|flag| flag.contains(['$', '`'])) {
            return Err(failure(format!(
                "nvcc would hand `{flag}` to a shell, which would expand it"
            )));
        }
        let output = scratch.path().join("output");
        let attempt = |preludes: &[&str]| {
            let mut command = job.cuda(mode)?;
            for prelude in preludes {
                command.arg("-include").arg(job.headers.path(prelude));
            }
            command.arg(&job.file).arg("-o").arg(&output);
            run(command)
        };
        let mut legacy = vec!["warpcheck.h", "legacy.h"];
        if self.gpuverify {
            let implied = [("curand", "random.h"), ("cooperative_groups", "groups.h")];
            legacy
                .extend(implied.iter().filter(|(word, _)| text.contains(word)).map(|pair| pair.1));
            attempt(&legacy).or_else(|first| {
                let redefines_size = first.message().contains("redeclaration of type name");
                attempt(if redefines_size {
                    &["warpcheck.h", "legacy.h", "size.h"]
                } else {
                    &["warpcheck.h"]
                })
                .map_err(|_| first)
            })?;
        } else {
            // Our headers take names that libraries may use, so a file gets them only if it must.
            let annotated = headers::is_annotated(text);
            attempt(&legacy[..annotated.into()]).or_else(|first| {
                let lacks_a_name = ["is undefined", "is not a template"]
                    .iter()
                    .any(|words| first.message().contains(words));
                if lacks_a_name { attempt(&legacy).map_err(|_| first) } else { Err(first) }
            })?;
        }
        std::fs::read(output).map_err(failure)
    }

    /// Has a copy compiled in place of a file that needs more instances, is not in UTF-8, or has a
    /// path that the shell inside nvcc would expand.
    fn stage(&self, job: &mut Job, text: &str, scratch: &Path) -> Result<(), Diagnostic> {
        let is_plain = |path: &Path| !path.to_string_lossy().contains(['$', '`', '"', '\\']);
        let readable = std::fs::read(&job.file).is_ok_and(|bytes| bytes.ends_with(text.as_bytes()));
        if self.instantiate.is_empty() && readable && is_plain(&job.file) {
            return Ok(());
        }
        let mut folder = job.file.with_file_name("");
        if !is_plain(&folder) {
            let link = scratch.join("folder");
            std::os::unix::fs::symlink(std::mem::replace(&mut folder, link.clone()), link)
                .map_err(failure)?;
        }
        job.flags.search_first(&folder);
        let copy = scratch.join("source");
        std::fs::write(&copy, self.with_instances(&job.file, text)?).map_err(failure)?;
        job.file = copy;
        Ok(())
    }

    /// The source, followed by the address of each wanted instance.
    fn with_instances(&self, file: &Path, text: &str) -> Result<String, Diagnostic> {
        let name = file.display().to_string().replace('\\', "\\\\").replace('"', "\\\"");
        let mut text = format!("#line 1 \"{name}\"\n{text}\n\n#line 1 \"--instantiate\"\n");
        for (index, instance) in self.instantiate.iter().enumerate() {
            if !instance.chars().all(|c| c.is_alphanumeric() || " _:<>,*&-+".contains(c)) {
                return Err(failure(format!(
                    "`{instance}` is not the name of a template instance"
                ))
                .help("write it like `reduce<float, 256>`"));
            }
            text += &format!("void *__warpcheck_instance{index} = (void *)&{instance};\n");
        }
        Ok(text)
    }
}

impl Job {
    fn command(&self, tool: &Path, flags: Vec<String>) -> Command {
        let mut command = Command::new(tool);
        command.current_dir(&self.folder).stdin(std::process::Stdio::null());
        command.arg("-w").args(flags).arg("-I").arg(self.headers.path(""));
        command
    }

    fn clang(&self, cuda: bool) -> Result<Command, Diagnostic> {
        Ok(self.command(&toolchain::CLANG.find().map_err(failure)?, self.flags.for_clang(cuda)))
    }

    /// nvcc, for the job's architecture. One that it has dropped still selects the code.
    fn nvcc(&self, nvcc: &Path) -> Command {
        let mut command = self.command(nvcc, self.flags.for_nvcc());
        let stand_in = architectures::stand_in(&self.architecture);
        command.args(["-x", "cu", &format!("-arch={}", stand_in.unwrap_or(&self.architecture))]);
        if stand_in.is_some() {
            let number = architectures::number(&self.architecture) * 10;
            command.arg(format!("-D__WARPCHECK_ARCHITECTURE__={number}"));
            command.arg("-Xcompiler=-imacros").arg("-Xcompiler").arg(self.headers.path("arch.h"));
        }
        command
    }

    /// clang for CUDA, with a toolkit's headers if there are any.
    fn clang_cuda(&self) -> Result<Command, Diagnostic> {
        let mut command = self.clang(true)?;
        command.args(["-x", "cuda", "-nocudalib", "-Xclang", "-target-sdk-version=12.8"]);
        command.args([
            format!("--cuda-gpu-arch={}", self.architecture),
            "--cuda-feature=+ptx80".into(),
        ]);
        let is_named = self.flags.has("--cuda-path");
        if let Some(toolkit) = toolchain::cuda_toolkit().filter(|_| !is_named) {
            command.arg(format!("--cuda-path={}", toolkit.display()));
            command.arg("-isystem").arg(toolkit.join("include/cccl"));
        }
        Ok(command)
    }

    fn cuda(&self, mode: &[&str]) -> Result<Command, Diagnostic> {
        let has_headers = || toolchain::cuda_toolkit().is_some() || self.flags.has("--cuda-path");
        let host = || self.flags.host_compiler.clone().map_or_else(|| toolchain::GXX.find(), Ok);
        match toolchain::NVCC.find().and_then(|nvcc| host().and(Ok(nvcc))) {
            Ok(nvcc) => {
                let mut command = self.nvcc(&nvcc);
                if let Some(host) = &self.flags.host_compiler {
                    command.arg("-ccbin").arg(host);
                }
                command.args(mode);
                Ok(command)
            }
            Err(_) if mode[0] == "-ptx" && has_headers() && toolchain::CLANG.find().is_ok() => {
                let mut command = self.clang_cuda()?;
                command.arg("--cuda-device-only").args(CLANG_UNOPTIMISED);
                Ok(command)
            }
            Err(missing) => Err(failure(missing)),
        }
    }
}

/// Without the last flag, instruction selection drops some loads and stores even at `-O0`.
const CLANG_UNOPTIMISED: [&str; 5] = ["-S", "-O0", "-g", "-mllvm", "-combiner-disabled"];
