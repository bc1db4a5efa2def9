//! Finds and installs the outside tools that Warpcheck runs.

mod catalogue;
mod driver;
mod install;
mod installer;
mod tool;

use std::path::PathBuf;

pub use catalogue::*;
pub use tool::{Supply, Tool, cuda_toolkit};

/// Why a tool cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not on this machine.
    #[error("{tool} was not found; run `{remedy}`")]
    Missing {
        /// The tool's name.
        tool: &'static str,
        /// The command that installs it.
        remedy: String,
    },
    /// The copy in the cache folder has lost files.
    #[error("{tool} is damaged; run `warpcheck setup`")]
    Damaged {
        /// The tool's name.
        tool: &'static str,
    },
    /// No release of it that Warpcheck can use fits the driver.
    #[error(
        "{tool} needs a driver for CUDA 12 or later, and this one is for CUDA {cuda}; update it to 525 or later"
    )]
    OldDriver {
        /// The tool's name.
        tool: &'static str,
        /// The driver's major version of CUDA.
        cuda: i32,
    },
    /// Installing it failed.
    #[error("cannot install {tool}: {cause}")]
    Install {
        /// The tool's name.
        tool: &'static str,
        /// What went wrong.
        cause: String,
    },
}

/// Where Warpcheck keeps what it can make again: `WARPCHECK_CACHE`, else the user's cache folder.
pub fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("WARPCHECK_CACHE").filter(|path| !path.is_empty());
    chosen.map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("warpcheck")))
}
