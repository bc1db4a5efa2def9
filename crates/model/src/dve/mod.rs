//! DVE, the language of DiVinE and of the BEEM benchmark.

mod lower;
mod parse;

use report::{Diagnostic, Severity, Source};

use crate::syntax::{Comments, Dialect, Parser};
use crate::{Model, Result};

impl Model {
    /// Reads a DVE model.
    pub fn from_dve(source: &Source) -> Result<Model> {
        let mut parser = Parser::new(source, Comments::C, Dialect::Dve)?;
        let file = parse::file(&mut parser)?;
        let mut model = lower::lower(&file, &parser)?;
        if let Some(span) = parser.ambiguous_grouping {
            let warning =
                Diagnostic::new(Severity::Note, "C's precedence is used here, as in LTSmin")
                    .at(source, span, "evaluated first")
                    .help("DiVinE's interpreter would go left to right; brackets settle it");
            model.warnings.push(warning);
        }
        Ok(model)
    }
}
