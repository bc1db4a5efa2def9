//! A test together with what the search knows of it beforehand.

use memory_model::{Access, Action, Event, Model, Order, Scope, Set, Strength};

use super::evidence::Label;
use crate::flow::Flow;
use crate::instruction::{Barrier, ClusterStep, Instruction, MemoryAccess, Op, Type};
use crate::test::Location;
use crate::{Item, Test};

pub(super) struct Program<'a> {
    pub test: &'a Test,
    pub flow: &'a Flow,
    pub model: Model,
    /// For each thread, the targets of its backward branches.
    pub loop_heads: Vec<Set>,
    /// The locations that are reached through one address and one proxy only, and never asynchronously.
    pub plain: Set,
    /// Those of them on which all accesses are morally strong.
    ///
    /// There, an atomic that writes back what it read can be cut from an execution, its readers
    /// reading its source instead: each edge that this adds was implied through the atomic.
    pub coherent: Set,
    /// The locations whose last value matters.
    pub final_locations: Vec<usize>,
    /// By location.
    pub types: Vec<Type>,
    /// See [`Test::is_modern`].
    pub is_modern: bool,
}

impl<'a> Program<'a> {
    pub fn new(test: &'a Test, flow: &'a Flow, model: Model) -> Program<'a> {
        let loop_heads = test.threads.iter().map(|thread| thread.loop_heads().collect()).collect();
        let (mut routes, mut asynchronous) =
            (vec![Vec::new(); test.locations.len()], Set::default());
        for (_, instruction, point) in flow.points(test) {
            if instruction.op.mechanism().is_some() {
                asynchronous.add(&point.locations);
            }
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
            plain: plain.collect::<Set>().without(&asynchronous),
            is_modern: test.is_modern(),
            coherent: Set::default(),
            final_locations: test.final_items().into_iter().filter_map(location).collect(),
            loop_heads,
            types: flow.location_types(test),
        };
        if model != Model::Rmo {
            let accesses = flow.accesses(test);
            program.coherent =
                program.plain.iter().filter(|&l| program.is_coherent(&accesses[l])).collect();
        }
        program
    }

    /// Whether the accesses, each with its thread, are all morally strong.
    pub fn is_coherent(&self, accesses: &[(usize, &Instruction)]) -> bool {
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

    /// Whether the model allows only interleavings, as it does for one thread, and on one
    /// location where all accesses are morally strong.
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

    /// The first events of every execution, one for each location.
    pub fn initial_writes(&self) -> (Vec<Event>, Vec<Label>) {
        let write = |(index, location): (usize, &Location)| {
            let (symbol, value) = (Some(location.symbol), Some(location.initial));
            (Event::initial(index, location.symbol), Label { instruction: None, symbol, value })
        };
        self.test.locations.iter().enumerate().map(write).unzip()
    }

    /// The event of an instruction, or of the read or the write of an atomic one.
    pub fn event(&self, thread: usize, op: &Op, write: bool, symbol: usize) -> Option<Event> {
        let access = |&MemoryAccess { proxy, .. }: &MemoryAccess| {
            let symbol = self.test.symbols.get(symbol)?;
            Some(Access { location: symbol.location, address: symbol.address, proxy })
        };
        let action = match op {
            Op::Store { access: a, .. } | Op::Atomic { access: a, .. } if write => {
                Action::Write(access(a)?)
            }
            Op::Atomic { to, access: a, .. } if to.is_none() || a.is_mbarrier => {
                Action::ReductionRead(access(a)?)
            }
            Op::Fence(_) => Action::Fence,
            Op::Order(action) => *action,
            Op::Barrier(_) => Action::Barrier,
            op => Action::Read(access(op.access()?)?),
        };
        let strength = match *op {
            Op::Order(Action::RestrictedFence(restriction)) => restriction.strength(),
            Op::Barrier(Barrier {
                cluster: Some(ClusterStep::Arrive { relaxed: true }), ..
            }) => Strength { order: Order::Relaxed, scope: Scope::Cluster },
            _ => op.strength().unwrap_or(Strength::WEAK),
        };
        Some(Event { thread: Some(thread), action, strength })
    }

    /// What the test needs and the model lacks.
    pub fn unsupported(&self) -> Option<String> {
        let model = Some(self.model).filter(|&model| model != Model::Ptx9)?;
        self.flow.points(self.test).find_map(|(thread, instruction, point)| {
            let aliased = point.locations.iter().any(|location| !self.plain.contains(location));
            let event = self.event(thread, &instruction.op, false, 0)?;
            let aliases =
                (aliased && model != Model::Ptx75 && !self.is_modern).then_some("aliases");
            let lack = instruction.novelty().or(model.lacks(&event)).or(aliases)?;
            let (spelling, position) =
                (self.test.spelling(instruction), self.test.position(instruction));
            Some(format!(
                "{model} has no {lack}, which `{spelling}` at {position} needs; try --model ptx9"
            ))
        })
    }
}
