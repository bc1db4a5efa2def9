//! The launches that may not have ended at some point of the host code, and what is ordered after them.

use std::rc::Rc;

use crate::launch::Launch;
use crate::value::{Value, Values};

/// What has been put on a launch's stream since.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Since {
    Nothing,
    /// Only dependent launches, each of which may let the next start at once.
    Dependents,
    Other,
}

/// A launch that may not have ended.
#[derive(Clone)]
pub struct Pending {
    /// It has no conditions.
    pub launch: Rc<Launch>,
    pub stream: Value,
    /// Whether it was made, and is in this state.
    pub guard: Value,
    /// The streams whose next work follows it, and the events that do.
    pub followers: Vec<Value>,
    pub since: Since,
    /// Whether all that may have ordered it since is in view.
    pub is_certain: bool,
}

impl Pending {
    /// Whether two differ at most in their guards.
    pub fn is_like(&self, other: &Pending) -> bool {
        (self.stream, self.since, self.is_certain) == (other.stream, other.since, other.is_certain)
            && self.followers == other.followers
            && self.launch == other.launch
    }
}

/// Those of two paths that a test tells apart.
pub fn join(test: Value, yes: &[Pending], no: &[Pending], values: &mut Values) -> Vec<Pending> {
    let (never, mut others) = (values.constant(0, 1), no.to_vec());
    let mut joined = Vec::new();
    for ours in yes {
        let theirs = others.iter().position(|other| other.is_like(ours));
        let theirs = theirs.map_or(never, |at| others.remove(at).guard);
        joined.push(Pending { guard: values.select(test, ours.guard, theirs), ..ours.clone() });
    }
    for theirs in others {
        joined.push(Pending { guard: values.select(test, never, theirs.guard), ..theirs });
    }
    joined
}
