//! A test together with what the search knows of it beforehand.

use memory_model::{Access, Action, Event, Model, Proxy, Set, Strength};

use crate::flow::Flow;
use crate::instruction::{Instruction, Op, Type, Update};
use crate::{Item, Test};

pub(super) struct Program<'a> {
    pub test: &'a Test,
    pub flow: &'a Flow,
    pub model: Model,
    /// For each thread, the targets of its backward branches.
    pub loop_heads: Vec<Set>,
    /// The locations that are reached through one address and one proxy only.
    pub plain: Set,
    /// Those of them on which all accesses are morally strong.
    pub coherent: Set,
    /// Those of them where an atomic that writes back what it read has no effect.
    pub idle_atomics: Set,
    /// The locations whose last value matters.
    pub final_locations: Vec<usize>,
    /// By location.
    pub types: Vec<Type>,
}

impl<'a> Program<'a> {
    pub fn new(test: &'a Test, flow: &'a Flow, model: Model) -> Program<'a> {
        let loop_heads = test.threads.iter().map(|thread| thread.loop_heads().collect()).collect();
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
            coherent: Set::default(),
            idle_atomics: Set::default(),
            final_locations: test.final_items().into_iter().filter_map(location).collect(),
            loop_heads,
            types: flow.location_types(test),
        };
        if model != Model::Rmo {
            let accesses = flow.accesses(test);
            program.coherent =
                program.plain.iter().filter(|&l| program.is_coherent(&accesses[l])).collect();
            program.idle_atomics = program
                .coherent
                .iter()
                .filter(|&l| program.can_cut_idle_atomics(l, &accesses[l]))
                .collect();
        }
        program
    }

    fn is_coherent(&self, accesses: &[(usize, &Instruction)]) -> bool {
        let mut kinds: Vec<_> = accesses
            .iter()
            .filter_map(|(thread, access)| Some((*thread, access.op.strength()?)))
            .collect();
        kinds.sort_unstable();
        kinds.dedup();
        let place = |thread: usize| self.test.threads[thread].place;
        kinds
            .iter()
            .all(|&(t, a)| kinds.iter().all(|&(u, b)| t == u || a.mutual(place(t), b, place(u))))
    }

    /// An atomic that writes back what it read can be cut from an execution, its readers reading
    /// its source instead, if that adds no edge that was not implied. Observation, coherence and
    /// from-reads are implied on a coherent location. Dependencies pass through every update but an
    /// exchange, for which it is enough that no thread lets another location decide what it writes
    /// to this one.
    fn can_cut_idle_atomics(&self, location: usize, accesses: &[(usize, &Instruction)]) -> bool {
        let exchanges = |op: &Op| matches!(op, Op::Atomic { update: Update::Exchange, .. });
        let writes = |thread| accesses.iter().any(|(t, a)| *t == thread && a.op.writes_memory());
        let swayed = || {
            self.flow.points(self.test).any(|(thread, instruction, point)| {
                let decides = matches!(instruction.op, Op::Branch { .. })
                    || instruction.op.writes_memory() && point.locations.contains(location);
                decides && point.depends_on.iter().any(|other| other != location) && writes(thread)
            })
        };
        !(accesses.iter().any(|(_, access)| exchanges(&access.op)) && swayed())
    }

    /// Whether the model allows only interleavings, as it does for one thread, and on one
    /// location where all accesses
    /// are morally strong.
    pub fn is_sequential(&self) -> bool {
        let accessed: Set =
            self.flow.points(self.test).flat_map(|(.., point)| point.locations.iter()).collect();
        match self.test.threads.len() {
            1 => accessed.iter().all(|location| self.plain.contains(location)),
            _ => {
                accessed.iter().count() <= 1
                    && accessed.iter().all(|location| self.coherent.contains(location))
            }
        }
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
