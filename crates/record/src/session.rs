//! Running a program with the recorder inside it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use report::Diagnostic;
use tempfile::TempDir;

use crate::logs::{self, Captured};

const INJECTED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/injected.so"));

/// A scratch folder with the library to inject, where recorded processes leave their logs.
pub struct Session {
    folder: TempDir,
    cupti: PathBuf,
}

impl Session {
    /// Prepares to record through this CUPTI library.
    pub fn new(cupti: &Path) -> Result<Session, Diagnostic> {
        let prepare = || {
            let folder = tempfile::Builder::new().prefix("warpcheck-record").tempdir()?;
            fs::write(folder.path().join("injected.so"), INJECTED)?;
            fs::create_dir(folder.path().join("logs"))?;
            std::io::Result::Ok(Session { folder, cupti: cupti.to_owned() })
        };
        prepare()
            .map_err(|cause| Diagnostic::error(format!("cannot make a scratch folder: {cause}")))
    }

    /// Has a command, and every process that it starts, recorded.
    ///
    /// `values` is the limit that the recording will be [merged](crate::Recording::merge) with.
    pub fn inject(&self, command: &mut Command, values: usize) {
        command.env("WARPCHECK_RECORD_VALUES", values.to_string());
        command.env("CUDA_INJECTION64_PATH", self.folder.path().join("injected.so"));
        command.env("WARPCHECK_RECORD_FOLDER", self.folder.path().join("logs"));
        command.env("WARPCHECK_RECORD_CUPTI", &self.cupti);
        // The padding of a struct holds scraps of old addresses. As under a debugger, they are the
        // same in each run if addresses are not randomised. A sandbox may refuse, which is harmless.
        // SAFETY: `personality` is a plain system call, so it may come between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                let current = libc::personality(0xffff_ffff);
                if current >= 0 {
                    libc::personality((current | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong);
                }
                Ok(())
            });
        }
    }

    /// What the processes have launched so far, of the kernels whose name or symbol is `wanted`.
    pub fn finish(self, wanted: impl Fn(&str) -> bool) -> Captured {
        logs::read(&self.folder.path().join("logs"), &wanted)
    }
}
