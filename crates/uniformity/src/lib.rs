//! Which values differ between threads, along which axes, and what follows from that: findings
//! about divergence and memory access, and thread coarsening.

mod analysis;
mod coarsen;
mod findings;
mod strides;
pub mod tune;

pub use analysis::{Axes, Uniformity, Variance};
pub use coarsen::{Coarsening, is_vectorised};
pub use findings::{Finding, FindingKind, Item, KernelReport};
pub use strides::Stride;
