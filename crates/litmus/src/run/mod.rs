//! What the card really does.
//!
//! [`Harness::build`] compiles a test and checks its machine code, [`Card::sample`] runs and tunes it,
//! and [`Observation::judge`] sets the outcomes against the model.

mod asynchronous;
mod build;
pub mod campaign;
mod card;
mod configuration;
mod homes;
mod instructions;
mod kernel;
mod launch;
mod meetings;
mod observation;
mod optcheck;
mod plan;
mod sample;
mod sass;
mod tuner;

use report::Diagnostic;

pub use self::build::Harness;
pub use self::card::Card;
pub use self::configuration::Configuration;
pub use self::observation::{Observation, RunVerdict, Seen, allowed_outcomes};
pub use self::sample::{Budget, Sample};

/// Why a test was not run.
#[derive(Clone, Debug)]
pub enum Refusal {
    /// It is wrong, the card lacks what it needs, or a tool failed.
    Bad(Diagnostic),
    /// It needs what the harness cannot do, or ptxas would not leave it as it is.
    Unsupported(Diagnostic),
}

impl From<Diagnostic> for Refusal {
    fn from(fault: Diagnostic) -> Refusal {
        Refusal::Bad(fault)
    }
}

impl From<gpu::Error> for Refusal {
    fn from(error: gpu::Error) -> Refusal {
        Refusal::Bad(Diagnostic::error(error.to_string()))
    }
}
