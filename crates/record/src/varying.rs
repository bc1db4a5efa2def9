//! Numbers that keep changing, such as seeds and step counts, and would make each launch distinct.
//!
//! The injected library compiles this file too, so it uses only `std`.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::arguments::{Argument, POINTER, WORD};

/// The values seen among one kernel's launches of one size.
#[derive(Default)]
pub struct Varying {
    first: Vec<Argument>,
    /// Only for the numbers that have differed from the first launch's.
    values: HashMap<(usize, usize), HashSet<u64>>,
    /// The arguments, and their bytes, that took too many values.
    pub endless: Vec<(usize, Range<usize>)>,
}

impl Varying {
    /// Takes note of a launch. A number is endless once it has had more than `limit` values.
    pub fn count(&mut self, arguments: &[Argument], limit: usize) {
        if self.first.is_empty() {
            self.first = arguments.to_vec();
        }
        for (index, (now, first)) in arguments.iter().zip(&self.first).enumerate() {
            let size = now.bytes.len();
            let width = if size > POINTER { WORD } else { POINTER };
            for bytes in (0..size).step_by(width).map(|at| at..size.min(at + width)) {
                if now.bytes[bytes.clone()] == first.bytes[bytes.clone()] {
                    continue;
                }
                let values = self.values.entry((index, bytes.start)).or_default();
                if values.len() <= limit {
                    values.extend([now, first].iter().filter_map(|it| it.value(bytes.clone())));
                    self.endless.extend((values.len() > limit).then_some((index, bytes)));
                }
            }
        }
    }

    /// Makes each endless number any value.
    pub fn blank(&self, arguments: &mut [Argument]) {
        for (index, bytes) in &self.endless {
            let argument = &mut arguments[*index];
            argument.bytes[bytes.clone()].fill(None);
            argument.pointers.retain(|it| it.at >= bytes.end || it.at + POINTER <= bytes.start);
        }
    }
}
