//! Vector clocks that threads share until they differ.

use std::rc::Rc;

use super::Stamp;
use crate::Space;

/// A thread's own components: itself, and seven queues.
pub const SLOTS: usize = 8;

/// A thread has a clock for what has been executed, one for what it can see, and for shared and
/// global memory one for what its asynchronous proxy can see. Few kernels need the rest: one for
/// what one-sided fences have released to that proxy, and one for each of `tcgen05`'s two fences.
pub const LAYERS: usize = 7;
pub const RAN: usize = 0;
pub const SEEN: usize = 1;
pub const RELEASED: usize = 4;
pub const BEFORE_SYNC: usize = 5;
pub const AFTER_SYNC: usize = 6;

pub fn proxy_layer(space: Space) -> usize {
    if space == Space::Shared { 2 } else { 3 }
}

/// A time for each component. Those past the end are 0.
pub type Times = Rc<Vec<u32>>;

/// The times in each layer.
pub type Knowledge = [Times; LAYERS];

#[derive(Clone, Default)]
pub struct Clock {
    pub shared: Times,
    /// The times of the thread's own components, where they are later.
    pub own: [u32; SLOTS],
}

impl Clock {
    pub fn get(&self, component: u32) -> u32 {
        self.shared.get(component as usize).copied().unwrap_or(0)
    }
}

fn raise_all(times: &mut Vec<u32>, to: &[u32]) {
    times.resize(times.len().max(to.len()), 0);
    times.iter_mut().zip(to).for_each(|(time, &other)| *time = other.max(*time));
}

/// The join of the clocks that have been published to a barrier.
#[derive(Clone, Default)]
pub struct Gathering {
    pub times: [Vec<u32>; LAYERS],
    /// What was added last, which the next thread most likely shares.
    latest: [Option<Times>; LAYERS],
}

impl Gathering {
    pub fn add(&mut self, layer: usize, clock: &Clock, components: &[u32]) {
        if !self.latest[layer].as_ref().is_some_and(|latest| Rc::ptr_eq(latest, &clock.shared)) {
            raise_all(&mut self.times[layer], &clock.shared);
            self.latest[layer] = Some(clock.shared.clone());
        }
        for (&component, time) in components.iter().zip(clock.own).filter(|entry| entry.1 > 0) {
            self.raise(layer, Stamp { component, time });
        }
    }

    pub fn raise(&mut self, layer: usize, stamp: Stamp) {
        let (times, at) = (&mut self.times[layer], stamp.component as usize);
        times.resize(times.len().max(at + 1), 0);
        times[at] = times[at].max(stamp.time);
    }

    /// Whether something was executed before one of the clocks was published.
    pub fn knows(&self, stamp: Stamp) -> bool {
        self.times[RAN].get(stamp.component as usize).is_some_and(|&time| time >= stamp.time)
    }

    pub fn finish(self) -> Knowledge {
        self.times.map(Rc::new)
    }
}

/// Joins clocks, and remembers each layer's last result so that threads go on sharing it.
#[derive(Clone, Default)]
pub struct Joiner([Option<[Times; 3]>; LAYERS]);

impl Joiner {
    pub fn join(&mut self, layer: usize, clock: &mut Clock, other: &Times) {
        let same =
            |last: &[Times; 3]| Rc::ptr_eq(&last[0], &clock.shared) && Rc::ptr_eq(&last[1], other);
        let last = self.0[layer].take().filter(same).unwrap_or_else(|| {
            let mut times = other.to_vec();
            raise_all(&mut times, &clock.shared);
            let joined = if times == **other { other.clone() } else { Rc::new(times) };
            [clock.shared.clone(), other.clone(), joined]
        });
        clock.shared = self.0[layer].insert(last)[2].clone();
    }
}
