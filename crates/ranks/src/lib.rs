//! MPI as an [`explore::Team`]. It is a crate of its own so that the default build needs no MPI.

use std::time::{Duration, Instant};

use explore::{Error, Team};

use mpi::environment::Universe;
use mpi::request::WaitGuard;
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};
use mpi::{Rank, Threading};

/// How long a rank that has stopped by itself waits to see whether the others have too.
const GRACE: Duration = Duration::from_secs(3);

/// MPI counts in 31 bits, so a longer message goes in pieces.
const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// What a Rust program exits with after a panic.
const PANIC_STATUS: i32 = 101;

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
        let (universe, threading) =
            started.ok_or_else(|| Error::Usage("MPI has been started already".into()))?;
        // MPI may grant less than was asked, and then forbids even threads that never call it.
        if threading < Threading::Funneled {
            return Err(Error::Usage(
                "this MPI library was built without support for threads".into(),
            ));
        }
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

impl Drop for World {
    /// Ending MPI waits for all ranks, which would wait for ever for one that has panicked.
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.all.abort(PANIC_STATUS);
        }
    }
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

    fn exchange(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]) {
        mpi::request::scope(|scope| {
            let mut waiting = Vec::new();
            for (rank, (message, place)) in outgoing.iter().zip(incoming).enumerate() {
                let peer = self.all.process_at_rank(rank as Rank);
                for piece in place.chunks_mut(MAX_MESSAGE_BYTES) {
                    waiting.push(WaitGuard::from(peer.immediate_receive_into(scope, piece)));
                }
                for piece in message.chunks(MAX_MESSAGE_BYTES) {
                    waiting.push(WaitGuard::from(peer.immediate_send(scope, piece)));
                }
            }
        });
    }

    fn gather(&self, values: &[u64]) -> Vec<u64> {
        let mut all = vec![0; values.len() * self.size()];
        self.all.all_gather_into(values, &mut all);
        all
    }
}
