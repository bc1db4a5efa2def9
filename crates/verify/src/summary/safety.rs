//! Notes the operands that the conditions of [`Safety`] are about.

use std::collections::BTreeMap;

use kernel::*;
use logic::Term;
use smallvec::SmallVec;

use super::{Executor, Point};

/// One execution of an access, a division or the end of an [`Index`].
pub struct Execution {
    pub point: Point,
    /// The address with the length of a run of bytes, the divisor, or the index's operands.
    pub operands: SmallVec<[Term; 2]>,
}

/// An arbitrary iteration of a loop.
#[derive(Clone, Copy)]
pub struct Round {
    /// The path to the loop.
    pub entered: Term,
    /// What the paths within it say of an iteration that is reached. It may be true of others.
    pub reached: Term,
    /// Exactly when the next iteration follows.
    pub repeats: Term,
}

impl Executor<'_, '_> {
    pub(super) fn indices(&self) -> BTreeMap<Value, Index> {
        match self.options.checks.overflow && !self.probing {
            true => self.kernel.indices(&self.uniformity.flow),
            false => BTreeMap::new(),
        }
    }

    pub(super) fn note_operands(&mut self, inst: Value) {
        let (kernel, checks) = (self.kernel, self.options.checks);
        let operands = match self.indices.get(&inst) {
            _ if self.probing => return,
            Some(index) => &index.operands[..],
            None if checks.alignment && kernel.alignment(inst).is_some() => {
                &kernel[inst].args[..if matches!(kernel[inst].op, Op::Span(..)) { 2 } else { 1 }]
            }
            None if checks.division && kernel.divisor(inst).is_some() => &kernel[inst].args[1..],
            None => return,
        };
        let operands = operands.iter().map(|&operand| self.value(operand)).collect();
        let execution = Execution { point: self.point(inst), operands };
        self.summary.executions.entry(inst).or_default().push(execution);
    }
}
