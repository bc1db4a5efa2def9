//! Accesses to runs of bytes.

use kernel::*;

use super::{Executor, PER_THREAD};
use logic::{FALSE, Range, Role, Term};

/// A longer run is listed as one arbitrary byte of it.
const LONGEST_ACCESS: i128 = 128;

impl Executor<'_, '_> {
    pub(super) fn span(&mut self, inst: Value, start: Term, length: Term) -> Option<Term> {
        let length = self.terms().read(length, 32, Sign::Unsigned);
        let longest = self.terms().range(length).high;
        let none = self.terms().zero(length);
        let full = self.terms().inside(length, Range::exactly(longest));
        let (address, bytes, happens) = if (1..=LONGEST_ACCESS).contains(&longest)
            && self.is_all_or_nothing(none, full)
        {
            (start, longest as u8, self.terms().not(none))
        } else {
            let index = self.fresh(Role::Unknown, Range::new(0, (longest - 1).max(0)), PER_THREAD);
            (self.terms().add(start, index), 1, self.terms().less(index, length))
        };
        self.here.path.push(happens);
        let data = self.access(inst, address, bytes);
        self.here.path.pop();
        data
    }

    fn is_all_or_nothing(&mut self, none: Term, full: Term) -> bool {
        let partial = [none, full].map(|case| self.terms().not(case));
        self.terms().and(&partial) == FALSE
    }
}
