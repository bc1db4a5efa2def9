//! Proposes the conventions about sizes that may help a proof.

use logic::{LEAST_LIMIT, Node, Role, Term};

use super::{Condition, Conditions, Guesser};
use crate::convention::{Convention, NO_WRAP, Uses, unwrapped};

/// So many of a kernel's accesses are looked at, of which so many may suggest strides.
const MOST_ACCESSES: [usize; 2] = [400, 12];

impl Guesser<'_, '_, '_> {
    /// The conventions about the arrays that are written, and about all that has raised an alarm.
    /// Strides are proposed only once no limit is, since a word that may wrap hides its axes.
    pub fn conventions(&mut self) -> Vec<String> {
        let (kernel, summary) = (self.cx.kernel, self.cx.summary.clone());
        let (written, terms) = (kernel.written(), &mut self.cx.prover.terms);
        let mut events: Vec<_> =
            summary.events.iter().filter(|event| written[event.region.index()]).collect();
        events.sort_by_key(|event| {
            (
                kernel[event.region].space != kernel::Space::Global,
                !kernel[event.point.inst].op.writes(),
            )
        });
        events.truncate(MOST_ACCESSES[0]);
        let mut places: Vec<[Term; 2]> = events
            .iter()
            .map(|event| [event.offset, summary.guard(&event.point, &[event.offset], terms)])
            .collect();
        let assumed = terms.conjuncts(self.cx.inputs.assumed);
        for alarm in
            self.cx.alarms.iter().filter(|alarm| !alarm.kind.is_note()).take(MOST_ACCESSES[1])
        {
            let mut parts = terms.conjuncts(alarm.formula);
            parts.retain(|part| !assumed.contains(part));
            places.push([terms.int(0), terms.and(&parts)]);
        }
        let others = summary
            .events
            .iter()
            .take(MOST_ACCESSES[0])
            .flat_map(|event| [event.offset, event.point.path]);
        let mut roots: Vec<Term> = others.chain(places.concat()).collect();
        // A product that is too large to be multiplied out hides its factors.
        let is_group = |&term: &Term| matches!(terms[term], Node::Group(_));
        if terms.subterms(&places.concat()).iter().any(is_group) {
            let first = places.iter().take(MOST_ACCESSES[1]);
            roots.extend(
                first.filter_map(|place| {
                    terms.tentatively(|terms| Some(unwrapped(terms, place[0])))
                }),
            );
        }
        let uses = Uses::of(terms, &roots);

        let used = terms.subterms(&places.concat());
        // A remainder by a power of two may be what is left of a word that wraps.
        let may_wrap = used.iter().any(|&term| match terms[term] {
            Node::Mod(_, by) => terms.constant(by) >= Some(LEAST_LIMIT),
            _ => false,
        });
        let (inputs, mut proposed) = (&self.cx.inputs, Vec::new());
        let mut sizes = self.cx.splittable.clone();
        sizes.retain(|size| match inputs.grid.iter().position(|blocks| blocks == size) {
            Some(axis) => used.contains(size) || used.contains(&inputs.thread[3 + axis]),
            None => used.contains(size) && terms.role(*size) == Some(Role::Input),
        });
        proposed.extend(sizes.into_iter().flat_map(|size| self.limits(size, may_wrap)));
        proposed.retain(|convention| convention.admit(self.cx, &uses).is_some());
        let (mut strides, wanted) =
            (Vec::new(), if proposed.is_empty() { MOST_ACCESSES[1] } else { 0 });
        let stores =
            events.iter().zip(places).filter(|(event, _)| kernel[event.point.inst].op.writes());
        for (event, [offset, guard]) in stores.take(wanted) {
            strides.extend(self.strides(offset, guard, event.bytes.into()));
        }
        proposed.extend(strides.iter().filter_map(|condition| match *condition {
            Condition::Stride { stride, row, .. } => Some(Convention::Stride { stride, row }),
            _ => None,
        }));
        let refused: Vec<Convention> = proposed
            .extract_if(.., |convention| convention.admit(self.cx, &uses).is_none())
            .collect();
        let (small, others): (Vec<_>, Vec<_>) = proposed
            .into_iter()
            .partition(|convention| matches!(convention, Convention::NoWrap(_)));
        let [small, others] = [small, others].map(|all| {
            all.into_iter()
                .filter_map(|convention| convention.admit(self.cx, &uses))
                .collect::<Vec<_>>()
        });
        let mut texts = Conditions::default();
        let joined = (!small.is_empty()).then(|| format!("{NO_WRAP}{})", small.join(", ")));
        others.into_iter().chain(joined).for_each(|text| texts.add(text));
        refused
            .into_iter()
            .filter_map(|convention| convention.implied(self.cx))
            .for_each(|text| texts.add(text));
        texts.0.iter().map(Condition::to_string).collect()
    }
}
