//! Checks place/transition nets in PNML, and the Model Checking Contest's formulas about them.
//! Start at [`Net::read`] and [`Net::check`].

mod check;
mod formula;
mod linear;
mod pnml;
mod xml;

use model::{ExprId, Model};
use report::Diagnostic;
use rustc_hash::FxHashMap;

pub use check::{Answer, Report};

type Result<T> = std::result::Result<T, Diagnostic>;

/// A net, and the formulas to answer about it.
pub struct Net {
    /// It has a cell for each place, in order, and a transition for each of the net's.
    pub model: Model,
    places: FxHashMap<String, ExprId>,
    transitions: FxHashMap<String, usize>,
    formulas: Vec<(String, formula::Formula)>,
}
