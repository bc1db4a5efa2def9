//! The engines that discharge obligations. None knows another: they meet only through [`Engine`].

mod census;
mod safety;
mod scans;
mod signals;
mod simulation;
mod two_threads;

use std::rc::Rc;

use kernel::Distance;
use logic::Term;

use crate::context::Context;
use crate::ledger::{Coverage, Ledger, Rule};
use crate::obligation::Entry;
use crate::options::Options;
use crate::summary::Event;

/// A way of proving things about all runs of a kernel.
pub trait Engine {
    /// Discharges what it can of the obligations that are wanted, with lemmas from its peers.
    fn run(&mut self, cx: &mut Context<'_, '_>, ledger: &mut Ledger, peers: &mut [&mut dyn Engine]);

    /// Something that is true whenever a race happens, if it knows of any.
    fn lemma(&mut self, cx: &mut Context<'_, '_>, race: &Race<'_>) -> Option<Lemma>;

    /// Settles one obligation ahead of its turn, if that is likely to cost less than the solver: it is
    /// discharged, or has an alarm. No new work is started unless the obligation is known to be hard.
    fn assist(
        &mut self,
        _: &mut Context<'_, '_>,
        _: &mut Ledger,
        _: Entry,
        _is_hard: bool,
    ) -> bool {
        false
    }
}

/// A race that an engine could not rule out by itself.
pub struct Race<'r> {
    /// The first thread's access, and the second's.
    pub events: [&'r Event; 2],
    pub distance: Distance,
    /// What is known to be true of the two threads if it happens.
    pub formula: Term,
    /// Whether all threads of a block pass the same barriers, and all lanes of a warp the same
    /// `__syncwarp`s.
    pub blocks_agree: bool,
    pub warps_agree: bool,
}

/// A formula about the two threads of a race, with what it rests on.
pub struct Lemma {
    pub formula: Term,
    pub rule: Rule,
    pub coverage: Rc<Coverage>,
}

/// The engines that the options allow, in the order in which they run.
pub fn all(options: &Options) -> Vec<Box<dyn Engine>> {
    let allowed = options.engines;
    let engines: [(bool, Box<dyn Engine>); 6] = [
        (allowed.simulation, Box::<simulation::Simulation>::default()),
        (allowed.two_threads, Box::<two_threads::TwoThreads>::default()),
        (allowed.census, Box::<census::Census>::default()),
        (allowed.simulation, Box::<scans::Scans>::default()),
        (allowed.signals, Box::<signals::Signals>::default()),
        (allowed.two_threads, Box::new(safety::OneThread)),
    ];
    engines.into_iter().filter_map(|(is_allowed, engine)| is_allowed.then_some(engine)).collect()
}

/// Gives each engine its turn.
pub fn run(engines: &mut [Box<dyn Engine>], cx: &mut Context<'_, '_>, ledger: &mut Ledger) {
    if let Some(block) = cx.subject.uniformity.flow.irreducible {
        let inst = cx.kernel[block].insts.last().copied().unwrap_or_default();
        let alarm = crate::context::Alarm::new(
            crate::findings::FindingKind::Unsupported,
            inst,
            logic::TRUE,
        );
        return cx.raise(alarm.with_detail("a loop with more than one entry"));
    }
    for turn in 0..engines.len() {
        let (before, rest) = engines.split_at_mut(turn);
        let (engine, after) = rest.split_first_mut().expect("it is this engine's turn");
        let peers = after.iter_mut().chain(before);
        engine.run(
            cx,
            ledger,
            &mut peers.map(|peer| &mut **peer as &mut dyn Engine).collect::<Vec<_>>(),
        );
    }
}
