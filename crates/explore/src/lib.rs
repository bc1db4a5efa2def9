//! Searches every state of a [`model::Model`], on the GPU or the CPU. Start at [`check`].
//!
//! The data flows one way: `analysis` finds ranges and conflicts, `arrange` picks a `layout`, `code`
//! lowers the model to operations on packed words, `cpu` and `gpu` run those as an `engine` under
//! the `store`, and `search` drives the store. A violation becomes a [`Trace`] only by being
//! replayed on the model's interpreter.

mod analysis;
mod arrange;
mod chart;
mod check;
mod code;
mod cpu;
mod dive;
mod engine;
mod enumerate;
mod export;
mod gpu;
mod guess;
mod launch;
mod layout;
mod net;
mod notes;
mod options;
mod outcome;
mod ownership;
mod plan;
mod reduction;
mod replay;
mod sample;
mod search;
mod staging;
mod stepper;
mod store;
mod trace;

pub use check::{check, check_rules, check_within, compile_for_gpu, cuda_source};
pub use cpu::available_bytes;
pub use export::{Graph, export};
pub use net::recurring_transitions;
pub use notes::Notes;
pub use options::*;
pub use outcome::{Outcome, Seconds};
pub use reduction::Reduction;
pub use search::{Counts, Solo, Team};
pub use stepper::{Stepper, Walker};
pub use trace::{Change, Step, Trace, Value};

/// Why a search could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options do not go together, or a file that they name cannot be used.
    #[error("{0}")]
    Usage(String),
    /// The GPU was asked for and cannot be used.
    #[error("the GPU cannot be used: {0}")]
    NoGpu(String),
    /// The states do not fit.
    #[error("out of memory")]
    OutOfMemory,
    /// The model is past one of the limits in the manual.
    #[error("{0}")]
    Limit(String),
    /// A file could not be read or written during the search.
    #[error("{0}")]
    Disk(String),
    /// The user asked for a stop.
    #[error("interrupted")]
    Interrupted,
    /// Another rank has stopped.
    #[error("rank {0} could not go on")]
    Rank(usize),
    /// A value did not fit the bits that were guessed for it. [`check`] starts again without guessing.
    #[error("internal error: a value does not fit the state's layout")]
    Misfit,
    /// A fault of Warpcheck or of the machine.
    #[error("internal error: {0}")]
    Internal(String),
}

impl From<::gpu::Error> for Error {
    fn from(error: ::gpu::Error) -> Error {
        match error {
            ::gpu::Error::OutOfMemory => Error::OutOfMemory,
            ::gpu::Error::Unavailable(_) | ::gpu::Error::Tool(_) => Error::NoGpu(error.to_string()),
            ::gpu::Error::Compile(_) | ::gpu::Error::Driver(_) => {
                Error::Internal(error.to_string())
            }
        }
    }
}
