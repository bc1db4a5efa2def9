//! Explains what a proof left open: replays alarms, guesses conditions, and suggests fixes.
//!
//! Nothing here can discharge an obligation.

pub mod barrier_fix;
mod chain;
pub mod conditions;
pub mod describe;
pub mod explanation;
pub mod extents;
pub mod fence_fix;
pub mod fences;
mod hazards;
pub mod replay;
mod tables;
