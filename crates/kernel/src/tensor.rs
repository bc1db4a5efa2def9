//! Tensor memory, and what each `tcgen05` instruction accesses there and in shared memory.
//!
//! A block has 128 lanes of 512 columns. No instruction takes less than 16 lanes of a column, so the
//! region has one byte for each 16 lanes and each column.

use std::ops::Range;

use crate::{Origin, Queue, Region, Space, Tile, WARP};

/// The columns of tensor memory.
pub const TENSOR_COLUMNS: u32 = 512;

/// The lanes that one byte of the region stands for.
const BAND: u32 = 16;
const BANDS: u32 = 128 / BAND;
const ALL_BANDS: u8 = u8::MAX;

/// The region that stands for tensor memory.
pub(crate) fn region() -> Region {
    Region {
        name: "tensor memory".to_owned(),
        space: Space::Tensor,
        origin: Origin::Symbol("%tensor_memory".to_owned()),
        bytes: Some((BANDS * TENSOR_COLUMNS).into()),
        alignment: 1,
        ty: Default::default(),
        initial: None,
    }
}

/// The `tcgen05` instructions that access memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum TensorOperation {
    Allocate,
    Free,
    Load,
    Store,
    Copy,
    Shift,
    Product(ProductKind),
}

/// What the opcode of a `tcgen05.mma` says of its shape. Its instruction descriptor has the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ProductKind {
    /// The bytes of an element of its operands. A narrower one counts as 1.
    pub element: u8,
    /// `.sp`.
    pub sparse: bool,
    /// `.ws`.
    pub stationary: bool,
}

/// An operand that an instruction accesses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TensorOperand {
    /// So many lanes of the warp's own 32, and so many columns.
    Fragment(u8, u16),
    /// All lanes of as many columns as the shape says.
    Columns,
    /// The matrix in shared memory that a copy reads.
    Source(Tile),
    /// A product's D.
    Accumulator,
    /// Its A, in tensor memory.
    Left,
    /// Its A, in shared memory.
    SharedLeft,
    /// Its B, which is in shared memory.
    Right,
    /// The scale factors of A.
    LeftScales,
    /// Those of B.
    RightScales,
    /// The pattern of a sparse A.
    Pattern,
}

/// One operand's part in a `tcgen05` instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorAccess {
    /// The instruction.
    pub operation: TensorOperation,
    /// The operand.
    pub operand: TensorOperand,
    /// `.cta_group::2`.
    pub paired: bool,
}

/// A rectangle of tensor memory.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cells {
    /// A bit for each 16 lanes.
    pub bands: u8,
    /// The first column, and how many there are.
    pub columns: (u32, u32),
}

impl Cells {
    fn range(&self) -> Range<u32> {
        self.columns.0..self.columns.0 + self.columns.1
    }

    /// Whether two rectangles have a cell in common.
    pub fn overlaps(&self, other: &Cells) -> bool {
        let (own, theirs) = (self.range(), other.range());
        self.bands & other.bands != 0 && own.start < theirs.end && theirs.start < own.end
    }

    /// The offset and the length of each run of bytes that stands for it.
    pub fn runs(&self) -> impl Iterator<Item = (i64, u32)> {
        let (first, count) = self.columns;
        let bands = (0..BANDS).filter(|band| self.bands >> band & 1 == 1);
        bands.map(move |band| (i64::from(band * TENSOR_COLUMNS + first), count))
    }
}

/// The first lane and the column of a byte of the region.
pub(crate) fn describe_cell(offset: i64) -> String {
    let columns = i64::from(TENSOR_COLUMNS);
    format!("lane {}, column {}", offset / columns * i64::from(BAND), offset % columns)
}

/// The lane that an address names. Its two top bits may select a byte of a scale factor's word.
fn lane_of(address: u64) -> u32 {
    (address >> 16) as u32 & 0x3fff
}

/// A product's shape within one block.
struct Shape {
    rows: u32,
    /// N, and the rows of B that the block holds.
    width: u32,
    right_rows: u32,
    /// The columns of the accumulator, and whether it takes only half of each warp's lanes.
    columns: u32,
    is_half: bool,
}

impl TensorAccess {
    /// The memory that it accesses.
    pub fn space(self) -> Space {
        use TensorOperand::*;
        match self.operand {
            Source(_) | SharedLeft | Right => Space::Shared,
            Fragment(..) | Columns | Accumulator | Left | LeftScales | RightScales | Pattern => {
                Space::Tensor
            }
        }
    }

    /// Whether it writes.
    pub fn writes(self) -> bool {
        match self.operand {
            TensorOperand::Fragment(..) => self.operation == TensorOperation::Store,
            operand => matches!(operand, TensorOperand::Columns | TensorOperand::Accumulator),
        }
    }

    /// What ends it, if it runs beside its thread.
    pub fn queue(self) -> Option<Queue> {
        use TensorOperation::*;
        match self.operation {
            Allocate | Free => None,
            Load => Some(Queue::TensorLoad),
            Store => Some(Queue::TensorStore),
            Copy | Shift | Product(_) => Some(Queue::Tensor),
        }
    }

    /// Whether it is made in both blocks of a pair. Each block allocates and frees for itself.
    pub fn spans_pair(self) -> bool {
        self.paired && self.queue() == Some(Queue::Tensor)
    }

    /// Whether a thread of this rank in its block makes it. A warp's first lane stands for the warp.
    pub fn is_made_by(self, thread: usize) -> bool {
        !matches!(self.operand, TensorOperand::Fragment(..)) || thread.is_multiple_of(WARP as usize)
    }

    /// Whether a load or a store names lanes of another warp. The card ignores the warp's part of an
    /// address, and programs rely on that by leaving it 0.
    pub fn names_foreign_lanes(self, address: u64, thread: usize) -> bool {
        matches!(self.operand, TensorOperand::Fragment(..))
            && ![0, quarter(thread)].contains(&(lane_of(address) / WARP))
    }

    fn shape(self, descriptor: u64) -> Option<Shape> {
        let TensorOperation::Product(kind) = self.operation else { return None };
        let blocks = 1 + u32::from(self.paired);
        let (height, width) =
            ((descriptor as u32 >> 24 & 31) << 4, (descriptor as u32 >> 17 & 63) << 3);
        // The top bits ask for a shifted B, or for a longer K.
        (descriptor >> 30 == 0 && (8..=256).contains(&width)).then_some(())?;
        let rows = height / blocks;
        let is_folded = kind.stationary || self.paired && !kind.sparse;
        let (columns, is_half) = match rows {
            128 => (width, false),
            32 | 64 if is_folded => (width * rows / 128, false),
            64 => (width, true),
            _ => return None,
        };
        Some(Shape { rows, width, right_rows: width / blocks, columns, is_half })
    }

    /// The matrix that it reads from shared memory, given a product's instruction descriptor.
    pub fn tile(self, descriptor: u64) -> Option<Tile> {
        let TensorOperation::Product(ProductKind { element, sparse, .. }) = self.operation else {
            return if let TensorOperand::Source(tile) = self.operand { Some(tile) } else { None };
        };
        let shape = self.shape(descriptor)?;
        let (rows, depth, bit) = match self.operand {
            TensorOperand::Right => (shape.right_rows, if sparse { 4 } else { 2 }, 16),
            _ => (shape.rows, 2, 15),
        };
        Some(Tile { rows: rows as u16, depth, transposed: descriptor >> bit & 1 == 1, element })
    }

    /// The tensor memory that it accesses for a thread of some rank in its block.
    pub fn cells(self, [address, shape]: [u64; 2], thread: usize) -> Option<Cells> {
        let (lane, column) = (lane_of(address), address as u32 & 0xffff);
        let upper = lane / BAND % 2;
        let (bands, columns) = match self.operand {
            TensorOperand::Fragment(lanes, count) => {
                let own = if u32::from(lanes) == WARP { 0b11 } else { 1 << upper };
                (own << (2 * quarter(thread)), (column, count.into()))
            }
            TensorOperand::Columns => (ALL_BANDS, (column, u32::try_from(shape).ok()? & 0xffff)),
            operand => {
                let shape = self.shape(shape)?;
                let rows = if shape.is_half { 0b0101_0101 << upper } else { ALL_BANDS };
                match operand {
                    TensorOperand::Accumulator => (rows, (column, shape.columns)),
                    TensorOperand::Left => (rows, (column, 8)),
                    TensorOperand::Pattern => (rows, (column & !1, 2)),
                    // Each warp's lanes hold all factors, 32 to a column.
                    TensorOperand::LeftScales => (ALL_BANDS, (column, shape.rows / WARP)),
                    _ => (ALL_BANDS, (column, shape.columns.min(shape.width).div_ceil(WARP))),
                }
            }
        };
        Some(Cells { bands, columns })
    }
}

/// Which 32 lanes a thread's warp may load and store.
fn quarter(thread: usize) -> u32 {
    thread as u32 / WARP % 4
}
