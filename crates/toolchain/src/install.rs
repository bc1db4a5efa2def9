//! Puts pinned wheels into the cache folder, and tells whether they are still whole.

use std::fs;
use std::path::{Path, PathBuf};

use crate::installer::unpack_wheels;
use crate::tool::wheel_folder;
use crate::{Error, Supply, Tool};

impl Tool {
    /// Finds the tool, installing it first if it comes in wheels and is missing or damaged.
    pub fn install(&self) -> Result<PathBuf, Error> {
        if let (Err(_), Supply::Wheels { pins, file }) = (self.check(), &self.fitting()?.supply) {
            unpack(pins, file).map_err(|cause| Error::Install { tool: self.name, cause })?;
        }
        self.find()
    }

    /// As [`Tool::find`], but a copy that `setup` installed must still be whole.
    pub fn check(&self) -> Result<PathBuf, Error> {
        let path = self.find()?;
        if let Supply::Wheels { pins, .. } = self.fitting()?.supply
            && let Some(folder) = wheel_folder(pins).filter(|folder| path.starts_with(folder))
            && !is_whole(&folder)
        {
            return Err(Error::Damaged { tool: self.name });
        }
        Ok(path)
    }
}

/// Whether each file that pip listed is there, at its size.
fn is_whole(folder: &Path) -> bool {
    let is_there = |line: &str| {
        let [size, _hash, path] = line.rsplitn(3, ',').collect::<Vec<_>>()[..] else {
            return false;
        };
        // pip lists programs by where they would be in a virtual environment.
        let file = folder.join(path.trim_matches('"').trim_start_matches("../"));
        size.is_empty() || file.metadata().is_ok_and(|file| file.len().to_string() == size)
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut wheels = entries.filter(|path| path.extension().is_some_and(|it| it == "dist-info"));
    wheels.all(|wheel| {
        fs::read_to_string(wheel.join("RECORD")).is_ok_and(|list| list.lines().all(is_there))
    })
}

fn unpack(pins: &[&str], file: &str) -> Result<(), String> {
    let folder = wheel_folder(pins).ok_or("there is no cache folder; set WARPCHECK_CACHE")?;
    let tools = folder.parent().unwrap_or(Path::new("."));
    let unwritable = |cause| format!("{}: {cause}; set WARPCHECK_CACHE", tools.display());
    fs::create_dir_all(tools).map_err(unwritable)?;
    // Unpacked aside and then renamed, so that nobody finds half a tool.
    let staging = tempfile::tempdir_in(tools).map_err(unwritable)?;
    let unpacked = staging.path().join("wheels");
    unpack_wheels(pins, &unpacked, staging.path())?;
    // Another run may be installing the same tool.
    let _turn = fs::File::open(tools).inspect(|tools| drop(tools.lock()));
    if folder.join(file).is_file() && is_whole(&folder) {
        return Ok(());
    }
    if folder.exists() {
        fs::remove_dir_all(&folder).map_err(unwritable)?;
    }
    fs::rename(&unpacked, &folder).map_err(unwritable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_or_missing_file_is_damage() {
        let folder = tempfile::tempdir().unwrap();
        let (list, tool) = (folder.path().join("t-1.dist-info"), folder.path().join("tool"));
        fs::create_dir(&list).unwrap();
        fs::write(list.join("RECORD"), "../../tool,sha256=x,5\r\nt-1.dist-info/RECORD,,\r\n")
            .unwrap();
        assert!(!is_whole(folder.path()));
        for (text, whole) in [("whole", true), ("cut", false)] {
            fs::write(&tool, text).unwrap();
            assert_eq!(is_whole(folder.path()), whole);
        }
    }
}
