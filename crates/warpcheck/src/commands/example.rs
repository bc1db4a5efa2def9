//! `warpcheck example`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use include_dir::{Dir, File, include_dir};
use report::Status;

use crate::terminal;

/// A link to the repository's `examples`, which brings them into the packaged crate.
static EXAMPLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/carried");

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write them. The manual's commands expect `examples`
    #[arg(default_value = "examples")]
    folder: PathBuf,
}

fn files(folder: &'static Dir) -> Vec<&'static File<'static>> {
    let below = folder.dirs().filter(|below| !below.path().ends_with("__pycache__"));
    folder.files().chain(below.flat_map(files)).collect()
}

impl Arguments {
    pub fn run(self) -> anyhow::Result<Status> {
        let files = files(&EXAMPLES);
        for file in &files {
            let path = self.folder.join(file.path());
            ensure!(
                !path.exists()
                    || path.is_file() && fs::read(&path).is_ok_and(|old| old == file.contents()),
                "{} would be overwritten; name another folder",
                path.display()
            );
        }
        for file in &files {
            let path = self.folder.join(file.path());
            fs::create_dir_all(path.with_file_name(""))
                .with_context(|| format!("cannot write {}", path.display()))?;
            report::output::write(&path, file.contents())?;
        }
        let folder = self.folder.to_string_lossy();
        let folder = shlex::try_quote(&folder)?;
        terminal::print(format!(
            "wrote {} files to {folder}. Try:\n  \
             warpcheck explore {folder}/explore/peterson.dve --deadlock\n  \
             warpcheck litmus check {folder}/litmus/MP.litmus\n  \
             warpcheck setup && warpcheck verify {folder}/kernels/reverse.cu",
            files.len()
        ));
        Ok(Status::Success)
    }
}
