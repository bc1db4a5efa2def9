//! What every command says in the same way: verdicts, source files and diagnostics.

mod diagnostic;
mod source;
mod verdict;

pub use diagnostic::{Diagnostic, Severity};
pub use source::{Source, Span};
pub use verdict::{Status, Verdict};
