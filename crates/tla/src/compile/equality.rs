//! Comparing symbolic values.

use itertools::Itertools;

use super::symbolic::Symbolic::{self, *};
use super::symbolic::{Class, MAX_CASES};
use super::terms::Term;
use super::{Compiler, Result};
use crate::value::{Sort, Value};

impl Compiler<'_> {
    /// Whether the two are equal. Values of different sorts are not.
    pub fn equal(&mut self, a: &Symbolic, b: &Symbolic) -> Result<Term> {
        self.spend(1)?;
        let class = match (a, b) {
            _ if a.is_same(b) => return Ok(self.t.yes),
            (Known(_), Known(_)) | (Undefined, _) | (_, Undefined) => return Ok(self.t.no),
            (Either(parts), other) | (other, Either(parts)) => {
                let mut any = self.t.no;
                for (when, part) in parts.iter() {
                    let is_equal = self.equal(part, other)?;
                    let is_it = self.t.and(*when, is_equal);
                    any = self.t.or(any, is_it);
                }
                return Ok(any);
            }
            _ if a.class() != b.class() => return Ok(self.t.no),
            _ => a.class().expect("it is defined"),
        };
        Ok(match class {
            Class::Int => {
                let ((x, p, q), (y, r, s)) = (self.as_int(a), self.as_int(b));
                if q < r || s < p { self.t.no } else { self.t.equal(x, y) }
            }
            Class::Atom => match (a, b) {
                (Known(value), other) | (other, Known(value)) => {
                    self.atom_is(other, |it| it == value)
                }
                _ => {
                    let ((x, first), (y, second)) = (self.as_atom(a), self.as_atom(b));
                    let x = self.renumber(x, &first, &second);
                    self.t.equal(x, y)
                }
            },
            Class::Set => {
                let (x, y) = (self.as_set(a), self.as_set(b));
                let mut all = self.t.yes;
                if x.iter().chain(y.iter()).all(|it| it.1.known().is_some()) {
                    for sides in
                        x.iter().merge_join_by(y.iter(), |x, y| x.1.known().cmp(&y.1.known()))
                    {
                        let (p, q) = sides.map_any(|it| it.0, |it| it.0).or(self.t.no, self.t.no);
                        let same = self.t.same_truth(p, q);
                        all = self.t.and(all, same);
                    }
                    return Ok(all);
                }
                for ((is_there, element), other) in
                    x.iter().map(|it| (it, &y)).chain(y.iter().map(|it| (it, &x)))
                {
                    let has = self.has(other, element)?;
                    let holds = self.t.implies(*is_there, has);
                    all = self.t.and(all, holds);
                }
                all
            }
            Class::Function => {
                let (f, g) = (self.as_function(a), self.as_function(b));
                let lengths = f.length.as_ref().zip(g.length.as_ref());
                let mut all = lengths.map_or(Ok(self.t.yes), |(x, y)| self.equal(x, y))?;
                for (_, (p, x), (q, y)) in self.aligned(&f, &g) {
                    let same_key =
                        if lengths.is_some() { self.t.yes } else { self.t.same_truth(p, q) };
                    all = self.t.and(all, same_key);
                    if all == self.t.no {
                        break;
                    }
                    if p != self.t.no && q != self.t.no {
                        let same_value = self.equal(&x, &y)?;
                        let holds = self.t.implies(if q == self.t.yes { q } else { p }, same_value);
                        all = self.t.and(all, holds);
                    }
                }
                all
            }
        })
    }

    pub fn has(&mut self, elements: &[(Term, Symbolic)], wanted: &Symbolic) -> Result<Term> {
        let (known, mut others) =
            elements.split_at(elements.partition_point(|it| it.1.known().is_some()));
        let no = self.t.no;
        let find = |value: &Value| {
            known.binary_search_by(|it| it.1.known().cmp(&Some(value))).map_or(no, |at| known[at].0)
        };
        let mut any = match wanted {
            Known(value) => find(value),
            Atom(index, values) => self.t.indexed(*index, &values.iter().map(find).collect_vec()),
            Int(term, low, high) if high - low < MAX_CASES as i64 => {
                let index = self.t.plus(*term, -low);
                self.t.indexed(
                    index,
                    &(*low..=*high).map(|it| find(&Value::Int(it as i32))).collect_vec(),
                )
            }
            _ => {
                others = elements;
                no
            }
        };
        for (is_there, element) in others {
            let is_equal = self.equal(element, wanted)?;
            let is_it = self.t.and(*is_there, is_equal);
            any = self.t.or(any, is_it);
        }
        Ok(any)
    }

    /// Whether two values may be compared at all.
    pub fn are_comparable(&mut self, a: &Symbolic, b: &Symbolic) -> Term {
        let [first, second] = [a, b].map(|value| {
            let mut sorts = Vec::new();
            for (when, class, part) in self.alternatives(value) {
                match class {
                    Class::Int => sorts.push((when, Sort::Int)),
                    Class::Set => sorts.push((when, Sort::Set)),
                    Class::Function => sorts.push((when, Sort::Function)),
                    Class::Atom => sorts.extend([Sort::Bool, Sort::Str].map(|sort| {
                        let is_it = self.atom_is(&part, |it| it.sort() == sort);
                        (self.t.and(when, is_it), sort)
                    })),
                }
            }
            sorts
        });
        let clashes = first.iter().cartesian_product(&second).filter(|(x, y)| x.1 != y.1);
        let clashes = clashes.map(|(x, y)| self.t.and(x.0, y.0)).collect_vec();
        let any = self.t.any(clashes);
        self.t.not(any)
    }
}
