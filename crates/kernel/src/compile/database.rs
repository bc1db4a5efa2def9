//! Flags from `compile_commands.json`.

use std::path::{Path, PathBuf};

use report::{Diagnostic, Source};

/// A compilation database.
#[derive(Clone, Debug)]
pub struct Database {
    name: String,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, serde::Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    command: Option<String>,
    arguments: Option<Vec<String>>,
}

/// Flags that change what a source means and take a value, attached or not.
const WITH_VALUE: [&str; 15] = [
    "-I",
    "-D",
    "-U",
    "-isystem",
    "-include",
    "--include-path",
    "--define-macro",
    "--pre-include",
    "-std",
    "--std",
    "-arch",
    "--gpu-architecture",
    "-gencode",
    "--generate-code",
    "--options-file",
];

/// Those that take none.
const ALONE: [&str; 7] = [
    "--expt-",
    "-expt-",
    "--extended-lambda",
    "-extended-lambda",
    "-rdc=",
    "--cuda-gpu-arch=",
    "-cl-",
];

impl Database {
    /// Reads one.
    pub fn read(path: &Path) -> Result<Database, Diagnostic> {
        let source = Source::read(path)?;
        let name = source.name().to_owned();
        match serde_json::from_str(source.text()) {
            Ok(entries) => Ok(Database { name, entries }),
            Err(cause) => {
                Err(Diagnostic::error(format!("{name} is not a compilation database: {cause}")))
            }
        }
    }

    /// The folder that a file is compiled in, and the flags that affect its meaning.
    pub(super) fn command_for(&self, file: &Path) -> Result<(PathBuf, Vec<String>), Diagnostic> {
        let wanted = file.canonicalize().ok();
        let same = |entry: &&Entry| entry.directory.join(&entry.file).canonicalize().ok() == wanted;
        let entry = self.entries.iter().find(same).ok_or_else(|| {
            Diagnostic::error(format!("{} has no command for {}", self.name, file.display()))
        })?;
        let split = entry.command.as_deref().and_then(shlex::split);
        let mut words = entry.arguments.clone().or(split).unwrap_or_default().into_iter().skip(1);
        let mut flags = Vec::new();
        while let Some(word) = words.next() {
            if WITH_VALUE.contains(&word.as_str()) {
                flags.extend([word].into_iter().chain(words.next()));
            } else if WITH_VALUE.iter().chain(&ALONE).any(|flag| word.starts_with(flag)) {
                flags.push(word);
            } else if word.starts_with("-X") && !word.contains('=') {
                words.next();
            }
        }
        Ok((entry.directory.clone(), flags))
    }
}

/// Removes the flags that name architectures, and returns the newest. `-ptx` takes only one.
pub(super) fn take_architecture(flags: &mut Vec<String>) -> Option<String> {
    const NAMES: [&str; 5] =
        ["-arch", "--gpu-architecture", "-gencode", "--generate-code", "--cuda-gpu-arch"];
    let mut named = Vec::new();
    let mut words = std::mem::take(flags).into_iter();
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((name, value)) if NAMES.contains(&name) => named.push(value.to_owned()),
            None if NAMES.contains(&word.as_str()) => named.extend(words.next()),
            _ => flags.push(word),
        }
    }
    let numbers =
        named.iter().filter_map(|value| value.split('_').nth(1)?.split([',', ']']).next());
    numbers
        .max_by_key(|number| (number.trim_end_matches(char::is_alphabetic).len(), *number))
        .map(|n| format!("sm_{n}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_the_flags_that_matter_and_the_newest_architecture() {
        let folder = tempfile::tempdir().unwrap();
        let (file, path) = (folder.path().join("a.cu"), folder.path().join("db.json"));
        let command = "nvcc -O3 -DN='1 + 1' -I inc -Xcompiler -DHOST -gencode arch=compute_90a,code=sm_90a \
                       --generate-code=arch=compute_75,code=[sm_75] -c a.cu -o a.o";
        let entry =
            serde_json::json!([{"directory": folder.path(), "file": "a.cu", "command": command}]);
        std::fs::write(&file, "").unwrap();
        std::fs::write(&path, entry.to_string()).unwrap();
        let (_, mut flags) = Database::read(&path).unwrap().command_for(&file).unwrap();
        assert_eq!(take_architecture(&mut flags).unwrap(), "sm_90a");
        assert_eq!(flags, ["-DN=1 + 1", "-I", "inc"]);
    }
}
