use std::fmt;

use serde::{Deserialize, Serialize};

/// How a check ended. Ordered by precedence: the verdict of several checks is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Proved, under the assumptions printed with it.
    Holds,
    /// Neither proved nor refuted.
    Unknown,
    /// Refuted, with evidence that was replayed.
    Violated,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Verdict::Holds => "holds",
            Verdict::Unknown => "unknown",
            Verdict::Violated => "violated",
        })
    }
}

/// How a command ended. Ordered by precedence: the status of several files is their maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// Everything holds, or the command checks nothing and did its job.
    Success,
    /// Something was left undecided.
    Unknown,
    /// Something was refuted.
    Violated,
    /// Bad input, bad usage or a missing tool.
    Error,
}

impl Status {
    /// The process's exit status.
    pub fn code(self) -> u8 {
        match self {
            Status::Success => 0,
            Status::Violated => 1,
            Status::Error => 2,
            Status::Unknown => 3,
        }
    }
}

impl From<Verdict> for Status {
    fn from(verdict: Verdict) -> Status {
        match verdict {
            Verdict::Holds => Status::Success,
            Verdict::Unknown => Status::Unknown,
            Verdict::Violated => Status::Violated,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_outranks_a_violation_which_outranks_unknown() {
        assert_eq!(Status::Error.max(Verdict::Violated.into()).code(), 2);
        assert_eq!(Status::from(Verdict::Violated.max(Verdict::Unknown)).code(), 1);
        assert_eq!(Status::from(Verdict::Unknown.max(Verdict::Holds)).code(), 3);
    }
}
