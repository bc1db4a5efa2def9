//! Integer terms and formulas, and the prover that decides them.
//!
//! Terms are exact integers. Wrapping appears as an explicit remainder, which is dropped only
//! where ranges show that it changes nothing.
//!
//! Every [`Node`] has one value for all operands. A term that was built for one path is also part
//! of questions about others, so nothing may be asserted of it that holds only on its path.

mod algebra;
mod arithmetic;
mod audit;
mod budget;
mod digits;
mod extremes;
mod lemmas;
mod meter;
mod operations;
mod prover;
mod quantifiers;
mod range;
mod sizes;
mod smt;
mod solver;
mod term;
#[cfg(test)]
mod tests;
mod words;

pub use arithmetic::{Parts, gcd};
pub use audit::Audit;
pub use budget::{Budget, Limit, SECOND};
pub use prover::{Answer, Effort, Model, Prover};
pub use quantifiers::{Bound, Quantified, Trigger};
pub use range::Range;
pub use sizes::LEAST_LIMIT;
pub use solver::end_idle_solvers;
pub use term::{FALSE, Node, Role, Substitution, Symbol, TRUE, Term, Terms};
