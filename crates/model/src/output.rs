//! Text that a step prints, which traces show.

use crate::{ExprId, Model};

/// A `printf` within a transition.
#[derive(Clone, Debug)]
pub struct Output {
    /// How many of the transition's effects come before it.
    pub position: usize,
    /// Whether it is reached.
    pub condition: ExprId,
    /// What it prints.
    pub pieces: Vec<Piece>,
}

/// A part of an [`Output`].
#[derive(Clone, Debug)]
pub enum Piece {
    /// As it stands.
    Text(String),
    /// A value, and the letter of its conversion as in C.
    Number(ExprId, char),
    /// A value, and the names of those from 1 up.
    Name(ExprId, Vec<String>),
}

impl Model {
    /// What a transition prints when it is taken from a state, up to any fault.
    pub fn output_of(&self, transition: usize, source: &[i32]) -> String {
        let (Some(outputs), mut text) = (self.outputs.get(&transition), String::new()) else {
            return String::new();
        };
        _ = self.execute(
            &self.transitions[transition].effects,
            0,
            &mut source.to_vec(),
            |position, state| {
                let value = |expr| self.evaluate(expr, state).unwrap_or(0);
                let reached =
                    outputs.iter().filter(|it| it.position == position && value(it.condition) != 0);
                text.extend(reached.flat_map(|output| &output.pieces).map(|piece| match *piece {
                    Piece::Text(ref text) => text.clone(),
                    Piece::Number(expr, 'c') => char::from(value(expr) as u8).to_string(),
                    Piece::Number(expr, 'u') => (value(expr) as u32).to_string(),
                    Piece::Number(expr, 'o') => format!("{:o}", value(expr)),
                    Piece::Number(expr, 'x') => format!("{:x}", value(expr)),
                    Piece::Name(expr, ref names)
                        if let Some(name) = names.get((value(expr) as usize).wrapping_sub(1)) =>
                    {
                        name.clone()
                    }
                    Piece::Number(expr, _) | Piece::Name(expr, _) => value(expr).to_string(),
                }));
            },
        );
        text
    }
}
