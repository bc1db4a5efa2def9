//! Guesses how few bits each variable needs, from a sample, where analysis has had to assume more.
//!
//! A guess is never trusted: every store checks it, and a search that meets a misfit starts again.

use std::collections::BTreeMap;

use model::{Model, Role};
use rustc_hash::FxHashMap;

use crate::analysis::{Analysis, Interval};
use crate::sample::Sample;

/// An extreme value that fewer than one in this many states has may well not be the last.
const RARE: u64 = 200;

/// A range for each cell. With `cautious`, one that may still be growing gets a spare bit.
pub fn ranges(
    model: &Model,
    analysis: &Analysis,
    sample: &Sample,
    cautious: bool,
) -> Vec<Interval> {
    // Namesakes in different processes play one role, so what one has shown holds for all.
    let mut roles: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for variable in model
        .variables
        .iter()
        .filter(|variable| matches!(variable.role, Role::Scalar | Role::Array))
    {
        let name = variable.name.rsplit(['>', ':']).next().unwrap_or_default();
        let varying = variable.cells.clone().filter(|&cell| analysis.ranges[cell].bits() > 0);
        roles.entry((name, variable.domain.min, variable.domain.max)).or_default().extend(varying);
    }
    let mut ranges = analysis.ranges.clone();
    for ((_, min, max), cells) in roles.into_iter().filter(|(_, cells)| !cells.is_empty()) {
        let mut seen = BTreeMap::<i64, u64>::new();
        for value in cells.iter().flat_map(|&cell| sample.values(cell)) {
            *seen.entry(value.into()).or_default() += 1;
        }
        if (min, max) == (0, 255) {
            seen = around_widest_gap(seen);
        }
        let (Some((&low, _)), Some((&high, &at_high))) =
            (seen.first_key_value(), seen.last_key_value())
        else {
            continue;
        };
        let mut guess = Interval { low, high };
        let is_open = low == high || at_high * RARE < sample.len() as u64;
        if cautious && is_open {
            guess.high += (high - low + 1).max(2) / 2;
        }
        for cell in cells {
            if guess.bits() < ranges[cell].bits() {
                ranges[cell] = guess;
            }
        }
    }
    ranges
}

/// Bytes such as 255 stand for -1 and the like: the values past the widest gap count as negative.
fn around_widest_gap(seen: BTreeMap<i64, u64>) -> BTreeMap<i64, u64> {
    let values: Vec<i64> = seen.keys().copied().collect();
    let after = values.iter().skip(1).copied().chain(values.first().map(|first| first + 256));
    let last = values
        .iter()
        .zip(after)
        .max_by_key(|&(value, next)| next - value)
        .map_or(0, |(&value, _)| value);
    seen.into_iter()
        .map(|(value, count)| (if value > last { value - 256 } else { value }, count))
        .collect()
}
