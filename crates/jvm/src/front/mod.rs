//! From bytecode to the IR: every implicit check made explicit, and substitutes put in place.

mod builder;
mod calls;
mod handlers;
mod handles;
mod lambda;
mod lift;
mod link;
mod operators;
mod origins;
mod substitutes;

pub use lambda::{Lambda, LambdaClue, lambda_class, resolve_lambda};
pub use lift::{lift, lift_for_host};
pub use origins::{captured_name, launched_block};
