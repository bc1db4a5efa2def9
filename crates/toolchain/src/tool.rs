//! What a tool is, and where it is looked for.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Error, cache_folder, driver};

/// An outside program or shared library.
#[derive(Debug)]
pub struct Tool {
    /// What people call it.
    pub name: &'static str,
    /// What Warpcheck needs it for.
    pub purpose: &'static str,
    /// The file names that it goes by, the preferred one first.
    pub files: &'static [&'static str],
    /// How to get it.
    pub supply: Supply,
    /// What stands in for it under a driver for CUDA 12, if it depends on the driver.
    pub for_cuda_12: Option<&'static Tool>,
}

/// Where a missing tool comes from.
#[derive(Debug)]
pub enum Supply {
    /// Its maker's Python wheels, which `setup` unpacks into the cache folder.
    Wheels {
        /// Requirements in pip's spelling. The first names the folder.
        pins: &'static [&'static str],
        /// The tool's path within them.
        file: &'static str,
    },
    /// The system's package manager, which only the user may run.
    System {
        /// Its package for apt-get, for dnf and for pacman.
        packages: [&'static str; 3],
    },
}

impl Tool {
    /// The copy beside this program, as the wheel's Z3 is; else the machine's own; else the one that
    /// `setup` installed.
    pub fn find(&self) -> Result<PathBuf, Error> {
        let tool = self.fitting()?;
        let folders = search_folders(tool.files[0].contains(".so"));
        folders
            .iter()
            .flat_map(|folder| tool.files.iter().map(|file| folder.join(file)))
            .chain(tool.installed_path())
            .find(|path| path.is_file())
            .ok_or_else(|| Error::Missing { tool: tool.name, remedy: tool.remedy() })
    }

    /// The release that the machine's driver can run. A driver runs its own major version of CUDA
    /// and earlier ones.
    pub(crate) fn fitting(&self) -> Result<&Tool, Error> {
        let Some(older) = self.for_cuda_12 else { return Ok(self) };
        match *driver::CUDA_MAJOR {
            Some(12) => Ok(older),
            Some(cuda @ ..12) => Err(Error::OldDriver { tool: self.name, cuda }),
            _ => Ok(self),
        }
    }

    fn remedy(&self) -> String {
        match self.supply {
            Supply::Wheels { .. } => "warpcheck setup".to_owned(),
            Supply::System { packages } => system_command(&packages),
        }
    }

    fn installed_path(&self) -> Option<PathBuf> {
        match self.supply {
            Supply::Wheels { pins, file } => Some(wheel_folder(pins)?.join(file)),
            Supply::System { .. } => None,
        }
    }
}

/// The command that installs a package, given its name for apt-get, for dnf and for pacman.
pub(crate) fn system_command(packages: &[&str; 3]) -> String {
    let managers = [("apt-get", "install"), ("dnf", "install"), ("pacman", "-S")];
    let own = managers.iter().position(|(name, _)| Path::new("/usr/bin").join(name).is_file());
    let ((manager, verb), package) = (managers[own.unwrap_or(0)], packages[own.unwrap_or(0)]);
    format!("sudo {manager} {verb} {package}")
}

pub(crate) fn wheel_folder(pins: &[&str]) -> Option<PathBuf> {
    Some(cache_folder()?.join("tools").join(pins[0].replace("==", "-")))
}

/// The folder of a CUDA toolkit that has headers: nvcc's own, or else one without a compiler.
pub fn cuda_toolkit() -> Option<PathBuf> {
    let nvcc = crate::NVCC.find().ok().and_then(|nvcc| nvcc.canonicalize().ok());
    let own = nvcc.and_then(|nvcc| Some(nvcc.ancestors().nth(2)?.to_owned()));
    own.or_else(|| {
        toolkits().into_iter().find(|root| root.join("include/cuda_runtime.h").is_file())
    })
}

fn listed(variable: &str) -> Vec<PathBuf> {
    let paths = env::var_os(variable).unwrap_or_default();
    env::split_paths(&paths).filter(|path| path.is_absolute()).collect()
}

fn toolkits() -> Vec<PathBuf> {
    let mut toolkits = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].map(listed).concat();
    toolkits.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    let versioned = glob::glob("/usr/local/cuda-*").into_iter().flatten().flatten();
    toolkits.extend(versioned.collect::<Vec<_>>().into_iter().rev());
    toolkits
}

fn search_folders(library: bool) -> Vec<PathBuf> {
    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let programs: Vec<_> = own.into_iter().chain(listed("PATH")).collect();
    let mut toolkits = toolkits();
    if !library {
        return programs.into_iter().chain(toolkits.iter().map(|root| root.join("bin"))).collect();
    }
    let beside_nvcc = programs.iter().filter(|folder| folder.join("nvcc").is_file());
    toolkits.extend(beside_nvcc.filter_map(|folder| folder.parent().map(Path::to_owned)));
    toolkits.push("/usr".into());
    let multiarch = format!("lib/{}-linux-gnu", env::consts::ARCH);
    let libraries = toolkits
        .iter()
        .flat_map(|root| ["lib64", "lib", &multiarch, "extras/CUPTI/lib64"].map(|l| root.join(l)));
    listed("LD_LIBRARY_PATH").into_iter().chain(libraries).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn system_tool(files: &'static [&'static str]) -> Tool {
        let supply = Supply::System { packages: ["dash"; 3] };
        Tool { name: "shell", purpose: "", files, supply, for_cuda_12: None }
    }

    #[test]
    fn finds_a_program_under_any_of_its_names() {
        assert!(system_tool(&["no-such-shell", "sh"]).find().unwrap().ends_with("sh"));
    }

    #[test]
    fn a_missing_tool_names_its_remedy() {
        let message = system_tool(&["no-such-shell"]).find().unwrap_err().to_string();
        assert!(
            message.starts_with("shell was not found; run `sudo ") && message.ends_with(" dash`")
        );
    }
}
