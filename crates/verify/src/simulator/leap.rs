//! Skips the middle of a long loop of known length, by running one period for all that go alike.

use std::rc::Rc;

use super::induction::Anchor;
use super::rounds::Pause;
use super::snapshot::Snapshot;
use super::thread::Status;
use super::words::Word;
use super::{Simulator, Stop};
use logic::{FALSE, Node, Range, TRUE, Term};

/// A period has at most this many pauses for each of its laps.
const MOST_PAUSES: usize = 256;

impl Simulator<'_, '_> {
    /// A later state of the same shape, if all the periods up to it do what the next one does.
    pub fn leap<'h>(
        &mut self,
        now: &Snapshot,
        shape: &Rc<[u32]>,
        history: impl Iterator<Item = (&'h Snapshot, &'h Rc<[u32]>)>,
    ) -> Result<Option<Snapshot>, Stop> {
        let mut alike = (1..)
            .zip(history)
            .filter(|(_, lap)| lap.1 == shape && lap.0.state.path == now.state.path);
        let general = alike
            .find_map(|(ago, lap)| Some((ago, self.generalise(lap.0, now, shape.clone(), false)?)));
        let Some((period, anchor)) = general else { return Ok(None) };
        let [(counter, start)] = anchor.start[..] else { return Ok(None) };
        let Some(first) = self.prover.terms.constant(start) else { return Ok(None) };
        let (suspects, open) = (self.found.mark(), self.open.clone());
        let (strays, boxes) = (self.found.strays.clone(), self.boxes.take());
        let mut trial = anchor.snapshot.clone();
        trial.state.path = [
            &now.state.path[..],
            &[self.prover.terms.inside(counter, Range::new(first, anchor.farthest.max(first)))],
        ]
        .concat();
        let last = if self.thaw(trial) { self.run_period(&anchor, period) } else { Ok(None) };
        let clean = self.found.mark() == suspects && self.found.strays.len() == strays.len();
        self.found.restore(suspects);
        (self.open, self.found.strays, self.boxes) = (open, strays, boxes);
        let Some(last) = last?.filter(|_| clean) else { return Ok(None) };

        // Each test that the period made must go the same way from the first count to the last.
        self.enter_path(&[]);
        let all = self.prover.terms.inside(counter, Range::new(first, last));
        let tests = self.state.path.split_off(now.state.path.len());
        self.enter_path(&[&now.state.path[..], &[all]].concat());
        if !tests.iter().all(|&test| self.prover.terms.decide(test) == TRUE) {
            return Ok(None);
        }
        let (mut later, count) = (anchor.snapshot, self.prover.terms.int(last + 1));
        self.enter_path(&now.state.path);
        for root in &mut later.roots {
            if let Word::Term(term) = root.word {
                let term = self.prover.terms.replace(term, &[(counter, count)]);
                root.word = self.word(term, root.width);
            }
        }
        later.state.path = now.state.path.clone();
        Ok(Some(later))
    }

    /// Runs a period as its first instance goes. Returns the greatest count that goes that way, if it
    /// leads to the next count.
    fn run_period(&mut self, anchor: &Anchor, mut laps: usize) -> Result<Option<i128>, Stop> {
        let (places, counter) = (self.state.places(), anchor.start[0].0);
        self.resume(|status| status == Status::Lap);
        for _ in 0..laps * MOST_PAUSES {
            match self.advance() {
                Err(Stop::Limit(cause)) => return Err(Stop::Limit(cause)),
                Err(_) | Ok(Pause::Over) => break,
                Ok(Pause::Undecided(formula)) => {
                    let Some(case) = self.first_case(formula, &anchor.start) else { break };
                    self.prover.terms.assume(case);
                    self.state.path.push(case);
                    self.words.results.clear();
                    self.resume(|status| matches!(status, Status::Undecided(_)));
                }
                Ok(Pause::Lap) => {
                    if self.state.places() == places {
                        let snapshot = self.freeze();
                        let is_alike = snapshot.state.shape()[..] == anchor.shape[..];
                        let next = self.prover.terms.offset(counter, 1);
                        if is_alike
                            && self.instance(anchor, &snapshot) == Some(vec![(counter, next)])
                        {
                            return Ok(Some(self.prover.terms.range(counter).high));
                        }
                        laps -= 1;
                    }
                    if laps == 0 {
                        break;
                    }
                    self.resume(|status| status == Status::Lap);
                }
            }
        }
        Ok(None)
    }

    /// The case of a test that the first count takes. `i != n` holds up to a point from one side.
    fn first_case(&mut self, formula: Term, start: &[(Term, Term)]) -> Option<Term> {
        let terms = &mut self.prover.terms;
        let case = match terms.replace(formula, start) {
            TRUE => formula,
            FALSE => terms.not(formula),
            _ => return None,
        };
        let Node::Not(equal) = terms[case] else { return Some(case) };
        let Node::Zero(gap) = terms[equal] else { return Some(case) };
        let (first, zero) = (terms.replace(gap, start), terms.int(0));
        Some(if terms.range(first).low > 0 { terms.less(zero, gap) } else { terms.less(gap, zero) })
    }
}
