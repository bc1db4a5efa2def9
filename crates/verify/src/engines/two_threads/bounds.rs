//! Asks whether an index can leave its array.

use kernel::Length;
use logic::{Effort, Range};

use super::{Checker, all_of, by_inst, coverage};
use crate::assumption::Assumption;
use crate::context::Alarm;
use crate::engines::Engine;
use crate::findings::FindingKind;
use crate::ledger::Rule;
use crate::obligation::Obligation;
use crate::summary::Event;

impl Checker<'_, '_, '_> {
    pub(super) fn check_bounds(&mut self, peers: &mut [&mut dyn Engine]) {
        let (kernel, summary) = (self.cx.kernel, self.summary.clone());
        let trusted = kernel.argument_reductions(&self.cx.subject.uniformity.flow);
        if trusted.contains(&true) {
            let library = coverage(
                kernel,
                &summary,
                |inst| trusted[inst.index()],
                Some(Assumption::MathLibrary),
            );
            for entry in self.ledger.obligations().singles() {
                self.ledger.discharge(entry, &[(Rule::MathLibrary, &library)]);
            }
        }
        let events = by_inst(&summary.events, |event| event.point.inst);
        for entry in self.ledger.obligations().singles() {
            let Obligation::Bounds { access, region } = entry.obligation() else { continue };
            if !self.ledger.is_wanted(entry) {
                continue;
            }
            let instances = events.get(&access).into_iter().flatten();
            let instances: Vec<_> = instances.filter(|event| event.region == region).collect();
            let alarms: Vec<Alarm> =
                instances.iter().flat_map(|event| self.escapes(event)).collect();
            let is_hard = !self.cx.should_stop()
                && alarms.iter().any(|alarm| !self.cx.refutes(alarm.formula, Effort::Algebra));
            if !peers
                .iter_mut()
                .any(|peer| is_hard && peer.assist(self.cx, self.ledger, entry, true))
                && all_of(alarms.into_iter().map(|alarm| self.refute(alarm))).is_some()
            {
                let rule = if instances.is_empty() { Rule::Unreachable } else { Rule::Refuted };
                self.ledger.discharge(entry, &[(rule, &self.coverage)]);
            }
        }
    }

    /// The ways in which one execution of an access may leave its array.
    fn escapes(&mut self, event: &Event) -> Vec<Alarm> {
        let (size, terms) = (self.cx.kernel[event.region].bytes, &mut self.cx.prover.terms);
        let inside = match size {
            Some(size) => terms
                .inside(event.offset, Range::new(0, i128::from(size) - i128::from(event.bytes))),
            None if let Some(allocation) =
                self.cx.kernel.allocation(event.point.inst, event.region) =>
            {
                let [before, after] =
                    [allocation.before, allocation.after].map(|length| match length {
                        Length::Constant(bytes) => terms.int(bytes.into()),
                        Length::Parameter(index) => self.cx.inputs.parameter(index, 0, 64, terms),
                    });
                let room = [
                    terms.add(before, event.offset),
                    terms.combine(&[(after, 1), (event.offset, -1)], -i128::from(event.bytes)),
                ];
                let both = room.map(|room| terms.non_negative(room));
                terms.and(&both)
            }
            None => terms.non_negative(event.offset),
        };
        let alarms = terms.conjuncts(inside).into_iter().map(|bound| {
            let terms = &mut self.cx.prover.terms;
            let (guard, outside) =
                (self.summary.guard(&event.point, &[event.offset], terms), terms.not(bound));
            let alarm = Alarm::new(
                FindingKind::OutOfBounds,
                event.point.inst,
                terms.and(&[guard, outside]),
            );
            Alarm { region: Some(event.region), offsets: vec![(event.offset, guard)], ..alarm }
        });
        alarms.collect()
    }
}
