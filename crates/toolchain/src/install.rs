//! Unpacks pinned wheels with pip, which knows the user's mirrors, proxies and certificates.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::tool::wheel_folder;
use crate::{Error, Supply, Tool};

impl Tool {
    /// Finds the tool, installing it first if it is missing and comes in wheels.
    pub fn install(&self) -> Result<PathBuf, Error> {
        if let (Err(_), Supply::Wheels { pins, file }) = (self.find(), &self.supply) {
            unpack(pins, file).map_err(|cause| Error::Install { tool: self.name, cause })?;
        }
        self.find()
    }
}

fn unpack(pins: &[&str], file: &str) -> Result<(), String> {
    let folder = wheel_folder(pins).ok_or("there is no cache folder; set WARPCHECK_CACHE")?;
    let tools = folder.parent().unwrap_or(Path::new("."));
    let unwritable = |cause| format!("{}: {cause}; set WARPCHECK_CACHE", tools.display());
    fs::create_dir_all(tools).map_err(unwritable)?;
    // Unpacked aside and then renamed, so that nobody finds half a tool.
    let staging = tempfile::tempdir_in(tools).map_err(unwritable)?;
    let unpacked = staging.path().join("wheels");
    let pip = Command::new("python3")
        .args(["-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"])
        .args(["--only-binary", ":all:", "--target"])
        .arg(&unpacked)
        .args(pins)
        .output()
        .map_err(|cause| format!("python3 with pip is needed to fetch it: {cause}"))?;
    if !pip.status.success() {
        return Err(format!("pip failed:\n{}", String::from_utf8_lossy(&pip.stderr).trim_end()));
    }
    if folder.join(file).is_file() {
        return Ok(());
    }
    if folder.exists() {
        fs::remove_dir_all(&folder).map_err(unwritable)?;
    }
    fs::rename(&unpacked, &folder).map_err(unwritable)
}
