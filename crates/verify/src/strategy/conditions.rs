//! Tries a proof again for plausible inputs only.

use logic::Effort;

use super::try_harder;
use crate::assumption::Assumption;
use crate::context::Subject;
use crate::diagnose::conditions::{Condition, Guesser};
use crate::diagnose::replay::Replayer;
use crate::proof::Proof;

/// The bits that products of sizes are first allowed, and then.
const SIZE_BITS: [u32; 2] = [30, 24];

pub struct Restriction<'p, 's, 'k> {
    subject: Subject<'s, 'k>,
    failed: &'p mut Proof<'s, 'k>,
}

fn texts(conditions: &[Condition]) -> Vec<Assumption> {
    conditions.iter().map(|condition| Assumption::Guessed(condition.to_string())).collect()
}

impl<'p, 's, 'k> Restriction<'p, 's, 'k> {
    pub fn new(failed: &'p mut Proof<'s, 'k>) -> Self {
        Restriction { subject: failed.cx.subject, failed }
    }

    /// A proof under guessed conditions, which may have failed too. There is none if no input looks
    /// degenerate.
    pub fn find(mut self) -> Option<Proof<'s, 'k>> {
        let mut last = None;
        for bits in SIZE_BITS {
            let Some((conditions, mut proof)) = self.guess(bits) else { break };
            if proof.succeeded() {
                return Some(self.weaken(conditions, proof));
            }
            // A fault with small inputs will not go away under tighter limits.
            let first: Vec<_> = proof.cx.alarms.iter().take(3).cloned().collect();
            let mut replayer = Replayer::new(&mut proof.cx);
            let is_final = first
                .iter()
                .any(|alarm| !alarm.kind.is_note() && replayer.has_small_solution(alarm));
            last = Some(proof);
            if is_final {
                break;
            }
        }
        last
    }

    fn guess(&mut self, bits: u32) -> Option<(Vec<Condition>, Proof<'s, 'k>)> {
        let (mut conditions, mut narrower) = (Vec::new(), None::<Proof<'s, 'k>>);
        // Once sizes cannot overflow, offsets are simpler and may suggest more.
        for _ in 0..2 {
            let before = conditions.len();
            let cx = &mut narrower.as_mut().unwrap_or(self.failed).cx;
            for condition in Guesser::new(cx).conditions(bits).0 {
                if !conditions.contains(&condition) {
                    conditions.push(condition);
                    if Proof::new(self.subject, &texts(&conditions)).is_err() {
                        conditions.pop();
                    }
                }
            }
            if conditions.len() == before {
                break;
            }
            let proof = narrower.insert(Proof::new(self.subject, &texts(&conditions)).ok()?);
            if proof.run() || try_harder(proof, Effort::Moderate) {
                break;
            }
        }
        Some((conditions, narrower?))
    }

    /// Drops each condition that the proof can do without, and widens the limits that remain.
    fn weaken(&self, mut conditions: Vec<Condition>, mut proof: Proof<'s, 'k>) -> Proof<'s, 'k> {
        let mut adopt = |weaker: Vec<Condition>, conditions: &mut Vec<Condition>| {
            if let Ok(mut trial) = Proof::new(self.subject, &texts(&weaker)) {
                trial.cx.hasty = true;
                if trial.run() {
                    (*conditions, proof) = (weaker, trial);
                }
            }
        };
        for condition in conditions.clone() {
            let fewer: Vec<_> =
                conditions.iter().filter(|&kept| *kept != condition).cloned().collect();
            if !fewer.is_empty() {
                adopt(fewer, &mut conditions);
            }
        }
        for index in 0..conditions.len() {
            if let Some(widened) = conditions[index].widened() {
                let mut wider = conditions.clone();
                wider[index] = widened;
                adopt(wider, &mut conditions);
            }
        }
        proof
    }
}
