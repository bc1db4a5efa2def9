//! Walks the blocks of one loop level in order, merging the edges into each.

use std::collections::BTreeMap;

use kernel::*;
use uniformity::Uniformity;

use super::{Edge, Epoch, Executor, Intervals};
use crate::inputs::sign_of;
use logic::{FALSE, TRUE, Term};

/// What the executor needs to know about a kernel beforehand.
pub struct Shape {
    /// For a block that every thread from some dominator reaches: that dominator, and whether it is
    /// the header of an inner loop.
    rejoins: Vec<Option<(BlockId, bool)>>,
    /// For each loop, its values that are used after it.
    pub escaping: Vec<Vec<Value>>,
    /// Values that feed an address, a branch or an annotation.
    pub steering: Vec<bool>,
    /// Values that feed an address or an annotation.
    pub indexing: Vec<bool>,
    /// Values that feed a shift's amount, a divisor or a mask.
    pub curving: Vec<bool>,
    /// How each value is most likely read.
    pub signs: Vec<Sign>,
    pub written: Vec<bool>,
    pub pointees: Vec<Option<RegionId>>,
    pub has_warp_sync: bool,
    /// Whether an atomic operation's result feeds an address.
    pub takes_tickets: bool,
    /// Whether a count of bits does.
    pub counts_bits: bool,
    /// Whether a shuffle's mask is computed.
    pub shuffles_in_groups: bool,
}

impl Shape {
    pub fn new(uniformity: &Uniformity<'_>) -> Shape {
        let (kernel, flow) = (uniformity.kernel, &uniformity.flow);
        let homes = kernel.homes();
        let mut escaping = vec![Vec::new(); flow.loops.len()];
        let mut signs: Vec<Sign> = kernel
            .insts
            .iter()
            .map(|inst| if inst.width < 32 { Sign::Unsigned } else { Sign::Signed })
            .collect();
        let written = kernel.written();
        let annotated = kernel.insts.iter().any(|inst| matches!(inst.op, Op::Ghost(_)));
        let trusted = kernel.argument_reductions(flow);
        let (mut indices, mut curves) = (Vec::new(), Vec::new());
        for block in kernel.block_ids() {
            let condition = if let Exit::Branch(condition, ..) = kernel[block].exit {
                Some(condition)
            } else {
                None
            };
            for used in kernel[block]
                .insts
                .iter()
                .flat_map(|&value| kernel[value].args.iter().copied())
                .chain(condition)
            {
                let left =
                    flow.loops_of(homes[used.index()]).take_while(|&id| !flow[id].contains(block));
                left.for_each(|id| escaping[id.index()].push(used));
            }
        }
        escaping.iter_mut().for_each(|values| {
            values.sort_unstable();
            values.dedup();
        });
        for (index, inst) in kernel.insts.iter().enumerate().rev() {
            let sign = match inst.op {
                Op::Compare(Compare::Less(sign))
                | Op::Binary(Binary::Shr(sign) | Binary::Div(sign) | Binary::Rem(sign)) => {
                    Some(sign)
                }
                Op::ZeroExtend => Some(Sign::Unsigned),
                Op::SignExtend => Some(Sign::Signed),
                Op::Binary(Binary::Add) if signs[index] == Sign::Unsigned => Some(Sign::Unsigned),
                _ => None,
            };
            inst.args.iter().zip(sign.into_iter().cycle()).for_each(|(arg, sign)| {
                signs[arg.index()] = if kernel[*arg].width == 1 { Sign::Unsigned } else { sign }
            });
            match inst.op {
                Op::Load(_)
                    if let [region] = kernel.targets[index][..]
                        && kernel[region].element().bytes > 0 =>
                {
                    signs[index] = sign_of(kernel[region].element());
                }
                Op::Binary(Binary::Shl | Binary::Shr(_) | Binary::Div(_) | Binary::Rem(_)) => {
                    curves.push(inst.args[1])
                }
                _ => {}
            }
            // No question is asked about where an input of unknown size is read.
            let input = |&region: &RegionId| {
                let Region { origin, bytes, .. } = &kernel[region];
                matches!(origin, Origin::Argument(..))
                    && bytes.is_none()
                    && !written[region.index()]
            };
            let idle = !annotated && matches!(&kernel.targets[index][..], [only] if input(only));
            if inst.op.access().is_some() && !trusted[index] && !idle
                || matches!(inst.op, Op::Assert(_))
            {
                indices.push(inst.args[0]);
            }
        }
        let indexing = kernel.slice(indices);
        let gives_index =
            |value: Value| indexing[value.index()] && matches!(kernel[value].op, Op::Atomic(..));
        Shape {
            counts_bits: kernel.values().any(|value| {
                indexing[value.index()]
                    && kernel.function_kind(value) == Some(FunctionKind::PopulationCount)
            }),
            shuffles_in_groups: kernel.insts.iter().any(|inst| {
                matches!(inst.op, Op::Shuffle(_)) && kernel.constant(inst.args[0]).is_none()
            }),
            takes_tickets: kernel.values().any(gives_index),
            rejoins: kernel.block_ids().map(|block| rejoin(kernel, flow, block)).collect(),
            escaping,
            steering: kernel.steering(),
            indexing,
            curving: kernel.slice(curves),
            signs,
            written,
            pointees: kernel.pointees(),
            has_warp_sync: kernel.insts.iter().any(|inst| inst.op == Op::WarpSync),
        }
    }
}

fn rejoin(kernel: &Kernel, flow: &Flow, block: BlockId) -> Option<(BlockId, bool)> {
    let level = flow.loops_of(block).find(|&id| flow[id].header != block);
    let dominator = flow.dominators.parent(block)?;
    let inner = flow.loops_of(dominator).take_while(|&id| Some(id) != level).last();
    let start = inner.map_or(dominator, |id| flow[id].header);
    let (mut pending, mut seen) = (vec![start], rustc_hash::FxHashSet::default());
    while let Some(from) = pending.pop() {
        let successors = kernel[from].exit.successors();
        if successors.is_empty()
            || successors
                .iter()
                .any(|&to| to > block || to < start || to == start && inner.is_none())
        {
            return None;
        }
        pending.extend(
            successors.into_iter().filter(|&to| to != block && to > from && seen.insert(to)),
        );
    }
    Some((start, inner.is_some()))
}

/// How one pass over a loop's blocks ends.
#[derive(Default)]
pub struct Ends {
    pub latch: Option<Edge>,
    pub exits: Vec<(BlockId, Edge)>,
    /// The user's invariants about memory, at the header and at the latch.
    pub contents: Vec<(Term, Term)>,
}

impl Executor<'_, '_> {
    /// Makes the scope hold exactly this path. Returns false if the path is impossible.
    pub(super) fn enter(&mut self, path: &[Term]) -> bool {
        let kept = self
            .scoped
            .iter()
            .zip(path)
            .take_while(|(scoped, literal)| scoped.0 == **literal)
            .count();
        if let Some(&(_, mark)) = self.scoped.get(kept) {
            self.terms().restore(mark);
        }
        self.scoped.truncate(kept);
        for &literal in &path[kept..] {
            let mark = self.terms().mark();
            if !self.terms().assume(literal) {
                self.terms().restore(mark);
                return false;
            }
            self.scoped.push((literal, mark));
        }
        true
    }

    /// Joins edges into one. Its path is their disjunction, unless a simpler one is known.
    pub(super) fn merge(&mut self, mut edges: Vec<Edge>, known_path: Option<Vec<Term>>) -> Edge {
        let first = &edges[0].path;
        let shared = (0..first.len())
            .take_while(|&at| edges.iter().all(|edge| edge.path.get(at) == Some(&first[at])))
            .count();
        let mut path = first[..shared].to_vec();
        if edges.len() == 1 {
            return edges.remove(0);
        }
        self.enter(&path);
        let terms = self.terms();
        let conditions: Vec<Term> =
            edges.iter().map(|edge| terms.and(&edge.path[shared..])).collect();
        let epochs = std::array::from_fn(|channel| {
            let cases: Vec<_> = conditions
                .iter()
                .zip(&edges)
                .map(|(&when, edge)| (when, &edge.epochs[channel]))
                .collect();
            Epoch::merge(&cases, terms)
        });
        let phi = |index: usize| {
            self.choose(&conditions, &edges.iter().map(|edge| edge.phis[index]).collect::<Vec<_>>())
        };
        let phis = (0..edges[0].phis.len()).map(phi).collect();
        let any = self.terms().or(&conditions);
        path.extend((any != TRUE).then_some(any));
        Edge { path: known_path.unwrap_or(path), epochs, phis }
    }

    /// The value whose condition holds, given that exactly one does.
    pub(super) fn choose(&mut self, conditions: &[Term], values: &[Term]) -> Term {
        let cases = conditions.iter().zip(values).rev().skip(1);
        cases.fold(values[values.len() - 1], |rest, (&condition, &value)| {
            self.terms().ite(condition, value, rest)
        })
    }

    /// Executes the blocks of a loop once from its header, or those of the whole kernel.
    pub(super) fn run_blocks(&mut self, level: Option<LoopId>, start: Edge) -> Ends {
        let (kernel, flow) = (self.kernel, &self.uniformity.flow);
        let first = level.map_or(BlockId(0), |id| flow[id].header);
        let mut pending = BTreeMap::from([(first, vec![start])]);
        let mut ends = Ends::default();
        while let Some((block, edges)) = pending.pop_first() {
            if block > self.last_block || self.prover.exhaustion().is_some() {
                break;
            }
            let known = self.shape.rejoins[block.index()].filter(|_| block != first);
            let known = known.map(|(from, inner)| {
                let paths = if inner { &self.entries } else { &self.paths };
                paths[from.index()].clone()
            });
            let edge = self.merge(edges, known);
            if !self.enter(&edge.path) {
                continue;
            }
            let onward = match flow.loop_of(block).filter(|&id| Some(id) != level) {
                Some(inner) => {
                    self.entries[block.index()] = edge.path.clone();
                    self.run_loop(inner, edge)
                }
                None => {
                    self.paths[block.index()] = edge.path.clone();
                    kernel
                        .phis(block)
                        .zip(&edge.phis)
                        .for_each(|(phi, &term)| self.values[phi.index()] = term);
                    self.here = edge;
                    self.block = block;
                    if let Some(id) = level.filter(|_| block == first) {
                        self.begin_iteration(id);
                    }
                    for &inst in &kernel[block].insts[self.here.phis.len()..] {
                        self.inst = inst;
                        self.reached[inst.index()] |= !self.probing;
                        self.execute(inst);
                    }
                    self.leave(block)
                }
            };
            for (to, edge) in onward {
                match level {
                    Some(_) if to == first => ends.latch = Some(edge),
                    Some(id) if !flow[id].contains(to) => ends.exits.push((to, edge)),
                    _ => pending.entry(to).or_default().push(edge),
                }
            }
        }
        ends
    }

    fn leave(&mut self, block: BlockId) -> Vec<(BlockId, Edge)> {
        let kernel = self.kernel;
        let targets = match kernel[block].exit {
            Exit::Return => {
                let point = self.point(self.inst);
                self.summary.exits.push((point, self.here.epochs.clone()));
                if self.intervals == Intervals::ByCount
                    && let Some(count) = self.here.epochs[0].only().map(|origin| origin.counters[0])
                {
                    let path = self.path();
                    self.summary.totals.push((path, count));
                }
                Vec::new()
            }
            Exit::Jump(next) => vec![(next, TRUE)],
            Exit::Branch(condition, yes, no) => {
                let condition = self.prover.terms.decide(self.value(condition));
                let otherwise = self.terms().not(condition);
                self.summary.turns.extend([(condition, block, no), (otherwise, block, yes)]);
                vec![(yes, condition), (no, otherwise)]
            }
        };
        let edge = |(to, condition): (BlockId, Term)| {
            let position = kernel.edge_index(block, to);
            let phis = kernel.phis(to).map(|phi| self.value(kernel[phi].args[position])).collect();
            let path = self
                .here
                .path
                .iter()
                .copied()
                .chain((condition != TRUE).then_some(condition))
                .collect();
            (to, Edge { path, epochs: self.here.epochs.clone(), phis })
        };
        let edges: Vec<_> =
            targets.into_iter().filter(|target| target.1 != FALSE).map(edge).collect();
        edges.iter().for_each(|(to, edge)| self.turn_away(block, *to, edge));
        edges
    }
}
