//! A model as code on packed words, written once and printed for both engines.

mod apply;
mod branch;
mod cuda;
mod frame;
mod inspect;
mod ir;
mod merge;
mod native;
mod net;
mod reduce;
mod rules;
mod symmetry;

use fixedbitset::FixedBitSet;
use model::Model;

pub use native::{Effort, Native, Scratch, Successor};
pub use symmetry::least_image;

use crate::Deadlock;
use crate::analysis::Analysis;
use crate::engine::{bin, hash};
use crate::layout::Layout;
use crate::reduction::Reducer;
use frame::{Context, Frame};
use ir::{Builder, Function, Type};

/// The flags in a function's result. The device code is given the same values.
pub mod flag {
    /// An assertion is false, a fault occurs, or there is a deadlock and that is being checked.
    pub const VIOLATION: u64 = 1 << 56;
    /// A value does not fit the layout.
    pub const MISFIT: u64 = 1 << 57;
    /// The observer's edge is not enabled, so there is no successor.
    pub const BLOCKED: u64 = 1 << 58;
    /// The observer's edge lies on no cycle.
    pub const OFF_CYCLE: u64 = 1 << 59;
}

/// Where `inspect` puts the number of enabled transitions that it left out as redundant.
const SKIPPED_SHIFT: u32 = 32;

/// A set of transitions of more words than this is taken to be sparse.
const MAX_SHORT_SET_WORDS: usize = 4;

pub struct Program {
    pub layout: Layout,
    /// The model's number for each bit of the set of transitions. One more bit is the stutter.
    pub transitions: Vec<usize>,
    pub set_words: usize,
    pub has_observer: bool,
    /// Whether the engines note which transitions are ever enabled.
    pub notes_fired: bool,
    /// How many peaks `inspect` raises, in the words after the set.
    pub measures: usize,
    /// The packed initial states.
    pub initial: Vec<u64>,
    /// For each word, the bits that decide which rank owns a state. Empty if there are no ranks.
    pub owner_masks: Vec<u64>,
    is_net: bool,
    tables: Tables,
    /// `(state, cleared set, tag)`: fills in the transitions to take. Returns flags, how many were
    /// skipped, and in the low half how many edges the observer has here (1 without one).
    inspect: Function,
    /// `(state, copy of it, transition, choice, edge)`: turns the copy into the successor. Returns
    /// flags, and in the low half how many choices the transition has.
    apply: Function,
    /// `(state)`: whether the observer accepts.
    accepting: Function,
    /// For the CPU alone, with the most words that it fills.
    observe: Option<(Function, usize)>,
}

#[derive(Default)]
struct Tables {
    ints: Vec<i32>,
    words: Vec<u64>,
}

impl Tables {
    /// Returns where the values start.
    fn add_ints(&mut self, values: impl IntoIterator<Item = i32>) -> usize {
        let offset = self.ints.len();
        self.ints.extend(values);
        offset
    }

    /// Returns where the set starts.
    fn add_set(&mut self, members: impl IntoIterator<Item = usize>, words: usize) -> usize {
        let offset = self.words.len();
        self.words.extend(set_words(members, words));
        offset
    }

    fn add_sets<'a>(
        &mut self,
        sets: impl IntoIterator<Item = &'a FixedBitSet>,
        words: usize,
    ) -> usize {
        let offset = self.words.len();
        self.words.extend(sets.into_iter().flat_map(|set| set_words(set.ones(), words)));
        offset
    }
}

fn set_words(members: impl IntoIterator<Item = usize>, words: usize) -> Vec<u64> {
    let mut set = vec![0; words];
    members.into_iter().for_each(|member| set[member / 64] |= 1 << (member % 64));
    set
}

/// What a program is made from, besides its layout.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub model: &'a Model,
    pub analysis: &'a Analysis,
    pub deadlock: Deadlock,
    pub reducer: Option<&'a Reducer>,
}

impl Program {
    pub fn new(recipe: Recipe, layout: Layout) -> Program {
        let Recipe { model, analysis, .. } = recipe;
        let mut tables = Tables::default();
        let table_offsets =
            model.tables.iter().map(|table| tables.add_ints(table.iter().copied())).collect();
        let initial_offset = tables.add_ints(model.initial.iter().copied());
        // An older checkpoint may have a plain layout for a net.
        let net = analysis.net.as_ref().filter(|_| !layout.codes.is_empty());
        let is_related = layout.related_cells();
        let context =
            Context { model, net, layout: &layout, is_related, table_offsets, initial_offset };
        let set_words =
            (analysis.live.len() + usize::from(model.observer.is_some())).div_ceil(64).max(1);
        let inspect = inspect::build(&context, recipe, set_words, &mut tables);
        let apply = apply::build(&context, analysis, &mut tables);
        let mut b = Builder::default();
        let accepts = match &model.observer {
            Some(observer) => Frame::new(&context).truth(&mut b, observer.accepting).value,
            None => b.int(0),
        };
        let accepts = b.convert(accepts, Type::I64);
        let observe = model.rules.as_ref().and_then(|rules| {
            let most = rules.observations.iter().map(Vec::len).max().unwrap_or(0);
            (most > 0 || rules.view.is_some())
                .then(|| (rules::observe(&context, rules, &mut tables), most.div_ceil(64)))
        });
        let symmetries = model.rules.as_ref().map_or(&[][..], |rules| &rules.symmetries);
        let initial = model.initial_states().iter();
        Program {
            initial: initial
                .flat_map(|state| symmetry::least_image(&layout, symmetries, state))
                .collect(),
            notes_fired: model.rules.is_some() || model.is_petri_net && model.observer.is_none(),
            measures: model.measures.len(),
            observe,
            owner_masks: Vec::new(),
            is_net: net.is_some(),
            transitions: analysis.live.iter().map(|live| live.number).collect(),
            set_words,
            has_observer: model.observer.is_some(),
            tables,
            inspect,
            apply,
            accepting: b.finish(accepts),
            layout,
        }
    }

    /// The rank that owns a state. It depends on the vector alone, since ranks number parts differently.
    #[inline]
    pub fn owner(&self, state: &[u64], ranks: u64) -> usize {
        bin(hash(state.iter().zip(&self.owner_masks).map(|(word, mask)| word & mask)), ranks)
    }

    /// The model's numbers of the transitions in a set.
    pub fn members(&self, set: &[u64]) -> Vec<usize> {
        let has = |position: usize| {
            set.get(position / 64).is_some_and(|it| it >> (position % 64) & 1 != 0)
        };
        (0..self.transitions.len()).filter(|&it| has(it)).map(|it| self.transitions[it]).collect()
    }

    /// The same for two programs only if they do the same.
    pub fn digest(&self) -> u64 {
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.cuda_functions().as_bytes());
        hasher.update(bytemuck::cast_slice(&self.tables.ints));
        hasher.update(bytemuck::cast_slice(&self.tables.words));
        bytemuck::pod_read_unaligned(&hasher.finalize().as_bytes()[..8])
    }

    /// Roughly how many operations it may take to inspect a state.
    pub fn size(&self) -> usize {
        self.inspect.values.len()
    }

    /// The constant tables that the code loads from.
    pub fn tables(&self) -> (&[i32], &[u64]) {
        (&self.tables.ints, &self.tables.words)
    }
}
