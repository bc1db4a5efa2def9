//! Starting an engine with its share of the machine.

use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use ::gpu::Device;

use crate::code::{Native, Program};
use crate::cpu::{self, CpuEngine};
use crate::engine::Engine;
use crate::gpu::{self, GpuEngine};
use crate::search::SpillSetup;
use crate::store::{Budget, Store};
use crate::{Error, Options, Team, Watcher};

/// An empty store on an engine, and what it may spill to.
pub struct Started<'a> {
    pub store: Store<'a>,
    pub spill: SpillSetup,
    /// `gpu` or `cpu`.
    pub device: &'static str,
    pub hardware: String,
}

/// This rank's share of its machine.
pub struct Machine<'a> {
    pub options: &'a Options,
    pub team: &'a dyn Team,
    pub watcher: &'a dyn Watcher,
    /// This rank's card. The first to ask opens it, and it then stays open.
    card: Arc<OnceLock<Result<Device, String>>>,
}

/// Work on another thread, which is left behind if nobody waits for it.
pub struct Pending<T>(JoinHandle<Result<T, Error>>);

impl<T: Send + 'static> Pending<T> {
    fn spawn(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Pending<T> {
        Pending(
            thread::Builder::new()
                .stack_size(gpu::COMPILER_STACK_BYTES)
                .spawn(work)
                .expect("a thread can be started"),
        )
    }

    pub fn is_ready(&self) -> bool {
        self.0.is_finished()
    }

    pub fn wait(self, watcher: &dyn Watcher) -> Result<T, Error> {
        while !self.is_ready() {
            if watcher.is_interrupted() {
                return Err(Error::Interrupted);
            }
            thread::sleep(Duration::from_millis(1));
        }
        self.join()
    }

    fn join(self) -> Result<T, Error> {
        self.0.join().unwrap_or_else(|_| Err(Error::NoGpu("starting it failed".into())))
    }
}

/// An engine that is ready to search, and the time that its kernels took to compile.
pub struct ReadyGpu {
    engine: GpuEngine,
    name: String,
    sharers: u64,
    pub compile_time: Duration,
}

/// What can be told about the GPU without starting it.
pub fn check_gpu() -> Result<(), Error> {
    Device::check_driver()?;
    ::gpu::check_compiler()?;
    Ok(())
}

impl<'a> Machine<'a> {
    pub fn new(options: &'a Options, team: &'a dyn Team, watcher: &'a dyn Watcher) -> Machine<'a> {
        Machine { options, team, watcher, card: Arc::default() }
    }

    /// A limit that the user set is used to the full, by keeping the last table but one this small.
    fn budget(&self, available: u64, fraction: u64) -> Budget {
        match self.options.memory.map(|limit| limit.min(available)) {
            Some(bytes) => Budget { bytes, last_step_from: bytes / fraction },
            None => Budget::ample(available),
        }
    }

    pub fn threads(&self) -> usize {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        self.options.threads.unwrap_or(cores / self.team.local_place().1).max(1)
    }

    fn host_bytes(&self) -> u64 {
        cpu::available_bytes() / self.team.local_place().1 as u64
    }

    pub fn can_spill(&self, has_observer: bool) -> bool {
        self.options.spill_folder.is_some() && self.team.size() == 1 && !has_observer
    }

    fn spill(&self, program: &Program, host_bytes: u64, is_card: bool) -> SpillSetup {
        let folder = self.options.spill_folder.clone();
        let is_allowed = self.can_spill(program.has_observer);
        // The thread that drives a card spins while it waits, and needs a core of its own.
        let threads = (self.threads() - usize::from(is_card)).max(1);
        SpillSetup { is_allowed, folder, host_bytes, threads, is_card }
    }

    fn store(
        &self,
        engine: impl Engine + 'static,
        program: &Program,
        budget: Budget,
    ) -> Result<Store<'a>, Error> {
        // A rank that gave up growing its table would lose the states that others have sent it.
        let watcher = if self.team.size() == 1 { self.watcher } else { &() };
        Store::new(Box::new(engine), program.layout.clone(), budget, program.has_observer, watcher)
    }

    pub fn start_cpu(&self, code: &Arc<Native>) -> Result<Started<'a>, Error> {
        let (program, threads) = (code.program(), self.threads());
        let budget @ Budget { bytes, .. } = self.budget(self.host_bytes(), 8);
        // The rest is for the lists of states that a trace or a spill keeps.
        let budget = Budget { bytes: bytes / 8 * 7, ..budget };
        let store = self.store(CpuEngine::new(code.clone(), threads), program, budget)?;
        let hardware = format!("{threads} CPU thread{}", if threads == 1 { "" } else { "s" });
        Ok(Started { store, spill: self.spill(program, bytes, false), device: "cpu", hardware })
    }

    /// Starts to open this rank's card. Ranks on one machine take its cards in turn.
    pub fn open_gpu(&self) -> Pending<Device> {
        let (card, (place, _)) = (self.card.clone(), self.team.local_place());
        let open = move || Device::count().and_then(|count| Device::open_nth(place % count.max(1)));
        Pending::spawn(move || {
            card.get_or_init(|| open().map_err(|cause| cause.to_string()))
                .clone()
                .map_err(Error::NoGpu)
        })
    }

    /// Compiles while the card opens.
    pub fn prepare_gpu(&self, program: Arc<Program>) -> Pending<ReadyGpu> {
        let device = self.open_gpu();
        let (place, sharers) = self.team.local_place();
        Pending::spawn(move || {
            let cards = Device::count()?.max(1);
            let (arch, started) = (Device::arch_of(place % cards)?, Instant::now());
            let images = gpu::compile(&program, arch)?;
            let (compile_time, device) = (started.elapsed(), device.join()?);
            let name = device.name().to_owned();
            let engine = GpuEngine::new(device, &program, &images)
                .map_err(|cause| Error::NoGpu(cause.to_string()))?;
            Ok(ReadyGpu { engine, name, sharers: sharers.div_ceil(cards) as u64, compile_time })
        })
    }

    pub fn start_gpu(&self, gpu: ReadyGpu, program: &Program) -> Result<Started<'a>, Error> {
        let budget = self.budget(gpu.engine.available_bytes()? / gpu.sharers, 16);
        let store = self.store(gpu.engine, program, budget)?;
        let spill = self.spill(program, self.host_bytes(), true);
        Ok(Started { store, spill, device: "gpu", hardware: gpu.name })
    }
}
