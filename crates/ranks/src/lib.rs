//! MPI as an [`explore::Team`]. It is a crate of its own so that the default build needs no MPI.

use std::time::{Duration, Instant};

use explore::{Error, Team};
use mpi::datatype::{Partition, PartitionMut};
use mpi::environment::Universe;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives};
use mpi::{Count, Threading};

/// How long a rank that has stopped by itself waits to see whether the others have too.
const GRACE: Duration = Duration::from_secs(3);

/// All the ranks that `mpirun` started.
pub struct World {
    all: SimpleCommunicator,
    /// For leaving, so that it cannot be mistaken for a step of the search.
    farewell: SimpleCommunicator,
    local_place: (usize, usize),
    /// Last, since dropping it ends MPI.
    _universe: Universe,
}

impl World {
    /// Starts MPI. Only the calling thread may use the result.
    pub fn join() -> Result<World, Error> {
        let started = mpi::initialize_with_threading(Threading::Funneled);
        let (universe, _) =
            started.ok_or_else(|| Error::Usage("MPI has been started already".into()))?;
        let all = universe.world();
        let local = all.split_shared(all.rank());
        let local_place = (local.rank() as usize, local.size() as usize);
        Ok(World { farewell: all.duplicate(), all, local_place, _universe: universe })
    }

    /// Ends MPI. Unless all ranks are known to be leaving, the others may be waiting for this one,
    /// and then the whole job is aborted with `status`.
    pub fn leave(self, status: u8, all_are_leaving: bool) {
        let (mut request, started) = (self.farewell.immediate_barrier(), Instant::now());
        while let Err(pending) = request.test() {
            if !all_are_leaving && started.elapsed() > GRACE {
                self.all.abort(status.into());
            }
            request = pending;
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

/// Where each message starts, and last their total.
fn offsets(lengths: &[Count]) -> Vec<Count> {
    let ends = lengths.iter().scan(0, |end, &length| {
        *end += length;
        Some(*end)
    });
    [0].into_iter().chain(ends).collect()
}

impl Team for World {
    fn rank(&self) -> usize {
        self.all.rank() as usize
    }

    fn size(&self) -> usize {
        self.all.size() as usize
    }

    fn local_place(&self) -> (usize, usize) {
        self.local_place
    }

    /// MPI counts in 31 bits, so long messages go in several rounds.
    fn exchange(&self, messages: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
        let (ranks, piece) = (self.size(), Count::MAX as usize / self.size());
        let longest = messages.iter().map(Vec::len).max().unwrap_or(0) as u64;
        let rounds = self.gather(&[longest]).into_iter().max().unwrap_or(0).div_ceil(piece as u64);
        let mut received = vec![Vec::new(); ranks];
        for round in 0..rounds as usize {
            let parts: Vec<&[u8]> = messages
                .iter()
                .map(|message| message.chunks(piece).nth(round).unwrap_or_default())
                .collect();
            let sent_lengths: Vec<Count> = parts.iter().map(|part| part.len() as Count).collect();
            let mut lengths = vec![0; ranks];
            self.all.all_to_all_into(&sent_lengths, &mut lengths);
            let (sent_starts, starts) = (offsets(&sent_lengths), offsets(&lengths));
            // Neither may be empty: an empty vector's address is 1, which Open MPI reads as "in place".
            let sent = [&parts[..], &[&[0]]].concat().concat();
            let mut bytes = vec![0u8; starts[ranks] as usize + 1];
            self.all.all_to_all_varcount_into(
                &Partition::new(&sent, sent_lengths, &sent_starts[..ranks]),
                &mut PartitionMut::new(&mut bytes, lengths, &starts[..ranks]),
            );
            for (message, ends) in received.iter_mut().zip(starts.windows(2)) {
                message.extend_from_slice(&bytes[ends[0] as usize..ends[1] as usize]);
            }
        }
        received
    }

    fn gather(&self, values: &[u64]) -> Vec<u64> {
        let mut all = vec![0; values.len() * self.size()];
        self.all.all_gather_into(values, &mut all);
        all
    }
}
