//! Litmus tests for PTX: what the memory model allows, what the card does, and which fence fixes it.
//!
//! [`parse`] reads every dialect into a [`Test`]. [`check`] judges it under a model, [`run`] samples
//! it on the card, [`fix`] strengthens it, and [`generate`] writes new ones.

pub mod check;
mod condition;
mod files;
pub mod fix;
mod flow;
pub mod generate;
mod instruction;
mod mbarrier;
mod parse;
pub mod run;
pub mod show;
mod spelling;
mod test;
mod validate;

pub use condition::{Item, Outcome, Quantifier};
pub use files::{files_under, read};
pub use memory_model::{Model, Scope};
pub use parse::parse;
pub use test::{Dialect, Space, Test};
