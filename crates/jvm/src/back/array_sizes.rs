//! The sizes of a race view's arrays, and whether the code in view relates each to its indexes.

use std::collections::{BTreeMap, BTreeSet};

use super::race_view::Viewer;
use crate::inspect::Array;
use crate::ir::{Exit, Op, Place, Value};
use crate::launch::Term;
use crate::types::Ty;

impl Viewer<'_> {
    /// The arrays of one dimension that the kernel is given.
    pub(super) fn arrays(&mut self) -> Vec<Array> {
        let mut indexed: BTreeMap<usize, (Ty, Vec<Value>)> = BTreeMap::new();
        for inst in self.body.insts() {
            if let Op::Load(Place::Element(ty), _)
            | Op::Store(Place::Element(ty), _)
            | Op::Update(Place::Element(ty), ..) = inst.op
                && let Some(array) = self.argument_behind(inst.args[0]).filter(|_| ty != Ty::Ref)
            {
                indexed.entry(array).or_insert((ty, Vec::new())).1.push(inst.args[1]);
            }
        }
        let array = |(array, (ty, indexes)): (usize, (Ty, Vec<Value>))| {
            let own = self.sources(&Term::Apply(Op::Length, vec![self.case.terms[array].clone()]));
            let is_own = |term: &Term| self.sources(term).iter().all(|source| own.contains(source));
            let is_related = self.steering(indexes).is_some_and(|terms| terms.iter().all(is_own));
            let spell = |source: &Term| self.spell(source, usize::MAX, false);
            let sources = is_related.then(|| own.iter().map(spell).collect());
            let bytes = format!("{} * {}", self.length(array), ty.bytes());
            Array { name: self.argument(array), bytes, sources }
        };
        indexed.into_iter().map(array).collect()
    }

    /// The numbers from outside that a term is computed from.
    fn sources(&self, term: &Term) -> Vec<Term> {
        let parts = match term {
            Term::Apply(Op::Length, array) => {
                let mut made = self.case.lengths.iter();
                match made.find(|(argument, _)| self.case.terms[**argument] == array[0]) {
                    Some((_, length)) => std::slice::from_ref(length),
                    None => return vec![term.clone()],
                }
            }
            Term::Apply(Op::Load(..), _) | Term::Leaf(..) | Term::Kernel => {
                return vec![term.clone()];
            }
            Term::Apply(_, args) => args,
        };
        let mut sources = Vec::new();
        for source in parts.iter().flat_map(|part| self.sources(part)) {
            sources.extend((!sources.contains(&source)).then_some(source));
        }
        sources
    }

    /// The host's values that some indexes, and the tests on the way to them, depend on. `None` if
    /// integers in memory, or sizes that are not in view, count too.
    fn steering(&self, mut pending: Vec<Value>) -> Option<Vec<Term>> {
        let blocks = &self.body.blocks;
        let tests =
            blocks.iter().filter(|block| matches!(block.exit, Exit::Branch(..) | Exit::Switch(..)));
        pending.extend(tests.filter_map(|block| block.exit.operand()));
        let (mut terms, mut seen) = (vec![self.case.count.clone()?], BTreeSet::new());
        while let Some(value) = pending.pop() {
            if !seen.insert(value.index()) {
                continue;
            }
            let Some(inst) = self.definitions[value.index()] else {
                for edge in blocks.iter().flat_map(|block| block.edges()) {
                    let at = blocks[edge.to].params.iter().position(|&param| param == value);
                    pending.extend(at.map(|at| edge.args[at]));
                }
                continue;
            };
            match inst.op {
                Op::Argument(argument) => terms.push(self.case.terms[argument].clone()),
                Op::Load(..) | Op::Update(..) | Op::Length => return None,
                _ => pending.extend(&inst.args),
            }
        }
        Some(terms)
    }
}
