//! Formulas that hold for every index, and their instances at the elements that a question reads.

use super::term::{Node, Role, Term, Terms};

/// One variable takes at most this many values, and one formula has at most that many instances.
const MOST: (usize, usize) = (12, 150);

/// A variable that runs from `low` to just before `high`. Those may name earlier variables.
#[derive(Clone, Copy)]
pub struct Bound {
    /// The variable.
    pub variable: Term,
    /// Its first value.
    pub low: Term,
    /// One past its last.
    pub high: Term,
}

/// A formula that is true for all values of its variables.
#[derive(Clone)]
pub struct Quantified {
    /// The variables, outermost first.
    pub bounds: Vec<Bound>,
    /// The formula.
    pub body: Term,
}

/// An element whose offset is `step * variable + rest`, where `rest` names no bound variable.
#[derive(Clone, Copy)]
pub struct Trigger {
    /// The element.
    pub element: Term,
    /// The bytes between two values of the variable.
    pub step: i128,
    /// The offset at 0.
    pub rest: Term,
}

impl Quantified {
    /// The body and the ends of each range.
    pub fn roots(&self) -> Vec<Term> {
        self.bounds.iter().flat_map(|bound| [bound.low, bound.high]).chain([self.body]).collect()
    }

    /// Rewrites the body and the ends of each range.
    pub fn map(&self, mut rewrite: impl FnMut(Term) -> Term) -> Quantified {
        let bound =
            |bound: &Bound| Bound { low: rewrite(bound.low), high: rewrite(bound.high), ..*bound };
        Quantified { bounds: self.bounds.iter().map(bound).collect(), body: rewrite(self.body) }
    }

    /// Its variables, outermost first.
    pub fn variables(&self) -> Vec<Term> {
        self.bounds.iter().map(|bound| bound.variable).collect()
    }

    /// The elements that a variable picks by itself.
    pub fn triggers(&self, variable: Term, terms: &mut Terms) -> Vec<Trigger> {
        let (variables, elements) = (self.variables(), terms.elements(&self.roots()));
        let trigger = |(element, offset): (Term, Term)| {
            let step = terms.parts(offset).0.iter().find(|part| part.0 == variable)?.1;
            let rest = terms.combine(&[(offset, 1), (variable, -step)], 0);
            let closed = terms.subterms(&[rest]).iter().all(|term| !variables.contains(term));
            closed.then_some(Trigger { element, step, rest })
        };
        elements.into_iter().filter_map(trigger).collect()
    }

    /// That some values lie in their ranges.
    pub fn covers(&self, values: &[Term], terms: &mut Terms) -> Term {
        let (mut with, mut tests) = (self.substitution(values, terms), Vec::new());
        for (bound, &value) in self.bounds.iter().zip(values) {
            let [low, high] = [bound.low, bound.high].map(|end| terms.substitute(end, &mut with));
            tests.extend([terms.at_most(low, value), terms.less(value, high)]);
        }
        terms.and(&tests)
    }

    /// What it says of some values, which may be any integers.
    pub fn at(&self, values: &[Term], terms: &mut Terms) -> Term {
        let (covered, mut with) = (self.covers(values, terms), self.substitution(values, terms));
        let body = terms.substitute(self.body, &mut with);
        terms.implies(covered, body)
    }

    /// What it says of the last value of each variable.
    pub fn body_at_end(&self, terms: &mut Terms) -> Term {
        let mut pairs: Vec<(Term, Term)> = Vec::new();
        for bound in &self.bounds {
            let end = terms.replace(bound.high, &pairs);
            pairs.push((bound.variable, terms.offset(end, -1)));
        }
        self.at(&pairs.into_iter().map(|pair| pair.1).collect::<Vec<_>>(), terms)
    }

    fn substitution(&self, values: &[Term], terms: &Terms) -> super::Substitution {
        terms.substitution(self.variables().into_iter().zip(values.iter().copied()))
    }

    /// The values for which a variable picks one of some elements.
    fn candidates(&self, variable: Term, read: &[(Term, Term)], terms: &mut Terms) -> Vec<Term> {
        let mut values = Vec::new();
        for Trigger { element, step, rest } in self.triggers(variable, terms) {
            for &(_, offset) in
                read.iter().filter(|known| terms.same_symbol(known.0, element)).collect::<Vec<_>>()
            {
                let gap = terms.combine(&[(offset, step.signum()), (rest, -step.signum())], 0);
                let (parts, constant) = terms.parts(gap);
                let other_field =
                    constant % step != 0 && parts.iter().all(|part| part.1 % step == 0);
                let value = terms.div_by(gap, step.abs());
                values.extend((!other_field && !values.contains(&value)).then_some(value));
            }
        }
        values.truncate(MOST.0);
        values
    }
}

impl Terms {
    fn same_symbol(&self, a: Term, b: Term) -> bool {
        matches!((&self[a], &self[b]), (Node::Apply(f, _), Node::Apply(g, _)) if f == g)
    }

    /// The elements of arrays within some terms, each with its offset, inner ones first.
    pub fn elements(&self, roots: &[Term]) -> Vec<(Term, Term)> {
        let element = |term: Term| match &self[term] {
            Node::Apply(_, args) if self.role(term).and_then(Role::contents).is_some() => {
                (args.len() == 1).then(|| (term, args[0]))
            }
            _ => None,
        };
        self.subterms(roots).into_iter().filter_map(element).collect()
    }

    /// Replaces each element with what a function makes of it and of its rewritten offset.
    pub fn map_elements(
        &mut self,
        root: Term,
        mut replace: impl FnMut(&mut Terms, Term, Term) -> Option<Term>,
    ) -> Term {
        let mut pairs = Vec::new();
        for (element, offset) in self.elements(&[root]) {
            let offset = self.replace(offset, &pairs);
            pairs.extend(replace(self, element, offset).map(|value| (element, value)));
        }
        self.replace(root, &pairs)
    }

    /// A formula, with what some quantified ones say of the elements that it reads and of their
    /// neighbours.
    pub(super) fn instantiate(&mut self, mut formula: Term, all: &[Quantified]) -> Term {
        for last_round in [false, true] {
            let (read, mut parts) = (self.elements(&[formula]), vec![formula]);
            for quantified in all.iter().filter(|rule| last_round || rule.bounds.len() == 1) {
                let mut choices = vec![Vec::new()];
                for variable in quantified.variables() {
                    let values = quantified.candidates(variable, &read, self);
                    let longer = choices.iter().flat_map(|choice: &Vec<Term>| {
                        values.iter().map(move |&value| [&choice[..], &[value]].concat())
                    });
                    choices = longer.take(MOST.1).collect();
                }
                parts.extend(choices.iter().map(|values| quantified.at(values, self)));
            }
            formula = self.and(&parts);
        }
        formula
    }
}
