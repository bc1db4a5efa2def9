//! Where a key lives in the table of visited states, which stores it exactly in fewer bits than it has.
//!
//! A bijective hash picks a bucket of 32 bytes. A slot keeps only the bits of the hash that the
//! bucket does not imply, and how many steps the key is from home. `store.cuh` mirrors this.

use bytemuck::{Pod, Zeroable};

pub const BUCKET_BYTES: u64 = 32;
/// Odd, so that multiplying by them can be undone.
pub const MULTIPLIERS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xd6e8_feb8_6659_fd93];
pub const INVERSES: [u64; 2] = [inverse(MULTIPLIERS[0]), inverse(MULTIPLIERS[1])];
/// The low bits of a slot: one more than the steps from home, so that 0 is an empty slot.
pub const STEP_BITS: u32 = 6;
pub const MAX_STEPS: u64 = (1 << STEP_BITS) - 1;
/// The fewest buckets with which a wide slot holds any key.
const MIN_BUCKETS: u64 = 256;

/// How wide a slot is.
pub mod kind {
    /// A bit for every possible key.
    pub const BITMAP: u32 = 1;
    pub const NARROW: u32 = 32;
    pub const WIDE: u32 = 64;
}

/// The bits of a key's low half and of its high half that can be other than 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeyBits {
    pub low: u32,
    pub high: u32,
}

impl KeyBits {
    pub fn total(self) -> u32 {
        self.low + self.high
    }

    pub fn hold(self, key: u64) -> bool {
        key & !(low_ones(self.low) | low_ones(self.high) << 32) == 0
    }

    pub fn covers(self, other: KeyBits) -> bool {
        self.low >= other.low && self.high >= other.high
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Geometry {
    /// A small number times a larger power of two, so that a bucket's first hash is easy to find.
    pub buckets: u64,
    pub slot_bits: u32,
    low_bits: u32,
    high_bits: u32,
    /// At least the key's bits, and more than the buckets imply.
    hash_bits: u32,
    remainder_bits: u32,
    padding: u32,
}

/// A key's first bucket, and what a slot there holds for it.
#[derive(Clone, Copy, Default)]
pub struct Home {
    pub bucket: u64,
    pub slot: u64,
}

impl Geometry {
    /// A hash table of at most about this size.
    pub fn hashed(bytes: u64, key: KeyBits) -> Geometry {
        let buckets = (bytes / BUCKET_BYTES).max(MIN_BUCKETS);
        let dropped = (buckets.ilog2() - 7).max(buckets.ilog2() / 2 + 1);
        let buckets = buckets >> dropped << dropped;
        let hash_bits = key.total().max(buckets.ilog2() + 2);
        let remainder_bits = hash_bits - buckets.ilog2();
        let slot_bits = if remainder_bits + STEP_BITS <= 32 { kind::NARROW } else { kind::WIDE };
        Geometry {
            buckets,
            slot_bits,
            low_bits: key.low,
            high_bits: key.high,
            hash_bits,
            remainder_bits,
            padding: 0,
        }
    }

    pub fn bitmap(key: KeyBits) -> Geometry {
        let buckets = (1u64 << key.total()).div_ceil(8 * BUCKET_BYTES);
        Geometry {
            buckets,
            slot_bits: kind::BITMAP,
            low_bits: key.low,
            high_bits: key.high,
            ..Geometry::default()
        }
    }

    pub fn narrow_key_bits(bytes: u64) -> u32 {
        Geometry::hashed(bytes, KeyBits::default()).spare_bits()
    }

    pub fn key_bits(&self) -> KeyBits {
        KeyBits { low: self.low_bits, high: self.high_bits }
    }

    /// How many more bits of key its slots have room for.
    pub fn spare_bits(&self) -> u32 {
        (self.slot_bits - STEP_BITS + self.buckets.ilog2())
            .min(62)
            .saturating_sub(self.key_bits().total())
    }

    pub fn bytes(&self) -> u64 {
        self.buckets * BUCKET_BYTES
    }

    pub fn slots_per_bucket(&self) -> u64 {
        8 * BUCKET_BYTES / u64::from(self.slot_bits)
    }

    pub fn slots(&self) -> u64 {
        self.buckets * self.slots_per_bucket()
    }

    /// The key without the gap between its halves.
    #[inline]
    pub fn compact(&self, key: u64) -> u64 {
        key & u64::from(u32::MAX) | key >> 32 << self.low_bits
    }

    fn spread(&self, compact: u64) -> u64 {
        compact & low_ones(self.low_bits) | compact >> self.low_bits << 32
    }

    /// Its own inverse, given the inverse multipliers in the other order.
    #[inline]
    fn mix(&self, value: u64, [first, second]: [u64; 2]) -> u64 {
        let mask = u64::MAX >> (64 - self.hash_bits);
        let product = value.wrapping_mul(first) & mask;
        (product ^ product >> self.hash_bits.div_ceil(2)).wrapping_mul(second) & mask
    }

    #[inline]
    pub fn home(&self, key: u64) -> Home {
        if self.slot_bits == kind::BITMAP {
            let bit = self.compact(key);
            return Home { bucket: bit / (8 * BUCKET_BYTES), slot: bit % (8 * BUCKET_BYTES) };
        }
        let hash = self.mix(self.compact(key), MULTIPLIERS);
        let bucket =
            ((u128::from(hash << (64 - self.hash_bits)) * u128::from(self.buckets)) >> 64) as u64;
        Home { bucket, slot: (hash & low_ones(self.remainder_bits)) << STEP_BITS | 1 }
    }

    /// Where a key goes when the bucket of `place` is full, unless it has taken its last step: to the
    /// other bucket of the cache line, and then ever further.
    #[inline]
    pub fn step(&self, place: Home) -> Option<Home> {
        let steps = place.slot & MAX_STEPS;
        let bucket = (place.bucket ^ 1) + if steps.is_multiple_of(2) { steps } else { 0 };
        let bucket = if bucket >= self.buckets { bucket - self.buckets } else { bucket };
        (steps < MAX_STEPS).then_some(Home { bucket, slot: place.slot + 1 })
    }

    /// The key that a filled slot of a hash table stands for.
    #[inline]
    pub fn key(&self, place: Home) -> u64 {
        let taken = (place.slot & MAX_STEPS) - 1;
        let (bucket, travelled) = (place.bucket ^ (taken % 2), taken / 2 * (taken / 2 + 1));
        let home = bucket
            .checked_sub(travelled)
            .unwrap_or_else(|| (bucket + self.buckets * travelled - travelled) % self.buckets);
        let shift = self.buckets.trailing_zeros();
        let (odd, scale) = (self.buckets >> shift, self.hash_bits - shift);
        let first = if odd == 1 {
            home << scale
        } else {
            ((home / odd) << scale) + ((home % odd) << scale).div_ceil(odd)
        };
        let hash =
            first + ((place.slot >> STEP_BITS).wrapping_sub(first) & low_ones(self.remainder_bits));
        self.spread(self.mix(hash, [INVERSES[1], INVERSES[0]]))
    }

    /// Visits the slot and the key of everything in a bucket.
    #[inline]
    pub fn keys(&self, bucket: u64, words: [u64; 4], mut visit: impl FnMut(u64, u64)) {
        if self.slot_bits == kind::BITMAP {
            for (first, mut bits) in (bucket * 256..).step_by(64).zip(words) {
                while bits != 0 {
                    let bit = first + u64::from(bits.trailing_zeros());
                    visit(bit, self.spread(bit));
                    bits &= bits - 1;
                }
            }
            return;
        }
        let narrow: [u32; 8] = bytemuck::cast(words);
        for position in 0..self.slots_per_bucket() {
            let slot = if self.slot_bits == kind::NARROW {
                narrow[position as usize].into()
            } else {
                words[position as usize]
            };
            if slot == 0 {
                break;
            }
            visit(bucket * self.slots_per_bucket() + position, self.key(Home { bucket, slot }));
        }
    }
}

#[inline]
fn low_ones(bits: u32) -> u64 {
    (1 << bits) - 1
}

/// Modulo 2^64, by Newton's method.
const fn inverse(odd: u64) -> u64 {
    let mut inverse = odd;
    while odd.wrapping_mul(inverse) != 1 {
        inverse = inverse.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(inverse)));
    }
    inverse
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn a_slot_gives_back_its_key_at_any_size_and_distance() {
        let mut random = SmallRng::seed_from_u64(2);
        for _ in 0..20_000 {
            let bits =
                KeyBits { low: random.random_range(0..=32), high: random.random_range(0..=32) };
            let bytes = random.random::<u64>() >> random.random_range(22..56);
            let geometry = Geometry::hashed(bytes, bits);
            let key = random.random::<u64>() & (low_ones(bits.low) | low_ones(bits.high) << 32);
            for place in
                std::iter::successors(Some(geometry.home(key)), |&place| geometry.step(place))
            {
                assert!(
                    place.bucket < geometry.buckets
                        && u128::from(place.slot) >> geometry.slot_bits == 0
                );
                assert_eq!(geometry.key(place), key, "{geometry:?}");
            }
        }
    }
}
