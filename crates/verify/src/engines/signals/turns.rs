//! Locks: words that give threads turns, one after another.
//!
//! A ticket lock's turns are numbered by its value, which only the holder of a turn moves on by one.
//! A spin lock's are numbered by the order of the successful attempts, which no thread sees. Either
//! way, whoever has a later turn has observed the write that ended an earlier one.

use std::rc::Rc;

use super::causality::{Earlier, Observation};
use super::moments::Moment;
use super::shares::Shares;
use super::words::{Doers, Effect, Occurrence, Start, Use, Word};
use super::{Reach, Reasoner};
use logic::{Effort, FALSE, Range, Role, Symbol, TRUE, Term};

/// How a word gives turns.
pub struct Turns {
    /// For a spin lock: its value when free, and what numbers its successful attempts.
    free: Option<(Term, Symbol)>,
    /// Where an attempt is taken to succeed unless it finds one of these values, the only others
    /// that are ever stored. That rests on the lock's start.
    busy: Vec<Term>,
    /// For a lock that counts its holders, whose turns may overlap. Its free value is unused.
    shares: Option<Shares>,
    /// The polls that may start a turn, and the writes that end one.
    entries: Vec<Rc<Use>>,
    exits: Vec<Rc<Use>>,
}

/// A lock is not followed in loops nested more deeply than this.
const DEEPEST: usize = 6;

impl Turns {
    /// Whether no turn ever ends, as when threads claim things.
    pub fn is_final(&self) -> bool {
        self.exits.is_empty()
    }
}

impl Reasoner<'_, '_, '_> {
    /// Whether a poll started a turn, and that turn's number.
    fn turn(&mut self, turns: &Turns, word: &Word, poll: &Occurrence) -> (Term, Term) {
        let seen = self.seen(poll);
        let Some((free, symbol)) = turns.free else { return (TRUE, seen) };
        let Moment { point, thread, counters } = &poll.moment;
        let [site, zero] = [point.order as i128, 0].map(|number| self.terms().int(number));
        let mut args = [&[site], &thread[..], counters].concat();
        args.resize(7 + DEEPEST, zero);
        let won = if turns.shares.is_some() {
            self.takes_share(word, poll)
        } else if turns.busy.is_empty() {
            self.equal(word, seen, free)
        } else {
            let busy: Vec<Term> =
                turns.busy.iter().map(|&busy| self.equal(word, seen, busy)).collect();
            let busy = self.terms().or(&busy);
            self.start(word, poll);
            self.terms().not(busy)
        };
        (won, self.terms().apply(symbol, &args))
    }

    /// The attempts by a thread or its block that may surely have succeeded before a moment. Each
    /// one more multiplies the size of a question.
    pub(super) fn attempts(&mut self, turns: &Turns, word: &Word, now: &Moment) -> Vec<Occurrence> {
        let mut polls = self.past_occurrences(now, &turns.entries, Doers::Block);
        // Where one thread acts for the block, its own view is the same as the others'.
        let others = polls.iter().filter(|poll| poll.moment.thread != now.thread);
        let delegated: Vec<usize> = others.map(|poll| poll.moment.point.order).collect();
        polls.retain(|Occurrence { moment, .. }| {
            moment.thread != now.thread || !delegated.contains(&moment.point.order)
        });
        let several = polls.len() > 1 && turns.free.is_some();
        polls.retain(|poll| {
            let wins = [poll.happens, poll.known, self.turn(turns, word, poll).0];
            let wins = self.terms().and(&wins);
            !several || !self.cx.refutes(wins, Effort::Brief)
        });
        polls
    }

    /// The polls that may have started the turn which a write ends, the latest first. Each happens if
    /// it did start a turn on that element.
    fn starts(&mut self, turns: &Turns, word: &Word, exit: &Occurrence) -> Vec<(Occurrence, Term)> {
        let mut starts = Vec::new();
        for mut poll in self.attempts(turns, word, &exit.moment) {
            let (won, number) = self.turn(turns, word, &poll);
            let held = [won, self.same_element(&poll, exit)];
            let held = self.terms().and(&held);
            let sure = [poll.happens, self.terms().implies(poll.known, held)];
            poll.happens = self.terms().and(&sure);
            starts.extend((poll.happens != FALSE).then_some((poll, number)));
        }
        starts
    }

    /// The number of the turn that a write ends, and what is known of it.
    fn ended_turn(&mut self, turns: &Turns, word: &Word, exit: &Occurrence) -> (Term, Term) {
        let (mut number, mut facts) = (self.terms().int(-1), Vec::new());
        for (poll, own) in self.starts(turns, word, exit).into_iter().rev() {
            number = self.terms().ite(poll.happens, own, number);
            facts.push(self.terms().implies(poll.happens, poll.known));
        }
        (number, self.terms().and(&facts))
    }

    fn spin_lock(&mut self, word: &Word, trusts_start: bool) -> Option<Turns> {
        let writes = word.writes();
        let expected = |usage: &Rc<Use>| match usage.effect {
            Effect::Swap { expected, .. } if usage.polls => Some(expected),
            _ => None,
        };
        let unpolled = |usage: &Rc<Use>| match usage.effect {
            Effect::Store(value) if !usage.polls => Some(value),
            _ => None,
        };
        let zero = self.terms().int(0);
        let free =
            writes.iter().find_map(expected).or(writes.iter().find_map(unpolled)).unwrap_or(zero);
        self.terms().constant(free)?;
        let taken = |usage: &Use| match usage.effect {
            Effect::Swap { expected, new } if expected == free => Some(new),
            Effect::Store(new) if new != free => Some(new),
            Effect::SetBits(bits) if free == zero => Some(bits),
            _ => None,
        };
        let (entries, exits): (Vec<_>, Vec<_>) = writes
            .into_iter()
            .partition(|write| write.atomic && write.polls && taken(write).is_some());
        let one = self.terms().int(1);
        let frees = |usage: &Rc<Use>| match usage.effect {
            Effect::Store(value) | Effect::Swap { new: value, .. } => value == free,
            Effect::Add(-1) => {
                free == zero && entries.iter().all(|entry| taken(entry) == Some(one))
            }
            _ => false,
        };
        (!entries.is_empty() && exits.iter().all(frees)).then_some(())?;
        let takes = self.always(&entries, |this, entry| {
            let new = this.number(entry, taken(&entry.of).unwrap_or(free));
            let stays_free = this.equal(word, new, free);
            this.terms().not(stays_free)
        });
        let symbol = self.numbering();
        let mut busy = Vec::new();
        if trusts_start {
            busy.extend(entries.iter().filter_map(|entry| taken(entry)));
            let start = match word.start {
                Start::Stored(value) => value,
                Start::Assumed(value) => self.terms().int(value),
                Start::Input | Start::Unknown => return None,
            };
            let plain = entries.iter().all(|entry| !matches!(entry.effect, Effect::SetBits(_)));
            (start == free
                && plain
                && busy.iter().all(|&held| self.terms().constant(held).is_some()))
            .then_some(())?;
        }
        takes.then_some(Turns { free: Some((free, symbol)), busy, shares: None, entries, exits })
    }

    /// A new function that numbers the successful attempts on a word.
    fn numbering(&mut self) -> Symbol {
        self.terms().timeless_symbol(Role::Ticket { step: 1, cell: 0 }, Range::new(0, 1 << 60))
    }

    fn counting_lock(&mut self, word: &Word, reading: Shares) -> Option<Turns> {
        let (shares, [entries, exits]) = self.sharing(word, reading)?;
        let free = Some((self.terms().int(0), self.numbering()));
        Some(Turns { free, busy: Vec::new(), shares: Some(shares), entries, exits })
    }

    fn ticket_lock(&mut self, word: &Word) -> Option<Turns> {
        let (entries, exits) =
            (word.select(|usage| usage.spins && usage.effect == Effect::Read), word.writes());
        let turns = Turns { free: None, busy: Vec::new(), shares: None, entries, exits };
        let loads = word.select(|usage| usage.effect == Effect::Read);
        let moves_on = !turns.entries.is_empty()
            && self.always(&turns.exits, |this, exit| {
                let Effect::Store(stored) = exit.of.effect else {
                    return if exit.of.effect == Effect::Add(1) { TRUE } else { FALSE };
                };
                let ((number, known), stored) =
                    (this.ended_turn(&turns, word, exit), this.number(exit, stored));
                let before = this.terms().offset(stored, -1);
                // The holder may read the word again, which nobody else changes.
                let (starts, again) = (
                    this.starts(&turns, word, exit),
                    this.past_occurrences(&exit.moment, &loads, Doers::Own),
                );
                let reread = this.some(&again, |this, load| {
                    let during = starts.iter().map(|(poll, start)| {
                        let current = [
                            poll.happens,
                            this.terms().equal(*start, number),
                            this.is_before(&poll.moment, &load.moment),
                        ];
                        this.terms().and(&current)
                    });
                    let (during, seen) = (during.collect::<Vec<_>>(), this.seen(load));
                    let all = [
                        this.terms().or(&during),
                        this.same_element(load, exit),
                        this.equal(word, seen, before),
                    ];
                    this.terms().and(&all)
                });
                let ways = [this.equal(word, number, before), reread];
                let ways = this.terms().or(&ways);
                this.terms().implies(known, ways)
            });
        moves_on.then_some(turns)
    }

    /// Sees whether a word is a lock that every thread uses as it should.
    pub(super) fn find_turns(&mut self, word: &Word) -> Option<Turns> {
        word.uses.iter().all(|usage| usage.event.point.counters.len() <= DEEPEST).then_some(())?;
        let kinds: [fn(&mut Self, &Word) -> Option<Turns>; 3] = [
            |this, word| this.spin_lock(word, false),
            |this, word| this.spin_lock(word, true),
            Self::ticket_lock,
        ];
        kinds
            .into_iter()
            .find_map(|kind| kind(self, word).filter(|turns| self.is_disciplined(turns, word)))
            .or_else(|| {
                Shares::readings().into_iter().find_map(|reading| {
                    self.counting_lock(word, reading)
                        .filter(|turns| self.is_disciplined(turns, word))
                })
            })
    }

    /// Whether only the holder of a turn ends it, and only once.
    fn is_disciplined(&mut self, turns: &Turns, word: &Word) -> bool {
        let by_holders = self.always(&turns.exits, |this, exit| {
            let (number, known) = this.ended_turn(turns, word, exit);
            let mut ways = Vec::new();
            for (poll, own) in this.starts(turns, word, exit) {
                if turns.shares.is_some_and(|shares| !this.gives_back(shares, &poll.of, &exit.of)) {
                    continue;
                }
                // An atomic operation passes on what earlier holders released. A store must do so itself.
                let mut relays = Vec::from_iter(exit.of.atomic.then_some(TRUE));
                for release in this.releases(exit, None).into_iter().filter(|_| !exit.of.atomic) {
                    let acquisitions = this.acquisitions(&poll, &release.start);
                    let answered = this.answers(&release.half, &acquisitions, word.distance);
                    let relay =
                        [release.when, answered, this.is_before(&poll.moment, &release.start)];
                    relays.push(this.terms().and(&relay));
                }
                let way = [poll.happens, this.terms().equal(own, number), this.terms().or(&relays)];
                ways.push(this.terms().and(&way));
            }
            let ways = this.terms().or(&ways);
            this.terms().implies(known, ways)
        });
        by_holders
            && self.never([&turns.exits, &turns.exits], |this, a, b| {
                let [(first, a_known), (second, b_known)] =
                    [a, b].map(|exit| this.ended_turn(turns, word, exit));
                let same = this.same_moment(&a.moment, &b.moment);
                let twice = [
                    a_known,
                    b_known,
                    this.same_element(a, b),
                    this.terms().equal(first, second),
                    this.terms().not(same),
                ];
                this.terms().and(&twice)
            })
    }

    /// If the earlier access's thread or block had an earlier turn, some write ended that turn.
    pub(super) fn behind_turn(
        &mut self,
        turns: &Turns,
        earlier: &Earlier<'_>,
        observation: &Observation<'_>,
        reach: Reach,
    ) -> Term {
        let (word, poll) = (observation.word, &observation.poll);
        if turns.free.is_none() {
            self.assume_no_wrap(word);
        }
        let ((won, later), mut conditions) = (self.turn(turns, word, poll), Vec::new());
        // Their latest turn on this element, and whether this poll shows it to be over.
        let (mut number, mut over) = (self.terms().int(-1), FALSE);
        for theirs in self.attempts(turns, word, earlier.moment).iter().rev() {
            let (they_won, own) = self.turn(turns, word, theirs);
            let left =
                turns.shares.map_or(TRUE, |shares| self.excludes(shares, word, poll, &theirs.of));
            let held = [theirs.happens, they_won, self.same_element(theirs, poll)];
            let terms = self.terms();
            let held = terms.and(&held);
            (number, over) = (terms.ite(held, own, number), terms.ite(held, left, over));
            conditions.push(terms.implies(theirs.happens, theirs.known));
        }
        let first = [won, over, self.terms().less(number, later)];
        let (first, mut exits) = (self.terms().and(&first), Vec::new());
        for exit in self.any_occurrences(&turns.exits).iter().filter(|_| first != FALSE) {
            let (ended, known) = self.ended_turn(turns, word, exit);
            let way = [
                known,
                self.terms().equal(ended, number),
                self.unreleased(earlier, exit, observation, reach),
            ];
            exits.push(self.terms().and(&way));
        }
        let exits = self.terms().or(&exits);
        conditions.push(self.terms().implies(first, exits));
        self.terms().and(&conditions)
    }
}
