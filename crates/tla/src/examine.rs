//! What a specification's checks say of one state and its steps, by the evaluator.

use std::cmp::Ordering;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::evaluate::{self, Cause, Evaluator, Failure, Taken, failure};
use crate::expr::{Expr, Level, Place};
use crate::search::{Batch, Expander};
use crate::spec::{Check, Spec};
use crate::value::{Value, encode_all};

/// Why the search cannot go on from a state.
#[derive(Clone, Debug)]
pub struct Finding {
    pub reason: String,
    /// The invariant or property that is false.
    pub property: Option<String>,
    /// The state after it, where a step is at fault.
    pub next: Option<Vec<Value>>,
    /// Otherwise something could not be evaluated.
    pub is_violation: bool,
}

pub type Examined<T = ()> = Result<T, Box<Finding>>;

pub struct Examiner<'s> {
    pub spec: &'s Spec,
    pub evaluator: Evaluator<'s>,
    /// Whether states that differ by a symmetry have one key.
    pub is_symmetric: bool,
    /// Whether each step gets its letter, and each state a stuttering step.
    pub is_labelling: bool,
}

impl Spec {
    pub(crate) fn finding(&self, failure: &Failure) -> Box<Finding> {
        let reason =
            format!("{}, at {}", failure.message, self.program.locate(failure.place, true));
        Box::new(Finding {
            reason,
            property: None,
            next: None,
            is_violation: failure.cause == Cause::Error,
        })
    }

    /// The first check that is false, or cannot be evaluated.
    pub(crate) fn test(&self, evaluator: &mut Evaluator, checks: &[Check]) -> Examined {
        for Check { name, reason, expr } in checks {
            if !evaluator.truth(expr, None).map_err(|failure| self.finding(&failure))? {
                let (reason, property) = (reason.clone(), Some(name.clone()));
                return Err(Box::new(Finding { reason, property, next: None, is_violation: true }));
            }
        }
        Ok(())
    }

    fn all_hold(&self, evaluator: &mut Evaluator, conditions: &[Expr]) -> Examined<bool> {
        let all = conditions.iter().try_fold(true, |all, it| Ok(all && evaluator.truth(it, None)?));
        all.map_err(|failure: Box<Failure>| self.finding(&failure))
    }

    fn is_inside(&self, evaluator: &mut Evaluator, action_constraints: &[Expr]) -> Examined<bool> {
        Ok(evaluator.primed(|it| self.all_hold(it, &self.constraints))?
            && self.all_hold(evaluator, action_constraints)?)
    }

    /// Whether the next state is within the constraints. If not, its invariants are checked here.
    fn admits(&self, evaluator: &mut Evaluator, action_constraints: &[Expr]) -> Examined<bool> {
        let is_inside = self.is_inside(evaluator, action_constraints)?;
        if !is_inside {
            evaluator.primed(|it| self.test(it, &self.invariants))?;
        }
        Ok(is_inside)
    }

    pub(crate) fn rule_at(&self, place: Place) -> Option<usize> {
        self.rules.iter().position(|rule| rule.place == place)
    }

    /// What tells the next state from others, if that is not simply its value.
    pub(crate) fn key(
        &self,
        evaluator: &mut Evaluator,
        is_symmetric: bool,
    ) -> Examined<Option<Vec<u8>>> {
        let symmetries = if is_symmetric { &self.symmetries[..] } else { &[] };
        let parts = match &self.view {
            Some(view) => {
                vec![evaluator.primed(|it| it.value(view, None)).map_err(|it| self.finding(&it))?]
            }
            None if symmetries.is_empty() => return Ok(None),
            None => evaluator.next().cloned().collect(),
        };
        let mut least = parts.clone();
        for symmetry in symmetries {
            let image = |name: u32| symmetry.get(name as usize).copied().unwrap_or(name);
            let mut images = parts.iter().map(|part| part.permuted(&image)).enumerate();
            if let Some((at, first)) = images.find(|(at, image)| *image != least[*at])
                && first.cmp(&least[at]) == Ordering::Less
            {
                least.splice(at.., [first].into_iter().chain(images.map(|image| image.1)));
            }
        }
        Ok(Some(encode_all(&least)))
    }

    /// Sets the bits of the liveness atoms of one level that are true.
    pub(crate) fn label(
        &self,
        evaluator: &mut Evaluator,
        of_steps: bool,
        letter: &mut [u8],
    ) -> Examined {
        for (number, atom) in self.liveness.atoms.iter().enumerate() {
            if (atom.level == Level::Action) == of_steps {
                let truth =
                    evaluator.truth(atom, None).map_err(|failure| self.finding(&failure))?;
                letter[number / 8] |= u8::from(truth) << (number % 8);
            }
        }
        Ok(())
    }
}

/// Lets a visitor's finding pass through the evaluator, with the step that it is about.
fn relay(
    spec: &Spec,
    list: impl FnOnce(
        &mut dyn FnMut(&mut Evaluator, Examined) -> evaluate::Result<()>,
    ) -> evaluate::Result<()>,
) -> Examined {
    let mut found = None;
    let listed = list(&mut |evaluator, examined| {
        examined.map_err(|mut finding| {
            finding.next = Some(evaluator.next().cloned().collect());
            found = Some(finding);
            failure(Cause::Enough, Place::default(), "")
        })
    });
    listed.map_err(|failure| found.unwrap_or_else(|| spec.finding(&failure)))
}

impl<'s> Examiner<'s> {
    pub fn new(spec: &'s Spec) -> Examiner<'s> {
        Examiner {
            spec,
            evaluator: Evaluator::new(&spec.program),
            is_symmetric: true,
            is_labelling: false,
        }
    }

    /// Visits the initial states within the constraints, each as the evaluator's next state.
    pub fn initial(&mut self, mut visit: impl FnMut(&mut Evaluator) -> Examined) -> Examined {
        let spec = self.spec;
        let Some((init, _)) = &spec.behaviour else { return Ok(()) };
        self.evaluator.depth = 1;
        self.evaluator.reseed(0);
        relay(spec, |pass| {
            self.evaluator.initial_states(init, &mut |evaluator| {
                let admitted = spec
                    .test(evaluator, &spec.initial_checks)
                    .and_then(|()| spec.admits(evaluator, &[]));
                let examined = admitted
                    .and_then(|is_inside| if is_inside { visit(evaluator) } else { Ok(()) });
                pass(evaluator, examined)
            })
        })
    }

    pub fn enter(&mut self, state: Vec<Value>, depth: u32) {
        if self.spec.is_random {
            self.evaluator.reseed(FxBuildHasher.hash_one(&state));
        }
        self.evaluator.enter(state);
        self.evaluator.depth = depth;
    }

    /// Checks the current state, and visits each step with whether it is within the constraints.
    pub fn examine(
        &mut self,
        mut visit: impl FnMut(&mut Evaluator, &Taken, bool) -> Examined,
    ) -> Examined {
        let (spec, mut is_stuck) = (self.spec, true);
        spec.test(&mut self.evaluator, &spec.invariants)?;
        let (_, next) = spec.behaviour.as_ref().expect("there is a state");
        relay(spec, |pass| {
            self.evaluator.steps(next, &mut |evaluator, taken| {
                is_stuck = false;
                let admitted = spec
                    .test(evaluator, &spec.step_checks)
                    .and_then(|()| spec.admits(evaluator, &spec.action_constraints));
                let examined = admitted.and_then(|is_inside| visit(evaluator, taken, is_inside));
                pass(evaluator, examined)
            })
        })?;
        if is_stuck && spec.checks_deadlock {
            return Err(Box::new(Finding {
                reason: "deadlock".into(),
                property: None,
                next: None,
                is_violation: true,
            }));
        }
        Ok(())
    }

    /// Visits a state's steps as far as they can be evaluated, each with whether it is within the constraints.
    pub fn unchecked_steps(&mut self, state: Vec<Value>, mut visit: impl FnMut(&Evaluator, bool)) {
        let spec = self.spec;
        self.enter(state, 1);
        _ = self.evaluator.steps(
            &spec.behaviour.as_ref().expect("there is a state").1,
            &mut |evaluator, _| {
                let is_inside =
                    spec.is_inside(evaluator, &spec.action_constraints).unwrap_or(false);
                visit(evaluator, is_inside);
                Ok(())
            },
        );
    }

    /// The letter of the current state's step to `next`.
    pub fn letter(&mut self, next: &[Value]) -> Examined<Vec<u8>> {
        let mut letter = vec![0; self.spec.liveness.atoms.len().div_ceil(8)];
        self.evaluator.set_next(next);
        self.spec.label(&mut self.evaluator, false, &mut letter)?;
        self.spec.label(&mut self.evaluator, true, &mut letter)?;
        Ok(letter)
    }

    pub fn initial_batch(&mut self) -> Examined<Batch> {
        let (spec, is_symmetric, mut batch) = (self.spec, self.is_symmetric, Batch::default());
        self.initial(|evaluator| {
            let key = spec.key(evaluator, is_symmetric)?;
            batch.push(key.as_deref(), &[], |bytes| {
                evaluator.next().for_each(|value| value.encode(bytes))
            });
            Ok(())
        })?;
        Ok(batch)
    }

    /// Adds the successors of an encoded state.
    pub fn successors(&mut self, state: &[u8], depth: u32, batch: &mut Batch) -> Examined {
        let (spec, is_symmetric, is_labelling) = (self.spec, self.is_symmetric, self.is_labelling);
        let (mut rest, mut values, mut encoded) = (state, Vec::new(), Vec::new());
        while let before @ [_, ..] = rest {
            values.push(Value::decode(&mut rest));
            encoded.push(&before[..before.len() - rest.len()]);
        }
        self.enter(values, depth);
        let mut of_state =
            vec![0; if is_labelling { spec.liveness.atoms.len().div_ceil(8) } else { 0 }];
        if is_labelling {
            spec.label(&mut self.evaluator, false, &mut of_state)?;
            let (mut letter, same) = (of_state.clone(), self.evaluator.current().to_vec());
            self.evaluator.set_next(&same);
            spec.label(&mut self.evaluator, true, &mut letter)?;
            batch.stutter(&letter);
        }
        self.examine(|evaluator, taken, is_inside| {
            batch.fire(spec.rule_at(taken.place));
            if is_inside {
                let (key, mut letter) = (spec.key(evaluator, is_symmetric)?, of_state.clone());
                if is_labelling {
                    spec.label(evaluator, true, &mut letter)?;
                }
                batch.push(key.as_deref(), &letter, |bytes| {
                    for ((new, old), same) in
                        evaluator.next().zip(evaluator.current()).zip(&encoded)
                    {
                        if new.is_same(old) {
                            bytes.extend_from_slice(same)
                        } else {
                            new.encode(bytes)
                        }
                    }
                });
            }
            Ok(())
        })
    }
}

impl Expander for Examiner<'_> {
    fn expand(&mut self, state: &[u8], depth: u32, batch: &mut Batch) -> bool {
        self.successors(state, depth, batch).is_ok()
    }
}
