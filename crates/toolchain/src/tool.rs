//! What a tool is, and where it is looked for.

use std::env;
use std::path::{Path, PathBuf};

use crate::{Error, cache_folder};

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
        /// The Debian package.
        package: &'static str,
    },
}

impl Tool {
    /// The copy beside this program, as the wheel's Z3 is; else the machine's own; else the one that
    /// `setup` installed.
    pub fn find(&self) -> Result<PathBuf, Error> {
        let folders = search_folders(self.files[0].contains(".so"));
        folders
            .iter()
            .flat_map(|folder| self.files.iter().map(|file| folder.join(file)))
            .chain(self.installed_path())
            .find(|path| path.is_file())
            .ok_or_else(|| Error::Missing { tool: self.name, remedy: self.remedy() })
    }

    fn remedy(&self) -> String {
        match self.supply {
            Supply::Wheels { .. } => "warpcheck setup".to_owned(),
            Supply::System { package } => format!("sudo apt-get install {package}"),
        }
    }

    fn installed_path(&self) -> Option<PathBuf> {
        match self.supply {
            Supply::Wheels { pins, file } => Some(wheel_folder(pins)?.join(file)),
            Supply::System { .. } => None,
        }
    }
}

pub(crate) fn wheel_folder(pins: &[&str]) -> Option<PathBuf> {
    Some(cache_folder()?.join("tools").join(pins[0].replace("==", "-")))
}

fn search_folders(library: bool) -> Vec<PathBuf> {
    let listed = |name| -> Vec<PathBuf> {
        let paths = env::var_os(name).unwrap_or_default();
        env::split_paths(&paths).filter(|path| path.is_absolute()).collect()
    };
    let own = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let programs: Vec<_> = own.into_iter().chain(listed("PATH")).collect();
    let mut toolkits = [listed("CUDA_HOME"), listed("CUDA_PATH"), listed("CONDA_PREFIX")].concat();
    toolkits.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    let versioned = glob::glob("/usr/local/cuda-*").into_iter().flatten().flatten();
    toolkits.extend(versioned.collect::<Vec<_>>().into_iter().rev());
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
        Tool { name: "shell", purpose: "", files, supply: Supply::System { package: "dash" } }
    }

    #[test]
    fn finds_a_program_under_any_of_its_names() {
        assert!(system_tool(&["no-such-shell", "sh"]).find().unwrap().ends_with("sh"));
    }

    #[test]
    fn a_missing_tool_names_its_remedy() {
        let message = system_tool(&["no-such-shell"]).find().unwrap_err().to_string();
        assert_eq!(message, "shell was not found; run `sudo apt-get install dash`");
    }
}
