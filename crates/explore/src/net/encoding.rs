//! A net's layout. The widths of its counters are guesses, which every step checks.

use model::Model;

use super::Net;
use super::groups::{self, Group};
use super::sums;
use super::walk::Walks;
use crate::Error;
use crate::analysis::Interval;
use crate::arrange::arrange_cells;
use crate::layout::{Code, Layout};
use crate::sample::Sample;

/// A place is left out of the state only if it takes no more terms than this for each bit saved.
const TERMS_PER_BIT: usize = 5;
/// How often the fields are moved towards the middle of the transitions that change them.
const ORDERING_ROUNDS: usize = 24;

pub struct Encoding {
    walks: Walks,
    claimed: Vec<Vec<usize>>,
    /// What each field holds: a group, or one place's count.
    fields: Vec<(Vec<usize>, Interval)>,
    codes: Vec<Code>,
}

fn up_to(high: i64) -> Interval {
    Interval { low: 0, high }
}

impl Encoding {
    /// `None` if a cell outgrows its type.
    pub fn new(model: &Model, net: &Net) -> Option<Encoding> {
        let (walks, claimed) = (Walks::new(net), model.exclusive_cells.clone());
        let mut encoding = Encoding { walks, claimed, fields: Vec::new(), codes: Vec::new() };
        encoding.choose(model, net).then_some(encoding)
    }

    /// Why a search of the net cannot end, if that is known.
    pub fn endlessness(&self, model: &Model) -> Option<Error> {
        let place = model.cell_name(self.walks.growing.filter(|_| model.is_petri_net)?);
        Some(Error::Limit(format!("the net is unbounded: the place `{place}` grows without limit")))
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
        self.walks.explore(net, marking);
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
            .map(|it| groups::find(net, &self.walks, it))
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
        let room = |cell: usize| up_to((1 << up_to(most[cell].max(1)).bits()) - 1);
        let mut counters = Vec::from_iter(net.places().filter(|&it| self.codes[it] == Code::Plain));
        counters.sort_by_key(|&cell| most[cell]);
        let order = Vec::from_iter(
            groups.iter().flat_map(|it| it.cells.iter().copied()).chain(counters.iter().copied()),
        );
        for (cell, terms) in sums::find(net, &order) {
            let start = |cell: usize| i64::from(net.initial[cell]);
            let constant = start(cell)
                - terms.iter().map(|&(other, factor)| factor * start(other)).sum::<i64>();
            let highest = terms.iter().fold(constant, |sum, &(other, factor)| {
                sum.saturating_add(factor.max(0) * room(other).high)
            });
            let is_short = terms.len() <= TERMS_PER_BIT * room(cell).bits() as usize;
            if self.codes[cell] == Code::Plain
                && is_short
                && highest <= model.variable_of(cell).domain.max.into()
            {
                let terms =
                    terms.into_iter().map(|(other, factor)| (other, factor as i32)).collect();
                self.codes[cell] = Code::Sum { constant: constant as i32, terms };
            }
        }
        self.fields.extend(
            counters
                .into_iter()
                .filter(|&it| self.codes[it] == Code::Plain)
                .map(|cell| (vec![cell], room(cell))),
        );
        self.order_fields(net);
        true
    }

    /// Brings together the fields that change together, by the FORCE heuristic.
    fn order_fields(&mut self, net: &Net) {
        self.fields.sort_by_key(|field| field.0.iter().copied().min());
        let changers = |cells: &[usize]| {
            Vec::from_iter(cells.iter().flat_map(|&cell| net.changes(cell)).map(|it| it.0))
        };
        let mut fields =
            Vec::from_iter(self.fields.drain(..).map(|field| (0.0, changers(&field.0), field)));
        for _ in 0..ORDERING_ROUNDS {
            let mut pulls = vec![(0.0, 0.0); net.transitions.len()];
            for ((_, changers, _), place) in fields.iter().zip(0..) {
                changers.iter().for_each(|&it| {
                    pulls[it] = (pulls[it].0 + f64::from(place), pulls[it].1 + 1.0)
                });
            }
            for (middle, changers, _) in &mut fields {
                *middle = changers.iter().map(|&it| pulls[it].0 / pulls[it].1).sum::<f64>()
                    / changers.len() as f64;
            }
            fields.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        self.fields = fields.into_iter().map(|it| it.2).collect();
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
            for (cells, _) in &self.fields {
                cells.iter().for_each(|&cell| layout.fields[cell] = layout.fields[cells[0]]);
            }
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
