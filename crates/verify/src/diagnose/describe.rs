//! Findings, from alarms and from what replays showed.

use kernel::interpret::{Event, Fault, ThreadId};
use kernel::{Kernel, Op, Safety, TensorOperation, Transfer, Value};

use super::replay::{Breach, Evidence, Incident};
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
        // Only a replay knows which array a wrapped index reaches, or which member an index leaves.
        let array = finding.array.as_deref().filter(|_| finding.kind != FindingKind::IndexOverflow);
        let is_member =
            finding.kind == FindingKind::OutOfBounds && kernel.member(insts[0]).is_some();
        let key = |kind| (kind, cx.lines(*insts), array.filter(|_| !is_member).map(str::to_owned));
        match finding.kind {
            FindingKind::SameValueWrites if listed.contains(&key(FindingKind::Race)) => false,
            FindingKind::BarrierDivergence if diverges && !finding.confirmed => false,
            kind => listed.insert(key(kind)),
        }
    });
    for (insts, seen, finding) in all.iter_mut().filter(|entry| entry.2.kind == FindingKind::Race) {
        let replayed = seen.and_then(|seen| match &seen.incident {
            Incident::Collision(collision) => Some((collision, seen.chain.as_ref())),
            Incident::Fault(_) | Incident::Breach(_) => None,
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
        Op::Tensor(access) if access.operation == TensorOperation::Allocate => "allocates",
        Op::Tensor(access) if access.operation == TensorOperation::Free => "frees",
        op if op.queue().is_some() && op.writes() => "asynchronously writes",
        op if op.queue().is_some() => "asynchronously reads",
        op if op.writes() => "writes",
        _ => "reads",
    }
}

fn breach_sites(kernel: &Kernel, breach: Breach) -> Vec<Site> {
    let Breach { check, thread, inst, at, user, exact } = breach;
    let element = at.map_or("it".to_owned(), |(region, offset)| {
        format!("`{}`", kernel[region].describe(offset))
    });
    let (what, then) = match check {
        Safety::Alignment => {
            let alignment = kernel.alignment(inst).unwrap_or_default();
            (
                format!(
                    "{} {element}, which must start at a multiple of {alignment} bytes",
                    verb(kernel, inst)
                ),
                String::new(),
            )
        }
        Safety::Overflow => {
            let access = user.map_or("", |user| verb(kernel, user.1));
            (format!("computes {exact} in 32 bits"), format!("then {access} {element}"))
        }
        Safety::Initialisation => {
            (format!("reads {element}, which nothing has written"), "depends on it here".to_owned())
        }
        Safety::Division | Safety::Member => ("divides by zero".to_owned(), String::new()),
    };
    // An unset variable has no line of its own.
    let first = (!kernel.is_unset_variable(inst)).then(|| site(kernel, inst, Some(thread), &what));
    first
        .into_iter()
        .chain(user.map(|(thread, inst)| site(kernel, inst, Some(thread), &then)))
        .collect()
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
            Incident::Breach(breach)
                if let Some(member) =
                    kernel.member(breach.inst).filter(|_| breach.check == Safety::Member) =>
            {
                let (region, offset) = breach.at.unwrap_or_default();
                let name = format!("{}.{}", kernel[region].name, member.name);
                let byte = offset.rem_euclid(member.period as i64) - member.bytes.start as i64;
                let size = member.bytes.end - member.bytes.start;
                let what = format!("{} byte {byte} of its {size}", verb(kernel, breach.inst));
                let sites = vec![site(kernel, breach.inst, Some(breach.thread), &what)];
                let finding = Finding::new(FindingKind::OutOfBounds, Some(name), true, sites);
                return Finding { witness: Some(evidence.witness.clone()), ..finding };
            }
            Incident::Breach(breach) => {
                let only = kernel.targets(breach.inst).first().copied();
                let region = evidence
                    .incident
                    .region()
                    .or(only.filter(|_| breach.check == Safety::Alignment));
                (region, breach_sites(kernel, breach))
            }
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
