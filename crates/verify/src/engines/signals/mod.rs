//! Synchronising through memory: flags, locks, counters and hand-made barriers.
//!
//! Two accesses that no barrier orders are still no race if signals do. A protocol is guessed for
//! each polled word, and checked by induction. It then says which writes a poll has observed.
//! Whether the fences on the way suffice is asked of the memory model.

mod causality;
mod guesses;
mod induction;
mod moments;
mod protocol;
mod words;

use std::cell::RefCell;
use std::rc::Rc;

use kernel::*;
use logic::{Effort, FALSE, Term, Terms};
use rustc_hash::FxHashMap;

use self::causality::Earlier;
use self::protocol::Protocol;
use self::words::{Start, Word};
use super::{Engine, Lemma, Race};
use crate::assumption::Assumption;
use crate::context::Context;
use crate::handover;
use crate::ledger::{Coverage, Ledger, Rule};
use crate::summary::{Event, Point, Rendezvous};

/// A polled word, and what has been proved of it.
struct Signal {
    word: Rc<Word>,
    /// With none it is a flag, of which nothing is known but that a poll reads some write.
    protocol: Option<Rc<Protocol>>,
    /// What the protocol's proof rests on.
    assumptions: Vec<Assumption>,
}

impl Signal {
    /// Whether threads use it one after another.
    fn gives_turns(&self) -> bool {
        self.protocol.as_ref().is_some_and(|protocol| protocol.guess.relays)
    }
}

/// Which signals to follow.
#[derive(Clone, Copy)]
enum Reach {
    /// Only locks and turns.
    Locks,
    /// Any, through at most this many in a row.
    Hops(u8),
}

impl Reach {
    /// What is left after a signal on one word, if that is followed.
    fn through(self, signal: &Signal) -> Option<Reach> {
        match self {
            Reach::Locks => signal.gives_turns().then_some(Reach::Hops(0)),
            Reach::Hops(hops) => hops.checked_sub(1).map(Reach::Hops),
        }
    }
}

/// What reasoning about signals needs from a summary.
struct Facts {
    homes: Vec<BlockId>,
    fences: Vec<Point>,
    /// Each barrier, and whether it is for the block and not for a warp.
    barriers: Vec<(Point, bool)>,
    /// Whether all that orders is `fence.sc`, which may then stand in another thread than the signal.
    only_sc_fences: bool,
    verdicts: RefCell<FxHashMap<handover::Handover, bool>>,
}

type Protocols = Rc<Vec<Signal>>;

/// What one proof has found out about signals.
#[derive(Default)]
pub struct Signals {
    words: Option<(Rc<Facts>, Vec<Rc<Word>>)>,
    /// As the code is, and as it would be with every fence in place.
    protocols: [Option<Protocols>; 2],
}

struct Reasoner<'p, 's, 'k> {
    cx: &'p mut Context<'s, 'k>,
    facts: Rc<Facts>,
    protocols: Protocols,
    /// Whether every signal is taken to release, and every poll to acquire.
    generous: bool,
    /// What the latest formula takes for granted.
    assumptions: Vec<Assumption>,
}

impl Reasoner<'_, '_, '_> {
    fn terms(&mut self) -> &mut Terms {
        &mut self.cx.prover.terms
    }

    /// The signals of some protocols, if the induction proves them.
    fn accept(&mut self, group: &[Rc<Protocol>]) -> Option<Vec<Signal>> {
        self.assumptions.clear();
        self.is_inductive(group).then_some(())?;
        let assumptions = std::mem::take(&mut self.assumptions);
        let signal = |protocol: &Rc<Protocol>| Signal {
            word: protocol.guess.word.clone(),
            protocol: Some(protocol.clone()),
            assumptions: assumptions.clone(),
        };
        Some(group.iter().map(signal).collect())
    }

    /// What else is true if signals order neither of two accesses before the other.
    fn unordered(&mut self, events: [&Event; 2], reach: Reach) -> Term {
        let (mut rename, inputs) = (self.cx.second_thread(), &self.cx.inputs);
        let (terms, [a, b]) = (&mut self.cx.prover.terms, events.map(|event| event.point.clone()));
        let theirs =
            b.counters.iter().map(|&counter| terms.substitute(counter, &mut rename)).collect();
        let (threads, own) = ([inputs.thread, inputs.other], a.counters.clone());
        let moments = [self.moment(&a, threads[0], own), self.moment(&b, threads[1], theirs)];
        let both = [0, 1].map(|first| {
            let earlier = Earlier { event: events[first], moment: &moments[first] };
            self.unaware(&moments[1 - first], &earlier, reach, true)
        });
        self.terms().and(&both)
    }

    /// Narrows a race's formula to the cases that signals leave, or refutes it.
    fn narrow(&mut self, events: [&Event; 2], race: Term) -> Option<Term> {
        let locks = self.protocols.iter().filter(|signal| signal.gives_turns()).count();
        let signals: usize = self.protocols.iter().map(|signal| signal.word.writes().len()).sum();
        let stages = [
            (Reach::Locks, locks > 0),
            (Reach::Hops(1), locks < self.protocols.len()),
            (Reach::Hops(2), locks < self.protocols.len() && signals <= MOST_RELAYS),
        ];
        let mut narrowed = race;
        for (reach, _) in stages.into_iter().filter(|stage| stage.1) {
            if matches!(reach, Reach::Hops(2))
                && self.cx.prover.terms.subterms(&[narrowed]).len() > LARGEST_RELAYED
            {
                break;
            }

            let (earlier, unordered) =
                (std::mem::take(&mut self.assumptions), self.unordered(events, reach));
            let formula = self.terms().and(&[race, unordered]);
            if self.is_impossible(&[formula]) {
                return None;
            } else if narrowed == race
                || matches!(self.cx.solve(formula, Effort::Moderate), logic::Answer::Possible(_))
            {
                narrowed = formula;
            } else {
                self.assumptions = earlier;
            }
        }
        Some(narrowed)
    }
}

/// Signals are followed through a third thread only in kernels with at most this many.
const MOST_RELAYS: usize = 12;
/// Nor if following one signal has already taken this many terms.
const LARGEST_RELAYED: usize = 900;

impl Engine for Signals {
    /// Signals order particular executions of two accesses, so it only narrows others' questions.
    fn run(&mut self, _: &mut Context<'_, '_>, _: &mut Ledger, _: &mut [&mut dyn Engine]) {}

    fn lemma(&mut self, cx: &mut Context<'_, '_>, race: &Race<'_>) -> Option<Lemma> {
        let (kernel, insts) = (cx.kernel, race.events.map(|event| event.point.inst));
        let is_covered = |inst: Value| kernel[inst].op.access().is_some_and(is_released_by_fences);
        let is_handed_over = kernel.handed_over.contains(&race.events[0].region);
        (is_handed_over && race.blocks_agree && insts.into_iter().all(is_covered)).then_some(())?;
        let mut reasoner = self.reasoner(cx, race.warps_agree, false);
        let narrowed = reasoner.narrow(race.events, race.formula);
        let coverage = Rc::new(Coverage::new("signals", kernel, is_covered, reasoner.assumptions));
        if narrowed.is_some()
            && !cx.hasty
            && self.reasoner(cx, race.warps_agree, true).narrow(race.events, race.formula).is_none()
        {
            cx.hints.unfenced.insert(cx.lines(insts));
        }
        Some(Lemma { formula: narrowed.unwrap_or(FALSE), rule: Rule::Signals, coverage })
    }
}

/// Work that runs beside its thread, or reads through another cache, is not.
fn is_released_by_fences(access: Access) -> bool {
    use Strength::*;
    matches!(access.strength, Ghost | Discarded | Plain | Volatile | BlockAtomic | Atomic)
        && access.space != Space::Image
        && access.coherent
}

impl Signals {
    fn reasoner<'p, 's, 'k>(
        &mut self,
        cx: &'p mut Context<'s, 'k>,
        warps_agree: bool,
        generous: bool,
    ) -> Reasoner<'p, 's, 'k> {
        let facts = self
            .words
            .as_ref()
            .map_or_else(|| Rc::new(Facts::gather(cx, warps_agree)), |known| known.0.clone());
        let (protocols, assumptions) = Default::default();
        let mut reasoner = Reasoner { cx, facts, protocols, generous, assumptions };
        let (_, words) = self.words.get_or_insert_with(|| {
            let (kernel, polling) = (reasoner.cx.kernel, &reasoner.cx.subject.uniformity.polling);
            let polled = (0..kernel.regions.len() as u32)
                .map(RegionId)
                .filter(|&region| polling.is_polled(region));
            let words: Vec<Rc<Word>> =
                polled.flat_map(|region| reasoner.find_words(region)).map(Rc::new).collect();
            let start = |word: &Rc<Word>| match word.start {
                Start::Assumed(value) => Some((word.region, value, word.bytes)),
                _ => None,
            };
            reasoner.cx.hints.starts = words.iter().filter_map(start).collect();
            (reasoner.facts.clone(), words)
        });
        reasoner.protocols = self.protocols[usize::from(generous)]
            .get_or_insert_with(|| Rc::new(reasoner.find_signals(words)))
            .clone();
        reasoner.assumptions.clear();
        reasoner
    }
}

impl Facts {
    fn gather(cx: &Context<'_, '_>, warps_agree: bool) -> Facts {
        let (kernel, polling) = (cx.kernel, &cx.subject.uniformity.polling);
        let barrier = |Rendezvous { point, .. }: &Rendezvous| match kernel[point.inst].op {
            Op::Barrier(fences, _) if fences.shared && fences.global => Some((point.clone(), true)),
            Op::WarpSync
                if warps_agree
                    && kernel.constant(kernel[point.inst].args[0]) == Some(u32::MAX.into()) =>
            {
                Some((point.clone(), false))
            }
            _ => None,
        };
        let ordinary = |value: Value| {
            use memory_model::Order::*;
            matches!(kernel.ordering(value).order, Weak | Relaxed | Sc)
        };
        let fences =
            cx.summary.fences.iter().filter(|fence| polling.is_ordered_by(kernel, fence.inst));
        Facts {
            homes: kernel.homes(),
            fences: fences.cloned().collect(),
            barriers: cx.summary.rendezvous.iter().filter_map(barrier).collect(),
            only_sc_fences: kernel.values().all(ordinary),
            verdicts: RefCell::default(),
        }
    }
}
