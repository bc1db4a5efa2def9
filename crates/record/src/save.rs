//! Writes a recording, and the PTX that goes with it.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use report::{Diagnostic, output};

use crate::{Captured, Recording};

impl Captured {
    /// Adds the launches to `recording`, [merges](Recording::merge) it, and writes it to `path`.
    ///
    /// PTX goes to a folder beside it, under names that depend only on the text.
    pub fn save(
        self,
        recording: &mut Recording,
        path: &Path,
        values: usize,
    ) -> Result<(), Diagnostic> {
        let failed = |cause: io::Error| {
            Diagnostic::error(format!("cannot write {}: {cause}", path.display()))
        };
        let home = path.parent().filter(|home| *home != "").unwrap_or(Path::new("."));
        let mut folder = path.file_stem().unwrap_or_default().to_owned();
        folder.push("-ptx");
        let folder = PathBuf::from(folder);
        for (mut kernel, ptx) in self.kernels {
            let earlier = kernel.overlaps.iter_mut().map(|overlap| &mut overlap.kernel.ptx);
            for name in earlier.chain([&mut kernel.ptx]).flatten() {
                *name = folder.join(&name);
            }
            if let Some((name, ptx)) = kernel.ptx.as_ref().zip(ptx) {
                fs::create_dir_all(home.join(&folder)).map_err(failed)?;
                output::write(&home.join(name), ptx)?;
            }
            recording.kernels.push(kernel);
        }
        recording.merge(values);
        output::update(path, recording.to_string())?;
        remove_unused(recording, home, &folder).map_err(failed)
    }
}

const HASH_DIGITS: usize = 12;

pub fn file_name(kernel: &str, ptx: &str) -> String {
    let plain = kernel.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').take(80);
    let hash = blake3::hash(ptx.as_bytes()).to_hex();
    format!("{}-{}.ptx", plain.collect::<String>(), &hash[..HASH_DIGITS])
}

/// Removes the PTX of earlier recordings. A file that was added or edited has another name than
/// its text would give it, and stays.
fn remove_unused(recording: &Recording, home: &Path, folder: &Path) -> io::Result<()> {
    let used: HashSet<_> =
        recording.kernels.iter().filter_map(|kernel| kernel.ptx.as_ref()).collect();
    for file in fs::read_dir(home.join(folder)).into_iter().flatten().flatten() {
        let name = file.file_name().to_string_lossy().into_owned();
        if !used.contains(&folder.join(&name))
            && file.file_type()?.is_file()
            && fs::read_to_string(file.path()).is_ok_and(|ptx| file_name(&name, &ptx) == name)
        {
            fs::remove_file(file.path())?;
        }
    }
    Ok(())
}
