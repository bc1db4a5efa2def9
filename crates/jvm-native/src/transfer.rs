//! Moving Java arrays at the speed of the bus.
//!
//! The card can copy only from pinned memory that fast, and one core cannot fill that fast. So
//! several threads each take pieces, and copy one piece on the host while the card moves another.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::{ptr, slice};

use gpu::{Device, Pinned, Stream};
use rayon::prelude::*;

use crate::Result;
use crate::card::Buffers;
use crate::changes::Marks;
use crate::machine::Span;

/// Large pieces cost the driver least; small ones let a short copy use every thread.
const SMALLEST_PIECE: usize = 512 << 10;
const LARGEST_PIECE: usize = 4 << 20;
const MOST_THREADS: usize = 16;

/// What is done with a span.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Send,
    Fetch,
    FetchMarked(Marks<'a>),
    Compare,
}

pub type Work<'a> = (Span, Action<'a>);

/// Room for one piece.
struct Slot {
    memory: Pinned,
    stream: Stream,
}

#[derive(Default)]
pub struct Pipeline {
    lanes: Vec<[Slot; 2]>,
    slot_bytes: usize,
}

impl Pipeline {
    /// Says whether all that was compared is equal.
    ///
    /// # Safety
    /// The host's side of each span must be valid.
    pub unsafe fn run(
        &mut self,
        device: &Device,
        buffers: &Buffers,
        work: Vec<Work<'_>>,
    ) -> Result<bool> {
        let total: usize = work.iter().map(|(span, _)| span.bytes).sum();
        let most = MOST_THREADS.min(rayon::current_num_threads());
        let threads = total.div_ceil(2 * SMALLEST_PIECE).clamp(1, most);
        let size = (total / threads / 4).next_power_of_two().clamp(SMALLEST_PIECE, LARGEST_PIECE);
        let pieces: Vec<_> = work.into_iter().flat_map(|work| pieces(work, size)).collect();
        if size > self.slot_bytes {
            *self = Pipeline { lanes: Vec::new(), slot_bytes: size };
        }
        let slot_bytes = self.slot_bytes;
        let slot = || -> Result<Slot> {
            Ok(Slot { memory: device.pin(slot_bytes)?, stream: device.stream()? })
        };
        while self.lanes.len() < threads {
            self.lanes.push([slot()?, slot()?]);
        }
        let next = AtomicUsize::new(0);
        let work = |slots: &mut [Slot; 2]| -> Result<bool> {
            let (mut moving, mut equal): ([Option<Work<'_>>; 2], _) = ([None; 2], true);
            for turn in [0, 1].into_iter().cycle() {
                // SAFETY: the caller vouches for the spans, and each piece goes to one thread.
                unsafe {
                    equal &= moving[turn].map_or(Ok(true), |piece| slots[turn].finish(piece))?;
                    moving[turn] = pieces.get(next.fetch_add(1, Ordering::Relaxed)).copied();
                    match moving[turn] {
                        Some(piece) => slots[turn].start(buffers, piece)?,
                        None if moving[1 - turn].is_none() => break,
                        None => {}
                    }
                }
            }
            Ok(equal)
        };
        match &mut self.lanes[..threads] {
            [only] => work(only),
            lanes => {
                lanes.par_iter_mut().with_max_len(1).map(work).try_reduce(|| true, |a, b| Ok(a & b))
            }
        }
    }
}

/// Leaves out the pieces in which nothing is marked.
fn pieces((span, action): Work<'_>, size: usize) -> impl Iterator<Item = Work<'_>> {
    (0..span.bytes).step_by(size).filter_map(move |at| {
        let bytes = size.min(span.bytes - at);
        let action = match action {
            Action::FetchMarked(marks) => {
                Action::FetchMarked(Some(marks.part(at, bytes)).filter(|marks| marks.any())?)
            }
            whole => whole,
        };
        Some((Span { device: span.device + at as u64, host: span.host + at, bytes }, action))
    })
}

impl Slot {
    unsafe fn start(&self, buffers: &Buffers, (piece, action): Work<'_>) -> Result<()> {
        let ((buffer, offset), staging) = (buffers.find(piece.device), self.memory.start());
        // SAFETY: a piece fits the slot, which is not touched again before `finish`.
        unsafe {
            let Action::Send = action else {
                return Ok(self.stream.read(buffer, offset, staging, piece.bytes)?);
            };
            ptr::copy_nonoverlapping(piece.host as *const u8, staging, piece.bytes);
            Ok(self.stream.write(buffer, offset, staging, piece.bytes)?)
        }
    }

    /// Returns false if a comparison has found a difference.
    unsafe fn finish(&self, (piece, action): Work<'_>) -> Result<bool> {
        self.stream.wait()?;
        let (staging, host) = (self.memory.start(), piece.host as *mut u8);
        // SAFETY: the card is done with the slot, and the caller vouches for the piece.
        unsafe {
            match action {
                Action::Send => {}
                Action::Fetch => ptr::copy_nonoverlapping(staging, host, piece.bytes),
                Action::FetchMarked(marks) => marks.store(staging, host),
                Action::Compare => {
                    let [ours, theirs] =
                        [staging, host].map(|at| slice::from_raw_parts(at, piece.bytes));
                    return Ok(ours == theirs);
                }
            }
        }
        Ok(true)
    }
}
