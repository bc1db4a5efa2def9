//! The words that threads poll: who accesses each, how, and what it holds at first.

use std::rc::Rc;

use kernel::*;

use super::Reasoner;
use super::moments::{Aim, Moment, Past};
use crate::assumption::Assumption;
use crate::inputs::Coordinates;
use crate::summary::Event;
use logic::{Effort, FALSE, Range, Role, TRUE, Term};

/// A word that more accesses than this may touch is not reasoned about.
const MOST_ACCESSES: usize = 150;

/// What an access does to its word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Leaves it as it is.
    Read,
    Store(Term),
    Swap {
        expected: Term,
        new: Term,
    },
    /// Adds a constant.
    Add(i128),
    /// Adds 1, or goes back to 0 from this limit.
    Increment(Term),
    SetBits(Term),
    Other,
}

/// An access to a polled word.
pub struct Use {
    pub event: Event,
    pub effect: Effect,
    pub ordering: Ordering,
    /// Whether it reads and writes at once.
    pub atomic: bool,
    pub polls: bool,
    /// Whether it polls in a loop until the word changes.
    pub spins: bool,
}

/// What a word holds before any signal.
#[derive(Clone, Copy)]
pub enum Start {
    /// Threads of the block store this first.
    Stored(Term),
    /// It is assumed to be this.
    Assumed(i128),
    /// The initial contents, of which the user may have said something.
    Input,
    Unknown,
}

/// Some polled elements of one array, with every access that may touch them.
pub struct Word {
    pub region: RegionId,
    pub bytes: u8,
    pub uses: Vec<Rc<Use>>,
    pub start: Start,
    /// How far apart two threads that use one element can be.
    pub distance: Distance,
}

/// One instance of a use.
#[derive(Clone)]
pub struct Occurrence {
    pub of: Rc<Use>,
    pub moment: Moment,
    /// For one that may happen, what is true if it does. For a past one, that it surely has.
    pub happens: Term,
    /// What else is true then.
    pub known: Term,
}

impl Use {
    pub fn writes(&self) -> bool {
        self.effect != Effect::Read
    }

    fn roots(&self) -> Vec<Term> {
        let event = &self.event;
        event.operands.iter().copied().chain(event.loaded).chain([event.offset]).collect()
    }
}

impl Word {
    pub fn select(&self, wanted: impl Fn(&Use) -> bool) -> Vec<Rc<Use>> {
        self.uses.iter().filter(|usage| wanted(usage)).cloned().collect()
    }

    pub fn writes(&self) -> Vec<Rc<Use>> {
        self.select(Use::writes)
    }

    pub fn polls(&self) -> Vec<Rc<Use>> {
        self.select(|usage| usage.polls)
    }
}

impl Reasoner<'_, '_, '_> {
    fn classify(&mut self, event: Event) -> Rc<Use> {
        let (kernel, inst, terms) = (self.cx.kernel, event.point.inst, &mut self.cx.prover.terms);
        let first =
            event.operands.first().map(|&word| terms.read(word, event.bytes * 8, Sign::Signed));
        let constant = first.and_then(|first| terms.constant(first));
        let effect = match (kernel[inst].op, first) {
            (Op::Load(_), _) => Effect::Read,
            (Op::Store(_), Some(value)) => Effect::Store(value),
            (Op::Atomic(_, Update { operation, sign: Some(sign), .. }), Some(operand)) => {
                match (operation, constant) {
                    (Rmw::Add | Rmw::Or | Rmw::Xor, Some(0)) | (Rmw::And, Some(-1)) => Effect::Read,
                    (Rmw::Max, Some(0)) if sign == Sign::Unsigned => Effect::Read,
                    (Rmw::CompareAndSwap, _) if event.operands[0] == event.operands[1] => {
                        Effect::Read
                    }
                    (Rmw::CompareAndSwap, _) => {
                        Effect::Swap { expected: operand, new: event.operands[1] }
                    }
                    (Rmw::Exchange, _) | (Rmw::And, Some(0)) => Effect::Store(operand),
                    (Rmw::Increment, Some(-1)) => Effect::Add(1),
                    (Rmw::Increment, _) => Effect::Increment(operand),
                    (Rmw::Add, Some(step)) => Effect::Add(step),
                    (Rmw::Or, _) => Effect::SetBits(operand),
                    _ => Effect::Other,
                }
            }
            _ => Effect::Other,
        };
        let uniformity = self.cx.subject.uniformity;
        let polls = uniformity.polling.polls(inst) && event.loaded.is_some();
        let spins = polls && Polling::spins(kernel, &uniformity.flow, inst).is_some();
        let atomic = matches!(kernel[inst].op, Op::Atomic(..));
        Rc::new(Use { effect, ordering: kernel.ordering(inst), atomic, polls, spins, event })
    }

    /// Any instance of a use, by one thread.
    pub(super) fn occurrence_of(
        &mut self,
        of: &Rc<Use>,
        (thread, exists): (Coordinates, Term),
    ) -> Occurrence {
        let (moment, guard) = self.any_moment(&of.event.point, &of.roots(), thread);
        Occurrence {
            of: of.clone(),
            moment,
            happens: self.terms().and(&[guard, exists]),
            known: TRUE,
        }
    }

    /// Any instance of each of some uses, all by one thread.
    pub(super) fn any_occurrences(&mut self, uses: &[Rc<Use>]) -> Vec<Occurrence> {
        let thread = self.any_thread();
        uses.iter().map(|of| self.occurrence_of(of, thread)).collect()
    }

    /// The instances of some uses, by any of a block's threads or by one, that may surely precede a
    /// moment. The latest come first.
    pub(super) fn past_occurrences(
        &mut self,
        now: &Moment,
        uses: &[Rc<Use>],
        by: Doers,
    ) -> Vec<Occurrence> {
        let mut found: Vec<(Past, &Rc<Use>)> = Vec::new();
        for of in uses.iter().rev() {
            let point = &of.event.point;
            let aim: Option<Aim> =
                if let Doers::Aimed(wanted) = by { Some((of.event.offset, wanted)) } else { None };
            let threads =
                if by == Doers::Own { vec![now.thread] } else { self.mates(now, point, aim) };
            for thread in threads {
                found.extend(
                    self.past(now, point, &of.roots(), thread, aim)
                        .into_iter()
                        .map(|past| (past, of)),
                );
            }
        }
        found.sort_by_key(|(past, _)| past.lap_behind);
        let occurrence = |(past, of): (Past, &Rc<Use>)| Occurrence {
            of: of.clone(),
            moment: past.moment,
            happens: past.sure,
            known: past.known,
        };
        found.into_iter().map(occurrence).collect()
    }

    /// A term of an occurrence, as an unsigned word.
    pub(super) fn number(&mut self, occurrence: &Occurrence, word: Term) -> Term {
        let word = self.at(&occurrence.moment, word);
        self.terms().read(word, occurrence.of.event.bytes * 8, Sign::Unsigned)
    }

    /// What an occurrence read.
    pub(super) fn seen(&mut self, occurrence: &Occurrence) -> Term {
        let any = self.terms().variable(Role::Unknown, Range::ALL);
        self.number(occurrence, occurrence.of.event.loaded.unwrap_or(any))
    }

    /// That two numbers are the same word.
    pub(super) fn equal(&mut self, word: &Word, a: Term, b: Term) -> Term {
        self.terms().compare(Compare::Equal, a, b, word.bytes * 8)
    }

    /// That two accesses to one region share a byte.
    pub(super) fn meet(&mut self, [a, b]: [(&Event, &Moment); 2]) -> Term {
        let offsets = [a, b].map(|(event, moment)| self.at(moment, event.offset));
        let shared = self.cx.kernel[a.0.region].space == Space::Shared;
        let owner = if shared { self.same_block(a.1, b.1) } else { TRUE };
        let terms = self.terms();
        let gap = terms.sub(offsets[0], offsets[1]);
        let near =
            terms.inside(gap, Range::new(1 - i128::from(a.0.bytes), i128::from(b.0.bytes) - 1));
        terms.and(&[owner, near])
    }

    /// The same for strong accesses of one size, which are aligned.
    pub(super) fn same_element(&mut self, a: &Occurrence, b: &Occurrence) -> Term {
        let offsets =
            [a, b].map(|occurrence| self.at(&occurrence.moment, occurrence.of.event.offset));
        let shared = self.cx.kernel[a.of.event.region].space == Space::Shared;
        let owner = if shared { self.same_block(&a.moment, &b.moment) } else { TRUE };
        let same = self.terms().equal(offsets[0], offsets[1]);
        self.terms().and(&[owner, same])
    }

    pub(super) fn is_impossible(&mut self, parts: &[Term]) -> bool {
        let formula = self.terms().and(parts);
        formula == FALSE
            || self.cx.refutes(formula, Effort::Brief)
            || self.cx.refutes(formula, Effort::Moderate)
    }

    /// Whether something is true of every instance of some uses.
    pub(super) fn always(
        &mut self,
        uses: &[Rc<Use>],
        mut claim: impl FnMut(&mut Self, &Occurrence) -> Term,
    ) -> bool {
        self.any_occurrences(uses).iter().all(|occurrence| {
            let claimed = claim(self, occurrence);
            let denied = self.terms().not(claimed);
            self.is_impossible(&[occurrence.happens, denied])
        })
    }

    /// Whether something is true of no two instances, one of each list.
    pub(super) fn never(
        &mut self,
        uses: [&[Rc<Use>]; 2],
        mut clash: impl FnMut(&mut Self, &Occurrence, &Occurrence) -> Term,
    ) -> bool {
        let [firsts, seconds] = uses.map(|uses| self.any_occurrences(uses));
        firsts.iter().all(|a| {
            seconds.iter().all(|b| {
                let clashes = clash(self, a, b);
                self.is_impossible(&[a.happens, b.happens, clashes])
            })
        })
    }

    /// That some past occurrence is sure and passes a test, which may rest on what is known of it.
    pub(super) fn some(
        &mut self,
        occurrences: &[Occurrence],
        mut test: impl FnMut(&mut Self, &Occurrence) -> Term,
    ) -> Term {
        let mut ways = Vec::new();
        for occurrence in occurrences {
            let passes = test(self, occurrence);
            let passes = self.terms().implies(occurrence.known, passes);
            ways.push(self.terms().and(&[occurrence.happens, passes]));
        }
        self.terms().or(&ways)
    }

    /// Sorts the accesses to a polled region into words.
    pub(super) fn find_words(&mut self, region: RegionId) -> Vec<Word> {
        let kernel = self.cx.kernel;
        let events = self.cx.summary.events.iter().filter(|event| {
            event.region == region && !kernel[event.point.inst].op.is_ghost_access()
        });
        let events: Vec<Event> = events.cloned().collect();
        if events.len() > 4 * MOST_ACCESSES
            || events.iter().any(|event| event.cell.is_some() || !event.exact)
        {
            return Vec::new();
        }
        let mut rest: Vec<Rc<Use>> = events.into_iter().map(|event| self.classify(event)).collect();
        let mut words = Vec::new();
        while let Some(first) = rest.iter().position(|usage| usage.polls) {
            let (mut uses, mut done) = (vec![rest.remove(first)], 0);
            while let Some(member) = uses.get(done).cloned() {
                let joins = |other: &mut Rc<Use>| {
                    !self.never(
                        [std::slice::from_ref(&member), std::slice::from_ref(other)],
                        |this, a, b| {
                            this.meet(
                                [a, b].map(|occurrence| (&occurrence.of.event, &occurrence.moment)),
                            )
                        },
                    )
                };
                uses.extend(rest.extract_if(.., joins));
                done += 1;
            }
            uses.sort_by_key(|usage| usage.event.point.order);
            words.extend(self.describe(region, uses));
        }
        words
    }

    fn describe(&mut self, region: RegionId, uses: Vec<Rc<Use>>) -> Option<Word> {
        let bytes = uses.iter().find(|usage| usage.polls)?.event.bytes;
        // Strong accesses are aligned, and so are plain ones of one size.
        let whole = |usage: &Rc<Use>| {
            usage.event.bytes == bytes || usage.effect == Effect::Read && !usage.polls
        };
        (uses.len() <= MOST_ACCESSES && uses.iter().all(whole)).then_some(())?;
        let mut word =
            Word { region, bytes, uses, start: Start::Unknown, distance: Distance::Grid };
        let strong = word.select(|usage| usage.ordering.is_strong());
        let within_blocks = self.never([&strong, &strong], |this, a, b| {
            let together = this.same_block(&a.moment, &b.moment);
            let apart = [this.same_element(a, b), this.terms().not(together)];
            this.terms().and(&apart)
        });
        word.distance = if within_blocks { Distance::Block } else { Distance::Grid };
        let first = word.polls()[0].event.point.order;
        let mut setters = word.select(|usage| {
            matches!(usage.effect, Effect::Store(_))
                && !usage.atomic
                && usage.event.point.order < first
        });
        let others: Vec<_> = strong
            .into_iter()
            .filter(|usage| usage.polls || usage.atomic || usage.event.point.order >= first)
            .collect();
        setters.retain(|setter| {
            self.never([std::slice::from_ref(setter), &others], |this, a, b| {
                let before = this.is_before(&a.moment, &b.moment);
                let late = [this.same_element(a, b), this.terms().not(before)];
                this.terms().and(&late)
            })
        });
        word.uses.retain(|usage| !setters.iter().any(|setter| Rc::ptr_eq(setter, usage)));
        word.start =
            if setters.is_empty() { self.initial(&word) } else { self.stored(&word, &setters) };
        Some(word)
    }

    /// The value that some stores give each element before any thread uses it.
    fn stored(&mut self, word: &Word, setters: &[Rc<Use>]) -> Start {
        let Effect::Store(value) = setters[0].effect else { return Start::Unknown };
        let (inputs, terms) = (&self.cx.inputs, &self.cx.prover.terms);
        let varies =
            terms.subterms(&[value]).iter().any(|&part| terms.role(part) == Some(Role::Coordinate));
        let alike = !varies
            && terms.ends_by(value, inputs.horizon)
            && setters.iter().all(|setter| setter.effect == Effect::Store(value));
        let covered = alike
            && self.always(&word.polls(), |this, poll| {
                let offset = this.at(&poll.moment, poll.of.event.offset);
                let earlier = this.past_occurrences(&poll.moment, setters, Doers::Aimed(offset));
                this.some(&earlier, |this, setter| this.same_element(setter, poll))
            });
        if covered { Start::Stored(value) } else { Start::Unknown }
    }

    /// What the host is taken to put in a word: its initialiser, else what makes a poll wait.
    fn initial(&mut self, word: &Word) -> Start {
        let (kernel, terms) = (self.cx.kernel, &self.cx.prover.terms);
        let region = &kernel[word.region];
        let is_about = |&term: &Term| {
            terms
                .role(term)
                .and_then(Role::contents)
                .is_some_and(|contents| contents.0 == word.region)
        };
        if region.space != Space::Global {
            return Start::Unknown;
        } else if terms.subterms(&[self.cx.inputs.assumed]).iter().any(is_about) {
            return Start::Input;
        } else if let Some(initial) = &region.initial {
            let size = usize::from(word.bytes);
            let element = |at: usize| {
                (0..size).rev().fold(0, |high, byte| {
                    high << 8 | i128::from(*initial.get(at + byte).unwrap_or(&0))
                })
            };
            let offsets: Option<Vec<i128>> =
                word.uses.iter().map(|usage| terms.constant(usage.event.offset)).collect();
            let all = || {
                (0..region.bytes.unwrap_or(0).min((initial.len() + size) as u64) as usize)
                    .step_by(size)
            };
            let mut values: Vec<i128> = match offsets {
                Some(offsets) => {
                    offsets.into_iter().map(|at| element(at.max(0) as usize)).collect()
                }
                None if initial.is_empty() => vec![0],
                None => all().map(element).collect(),
            };
            values.dedup();
            return if let [value] = values[..] { Start::Assumed(value) } else { Start::Unknown };
        } else if matches!(region.origin, Origin::Symbol(_)) {
            return Start::Assumed(0);
        } else if word.writes().iter().all(|write| matches!(write.effect, Effect::Add(..0))) {
            // No default can say where a countdown starts.
            return Start::Input;
        }
        let polls = word.polls();
        let waits = polls.iter().all(|poll| poll.spins && poll.effect == Effect::Read);
        let passes = |this: &mut Self, value: i128| {
            this.always(&polls, |this, poll| {
                let counter = poll.moment.point.counters.last();
                let finish =
                    counter.and_then(|counter| this.cx.summary.finishes.get(counter).copied());
                let repeats = this.at(&poll.moment, finish.map_or(TRUE, |finish| finish.repeats));
                let (seen, value) = (this.seen(poll), this.terms().int(value));
                let waiting = [this.equal(word, seen, value), repeats];
                let waiting = this.terms().and(&waiting);
                this.terms().not(waiting)
            })
        };
        Start::Assumed(
            [0, 1, -1].into_iter().find(|&value| !waits || !passes(self, value)).unwrap_or(0),
        )
    }

    /// What the element that an occurrence accesses holds before any signal.
    pub(super) fn start(&mut self, word: &Word, occurrence: &Occurrence) -> Option<Term> {
        match word.start {
            Start::Stored(value) => Some(value),
            Start::Assumed(value) => {
                let region = &self.cx.kernel[word.region];
                let offset = self.cx.prover.terms.constant(occurrence.of.event.offset);
                let name = match offset {
                    Some(offset) => format!("`{}`", region.describe(offset as i64)),
                    None => format!("each polled element of `{}`", region.name),
                };
                let is_initialised = matches!(region.origin, Origin::Symbol(_));
                self.assumptions.push(Assumption::WordStart { word: name, value, is_initialised });
                Some(self.terms().int(value))
            }
            Start::Input => {
                let offset = self.at(&occurrence.moment, occurrence.of.event.offset);
                Some(self.cx.inputs.initial(
                    word.region,
                    offset,
                    word.bytes,
                    &mut self.cx.prover.terms,
                ))
            }
            Start::Unknown => None,
        }
    }

    /// The value that an occurrence leaves in a word which held another, as unsigned numbers.
    pub(super) fn stored_by(&mut self, write: &Occurrence, old: Term) -> Term {
        let width = write.of.event.bytes * 8;
        let new = match write.of.effect {
            Effect::Read => old,
            Effect::Store(value) => self.number(write, value),
            Effect::Swap { expected, new } => {
                let [expected, new] = [expected, new].map(|operand| self.number(write, operand));
                let succeeds = self.terms().compare(Compare::Equal, old, expected, width);
                self.terms().ite(succeeds, new, old)
            }
            Effect::Add(step) => self.terms().offset(old, step),
            Effect::Increment(limit) => {
                let (limit, terms) = (self.number(write, limit), self.terms());
                let (below, next, zero) =
                    (terms.less(old, limit), terms.offset(old, 1), terms.int(0));
                terms.ite(below, next, zero)
            }
            Effect::SetBits(bits) => {
                let bits = self.number(write, bits);
                self.terms().bits(Binary::Or, old, bits)
            }
            Effect::Other => self.terms().variable(Role::Unknown, Range::ALL),
        };
        self.terms().read(new, width, Sign::Unsigned)
    }

    /// That a write may have left this value in its word.
    pub(super) fn may_store(&mut self, word: &Word, write: &Occurrence, value: Term) -> Term {
        match write.of.effect {
            Effect::Store(stored) | Effect::Swap { new: stored, .. } => {
                let stored = self.number(write, stored);
                self.equal(word, stored, value)
            }
            _ => TRUE,
        }
    }
}

/// Whose past to look through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Doers {
    Own,
    /// Also that of a thread that acts for the block.
    Block,
    /// Also that of the thread, in the iteration, that accesses this offset.
    Aimed(Term),
}
