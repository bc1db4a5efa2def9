//! Checks TLA+ specifications with TLC's meaning. Start at [`Spec::read`] and [`Spec::check`].
//!
//! `read` resolves modules into a program, and `spec` applies the configuration. `evaluate` is the
//! meaning; `compile` lowers it to a [`model::Model`] for the engines, given a `guess` at the shapes
//! of the variables. `search` numbers states where the engines cannot, with `expand` or `examine`, and
//! `automaton` and `cycles` decide liveness. Every violation is replayed by the evaluator, in `trace`.

mod automaton;
mod check;
mod compile;
mod cycles;
mod evaluate;
mod examine;
mod expand;
mod expr;
mod guess;
mod levels;
mod names;
mod operators;
mod read;
mod scope;
mod search;
mod spec;
mod temporal;
mod trace;
mod value;

pub use check::{Method, Report};
pub use spec::{ReadOptions, Spec};
pub use trace::Witness;

/// The stack that a thread needs in order to read or check a specification.
pub const STACK_BYTES: usize = 2 * evaluate::STACK_USE;
