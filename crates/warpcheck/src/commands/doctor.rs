//! `warpcheck doctor`.

use std::path::PathBuf;

use report::Status;
use serde_json::json;
use toolchain::Tool;

use crate::terminal;

/// A tool that is missing or cannot work is an error. A missing card is not, since only some work needs one.
pub fn run(json: bool) -> Status {
    let row = |state: &str, name: &str, detail: String| match json {
        true => terminal::print(json!({"name": name, "found": state == "found", "detail": detail})),
        false => terminal::print(format!("{state:<8} {name:<10} {detail}")),
    };
    let mut status = Status::Success;
    for tool in toolchain::TOOLS {
        match check(tool) {
            Ok(path) => row("found", tool.name, path.display().to_string()),
            Err(missing) => {
                row("missing", tool.name, format!("{}. {missing}", tool.purpose));
                status = Status::Error;
            }
        }
    }
    match describe_card() {
        Ok(card) => row("found", "GPU", card),
        Err(cause) => {
            row("missing", "GPU", format!("{cause}; `nvidia-smi` must list a card for GPU work"));
        }
    }
    match toolchain::cache_folder() {
        Some(folder) => row("found", "cache", folder.display().to_string()),
        None => row("missing", "cache", "set WARPCHECK_CACHE to a folder".to_owned()),
    }
    status
}

/// NVRTC must also load, and have code for the card if there is one.
fn check(tool: &Tool) -> gpu::Result<PathBuf> {
    let path = tool.check()?;
    if tool.name == toolchain::NVRTC.name {
        gpu::check_compiler_knows(gpu::Device::arch_of(0).unwrap_or(gpu::Arch::OLDEST))?;
    }
    Ok(path)
}

fn describe_card() -> gpu::Result<String> {
    let device = gpu::Device::open()?;
    let (free, total) = device.memory()?;
    let (name, arch) = (device.name(), device.arch());
    Ok(format!("{name} ({arch}), {} of {} MiB free", free >> 20, total >> 20))
}
