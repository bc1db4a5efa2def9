//! Unpacks wheels with pip or uv, which know the user's mirrors, proxies and certificates.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::tool::system_command;

/// Settings of pip that say where packages go, and so contradict `--target`.
const DESTINATIONS: [&str; 3] = ["PIP_PREFIX", "PIP_ROOT", "PIP_TARGET"];

/// Unpacks wheels into `target`. A pip that has to be made first goes into `scratch`.
pub(crate) fn unpack_wheels(pins: &[&str], target: &Path, scratch: &Path) -> Result<(), String> {
    let mut command = installer(scratch)?;
    command.args(["--quiet", "--no-deps", "--only-binary", ":all:", "--target"]).arg(target);
    let name = command.get_program().display().to_string();
    let output = command.args(pins).output().map_err(|cause| format!("{name}: {cause}"))?;
    match output.status.success() {
        true => Ok(()),
        false => Err(format!("{name} failed:\n{}", String::from_utf8_lossy(&output.stderr).trim())),
    }
}

/// An environment that uv made has no pip. Python can make one, unless that part was left out.
fn installer(scratch: &Path) -> Result<Command, String> {
    let environment = scratch.join("pip");
    if succeeds(Command::new("python3").args(["-m", "pip", "--version"])) {
        Ok(pip(Path::new("python3")))
    } else if succeeds(Command::new("uv").arg("--version")) {
        let mut uv = Command::new("uv");
        uv.args(["pip", "install", "--link-mode", "copy"]);
        Ok(uv)
    } else if succeeds(Command::new("python3").args(["-m", "venv"]).arg(&environment)) {
        Ok(pip(&environment.join("bin/python")))
    } else {
        let remedy = system_command(&["python3-pip", "python3-pip", "python-pip"]);
        Err(format!("pip or uv is needed to fetch it; run `{remedy}`"))
    }
}

fn pip(python: &Path) -> Command {
    let mut pip = Command::new(python);
    // The environment overrides pip's configuration files, which may say the same.
    pip.env("PIP_REQUIRE_VIRTUALENV", "0").env("PIP_REQUIRE_VENV", "0");
    DESTINATIONS.iter().for_each(|name| _ = pip.env_remove(name));
    pip.args(["-m", "pip", "install", "--no-user", "--no-compile"]);
    pip
}

fn succeeds(command: &mut Command) -> bool {
    command.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|it| it.success())
}
