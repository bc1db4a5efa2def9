//! Findings, from alarms and from what replays showed.

use kernel::interpret::{Event, Fault, ThreadId};
use kernel::{Kernel, Op, Transfer, Value};

use super::replay::{Evidence, Incident};
use crate::context::{Alarm, Context};
use crate::findings::{Finding, FindingKind, Site, misuse, tuple};

/// One finding for each kind, array and pair of lines, the replayed ones first.
pub fn findings(cx: &Context<'_, '_>, evidence: &[Evidence]) -> Vec<Finding> {
    let kernel = cx.kernel;
    let confirmed = evidence
        .iter()
        .map(|seen| (seen.incident.insts(), Some(seen), Finding::confirmed(kernel, seen)));
    let suspected = cx.alarms.iter().map(|alarm| {
        let depends_on_inputs = depends_on_inputs(cx, alarm);
        (
            alarm.insts,
            None,
            Finding {
                depends_on_inputs,
                has_solution: alarm.model.is_some(),
                ..Finding::suspected(kernel, alarm)
            },
        )
    });
    let mut all: Vec<_> = confirmed.chain(suspected).collect();
    all.sort_by_cached_key(|(insts, seen, finding)| {
        // Of the races past a signal, a stale read is the one that a card can show.
        let stale_read = insts.map(|inst| kernel[inst].op.writes()) == [true, false];
        (
            finding.kind.is_note() && !finding.confirmed,
            !finding.confirmed,
            finding.kind.is_note(),
            !finding.is_real(),
            cx.lines(*insts),
            seen.and_then(|seen| seen.chain.as_ref()).map_or(2, |_| u8::from(!stale_read)),
        )
    });
    let diverges = all
        .iter()
        .any(|(.., finding)| finding.confirmed && finding.kind == FindingKind::BarrierDivergence);
    let mut listed = std::collections::HashSet::new();
    all.retain(|(insts, _, finding)| {
        let key = |kind| (kind, cx.lines(*insts), finding.array.clone());
        match finding.kind {
            FindingKind::SameValueWrites if listed.contains(&key(FindingKind::Race)) => false,
            FindingKind::BarrierDivergence if diverges && !finding.confirmed => false,
            kind => listed.insert(key(kind)),
        }
    });
    for (insts, seen, finding) in all.iter_mut().filter(|entry| entry.2.kind == FindingKind::Race) {
        let replayed = seen.and_then(|seen| match &seen.incident {
            Incident::Collision(collision) => Some((collision, seen.chain.as_ref())),
            Incident::Fault(_) => None,
        });
        super::fences::explain(cx, finding, *insts, replayed);
    }
    for (_, seen, finding) in all.iter_mut().filter(|entry| entry.2.litmus.is_none()) {
        seen.iter().for_each(|seen| super::hazards::explain(kernel, finding, &seen.incident));
    }
    all.into_iter().map(|(.., finding)| finding).collect()
}

/// Whether an alarm is about a size, a parameter or an input array, which an assumption can narrow.
fn depends_on_inputs(cx: &Context<'_, '_>, alarm: &Alarm) -> bool {
    let terms = &cx.prover.terms;
    let is_input = |term| {
        cx.name_of(term).is_some() || terms.role(term).and_then(logic::Role::contents).is_some()
    };
    terms.subterms(&[alarm.formula]).into_iter().any(is_input)
}

pub(super) fn site(kernel: &Kernel, inst: Value, thread: Option<ThreadId>, what: &str) -> Site {
    let who = thread.map_or(String::new(), |id| {
        format!("thread {} of block {} ", tuple(id.thread, 0), tuple(id.block, 0))
    });
    let place = Some(kernel[inst].place)
        .filter(|&place| place != Default::default())
        .unwrap_or(kernel.place);
    let (location, mut callers) = (kernel.places.locate(place), kernel.places.callers(place));
    // clang has an OpenCL kernel call its own body.
    callers.pop_if(|call| kernel.opencl && call.line == kernel.places.locate(kernel.place).line);
    Site { location, label: format!("{who}{what}"), thread, callers }
}

fn verb(kernel: &Kernel, inst: Value) -> &'static str {
    match kernel[inst].op {
        Op::Store(_) => "writes",
        Op::Atomic(..) | Op::Span(_, Transfer::Reduce) => "atomically updates",
        op if op.queue().is_some() && op.writes() => "asynchronously writes",
        op if op.queue().is_some() => "asynchronously reads",
        op if op.writes() => "writes",
        _ => "reads",
    }
}

impl Finding {
    fn suspected(kernel: &Kernel, alarm: &Alarm) -> Finding {
        let array = alarm.region.map(|region| kernel[region].name.clone());
        let sites = match alarm.kind {
            kind if kind.is_collision() => {
                let threads = alarm.insts.iter().zip(["one thread", "another"]);
                threads
                    .map(|(&inst, who)| {
                        site(kernel, inst, None, &format!("{who} {} it here", verb(kernel, inst)))
                    })
                    .collect()
            }
            _ => vec![site(kernel, alarm.insts[0], None, "")],
        };
        let finding = Finding {
            exhausted: alarm.kind == FindingKind::Limit,
            ..Finding::new(alarm.kind, array, false, sites)
        };
        if alarm.kind == FindingKind::Unsupported {
            Finding { message: format!("not modelled: {}", alarm.detail), ..finding }
        } else if !alarm.message.is_empty() {
            Finding { message: format!("not ruled out: {}", alarm.message), ..finding }
        } else if finding.message.is_empty() {
            Finding { message: format!("not ruled out: {}", alarm.detail), ..finding }
        } else {
            finding
        }
    }

    fn confirmed(kernel: &Kernel, evidence: &Evidence) -> Finding {
        let describe = |event: Event| {
            let what = format!(
                "{} `{}`",
                verb(kernel, event.inst),
                kernel[event.region].describe(event.offset)
            );
            site(kernel, event.inst, Some(event.thread), &what)
        };
        let (region, sites) = match evidence.incident {
            Incident::Collision(collision) => (
                Some(collision.first.region),
                vec![describe(collision.first), describe(collision.second)],
            ),
            Incident::Fault(Fault::Bounds(event)) => (Some(event.region), vec![describe(event)]),
            Incident::Fault(Fault::Assertion(thread, inst)) => {
                (None, vec![site(kernel, inst, Some(thread), "finds this false")])
            }
            Incident::Fault(Fault::Misuse(what, (thread, inst), other)) => {
                let words = misuse::words(what);
                let mut sites = vec![site(kernel, inst, Some(thread), words.own)];
                sites.extend(other.map(|(other, at)| {
                    site(
                        kernel,
                        at.unwrap_or(inst),
                        Some(other),
                        if at.is_some() { words.other } else { "ends without coming here" },
                    )
                }));
                let finding = Finding::new(words.kind, None, true, sites);
                let (message, witness) = (words.message.to_owned(), Some(evidence.witness.clone()));
                return Finding { message, witness, ..finding };
            }
            Incident::Fault(Fault::Divergence { waiting, other, .. }) => {
                let what = match other.1 {
                    None => "ends without coming here",
                    Some(same) if same == waiting.1 => "waits here in another iteration",
                    Some(_) => "waits here",
                };
                let theirs = site(kernel, other.1.unwrap_or(waiting.1), Some(other.0), what);
                (None, vec![site(kernel, waiting.1, Some(waiting.0), "waits here"), theirs])
            }
        };
        let array = region.map(|region| kernel[region].name.clone());
        let mut finding = Finding::new(evidence.incident.kind(), array, true, sites);
        if !evidence.witness.tables.is_empty() {
            let tables = evidence.witness.tables.join("` and `");
            finding.message += &format!(" for some contents of `{tables}`");
        }
        Finding { witness: Some(evidence.witness.clone()), ..finding }
    }
}
