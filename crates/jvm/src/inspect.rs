//! Compiling the kernels in a jar or a class folder without running the program.
//!
//! The compiler needs a JVM, for the JDK's classes and its static fields. So this starts one, in which
//! `warpcheck.host.Inspect` finds the kernels and makes up the classes of their data.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::Refusal;

/// What to compile.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// A jar or a class folder.
    pub input: PathBuf,
    /// Further jars and folders that it uses, separated as for `java`.
    pub class_path: Option<OsString>,
    /// A class, or `Class.method` for the lambdas in a method. Otherwise, every kernel.
    pub kernel: Option<String>,
    /// The threads of a block in a grid launch.
    pub block: [u32; 3],
    /// Whether to write the plain CUDA that `verify` checks, in place of what runs.
    pub for_races: bool,
}

/// Sizes along x, y and z. `None` is any size.
pub type Sizes = [Option<u32>; 3];

/// One kernel.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inspected {
    /// Its class, or the method that has the lambda.
    pub name: String,
    /// Whether it belongs to `Gpu.forEach` rather than to a grid.
    pub indexed: bool,
    /// Whether it is written for Rootbeer's API.
    pub rootbeer: bool,
    /// The sizes of its block and of its grid, as far as its code shows them.
    pub launch: [Option<Sizes>; 2],
    /// Its CUDA, or what stops it.
    pub outcome: Result<String, Refusal>,
}

/// Why nothing could be compiled.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no JVM.
    #[error(transparent)]
    Tool(#[from] toolchain::Error),
    /// The Java library is missing.
    #[error(
        "warpcheck.jar was not found; build it with `scripts/build-jar`, and put it beside this program or name it in WARPCHECK_JAR"
    )]
    NoLibrary,
    /// The JVM could not be started, or its answer not read.
    #[error("cannot run java: {0}")]
    Io(#[from] io::Error),
    /// The input is bad; this says how.
    #[error("{0}")]
    Input(String),
}

/// Whether a path is for [`inspect`]: a jar, a class file, or a folder with class files at its top or below.
pub fn is_java(path: &Path) -> bool {
    let has = |path: &Path, wanted: &str| {
        path.extension().is_some_and(|found| found.eq_ignore_ascii_case(wanted))
    };
    let below = || fs::read_dir(path).into_iter().flatten().flatten();
    has(path, "jar")
        || has(path, "class")
        || below().any(|entry| {
            has(&entry.path(), "class")
                || (entry.file_type().is_ok_and(|t| t.is_dir()) && is_java(&entry.path()))
        })
}

fn library() -> Result<PathBuf, Error> {
    let program = env::current_exe()?;
    let beside = program.ancestors().skip(1).take(2).map(|folder| folder.join("warpcheck.jar"));
    let built = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/warpcheck.jar");
    match env::var_os("WARPCHECK_JAR") {
        Some(named) => Some(PathBuf::from(named)).filter(|path| path.is_file()),
        None => beside.chain([built]).find(|path| path.is_file()),
    }
    .ok_or(Error::NoLibrary)
}

/// Compiles each kernel that the request names.
pub fn inspect(request: &Request) -> Result<Vec<Inspected>, Error> {
    let home = env::var_os("JAVA_HOME").map(|home| Path::new(&home).join("bin/java"));
    let java = home.filter(|java| java.is_file()).map_or_else(|| toolchain::JAVA.find(), Ok)?;
    let answer = tempfile::NamedTempFile::new()?;
    let run = Command::new(java)
        .args([
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "--enable-native-access=ALL-UNNAMED",
            "-cp",
        ])
        .arg(library()?)
        .arg("warpcheck.host.Inspect")
        .args([answer.path(), &request.input])
        .arg(request.class_path.clone().unwrap_or_default())
        .arg(request.kernel.as_deref().unwrap_or_default())
        .args(request.block.map(|threads| threads.to_string()))
        .arg(request.for_races.to_string())
        .stdin(Stdio::null())
        .output()?;
    if !run.status.success() {
        return Err(Error::Input(String::from_utf8_lossy(&run.stderr).trim_end().to_owned()));
    }
    let lines = fs::read_to_string(&answer)?;
    lines
        .lines()
        .map(|line| serde_json::from_str(line).map_err(|cause| io::Error::from(cause).into()))
        .collect()
}
