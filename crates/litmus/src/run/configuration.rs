//! The provocations that a run can be tuned by. A seed stands for one setting of them all.

use std::fmt;
use std::str::FromStr;

use rand::Rng;

/// How many locations and how many warps of a test have knobs of their own. More share them.
pub(super) const LAYOUTS: usize = 3;
pub(super) const MANNERS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Knob {
    WarpsInBlock,
    ThreadsInMultiprocessor,
    Rounds,
    /// The rounds from one start barrier to the next, or 0 for none.
    StartBarrier,
    /// The most cycles of random delay before a round.
    Jitter,
    StressKind,
    /// The lines of scratch memory that stress is aimed at.
    StressLines,
    /// 0 for neighbouring blocks, 1 for opposite ones, 2 for a new random distance in each launch.
    Placement,
    BankConflicts,
    /// Of a location: an index into the table of layouts.
    Layout(usize),
    /// Of a warp: its cycles of delay before each round.
    Delay(usize),
    /// Of a warp: bit 0 preloads its first location, and bit 1 its last.
    Preload(usize),
    /// Of a warp: what it multiplies its thread's number by to pick an instance.
    Shuffle(usize),
    /// Of a warp: its accesses to scratch memory before each round.
    Stress(usize),
}

impl Knob {
    pub fn all() -> impl Iterator<Item = Knob> {
        use Knob::*;
        let common = [
            WarpsInBlock,
            ThreadsInMultiprocessor,
            Rounds,
            StartBarrier,
            Jitter,
            StressKind,
            StressLines,
            Placement,
            BankConflicts,
        ];
        let manners =
            (0..MANNERS).flat_map(|warp| [Delay(warp), Preload(warp), Shuffle(warp), Stress(warp)]);
        common.into_iter().chain((0..LAYOUTS).map(Layout)).chain(manners)
    }

    /// Each has a power of two of them.
    fn values(self) -> &'static [u32] {
        match self {
            Knob::WarpsInBlock => &[32, 16, 8, 4],
            Knob::ThreadsInMultiprocessor => &[2048, 1024, 512, 256],
            Knob::Rounds => &[16, 1, 2, 4, 8, 32, 64, 256],
            Knob::StartBarrier => &[1, 0, 2, 8],
            Knob::Jitter => &[0, 127, 511, 2047],
            Knob::StressKind => &[0, 1, 2, 0],
            Knob::StressLines => &[2, 16, 64, 16384],
            Knob::Placement => &[2, 0, 1, 2],
            Knob::BankConflicts => &[0, 1],
            Knob::Layout(_) => &[0, 1, 2, 3, 4, 5, 6, 7],
            Knob::Delay(_) => &[0, 60, 120, 250, 400, 650, 1000, 1600],
            Knob::Preload(_) => &[0, 1, 2, 3],
            Knob::Shuffle(_) => &[1, 37],
            Knob::Stress(_) => &[0, 1, 2, 6],
        }
    }

    /// Its lowest bit in a configuration.
    fn shift(self) -> u32 {
        Knob::all().take_while(|&knob| knob != self).map(|knob| knob.values().len().ilog2()).sum()
    }
}

/// One setting of every knob. It prints and parses as its seed, and any 64-bit number is one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Configuration(u64);

/// Seeds are multiplied by this, so that small ones differ in every knob; and by its inverse to print.
const SCRAMBLE: u64 = 0x9e37_79b9_7f4a_7c15;
const UNSCRAMBLE: u64 = 0xf1de_83e1_9937_733d;

impl Configuration {
    pub(super) fn get(self, knob: Knob) -> u32 {
        knob.values()[(self.0 >> knob.shift()) as usize % knob.values().len()]
    }

    /// # Panics
    /// If the knob has no such value.
    pub(super) fn with(self, knob: Knob, value: u32) -> Configuration {
        let index = knob
            .values()
            .iter()
            .position(|&known| known == value)
            .expect("the knob has this value");
        let mask = knob.values().len() as u64 - 1;
        Configuration(self.0 & !(mask << knob.shift()) | (index as u64) << knob.shift())
    }

    /// The same, but for another value of one knob.
    pub(super) fn turned(self, knob: Knob, random: &mut impl Rng) -> Configuration {
        let others: Vec<u32> =
            knob.values().iter().copied().filter(|&value| value != self.get(knob)).collect();
        self.with(knob, others[random.random_range(..others.len())])
    }

    /// The seed that stands for it.
    pub fn seed(self) -> u64 {
        self.0.wrapping_mul(UNSCRAMBLE)
    }

    /// Each provocation with its setting.
    pub fn settings(self) -> Vec<(&'static str, String)> {
        let each = |count, knob: fn(usize) -> Knob| {
            format!("{:?}", Vec::from_iter((0..count).map(|n| self.get(knob(n)))))
        };
        let start = match self.get(Knob::StartBarrier) {
            0 => "none".to_owned(),
            1 => "every round".to_owned(),
            rounds => format!("every {rounds} rounds"),
        };
        let kind = ["stores", "loads", "atomics"][self.get(Knob::StressKind) as usize];
        vec![
            ("warps in a block", self.get(Knob::WarpsInBlock).to_string()),
            ("threads in a multiprocessor", self.get(Knob::ThreadsInMultiprocessor).to_string()),
            ("rounds in a launch", self.get(Knob::Rounds).to_string()),
            ("start barrier", start),
            (
                "delays",
                format!(
                    "{} cycles, plus up to {}",
                    each(MANNERS, Knob::Delay),
                    self.get(Knob::Jitter)
                ),
            ),
            (
                "memory stress",
                format!(
                    "{} {kind} over {} lines",
                    each(MANNERS, Knob::Stress),
                    self.get(Knob::StressLines)
                ),
            ),
            ("bank conflicts", (self.get(Knob::BankConflicts) == 1).to_string()),
            (
                "placement",
                ["neighbouring", "opposite", "random"][self.get(Knob::Placement) as usize]
                    .to_owned(),
            ),
            ("thread shuffles", each(MANNERS, Knob::Shuffle)),
            ("preloads", each(MANNERS, Knob::Preload)),
            ("layouts", each(LAYOUTS, Knob::Layout)),
        ]
    }
}

impl fmt::Display for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.seed())
    }
}

impl FromStr for Configuration {
    type Err = std::num::ParseIntError;

    fn from_str(seed: &str) -> Result<Configuration, Self::Err> {
        let seed = seed
            .strip_prefix("0x")
            .map_or_else(|| seed.parse(), |digits| u64::from_str_radix(digits, 16))?;
        Ok(Configuration(seed.wrapping_mul(SCRAMBLE)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knobs_are_independent_and_a_seed_repeats_them() {
        let last = |knob: Knob| knob.values()[knob.values().len() - 1];
        let all =
            Knob::all().fold(Configuration::default(), |all, knob| all.with(knob, last(knob)));
        assert!(
            Knob::all()
                .all(|knob| all.get(knob) == last(knob) && knob.values().len().is_power_of_two())
        );
        assert_eq!(all.to_string().parse(), Ok(all));
        assert_eq!("42".parse::<Configuration>().unwrap().seed(), 42);
    }
}
