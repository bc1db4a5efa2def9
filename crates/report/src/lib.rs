//! What every command says in the same way: verdicts, source files, diagnostics and outputs.

mod diagnostic;
pub mod output;
mod source;
mod verdict;

pub use diagnostic::{Diagnostic, Severity};
pub use source::{Source, Span};
pub use verdict::{Status, Verdict};
