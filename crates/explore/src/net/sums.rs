//! Places whose count is a linear function of others', by Gaussian elimination on the incidence matrix.

use itertools::{EitherOrBoth, Itertools};
use rustc_hash::FxHashMap;

use super::Net;
use crate::layout::Code;

/// The most entries that are computed. What has been found by then is still true.
const FUEL: usize = 20_000_000;
/// Keeps products far from overflowing.
const MAX_ENTRY: i64 = 1 << 28;

/// A cell is left out of the state only if it takes no more terms than this for each bit saved.
const TERMS_PER_BIT: usize = 5;

/// A cell that is a constant plus multiples of others.
pub struct Sum {
    pub cell: usize,
    pub constant: i64,
    pub terms: Vec<(usize, i64)>,
}

impl Sum {
    /// How to store the cell, if a field for it would take so many bits.
    pub fn code(&self, bits: u32) -> Code {
        if self.terms.len() > TERMS_PER_BIT * bits as usize {
            return Code::Plain;
        }
        let terms = self.terms.iter().map(|&(other, factor)| (other, factor as i32)).collect();
        Code::Sum { constant: self.constant as i32, terms }
    }
}

/// Sparse, by ascending column.
type Row = Vec<(usize, i64)>;

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// Cancels the first entry of `row` with a multiple of `pivot`.
fn eliminate(row: &Row, pivot: &Row) -> Row {
    let (p, q) = (pivot[0].1, row[0].1);
    let entry = |sides: EitherOrBoth<&(usize, i64)>| {
        let (left, other) = sides.clone().map_any(|it| it.1, |it| it.1).or(0, 0);
        (sides.into_left().0, p * left - q * other)
    };
    let mut sum: Row = row
        .iter()
        .merge_join_by(pivot, |a, b| a.0.cmp(&b.0))
        .map(entry)
        .filter(|it| it.1 != 0)
        .collect();
    let common = sum.iter().fold(0, |common, it| if common == 1 { 1 } else { gcd(it.1, common) });
    sum.iter_mut().for_each(|it| it.1 /= common);
    sum
}

/// The cells that change by a whole multiple of what earlier ones in `order` do. No cell that is
/// listed is among another's terms.
pub fn find(net: &Net, order: &[usize]) -> Vec<Sum> {
    let (columns, mut fuel) = (net.transitions.len(), FUEL);
    let (mut pivots, mut found) = (FxHashMap::<usize, Row>::default(), Vec::new());
    for &cell in order {
        // The columns past the transitions say which places' rows it is made of.
        let mut row: Row = net.changes(cell).chain([(columns + cell, 1)]).collect();
        let is_small = |row: &Row| row.iter().all(|it| it.1.abs() <= MAX_ENTRY);
        while let Some(pivot) = pivots.get(&row[0].0).filter(|_| is_small(&row)) {
            let Some(left) = fuel.checked_sub(row.len() + pivot.len()) else { return found };
            (fuel, row) = (left, eliminate(&row, pivot));
        }
        let pivot_factor = row.iter().find(|it| it.0 == columns + cell).map_or(0, |it| it.1);
        if row[0].0 < columns && is_small(&row) {
            pivots.insert(row[0].0, row);
        } else if is_small(&row) && pivot_factor.abs() == 1 {
            let others = row.iter().filter(|it| it.0 != columns + cell);
            let terms = Vec::from_iter(others.map(|it| (it.0 - columns, -pivot_factor * it.1)));
            let start = |cell: usize| i64::from(net.initial[cell]);
            let constant =
                terms.iter().fold(start(cell), |rest, it| rest.wrapping_sub(it.1 * start(it.0)));
            found.push(Sum { cell, constant, terms });
        }
    }
    found
}
