//! Guesses what an array of offsets, or of columns, is meant to hold.

use kernel::*;

use super::{Conditions, Guesser};
use crate::condition::is_name;
use crate::context::Alarm;
use crate::diagnose::tables::{Tables, Use};
use crate::findings::FindingKind;
use crate::summary::Event;
use logic::{Node, Range, Role, Term, Terms};

/// Offsets are taken to stay below this, so that adding a position does not wrap.
const LARGEST_OFFSET: i128 = 1 << 30;

/// An element of an input, as a summand of an index.
struct Summand {
    element: Term,
    region: RegionId,
    /// Its index, in an array of that name, with the field that follows it.
    index: Term,
    spelling: (String, String),
    coefficient: i128,
    /// The other summands.
    others: Vec<(Term, i128)>,
}

impl Guesser<'_, '_, '_> {
    /// Adds conditions on the arrays that a race's offsets are sums of. Returns those arrays.
    pub(super) fn table_conditions(
        &mut self,
        alarm: &Alarm,
        conditions: &mut Conditions,
    ) -> Vec<RegionId> {
        let offsets: Vec<Term> = alarm.offsets.iter().map(|pair| pair.0).collect();
        if alarm.kind != FindingKind::Race || self.cx.prover.terms.elements(&offsets).is_empty() {
            return Vec::new();
        }
        let (kernel, tables) = (self.cx.kernel, Tables::new(self.cx.subject.uniformity));
        let (mut explained, mut rename) = (Vec::new(), self.cx.second_thread());
        for (side, &(offset, guard)) in alarm.offsets.iter().enumerate() {
            let terms = &mut self.cx.prover.terms;
            let renamed = |term| if side == 0 { term } else { terms.substitute(term, &mut rename) };
            let [offset, guard] = [offset, guard].map(renamed);
            let sources = tables.sources(alarm.insts[side]);
            for summand in self.summands(offset) {
                let used =
                    sources.iter().filter(|source| kernel.targets(source.0) == [summand.region]);
                let guess = match used.map(|source| source.1).max() {
                    _ if self.cx.described.contains(&summand.region) => None,
                    Some(Use::Start) => self.leaves_room(&summand, guard),
                    Some(Use::Index) => self.is_a_column(&summand),
                    _ => None,
                };
                // Threads that share a row need distinct columns too, unless they update it: the
                // columns of a histogram are meant to repeat.
                let kernel = self.cx.kernel;
                let is_updated = kernel.values().any(|inst| {
                    matches!(kernel[inst].op, kernel::Op::Load(_))
                        && alarm.region.is_some_and(|array| kernel.targets(inst).contains(&array))
                });
                let is_start = sources.iter().any(|source| source.1 == Use::Start);
                let is_private = self.is_private_row(&summand);
                explained.extend(
                    (guess.is_some() && (is_start || is_private || is_updated))
                        .then_some(summand.region),
                );
                guess.into_iter().for_each(|guess| conditions.add(guess));
            }
        }
        explained
    }

    /// That the counters whose tickets are in an index do not start below 0.
    pub(super) fn counter_starts(&mut self, alarms: &[Alarm]) -> Vec<String> {
        let (kernel, terms) = (self.cx.kernel, &self.cx.prover.terms);
        let roots =
            alarms.iter().flat_map(|alarm| alarm.offsets.first()).flat_map(|pair| [pair.0, pair.1]);
        let used = terms.subterms(&roots.collect::<Vec<_>>());
        let start = |event: &Event| {
            let (ticket, counter) = (event.loaded?, &kernel[event.region]);
            let role = terms.role(ticket).filter(|role| matches!(role, Role::Ticket { .. }));
            let matters = role.is_some() && used.iter().any(|&term| terms.role(term) == role);
            let signed = terms.declared_range(ticket).low < 0 && counter.space == Space::Global;
            let plain = matches!(counter.element().kind, Kind::Signed) && is_name(&counter.name);
            let offset = terms.constant(event.offset).filter(|_| matters && signed && plain)?;
            Some(format!("{} >= 0", counter.describe(offset as i64)))
        };
        self.cx.summary.events.iter().filter_map(start).collect()
    }

    /// That elements which are multiplied up into an index are too small to make it wrap around.
    pub(super) fn element_limits(&mut self, alarms: &[Alarm], limit: i128) -> Vec<String> {
        let mut limits = Vec::new();
        for &(offset, guard) in alarms.iter().flat_map(|alarm| alarm.offsets.first()) {
            let terms = &self.cx.prover.terms;
            let wrapped = |term: Term| match terms[term] {
                Node::Mod(inner, by) => {
                    terms.constant(by).filter(|&by| by >= 1 << 20).zip(Some(inner))
                }
                _ => None,
            };
            let wraps: Vec<(i128, Term)> =
                terms.subterms(&[offset]).into_iter().filter_map(wrapped).collect();
            for (size, inner) in wraps {
                for (element, at) in self.cx.prover.terms.elements(&[inner]) {
                    let Some((_, (name, field))) = self.spelling(element, at) else { continue };
                    let terms = &mut self.cx.prover.terms;
                    let (mark, mut most) = (terms.mark(), limit);
                    let spread = |terms: &mut Terms| {
                        let range = terms.range(inner);
                        range.high - range.low
                    };
                    let padded = terms.assume(guard) && terms.range(element).low >= 0;
                    let overflows = spread(terms) > 2 * size;
                    while most > 1 << 12 && {
                        let small = terms.inside(element, Range::new(0, most - 1));
                        terms.assume(small) && spread(terms) > size / 2
                    } {
                        most /= 2;
                    }
                    terms.restore(mark);
                    // A kernel that skips negative elements is given some.
                    let least = if padded && terms.range(element).low < 0 { -most } else { 0 };
                    let wide = terms.range(element).high > most;
                    let known = limits
                        .iter()
                        .any(|text: &String| text.starts_with(&format!("range({name},")));
                    limits.extend(
                        (overflows && wide && field.is_empty() && !known)
                            .then(|| format!("range({name}, {least}, {most})")),
                    );
                }
            }
        }
        limits
    }

    /// An element's index, and the text around that.
    fn spelling(&mut self, element: Term, offset: Term) -> Option<(Term, (String, String))> {
        let terms = &mut self.cx.prover.terms;
        let (region, bytes) = terms.role(element)?.contents()?;
        let (name, ty) = (&self.cx.kernel[region].name, self.cx.kernel[region].element());
        let size = i128::from(ty.bytes.max(bytes.into()));
        let at = terms.parts(offset).1.rem_euclid(size) as u64;
        let whole = |ty: &Type| crate::inputs::is_integer(ty) && ty.bytes == u64::from(bytes);
        let field = match &ty.kind {
            Kind::Struct(members) => {
                let member =
                    members.iter().find(|member| member.offset == at && whole(&member.ty))?;
                format!(".{}", member.name)
            }
            _ => (whole(ty) || ty.bytes == 0 && bytes == 4).then(String::new)?,
        };
        let plain = is_name(name) && !self.cx.kernel.written()[region.index()];
        plain.then(|| (terms.div_by(offset, size), (name.clone(), field)))
    }

    /// The elements that an offset adds up, were nothing to wrap.
    fn summands(&mut self, offset: Term) -> Vec<Summand> {
        let terms = &mut self.cx.prover.terms;
        let mut sum = offset;
        while let Some((wrapped, by, inner)) =
            terms.parts(sum).0.into_iter().find_map(|(part, by)| match terms[part] {
                Node::Mod(inner, size) if terms.constant(size) >= Some(1 << 32) => {
                    Some((part, by, inner))
                }
                _ => None,
            })
        {
            sum = terms.combine(&[(sum, 1), (wrapped, -by), (inner, by)], 0);
        }
        let (parts, elements) = (terms.parts(sum).0, terms.elements(&[sum]));
        let summand = |&(element, coefficient): &(Term, i128)| {
            let at = elements.iter().find(|known| known.0 == element && coefficient > 0)?.1;
            let (region, _) = self.cx.prover.terms.role(element)?.contents()?;
            let (index, spelling) = self.spelling(element, at)?;
            let others = parts.iter().copied().filter(|part| part.0 != element).collect();
            Some(Summand { element, region, index, spelling, coefficient, others })
        };
        parts.iter().filter_map(summand).collect()
    }

    /// That each start is at least its segment's length beyond the one before.
    fn leaves_room(&mut self, start: &Summand, guard: Term) -> Option<String> {
        let (unit, (name, field)) = (start.coefficient, &start.spelling);
        let terms = &mut self.cx.prover.terms;
        let position = start.others.iter().filter(|part| part.1 % unit == 0);
        let position: Vec<_> = position.map(|&(part, by)| (part, by / unit)).collect();
        let position = terms.combine(&position, 0);
        let (mut length, mut lengths) = (None, String::new());
        for test in terms.conjuncts(guard) {
            let terms = &mut self.cx.prover.terms;
            let Node::NonNegative(gap) = terms[test] else { continue };
            let bound = terms.combine(&[(gap, 1), (position, 1)], 1);
            if let Some(&(element, offset)) = terms.elements(&[bound]).last()
                && element == bound
                && element != start.element
                && let Some((index, (name, field))) = self.spelling(element, offset)
                && index == start.index
            {
                length = Some(format!("{name}[i - 1]{field}"));
                lengths =
                    format!(" && 0 <= {name}[i]{field} && {name}[i]{field} < {LARGEST_OFFSET}");
            }
        }
        let length = length.or_else(|| {
            let row = self.row_length(position, guard).and_then(|row| self.cx.spell(row));
            let terms = &mut self.cx.prover.terms;
            let mark = terms.mark();
            let most = terms.assume(guard).then(|| terms.range(position).high + 1);
            terms.restore(mark);
            row.or(most.filter(|&most| most <= 1 << 20).map(|most| most.to_string()))
        })?;
        let count = self.row_length(start.index, guard).and_then(|count| self.cx.spell(count))?;
        let (current, before) = (format!("{name}[i]{field}"), format!("{name}[i - 1]{field}"));
        Some(format!(
            "forall(i, 0, {count}, 0 <= {current} && {current} < {LARGEST_OFFSET}{lengths}) && forall(i, 1, {count}, {before} + {length} <= {current})"
        ))
    }

    /// Whether all that chooses an element also chooses the row that it is added to.
    fn is_private_row(&self, column: &Summand) -> bool {
        let terms = &self.cx.prover.terms;
        let row = terms.subterms(&column.others.iter().map(|part| part.0).collect::<Vec<_>>());
        let mut choosers = terms.subterms(&[column.index]).into_iter();
        choosers.all(|term| terms.role(term) != Some(Role::Coordinate) || row.contains(&term))
    }

    /// That an element which is added to the start of a thread's or a block's row stays in the row.
    fn is_a_column(&mut self, column: &Summand) -> Option<String> {
        let (name, field) = &column.spelling;
        let terms = &mut self.cx.prover.terms;
        let is_row = |part: &&(Term, i128)| {
            let of_thread = |term: &Term| terms.role(*term) == Some(Role::Coordinate);
            part.1 % column.coefficient == 0
                && terms.elements(&[part.0]).is_empty()
                && terms.subterms(&[part.0]).iter().any(of_thread)
        };
        let rows: Vec<_> = column.others.iter().filter(is_row).copied().collect();
        let width = |&(row, by): &(Term, i128)| {
            let mut sizes = terms.factors(row);
            sizes.retain(|&size| terms.role(size) == Some(Role::Input));
            let by = terms.int((by / column.coefficient).abs());
            (sizes.len(), sizes.into_iter().fold(by, |all, size| terms.mul(all, size)))
        };
        let widths: Vec<(usize, Term)> = rows.iter().map(width).collect();
        let least = widths.iter().min_by_key(|width| (width.0, terms.constant(width.1)))?.1;
        (field.is_empty() && terms.constant(least).is_none_or(|width| width > 1)).then_some(())?;
        Some(format!("range({name}, 0, {})", self.cx.spell(least)?))
    }
}
