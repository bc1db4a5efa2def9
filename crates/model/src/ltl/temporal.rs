//! A formula as a reader gives it.

/// A formula of linear temporal logic.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Temporal<Atom> {
    Atom(Atom),
    Not(Box<Self>),
    Next(Box<Self>),
    Always(Box<Self>),
    Eventually(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
    Iff(Box<[Self; 2]>),
    Until(Box<[Self; 2]>),
    WeakUntil(Box<[Self; 2]>),
    Release(Box<[Self; 2]>),
}

use Temporal::*;

impl<A> Temporal<A> {
    pub(super) fn operands(&self) -> &[Self] {
        match self {
            Atom(_) => &[],
            Not(a) | Next(a) | Always(a) | Eventually(a) => std::slice::from_ref(a),
            And(both) | Or(both) | Iff(both) | Until(both) | WeakUntil(both) | Release(both) => {
                &both[..]
            }
        }
    }

    /// Its atoms, from left to right.
    pub fn atoms(&self) -> Vec<&A> {
        if let Atom(atom) = self {
            vec![atom]
        } else {
            self.operands().iter().flat_map(Self::atoms).collect()
        }
    }

    /// Whether it has the operator `X`.
    pub fn has_next(&self) -> bool {
        matches!(self, Next(_)) || self.operands().iter().any(Self::has_next)
    }

    /// The same formula over other atoms.
    pub fn map<B>(&self, new: &mut dyn FnMut(&A) -> B) -> Temporal<B> {
        let mut pair = |both: &[Self; 2]| Box::new(both.each_ref().map(|it| it.map(new)));
        match self {
            And(both) => And(pair(both)),
            Or(both) => Or(pair(both)),
            Iff(both) => Iff(pair(both)),
            Until(both) => Until(pair(both)),
            WeakUntil(both) => WeakUntil(pair(both)),
            Release(both) => Release(pair(both)),
            Atom(atom) => Atom(new(atom)),
            Not(a) => Not(Box::new(a.map(new))),
            Next(a) => Next(Box::new(a.map(new))),
            Always(a) => Always(Box::new(a.map(new))),
            Eventually(a) => Eventually(Box::new(a.map(new))),
        }
    }
}
