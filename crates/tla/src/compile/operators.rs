//! The operators on symbolic values. One with no rule here is applied to each case of its arguments.

use itertools::Itertools;
use model::BinaryOp;

use super::symbolic::{Class, Entry, Symbolic};
use super::terms::Term;
use super::{Compiler, Result};
use crate::operators::Operator;
use crate::value::Value;
use Symbolic::{Known, Undefined};

impl Compiler<'_> {
    pub fn at_most(&mut self, a: &Symbolic, b: &Symbolic) -> Term {
        let ((x, p, q), (y, r, s)) = (self.as_int(a), self.as_int(b));
        let is_small = [p, q, r, s].iter().all(|bound| bound.abs() < 1 << 29);
        match () {
            () if q <= r || p > s => self.t.truth(q <= r),
            () if r == s => self.t.at_most(x, r, is_small),
            () if p == q => {
                let is_less = self.t.at_most(y, p - 1, is_small);
                self.t.not(is_less)
            }
            () => self.t.exprs.binary(BinaryOp::Le, x, y),
        }
    }

    pub fn strict(&mut self, operator: Operator, args: &[Symbolic]) -> Result<Symbolic> {
        use Operator::*;
        if args.iter().any(|arg| matches!(arg, Undefined)) {
            return Ok(self.undefined());
        }
        if args.iter().all(|arg| arg.known().is_some()) {
            return self.by_cases(operator, args);
        }
        let is_textual = || self.alternatives(&args[0]).iter().all(|part| part.1 == Class::Atom);
        let condition = match operator {
            Not => {
                let truth = self.as_bool(&args[0]);
                self.t.not(truth)
            }
            Equivalent => {
                let (a, b) = (self.as_bool(&args[0]), self.as_bool(&args[1]));
                self.t.same_truth(a, b)
            }
            Equal => {
                let are_comparable = self.are_comparable(&args[0], &args[1]);
                self.require(are_comparable);
                self.equal(&args[0], &args[1])?
            }
            AtMost => self.at_most(&args[0], &args[1]),
            AtLeast => self.at_most(&args[1], &args[0]),
            Less | Greater => {
                let opposite = if operator == Less {
                    self.at_most(&args[1], &args[0])
                } else {
                    self.at_most(&args[0], &args[1])
                };
                self.t.not(opposite)
            }
            Negate => return self.arithmetic(Subtract, &Symbolic::int(0), &args[0]),
            Add | Subtract | Multiply | Divide | Modulo => {
                return self.arithmetic(operator, &args[0], &args[1]);
            }
            SetOf | Cup | Cap | Minus | BigUnion | Cardinality | SetToSeq => {
                return self.on_sets(operator, args);
            }
            TupleOf => {
                return Ok(self.sequence(Symbolic::int(args.len() as i64), args.iter().cloned()));
            }
            MapOf => return self.map_of(args),
            Merge => return self.merged(&args[0], &args[1]),
            Len | Head | Tail | Append | Concatenate | SubSeq if !is_textual() => {
                return self.on_sequences(operator, args);
            }
            _ => return self.by_cases(operator, args),
        };
        Ok(self.boolean(condition))
    }

    fn by_cases(&mut self, operator: Operator, args: &[Symbolic]) -> Result<Symbolic> {
        let names = &self.spec.program.names;
        if let Some(values) =
            args.iter().map(|arg| arg.known().cloned()).collect::<Option<Vec<_>>>()
        {
            return Ok(operator.apply(&values, names).map_or_else(|_| self.undefined(), Known));
        }
        let (factors, mut options) =
            (args.iter().map(|arg| self.cases(arg)).try_collect()?, Vec::new());
        for (is_it, values) in self.product(factors)? {
            match operator.apply(&values, names) {
                Ok(value) => options.push((is_it, Known(value))),
                Err(_) => self.faults.push(is_it),
            }
        }
        self.one_of(options)
    }

    pub fn arithmetic(
        &mut self,
        operator: Operator,
        a: &Symbolic,
        b: &Symbolic,
    ) -> Result<Symbolic> {
        let ((x, p, q), (y, r, s)) = (self.as_int(a), self.as_int(b));
        let exprs = &mut self.t.exprs;
        let (term, ends) = match operator {
            Operator::Add if r == s => (self.t.plus(x, r), vec![p + r, q + s]),
            Operator::Add if p == q => (self.t.plus(y, p), vec![p + r, q + s]),
            Operator::Add => (exprs.binary(BinaryOp::Add, x, y), vec![p + r, q + s]),
            Operator::Subtract if r == s => (self.t.plus(x, -r), vec![p - s, q - r]),
            Operator::Subtract => (exprs.binary(BinaryOp::Sub, x, y), vec![p - s, q - r]),
            Operator::Multiply => {
                (exprs.binary(BinaryOp::Mul, x, y), vec![p * r, p * s, q * r, q * s])
            }
            Operator::Modulo if r == s && p >= 0 && q < r => (x, vec![p, q]),
            // A multiple of the divisor makes the dividend positive, where C's division is TLA+'s.
            _ if r == s && r > 0 && q - p + r < i32::MAX.into() => {
                let turns = p.div_euclid(r).min(0);
                let raised = self.t.plus(x, -turns * r);
                if operator == Operator::Modulo {
                    (self.t.exprs.binary(BinaryOp::Rem, raised, y), vec![0, r - 1])
                } else {
                    let quotient = self.t.exprs.binary(BinaryOp::Div, raised, y);
                    (self.t.plus(quotient, turns), vec![p.div_euclid(r), q.div_euclid(r)])
                }
            }
            _ => return self.by_cases(operator, &[a.clone(), b.clone()]),
        };
        let (low, high) = ends.into_iter().minmax().into_option().expect("there are ends");
        if i32::try_from(low).is_err() || i32::try_from(high).is_err() {
            // The smaller operand keeps its range if it can, and the other gets what room is left.
            let (most, sizes) = (i64::from(i32::MAX), [p.abs().max(q.abs()), r.abs().max(s.abs())]);
            let is_product = operator == Operator::Multiply;
            let small =
                sizes[0].min(sizes[1]).min(if is_product { most.isqrt() } else { most / 2 });
            let large = if is_product { most / small.max(1) } else { most - small };
            let limits = if sizes[0] <= sizes[1] { [small, large] } else { [large, small] };
            self.omission.get_or_insert(self.refuse("arithmetic comes close to overflowing"));
            let (a, b) = (self.limited(a, limits[0]), self.limited(b, limits[1]));
            return self.arithmetic(operator, &a, &b);
        }
        Ok(self.integer(term, low, high))
    }

    /// The same number, with a fault where its magnitude is over the limit.
    fn limited(&mut self, number: &Symbolic, limit: i64) -> Symbolic {
        let is_inside = self.between(&Symbolic::int(-limit), number, &Symbolic::int(limit));
        self.require(is_inside);
        let (term, low, high) = self.as_int(number);
        let [low, high] = [low, high].map(|end| end.clamp(-limit, limit));
        if low == high { Symbolic::int(low) } else { self.integer(term, low, high) }
    }

    fn on_sets(&mut self, operator: Operator, args: &[Symbolic]) -> Result<Symbolic> {
        let mut elements = Vec::new();
        match operator {
            Operator::SetOf => elements.extend(args.iter().map(|arg| (self.t.yes, arg.clone()))),
            Operator::Cup => {
                args.iter().for_each(|arg| elements.extend_from_slice(&self.as_set(arg)))
            }
            Operator::Cap | Operator::Minus => {
                let other = self.as_set(&args[1]);
                for (is_there, element) in self.as_set(&args[0]).iter() {
                    let has = self.has(&other, element)?;
                    let stays = if operator == Operator::Cap { has } else { self.t.not(has) };
                    elements.push((self.t.and(*is_there, stays), element.clone()));
                }
            }
            Operator::BigUnion => {
                for (is_there, set) in self.as_set(&args[0]).iter() {
                    let inner = self.guarded(*is_there, |this| Ok(this.as_set(set)))?;
                    elements.extend(
                        inner
                            .iter()
                            .map(|(it, element)| (self.t.and(*is_there, *it), element.clone())),
                    );
                }
            }
            Operator::Cardinality => {
                // An element counts where no earlier one equals it.
                let (all, mut firsts) = (self.as_set(&args[0]), Vec::new());
                for (at, (is_there, element)) in all.iter().enumerate() {
                    let is_repeated = if element.known().is_some() {
                        self.t.no
                    } else {
                        self.has(&all[..at], element)?
                    };
                    firsts.push(self.t.and_not(*is_there, is_repeated));
                }
                return Ok(self.count(firsts));
            }
            _ => {
                let mut sequence = Known(Value::Tuple([].into()));
                for (is_there, element) in self.members(&args[0])? {
                    let longer =
                        self.on_sequences(Operator::Append, &[sequence.clone(), Known(element)])?;
                    sequence = self.choose(is_there, &longer, &sequence)?;
                }
                return Ok(sequence);
            }
        }
        self.set(elements)
    }

    fn map_of(&mut self, args: &[Symbolic]) -> Result<Symbolic> {
        let mut entries = Vec::new();
        for (key, value) in args.iter().tuples() {
            entries.extend(self.cases(key)?.into_iter().map(|(is_there, key)| Entry {
                key,
                is_there,
                value: value.clone(),
            }));
        }
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        // Cases of one key may repeat a value, under conditions that exclude each other.
        entries.dedup_by(|later, first| {
            later.key == first.key && {
                first.is_there = self.t.or(first.is_there, later.is_there);
                true
            }
        });
        Ok(self.function(entries, None))
    }

    fn merged(&mut self, a: &Symbolic, b: &Symbolic) -> Result<Symbolic> {
        let (f, g, mut entries) = (self.as_function(a), self.as_function(b), Vec::new());
        for (key, (p, x), (q, y)) in self.aligned(&f, &g) {
            entries.push(Entry { key, is_there: self.t.or(p, q), value: self.choose(p, &x, &y)? });
        }
        Ok(self.function(entries, None))
    }

    fn on_sequences(&mut self, operator: Operator, args: &[Symbolic]) -> Result<Symbolic> {
        let ((length, items), one) = (self.as_sequence(&args[0]), Symbolic::int(1));
        match operator {
            Operator::Len => Ok(length),
            Operator::Head | Operator::Tail => {
                let has_head = self.at_most(&one, &length);
                self.require(has_head);
                if operator == Operator::Head {
                    return Ok(items.into_iter().next().unwrap_or(Undefined));
                }
                let (term, low, high) = self.as_int(&length);
                let shorter = self.t.plus(term, -1);
                Ok(self.sequence(
                    self.integer(shorter, (low - 1).max(0), (high - 1).max(0)),
                    items.into_iter().skip(1),
                ))
            }
            Operator::Append => {
                let mut all = Vec::new();
                for (item, index) in items.iter().zip(1..) {
                    let is_old = self.at_most(&Symbolic::int(index), &length);
                    all.push(self.choose(is_old, item, &args[1])?);
                }
                let longer = self.arithmetic(Operator::Add, &length, &one)?;
                Ok(self.sequence(longer, all.into_iter().chain([args[1].clone()])))
            }
            Operator::Concatenate => {
                let (added, more) = self.as_sequence(&args[1]);
                let mut all = vec![Undefined; items.len() + more.len()];
                for (is_it, count) in self.cases(&length)? {
                    let Value::Int(count) = count else { unreachable!("a length is a number") };
                    for (slot, item) in all.iter_mut().skip(count as usize).zip(&more) {
                        *slot = self.choose(is_it, item, slot)?;
                    }
                }
                for ((slot, item), index) in all.iter_mut().zip(&items).zip(1..) {
                    let is_old = self.at_most(&Symbolic::int(index), &length);
                    *slot = self.choose(is_old, item, slot)?;
                }
                let total = self.arithmetic(Operator::Add, &length, &added)?;
                Ok(self.sequence(total, all))
            }
            _ => {
                let (from, to) = (self.expect(&args[1], Class::Int), &args[2]);
                let (has_items, starts, ends) =
                    (self.at_most(&from, to), self.at_most(&one, &from), self.at_most(to, &length));
                let is_inside = self.t.and(starts, ends);
                let is_allowed = self.t.implies(has_items, is_inside);
                self.require(is_allowed);
                let mut all = vec![Undefined; items.len()];
                for (is_it, first) in self.cases(&from)? {
                    let Value::Int(first @ 1..) = first else { continue };
                    for (slot, item) in all.iter_mut().zip(items.iter().skip(first as usize - 1)) {
                        *slot = self.choose(is_it, item, slot)?;
                    }
                }
                let difference = self.arithmetic(Operator::Subtract, to, &from)?;
                let (term, low, high) = self.as_int(&difference);
                let count = self.t.plus(term, 1);
                let count = self.t.select(has_items, count, self.t.no);
                let most = (high + 1).clamp(0, items.len() as i64);
                Ok(self.sequence(self.integer(count, (low + 1).clamp(0, most), most), all))
            }
        }
    }

    /// For each of a function's entries, whether it is there and has this key.
    fn matches(&mut self, entries: &[Entry], key: &Symbolic) -> Result<Vec<(usize, Term)>> {
        if let Known(key) = key {
            return Ok(Vec::from_iter(
                entries.binary_search_by(|it| it.key.cmp(key)).ok().map(|at| (at, self.t.yes)),
            ));
        }
        entries
            .iter()
            .enumerate()
            .map(|(at, it)| Ok((at, self.equal(&Known(it.key.clone()), key)?)))
            .collect()
    }

    pub fn in_domain(&mut self, entries: &[Entry], key: &Symbolic) -> Result<Term> {
        if let Known(_) = key {
            return Ok(self
                .matches(entries, key)?
                .first()
                .map_or(self.t.no, |&(at, _)| entries[at].is_there));
        }
        self.has(&entries.iter().map(|it| (it.is_there, Known(it.key.clone()))).collect_vec(), key)
    }

    pub fn apply_value(&mut self, function: &Symbolic, key: &Symbolic) -> Result<Symbolic> {
        if let (Known(function), Known(key)) = (function, key) {
            return Ok(function.get(key).cloned().map_or_else(|| self.undefined(), Known));
        }
        let entries = &self.as_function(function).entries;
        let is_inside = self.in_domain(entries, key)?;
        self.require(is_inside);
        let options = self
            .matches(entries, key)?
            .into_iter()
            .map(|(at, is_it)| (is_it, entries[at].value.clone()))
            .collect();
        self.one_of(options)
    }

    /// `new` gives the new value from the old.
    pub fn except(
        &mut self,
        function: &Symbolic,
        key: &Symbolic,
        new: impl FnOnce(&mut Self, Symbolic) -> Result<Symbolic>,
    ) -> Result<Symbolic> {
        let mut function = (*self.as_function(function)).clone();
        let (matches, is_inside) =
            (self.matches(&function.entries, key)?, self.in_domain(&function.entries, key)?);
        if is_inside != self.t.no {
            let old = self.one_of(
                matches
                    .iter()
                    .map(|&(at, is_it)| (is_it, function.entries[at].value.clone()))
                    .collect(),
            )?;
            let new = self.guarded(is_inside, |this| new(this, old))?;
            for (at, is_it) in matches {
                function.entries[at].value =
                    self.choose(is_it, &new, &function.entries[at].value)?;
            }
        }
        Ok(self.function(function.entries, function.length))
    }
}
