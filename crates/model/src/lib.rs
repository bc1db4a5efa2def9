//! One transition system, a reader for each format, and the reference interpreter.
//!
//! A state is a vector of `i32` cells. Readers lower everything, channels and priorities included,
//! to guarded commands over those cells.

mod dve;
mod expr;
mod interpret;
mod ltl;
mod names;
mod network;
mod observer;
mod output;
mod queue;
mod rules;
mod slco;
mod syntax;
mod system;

use std::path::{Path, PathBuf};

use report::{Diagnostic, Source};

pub use expr::{BinaryOp, Expr, ExprId, Exprs};
pub use interpret::{Fault, FaultKind, Step};
pub use ltl::{Automaton, Temporal};
use network::Network;
pub use observer::{Edge, Observer};
pub use output::{Output, Piece};
pub use rules::{Image, Rule, Rules, View};
pub use system::*;

/// The result of reading something that a user wrote.
pub type Result<T> = std::result::Result<T, Diagnostic>;

/// Choices in how a file is read.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Check that the last process of a network never reaches its state 1.
    pub last_is_monitor: bool,
    /// An `.aut` file that watches the network and must never reach its state 1.
    pub monitor: Option<PathBuf>,
    /// Let a visible action that no vector names fire alone, rather than block it.
    pub unlisted_actions_are_local: bool,
}

impl Model {
    /// Reads a model, in the format that its extension names. A bare name stands for a `.gpf`.
    pub fn read(path: &Path, options: &ReadOptions) -> Result<Model> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let gpf = path.with_added_extension("gpf");
        let (path, extension) = match extension.as_str() {
            known @ ("dve" | "slco" | "aut" | "exp" | "gpf") => (path, known),
            _ if gpf.is_file() => (gpf.as_path(), "gpf"),
            _ => {
                let message = format!("{} is not a model that can be read", path.display());
                return Err(Diagnostic::error(message)
                    .help("name a .tla, .pml, .pnml, .dve, .slco, .exp, .aut or .gpf file"));
            }
        };
        if matches!(extension, "dve" | "slco")
            && (options.last_is_monitor || options.monitor.is_some())
        {
            return Err(Diagnostic::error("a monitor needs a network: .exp, .aut or .gpf")
                .help("state the property with --invariant or --ltl"));
        }
        let source = Source::read(path)?;
        let mut model = match extension {
            "dve" => Model::from_dve(&source),
            "slco" => Model::from_slco(&source),
            "aut" => Network::from_aut(path, source)?.into_model(options),
            "exp" => Network::from_exp(path, &source, options)?.into_model(options),
            _ => Network::from_gpf(&source)?.into_model(options),
        }?;
        model.files.insert(0, path.to_owned());
        Ok(model)
    }
}
