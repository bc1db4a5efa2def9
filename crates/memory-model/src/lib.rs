//! The axioms of the PTX memory models, over candidate executions.
//!
//! An [`Execution`] is a set of events and says which write each read reads. [`Model::complete`]
//! looks for coherence and Fence-SC orders under which it obeys every axiom, and
//! [`Model::violation`] judges an execution whose orders are given.
//!
//! Every axiom forbids a cycle, and adding events or edges never removes one. So a part of an
//! execution that is forbidden stays forbidden however it is extended, and searches may prune it.

mod asynchronous;
mod event;
mod execution;
mod model;
mod orders;
mod ptx;
mod relation;
mod rmo;
mod set;
mod violation;

pub use asynchronous::{Mechanism, Operation, Queue};
pub use event::{Access, Action, Event, Order, Place, Proxy, Restriction, Scope, Strength, Window};
pub use execution::{Execution, Storage};
pub use model::Model;
pub use orders::{Case, Completion, Refutation};
pub use relation::Relation;
pub use set::Set;
pub use violation::{Axiom, Edge, Step, Violation};
