//! Which of a kernel's references are one. They are followed back from the launch: along the paths of
//! its method, into that method's callers, through getters, and to the stores of fields.

use std::collections::VecDeque;

use super::term::{Guard, Survey};
use super::{HostCode, Term};
use crate::classfile::{Insn, access};
use crate::ir::{Exit, Op, Place, Value};
use crate::world::MethodId;

/// How far the search goes back.
const MOST_STATES: usize = 2000;
const MOST_LAPS: u32 = 3;
const MOST_DETOURS: u32 = 4;

/// One way in which references coincide.
#[derive(Clone)]
pub struct Aliasing {
    /// For each, the first that holds the same object.
    pub first: Vec<usize>,
    /// Whether this needs at most one of the program's tests to go a certain way. Several may exclude each other.
    pub is_certain: bool,
}

/// What the references are, some way back from the launch.
#[derive(Clone, Default)]
struct State {
    terms: Vec<Term>,
    /// The tests that chose that way, and their outcomes.
    tests: Vec<Guard>,
    /// What must hold for the launch to be reached.
    guards: Vec<Guard>,
    /// How many getters and stores of fields it has been through.
    detours: u32,
    /// The methods of those stores. A second call's values could not be told from the first's.
    storers: Vec<MethodId>,
    /// Whether such a store may be undone before the launch, or be to another object.
    is_doubtful: bool,
}

impl State {
    /// The state with parts of its terms replaced, unless it cannot then lead to the launch.
    fn replaced(&self, with: &impl Fn(&Term) -> Option<Term>) -> Option<State> {
        let guard = |(term, outcome): &Guard| (term.replace(with), *outcome);
        let guards: Vec<Guard> = self.guards.iter().map(guard).collect();
        let is_possible = guards.iter().all(|(term, outcome)| term.truth() != Some(!outcome));
        let terms = self.terms.iter().map(|term| term.replace(with)).collect();
        is_possible.then(|| State {
            terms,
            guards,
            tests: self.tests.clone(),
            storers: self.storers.clone(),
            ..*self
        })
    }
}

/// One way into a block.
struct Way {
    passed: Vec<Term>,
    /// The test that chooses it.
    test: Option<Guard>,
    guards: Vec<Guard>,
}

/// The last replacement that is listed for a term.
fn latest(replacements: &[(Term, Term)], term: &Term) -> Option<Term> {
    replacements.iter().rfind(|it| it.0 == *term).map(|it| it.1.clone())
}

impl HostCode<'_> {
    /// The first is what holds on every path.
    pub fn aliasings(&mut self, terms: Vec<Term>, guards: Vec<Guard>) -> Vec<Aliasing> {
        let mut found: Vec<Aliasing> = Vec::new();
        let mut work = VecDeque::from([State { terms, guards, ..State::default() }]);
        for _ in 0..MOST_STATES {
            let Some(state) = work.pop_front() else { break };
            let position = |term| state.terms.iter().position(|other| other == term).unwrap_or(0);
            let first = state.terms.iter().map(position).collect();
            let is_certain = state.tests.len() <= 1 && !state.is_doubtful;
            match found.iter_mut().find(|known| known.first == first) {
                Some(known) => known.is_certain |= is_certain,
                None => found.push(Aliasing { first, is_certain }),
            }
            work.extend(self.through_parameters(&state));
            if state.detours < MOST_DETOURS {
                let state = State { detours: state.detours + 1, ..state };
                work.extend(self.through_getters(&state));
                work.extend(self.through_stores(&state));
            }
        }
        found
    }

    /// Replaces the parameters of the latest block that has any of the leaves with what each way in passes.
    fn through_parameters(&mut self, state: &State) -> Vec<State> {
        let mut latest = None;
        for (method, value, laps) in state.terms.iter().flat_map(Term::leaves) {
            let home = self.survey(method).map(|survey| survey.homes[value.index()]);
            if let Some((block, None)) = home.filter(|_| laps < MOST_LAPS) {
                latest = latest.max(Some((block > 0, MOST_LAPS - laps, block, method)));
            }
        }
        let Some((_, laps, block, method)) = latest else { return Vec::new() };
        let (laps, survey) = (MOST_LAPS - laps, self.survey(method).expect("it has been surveyed"));
        let ways =
            if block == 0 { self.calls_of(method) } else { self.edges_to(&survey, block, laps) };
        let params = &survey.body.blocks[block].params;
        let take = |Way { passed, test, guards }| {
            let is_it = |term: &Term, param: Value| *term == Term::Leaf(method, param, laps);
            let with =
                |term: &Term| Some(passed[params.iter().position(|&it| is_it(term, it))?].clone());
            let mut state = state.clone();
            state.guards.extend(guards);
            if let Some((test, outcome)) = test.filter(|test| !state.tests.contains(test)) {
                (!state.tests.contains(&(test.clone(), !outcome))).then_some(())?;
                state.tests.push((test, outcome));
            }
            state.replaced(&with)
        };
        ways.into_iter().filter_map(take).collect()
    }

    /// Replaces the results of calls that only hand back an argument, or a field of one.
    fn through_getters(&mut self, state: &State) -> Option<State> {
        let (mut results, mut is_doubtful) = (Vec::new(), state.is_doubtful);
        for (method, value, laps) in state.terms.iter().flat_map(Term::leaves) {
            if let Some((result, may_change)) = self.result_of(method, value, laps) {
                results.push((Term::Leaf(method, value, laps), result));
                is_doubtful |= may_change;
            }
        }
        let with = |term: &Term| latest(&results, term);
        Some(State { is_doubtful, ..state.replaced(&with)? }).filter(|_| !results.is_empty())
    }

    /// What such a call gives, and whether another call could give something else.
    fn result_of(&mut self, method: MethodId, value: Value, laps: u32) -> Option<(Term, bool)> {
        let caller = self.survey(method)?;
        let (block, place) = caller.homes[value.index()];
        let call = &caller.body.blocks[block].insts[place?];
        let (Op::Call(callee) | Op::Virtual(callee)) = call.op else { return None };
        let inside = self.world.is_the_programs(callee).then(|| self.survey(callee))??;
        let returned =
            inside.body.blocks.iter().enumerate().filter_map(|(at, block)| match block.exit {
                Exit::Return(value) => {
                    Some(inside.term(self.world, value?, Some((at, block.insts.len())), 0))
                }
                _ => None,
            });
        let params = &inside.body.blocks[0].params;
        let position = |leaf: Value| params.iter().position(|&param| param == leaf);
        let returned: Vec<Term> = returned.collect();
        let result =
            returned.iter().find(|term| term.leaves().iter().all(|it| position(it.1).is_some()))?;
        let passed = |term: &Term| match *term {
            Term::Leaf(_, leaf, _) => {
                Some(caller.term(self.world, call.args[position(leaf)?], None, laps))
            }
            _ => None,
        };
        let is_fixed =
            result.loads().iter().all(|&(field, _)| self.world[field].flags & access::FINAL != 0);
        Some((result.replace(&passed), !is_fixed || returned.len() > 1))
    }

    /// For each method that stores to fields which the terms read, replaces those with what it stores.
    fn through_stores(&mut self, state: &State) -> Vec<State> {
        let loads: Vec<_> = state.terms.iter().flat_map(Term::loads).collect();
        let names: Vec<_> =
            loads.iter().map(|&(field, _)| self.world[field].name.clone()).collect();
        for &(field, _) in &loads {
            let owner = self.world[field].owner;
            if !self.world[owner].platform && !self.classes.contains(&owner) {
                self.classes.push(owner);
            }
        }
        let stores = |insn: &Insn| matches!(insn, Insn::PutField(it) | Insn::PutStatic(it) if names.contains(&it.name));
        let mut holders: Vec<_> = loads.iter().map(|load| load.1).collect();
        holders.dedup();
        let mut states = Vec::new();
        for method in self.methods_with(stores).into_iter().filter(|it| !state.storers.contains(it))
        {
            let Some(survey) = self.survey(method) else { continue };
            for &holder in &holders {
                let (mut stored, mut is_doubtful) = (Vec::new(), state.is_doubtful);
                for (at, inst) in survey.insts() {
                    if let Op::Store(Place::Field(field) | Place::Static(field), _) = inst.op
                        && loads.contains(&(field, holder))
                    {
                        let term = |&value: &Value| survey.term(self.world, value, Some(at), 0);
                        let [ref object @ .., ref value] = inst.args[..] else { continue };
                        let object = object.first().map(term);
                        let as_holder =
                            |term: &Term| holder.filter(|_| Some(term) == object.as_ref()).cloned();
                        let value =
                            term(value).replace(&as_holder).replace(&|it| latest(&stored, it));
                        stored.push((Term::field(holder.cloned(), field), value));
                        is_doubtful |= self.world[field].flags & access::FINAL == 0;
                    }
                }
                let next = state.replaced(&|it| latest(&stored, it)).filter(|_| !stored.is_empty());
                let is_held = |term: &Term| {
                    Some(term) == holder || term.loads().iter().any(|it| it.1 == holder)
                };
                is_doubtful |= holder.is_some()
                    && !state.terms.iter().all(|it| *it == Term::Kernel || is_held(it));
                let storers = [&state.storers[..], &[method]].concat();
                states.extend(next.map(|next| State { is_doubtful, storers, ..next }));
            }
        }
        states
    }

    fn calls_of(&mut self, method: MethodId) -> Vec<Way> {
        let (name, descriptor) =
            (self.world[method].name.clone(), self.world[method].descriptor.clone());
        let names_it = |insn: &Insn| matches!(insn, Insn::Invoke(_, it) if it.name == name && it.descriptor == descriptor);
        let mut calls = Vec::new();
        // A recursive call's values could not be told from those of the method itself.
        for caller in self.methods_with(names_it).into_iter().filter(|&caller| caller != method) {
            let Some(survey) = self.survey(caller) else { continue };
            for (at, inst) in survey.insts() {
                if matches!(inst.op, Op::Call(callee) | Op::Virtual(callee) if callee == method) {
                    let passed =
                        inst.args.iter().map(|&arg| survey.term(self.world, arg, Some(at), 0));
                    let guards = survey.guards(self.world, at.0);
                    calls.push(Way { passed: passed.collect(), test: None, guards });
                }
            }
        }
        calls
    }

    fn edges_to(&self, survey: &Survey, to: usize, laps: u32) -> Vec<Way> {
        let (blocks, predecessors) = (&survey.body.blocks, survey.body.predecessors());
        let is_header = predecessors[to].iter().any(|&from| from >= to);
        let mut ways = Vec::new();
        for (from, edge) in blocks
            .iter()
            .enumerate()
            .flat_map(|(from, block)| block.edges().map(move |edge| (from, edge)))
        {
            if edge.to != to {
                continue;
            }
            let laps = laps + u32::from(from >= to);
            let (mut before, mut after) = (from, to);
            while let (Exit::Jump(_), &[only]) = (&blocks[before].exit, &predecessors[before][..]) {
                (before, after) = (only, before);
            }
            let term = |value| survey.term(self.world, value, None, laps);
            let test = match &blocks[before].exit {
                _ if is_header => None,
                Exit::Branch(test, [yes, _]) => Some((term(*test), yes.to == after)),
                // Any other way in counts as a test of its own.
                _ => Some((
                    Term::Apply(Op::Const(from as i64), vec![term(blocks[to].params[0])]),
                    true,
                )),
            };
            let guards =
                test.iter().filter(|test| survey.is_outside_loops(&test.0)).cloned().collect();
            ways.push(Way {
                passed: edge.args.iter().map(|&arg| term(arg)).collect(),
                test,
                guards,
            });
        }
        ways
    }
}
