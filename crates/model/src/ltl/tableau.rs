//! A formula as a generalised Büchi automaton, by Couvreur's tableau.
//!
//! A state is a set of formulas to satisfy. An edge that puts an until off makes a promise, and a
//! run is accepted when no promise is made on all its edges from some point on.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::formula::{Cube, Formula, Formulas};

/// The most edges in an automaton, and in the expansion of one formula.
pub const MAX_EDGES: usize = 20_000;

pub struct GeneralEdge {
    pub cube: Cube,
    pub promises: u64,
    pub to: usize,
}

/// One way to satisfy a formula: what holds now, and what is left for the next step.
#[derive(Clone, Default, PartialEq, Eq)]
struct Way {
    cube: Cube,
    promises: u64,
    next: BTreeSet<usize>,
}

/// The edges from each state, starting at state 0; `None` when there are too many.
pub fn expand(formulas: &Formulas, root: usize) -> Option<Vec<Vec<GeneralEdge>>> {
    let mut expansion = Expansion { formulas, known: FxHashMap::default() };
    let mut states = vec![BTreeSet::from([root])];
    let mut numbers = FxHashMap::from_iter([(states[0].clone(), 0)]);
    let (mut automaton, mut edge_count) = (Vec::new(), 0);
    while let Some(state) = states.get(automaton.len()).cloned() {
        let mut ways = vec![Way::default()];
        for formula in state {
            ways = both(&ways, &expansion.ways(formula)?)?;
        }
        edge_count += ways.len();
        if edge_count > MAX_EDGES {
            return None;
        }
        let edge = |Way { cube, promises, next }| {
            let to = *numbers.entry(next).or_insert_with_key(|next| {
                states.push(next.clone());
                states.len() - 1
            });
            GeneralEdge { cube, promises, to }
        };
        automaton.push(ways.into_iter().map(edge).collect());
    }
    Some(automaton)
}

struct Expansion<'a> {
    formulas: &'a Formulas,
    known: FxHashMap<usize, Vec<Way>>,
}

impl Expansion<'_> {
    fn ways(&mut self, formula: usize) -> Option<Vec<Way>> {
        if let Some(ways) = self.known.get(&formula) {
            return Some(ways.clone());
        }
        let later =
            |formula, promises| vec![Way { promises, next: [formula].into(), ..Way::default() }];
        let ways = match self.formulas.nodes[formula] {
            Formula::Constant(false) => Vec::new(),
            Formula::Constant(true) => vec![Way::default()],
            Formula::Literal(cube) => vec![Way { cube, ..Way::default() }],
            Formula::And(a, b) => both(&self.ways(a)?, &self.ways(b)?)?,
            Formula::Or(a, b) => either(self.ways(a)?, self.ways(b)?),
            Formula::Next(a) => later(a, 0),
            Formula::Until(a, b) => {
                let put_off = later(formula, self.formulas.promises[&formula]);
                either(self.ways(b)?, both(&self.ways(a)?, &put_off)?)
            }
            Formula::Release(a, b) => {
                both(&self.ways(b)?, &either(self.ways(a)?, later(formula, 0)))?
            }
        };
        self.known.insert(formula, ways.clone());
        Some(ways)
    }
}

fn both(left: &[Way], right: &[Way]) -> Option<Vec<Way>> {
    if left.len() * right.len() > MAX_EDGES {
        return None;
    }
    let joined =
        left.iter().flat_map(|a| right.iter().map(move |b| (a, b))).filter_map(|(a, b)| {
            let (positive, negative) =
                (a.cube.positive | b.cube.positive, a.cube.negative | b.cube.negative);
            (positive & negative == 0).then(|| Way {
                cube: Cube { positive, negative },
                promises: a.promises | b.promises,
                next: &a.next | &b.next,
            })
        });
    Some(either(Vec::new(), joined))
}

/// The union, without the ways that ask for more than another and gain nothing by it.
fn either(mut ways: Vec<Way>, more: impl IntoIterator<Item = Way>) -> Vec<Way> {
    let covers = |a: &Way, b: &Way| {
        a.cube.covers(b.cube) && a.promises & !b.promises == 0 && a.next.is_subset(&b.next)
    };
    for way in more {
        if !ways.iter().any(|known| covers(known, &way)) {
            ways.retain(|known| !covers(&way, known));
            ways.push(way);
        }
    }
    ways
}
