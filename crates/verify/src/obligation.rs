//! All that must be proved of a kernel.
//!
//! The list is read off the instructions' [effects](Op::effects), before any engine has looked at
//! them. So whatever an engine overlooks stays open.

use kernel::*;
use smallvec::{SmallVec, smallvec};

use crate::options::Checks;

/// One claim about every run of a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obligation {
    /// The assumptions can hold and make no two arrays one, and the kernel does more than trap.
    Premises,
    /// An instruction has a known meaning wherever it is reached, and its pointer a known array.
    Modelled(Value),
    /// The threads of a block, or of the grid, come to a barrier together.
    Convergence(Value),
    /// The lanes that a warp operation names all take part in it.
    Lanes(Value),
    /// The lane that a shuffle reads is in its mask and in the block.
    SourceLane(Value),
    /// A step of an asynchronous protocol is used rightly, and no thread waits there for ever.
    Protocol(Value),
    /// An assertion is true.
    Assertion(Value),
    /// An access stays within an array.
    Bounds { access: Value, region: RegionId },
    /// Each execution of an instruction meets a condition.
    Safe(Safety, Value),
    /// A load through the read-only cache never follows a write to its bytes.
    Freshness { write: Value, read: Value, region: RegionId },
    /// Two threads that are so far apart never make these accesses to one byte at once.
    Race { accesses: [Value; 2], region: RegionId, distance: Distance },
}

impl Obligation {
    /// The instructions that it is about.
    pub fn insts(self) -> SmallVec<[Value; 2]> {
        use Obligation::*;
        match self {
            Premises => smallvec![],
            Modelled(inst)
            | Convergence(inst)
            | Lanes(inst)
            | SourceLane(inst)
            | Protocol(inst)
            | Assertion(inst)
            | Safe(_, inst)
            | Bounds { access: inst, .. } => smallvec![inst],
            Freshness { write, read, .. } => smallvec![write, read],
            Race { accesses, .. } => accesses.into(),
        }
    }
}

/// An obligation with its number. Only [`Obligations`] makes one.
#[derive(Clone, Copy)]
pub struct Entry {
    index: usize,
    obligation: Obligation,
}

impl Entry {
    pub fn index(self) -> usize {
        self.index
    }

    pub fn obligation(self) -> Obligation {
        self.obligation
    }
}

/// The accesses to an array that threads share. Their pairs are too many to store.
pub struct Array {
    pub region: RegionId,
    /// Those that write come first.
    accesses: Vec<Value>,
    writers: usize,
    distances: Vec<Distance>,
    /// The number of its first obligation.
    first: usize,
}

impl Array {
    fn count(&self) -> usize {
        let readers = self.accesses.len() - self.writers;
        (self.writers * (self.writers + 1) / 2 + self.writers * readers) * self.distances.len()
    }

    /// Each pair of accesses of which one writes, with its obligation for each distance.
    pub fn pairs(&self) -> impl Iterator<Item = ([Value; 2], SmallVec<[Entry; 3]>)> {
        let partners = move |(at, &b): (usize, &Value)| {
            let writers = &self.accesses[..self.writers.min(at + 1)];
            writers.iter().rev().map(move |&a| [a.min(b), a.max(b)])
        };
        self.accesses.iter().enumerate().flat_map(partners).enumerate().map(|(pair, accesses)| {
            let entry = |(index, &distance)| Entry {
                index,
                obligation: Obligation::Race { accesses, region: self.region, distance },
            };
            let numbers = self.first + pair * self.distances.len()..;
            (accesses, numbers.zip(&self.distances).map(entry).collect())
        })
    }
}

/// The obligations of one kernel.
pub struct Obligations {
    singles: Vec<Obligation>,
    pub arrays: Vec<Array>,
    count: usize,
}

impl Obligations {
    pub fn of(kernel: &Kernel, checks: Checks) -> Obligations {
        let mut singles = vec![Obligation::Premises];
        kernel.values().for_each(|inst| list_instruction(kernel, inst, checks, &mut singles));
        if checks.overflow {
            let indices = kernel.indices(&Flow::new(kernel)).into_keys();
            singles.extend(indices.map(|inst| Obligation::Safe(Safety::Overflow, inst)));
        }
        let regions = (0..kernel.regions.len() as u32).map(RegionId);
        let mut arrays: Vec<Array> =
            regions.filter_map(|id| list_array(kernel, id, checks)).collect();
        for &Array { region, ref accesses, writers, .. } in &arrays {
            let is_cached =
                |read: &&Value| kernel[**read].op.access().is_some_and(|how| !how.coherent);
            for &read in accesses[writers..].iter().filter(is_cached) {
                let writes = accesses[..writers].iter();
                singles.extend(writes.map(|&write| Obligation::Freshness { write, read, region }));
            }
        }
        let mut count = singles.len();
        for array in &mut arrays {
            (array.first, count) = (count, count + array.count());
        }
        Obligations { singles, arrays, count }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// All that are no [`Obligation::Race`].
    pub fn singles(&self) -> impl Iterator<Item = Entry> {
        self.singles.iter().enumerate().map(|(index, &obligation)| Entry { index, obligation })
    }

    pub fn all(&self) -> impl Iterator<Item = Entry> {
        self.singles().chain(self.arrays.iter().flat_map(Array::pairs).flat_map(|pair| pair.1))
    }
}

fn list_instruction(kernel: &Kernel, inst: Value, checks: Checks, list: &mut Vec<Obligation>) {
    let op = kernel[inst].op;
    let Effects { access, party, .. } = op.effects();
    list.push(Obligation::Modelled(inst));
    // Races are proved within barrier intervals, which mean nothing if barriers are misused.
    let synchronisation = checks.barriers || checks.shared || checks.global;
    let met = match party {
        Some(Party::Block | Party::Grid) => Some(Obligation::Convergence(inst)),
        Some(Party::Lanes) => Some(Obligation::Lanes(inst)),
        Some(Party::Arrivals | Party::AsynchronousWork) => Some(Obligation::Protocol(inst)),
        Some(Party::EarlierKernels) => None,
        None => (op == Op::Remote || op.described_space().is_some())
            .then_some(Obligation::Protocol(inst)),
    };
    list.extend(met.filter(|_| synchronisation));
    if op == Op::Shuffle(AbsentSource::Forbidden) && checks.barriers {
        list.push(Obligation::SourceLane(inst));
    }
    let is_claimed = match op {
        Op::Assert(Claim::Candidate) => false,
        Op::Assert(Claim::Defined { .. } | Claim::CopiesAwaited) => checks.barriers,
        op => matches!(op, Op::Assert(_)) && checks.assertions,
    };
    list.extend(is_claimed.then_some(Obligation::Assertion(inst)));
    if access.is_some() && !op.is_ghost_access() && checks.bounds {
        let bounded = kernel.targets(inst).iter().filter(|&&region| {
            kernel[region].extent().is_some() || kernel.allocation(inst, region).is_some()
        });
        list.extend(bounded.map(|&region| Obligation::Bounds { access: inst, region }));
    }
    let reads_scratch = || kernel.is_unset_variable(inst) || !kernel.scratch_read(inst).is_empty();
    let conditions = [
        (Safety::Alignment, checks.alignment && kernel.alignment(inst).is_some()),
        (Safety::Division, checks.division && kernel.divisor(inst).is_some()),
        (Safety::Member, checks.bounds && kernel.member(inst).is_some()),
        (Safety::Initialisation, checks.unwritten && reads_scratch()),
    ];
    let conditions = conditions.into_iter().filter(|condition| condition.1);
    list.extend(conditions.map(|condition| Obligation::Safe(condition.0, inst)));
}

fn list_array(kernel: &Kernel, region: RegionId, checks: Checks) -> Option<Array> {
    let (space, has_clusters) = (kernel[region].space, kernel.cluster_sizes() != [1; 3]);
    let wanted = match space {
        Space::Shared | Space::Tensor if checks.shared => {
            [true, has_clusters && kernel.reaches_other_blocks(), false]
        }
        Space::Global if checks.global => {
            [true, has_clusters && checks.between_blocks, checks.between_blocks]
        }
        _ => return None,
    };
    let reaches = |&inst: &Value| match kernel[inst].op.effects() {
        // A ghost's load must not race with a write, and its store is not made.
        Effects { access: Some(access), writes, .. } => {
            !(writes && access.strength == Strength::Ghost)
                && kernel.targets(inst).contains(&region)
        }
        // A descriptor may name any shared array.
        _ => kernel[inst].op.described_space() == Some(space),
    };
    let (mut accesses, readers): (Vec<Value>, Vec<Value>) =
        kernel.values().filter(reaches).partition(|&inst| kernel[inst].op.writes());
    let writers = Some(accesses.len()).filter(|&writers| writers > 0)?;
    accesses.extend(readers);
    let distances = [Distance::Block, Distance::Cluster, Distance::Grid].into_iter().zip(wanted);
    let distances = distances.filter_map(|(distance, wanted)| wanted.then_some(distance)).collect();
    Some(Array { region, accesses, writers, distances, first: 0 })
}
