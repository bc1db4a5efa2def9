//! Checks guessed [protocols](super::protocol) by one thread-modular induction.
//!
//! Take the accesses of an execution in an order that extends happens-before and reads-from. The claim
//! is that those so far, in coherence order, are a run of the ghost state in which each one's
//! hypothesis holds. The step is made for any one access by any one thread. Of other threads it knows
//! only the invariant, and that none has made a write with its key.
//!
//! An atomic operation comes straight after the write that it reads. A store could come between two
//! that are already there, so it must be the only write that its state allows.

use std::rc::Rc;

use kernel::*;
use logic::{FALSE, TRUE, Term};

use super::Reasoner;
use super::moments::Moment;
use super::protocol::{DEEPEST, Part, Protocol, Role};
use super::words::{Effect, Occurrence, Use};
use crate::handover::{Half, IDEAL};

/// A share this small cannot wrap the word around, unless there are millions of holders.
const SMALL_SHARE: i128 = 256;

impl Reasoner<'_, '_, '_> {
    /// Whether some protocols, which may rest on each other, are all kept.
    pub(super) fn is_inductive(&mut self, group: &[Rc<Protocol>]) -> bool {
        group.iter().all(|protocol| self.is_well_formed(protocol, group))
            && group.iter().all(|protocol| {
                self.holds_at_first(protocol)
                    && [Role::Arrive, Role::Reset, Role::Return]
                        .into_iter()
                        .all(|role| self.has_distinct_keys(protocol, role, group))
                    && protocol.guess.parts.iter().all(|part| self.keeps(protocol, part, group))
            })
    }

    fn is_well_formed(&mut self, protocol: &Protocol, group: &[Rc<Protocol>]) -> bool {
        let (guess, is_lock) = (&protocol.guess, protocol.is_lock());
        let has_one_seat =
            self.terms().constant(protocol.seats) == Some(1) && !protocol.has(Role::Reset);
        let fits = |Part { of, role, .. }: &Part| match *role {
            Role::Read => of.effect == Effect::Read && of.event.bytes == guess.word.bytes,
            _ if of.effect == Effect::Read => false,
            Role::Arrive => !is_lock && (of.atomic || has_one_seat),
            Role::Reset | Role::Forget => !is_lock && !guess.relays,
            Role::Take { share, .. } => {
                let is_small = share <= SMALL_SHARE || guess.counts.is_none();
                of.atomic && share > 0 && is_small && guess.relays
            }
            Role::Return => is_lock,
        };
        let parts_of =
            |usage: &Rc<Use>| guess.parts.iter().filter(|part| Rc::ptr_eq(&part.of, usage)).count();
        let announces = |counter: &Rc<Protocol>| {
            let words = [&guess.word, &counter.guess.word];
            let spaces = words.map(|word| (self.cx.kernel[word.region].space, word.distance));
            let is_single = |uses: &[Rc<Use>]| {
                let offset = |usage: &Rc<Use>| self.cx.prover.terms.constant(usage.event.offset);
                uses.iter()
                    .all(|usage| offset(usage).is_some() && offset(usage) == offset(&uses[0]))
            };
            group.iter().any(|member| Rc::ptr_eq(member, counter))
                && [protocol, counter].iter().all(|side| !side.is_lock() && !side.has(Role::Forget))
                && has_one_seat
                && spaces[0] == spaces[1]
                && words.iter().all(|word| is_single(&word.uses))
        };
        guess.parts.iter().all(|part| fits(part) && part.of.event.point.counters.len() <= DEEPEST)
            && guess.word.writes().iter().all(|write| parts_of(write) == 1)
            && guess.word.polls().iter().all(|poll| parts_of(poll) == 1)
            && guess.announces.as_ref().is_none_or(announces)
    }

    fn holds_at_first(&mut self, protocol: &Protocol) -> bool {
        self.always(&protocol.select(|_| true), |this, occurrence| {
            let first = this.first_state(protocol, occurrence);
            this.invariant(protocol, first, occurrence).0
        })
    }

    /// Whether no seat is taken twice, no round is reset twice, or no share is returned twice.
    fn has_distinct_keys(
        &mut self,
        protocol: &Protocol,
        role: Role,
        group: &[Rc<Protocol>],
    ) -> bool {
        let writes = protocol.select(|own| own == role);
        self.never([&writes, &writes], |this, a, b| {
            let same = this.same_moment(&a.moment, &b.moment);
            let mut twice = vec![this.same_element(a, b), this.terms().not(same)];
            let [first, second] = [a, b].map(|write| {
                let (key, known) = this.key(protocol, write);
                twice.extend([known, this.acts(protocol, write)]);
                key
            });
            twice.push(this.terms().all_equal(&first, &second));
            // Such a write is left to whoever came last.
            let follows_arrivals = role == Role::Reset || protocol.guess.announces.is_some();
            for counter in
                group.iter().filter(|member| follows_arrivals && member.guess.announces.is_none())
            {
                let arrivals = counter.select(|role| role == Role::Arrive);
                let [ours, theirs] =
                    [a, b].map(|write| this.history(counter, &write.moment, &arrivals));
                twice.push(this.recall(ours.iter().chain(&theirs)));
                for own in &ours {
                    twice.extend(theirs.iter().map(|other| this.one_is_last(counter, own, other)));
                }
            }
            this.terms().and(&twice)
        })
    }

    /// The step of the induction, for one use.
    fn keeps(&mut self, protocol: &Rc<Protocol>, part: &Part, group: &[Rc<Protocol>]) -> bool {
        let has_round = self.terms().constant(part.round) != Some(0);
        if part.role == Role::Read && !has_round {
            return true;
        }
        let now = self.any_occurrences(std::slice::from_ref(&part.of)).remove(0);
        let found = self.before(protocol, &now);
        let (invariant, granted) = self.invariant(protocol, found, &now);
        let mut known = vec![now.happens, invariant, granted];
        if has_round || !part.of.atomic || group.len() > 1 {
            known.push(self.has_seen(protocol, &now, group));
        }
        let mut duties = vec![self.is_due(protocol, &now)];
        let mut given = Vec::new();
        match part.role {
            Role::Read | Role::Forget | Role::Take { .. } => {}
            Role::Arrive | Role::Reset => {
                let round = self.round_of(protocol, &now);
                duties.push(self.terms().non_negative(round));
                duties.extend(
                    (part.role == Role::Arrive)
                        .then(|| self.seat(&protocol.guess.seats, &now.moment).1),
                );
            }
            Role::Return => {
                let holdings = self.holdings(protocol, &now.moment, &now);
                known.push(self.recall(holdings.iter().map(|holding| &holding.take)));
                let share = self.latest(&holdings, |holding| holding.share);
                duties.push(self.terms().non_negative(share));
                duties.extend((!part.of.atomic).then(|| self.terms().at_most(found.count, share)));
                // No other write returns this share, so it is still counted.
                given.push(self.terms().at_most(share, found.count));
            }
        }
        if !self.follows(&known, &duties) {
            return false;
        }
        let left = self.after(protocol, &now);
        let (invariant, granted) = self.invariant(protocol, left, &now);
        known.extend(given.into_iter().chain([self.hypothesis(protocol, &now), granted]));
        let mut duties = vec![invariant];
        if part.role != Role::Read {
            duties.extend(
                (protocol.guess.relays && !part.of.atomic).then(|| self.relays(protocol, &now)),
            );
            duties.extend(
                protocol
                    .guess
                    .announces
                    .as_ref()
                    .map(|counter| self.announces(protocol, counter, &now)),
            );
        }
        self.follows(&known, &duties)
    }

    fn follows(&mut self, known: &[Term], claims: &[Term]) -> bool {
        claims.iter().all(|&claim| {
            let denied = self.terms().not(claim);
            self.is_impossible(&[known, &[denied]].concat())
        })
    }

    /// What the accesses before an occurrence say of the state that it finds.
    fn has_seen(
        &mut self,
        protocol: &Rc<Protocol>,
        now: &Occurrence,
        group: &[Rc<Protocol>],
    ) -> Term {
        let (found, mut facts) = (self.before(protocol, now), Vec::new());
        for member in group.iter().filter(|member| !member.is_lock() && !member.has(Role::Forget)) {
            let past = self.history(member, &now.moment, &member.select(|_| true));
            facts.push(self.recall(&past));
            for earlier in &past {
                let left = self.after(member, earlier);
                let (premise, conclusion) = if Rc::ptr_eq(member, protocol) {
                    // By coherence, and since every write moves the ghost state on.
                    let same_element = self.same_element(earlier, now);
                    let terms = self.terms();
                    let same =
                        terms.all_equal(&[left.count, left.value], &[found.count, found.value]);
                    let within = [terms.less(left.count, found.count), same];
                    let within = [terms.equal(left.round, found.round), terms.or(&within)];
                    let ways = [terms.less(left.round, found.round), terms.and(&within)];
                    (same_element, terms.or(&ways))
                } else if member
                    .guess
                    .announces
                    .as_ref()
                    .is_some_and(|counter| Rc::ptr_eq(counter, protocol))
                    && member.part(earlier).role == Role::Read
                {
                    let (acquisitions, distance) =
                        (self.acquisitions(earlier, &now.moment), member.guess.word.distance);
                    let acquired = self.answers(&Half::new(IDEAL, None), &acquisitions, distance);
                    (acquired, self.terms().at_most(left.round, found.round))
                } else {
                    continue;
                };
                let premise = self.terms().and(&[earlier.happens, premise]);
                facts.push(self.terms().implies(premise, conclusion));
            }
        }
        self.terms().and(&facts)
    }

    /// That a write releases what one of some earlier accesses has acquired, at a start that passes a test.
    fn passes_on(
        &mut self,
        write: &Occurrence,
        sources: &[(&Occurrence, Term)],
        distance: Distance,
        mut test: impl FnMut(&mut Self, &Moment) -> Term,
    ) -> Term {
        let mut ways = Vec::new();
        for release in self.releases(write, None) {
            let passes = test(self, &release.start);
            for &(source, suits) in sources.iter().filter(|source| source.1 != FALSE) {
                let acquisitions = self.acquisitions(source, &release.start);
                let answered = self.answers(&release.half, &acquisitions, distance);
                let before = self.is_before(&source.moment, &release.start);
                ways.push(self.terms().and(&[
                    release.when,
                    passes,
                    source.happens,
                    suits,
                    answered,
                    before,
                ]));
            }
        }
        self.terms().or(&ways)
    }

    /// That a store passes on what the writes before it released, as an atomic operation does.
    fn relays(&mut self, protocol: &Protocol, store: &Occurrence) -> Term {
        let distance = protocol.guess.word.distance;
        if protocol.is_lock() {
            let holdings = self.holdings(protocol, &store.moment, store);
            let returned = self.latest(&holdings, |holding| holding.place);
            let terms = self.terms();
            let mut sources = Vec::new();
            for holding in &holdings {
                let suits = [holding.sure, terms.equal(holding.place, returned)];
                sources.push((&holding.take, terms.and(&suits)));
            }
            return self.passes_on(store, &sources, distance, |_, _| TRUE);
        }
        let round = self.round_of(protocol, store);
        let past = self.history(protocol, &store.moment, &protocol.select(|_| true));
        let mut sources = Vec::new();
        for earlier in &past {
            let reached = self.after(protocol, earlier).round;
            let suits = [self.same_element(earlier, store), self.terms().at_most(round, reached)];
            sources.push((earlier, self.terms().and(&suits)));
        }
        let ways =
            [self.terms().zero(round), self.passes_on(store, &sources, distance, |_, _| TRUE)];
        self.terms().or(&ways)
    }

    /// That a write releases the arrivals of its round at a counter, and the end of that round.
    fn announces(&mut self, protocol: &Protocol, counter: &Protocol, write: &Occurrence) -> Term {
        let round = self.round_of(protocol, write);
        let past = self.history(counter, &write.moment, &counter.select(|_| true));
        let (mut sources, mut ends) = (Vec::new(), Vec::new());
        for earlier in &past {
            let left = self.after(counter, earlier);
            let (complete, latest) = self.completed(counter, left);
            let terms = self.terms();
            let suits = [complete, terms.equal(latest, round)];
            sources.push((earlier, terms.and(&suits)));
            ends.push(terms.less(round, left.round));
        }
        self.passes_on(write, &sources, protocol.guess.word.distance, |this, start| {
            let mut ways = Vec::new();
            for (earlier, &ends) in past.iter().zip(&ends) {
                let before = this.is_before(&earlier.moment, start);
                ways.push(this.terms().and(&[earlier.happens, ends, before]));
            }
            this.terms().or(&ways)
        })
    }
}
