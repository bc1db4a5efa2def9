//! The compiled steps of a model of [`model::Rules`], for a reader that needs single states or edges.

use std::sync::Arc;

use model::Model;

use crate::code::{Effort, Native, Scratch, least_image};
use crate::plan::Plan;
use crate::{Deadlock, Error};

/// A model's steps as machine code, on packed states.
pub struct Stepper {
    pub(crate) code: Arc<Native>,
}

/// One thread's use of a [`Stepper`].
pub struct Walker<'a> {
    code: &'a Native,
    scratch: Scratch,
    fired: Vec<u64>,
}

impl Stepper {
    /// Code that is quick to make, or with `is_optimised` quick to run.
    pub fn new(model: &Model, deadlock: Deadlock, is_optimised: bool) -> Result<Stepper, Error> {
        let effort = if is_optimised { Effort::Full } else { Effort::Quick };
        Ok(Stepper { code: Plan::new(model, deadlock).code(effort)? })
    }

    /// The initial states, one after the other.
    pub fn initial(&self) -> impl Iterator<Item = &[u64]> {
        let program = self.code.program();
        program.initial.chunks(program.layout.words)
    }

    /// The value of each cell.
    pub fn unpack(&self, state: &[u64]) -> Vec<i32> {
        self.code.program().layout.unpack(state)
    }

    /// The packed state that stands for the one with these cells.
    pub fn pack(&self, model: &Model, cells: &[i32]) -> Vec<u64> {
        let symmetries = model.rules.as_ref().map_or(&[][..], |rules| &rules.symmetries);
        least_image(&self.code.program().layout, symmetries, cells)
    }

    /// Fills `key` with what tells a state from others. The model must have a [`model::View`].
    pub fn view(&self, state: &[u64], key: &mut Vec<u64>) {
        self.code.view(state, key);
    }

    /// Fills `bits` with those of the model's observations of states, or of steps if there is a `next`.
    #[inline]
    pub fn observe<'a>(
        &self,
        state: &[u64],
        next: Option<&[u64]>,
        bits: &'a mut Vec<u64>,
    ) -> &'a [u64] {
        self.code.observe(state, next, bits)
    }

    /// Room for one thread to take steps in.
    pub fn walker(&self) -> Walker<'_> {
        let scratch = self.code.scratch();
        Walker { code: &self.code, fired: scratch.fired.clone(), scratch }
    }
}

impl Walker<'_> {
    /// Visits each successor. False if the state or one of its steps is a violation.
    pub fn successors(&mut self, state: &[u64], mut visit: impl FnMut(&[u64])) -> bool {
        let expansion = self.code.successors(state, 0, &mut self.scratch, |next| visit(next.words));
        let is_sound = expansion.flags == 0;
        for (all, new) in self.fired.iter_mut().zip(&mut self.scratch.fired) {
            *all |= std::mem::take(new) * u64::from(is_sound);
        }
        is_sound
    }

    /// The rules that were enabled in some state with no violation, since this was last asked.
    pub fn take_fired(&mut self) -> Vec<usize> {
        let fired = self.code.program().members(&self.fired);
        self.fired.fill(0);
        fired
    }
}
