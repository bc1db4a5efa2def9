//! Folding, removal of repeated and dead instructions, and merging of blocks.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::{Argument, Optimizer, is_boxing};
use crate::ir::{Aliases, Body, Cfg, Cond, Constant, Exit, Fault, Inst, Op, Order, Place, Value};
use crate::types::Ty;
use crate::world::ClassId;

/// A kernel's parameters may take 4 KiB.
const MOST_ARGUMENTS: usize = 400;

/// The instruction that defines each value, as far as the walk has come.
type Known = Vec<Option<(Op, Vec<Value>)>>;

enum Folded {
    Same,
    Into(Op, Vec<Value>),
    Value(Value),
    Gone,
}

impl Optimizer<'_> {
    pub(super) fn simplify(&mut self, body: &mut Body, is_entry: bool) {
        loop {
            body.sort_blocks();
            body.remove_trivial_params();
            merge_blocks(body);
            if !self.fold_body(body, is_entry) {
                break;
            }
        }
        self.remove_dead_code(body);
    }

    /// Says whether it removed an edge, after which more may fold.
    fn fold_body(&mut self, body: &mut Body, is_entry: bool) -> bool {
        let cfg = Cfg::new(body);
        let mut aliases = Aliases::new(body);
        let mut known: Known = vec![None; body.types.len()];
        // Each earlier instance: its block, whether every edge out of that has passed it, its result.
        type Instances = Vec<(usize, bool, Option<Value>)>;
        let mut earlier: FxHashMap<(Op, Vec<Value>, Option<Ty>), Instances> = FxHashMap::default();
        let mut removed_edge = false;
        for index in 0..body.blocks.len() {
            let mut block = std::mem::take(&mut body.blocks[index]);
            let edges = block.edges().count();
            let mut before_any_catch = true;
            for mut inst in std::mem::take(&mut block.insts) {
                inst.args.iter_mut().for_each(|arg| *arg = aliases.get(*arg));
                match self.fold(&inst, body, &known, is_entry) {
                    Folded::Same => {}
                    Folded::Into(op, args) => (inst.op, inst.args) = (op, args),
                    Folded::Value(value) => {
                        inst.result.inspect(|&result| aliases.set(result, value));
                        continue;
                    }
                    Folded::Gone => continue,
                }
                inst.catch.take_if(|_| !self.unit.throws(&inst.op));
                before_any_catch &= inst.catch.is_none();
                if self.is_repeatable(&inst.op) {
                    let key = (inst.op.clone(), inst.args.clone(), inst.result.map(|v| body.ty(v)));
                    let instances = earlier.entry(key).or_default();
                    let covers = |&&(at, passed, _): &&_| {
                        at == index || (passed && cfg.dominates(at, index))
                    };
                    if let Some(&(_, _, value)) = instances.iter().find(covers) {
                        inst.result
                            .zip(value)
                            .inspect(|&(result, value)| aliases.set(result, value));
                        continue;
                    }
                    instances.push((index, before_any_catch, inst.result));
                }
                if let Some(result) = inst.result {
                    known[result.index()] = Some((inst.op.clone(), inst.args.clone()));
                }
                block.insts.push(inst);
            }
            let decided =
                block.exit.operand().and_then(|operand| bits(&known, aliases.get(operand)));
            if let Some(edge) = decided.and_then(|bits| block.exit.taken(bits)) {
                block.exit = Exit::Jump(edge.clone());
            }
            removed_edge |= block.edges().count() < edges;
            body.blocks[index] = block;
        }
        aliases.apply(body);
        removed_edge
    }

    /// Whether a second instance with the same operands adds nothing.
    fn is_repeatable(&self, op: &Op) -> bool {
        match *op {
            Op::Load(Place::Field(field) | Place::Static(field), Order::Plain) => {
                !self.flow.fields[&field].written
            }
            _ => op.is_pure() || matches!(op, Op::Check(_)),
        }
    }

    fn fold(&mut self, inst: &Inst, body: &Body, known: &Known, is_entry: bool) -> Folded {
        let source = |position: usize| {
            let (op, args) = known[inst.args.get(position)?.index()].as_ref()?;
            Some((op, &args[..]))
        };
        let constant = |bits| Folded::Into(Op::Const(bits), Vec::new());
        let operands: Vec<_> = inst.args.iter().map(|&arg| bits(known, arg)).collect();
        if let Some(all) = operands.iter().copied().collect::<Option<Vec<_>>>()
            && let Some(folded) =
                inst.args.first().and_then(|&arg| inst.op.fold(body.ty(arg), &all))
        {
            return constant(folded);
        }
        let class = source(0).and_then(|(op, _)| self.class_made_by(op));
        match (&inst.op, source(0)) {
            (&Op::Compare(cond), Some((Op::Constant(left), _)))
                if let Some((Op::Constant(right), _)) = source(1) =>
            {
                constant(((left == right) == (cond == Cond::Eq)).into())
            }
            (Op::Guarded, _) if class.is_some() => Folded::Value(inst.args[0]),
            (Op::Check(Fault::Null), _) if class.is_some() => Folded::Gone,
            (&Op::Check(fault), _) if Op::passes(fault, &operands) == Some(true) => Folded::Gone,
            (&Op::Compare(cond), _) if class.is_some() && operands[1] == Some(0) => {
                constant((cond == Cond::Ne).into())
            }
            (Op::Compare(Cond::Ne), Some((Op::Compare(_) | Op::ClassIn(..), _)))
                if operands[1] == Some(0) =>
            {
                Folded::Value(inst.args[0])
            }
            (Op::ClassIn(classes, _), _) if let Some(class) = class => {
                constant(classes.contains(&class).into())
            }
            (Op::GetClass, _)
                if let Some(class) = class
                    && self.flow.constants.contains(&Constant::Mirror(class)) =>
            {
                Folded::Into(Op::Constant(Constant::Mirror(class)), Vec::new())
            }
            (Op::Dispatch(targets), _) if let Some(class) = class => {
                let target = targets.iter().find(|(classes, _)| classes.contains(&class));
                target.map_or(Folded::Same, |&(_, method)| {
                    Folded::Into(Op::Call(method), inst.args.clone())
                })
            }
            (Op::Length, Some((Op::NewArray(_) | Op::SharedArray(_), length))) => {
                Folded::Value(length[0])
            }
            (Op::Length, Some((&Op::StackArray(_, length), _))) => constant(length.into()),
            (Op::Length, Some((&Op::Argument(array), _))) => self.argument(Argument::Length(array)),
            (&Op::Load(Place::Static(field), _), _)
                if is_entry && !self.flow.fields[&field].changed =>
            {
                self.argument(Argument::Static(field))
            }
            (&Op::Load(Place::Field(field), _), Some((&Op::Argument(holder), _)))
                if !self.flow.fields[&field].changed =>
            {
                self.argument(Argument::Field(holder, field))
            }
            (&Op::Load(Place::Field(field), _), Some((&Op::Call(method), boxed)))
                if is_boxing(&self.flow.world, method)
                    && self.flow.world[field].owner == self.flow.world[method].owner =>
            {
                Folded::Value(boxed[0])
            }
            (&Op::Load(place @ Place::Field(field), Order::Volatile | Order::Acquire), _)
                if !self.flow.fields[&field].written =>
            {
                Folded::Into(Op::Load(place, Order::Plain), inst.args.clone())
            }
            (&Op::Convert(to), _) if to == body.ty(inst.args[0]) => Folded::Value(inst.args[0]),
            // A double holds twice a float's digits and two more, so rounding twice changes nothing.
            (Op::Convert(Ty::Float), Some((root @ Op::Native("square_root", _), widened)))
                if let Some((Op::Convert(Ty::Double), float)) = &known[widened[0].index()]
                    && body.ty(float[0]) == Ty::Float =>
            {
                Folded::Into(root.clone(), float.clone())
            }
            (Op::Native("position", _), Some((&Op::Const(which @ 3..=5), _))) => self
                .goal
                .block
                .map_or(Folded::Same, |block| constant(block[which as usize - 3].into())),
            _ => Folded::Same,
        }
    }

    /// The class of an instruction's result, if that is one exactly and never null.
    fn class_made_by(&self, op: &Op) -> Option<ClassId> {
        let world = &self.flow.world;
        match *op {
            Op::New(class)
            | Op::NewArray(class)
            | Op::SharedArray(class)
            | Op::StackArray(class, _) => Some(class),
            Op::Constant(Constant::String(_)) => Some(world.string),
            Op::Constant(Constant::Mirror(_)) | Op::GetClass => Some(world.mirror),
            Op::Call(method) if is_boxing(world, method) => Some(world[method].owner),
            _ => None,
        }
    }

    fn argument(&mut self, argument: Argument) -> Folded {
        let arguments = &mut self.unit.arguments;
        let index =
            arguments.iter().position(|&known| known == argument).unwrap_or(arguments.len());
        if index == MOST_ARGUMENTS {
            return Folded::Same;
        }
        arguments.extend((index == arguments.len()).then_some(argument));
        Folded::Into(Op::Argument(index), Vec::new())
    }

    fn remove_dead_code(&self, body: &mut Body) {
        let is_removable = |inst: &Inst| match inst.op {
            Op::Call(method) => is_boxing(&self.flow.world, method) && inst.catch.is_none(),
            ref op => op.is_removable(),
        };
        let mut inputs: Vec<Vec<Value>> = vec![Vec::new(); body.types.len()];
        let mut work = Vec::new();
        for block in &body.blocks {
            for inst in &block.insts {
                match inst.result {
                    _ if !is_removable(inst) => work.extend(&inst.args),
                    Some(result) => inputs[result.index()].extend(&inst.args),
                    None => {}
                }
            }
            work.extend(block.exit.operand());
            for edge in block.edges() {
                for (param, &arg) in body.blocks[edge.to].params.iter().zip(&edge.args) {
                    inputs[param.index()].push(arg);
                }
            }
        }
        let mut live = FixedBitSet::with_capacity(body.types.len());
        while let Some(value) = work.pop() {
            if !live.put(value.index()) {
                work.append(&mut inputs[value.index()]);
            }
        }
        body.retain_params(|param| live[param.index()]);
        for block in &mut body.blocks {
            block
                .insts
                .retain(|inst| !is_removable(inst) || inst.result.is_some_and(|v| live[v.index()]));
        }
    }
}

fn bits(known: &Known, value: Value) -> Option<i64> {
    match known[value.index()] {
        Some((Op::Const(bits), _)) => Some(bits),
        _ => None,
    }
}

/// Appends each block to the one that jumps to it, where that is its only way in.
fn merge_blocks(body: &mut Body) {
    let predecessors = body.predecessors();
    for index in 0..body.blocks.len() {
        while let Exit::Jump(edge) = &body.blocks[index].exit
            && edge.args.is_empty()
            && predecessors[edge.to].len() == 1
        {
            let to = edge.to;
            let next = std::mem::take(&mut body.blocks[to]);
            body.blocks[index].insts.extend(next.insts);
            body.blocks[index].exit = next.exit;
        }
    }
    body.sort_blocks();
}
