//! SLCO, the language of GPUexplore 3.0.

mod channels;
mod lower;
mod parse;

use report::Source;

use crate::syntax::{Comments, Dialect, Parser};
use crate::{Model, Result};

impl Model {
    /// Reads an SLCO model.
    pub fn from_slco(source: &Source) -> Result<Model> {
        let mut parser = Parser::new(source, Comments::C, Dialect::Slco)?;
        let file = parse::file(&mut parser)?;
        lower::lower(&file, &parser)
    }
}
