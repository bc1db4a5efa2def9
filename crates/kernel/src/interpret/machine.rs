//! Schedules threads.

use smallvec::SmallVec;

use super::memory::{Cell, mix};
use super::*;
use crate::*;

/// Blocks whose registers would take more words than this are not run.
const MOST_REGISTERS: usize = 24 << 20;

/// A run ends after this many rounds in which threads only poll words that do not change.
const MOST_IDLE_ROUNDS: u32 = 40;

/// So many clusters are taken over, which is more than a scheduler's pipeline has stages.
const MOST_CANCELLED: usize = 5;

/// A launch in progress.
pub struct Machine<'k> {
    pub(super) kernel: &'k Kernel,
    pub(super) flow: Flow,
    pub(super) polling: Polling,
    /// Whether to follow what threads learn through memory, which the order then includes.
    pub follows_signals: bool,
    /// Whether the thread that runs has changed a polled word, and whether it has polled one.
    pub(super) signalled: bool,
    pub(super) polled: bool,
    /// The steps that following signals has cost.
    pub(super) toll: u64,

    /// Values that must be exact, since they decide where a thread goes or what it touches.
    pub(super) steering: Vec<bool>,
    /// For a load of a pointer from unwritten memory, the region that it points to.
    pub(super) pointees: Vec<Option<RegionId>>,
    /// Annotations that speak of other threads or earlier accesses, which one run cannot judge.
    pub(super) ghostly: Vec<bool>,
    pub(super) launch: Launch,
    pub(super) parameters: Vec<Vec<u8>>,
    pub(super) homes: Vec<BlockId>,
    pub(super) layout: Layout<'k>,
    /// The order among the blocks that run now, and the number of the first of them.
    pub(super) order: Order,
    pub(super) first_block: u64,
    next_block: u64,
    /// The first blocks of the clusters that have started, and of those that others have taken over.
    started: Vec<[u32; 3]>,
    pub(super) cancelled: Vec<[u32; 3]>,
    /// All memory.
    pub memory: Memory,
    /// The order of threads.
    pub schedule: Schedule,
    /// The most instructions that one block may execute.
    pub steps: u64,
    /// The one thread of a block that runs, as if all others had returned.
    pub alone: Option<[u32; 3]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    /// At a barrier or a warp operation, from which it will be released.
    Waiting(Value),
    /// At a signal, which it gives again in each round.
    Blocked(Value),
    Ended,
    Stuck,
}

pub(super) struct Thread {
    pub(super) id: ThreadId,
    pub(super) state: State,
    pub(super) block: BlockId,
    pub(super) position: usize,
    pub(super) registers: Vec<u64>,
    pub(super) iterations: Iterations,
    /// Its position in the order.
    pub(super) tid: usize,
    /// Where it last accessed memory that others see.
    pub(super) last_effect: Option<(BlockId, Iterations)>,
    /// The bytes that its latest transfer read.
    pub(super) carried: Option<(Cell, u32)>,
    /// Whether its turn is over. Threads take their signals in turn, as a warp's lanes nearly do.
    pub(super) pauses: bool,
    /// Whether it has made a fence since it last changed a polled word.
    pub(super) has_fenced: bool,
    /// The polls that it has made since then.
    pub(super) polls: SmallVec<[Value; 2]>,
}

type Iterations = SmallVec<[u64; 4]>;

impl<'k> Machine<'k> {
    /// Prepares a launch with the bytes of each parameter. Pointers are filled in.
    pub fn new(
        kernel: &'k Kernel,
        launch: Launch,
        mut parameters: Vec<Vec<u8>>,
        mut memory: Memory,
    ) -> Self {
        parameters.resize(kernel.parameters.len(), Vec::new());
        for (bytes, declared) in parameters.iter_mut().zip(&kernel.parameters) {
            bytes.resize(declared.bytes.min(1 << 16) as usize, 0);
        }
        let mut layout = Layout::new(kernel);
        memory.displaced.iter().for_each(|&(region, bytes)| layout.displace(region, bytes));
        let regions = || (0..).map(RegionId).zip(&kernel.regions);
        for (id, region) in regions() {
            if let Origin::Argument(index, at) = region.origin
                && let Some(slot) = parameters[index as usize].get_mut(at as usize..at as usize + 8)
            {
                slot.copy_from_slice(&layout.base(id).to_le_bytes());
            }
        }
        for (id, region) in regions() {
            if let Origin::Parameter(index) = region.origin {
                memory.preset(id, 0, &parameters[index as usize]);
            }
        }

        let (flow, steering, pointees) = (Flow::new(kernel), kernel.steering(), kernel.pointees());
        let (mut ghostly, mut haunted) = (vec![false; kernel.insts.len()], false);
        for value in kernel.values() {
            match kernel[value].op {
                Op::Ghost(ghost) => haunted |= ghost != Ghost::Enabled,
                Op::Assert(_) | Op::Assume(_) => {
                    ghostly[value.index()] = std::mem::take(&mut haunted)
                }
                _ => {}
            }
        }
        let (schedule, steps) = (Schedule::InOrder, u64::MAX);
        let polling = Polling::liberal(kernel, &flow);
        Machine {
            kernel,
            flow,
            follows_signals: polling.any() && kernel.has_fences(),
            polling,
            signalled: false,
            polled: false,
            toll: 0,
            steering,
            pointees,
            ghostly,
            launch,
            parameters,
            homes: kernel.homes(),
            layout,
            order: Order::new(kernel, 0, 0),
            first_block: 0,
            next_block: 1,
            started: Vec::new(),
            cancelled: Vec::new(),
            memory,
            schedule,
            steps,
            alone: None,
        }
    }

    /// Runs every block, and stops at the first that does not finish.
    pub fn run(&mut self, observer: &mut impl Observer) -> Outcome {
        let (grid, cluster) = (self.launch.grid, self.kernel.cluster_sizes());
        if self.kernel.has_grid_barrier() || self.polling.any() {
            return self.run_blocks(&coordinates(grid).collect::<Vec<_>>(), observer);
        }
        let firsts =
            coordinates(grid).filter(|block| (0..3).all(|axis| block[axis] % cluster[axis] == 0));
        let mut outcomes = firsts.map(|block| self.run_blocks(&[block], observer));
        outcomes.find(|&outcome| outcome != Outcome::Finished).unwrap_or(Outcome::Finished)
    }

    /// The threads of the clusters that hold some blocks.
    fn start(&self, blocks: &[[u32; 3]]) -> Option<Vec<Thread>> {
        let (cluster, mut all) = (self.kernel.cluster_sizes(), Vec::new());
        let each = self
            .launch
            .block
            .iter()
            .fold(self.kernel.insts.len() + 32, |n, &size| n.saturating_mul(size as usize));
        for block in blocks {
            if !all.contains(block) {
                let member = |offset: [u32; 3]| {
                    [0, 1, 2].map(|axis| block[axis] / cluster[axis] * cluster[axis] + offset[axis])
                };
                all.extend(coordinates(cluster).map(member));
            }
            (each.saturating_mul(all.len()) <= MOST_REGISTERS).then_some(())?;
        }
        let ids = all.into_iter().flat_map(|block| {
            coordinates(self.launch.block).map(move |thread| ThreadId { block, thread })
        });
        let start = |(tid, id)| Thread {
            id,
            tid,
            state: State::Ready,
            block: BlockId(0),
            position: 0,
            registers: Vec::new(),
            iterations: Iterations::new(),
            last_effect: None,
            carried: None,
            pauses: false,
            has_fenced: false,
            polls: SmallVec::new(),
        };
        Some(ids.enumerate().map(start).collect())
    }

    /// Runs some blocks side by side, each with the rest of its cluster.
    pub fn run_blocks(&mut self, blocks: &[[u32; 3]], observer: &mut impl Observer) -> Outcome {
        let Some(mut threads) = self.start(blocks) else { return Outcome::Unfinished };
        let firsts = || {
            threads.iter().filter(|thread| thread.id.thread == [0; 3]).map(|thread| thread.id.block)
        };
        if firsts().any(|block| self.cancelled.contains(&block)) {
            return Outcome::Finished;
        }
        self.started.extend(firsts());
        for thread in &mut threads {
            if self.alone.is_some_and(|alone| alone != thread.id.thread) {
                thread.state = State::Ended;
            }
        }
        let (count, size) = (threads.len(), self.launch.block.iter().product::<u32>() as usize);
        self.order = Order::new(self.kernel, size, count / size);
        (self.first_block, self.next_block) =
            (self.next_block, self.next_block + (count / size) as u64);
        observer.block();
        let mut order: Vec<usize> = (0..count).collect();
        if matches!(self.schedule, Schedule::Backwards) {
            order.reverse();
        } else if let Schedule::First(first) = &self.schedule
            && self.kernel.protocol().is_none()
        {
            order.sort_by_key(|&tid| {
                let place = first.iter().position(|&chosen| chosen == threads[tid].id.thread);
                (tid / size, place.unwrap_or(count))
            });
        }
        // Blocks that do not run are taken to come to a barrier of the grid, unless what they write matters.
        let whole_grid = self.launch.grid.iter().map(|&size| u128::from(size)).product::<u128>()
            <= (count / size) as u128
            || !self.kernel.has_grid_barrier()
            || !self.is_steered_by_global_writes();
        let mut left = self.steps.saturating_mul((count / size) as u64);
        let mut idle_rounds = 0;
        loop {
            // A slice of time, so that a thread which spins lets the others go on.
            let mut burst = (self.steps / 8).clamp(1, 1 << 16);
            match self.schedule {
                Schedule::Random(seed) => {
                    order.sort_by_cached_key(|&rank| mix(mix(seed ^ left) + rank as u64));
                    burst = 1 + mix(seed ^ left) % 16;
                }
                Schedule::Lockstep(size) => {
                    order = laggards(&threads, size as usize);
                    burst = 1;
                }
                Schedule::ToAndFro => order.reverse(),
                _ => {}
            }
            let (before, mut idle) = (left, true);
            for &tid in &order {
                let thread = &mut threads[tid];
                if let State::Blocked(at) = thread.state {
                    self.signal(thread, at, observer);
                    left -= u64::from(thread.state == State::Ready).min(left);
                }
                let running = thread.state == State::Ready;
                for _ in 0..burst.min(left) {
                    if std::mem::take(&mut thread.pauses) || thread.state != State::Ready {
                        break;
                    }
                    left -= 1;
                    if let Some(outcome) = self.step(thread, observer) {
                        return outcome;
                    }
                }
                let waits = std::mem::take(&mut self.polled) && thread.state == State::Ready;
                idle &= !std::mem::take(&mut self.signalled) && (waits || !running);
                left = left.saturating_sub(std::mem::take(&mut self.toll));
            }
            for (misuse, action, other) in std::mem::take(&mut self.order.breaches) {
                let other = other.map(|(tid, inst)| (threads[tid].id, Some(inst)));
                observer.fault(Fault::Misuse(misuse, (threads[action.0].id, action.1), other));
            }
            if left == 0 || observer.satisfied() || idle_rounds > MOST_IDLE_ROUNDS {
                return Outcome::Unfinished;
            }
            let mut released = false;
            for block in threads.chunks_mut(size) {
                block
                    .chunks_mut(WARP as usize)
                    .for_each(|warp| released |= self.release_warp(warp, observer));
                released |= self.release_block(block, false, observer);
            }
            let ready = threads.iter().any(|thread| thread.state == State::Ready);
            idle_rounds = if idle && ready && !released { idle_rounds + 1 } else { 0 };
            if released
                || ready
                || left < before
                || whole_grid && self.release_block(&mut threads, true, observer)
            {
                continue;
            } else if threads.iter().all(|thread| thread.state == State::Ended) {
                return Outcome::Finished;
            } else if threads.iter().all(|thread| thread.state != State::Stuck) {
                threads.chunks(size).for_each(|block| self.report_deadlock(block, observer));
            }
            return Outcome::Unfinished;
        }
    }

    /// Keeps the clusters of some blocks from being taken over, since they are to run later.
    pub fn reserve(&mut self, blocks: &[[u32; 3]]) {
        let cluster = self.kernel.cluster_sizes();
        let first =
            |block: &[u32; 3]| [0, 1, 2].map(|axis| block[axis] / cluster[axis] * cluster[axis]);
        self.started.extend(blocks.iter().map(first));
    }

    /// Takes over a cluster that has not started. That is done a few times, from the end of the grid.
    pub(super) fn cancel_cluster(&mut self) -> bool {
        let (grid, cluster) = (self.launch.grid, self.kernel.cluster_sizes());
        let counts = [0, 1, 2].map(|axis| grid[axis] / cluster[axis]);
        let mut firsts = coordinates(counts)
            .map(|at| [0, 1, 2].map(|axis| (counts[axis] - 1 - at[axis]) * cluster[axis]));
        let waiting =
            firsts.find(|block| !self.started.contains(block) && !self.cancelled.contains(block));
        let waiting = waiting.filter(|_| self.cancelled.len() < MOST_CANCELLED);
        self.cancelled.extend(waiting);
        waiting.is_some()
    }

    /// Whether threads take turns at each signal, and not only when they must wait.
    pub(super) fn interleaves(&self) -> bool {
        matches!(self.schedule, Schedule::ToAndFro | Schedule::Random(_) | Schedule::Lockstep(_))
    }

    fn is_steered_by_global_writes(&self) -> bool {
        let kernel = self.kernel;
        kernel
            .values()
            .filter(|&value| self.steering[value.index()] && kernel[value].op.writes())
            .any(|value| {
                kernel
                    .targets(value)
                    .iter()
                    .any(|&region| !matches!(kernel[region].space, Space::Shared | Space::Private))
            })
    }
}

/// In each warp, the ready threads that are furthest behind, and those that must retry a signal.
fn laggards(threads: &[Thread], size: usize) -> Vec<usize> {
    let progress =
        |thread: &Thread| (thread.state == State::Ready).then_some((thread.block, thread.position));
    let warps = threads.chunks(size).enumerate();
    warps
        .flat_map(|(number, warp)| {
            let least = warp.iter().filter_map(progress).min();
            (0..warp.len())
                .filter(move |&lane| {
                    matches!(warp[lane].state, State::Blocked(_))
                        || least.is_some() && progress(&warp[lane]) == least
                })
                .map(move |lane| number * size + lane)
        })
        .collect()
}
