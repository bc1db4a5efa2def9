//! A net's layout. The widths of its counters are guesses, which every step checks.

use std::cmp::Reverse;

use model::Model;

use super::Net;
use super::groups::{self, Group};
use super::sums;
use super::walk::Walks;
use crate::Error;
use crate::analysis::Interval;
use crate::arrange::{arrange_cells, order_by_changes};
use crate::layout::{Code, Layout};
use crate::sample::Sample;
use crate::store::Geometry;

/// The bits of a word that a tree can be expected to fill.
const USABLE_BITS: u32 = 54;

pub struct Encoding {
    walks: Walks,
    /// Whether the search is large, so that starting it again costs more than many runs.
    is_thorough: bool,
    /// How often a large search has shown the guesses to be wrong.
    misfits: u32,
    claimed: Vec<Vec<usize>>,
    /// What each field holds: a group, or one place's count.
    fields: Vec<(Vec<usize>, Interval)>,
    codes: Vec<Code>,
}

fn up_to(high: i64) -> Interval {
    Interval { low: 0, high }
}

fn full(bits: u32) -> Interval {
    up_to((1 << bits) - 1)
}

impl Encoding {
    /// `None` if a cell outgrows its type.
    pub fn new(model: &Model, net: &Net) -> Option<Encoding> {
        let (walks, claimed) = (Walks::new(net), model.exclusive_cells.clone());
        let mut encoding = Encoding {
            walks,
            is_thorough: false,
            misfits: 0,
            claimed,
            fields: Vec::new(),
            codes: Vec::new(),
        };
        encoding.choose(model, net).then_some(encoding)
    }

    /// Why a search of the net cannot end, if that is known.
    pub fn endlessness(&self, model: &Model) -> Option<Error> {
        let place = model.cell_name(self.walks.growing.filter(|_| model.is_petri_net)?);
        Some(Error::Limit(format!("the net is unbounded: the place `{place}` grows without limit")))
    }

    /// Guesses with more care, once. False if a cell outgrows its type.
    pub fn refine(&mut self, model: &Model, net: &Net) -> bool {
        if std::mem::replace(&mut self.is_thorough, true) {
            return true;
        }
        self.walks.explore(net, &net.initial, true);
        self.choose(model, net)
    }

    /// Makes room for the successors of a marking. False if a cell outgrows its type.
    pub fn widen(&mut self, model: &Model, net: &Net, marking: &[i32]) -> bool {
        let before = (self.walks.most.clone(), self.claimed.len());
        let is_enabled = |it: &&(usize, Vec<super::Arc>)| {
            it.1.iter().all(|arc| arc.needs.contains(marking[arc.cell].into()))
        };
        for (_, arcs) in net.transitions.iter().filter(is_enabled) {
            let mut next = Vec::from_iter(marking.iter().map(|&it| i64::from(it)));
            arcs.iter().for_each(|arc| next[arc.cell] += arc.change);
            self.walks
                .most
                .iter_mut()
                .zip(&next)
                .for_each(|(most, &count)| *most = count.max(*most));
            self.claimed.retain(|cells| cells.iter().map(|&it| next[it]).sum::<i64>() <= 1);
        }
        if before == (self.walks.most.clone(), self.claimed.len()) {
            // The marking was reported for something else, so nothing says which guess was wrong.
            net.places().for_each(|cell| self.walks.most[cell] = 2 * self.walks.most[cell] + 1);
        }
        self.misfits += u32::from(self.is_thorough);
        self.walks.explore(net, marking, self.is_thorough);
        self.choose(model, net)
    }

    fn choose(&mut self, model: &Model, net: &Net) -> bool {
        let most = &self.walks.most;
        if net.places().any(|cell| most[cell] > model.variable_of(cell).domain.max.into()) {
            return false;
        }
        let saving = |groups: &Vec<Group>| {
            groups
                .iter()
                .map(|it| it.cells.len() - up_to(it.values() as i64 - 1).bits() as usize)
                .sum::<usize>()
        };
        let hints =
            if self.claimed.is_empty() { vec![&[][..]] } else { vec![&self.claimed[..], &[]] };
        let mut groups = hints
            .into_iter()
            .map(|it| groups::find(net, most, &self.walks.markings, it))
            .max_by_key(saving)
            .unwrap_or_default();
        groups.retain(|group| group.cells.len() > 1);
        self.codes = vec![Code::Plain; net.initial.len()];
        self.fields.clear();
        for group in &groups {
            for (&cell, number) in group.cells.iter().zip(i32::from(!group.is_full)..) {
                self.codes[cell] = Code::Member { number, is_checked: !group.is_proved };
            }
            self.fields.push((group.cells.clone(), up_to(group.values() as i64 - 1)));
        }
        let room = |cell: usize| full(up_to(most[cell].max(1)).bits());
        // Spare bits take no count past this, which has one more than the widest.
        let widest = full(net.places().map(|it| room(it).bits() + 1).max().unwrap_or(0).min(30));
        let has_spare_bits = self.is_thorough && model.is_petri_net && widest.bits() > 2;
        let most_room =
            |cell: usize| if has_spare_bits { widest.join(room(cell)) } else { room(cell) };
        let mut counters = Vec::from_iter(net.places().filter(|&it| self.codes[it] == Code::Plain));
        counters.sort_by_key(|&cell| most[cell]);
        let order = Vec::from_iter(
            groups.iter().flat_map(|it| it.cells.iter().copied()).chain(counters.iter().copied()),
        );
        for sum in sums::find(net, &order) {
            let highest = sum.terms.iter().fold(sum.constant, |highest, &(other, factor)| {
                highest.saturating_add(factor.max(0) * most_room(other).high)
            });
            if self.codes[sum.cell] == Code::Plain
                && highest <= model.variable_of(sum.cell).domain.max.into()
            {
                self.codes[sum.cell] = sum.code(room(sum.cell).bits());
            }
        }
        self.fields.extend(
            counters
                .into_iter()
                .filter(|&it| self.codes[it] == Code::Plain)
                .map(|cell| (vec![cell], room(cell))),
        );
        if has_spare_bits {
            self.add_spare_bits(widest);
        }
        self.order_fields(net);
        true
    }

    /// Gives the bits that cost nothing, and more where the guesses are in doubt, to the counts that
    /// peaked last. A wrong guess costs a compilation and a new start.
    fn add_spare_bits(&mut self, widest: Interval) {
        let bits: u32 = self.fields.iter().map(|field| field.1.bits()).sum();
        let doubt = self.misfits + u32::from(self.walks.is_unsettled);
        let allowed = match bits {
            65.. => (bits + bits / 3 * doubt).div_ceil(USABLE_BITS) * USABLE_BITS,
            _ if doubt > 1 || bits > Geometry::narrow_key_bits(u64::from(u32::MAX)) => u64::BITS,
            _ => bits + 4 * doubt,
        };
        let mut spare = allowed.saturating_sub(bits);
        let is_count = |field: &&mut (Vec<usize>, Interval)| self.codes[field.0[0]] == Code::Plain;
        let mut counts = Vec::from_iter(self.fields.iter_mut().filter(is_count));
        counts.sort_by_key(|field| Reverse(self.walks.peaked_at[field.0[0]]));
        for _ in 0..widest.bits() {
            for (_, range) in
                counts.iter_mut().filter(|it| it.1.bits() < widest.bits()).take(spare as usize)
            {
                (*range, spare) = (full(range.bits() + 1), spare - 1);
            }
        }
    }

    fn order_fields(&mut self, net: &Net) {
        self.fields.sort_by_key(|field| field.0.iter().copied().min());
        let changers = |cells: &[usize]| {
            Vec::from_iter(cells.iter().flat_map(|&cell| net.changes(cell)).map(|it| it.0))
        };
        let fields = std::mem::take(&mut self.fields);
        self.fields = order_by_changes(fields, net.transitions.len(), |field| changers(&field.0));
    }

    /// `ranges` has those of the cells that are no places, such as an observer's.
    pub fn layout(&self, net: &Net, ranges: &[Interval], most_bits: u32) -> Layout {
        let mut ranges = ranges.to_vec();
        net.places().for_each(|cell| ranges[cell] = up_to(0));
        let others = Vec::from_iter((0..ranges.len()).filter(|&it| ranges[it].bits() > 0));
        self.fields.iter().for_each(|(cells, range)| ranges[cells[0]] = *range);
        let order = Vec::from_iter(self.fields.iter().map(|field| field.0[0]).chain(others));
        let arrange = |sample: Option<&Sample>| {
            let mut layout = Layout {
                codes: self.codes.clone(),
                ..arrange_cells(&order, &ranges, sample, most_bits)
            };
            layout.share_fields(self.fields.iter().map(|field| &field.0));
            layout
        };
        let first = arrange(None);
        if first.words == 1 {
            first
        } else {
            arrange(Some(&Sample::of(first, &self.walks.markings)))
        }
    }
}
