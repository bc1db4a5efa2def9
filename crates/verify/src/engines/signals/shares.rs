//! Locks that count their holders: semaphores, and locks for readers and writers.
//!
//! Each holder moves the word by a constant when it comes, and back when it leaves. So the word is
//! its start and the shares of all who hold it, and a thread that finds less than another's share
//! knows that the other has left.

use std::rc::Rc;

use kernel::{Compare, Sign};

use super::Reasoner;
use super::words::{Effect, Occurrence, Use, Word};
use logic::{FALSE, Range, TRUE, Term};

/// A share this small cannot wrap the word around, unless there are millions of holders.
const SMALL: i128 = 256;

/// How a word is read so that all shares move it one way.
#[derive(Clone, Copy)]
pub struct Shares {
    sign: Sign,
    /// 1 if holders raise it, and -1 if they lower it.
    direction: i128,
    /// Whether it is only assumed not to wrap around.
    trusted: bool,
}

impl Shares {
    /// The ways in which a word may be meant.
    pub fn readings() -> [Shares; 4] {
        [(Sign::Signed, 1), (Sign::Signed, -1), (Sign::Unsigned, 1), (Sign::Unsigned, -1)]
            .map(|(sign, direction)| Shares { sign, direction, trusted: false })
    }
}

impl Reasoner<'_, '_, '_> {
    /// How far an access moves the word in the holders' direction, if that is a constant.
    fn share(&mut self, shares: Shares, of: &Use) -> Option<i128> {
        let width = of.event.bytes * 8;
        match of.effect {
            Effect::Add(step) => Some(step * shares.direction),
            Effect::Swap { expected, new } => {
                let change = self.terms().combine(&[(new, 1), (expected, -1)], 0);
                let change = self.terms().congruent(change, 1 << width);
                let change = self.terms().constant(change)? * shares.direction;
                // A writer may take all that is left, as in -1 where readers count up from 0.
                Some(shares.sign.read(change as u64, width))
            }
            _ => None,
        }
    }

    /// Whether an attempt changed the word.
    pub(super) fn takes_share(&mut self, word: &Word, poll: &Occurrence) -> Term {
        let Effect::Swap { expected, .. } = poll.of.effect else { return TRUE };
        let [seen, expected] = [self.seen(poll), self.number(poll, expected)];
        self.equal(word, seen, expected)
    }

    /// The word as an attempt found it, and the shares that were then held.
    fn held(&mut self, shares: Shares, word: &Word, poll: &Occurrence) -> Option<(Term, Term)> {
        let (start, seen) = (self.start(word, poll)?, self.seen(poll));
        let terms = self.terms();
        let [start, seen] = [start, seen].map(|bits| terms.read(bits, word.bytes * 8, shares.sign));
        Some((seen, terms.combine(&[(seen, shares.direction), (start, -shares.direction)], 0)))
    }

    /// That what an attempt found leaves no room for an earlier holder.
    pub(super) fn excludes(
        &mut self,
        shares: Shares,
        word: &Word,
        poll: &Occurrence,
        holder: &Use,
    ) -> Term {
        let both = self.held(shares, word, poll).zip(self.share(shares, holder));
        let Some(((_, held), share)) = both else { return FALSE };
        if shares.trusted {
            self.assume_no_wrap(word);
        }
        let share = self.terms().int(share);
        self.terms().less(held, share)
    }

    /// Whether a write gives back just what an attempt took. A store is checked by [`Self::sharing`].
    pub(super) fn gives_back(&mut self, shares: Shares, entry: &Use, exit: &Use) -> bool {
        match exit.effect {
            Effect::Store(_) => self.is_sole(entry),
            _ => self
                .share(shares, entry)
                .zip(self.share(shares, exit))
                .is_some_and(|(a, b)| (a + b).rem_euclid(1 << (exit.event.bytes * 8)) == 0),
        }
    }

    /// Whether an attempt swaps one constant for another, as a writer's does.
    fn is_sole(&mut self, entry: &Use) -> bool {
        matches!(entry.effect, Effect::Swap { expected, .. } if self.terms().constant(expected).is_some())
    }

    /// The attempts and the releases of a word, if it can be read as counting its holders.
    pub(super) fn sharing(
        &mut self,
        word: &Word,
        mut shares: Shares,
    ) -> Option<(Shares, [Vec<Rc<Use>>; 2])> {
        let (entries, exits): (Vec<_>, Vec<_>) = word.writes().into_iter().partition(|write| {
            write.polls && self.share(shares, write).is_some_and(|share| share > 0)
        });
        let frees = |usage: &Rc<Use>| match usage.effect {
            Effect::Add(step) => step * shares.direction < 0,
            effect => matches!(effect, Effect::Store(_)),
        };
        (!entries.is_empty() && !exits.is_empty() && exits.iter().all(frees)).then_some(())?;
        for entry in &entries {
            let share = self.share(shares, entry)?;
            let fits = self.always(std::slice::from_ref(entry), |this, entry| {
                let Some((seen, _)) = this.held(shares, word, entry) else { return FALSE };
                let (won, terms) = (this.takes_share(word, entry), this.terms());
                let moved = terms.offset(seen, share * shares.direction);
                let fits = terms.inside(moved, Range::of_type(shares.sign, word.bytes * 8));
                terms.implies(won, fits)
            });
            (fits || share <= SMALL && shares.sign == Sign::Signed).then_some(())?;
            shares.trusted |= !fits;
        }
        // A store frees the word, which is right only for one who came first and keeps all others out.
        let stores = word.select(|usage| matches!(usage.effect, Effect::Store(_)));
        let sole: Vec<_> = entries.iter().filter(|entry| self.is_sole(entry)).cloned().collect();
        let restores = self.always(&stores, |this, exit| {
            let (Effect::Store(value), Some(start)) = (exit.of.effect, this.start(word, exit))
            else {
                return FALSE;
            };
            let value = this.number(exit, value);
            this.terms().compare(Compare::Equal, value, start, word.bytes * 8)
        });
        let alone = stores.is_empty()
            || sole.iter().all(|writer| {
                let share = self.share(shares, writer).unwrap_or(0);
                self.always(&entries, |this, entry| {
                    let Some((_, held)) = this.held(shares, word, entry) else { return FALSE };
                    let (won, terms) = (this.takes_share(word, entry), this.terms());
                    let most = if Rc::ptr_eq(writer, &entry.of) { 0 } else { share - 1 };
                    let most = terms.int(most);
                    let room = terms.at_most(held, most);
                    terms.implies(won, room)
                })
            });
        (restores && alone).then_some((shares, [entries, exits]))
    }
}
