//! Moving Java arrays at the speed of the bus.
//!
//! The card can copy only from pinned memory that fast, and one core cannot fill that fast. So
//! several threads each take pieces, and copy one piece on the host while the card moves another.

use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpu::{Device, Pinned, Stream};
use rayon::prelude::*;

use crate::Result;
use crate::card::Buffers;
use crate::machine::{Direction, Span};

/// Large pieces cost the driver least; small ones let a short copy use every thread.
const SMALLEST_PIECE: usize = 512 << 10;
const LARGEST_PIECE: usize = 4 << 20;
const MOST_THREADS: usize = 16;

/// Room for one piece, and the piece that the card is moving in or out of it.
struct Slot {
    memory: Pinned,
    stream: Stream,
    moving: Option<Span>,
}

#[derive(Default)]
pub struct Pipeline {
    lanes: Vec<[Slot; 2]>,
    slot_bytes: usize,
}

impl Pipeline {
    /// # Safety
    /// The host's side of each span must be valid, and left alone meanwhile.
    pub unsafe fn copy(
        &mut self,
        device: &Device,
        buffers: &Buffers,
        spans: &[Span],
        direction: Direction,
    ) -> Result<()> {
        let total: usize = spans.iter().map(|span| span.bytes).sum();
        let most = MOST_THREADS.min(rayon::current_num_threads());
        let threads = total.div_ceil(2 * SMALLEST_PIECE).clamp(1, most);
        let size = (total / threads / 4).next_power_of_two().clamp(SMALLEST_PIECE, LARGEST_PIECE);
        let pieces: Vec<Span> = spans.iter().flat_map(|&span| pieces(span, size)).collect();
        if size > self.slot_bytes {
            *self = Pipeline { lanes: Vec::new(), slot_bytes: size };
        }
        let slot_bytes = self.slot_bytes;
        let slot = || -> Result<Slot> {
            Ok(Slot { memory: device.pin(slot_bytes)?, stream: device.stream()?, moving: None })
        };
        while self.lanes.len() < threads {
            self.lanes.push([slot()?, slot()?]);
        }
        let next = AtomicUsize::new(0);
        let work = |slots: &mut [Slot; 2]| -> Result<()> {
            slots.iter_mut().for_each(|slot| slot.moving = None);
            while let Some(&piece) = pieces.get(next.fetch_add(1, Ordering::Relaxed)) {
                // SAFETY: the caller vouches for the spans, and each piece goes to one thread.
                unsafe {
                    slots[0]
                        .finish(direction)
                        .and_then(|()| slots[0].start(buffers, piece, direction))
                }?;
                slots.swap(0, 1);
            }
            // SAFETY: as above.
            slots.iter_mut().try_for_each(|slot| unsafe { slot.finish(direction) })
        };
        match &mut self.lanes[..threads] {
            [only] => work(only),
            lanes => lanes.par_iter_mut().with_max_len(1).try_for_each(work),
        }
    }
}

fn pieces(span: Span, size: usize) -> impl Iterator<Item = Span> {
    (0..span.bytes).step_by(size).map(move |at| Span {
        device: span.device + at as u64,
        host: span.host + at,
        bytes: size.min(span.bytes - at),
    })
}

impl Slot {
    unsafe fn start(&mut self, buffers: &Buffers, piece: Span, direction: Direction) -> Result<()> {
        let ((buffer, offset), staging) = (buffers.find(piece.device), self.memory.start());
        self.moving = Some(piece);
        // SAFETY: a piece fits the slot, which is not touched again before `finish`.
        unsafe {
            if direction == Direction::ToHost {
                return Ok(self.stream.read(buffer, offset, staging, piece.bytes)?);
            }
            ptr::copy_nonoverlapping(piece.host as *const u8, staging, piece.bytes);
            Ok(self.stream.write(buffer, offset, staging, piece.bytes)?)
        }
    }

    unsafe fn finish(&mut self, direction: Direction) -> Result<()> {
        let Some(piece) = self.moving.take() else { return Ok(()) };
        self.stream.wait()?;
        if direction == Direction::ToHost {
            // SAFETY: the card has filled the slot, and the caller vouches for the piece.
            unsafe {
                ptr::copy_nonoverlapping(self.memory.start(), piece.host as *mut u8, piece.bytes)
            };
        }
        Ok(())
    }
}
