//! A violating behaviour: replayed by the evaluator, and written as a trace or as ITF.

use explore::{Change, Step, Trace};
use serde_json::json;

use crate::examine::{Examined, Examiner, Finding};
use crate::names::Names;
use crate::spec::Spec;
use crate::value::{Value, encode_all};

pub type State = Vec<Value>;

/// States that the evaluator has taken one after the other.
pub struct Behaviour {
    pub states: Vec<State>,
    pub cycle_start: Option<usize>,
}

/// A violation's behaviour in the forms that users get.
#[derive(Clone, Debug)]
pub struct Witness {
    /// Of the variables, for saving.
    pub trace: Trace,
    /// For printing and drawing: of the `ALIAS`, if there is one.
    pub shown: Trace,
    /// In the Informal Trace Format.
    pub itf: serde_json::Value,
}

impl Examiner<'_> {
    fn key_of(&mut self, state: &[Value]) -> Option<Vec<u8>> {
        self.evaluator.set_next(state);
        let key = self.spec.key(&mut self.evaluator, self.is_symmetric).ok()?;
        Some(key.unwrap_or_else(|| encode_all(state)))
    }

    fn initial_states(&mut self) -> (Vec<State>, Examined) {
        let mut states = Vec::new();
        let examined = self.initial(|evaluator| {
            states.push(evaluator.next().cloned().collect());
            Ok(())
        });
        (states, examined)
    }

    /// Every step from a state, whatever the checks say, with its label and its process.
    fn steps_from(&mut self, state: &State, depth: usize) -> Vec<(State, String, Option<String>)> {
        let (spec, mut steps) = (self.spec, Vec::new());
        self.enter(state.clone(), depth as u32);
        _ = self.evaluator.steps(
            &spec.behaviour.as_ref().expect("there is a state").1,
            &mut |evaluator, taken| {
                let ((name, args), place) =
                    (taken.describe(evaluator), spec.program.locate(taken.place, false));
                let label = if args.is_empty() {
                    format!("{name} at {place}")
                } else {
                    format!("{name}({}) at {place}", args.join(", "))
                };
                steps.push((
                    evaluator.next().cloned().collect(),
                    label,
                    args.into_iter().next().or(Some(name)),
                ));
                Ok(())
            },
        );
        steps.push((state.clone(), "(stutters)".to_owned(), None));
        steps
    }

    /// The behaviour whose states have the keys of these, which an engine found.
    pub fn follow(&mut self, found: &[State], cycle_start: Option<usize>) -> Option<Behaviour> {
        let mut states: Vec<State> = Vec::new();
        for wanted in found {
            let mut candidates = match states.last() {
                None => self.initial_states().0,
                Some(last) => {
                    self.steps_from(last, states.len()).into_iter().map(|step| step.0).collect()
                }
            };
            let key = self.key_of(wanted)?;
            let same = candidates.iter().position(|it| it == wanted);
            let at = same.or_else(|| {
                candidates.iter().position(|it| self.key_of(it).as_ref() == Some(&key))
            })?;
            states.push(candidates.swap_remove(at));
        }
        Some(Behaviour { states, cycle_start })
    }

    /// What is wrong with a behaviour's last state, or with its cycle. A step at fault is added.
    pub fn judge(&mut self, behaviour: &mut Behaviour) -> Examined {
        let (spec, Behaviour { states, cycle_start }) = (self.spec, behaviour);
        let Some(cycle_start) = *cycle_start else {
            let examined = match states.last() {
                Some(last) => {
                    self.enter(last.clone(), states.len() as u32);
                    let same = last.clone();
                    self.examine(|evaluator, _, _| {
                        let mut letter = vec![0; spec.liveness.atoms.len().div_ceil(8)];
                        spec.key(evaluator, false)
                            .and_then(|_| spec.label(evaluator, true, &mut letter))
                    })
                    .and_then(|()| self.letter(&same).map(drop))
                }
                None => self.initial_states().1,
            };
            states.extend(examined.as_ref().err().and_then(|finding| finding.next.clone()));
            return examined;
        };
        let mut letters = Vec::new();
        for (depth, step) in (1..).zip(states.windows(2)) {
            self.enter(step[0].clone(), depth);
            letters.push(self.letter(&step[1])?);
        }
        let letters: Vec<&[u8]> = letters.iter().map(Vec::as_slice).collect();
        let closes = self.key_of(&states[cycle_start]) == self.key_of(&states[states.len() - 1]);
        match spec
            .liveness
            .violations
            .iter()
            .find(|it| closes && it.1.holds(&letters, cycle_start, 0))
        {
            Some((name, _)) => Err(Box::new(Finding {
                reason: format!("the property `{name}` is false on this run"),
                property: Some(name.clone()),
                next: None,
                is_violation: true,
            })),
            None => Ok(()),
        }
    }

    /// The variables, or the fields of the `ALIAS` if that can be evaluated.
    fn shown(
        &mut self,
        state: &State,
        next: &State,
        depth: usize,
        is_aliased: bool,
    ) -> Vec<(String, Value)> {
        self.enter(state.clone(), depth as u32);
        self.evaluator.set_next(next);
        let names = &self.spec.program.names;
        let alias = self
            .spec
            .alias
            .as_ref()
            .filter(|_| is_aliased)
            .and_then(|alias| self.evaluator.value(alias, None).ok());
        match alias.filter(Value::is_record) {
            Some(record) => {
                record.pairs().map(|(key, value)| (field(&key, names), value.clone())).collect()
            }
            None => {
                self.spec.program.variables.iter().cloned().zip(state.iter().cloned()).collect()
            }
        }
    }

    pub fn witness(&mut self, behaviour: &Behaviour, reason: &str) -> Witness {
        let trace = self.trace(behaviour, reason, false);
        let shown = if self.spec.alias.is_some() {
            self.trace(behaviour, reason, true)
        } else {
            trace.clone()
        };
        Witness { trace, shown, itf: itf(self.spec, behaviour, reason) }
    }

    fn trace(&mut self, behaviour: &Behaviour, reason: &str, is_aliased: bool) -> Trace {
        let (spec, states) = (self.spec, &behaviour.states);
        let (names, mut processes, mut steps) = (&spec.program.names, Vec::new(), Vec::new());
        let shown: Vec<_> = (0..states.len())
            .map(|at| {
                self.shown(&states[at], &states[(at + 1).min(states.len() - 1)], at + 1, is_aliased)
            })
            .collect();
        for at in 1..states.len() {
            let mut all = self
                .steps_from(&states[at - 1], at)
                .into_iter()
                .filter(|step| step.0 == states[at]);
            let taken = if states[at - 1] == states[at] && behaviour.cycle_start.is_some() {
                all.next_back()
            } else {
                all.next()
            };
            let (_, label, process) = taken.expect("the evaluator took this step");
            processes.extend(process.clone().filter(|it| !processes.contains(it)));
            steps.push(Step {
                label,
                processes: Vec::from_iter(process),
                output: String::new(),
                changes: changes(&shown[at - 1], &shown[at], names),
            });
        }
        let checks = spec
            .properties
            .iter()
            .cloned()
            .chain(spec.checks_deadlock.then(|| "deadlock".to_owned()));
        Trace {
            reason: reason.to_owned(),
            checks: checks.collect(),
            processes,
            initial: shown
                .iter()
                .take(1)
                .flatten()
                .map(|(name, value)| (name.clone(), text(value, names)))
                .collect(),
            steps,
            cycle_start: behaviour.cycle_start,
        }
    }

    /// The behaviour that a saved trace describes, or the number of the step that does not fit.
    pub fn retrace(&mut self, trace: &Trace) -> Result<Behaviour, usize> {
        let (initial, failed) = self.initial_states();
        let mut candidates = initial;
        candidates.extend(failed.err().and_then(|finding| finding.next));
        let (spec, mut states) = (self.spec, Vec::<State>::new());
        let names = &spec.program.names;
        let plain = |state: &State| {
            Vec::from_iter(spec.program.variables.iter().cloned().zip(state.iter().cloned()))
        };
        let texts = |state: &State| {
            Vec::from_iter(
                plain(state).iter().map(|(name, value)| (name.clone(), text(value, names))),
            )
        };
        if !trace.initial.is_empty() {
            states.push(
                candidates.into_iter().find(|state| texts(state) == trace.initial).ok_or(0usize)?,
            );
        }
        for (number, step) in (1..).zip(&trace.steps) {
            let last = states.last().ok_or(number)?.clone();
            let mut all = self.steps_from(&last, number).into_iter().map(|step| step.0);
            states.push(
                all.find(|next| changes(&plain(&last), &plain(next), names) == step.changes)
                    .ok_or(number)?,
            );
        }
        match trace.cycle_start {
            Some(start) if start >= trace.steps.len() => Err(start),
            cycle_start => Ok(Behaviour { states, cycle_start }),
        }
    }
}

fn field(key: &Value, names: &Names) -> String {
    if let Value::Str(name) = key { names.text(*name) } else { key.show(names).to_string() }
}

fn text(value: &Value, names: &Names) -> explore::Value {
    match value {
        Value::Int(number) => explore::Value::Number(*number),
        _ => explore::Value::Location(value.show(names).to_string()),
    }
}

fn changes(before: &[(String, Value)], after: &[(String, Value)], names: &Names) -> Vec<Change> {
    let mut all = Vec::new();
    before
        .iter()
        .zip(after)
        .for_each(|((name, old), (_, new))| compare(name, old, new, names, &mut all));
    all
}

/// A function that keeps its domain shows only the entries that change.
fn compare(name: &str, old: &Value, new: &Value, names: &Names, changes: &mut Vec<Change>) {
    if old == new {
        return;
    }
    if old.pairs().next().is_none() || !old.pairs().map(|it| it.0).eq(new.pairs().map(|it| it.0)) {
        return changes.push(Change {
            name: name.to_owned(),
            from: text(old, names),
            to: text(new, names),
        });
    }
    for ((key, before), (_, after)) in old.pairs().zip(new.pairs()) {
        let is_field = old.is_record()
            && field(&key, names).chars().all(|it| it.is_alphanumeric() || it == '_');
        let part = if is_field {
            format!("{name}.{}", field(&key, names))
        } else {
            format!("{name}[{}]", key.show(names))
        };
        compare(&part, before, after, names, changes);
    }
}

fn itf(spec: &Spec, behaviour: &Behaviour, reason: &str) -> serde_json::Value {
    let (names, variables) = (&spec.program.names, &spec.program.variables);
    // The format does not repeat the state that closes a cycle.
    let count = behaviour.states.len() - usize::from(behaviour.cycle_start.is_some());
    let state = |(index, state): (usize, &State)| {
        let values =
            variables.iter().cloned().zip(state.iter().map(|value| itf_value(value, names)));
        serde_json::Value::from_iter(
            [("#meta".to_owned(), json!({ "index": index }))].into_iter().chain(values),
        )
    };
    let states: Vec<_> = behaviour.states[..count].iter().enumerate().map(state).collect();
    let mut itf = json!({ "#meta": { "format": "ITF", "description": reason }, "vars": variables, "states": states });
    behaviour.cycle_start.into_iter().for_each(|start| itf["loop"] = json!(start));
    itf
}

fn itf_value(value: &Value, names: &Names) -> serde_json::Value {
    let each = |items: &[Value]| {
        serde_json::Value::from_iter(items.iter().map(|item| itf_value(item, names)))
    };
    match value {
        Value::Bool(truth) => json!(truth),
        Value::Int(number) => json!({ "#bigint": number.to_string() }),
        Value::Model(name) | Value::Str(name) => json!(names.text(*name)),
        Value::Set(elements) => json!({ "#set": each(elements) }),
        Value::Tuple(items) => each(items),
        Value::Map(pairs) if value.is_record() => {
            pairs.iter().map(|(key, it)| (field(key, names), itf_value(it, names))).collect()
        }
        Value::Map(pairs) => {
            json!({ "#map": Vec::from_iter(pairs.iter().map(|(key, it)| each(&[key.clone(), it.clone()]))) })
        }
    }
}
