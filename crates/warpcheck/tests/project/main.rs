//! `verify` in a project: the database, the cache, `warpcheck.toml`, recordings and CI.

#![cfg(feature = "kernels")]

mod assumptions;
mod builds;
mod ci;
mod configuration;
mod database;
mod faults;
mod host;
mod random_streams;
mod recordings;
mod sizes;
mod tensors;

use std::process::Command;

/// A folder with a project in it.
struct Folder(tempfile::TempDir);

/// What a run printed, on both streams, and its exit status.
struct Output {
    status: i32,
    text: String,
    stdout: String,
}

impl Folder {
    fn new(files: &[(&str, &str)]) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        // A cache of its own, with the machine's tools.
        std::fs::create_dir(folder.0.path().join(".cache")).unwrap();
        let tools = toolchain::cache_folder().unwrap().join("tools");
        std::os::unix::fs::symlink(tools, folder.0.path().join(".cache/tools")).unwrap();
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    /// With `k.cu` compiled once, to `k.ptx`.
    fn compiled(source: &str) -> Folder {
        let folder = Folder::new(&[("k.cu", source)]);
        let ptx = verify::Compiler::default().ptx(&folder.0.path().join("k.cu")).unwrap();
        folder.write("k.ptx", ptx.text());
        folder
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// Runs `verify` with arguments that spaces separate, and checks its status and its words.
    #[track_caller]
    fn expect(&self, arguments: &str, status: i32, words: &[&str]) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warpcheck"));
        command.current_dir(&self.0).env("WARPCHECK_CACHE", self.0.path().join(".cache"));
        let output = command.arg("verify").args(arguments.split_whitespace()).output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let text = format!("{stdout}{}", String::from_utf8(output.stderr).unwrap());
        let output = Output { status: output.status.code().unwrap(), text, stdout };
        let found = words.iter().all(|words| output.text.contains(words));
        assert!(
            output.status == status && found,
            "{arguments}: exit {}\n{}",
            output.status,
            output.text
        );
        output
    }
}
