//! What a word's writes mean, said with ghost state.
//!
//! Beside its value, a word has a ghost round and count, which its writes update in coherence order.
//! Either threads arrive: each takes a seat of a round, and the round ends when all are taken. Or they
//! hold the word: each adds a share to the count, and later returns it.
//!
//! A [`Guess`] says which write does what, and how the value depends on the ghost state. What this file
//! derives from a guess is true once [the induction](super::induction) has accepted it.

use std::rc::Rc;

use kernel::*;
use logic::{Effort, FALSE, Range, Symbol, TRUE, Term, Terms};

use super::Reasoner;
use super::moments::Moment;
use super::words::{Doers, Effect, Occurrence, Use, Word};
use crate::assumption::Assumption;

/// A word is not followed in loops nested more deeply than this.
pub const DEEPEST: usize = 6;

/// What an access does to the ghost state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Read,
    /// Takes a seat. Where no write resets the word, the last seat ends the round.
    Arrive,
    /// Ends a round whose seats are all taken.
    Reset,
    /// Goes back to the first state, at any time.
    Forget,
    /// Adds a share to the count, if a formula is true of the value that it finds.
    Take {
        share: i128,
        when: Term,
    },
    /// Returns the latest share that its thread or its block took.
    Return,
}

/// A use of a word, with its role.
#[derive(Clone)]
pub struct Part {
    pub of: Rc<Use>,
    pub role: Role,
    /// The round that it finds at least, as a term of the executed thread. A write finds just that.
    pub round: Term,
}

/// One coordinate of the seats: a term of the executed thread, its least value, and how many it has.
#[derive(Clone, Copy)]
pub struct Dimension {
    pub term: Term,
    pub least: Term,
    pub count: Term,
}

/// A word's value, as an unsigned number, with its ghost state.
#[derive(Clone, Copy)]
pub struct State {
    pub value: Term,
    pub round: Term,
    pub count: Term,
}

/// How a word may be used. Its formulas speak of `variables` and `start`.
#[derive(Clone)]
pub struct Guess {
    pub word: Rc<Word>,
    pub parts: Vec<Part>,
    pub seats: Vec<Dimension>,
    pub variables: State,
    /// The value before any write.
    pub start: Term,
    /// Whether that is the word's usual start, and not just any value.
    pub knows_start: bool,
    pub invariant: Term,
    /// The sign and the direction with which the word counts, if it is assumed not to wrap around.
    pub counts: Option<(Sign, i128)>,
    /// Whether each store acquires the writes before it, so that none ends a release sequence.
    pub relays: bool,
    /// The counter whose rounds this word's writes follow, each releasing that round's arrivals.
    pub announces: Option<Rc<Protocol>>,
}

/// A guess with its ghost variables.
pub struct Protocol {
    pub guess: Guess,
    /// How many seats a round has.
    pub seats: Term,
    /// Functions of an occurrence: the state that it finds, and its place in coherence order.
    found: [Symbol; 3],
    place: Symbol,
    /// A function of an element.
    start: Symbol,
}

/// The ranges of a state's three parts.
pub fn ranges(word: &Word) -> [Range; 3] {
    let values = Range::of_type(Sign::Unsigned, word.bytes * 8);
    [values, Range::new(0, 1 << 62), Range::new(0, 1 << 80)]
}

impl Protocol {
    pub fn new(guess: Guess, terms: &mut Terms) -> Rc<Protocol> {
        let one = terms.int(1);
        let seats = guess.seats.iter().fold(one, |all, seats| terms.mul(all, seats.count));
        let ranges = ranges(&guess.word);
        let found = ranges.map(|range| terms.timeless_symbol(logic::Role::Unknown, range));
        let start = terms.timeless_symbol(logic::Role::Unknown, ranges[0]);
        let place = terms.timeless_symbol(logic::Role::Ticket { step: 1, cell: 0 }, ranges[1]);
        Rc::new(Protocol { guess, seats, found, place, start })
    }

    pub fn select(&self, wanted: impl Fn(Role) -> bool) -> Vec<Rc<Use>> {
        let parts = self.guess.parts.iter().filter(|part| wanted(part.role));
        parts.map(|part| part.of.clone()).collect()
    }

    pub fn has(&self, role: Role) -> bool {
        self.guess.parts.iter().any(|part| part.role == role)
    }

    /// Whether threads hold the word, and do not arrive at it.
    pub fn is_lock(&self) -> bool {
        self.guess.parts.iter().any(|part| matches!(part.role, Role::Take { .. }))
    }

    pub fn part(&self, occurrence: &Occurrence) -> &Part {
        let mut parts = self.guess.parts.iter();
        parts.find(|part| Rc::ptr_eq(&part.of, &occurrence.of)).expect("it uses the word")
    }
}

/// A share that a thread or its block may surely have taken.
pub struct Holding {
    pub take: Occurrence,
    /// That it has, and of the element in question.
    pub sure: Term,
    pub share: Term,
    pub place: Term,
}

impl Reasoner<'_, '_, '_> {
    fn ghost(&mut self, symbol: Symbol, Moment { point, thread, counters }: &Moment) -> Term {
        let [site, zero] = [point.order as i128, 0].map(|number| self.terms().int(number));
        let mut args = [&[site], &thread[..], counters].concat();
        args.resize(7 + DEEPEST, zero);
        self.terms().apply(symbol, &args)
    }

    /// An occurrence's place in its word's coherence order.
    pub(super) fn place_of(&mut self, protocol: &Protocol, occurrence: &Occurrence) -> Term {
        self.ghost(protocol.place, &occurrence.moment)
    }

    /// The state of the element that an occurrence accesses, before any write.
    pub(super) fn first_state(&mut self, protocol: &Protocol, occurrence: &Occurrence) -> State {
        let (word, zero) = (&protocol.guess.word, self.terms().int(0));
        let usual = protocol.guess.knows_start.then(|| self.start(word, occurrence)).flatten();
        let value = usual.unwrap_or_else(|| {
            let is_shared = self.cx.kernel[word.region].space == Space::Shared;
            let block = if is_shared { &occurrence.moment.thread[3..] } else { &[] };
            let offset = self.at(&occurrence.moment, occurrence.of.event.offset);
            self.terms().apply(protocol.start, &[block, &[offset]].concat())
        });
        let value = self.terms().read(value, word.bytes * 8, Sign::Unsigned);
        State { value, round: zero, count: zero }
    }

    /// The state that an occurrence reads or overwrites.
    pub(super) fn before(&mut self, protocol: &Protocol, occurrence: &Occurrence) -> State {
        let [value, round, count] =
            protocol.found.map(|symbol| self.ghost(symbol, &occurrence.moment));
        let zero = self.terms().int(0);
        let counts = protocol.is_lock()
            || protocol.has(Role::Reset)
            || self.terms().constant(protocol.seats) != Some(1);
        State {
            value: occurrence.of.event.loaded.map_or(value, |word| self.number(occurrence, word)),
            round: if protocol.is_lock() { zero } else { round },
            count: if counts { count } else { zero },
        }
    }

    /// That an occurrence changes the ghost state.
    pub(super) fn acts(&mut self, protocol: &Protocol, occurrence: &Occurrence) -> Term {
        let (guess, found) = (&protocol.guess, self.before(protocol, occurrence).value);
        let chosen = match protocol.part(occurrence).role {
            Role::Read => FALSE,
            Role::Take { when, .. } => {
                self.terms().replace(when, &[(guess.variables.value, found)])
            }
            _ => TRUE,
        };
        let Effect::Swap { expected, .. } = occurrence.of.effect else { return chosen };
        let expected = self.number(occurrence, expected);
        let writes = self.equal(&guess.word, found, expected);
        self.terms().and(&[chosen, writes])
    }

    /// That an arrival takes the last seat of its round.
    pub(super) fn is_last(&mut self, protocol: &Protocol, arrival: &Occurrence) -> Term {
        let count = self.before(protocol, arrival).count;
        let count = self.terms().offset(count, 1);
        self.terms().equal(count, protocol.seats)
    }

    /// The state that an occurrence leaves.
    pub(super) fn after(&mut self, protocol: &Protocol, occurrence: &Occurrence) -> State {
        let (old, zero) = (self.before(protocol, occurrence), self.terms().int(0));
        let [next, more] = [old.round, old.count].map(|part| self.terms().offset(part, 1));
        let (round, count) = match protocol.part(occurrence).role {
            Role::Read => return old,
            Role::Arrive if protocol.has(Role::Reset) => (old.round, more),
            Role::Arrive => {
                let is_last = self.is_last(protocol, occurrence);
                (self.terms().ite(is_last, next, old.round), self.terms().ite(is_last, zero, more))
            }
            Role::Reset => (next, zero),
            Role::Forget => (zero, zero),
            Role::Take { share, .. } => (zero, self.terms().offset(old.count, share)),
            Role::Return => {
                let holdings = self.holdings(protocol, &occurrence.moment, occurrence);
                let share = self.latest(&holdings, |holding| holding.share);
                (zero, self.terms().sub(old.count, share))
            }
        };
        let (acts, value) =
            (self.acts(protocol, occurrence), self.stored_by(occurrence, old.value));
        let terms = self.terms();
        State {
            value,
            round: terms.ite(acts, round, old.round),
            count: terms.ite(acts, count, old.count),
        }
    }

    /// The latest round whose arrivals a state comes straight after, if the formula says there is one.
    pub(super) fn completed(&mut self, protocol: &Protocol, state: State) -> (Term, Term) {
        let terms = self.terms();
        if protocol.has(Role::Reset) {
            return (terms.equal(state.count, protocol.seats), state.round);
        }
        let round = terms.offset(state.round, -1);
        (terms.non_negative(round), round)
    }

    /// A part's round, for the thread of a moment and the element of an occurrence.
    pub(super) fn round_at(
        &mut self,
        protocol: &Protocol,
        part: &Part,
        moment: &Moment,
        element: &Occurrence,
    ) -> Term {
        let (round, start) = (self.at(moment, part.round), protocol.guess.start);
        if !self.terms().subterms(&[round]).contains(&start) {
            return round;
        }
        let first = self.first_state(protocol, element).value;
        self.terms().replace(round, &[(start, first)])
    }

    pub(super) fn round_of(&mut self, protocol: &Protocol, occurrence: &Occurrence) -> Term {
        self.round_at(protocol, protocol.part(occurrence), &occurrence.moment, occurrence)
    }

    /// The coordinates of a moment's seat, and that there is such a seat.
    pub(super) fn seat(&mut self, seats: &[Dimension], moment: &Moment) -> (Vec<Term>, Term) {
        let (mut seat, mut bounds) = (Vec::new(), Vec::new());
        for dimension in seats {
            let index = self.at(moment, dimension.term);
            let terms = self.terms();
            let end = terms.add(dimension.least, dimension.count);
            bounds.extend([terms.at_most(dimension.least, index), terms.less(index, end)]);
            seat.push(index);
        }
        (seat, self.terms().and(&bounds))
    }

    /// What no other write of its role to the element has too, and what is known of that.
    pub(super) fn key(&mut self, protocol: &Protocol, write: &Occurrence) -> (Vec<Term>, Term) {
        let mut key = vec![self.round_of(protocol, write)];
        match protocol.part(write).role {
            Role::Arrive => key.extend(self.seat(&protocol.guess.seats, &write.moment).0),
            Role::Return => {
                let holdings = self.holdings(protocol, &write.moment, write);
                let known = self.recall(holdings.iter().map(|holding| &holding.take));
                return (vec![self.latest(&holdings, |holding| holding.place)], known);
            }
            _ => {}
        }
        (key, TRUE)
    }

    /// The invariant for a state of an occurrence's element, and what it may take for granted.
    pub(super) fn invariant(
        &mut self,
        protocol: &Protocol,
        state: State,
        element: &Occurrence,
    ) -> (Term, Term) {
        let (guess, start) = (&protocol.guess, self.first_state(protocol, element).value);
        let State { value, round, count } = guess.variables;
        let pairs = [
            (value, state.value),
            (round, state.round),
            (count, state.count),
            (guess.start, start),
        ];
        let terms = &mut self.cx.prover.terms;
        let mut granted = Vec::new();
        if !protocol.is_lock() {
            let full = terms.offset(protocol.seats, protocol.has(Role::Reset).into());
            let ways = [terms.zero(state.count), terms.less(state.count, full)];
            granted.push(terms.or(&ways));
        }
        if let Some((sign, direction)) = guess.counts {
            let (width, earlier) = (guess.word.bytes * 8, terms.mul(protocol.seats, state.round));
            let (steps, start) = (terms.add(earlier, state.count), terms.read(start, width, sign));
            let reached = terms.combine(&[(start, 1), (steps, direction)], 0);
            granted.push(terms.inside(reached, Range::of_type(sign, width)));
            granted.push(terms.inside(steps, Range::of_type(Sign::Signed, width)));
            self.assumptions
                .push(Assumption::NoWrap(self.cx.kernel[guess.word.region].name.clone()));
        }
        (terms.replace(guess.invariant, &pairs), terms.and(&granted))
    }

    /// That an occurrence comes no earlier than its round, and a reset after that round's arrivals.
    pub(super) fn is_due(&mut self, protocol: &Protocol, occurrence: &Occurrence) -> Term {
        let (found, round) =
            (self.before(protocol, occurrence), self.round_of(protocol, occurrence));
        let terms = self.terms();
        let reached = terms.at_most(round, found.round);
        if protocol.part(occurrence).role != Role::Reset {
            return reached;
        }
        let ways = [terms.less(round, found.round), terms.equal(found.count, protocol.seats)];
        let full = terms.or(&ways);
        terms.and(&[reached, full])
    }

    /// What is true of every occurrence that happens.
    pub(super) fn hypothesis(&mut self, protocol: &Protocol, occurrence: &Occurrence) -> Term {
        let (found, role) = (self.before(protocol, occurrence), protocol.part(occurrence).role);
        let (invariant, granted) = self.invariant(protocol, found, occurrence);
        let mut facts = vec![invariant, granted, self.is_due(protocol, occurrence)];
        // No other write has its key, so its seat is still free and its round has not ended.
        if matches!(role, Role::Arrive | Role::Reset) {
            let (acts, round) =
                (self.acts(protocol, occurrence), self.round_of(protocol, occurrence));
            let terms = self.terms();
            let is_free =
                if role == Role::Arrive { terms.less(found.count, protocol.seats) } else { TRUE };
            let open = [terms.equal(found.round, round), is_free];
            let open = terms.and(&open);
            facts.push(terms.implies(acts, open));
        }
        self.terms().and(&facts)
    }

    /// The occurrences of some uses that may surely precede a moment, each with its hypothesis.
    pub(super) fn history(
        &mut self,
        protocol: &Protocol,
        now: &Moment,
        uses: &[Rc<Use>],
    ) -> Vec<Occurrence> {
        let mut past = self.past_occurrences(now, uses, Doers::Block);
        // Where one thread acts for the block, its own view is the same as the others'.
        let others = past.iter().filter(|occurrence| occurrence.moment.thread != now.thread);
        let delegated: Vec<usize> =
            others.map(|occurrence| occurrence.moment.point.order).collect();
        past.retain(|Occurrence { moment, .. }| {
            moment.thread != now.thread || !delegated.contains(&moment.point.order)
        });
        for occurrence in &mut past {
            let known = [occurrence.known, self.hypothesis(protocol, occurrence)];
            occurrence.known = self.terms().and(&known);
        }
        past
    }

    /// All that is known of some past occurrences.
    pub(super) fn recall<'o>(&mut self, past: impl IntoIterator<Item = &'o Occurrence>) -> Term {
        let terms = self.terms();
        let facts: Vec<Term> =
            past.into_iter().map(|past| terms.implies(past.happens, past.known)).collect();
        terms.and(&facts)
    }

    /// The attempts to take a share that may surely have succeeded before a moment, the latest first.
    /// Each one more multiplies the size of a question.
    pub(super) fn attempts(&mut self, protocol: &Protocol, now: &Moment) -> Vec<Occurrence> {
        let takes = protocol.select(|role| matches!(role, Role::Take { .. }));
        let mut attempts = self.history(protocol, now, &takes);
        let several = attempts.len() > 1;
        attempts.retain(|attempt| {
            let wins = [attempt.happens, attempt.known, self.acts(protocol, attempt)];
            let wins = self.terms().and(&wins);
            !several || !self.cx.refutes(wins, Effort::Brief)
        });
        attempts
    }

    /// The shares of an occurrence's element that may have been taken before a moment, the latest first.
    pub(super) fn holdings(
        &mut self,
        protocol: &Protocol,
        now: &Moment,
        element: &Occurrence,
    ) -> Vec<Holding> {
        let mut holdings = Vec::new();
        for take in self.attempts(protocol, now) {
            let Role::Take { share, .. } = protocol.part(&take).role else { continue };
            let sure =
                [take.happens, self.acts(protocol, &take), self.same_element(&take, element)];
            let (sure, share) = (self.terms().and(&sure), self.terms().int(share));
            let place = self.place_of(protocol, &take);
            holdings.extend((sure != FALSE).then_some(Holding { take, sure, share, place }));
        }
        holdings
    }

    /// A number of the latest holding that is sure, or -1.
    pub(super) fn latest(
        &mut self,
        holdings: &[Holding],
        number: impl Fn(&Holding) -> Term,
    ) -> Term {
        let terms = self.terms();
        let none = terms.int(-1);
        holdings
            .iter()
            .rev()
            .fold(none, |rest, holding| terms.ite(holding.sure, number(holding), rest))
    }

    /// That two arrivals which each end the same round are one.
    pub(super) fn one_is_last(
        &mut self,
        protocol: &Protocol,
        a: &Occurrence,
        b: &Occurrence,
    ) -> Term {
        let mut rivals = vec![self.same_element(a, b)];
        for arrival in [a, b] {
            if protocol.part(arrival).role != Role::Arrive {
                return TRUE;
            }
            rivals.extend([
                arrival.happens,
                self.acts(protocol, arrival),
                self.is_last(protocol, arrival),
            ]);
        }
        let [first, second] = [a, b].map(|arrival| self.round_of(protocol, arrival));
        rivals.push(self.terms().equal(first, second));
        let (rivals, same) = (self.terms().and(&rivals), self.same_moment(&a.moment, &b.moment));
        self.terms().implies(rivals, same)
    }
}
