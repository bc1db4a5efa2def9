//! Why a kernel could not be verified at all.

use report::Diagnostic;

/// Input that is wrong, by its kind.
#[derive(Clone, Debug)]
pub enum Error {
    /// No input satisfies the assumptions.
    Contradiction(Diagnostic),
    /// An assumption names something that the kernel lacks.
    UnknownName(Diagnostic),
    /// Anything else.
    Invalid(Diagnostic),
}

impl Error {
    pub(crate) fn contradiction(detail: &str) -> Diagnostic {
        Diagnostic::error(format!("the assumptions contradict each other{detail}"))
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Error {
        Error::Invalid(diagnostic)
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Diagnostic {
        match error {
            Error::Contradiction(diagnostic)
            | Error::UnknownName(diagnostic)
            | Error::Invalid(diagnostic) => diagnostic,
        }
    }
}
