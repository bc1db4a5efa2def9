//! The order with its times replaced by their ranks. Two states of one shape have the same futures.

use std::rc::Rc;

use memory_model::Proxy;
use rustc_hash::{FxHashMap, FxHashSet};

use super::barriers::Key;
use super::clock::{self, SEEN, Times};
use super::fences::Birth;
use super::{Order, Stamp};
use crate::{Op, Space, Strength};

/// For each component, the times that anything still refers to.
pub struct Ranks(Vec<Vec<u32>>);

impl Ranks {
    /// How many of those times are no later than a stamp.
    pub fn of(&self, stamp: Stamp) -> u32 {
        self.0[stamp.component as usize].partition_point(|&time| time <= stamp.time) as u32
    }

    fn of_all(&self, times: &[u32]) -> Vec<u32> {
        let time = |component: u32| times.get(component as usize).copied().unwrap_or(0);
        (0..self.0.len() as u32)
            .map(|component| self.of(Stamp { component, time: time(component) }))
            .collect()
    }
}

impl Order {
    /// A test for accesses that every thread which still runs knows to be over.
    pub fn settled(&self) -> impl Fn(Stamp, Op, Space) -> bool + use<> {
        let least = |layer: usize| {
            let live = self.states.iter().filter(|state| !state.ended);
            let clocks = live.map(|state| &state.clocks[layer.min(self.layers - 1)].shared);
            let mut seen = FxHashSet::default();
            clocks
                .filter(|times| seen.insert(Rc::as_ptr(times)))
                .map(|times| times.to_vec())
                .reduce(|least, times| least.iter().zip(times).map(|(&a, b)| a.min(b)).collect())
        };
        let floors: [Vec<u32>; clock::LAYERS] =
            std::array::from_fn(|layer| least(layer).unwrap_or_default());
        let (proxied_writes, has_neighbours) = (self.has_proxied_writes, self.cluster > 1);
        move |stamp, op, space| {
            // A read collides only with a write, and no copy writes over an `mbarrier` in use.
            let is_data = op.access().is_some_and(|access| access.strength != Strength::Barrier);
            let may_collide =
                op.writes() || is_data && proxied_writes[usize::from(space != Space::Shared)];
            let crosses_blocks = has_neighbours && space != Space::Shared;
            let needs_fence =
                may_collide && super::needs_proxy_fence(op, Proxy::Async, crosses_blocks);
            let is_below = |layer: usize| {
                floors[layer].get(stamp.component as usize).is_some_and(|&time| time >= stamp.time)
            };
            // Each thread needs its own fence after an access to tensor memory, so none is forgotten.
            space != Space::Tensor
                && is_below(SEEN)
                && (!needs_fence || is_below(clock::proxy_layer(space)))
        }
    }

    /// Ranks the times of some accesses, along with those that the order itself refers to.
    pub fn ranks(&self, accesses: impl Iterator<Item = Stamp>) -> Ranks {
        let mut times = vec![Vec::new(); self.slots * self.states.len() + self.barriers.len()];
        let mut add = |stamp: Stamp| {
            let own: &mut Vec<u32> = &mut times[stamp.component as usize];
            own.extend(Some(stamp.time).filter(|time| own.last() != Some(time)));
        };
        accesses.for_each(&mut add);
        for (thread, state) in self.states.iter().enumerate() {
            for slot in 0..self.slots {
                let now = self.now(thread, slot);
                add(now);
                state.groups[slot].iter().for_each(|&time| add(Stamp { time, ..now }));
            }
        }
        for barrier in self.barriers.values() {
            let (phase, past) = (barrier.current_phase(), barrier.past.iter().flatten());
            (barrier.done.max(barrier.start + 2) - 1..=phase.time)
                .for_each(|time| add(Stamp { time, ..phase }));
            let arrivals =
                past.filter_map(|phase| phase.arrivals.as_ref()).chain([&barrier.arrivals]);
            arrivals.flatten().copied().for_each(&mut add);
            barrier.duties.iter().for_each(|duty| add(duty.stamp));
            barrier.birth.iter().flat_map(Birth::stamps).for_each(&mut add);
        }
        self.visits
            .iter()
            .for_each(|(&(_, component), &(time, ..))| add(Stamp { component, time }));
        let accumulators = self.tensor.iter().flat_map(|memory| memory.accumulators.values());
        accumulators.for_each(|product| add(product.0));
        for own in &mut times {
            own.sort_unstable();
            own.dedup();
        }
        Ranks(times)
    }

    /// Appends the shape. Each list in it starts with its length.
    pub fn describe(&self, ranks: &Ranks, shape: &mut Vec<u32>) {
        let (mut by_pointer, mut by_contents) = (FxHashMap::default(), FxHashMap::default());
        let mut clocks = Vec::new();
        let mut number = |times: &Times| {
            *by_pointer.entry(Rc::as_ptr(times)).or_insert_with(|| {
                let next = by_contents.len() as u32;
                *by_contents.entry(ranks.of_all(times)).or_insert_with_key(|contents| {
                    clocks.extend_from_slice(contents);
                    next
                })
            })
        };
        let list = |shape: &mut Vec<u32>, items: Vec<u32>| {
            shape.push(items.len() as u32);
            shape.extend(items);
        };
        let stamps = |stamps: &[Stamp]| {
            let mut pairs: Vec<_> = stamps.iter().map(|&s| [s.component, ranks.of(s)]).collect();
            pairs.sort_unstable();
            pairs.concat()
        };
        for (thread, state) in self.states.iter().enumerate().filter(|entry| !entry.1.ended) {
            let rank =
                |slot, time| ranks.of(Stamp { component: self.component(thread, slot), time });
            let fences = state.fenced.iter().flatten();
            shape.extend([
                thread as u32,
                state.has_met_cluster.into(),
                state.registers as u32,
                fences.clone().count() as u32,
                state.observed.is_some().into(),
            ]);
            let snapshot = fences.chain(&state.observed).flat_map(|clocks| &clocks[..self.layers]);
            for clock in state.clocks[..self.layers].iter().chain(snapshot) {
                shape.push(number(&clock.shared));
                shape.extend((0..self.slots).map(|slot| rank(slot, clock.own[slot])));
            }
            for slot in 0..self.slots {
                shape.push(rank(slot, state.closed[slot] + 1));
                list(shape, state.groups[slot].iter().map(|&time| rank(slot, time)).collect());
            }
            let product = super::slot(crate::Queue::Product);
            list(
                shape,
                state
                    .products
                    .iter()
                    .flat_map(|pending| [pending.0, rank(product, pending.1)])
                    .collect(),
            );
            // A thread that waits at a named barrier waits for the current phase.
            let cluster = self.barriers.get(&Key::Cluster(thread / (self.threads * self.cluster)));
            let ahead =
                state.arrived[1].zip(cluster).map(|(phase, barrier)| barrier.done + 2 - phase);
            shape.extend([state.arrived[0].is_some().into(), ahead.unwrap_or(0)]);
        }
        shape.push(u32::MAX);
        for (key, barrier) in &self.barriers {
            let (kind, block, place) = match *key {
                Key::Named(block, number) => (0, block, number),
                Key::Memory(block, address) => (1, block, address),
                Key::Cluster(cluster) => (2, cluster, 0),
                Key::Tile(first, warps) => (3, first, warps),
            };
            let phases = barrier.done - barrier.start;
            shape.extend([kind, block as u32, place as u32, barrier.component, phases.min(2)]);
            shape.extend([if kind == 1 { phases % 2 } else { 0 }, barrier.transacts.into()]);
            shape.extend(
                [barrier.expected, barrier.pending, barrier.bytes].map(|count| count as u32),
            );
            list(shape, stamps(&barrier.arrivals));
            list(shape, stamps(&barrier.birth.iter().flat_map(Birth::stamps).collect::<Vec<_>>()));
            for shared in [false, true] {
                let duties = barrier.duties.iter().filter(|duty| duty.shared == shared);
                list(shape, stamps(&duties.map(|duty| duty.stamp).collect::<Vec<_>>()));
            }
            let gathered =
                [Some(&barrier.gathering), barrier.remote.as_ref()].into_iter().flatten();
            list(
                shape,
                gathered
                    .flat_map(|gathering| &gathering.times[..self.layers])
                    .filter(|_| barrier.transacts || !barrier.arrivals.is_empty())
                    .flat_map(|times| ranks.of_all(times))
                    .collect(),
            );
            for phase in barrier.past.iter().flatten() {
                shape.extend(phase.known[..self.layers].iter().map(&mut number));
                let remote = phase.remote.iter().flat_map(|known| &known[..self.layers]);
                list(shape, remote.map(&mut number).collect());
                list(shape, phase.arrivals.as_deref().map_or(vec![u32::MAX], stamps));
            }
        }
        shape.push(u32::MAX);
        let visits = self.visits.iter().flat_map(|(&(block, component), &(time, ..))| {
            [block as u32, component, ranks.of(Stamp { component, time })]
        });
        list(shape, visits.collect());
        for (&first, backlog) in self.warpgroups.iter().filter(|group| !group.1.actions.is_empty())
        {
            shape.extend([first].iter().chain(&backlog.progress).map(|&number| number as u32));
            list(shape, backlog.actions.iter().map(|action| action.1.0).collect());
        }
        shape.push(u32::MAX);
        for (ended, known) in self.farewells.iter().filter(|_| self.has_visitors) {
            shape.push(*ended as u32);
            shape.extend(ranks.of_all(&known.times[clock::RAN]));
        }
        for memory in &self.tensor {
            shape.push(memory.most.unwrap_or(u32::MAX));
            list(
                shape,
                memory.allocations.iter().flat_map(|(&first, held)| [first, held.0]).collect(),
            );
            list(
                shape,
                memory
                    .waiting
                    .iter()
                    .flat_map(|(&thread, &met)| [thread as u32, met.into()])
                    .collect(),
            );
            let products = memory.accumulators.iter().flat_map(|((cells, kind), (stamp, _))| {
                [cells.bands.into(), cells.columns.0, *kind, stamp.component, ranks.of(*stamp)]
            });
            list(shape, products.collect());
        }
        shape.extend(clocks);
    }
}
