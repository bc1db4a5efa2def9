//! Which values differ between threads, along which axes, and what follows from that.

mod analysis;

pub use analysis::{Axes, Uniformity, Variance};
