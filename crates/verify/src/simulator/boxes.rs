//! The size of each tensor map's box, which only the host knows.
//!
//! A run in which tensor copies move nothing shows where they go and how many bytes are expected of
//! them. The sizes that fit are stated as assumptions, and `--box` overrides them.

use std::collections::{BTreeMap, BTreeSet};

use kernel::interpret::Spot;
use kernel::*;
use logic::Prover;
use uniformity::Uniformity;

use super::plan::Plan;
use super::{Simulator, State};
use crate::inputs::Inputs;

const MOST_STEPS: u64 = 200_000_000;
/// The unit of a box's size.
const GRAIN: i64 = 16;

/// What an `mbarrier` has been promised on one path: bytes, and how many copies of each map's box.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Account {
    bytes: i64,
    copies: BTreeMap<String, i64>,
}

pub type Accounts = BTreeMap<(usize, u64), Account>;

#[derive(Default)]
pub struct Measures {
    /// Where each map's boxes lie, and whether they are stored from there.
    places: BTreeMap<String, BTreeSet<(RegionId, i64, bool)>>,
    /// The starts of boxes that are loaded and of barriers, and the grains that threads write.
    landmarks: BTreeSet<(RegionId, i64)>,
    written: BTreeSet<(RegionId, i64)>,
    settled: BTreeSet<Account>,
}

impl Measures {
    pub fn observe(&mut self, kernel: &Kernel, inst: Value, spot: Option<Spot>, bytes: u64) {
        let (Some(Spot { region, offset, .. }), Inst { op, args, .. }) = (spot, &kernel[inst])
        else {
            return;
        };
        let map = args.get(1).and_then(|&size| kernel.tensor_map_of(size));
        if op.writes()
            && (map.is_some()
                || op.access().is_some_and(|access| access.strength == Strength::Barrier))
        {
            self.landmarks.insert((region, offset));
        } else if op.writes() {
            self.written.extend(
                (offset / GRAIN..=(offset + bytes as i64 - 1) / GRAIN).map(|grain| (region, grain)),
            );
        }
        map.into_iter().for_each(|map| {
            self.places.entry(map).or_default().extend([(region, offset, !op.writes())])
        });
    }

    /// Books a signal about bytes, in place of giving it.
    pub fn intercepts(kernel: &Kernel, signal: Value, account: &mut Account, bytes: u64) -> bool {
        match kernel[signal].op {
            Op::Signal(Signal::Expect) => account.bytes += bytes as i64,
            Op::Signal(Signal::Complete) => match kernel.tensor_map_of(kernel[signal].args[1]) {
                Some(map) => *account.copies.entry(map).or_default() += 1,
                None => account.bytes -= bytes as i64,
            },
            _ => return false,
        }
        true
    }

    pub fn finish(&mut self, state: &State) {
        self.settled
            .extend(state.accounts.values().filter(|value| !value.copies.is_empty()).cloned());
    }

    /// How much room a map's boxes have before the next thing starts.
    fn room(&self, kernel: &Kernel, map: &str) -> Option<i64> {
        let places = self.places.get(map)?;
        let rooms = places.iter().flat_map(|&(region, offset, stored)| {
            let next = if stored {
                let grains =
                    (offset / GRAIN..).take_while(|&grain| self.written.contains(&(region, grain)));
                let own = places
                    .iter()
                    .filter(|place| place.0 == region && place.1 > offset)
                    .map(|place| place.1);
                own.chain(grains.last().map(|last| (last + 1) * GRAIN)).min()
            } else {
                self.landmarks
                    .range((region, offset + 1)..(region, i64::MAX))
                    .next()
                    .map(|next| next.1)
            };
            next.into_iter()
                .chain(kernel[region].bytes.map(|size| size as i64))
                .map(move |end| end - offset)
        });
        rooms.min().filter(|&room| room > 0)
    }

    /// Adds the sizes that balance every account.
    fn solve(&self, kernel: &Kernel, sizes: &mut BTreeMap<String, i64>) {
        let given = sizes.clone();
        loop {
            let alone = self.settled.iter().find_map(|account| {
                let (known, open): (Vec<_>, Vec<_>) =
                    account.copies.iter().partition(|copies| sizes.contains_key(copies.0));
                let left = account.bytes
                    - known.iter().map(|(map, count)| sizes[*map] * *count).sum::<i64>();
                let [(map, count)] = open[..] else { return None };
                Some((map.clone(), left / count))
            });
            let open = self.places.keys().filter(|map| !sizes.contains_key(*map));
            let tightest =
                open.filter_map(|map| Some((self.room(kernel, map)?, map.clone()))).min();
            let Some((map, size)) = alone.or(tightest.map(|(room, map)| (map, room))) else {
                break;
            };
            sizes.insert(map, size);
        }
        let total = |account: &Account| {
            account
                .copies
                .iter()
                .map(|(map, count)| Some(sizes.get(map)? * count))
                .sum::<Option<i64>>()
        };
        let balanced = self.settled.iter().all(|account| total(account) == Some(account.bytes));
        if !balanced || sizes.values().any(|&size| size <= 0 || size % GRAIN != 0) {
            *sizes = given;
        }
    }
}

/// Adds to the known sizes of boxes those that fit what the kernel expects of its copies.
pub fn infer_box_sizes(
    uniformity: &Uniformity<'_>,
    inputs: &mut Inputs<'_>,
    prover: &mut Prover,
    block: [u32; 3],
    sizes: &mut BTreeMap<String, i64>,
) {
    let plan = Plan::new(uniformity, Default::default());
    let mut simulator = Simulator::new(&plan, inputs, prover, block, MOST_STEPS);
    simulator.boxes = Some(Measures::default());
    // What stops this run will stop the next, which reports it.
    let _ = simulator.explore();
    simulator.boxes.unwrap_or_default().solve(uniformity.kernel, sizes);
}
