//! TOML files that people commit, and that start with the version of their format.

use report::{Diagnostic, Source};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

#[derive(Deserialize)]
struct Header {
    version: Spanned<u32>,
}

/// Reads a file of this version or an earlier one. A later one may differ in any way, so
/// its version is the error.
pub fn read_versioned<T: DeserializeOwned>(
    source: &Source,
    known: u32,
    kind: &str,
) -> Result<T, Diagnostic> {
    let Header { version } = deserialize(source)?;
    if !(1..=known).contains(version.get_ref()) {
        let versions =
            if known == 1 { "version 1".into() } else { format!("versions 1 to {known}") };
        let message = format!("this Warpcheck reads only {versions} of {kind}");
        return Err(source.error(version.span(), message).help("upgrade"));
    }
    deserialize(source)
}

fn deserialize<T: DeserializeOwned>(source: &Source) -> Result<T, Diagnostic> {
    toml::from_str(source.text())
        .map_err(|error| source.error(error.span().unwrap_or_default(), error.message()))
}
