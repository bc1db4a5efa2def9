//! The CPU engine: compiled successors on all cores, with probes made in prefetched batches.

mod memory;
mod outbox;
mod tables;
mod worker;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use rayon::{ThreadPool, ThreadPoolBuilder};

pub use memory::{HostBuffer, available_bytes, copy_in_parallel};
pub use tables::prefetch;

use crate::Error;
use crate::code::Native;
use crate::engine::{Buffer, Control, Engine, Job, Node, Tuning};
use crate::staging::Staging;
use worker::{BATCH, Shared, Worker};

/// Less work than this is done before other threads could wake.
const PARALLEL_FROM: u64 = 768;

/// A worker is made by its own thread, so that the memory which it writes shares no cache line with another's.
#[derive(Default)]
#[repr(align(128))]
struct Slot(Mutex<Option<Worker>>);

pub struct CpuEngine {
    code: Arc<Native>,
    workers: Vec<Slot>,
    /// Started by the first job that is worth it.
    pool: OnceLock<Option<ThreadPool>>,
}

impl CpuEngine {
    pub fn new(code: Arc<Native>, threads: usize) -> CpuEngine {
        let workers = (0..threads).map(|_| Slot::default()).collect();
        CpuEngine { code, workers, pool: OnceLock::new() }
    }
}

impl Engine for CpuEngine {
    fn tuning(&self) -> Tuning {
        let threads = self.workers.len() as u64;
        Tuning {
            is_host: true,
            slice: threads << 17,
            overshoot: threads * BATCH as u64,
            first_table_bytes: 1 << 17,
            second_table_bytes: 1 << 19,
            first_node_entries: 1 << 13,
            growth: 2,
            load: 72,
        }
    }

    fn allocate(&self, bytes: u64) -> Result<Box<dyn Buffer>, Error> {
        Ok(Box::new(HostBuffer::new(bytes)?))
    }

    fn staging(&self) -> Staging {
        Staging::default()
    }

    fn notes(&self) -> Result<Vec<u64>, Error> {
        let program = self.code.program();
        let mut all = vec![0; program.set_words + program.measures];
        for slot in &self.workers {
            let worker = slot.0.lock().expect("a worker has panicked");
            worker.iter().for_each(|it| {
                crate::notes::merge(&mut all, &it.scratch.notes(), program.set_words)
            });
        }
        Ok(all)
    }

    unsafe fn run(
        &mut self,
        job: &Job,
        nodes: &[Node],
        control: &mut Control,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<(), Error> {
        let task = job.task();
        let items =
            if task.consumes_queue() { control.remaining.min(job.slice) } else { job.count };
        let threads = if items < PARALLEL_FROM { 1 } else { self.workers.len() };
        // SAFETY: the caller vouches for the job's memory, which outlives this call.
        let shared = unsafe { Shared::new(&self.code, job, nodes, control, items, threads) };
        let work = |thread: usize| {
            let mut worker = self.workers[thread].0.lock().expect("a worker has panicked");
            worker.get_or_insert_with(|| Worker::new(&self.code)).work(&shared)
        };
        let start = || ThreadPoolBuilder::new().num_threads(threads - 1).build().ok();
        match (threads > 1).then(|| self.pool.get_or_init(start).as_ref()).flatten() {
            Some(pool) => pool.in_place_scope(|scope| {
                scope.spawn_broadcast(|_, thread| work(thread.index() + 1));
                meanwhile();
                work(0);
            }),
            None => {
                meanwhile();
                work(0);
            }
        }
        control.next = shared.next.0.load(Relaxed);
        control.halt = shared.halt.load(Relaxed);
        control.witness = shared.witness.load(Relaxed);
        if control.halt == 0 && task.consumes_queue() {
            control.head = (control.head + items) % job.queue_capacity;
            control.remaining -= items;
            control.transitions += shared.transitions.load(Relaxed);
        }
        Ok(())
    }
}
