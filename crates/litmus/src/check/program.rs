//! A test together with what the search knows of it beforehand.

use memory_model::{Access, Action, Event, Model, Proxy, Set, Strength};

use crate::flow::Flow;
use crate::instruction::{Instruction, Op, Update};
use crate::{Item, Test};

pub(super) struct Program<'a> {
    pub test: &'a Test,
    pub flow: &'a Flow,
    pub model: Model,
    /// For each thread, the targets of its backward branches.
    pub loop_heads: Vec<Set>,
    /// The locations that are reached through one address and one proxy only.
    pub plain: Set,
    /// The locations where an atomic that writes back what it read has no effect.
    pub idle_atomics: Set,
    /// The locations whose last value matters.
    pub final_locations: Vec<usize>,
}

impl<'a> Program<'a> {
    pub fn new(test: &'a Test, flow: &'a Flow, model: Model) -> Program<'a> {
        let backward = |(at, instruction): (usize, &Instruction)| match instruction.op {
            Op::Branch { target, .. } if target <= at => Some(target),
            _ => None,
        };
        let threads = test.threads.iter();
        let loop_heads: Vec<Set> = threads
            .map(|thread| thread.code.iter().enumerate().filter_map(backward).collect())
            .collect();
        let mut routes = vec![Vec::new(); test.locations.len()];
        for (_, instruction, point) in flow.points(test) {
            for symbol in point.symbols.iter().map(|symbol| &test.symbols[symbol]) {
                routes[symbol.location]
                    .push((symbol.address, instruction.op.access().map(|a| a.proxy)));
            }
        }
        let plain = (0..routes.len()).filter(|&l| routes[l].windows(2).all(|two| two[0] == two[1]));
        let location =
            |item| if let Item::Location(location) = item { Some(location) } else { None };
        let mut program = Program {
            test,
            flow,
            model,
            plain: plain.collect(),
            idle_atomics: Set::default(),
            final_locations: test.final_items().into_iter().filter_map(location).collect(),
            loop_heads,
        };
        if model != Model::Rmo && program.has_loops() {
            program.idle_atomics = program.find_idle_atomics();
        }
        program
    }

    pub fn has_loops(&self) -> bool {
        self.loop_heads.iter().any(|heads| !heads.is_empty())
    }

    /// An atomic that writes back what it read can be cut from an execution, its readers reading
    /// its source instead, if that adds no edge that was not implied. Observation, coherence and
    /// from-reads are implied when all accesses to the location are morally strong. Dependencies
    /// pass through every update but an exchange, for which it is enough that no thread lets
    /// another location decide what it writes to this one.
    fn find_idle_atomics(&self) -> Set {
        let (test, accesses) = (self.test, self.flow.accesses(self.test));
        let qualifies = |&location: &usize| {
            let accesses = &accesses[location];
            let mut kinds: Vec<_> =
                accesses.iter().map(|(t, access)| (*t, access.op.strength())).collect();
            kinds.sort_unstable();
            kinds.dedup();
            let strong = |&(t, a): &(usize, Option<Strength>),
                          &(u, b): &(usize, Option<Strength>)| {
                let places = [t, u].map(|thread| test.threads[thread].place);
                t == u || a.zip(b).is_some_and(|(a, b)| a.mutual(places[0], b, places[1]))
            };
            let exchanges = |op: &Op| matches!(op, Op::Atomic { update: Update::Exchange, .. });
            let writes =
                |thread| accesses.iter().any(|(t, a)| *t == thread && a.op.writes_memory());
            let swayed = self.flow.points(test).any(|(thread, instruction, point)| {
                let decides = matches!(instruction.op, Op::Branch { .. })
                    || instruction.op.writes_memory() && point.locations.contains(location);
                decides && point.depends_on.iter().any(|other| other != location) && writes(thread)
            });
            kinds.iter().all(|a| kinds.iter().all(|b| strong(a, b)))
                && !(swayed && accesses.iter().any(|(_, access)| exchanges(&access.op)))
        };
        self.plain.iter().filter(qualifies).collect()
    }

    /// The event of an instruction, or of the read or the write of an atomic one.
    pub fn event(&self, thread: usize, op: &Op, write: bool, symbol: usize) -> Option<Event> {
        let access = |proxy: Proxy| {
            let symbol = self.test.symbols.get(symbol)?;
            Some(Access { location: symbol.location, address: symbol.address, proxy })
        };
        let action = match op {
            Op::Atomic { to: None, access: a, .. } if !write => {
                Action::ReductionRead(access(a.proxy)?)
            }
            Op::Load { access: a, .. }
            | Op::Store { access: a, .. }
            | Op::Atomic { access: a, .. } => {
                if write {
                    Action::Write(access(a.proxy)?)
                } else {
                    Action::Read(access(a.proxy)?)
                }
            }
            Op::Fence(_) => Action::Fence,
            Op::ProxyFence(proxy) => Action::ProxyFence(*proxy),
            Op::AliasFence => Action::AliasFence,
            Op::Barrier(_) => Action::Barrier,
            Op::Compute { .. } | Op::Branch { .. } => return None,
        };
        Some(Event {
            thread: Some(thread),
            action,
            strength: op.strength().unwrap_or(Strength::WEAK),
        })
    }

    /// What the test needs and the model lacks.
    pub fn unsupported(&self) -> Option<String> {
        let model = self.model;
        self.flow.points(self.test).find_map(|(thread, instruction, point)| {
            let aliased = point.locations.iter().any(|location| !self.plain.contains(location));
            let event = self.event(thread, &instruction.op, false, 0)?;
            let lack =
                model.lacks(&event).or((aliased && model != Model::Ptx75).then_some("aliases"))?;
            let (spelling, position) =
                (self.test.spelling(instruction), self.test.position(instruction));
            Some(format!(
                "{model} has no {lack}, which `{spelling}` at {position} needs; try --model ptx7.5"
            ))
        })
    }
}
