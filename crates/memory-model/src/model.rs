//! The models, and the questions that they answer.

use std::fmt;
use std::str::FromStr;

use crate::execution::Basics;
use crate::orders::{self, Rules};
use crate::ptx::Ptx;
use crate::rmo::Rmo;
use crate::{Action, Axiom, Completion, Event, Execution, Order, Proxy, Violation};

/// A memory model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Model {
    /// PTX 9, which adds asynchronous operations, `mbarrier`s and restricted fences.
    #[default]
    Ptx9,
    /// PTX 7.5, with proxies, and with the cluster scope and one-sided fences of later versions.
    Ptx75,
    /// PTX 6.0.
    Ptx60,
    /// The scoped RMO of 2015.
    Rmo,
}

impl Model {
    /// Every model.
    pub const ALL: [Model; 4] = [Model::Ptx9, Model::Ptx75, Model::Ptx60, Model::Rmo];

    /// The feature that `event` needs and that this model lacks. Such events must not be judged.
    /// Nor may any model but [`Model::Ptx9`] judge what that adds.
    pub fn lacks(self, event: &Event) -> Option<&'static str> {
        let proxied = matches!(event.action, Action::ProxyFence(_) | Action::AliasFence)
            || event.access().is_some_and(|access| access.proxy != Proxy::Generic);
        match (self, event.action, event.strength.order) {
            (Model::Ptx9 | Model::Ptx75, ..) => None,
            _ if proxied => Some("proxies"),
            (Model::Rmo, Action::Barrier, _) => Some("barriers"),
            (Model::Rmo, _, Order::Acquire | Order::Release | Order::AcqRel) => {
                Some("acquire and release")
            }
            (Model::Ptx60 | Model::Rmo, ..) => None,
        }
    }

    /// Extends the execution's coherence and Fence-SC orders so that every axiom holds, bar the
    /// `waived` ones. The work can be exponential, so `stop` is asked between steps.
    pub fn complete(
        self,
        execution: &mut Execution,
        waived: &[Axiom],
        stop: &dyn Fn() -> bool,
    ) -> Completion {
        let basics = Basics::new(execution);
        match self.with_rules(&basics, |rules| orders::search(&basics, rules, waived, stop)) {
            Ok(found) => {
                execution.coherence = found.coherence;
                execution.fence_order = found.fence_order;
                Completion::Allowed
            }
            Err(Some(refutation)) => Completion::Forbidden(refutation),
            Err(None) => Completion::Stopped,
        }
    }

    /// An axiom that the execution breaks under the orders that it holds.
    pub fn violation(self, execution: &Execution) -> Option<Violation> {
        let chosen = &execution.coherence | &execution.fence_order;
        self.with_rules(&Basics::new(execution), |rules| rules.judge(&chosen, &[]).err())
    }

    /// The pairs that the model wants ordered and the execution leaves unordered, each once.
    pub fn unordered(self, execution: &Execution) -> Vec<(usize, usize)> {
        let chosen = &execution.coherence | &execution.fence_order;
        let pairs = self.with_rules(&Basics::new(execution), |rules| rules.pairs_to_order());
        (pairs.ascending() - &chosen - &chosen.inverse()).pairs().collect()
    }

    /// Whether the execution is whole and allowed: each read has a write of its location, each pair
    /// that must be ordered is, and every axiom holds.
    pub fn allows(self, execution: &Execution) -> bool {
        let basics = Basics::new(execution);
        let sources = (&execution.reads_from & &basics.same_location).inverse();
        basics.reads.iter().all(|read| sources.degree(read) == 1)
            && self.unordered(execution).is_empty()
            && self.violation(execution).is_none()
    }

    fn with_rules<T>(self, basics: &Basics, work: impl FnOnce(&dyn Rules) -> T) -> T {
        match self {
            Model::Ptx9 | Model::Ptx75 => work(&Ptx::new(basics, true)),
            Model::Ptx60 => work(&Ptx::new(basics, false)),
            Model::Rmo => work(&Rmo(basics)),
        }
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["ptx9", "ptx7.5", "ptx6.0", "rmo"][*self as usize])
    }
}

impl FromStr for Model {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Model, Self::Err> {
        let named = |model: &Model| model.to_string().eq_ignore_ascii_case(name);
        Model::ALL.into_iter().find(named).ok_or("the models are ptx9, ptx7.5, ptx6.0 and rmo")
    }
}
