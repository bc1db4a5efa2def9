//! Turns a configuration into the shape and the parameters of a launch.

use gpu::{Launch, Pod, Zeroable};
use rand::Rng;

use super::configuration::{Configuration, Knob, LAYOUTS, MANNERS};
use super::kernel::ZEROS;
use super::plan::{Column, Plan, SHARED_BYTES};
use crate::Space;

/// The bytes that a run takes for global locations, and again for results.
pub(super) const BUFFER_BYTES: usize = 256 << 20;
/// The same for the locations of a test that reads constant memory, which has 64 KiB.
pub(super) const CONSTANT_BYTES: usize = 60 << 10;
/// More start barriers than any card has warps.
pub(super) const COUNTERS: u32 = 1 << 16;
/// Each start barrier has a sector to itself.
pub(super) const COUNTER_BYTES: usize = 32;
/// Keeps a launch short even if every thread spins until it gives up.
const ROUNDS_WITH_LOOPS: u32 = 4;
/// A test about `exit` has so many times the blocks that the card holds, so that others take over their memory.
const WAVES: u32 = 8;

/// See `launch.cuh` for these three.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
struct Layout {
    run: u32,
    pitch: u32,
    tile_mask: u32,
    multiplier: u32,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
struct Manner {
    delay: u32,
    preload: u32,
    shuffle: u32,
    stress: u32,
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Parameters {
    /// The addresses of the memory, the results, the counters and the scratch memory.
    pub buffers: [u64; 4],
    /// The handles of the texture over the memory, of the surface, and of the texture over that.
    pub images: [u64; 3],
    region_bytes: u64,
    pub instances: u32,
    rounds: u32,
    slots: u32,
    salt: u32,
    shift: u32,
    start_interval: u32,
    jitter_mask: u32,
    stress_kind: u32,
    stress_mask: u32,
    lane_pitch: u32,
    slot_pitch: u32,
    shared_words: u32,
    counter_count: u32,
    layouts: [Layout; LAYOUTS],
    manners: [Manner; MANNERS],
    zeros: [u32; ZEROS],
}

const fn layout(run: u32, pitch: u32, tile_bits: u32, multiplier: u32) -> Layout {
    Layout { run, pitch, tile_mask: (1 << tile_bits) - 1, multiplier }
}

/// From a warp's 32 words in one line to each in a line of its own.
const LAYOUT_TABLE: [Layout; 8] = [
    layout(5, 5, 0, 1),
    layout(5, 5, 10, 419),
    layout(4, 4, 10, 419),
    layout(3, 3, 10, 419),
    layout(2, 2, 12, 1031),
    layout(0, 0, 10, 33),
    layout(0, 0, 15, 4129),
    layout(0, 2, 5, 1),
];

impl Layout {
    fn words(self, instances: u64) -> u64 {
        (((instances - 1) >> self.run | u64::from(self.tile_mask)) + 1) << self.pitch
    }
}

/// A launch, but for what is drawn anew each time.
pub(super) struct Shape {
    pub launch: Launch,
    pub parameters: Parameters,
    clusters: u32,
    placement: u32,
}

impl Shape {
    /// `resident` gives the blocks that the card holds at once, by threads and shared bytes.
    pub fn new(
        plan: &Plan,
        configuration: Configuration,
        multiprocessors: u32,
        resident: impl Fn(u32, u32) -> gpu::Result<u32>,
    ) -> gpu::Result<Shape> {
        let get = |knob| configuration.get(knob);
        let (roles, lanes) = (plan.roles.len() as u32, 32 / plan.members());
        let (needs, shared_slot_bytes) = (&plan.needs, plan.shared_slot_bytes());
        let room =
            SHARED_BYTES.checked_div(shared_slot_bytes).map_or(32, |slots| 1 << slots.ilog2());
        let fewest = needs.fewest_slots();
        let slots = (get(Knob::WarpsInBlock) / roles).clamp(fewest, room) / fewest * fewest;
        let (threads, pitch) = (slots * roles * 32, slots.next_power_of_two());
        let shared_bytes = shared_slot_bytes * pitch;
        // Constant memory has no room for whole tiles.
        let layouts = std::array::from_fn(|n| {
            LAYOUT_TABLE[if needs.constants { 0 } else { get(Knob::Layout(n)) as usize }]
        });
        let region_bytes = |instances: u32| {
            let words = layouts
                .iter()
                .map(|layout: &Layout| layout.words(instances.into()))
                .max()
                .unwrap_or(0);
            // The odd number of lines keeps an instance's locations from lying a power of two apart.
            (words * u64::from(plan.word_bytes(Space::Global))).next_multiple_of(256) + 37 * 128
        };
        let fits = |instances: u32| {
            let results =
                u64::from(instances) * plan.columns.len() as u64 * u64::from(plan.result_bytes);
            let memory = region_bytes(instances) * u64::from(plan.regions(Space::Global));
            results <= BUFFER_BYTES as u64
                && memory <= if needs.constants { CONSTANT_BYTES } else { BUFFER_BYTES } as u64
        };
        let wanted = multiprocessors * (get(Knob::ThreadsInMultiprocessor) / threads).max(1);
        let size = plan.cluster_size();
        let mut clusters =
            (wanted.min(resident(threads, shared_bytes)?) / size).max(plan.clusters());
        let spins = plan.columns.iter().any(|(column, _)| matches!(column, Column::GaveUp(_)));
        let mut rounds = get(Knob::Rounds).min(if spins { ROUNDS_WITH_LOOPS } else { u32::MAX });
        if needs.exits {
            (clusters, rounds) = ((clusters * WAVES).min(COUNTERS / slots), 1);
        }
        while !fits(rounds * clusters * size * slots * lanes) {
            match rounds {
                1 if clusters == plan.clusters() => return Err(gpu::Error::OutOfMemory),
                1 => clusters = (clusters / 2).max(plan.clusters()),
                _ => rounds /= 2,
            }
        }
        let (blocks, instances) = (clusters * size, rounds * clusters * size * slots * lanes);
        let (lane_pitch, slot_pitch) =
            if get(Knob::BankConflicts) == 1 { (pitch, 1) } else { (1, 32) };
        let parameters = Parameters {
            region_bytes: region_bytes(instances),
            instances,
            rounds,
            slots,
            start_interval: get(Knob::StartBarrier),
            jitter_mask: get(Knob::Jitter),
            stress_kind: get(Knob::StressKind),
            stress_mask: get(Knob::StressLines) - 1,
            lane_pitch,
            slot_pitch,
            shared_words: 32 * pitch,
            counter_count: blocks * slots,
            layouts,
            manners: std::array::from_fn(|n| Manner {
                delay: get(Knob::Delay(n)),
                preload: get(Knob::Preload(n)),
                // A warpgroup's lanes must play its instances in order.
                shuffle: if needs.products.iter().any(|role| role % MANNERS == n) {
                    1
                } else {
                    get(Knob::Shuffle(n))
                },
                stress: get(Knob::Stress(n)),
            }),
            ..Parameters::default()
        };
        let launch = Launch { shared_bytes, ..Launch::linear(blocks, threads) };
        Ok(Shape { launch, parameters, clusters, placement: get(Knob::Placement) })
    }

    /// Picks the next launch's random delays, and which blocks work together.
    pub fn redraw(&mut self, plan: &Plan, random: &mut impl Rng) {
        let clusters = self.clusters;
        let wanted = [1, clusters / plan.clusters(), random.random_range(1..=clusters)]
            [self.placement as usize];
        // The blocks of one instance must all differ.
        let parts = |&shift: &u32| {
            (1..plan.clusters()).all(|apart| !(apart * shift).is_multiple_of(clusters))
        };
        self.parameters.shift = (wanted..clusters).find(parts).unwrap_or(1);
        self.parameters.salt = random.random();
    }
}
