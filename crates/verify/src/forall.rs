//! Assumptions about every element of an array: what follows from them, and whole arrays that meet
//! them.
//!
//! A proof uses only some instances, so its solutions say little about the rest of an array. To show
//! that the assumptions can hold, and to replay a fault, each array becomes a formula of its index.

use kernel::RegionId;
use kernel::interpret::{Memory, Series};

use crate::inputs::Inputs;
use logic::{Answer, Bound, Effort, Model, Node, Prover, Quantified, Range, Role, Term, Terms};

/// How often a formula for the arrays is corrected at an index where it fails.
const CORRECTIONS: usize = 12;

/// One field of an array, as a formula of the index with unknown coefficients. See [`Series`].
pub struct Template {
    region: RegionId,
    period: i128,
    at: i128,
    bytes: u8,
    /// The values that the field can hold.
    range: Range,
    first: Term,
    step: Term,
    cycles: Vec<(i128, Term)>,
    /// The indices that an assumption names by themselves, each with its value.
    exceptions: Vec<(Term, Term)>,
}

/// An element's array, size, offset within a struct, and index.
fn locate(
    inputs: &Inputs<'_>,
    terms: &mut Terms,
    element: Term,
    offset: Term,
) -> Option<((RegionId, u8, i128), Term)> {
    let (region, bytes) = terms.role(element)?.contents()?;
    let period = i128::from(inputs.kernel[region].element().bytes.max(bytes.into()));
    let (parts, constant) = terms.parts(offset);
    parts.iter().all(|part| part.1 % period == 0).then_some(())?;
    Some(((region, bytes, constant.rem_euclid(period)), terms.div_by(offset, period)))
}

impl Template {
    fn key(&self) -> (RegionId, u8, i128) {
        (self.region, self.bytes, self.at)
    }

    fn value(&self, index: Term, terms: &mut Terms) -> Term {
        let mut parts = vec![(self.first, 1), (terms.mul(self.step, index), 1)];
        for &(length, by) in &self.cycles {
            let place = terms.mod_by(index, length);
            parts.push((terms.mul(by, place), 1));
        }
        let regular = terms.combine(&parts, 0);
        self.exceptions.iter().rev().fold(regular, |rest, &(at, value)| {
            let here = terms.equal(index, at);
            terms.ite(here, value, rest)
        })
    }

    /// Gives memory the array of a solution.
    pub fn fill(&self, memory: &mut Memory, model: &mut Model, terms: &Terms) {
        let mut number = |term| terms.evaluate(term, model).unwrap_or(0) as i64;
        let (period, at) = (self.period as i64, self.at as i64);
        for &(index, value) in &self.exceptions {
            let offset = number(index).wrapping_mul(period).wrapping_add(at);
            memory.preset(self.region, offset, &number(value).to_le_bytes()[..self.bytes.into()]);
        }
        let cycles = self.cycles.iter().map(|&(length, by)| (length as i64, number(by))).collect();
        let (first, step) = (number(self.first), number(self.step));
        let series = Series { period, at, bytes: self.bytes, first, step, cycles };
        memory.fill_with_series(self.region, series);
    }

    /// Its array, if a solution says what that holds.
    pub fn region_in(&self, model: &Model) -> Option<RegionId> {
        model.contains_key(&self.first).then_some(self.region)
    }
}

/// What reasoning about whole arrays needs of a proof.
pub struct Quantifiers<'q, 'k> {
    pub inputs: &'q mut Inputs<'k>,
    pub prover: &'q mut Prover,
    pub templates: &'q mut Vec<Template>,
}

impl Quantifiers<'_, '_> {
    /// Gives the prover the quantified assumptions, once all facts about their arrays are known.
    pub fn install(&mut self) {
        let (inputs, terms) = (&mut *self.inputs, &mut self.prover.terms);
        // A fact that came later may have changed the symbol that stands for an array.
        for quantified in std::mem::take(&mut inputs.quantified) {
            let renewed = quantified.map(|root| inputs.renew(root, terms));
            inputs.quantified.push(renewed);
        }
        inputs.assumed = inputs.renew(inputs.assumed, terms);
        self.prover.quantified = inputs.quantified.clone();
    }

    /// What is said of neighbours may order all elements, which takes induction to see.
    pub fn chain_neighbours(&mut self) {
        for quantified in self.inputs.quantified.clone() {
            let [Bound { variable, low, high }] = quantified.bounds[..] else { continue };
            let triggers = quantified.triggers(variable, &mut self.prover.terms);
            for (own, next) in triggers.iter().flat_map(|a| triggers.iter().map(move |b| (a, b))) {
                let terms = &mut self.prover.terms;
                let following = terms.offset(variable, 1);
                if terms.replace(own.element, &[(variable, following)]) != next.element {
                    continue;
                }
                for sign in [1, -1] {
                    let terms = &mut self.prover.terms;
                    let fall = terms.combine(&[(own.element, sign), (next.element, -sign)], -1);
                    let falls = [quantified.covers(&[variable], terms), terms.non_negative(fall)];
                    let falls = terms.and(&[falls[0], falls[1], self.inputs.assumed]);
                    if !self.prover.refutes(falls, Effort::Brief) {
                        continue;
                    }
                    let terms = &mut self.prover.terms;
                    let (range, end) = (terms.range(variable), terms.offset(high, 1));
                    let range = Range::new(range.low, range.high + 1);
                    let ends = [(); 2].map(|()| terms.variable(Role::Unknown, range));
                    let [earlier, later] = ends.map(|end| {
                        let Node::Apply(symbol, _) = terms[own.element] else { return end };
                        let offset = terms.combine(&[(end, own.step), (own.rest, 1)], 0);
                        terms.apply(symbol, &[offset])
                    });
                    let rise = terms.combine(&[(later, sign), (earlier, -sign)], 0);
                    let bounds = vec![
                        Bound { variable: ends[0], low, high: end },
                        Bound { variable: ends[1], low: terms.offset(ends[0], 1), high: end },
                    ];
                    let body = terms.non_negative(rise);
                    self.prover.quantified.push(Quantified { bounds, body });
                    break;
                }
            }
        }
    }

    /// Whether the assumptions can hold with an element in each range that can have one.
    pub fn can_hold(&mut self) -> Answer {
        let mut wanted = vec![self.inputs.assumed];
        for quantified in self.inputs.quantified.clone() {
            let terms = &mut self.prover.terms;
            let mut firsts: Vec<Term> = Vec::new();
            for bound in &quantified.bounds {
                let pairs: Vec<_> =
                    quantified.variables().into_iter().zip(firsts.iter().copied()).collect();
                firsts.push(terms.replace(bound.low, &pairs));
            }
            let parts = [quantified.covers(&firsts, terms), terms.and(&wanted)];
            let inhabited = terms.and(&parts);
            let all = std::mem::take(&mut self.prover.quantified);
            let possible = !self.prover.refutes(inhabited, Effort::Moderate);
            self.prover.quantified = all;
            wanted.extend(possible.then_some(inhabited));
        }
        let wanted = self.prover.terms.and(&wanted);
        if let Some(model) = self.with_whole_arrays(wanted) {
            return Answer::Possible(model);
        }
        let (terms, mut parts) = (&mut self.prover.terms, vec![wanted]);
        for quantified in &self.inputs.quantified {
            for steps in 0..3 {
                let mut values: Vec<Term> = Vec::new();
                for bound in &quantified.bounds {
                    let pairs: Vec<_> =
                        quantified.variables().into_iter().zip(values.iter().copied()).collect();
                    let low = terms.replace(bound.low, &pairs);
                    values.push(terms.offset(low, steps));
                }
                parts.push(quantified.at(&values, terms));
            }
            parts.push(quantified.body_at_end(terms));
        }
        let mut some = terms.and(&parts);
        for (element, _) in terms.elements(&[some]) {
            let bounded = self.inputs.within_bounds(element, element, terms);
            some = terms.and(&[some, bounded]);
        }
        if self.prover.refutes(some, Effort::Full) { Answer::Impossible } else { Answer::Unknown }
    }

    fn make_templates(&mut self, formula: Term) {
        let (inputs, terms) = (&self.inputs, &mut self.prover.terms);
        let roots: Vec<Term> = inputs.quantified.iter().flat_map(Quantified::roots).collect();
        let variables: Vec<Term> =
            inputs.quantified.iter().flat_map(Quantified::variables).collect();
        let is_bound = |terms: &Terms, term: Term| {
            terms.subterms(&[term]).iter().any(|term| variables.contains(term))
        };
        let mut lengths: Vec<i128> = Vec::new();
        for term in terms.subterms(&roots) {
            if let Node::Div(index, by) | Node::Mod(index, by) = terms[term]
                && let Some(length @ 2..0x8000_0000) = terms.constant(by)
                && is_bound(terms, index)
                && terms.elements(&[index]).is_empty()
                && !lengths.contains(&length)
            {
                lengths.push(length);
            }
        }
        let regions = [inputs.quantified_regions(terms), inputs.sorted.clone()].concat();
        let stated = terms.subterms(&[&roots[..], &[inputs.assumed]].concat());
        for (element, offset) in terms.elements(&[&stated[..], &[formula]].concat()) {
            let located = locate(inputs, terms, element, offset);
            let Some((key @ (region, bytes, at), index)) = located else { continue };
            let whole = inputs.sorted.contains(&region)
                && inputs.kernel[region].element().bytes == u64::from(bytes);
            if !regions.contains(&region) || !whole && !stated.contains(&element) {
                continue;
            }
            let range = terms.declared_range(element);
            // A formula that is not linear could not be shown to ascend.
            let linear = inputs.distinct.contains(&region) || inputs.sorted.contains(&region);
            let unknown = |terms: &mut Terms| {
                let most = range.magnitude().min(1 << 40);
                let symbol = terms.timeless_symbol(Role::Input, Range::new(-most, most));
                terms.apply(symbol, &[])
            };
            let position = self.templates.iter().position(|template| template.key() == key);
            let position = position.unwrap_or_else(|| {
                let cycles = lengths.iter().filter(|_| !linear);
                self.templates.push(Template {
                    region,
                    period: inputs.kernel[region].element().bytes.max(bytes.into()).into(),
                    at,
                    bytes,
                    range,
                    cycles: cycles.map(|&length| (length, unknown(terms))).collect(),
                    first: unknown(terms),
                    step: unknown(terms),
                    exceptions: Vec::new(),
                });
                self.templates.len() - 1
            });
            let known =
                self.templates[position].exceptions.iter().any(|exception| exception.0 == index);
            if !linear && !known && !is_bound(terms, index) && terms.elements(&[index]).is_empty() {
                self.templates[position].exceptions.push((index, unknown(terms)));
            }
        }
    }

    /// A term with each array's formula in its place, and that the elements fit their types.
    fn templated(&mut self, root: Term) -> (Term, Term) {
        let (inputs, templates, mut fits) = (&self.inputs, &self.templates, Vec::new());
        let term = self.prover.terms.map_elements(root, |terms, element, offset| {
            let (key, index) = locate(inputs, terms, element, offset)?;
            let template = templates.iter().find(|template| template.key() == key)?;
            let value = template.value(index, terms);
            fits.push(terms.inside(value, template.range));
            fits.push(inputs.within_bounds(element, value, terms));
            Some(value)
        });
        (term, self.prover.terms.and(&fits))
    }

    /// A solution of a formula that also says what each element of the quantified arrays is.
    pub fn with_whole_arrays(&mut self, formula: Term) -> Option<Model> {
        self.make_templates(formula);
        let (formula, fits) = self.templated(formula);
        let (terms, mut parts) = (&mut self.prover.terms, vec![formula, fits]);
        for template in self.templates.iter() {
            let (distinct, sorted) = (&self.inputs.distinct, &self.inputs.sorted);
            let flat = terms.zero(template.step);
            parts.extend(distinct.contains(&template.region).then(|| terms.not(flat)));
            parts.extend(
                sorted.contains(&template.region).then(|| terms.non_negative(template.step)),
            );
        }
        let mut rules = Vec::new();
        for quantified in self.inputs.quantified.clone() {
            let rule = quantified.map(|root| self.templated(root).0);
            let body = [rule.body, self.templated(quantified.body).1];
            let rule = Quantified { body: self.prover.terms.and(&body), ..rule };
            parts.push(rule.body_at_end(&mut self.prover.terms));
            rules.push(rule);
        }
        for _ in 0..CORRECTIONS {
            let wanted = self.prover.terms.and(&parts);
            let Answer::Possible(mut model) = self.prover.solve(wanted, Effort::Moderate) else {
                return None;
            };
            let count = parts.len();
            for rule in &rules {
                parts.extend(self.breach(rule, &mut model)?);
            }
            if parts.len() == count {
                for template in self.templates.iter() {
                    self.prover.terms.evaluate(template.first, &mut model);
                }
                return Some(model);
            }
        }
        None
    }

    /// An instance of a rule that a solution breaks, if there is one. Fails if that is not known.
    fn breach(&mut self, rule: &Quantified, model: &mut Model) -> Option<Option<Term>> {
        let (terms, variables) = (&mut self.prover.terms, rule.variables());
        let mut pins = Vec::new();
        for term in terms.subterms(&rule.roots()) {
            if terms.role(term).is_some() && !variables.contains(&term) {
                terms[term].children().is_empty().then_some(())?;
                let value = terms.evaluate(term, model)?;
                pins.push((term, terms.int(value)));
            }
        }
        let holds = rule.at(&variables, terms);
        let holds = terms.replace(holds, &pins);
        let fails = terms.not(holds);
        match self.prover.solve(fails, Effort::Moderate) {
            Answer::Impossible => Some(None),
            Answer::Possible(mut place) => {
                let terms = &mut self.prover.terms;
                let value = |&term: &Term| terms.evaluate(term, &mut place).map(|at| terms.int(at));
                let values: Vec<Term> = variables.iter().map(value).collect::<Option<_>>()?;
                Some(Some(rule.at(&values, terms)))
            }
            Answer::Unknown => None,
        }
    }
}
