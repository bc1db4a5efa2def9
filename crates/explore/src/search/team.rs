//! The ranks that share a search.

/// Processes that run the same search, each owning the states that hash to it.
///
/// Every rank calls `exchange` and `gather` the same number of times, in the same order.
pub trait Team {
    /// This rank, counted from 0.
    fn rank(&self) -> usize;

    /// How many ranks there are.
    fn size(&self) -> usize;

    /// This rank's place among those on its machine, and how many those are.
    fn local_place(&self) -> (usize, usize);

    /// Sends one message to each rank, and fills a place of the right length with the one from each.
    fn exchange(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]);

    /// Every rank's values, in the order of the ranks. All give the same number.
    fn gather(&self, values: &[u64]) -> Vec<u64>;
}

/// A search in one process.
#[derive(Clone, Copy, Debug)]
pub struct Solo;

impl Team for Solo {
    fn rank(&self) -> usize {
        0
    }

    fn size(&self) -> usize {
        1
    }

    fn local_place(&self) -> (usize, usize) {
        (0, 1)
    }

    fn exchange(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]) {
        incoming[0].copy_from_slice(outgoing[0]);
    }

    fn gather(&self, values: &[u64]) -> Vec<u64> {
        values.to_vec()
    }
}
