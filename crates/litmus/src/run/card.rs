//! Runs harnesses on a card, and reads back what their instances did.

use std::time::{Duration, Instant};

use gpu::{Buffer, Device, Image, Kernel, Launch, Pod, Zeroable};
use rand::SeedableRng;
use rand::rngs::SmallRng;

use super::Harness;
use super::configuration::Configuration;
use super::homes::Home;
use super::launch::{BUFFER_BYTES, COUNTER_BYTES, COUNTERS, Shape};
use super::plan::Column;
use crate::{Item, Space};

/// The source of the kernels that all tests share.
pub(super) const TALLY_SOURCE: &str = concat!(include_str!("launch.cuh"), include_str!("tally.cu"));
/// Enough for the most lines that stress is aimed at.
const SCRATCH_BYTES: usize = 16384 * 128;
/// See `launch.cuh`.
const SURFACE_WIDTH: usize = 8192;
const NO_REGION: u32 = u32::MAX;

/// See `tally.cu`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Field {
    region: u32,
    stride: u32,
    offset: u32,
    bytes: u32,
    in_surface: u64,
    initial: i64,
}

impl Field {
    fn global(home: &Home) -> Vec<Field> {
        let (region, stride, in_surface) = (home.region, home.stride, home.in_surface.into());
        let field =
            |(offset, bytes, initial)| Field { region, stride, offset, bytes, in_surface, initial };
        home.words().into_iter().map(field).collect()
    }
}

/// An open card, with the memory that runs need.
pub struct Card {
    /// The card itself.
    pub device: Device,
    reset: Kernel,
    tally: Kernel,
    /// In the order of `Parameters::buffers`.
    buffers: Vec<Buffer>,
}

/// One harness, loaded.
pub(super) struct Loaded<'a> {
    card: &'a Card,
    harness: &'a Harness,
    kernel: Kernel,
    /// The address of the global locations.
    memory: u64,
    texture: Option<Image>,
    surface: Option<Image>,
    locations: Buffer,
    columns: Buffer,
    table: Buffer,
    slots: u32,
}

/// What some launches under one configuration gave.
pub(super) struct Batch {
    /// The value of each column, and how many instances ended so.
    pub rows: Vec<(Vec<i64>, u64)>,
    /// The instances whose outcome found no room in the table.
    pub lost: u64,
    pub elapsed: Duration,
}

impl Card {
    /// Takes the memory for runs on a card.
    pub fn new(device: Device) -> gpu::Result<Card> {
        let module = device.build(TALLY_SOURCE, &[])?;
        let sizes = [BUFFER_BYTES, BUFFER_BYTES, COUNTERS as usize * COUNTER_BYTES, SCRATCH_BYTES];
        let buffers =
            sizes.into_iter().map(|bytes| device.zeroed(bytes)).collect::<Result<_, _>>()?;
        Ok(Card { reset: module.kernel("reset")?, tally: module.kernel("tally")?, buffers, device })
    }

    /// Loads a harness, with a table for about this many different outcomes.
    pub(super) fn load<'a>(
        &'a self,
        harness: &'a Harness,
        outcomes: usize,
    ) -> gpu::Result<Loaded<'a>> {
        let plan = &harness.plan;
        let locations: Vec<Field> = plan.homes_in(Space::Global).flat_map(Field::global).collect();
        let column = |&(column, _): &(Column, _)| match column {
            Column::Item(Item::Location(at)) if plan.homes[at].space == Space::Global => {
                Field::global(&plan.homes[at])[0]
            }
            _ => Field { region: NO_REGION, bytes: plan.result_bytes, ..Field::zeroed() },
        };
        let columns: Vec<Field> = plan.columns.iter().map(column).collect();
        let slots = outcomes.saturating_mul(4).clamp(256, 1 << 18).next_power_of_two();
        let (device, module) = (&self.device, self.device.load(&harness.cubin)?);
        let has_surface = plan.homes.iter().any(|home| home.in_surface);
        Ok(Loaded {
            card: self,
            harness,
            kernel: module.kernel("litmus")?,
            memory: if plan.needs.constants {
                module.address_of("bank")?
            } else {
                self.buffers[0].address()
            },
            texture: plan.needs.textures.then(|| device.texture(&self.buffers[0])).transpose()?,
            surface: has_surface
                .then(|| device.surface(SURFACE_WIDTH, BUFFER_BYTES / 4 / SURFACE_WIDTH))
                .transpose()?,
            locations: self.device.upload(&locations)?,
            columns: self.device.upload(&columns)?,
            table: self.device.allocate(8 * (1 + slots * (2 + columns.len())))?,
            slots: slots as u32,
        })
    }
}

impl Loaded<'_> {
    /// Launches at least once, then for about `time`, and counts at most `most` instances.
    /// `launches` counts those made so far, and decides each one's random draws.
    pub fn run(
        &self,
        configuration: Configuration,
        time: Duration,
        most: u64,
        launches: &mut u64,
    ) -> gpu::Result<Batch> {
        let (started, plan, device) = (Instant::now(), &self.harness.plan, &self.card.device);
        let resident = |threads, shared_bytes| self.kernel.resident_blocks(threads, shared_bytes);
        let mut shape = Shape::new(plan, configuration, device.multiprocessors(), resident)?;
        shape.parameters.buffers = std::array::from_fn(|index| self.card.buffers[index].address());
        shape.parameters.buffers[0] = self.memory;
        let (texture, surface) = (self.texture.as_ref(), self.surface.as_ref());
        shape.parameters.images =
            [texture.map(Image::texture), surface.map(Image::surface), surface.map(Image::texture)]
                .map(Option::unwrap_or_default);
        self.table.fill(0, self.table.bytes(), 0)?;
        let (mut left, mut done, mut burst) = (most, 0u32, 1);
        while burst > 0 && left > 0 {
            for _ in 0..u64::from(burst).min(left.div_ceil(shape.parameters.instances.into())) {
                shape.redraw(plan, &mut SmallRng::seed_from_u64(configuration.seed() ^ *launches));
                let limit = left.min(shape.parameters.instances.into());
                self.launch(&shape, limit as u32)?;
                (left, done, *launches) = (left - limit, done + 1, *launches + 1);
            }
            device.synchronize()?;
            let elapsed = started.elapsed();
            burst = time.saturating_sub(elapsed).div_duration_f64(elapsed / done) as u32;
        }
        let words: Vec<i64> = self.table.read(0, self.table.bytes() / 8)?;
        let decode = |slot: &[i64]| {
            plan.columns.iter().zip(&slot[2..]).map(|((_, ty), &raw)| ty.wrap(raw)).collect()
        };
        let slots = words[1..].chunks_exact(2 + plan.columns.len()).filter(|slot| slot[1] > 0);
        let rows = slots.map(|slot| (decode(slot), slot[1] as u64)).collect();
        Ok(Batch { rows, lost: words[0] as u64, elapsed: started.elapsed() })
    }

    fn launch(&self, shape: &Shape, limit: u32) -> gpu::Result<()> {
        let (card, parameters) = (self.card, bytemuck::bytes_of(&shape.parameters));
        let address = |buffer: &Buffer| buffer.address().to_ne_bytes();
        let count = |fields: &Buffer| ((fields.bytes() / size_of::<Field>()) as u32).to_ne_bytes();
        let whole_card = Launch::linear(2 * card.device.multiprocessors(), 1024);
        let (columns, table) = (address(&self.columns), address(&self.table));
        let tally: [&[u8]; 6] = [
            parameters,
            &columns,
            &count(&self.columns),
            &table,
            &self.slots.to_ne_bytes(),
            &limit.to_ne_bytes(),
        ];
        // SAFETY: the arguments are those of the three kernels, and `Shape::new` has made the
        // instances fit the buffers.
        unsafe {
            card.reset.launch(
                whole_card,
                &[parameters, &address(&self.locations), &count(&self.locations)],
            )?;
            self.kernel.launch(shape.launch, &[parameters])?;
            card.tally.launch(whole_card, &tally)
        }
    }
}
