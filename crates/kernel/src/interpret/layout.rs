//! Where each region lies in the one range of addresses.

use crate::*;

const STACK: u64 = 1 << 47;
/// A packed shared address has the rank of its block, plus 1, from this bit on.
const RANK_SHIFT: u32 = 24;
/// A `wgmma` descriptor holds this many bits of an address.
const DESCRIPTOR_BITS: u32 = 18;

/// The addresses of a kernel's regions. Shared ones fit in 32 bits.
#[derive(Clone)]
pub struct Layout<'k> {
    kernel: &'k Kernel,
    bases: Vec<u64>,
    /// Whether shared arrays lie side by side as on a card, because the kernel takes addresses
    /// apart. Otherwise they are far apart, so that a stray index is not taken for a neighbour's.
    packed: bool,
}

/// A byte of a region.
#[derive(Clone, Copy)]
pub struct Spot {
    /// The region.
    pub region: RegionId,
    /// The rank within the cluster of the block whose copy is meant, unless that is the thread's own.
    pub rank: Option<usize>,
    /// The offset.
    pub offset: i64,
}

impl<'k> Layout<'k> {
    /// Packed shared arrays start at multiples of this.
    pub const ALIGNMENT: u64 = 1024;

    /// Lays out a kernel's regions.
    pub fn new(kernel: &'k Kernel) -> Layout<'k> {
        let packed = kernel
            .insts
            .iter()
            .any(|inst| inst.op == Op::Remote || inst.op.described_space().is_some());
        let mut end = Self::ALIGNMENT;
        let base = |(number, region): (u64, &Region)| match (&region.origin, region.space) {
            (Origin::Stack(offset), _) => STACK + offset,
            (_, Space::Shared) if packed => region.bytes.map_or(0, |bytes| {
                let next = end + bytes.clamp(1, 1 << 20).next_multiple_of(Self::ALIGNMENT);
                std::mem::replace(&mut end, next)
            }),
            (_, Space::Shared) => number << 22,
            _ => number << 48,
        };
        let mut bases: Vec<u64> = (1..).zip(&kernel.regions).map(base).collect();
        // The array whose size the launch gives comes last.
        bases.iter_mut().filter(|base| **base == 0).for_each(|base| *base = end);
        Layout { kernel, bases, packed }
    }

    /// Moves a region as far as matters to alignment.
    pub(super) fn displace(&mut self, region: RegionId, bytes: i64) {
        self.bases[region.index()] += bytes as u64 % Self::ALIGNMENT;
    }

    /// The address of a region.
    pub fn base(&self, region: RegionId) -> u64 {
        self.bases[region.index()]
    }

    /// The address of the same byte in another block of the cluster.
    pub fn remote(address: u64, rank: u64) -> u64 {
        address & mask(RANK_SHIFT as u8) | (rank.min(63) + 1) << RANK_SHIFT
    }

    /// Computes the rank that an address holds, or else `own`.
    pub(crate) fn rank_of(b: &mut Builder, address: Value, own: Value) -> Value {
        let address = b.resize(address, 32, Sign::Unsigned);
        let field = b.with(Binary::Shr(Sign::Unsigned), address, RANK_SHIFT.into());
        let (is_own, rank) = (b.equals(field, 0), b.with(Binary::Sub, field, 1));
        b.select(is_own, own, rank)
    }

    /// An address without the rank that it may hold, and that rank.
    pub fn split(&self, address: u64) -> (u64, Option<usize>) {
        match address >> RANK_SHIFT {
            rank @ 1..=64 if self.packed => {
                (address & mask(RANK_SHIFT as u8), Some(rank as usize - 1))
            }
            _ => (address, None),
        }
    }

    /// Whether some bytes are within their region, if its size is known.
    pub fn inside(&self, spot: Spot, bytes: u32) -> Option<bool> {
        let extent = self.kernel[spot.region].extent()?;
        Some((0..=extent as i64 - i64::from(bytes)).contains(&spot.offset))
    }

    /// What an access means by an address. Fails on a null or untraced pointer.
    pub fn locate(&self, inst: Value, address: u64, bytes: u32) -> Option<Spot> {
        let (kernel, (address, rank)) = (self.kernel, self.split(address));
        let spot =
            |region| Spot { region, rank, offset: address.wrapping_sub(self.base(region)) as i64 };
        let known = |region: &RegionId| kernel[*region].origin != Origin::Unknown;
        match kernel.targets(inst) {
            &[only]
                if known(&only) && (address >= 1 << 21 || kernel[only].space == Space::Shared) =>
            {
                Some(spot(only))
            }
            targets => {
                let all = (0..kernel.regions.len() as u32).map(RegionId).filter(known);
                let candidates =
                    all.filter(|region| targets.contains(region) || !targets.iter().all(known));
                let near = |spot: &Spot| match kernel[spot.region].space {
                    Space::Shared if self.packed => {
                        (0..1 << DESCRIPTOR_BITS).contains(&spot.offset)
                    }
                    _ => spot.offset.unsigned_abs() < self.base(spot.region).min(1 << 41) / 2,
                };
                let distance = |&spot: &Spot| {
                    (self.inside(spot, bytes) != Some(true), spot.offset.unsigned_abs())
                };
                candidates.map(spot).filter(near).min_by_key(distance)
            }
        }
    }

    /// The runs of bytes that an instruction with no pointer accesses in one block, for a thread of some
    /// rank there. Fails on operands that have no known meaning.
    pub fn footprint(&self, op: Op, operands: [u64; 2], thread: usize) -> Option<Vec<(Spot, u32)>> {
        match op {
            // The first lane of each warp reads a `wgmma`'s operand for it.
            Op::Tile(tile) if thread.is_multiple_of(WARP as usize) => self.tile(tile, operands[0]),
            Op::Tensor(access) if access.space() == Space::Shared => {
                // This bit makes the leading offset an address.
                (operands[0] >> 52 & 1 == 0).then_some(())?;
                self.tile(access.tile(operands[1])?, operands[0])
            }
            Op::Tensor(access) if access.is_made_by(thread) => {
                let (region, cells) =
                    (self.kernel.tensor_memory()?, access.cells(operands, thread)?);
                Some(
                    cells
                        .runs()
                        .map(|(offset, bytes)| (Spot { region, rank: None, offset }, bytes))
                        .collect(),
                )
            }
            _ => Some(Vec::new()),
        }
    }

    /// Each 16 bytes of a matrix. Fails outside shared memory.
    fn tile(&self, tile: Tile, descriptor: u64) -> Option<Vec<(Spot, u32)>> {
        let regions = (0..self.bases.len() as u32).map(RegionId);
        let shared: Vec<RegionId> =
            regions.filter(|&region| self.kernel[region].space == Space::Shared).collect();
        shared.iter().all(|&region| self.base(region) >> DESCRIPTOR_BITS == 0).then_some(())?;
        let spot = |address: u64| {
            let below = shared.iter().copied().filter(|&region| self.base(region) <= address);
            let region = below.max_by_key(|&region| self.base(region))?;
            Some((Spot { region, rank: None, offset: (address - self.base(region)) as i64 }, 16))
        };
        tile.chunks(descriptor).map(spot).collect()
    }
}
