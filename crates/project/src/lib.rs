//! `verify` over many files: a compilation database, `warpcheck.toml`, recorded launches, a cache
//! of results, and a baseline of accepted findings.

mod baseline;
mod cache;
mod captures;
mod compiled;
mod config;
mod headers;
mod hosts;
mod plan;
mod recordings;
mod rule;
mod run;
mod suggest;
mod summary;
mod variants;

pub use baseline::Baseline;
pub use captures::Captures;
pub use config::Config;
pub use recordings::Recordings;
pub use run::{Checked, Conclusion, Run};
pub use suggest::suggest;
pub use summary::Summary;

/// A path relative to the current folder, if it is within that.
fn short(path: &std::path::Path) -> &std::path::Path {
    path.strip_prefix(std::env::current_dir().unwrap_or_default()).unwrap_or(path)
}
