//! The architectures that a build names, and those that a source tells apart.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use rayon::prelude::*;
use report::Diagnostic;

use super::{Compiler, DEFAULT_ARCHITECTURE, Language};

/// The architectures that nvcc has, oldest first.
static SUPPORTED: LazyLock<Vec<String>> = LazyLock::new(|| {
    let nvcc = toolchain::NVCC.find().ok();
    let output = nvcc.and_then(|nvcc| Command::new(nvcc).arg("--list-gpu-arch").output().ok());
    let list = output.map(|output| output.stdout).unwrap_or_default();
    in_order(&String::from_utf8_lossy(&list).lines().map(str::to_owned).collect::<Vec<_>>())
});

/// The architectures of this machine's cards, found as nvcc finds them for `-arch=native`.
static NATIVE: LazyLock<Vec<String>> = LazyLock::new(|| {
    let nvcc = toolchain::NVCC.find().ok().and_then(|nvcc| nvcc.canonicalize().ok());
    let query = nvcc.map(|nvcc| nvcc.with_file_name("__nvcc_device_query"));
    let output = query.and_then(|query| Command::new(query).output().ok());
    let list = output.filter(|output| output.status.success()).map(|output| output.stdout);
    let list = String::from_utf8_lossy(&list.unwrap_or_default()).into_owned();
    let numbers = list.split(|c: char| !c.is_ascii_digit()).filter(|number| !number.is_empty());
    numbers.map(|number| format!("sm_{number}")).collect()
});

/// The 90 of `sm_90a`.
pub(super) fn number(architecture: &str) -> u32 {
    architecture.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0)
}

/// The first architecture in each of some flags' values, oldest first.
fn in_order(values: &[String]) -> Vec<String> {
    let names = values.iter().filter_map(|value| value.split('_').nth(1)?.split([',', ']']).next());
    let mut names: Vec<&str> = names.collect();
    names.sort_by_key(|name| (number(name), *name));
    names.dedup();
    names.into_iter().map(|name| format!("sm_{name}")).collect()
}

/// The architectures that some flags' values name, oldest first.
///
/// `native` is the one that was `recorded`, else this machine's, else every major one.
pub(super) fn named(values: &[String], recorded: Option<&str>) -> Vec<String> {
    let each = |value: &String| match (&**value, recorded) {
        ("native", Some(recorded)) => vec![recorded.to_owned()],
        ("native", None) if !NATIVE.is_empty() => NATIVE.clone(),
        ("all", _) => SUPPORTED.clone(),
        ("all-major" | "native", _) => {
            // The oldest counts as major, too.
            let major =
                SUPPORTED.iter().enumerate().filter(|pair| pair.0 == 0 || pair.1.ends_with('0'));
            major.map(|pair| pair.1.clone()).collect()
        }
        _ => vec![value.clone()],
    };
    in_order(&values.iter().flat_map(each).collect::<Vec<_>>())
}

/// What nvcc compiles for in place of an architecture that it has dropped: the next that it has.
pub(super) fn stand_in(architecture: &str) -> Option<&'static str> {
    let wanted = number(architecture);
    // Every nvcc that we know has these, so most runs need not ask it.
    if [75, 80, 86, 89, 90].contains(&wanted) {
        return None;
    }
    let next = SUPPORTED.iter().find(|name| number(name) >= wanted)?;
    (number(next) != wanted).then_some(next)
}

/// Whether a text asks which architecture it is compiled for, and not only whether for a device.
fn asks_architecture(text: &str) -> bool {
    let only_whether = |before: &str| {
        let before = before.trim_end_matches([' ', '\t', '(']);
        ["defined", "ifdef", "ifndef"].iter().any(|word| before.ends_with(word))
    };
    text.match_indices("__CUDA_ARCH__").any(|(at, _)| !only_whether(&text[..at]))
        || asks_features(text)
}

fn asks_features(text: &str) -> bool {
    let marks =
        ["__CUDA_ARCH_FEAT", "__CUDA_ARCH_SPECIFIC", "__CUDA_ARCH_FAMILY", "_ARCH_HAS_FEATURE"];
    marks.iter().any(|mark| text.contains(mark))
}

impl Compiler {
    /// Whether a file, or one of its own headers, has code for some architectures only.
    pub fn selects_by_architecture(&self, path: &Path) -> bool {
        let asks = |text: &str| asks_architecture(text) || text.contains("NV_PROVIDES_SM_");
        self.language(path).is_ok_and(|language| language == Language::Cuda)
            && self.job(path).is_ok_and(|job| job.own_files().iter().any(|file| asks(&file.1)))
    }

    /// One architecture for each variant of a file that its own tests select, the usual one first.
    /// It is empty if the build names an architecture, or the file has no such tests.
    pub fn variants(&self, path: &Path) -> Result<Vec<String>, Diagnostic> {
        if self.gpuverify
            || self.settings(path)?.architecture.is_some()
            || !self.selects_by_architecture(path)
        {
            return Ok(Vec::new());
        }
        let files = self.job(path)?.own_files();
        let mut candidates = vec![DEFAULT_ARCHITECTURE.to_owned()];
        candidates.extend(SUPPORTED.iter().filter(|name| *name != DEFAULT_ARCHITECTURE).cloned());
        if files.iter().any(|file| asks_features(&file.1)) {
            let specific = SUPPORTED.iter().filter(|name| number(name) >= 90);
            candidates.extend(specific.map(|name| format!("{name}a")));
        }
        let digest = |architecture: &String| {
            let compiler = Compiler { architecture: Some(architecture.clone()), ..self.clone() };
            let text = compiler.preprocessed(path).ok()?;
            let (mut hasher, mut is_own) = (blake3::Hasher::new(), false);
            for line in text.lines().filter(|line| !line.trim().is_empty()) {
                match line.strip_prefix("# ").and_then(|marker| marker.split('"').nth(1)) {
                    Some(file) => {
                        is_own = files.iter().any(|known| known.0.ends_with(file_name(file)))
                    }
                    None if is_own => _ = hasher.update(line.as_bytes()),
                    None => {}
                }
            }
            Some(hasher.finalize())
        };
        // An architecture that the file refuses with `#error` is no variant of it.
        let digests: Vec<_> = candidates.par_iter().map(digest).collect();
        let is_new = |at: usize| digests[at].is_some() && !digests[..at].contains(&digests[at]);
        Ok(candidates
            .into_iter()
            .enumerate()
            .filter(|pair| is_new(pair.0))
            .map(|pair| pair.1)
            .collect())
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_name_architectures_oldest_first() {
        let named = |values: &[&str], recorded| {
            named(&values.iter().map(|&name| name.to_owned()).collect::<Vec<_>>(), recorded)
        };
        let values = ["arch=compute_100,code=sm_100", "sm_90a", "arch=compute_75,code=[sm_75]"];
        assert_eq!(named(&values, None), ["sm_75", "sm_90a", "sm_100"]);
        assert_eq!(named(&["native"], Some("sm_86")), ["sm_86"]);
        let major = named(&["all-major"], None);
        assert!(named(&["native"], None) == major || !NATIVE.is_empty());
        assert!(major.contains(&"sm_90".to_owned()) && !major.contains(&"sm_86".to_owned()));
    }
}
