//! Escape analysis: which objects can dissolve into their fields.
//!
//! Objects that meet in a block's parameter, as in `z = z.times(z)`, dissolve together. Their fields
//! are then copied along the edge, which is right only if nothing changes them afterwards. What a
//! loop carries may also escape in the end, if that is the last that is seen of it: only then is it made.

use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Aliases, Block, Body, Fault, Inst, Op, Place, Rmw, Value};
use crate::types::Ty;
use crate::world::{ClassId, World};

/// A block, and a place among its instructions; one past them is its exit.
pub type At = (usize, usize);

pub struct Dissolvable {
    pub classes: FxHashMap<Value, ClassId>,
    /// Those that may also be null, or an object from elsewhere.
    pub mixed: FxHashSet<Value>,
    /// Where a value needs a real object, for the rest of the block.
    pub made_at: Vec<(At, Value)>,
}

pub fn dissolvable(world: &World, body: &Body) -> Dissolvable {
    let (passes, definitions) = (passes(body), body.definitions());
    let made = body.insts().filter(|inst| matches!(inst.op, Op::New(_)));
    let members = spread(made.filter_map(|inst| inst.result).collect(), &passes);
    let (inner, outer): (Vec<_>, Vec<_>) =
        passes.iter().partition(|(arg, _)| members.contains(arg));
    let mixed = outer.iter().map(|&(_, param)| param).filter(|param| members.contains(param));
    let mixed = spread(mixed.collect(), &passes);
    let mut groups = Aliases::new(body);
    for (arg, param) in inner {
        groups.set(groups.get(param), arg);
    }
    let is_constant = |value: Value| {
        definitions[value.index()].is_some_and(|inst| matches!(inst.op, Op::Const(_)))
    };
    let only_looks_inside = |inst: &Inst| match inst.op {
        Op::Load(Place::Field(_), _) | Op::ClassIn(..) => inst.result.is_some(),
        Op::Check(Fault::Null) => true,
        Op::Compare(_) => is_constant(inst.args[1]),
        Op::Store(Place::Field(_), _) => definitions[inst.args[0].index()].is_some(),
        Op::Update(Place::Field(field), Rmw::Swap | Rmw::Add | Rmw::CompareAndSwap, _) => {
            definitions[inst.args[0].index()].is_some()
                && matches!(world[field].ty, Ty::Int | Ty::Long | Ty::Ref)
        }
        Op::Native("monitor_enter" | "monitor_exit", _) => !mixed.contains(&inst.args[0]),
        _ => false,
    };
    let (mut escapes, mut staying, mut classes) = (Vec::new(), Vec::new(), FxHashMap::default());
    let (mut carried, mut locked) = (FxHashSet::default(), FxHashSet::default());
    for (index, block) in body.blocks.iter().enumerate() {
        for (place, inst) in block.insts.iter().enumerate() {
            let escaping = &inst.args[usize::from(only_looks_inside(inst))..];
            escapes.extend(escaping.iter().map(|&value| ((index, place), value)));
            if let (&Op::New(class), Some(object)) = (&inst.op, inst.result) {
                let must_stay = *classes.entry(groups.get(object)).or_insert(class) != class
                    || world.is_subtype(class, world.throwable)
                    || changes_after_copy(body, object);
                staying.extend(must_stay.then_some(object));
            } else if let Op::Native("monitor_enter", _) = inst.op {
                locked.insert(groups.get(inst.args[0]));
            }
        }
        escapes.extend(block.exit.operand().map(|value| ((index, block.insts.len()), value)));
        let backwards = block.edges().filter(|edge| edge.to <= index);
        carried.extend(backwards.flat_map(|edge| &edge.args).map(|&arg| groups.get(arg)));
    }
    for value in staying {
        classes.remove(&groups.get(value));
    }
    let mut made_at: Vec<(At, Value)> = Vec::new();
    for (at, value) in escapes {
        let group = groups.get(value);
        if !classes.contains_key(&group)
            || made_at.iter().any(|made| (made.0.0, made.1) == (at.0, value))
        {
            continue;
        }
        let mut kin = members.iter().filter(|&&member| groups.get(member) == group);
        if carried.contains(&group)
            && !locked.contains(&group)
            && !kin.any(|&member| is_seen_later(body, at, member, member == value))
        {
            made_at.push((at, value));
        } else {
            classes.remove(&group);
        }
    }
    let class_of = |&value: &Value| Some((value, *classes.get(&groups.get(value))?));
    let classes: FxHashMap<_, _> = members.iter().filter_map(class_of).collect();
    made_at.retain(|(_, value)| classes.contains_key(value));
    Dissolvable { classes, mixed, made_at }
}

/// Each value that an edge passes, with the parameter that takes it.
fn passes(body: &Body) -> Vec<(Value, Value)> {
    let edges = body.blocks.iter().flat_map(|block| block.edges());
    edges
        .flat_map(|edge| edge.args.iter().copied().zip(body.blocks[edge.to].params.iter().copied()))
        .collect()
}

/// The values in a set, and the parameters that they reach.
fn spread(mut values: FxHashSet<Value>, passes: &[(Value, Value)]) -> FxHashSet<Value> {
    let mut count = 0;
    while std::mem::replace(&mut count, values.len()) != values.len() {
        for (arg, param) in passes {
            values.extend(values.contains(arg).then_some(*param));
        }
    }
    values
}

/// Whether a value is used from a place on, before it is defined anew. If it `is_made` there, the
/// block's own instructions and exit can use the real object, and do not count.
fn is_seen_later(body: &Body, (start, place): At, value: Value, is_made: bool) -> bool {
    let passes_it = |block: &Block| block.edges().any(|edge| edge.args.contains(&value));
    let uses = |block: &Block, from: usize| {
        block.insts[from..].iter().any(|inst| inst.args.contains(&value))
            || block.exit.operand() == Some(value)
    };
    let defines = |block: &Block| {
        block.params.contains(&value) || block.insts.iter().any(|inst| inst.result == Some(value))
    };
    let first = &body.blocks[start];
    passes_it(first)
        || (!is_made && uses(first, place))
        || reaches(body, first.edges().map(|edge| edge.to).collect(), defines, |block| {
            uses(block, 0) || passes_it(block)
        })
}

/// Whether a store to `object` can follow an edge that passes it on, before it is made anew.
fn changes_after_copy(body: &Body, object: Value) -> bool {
    let edges = body.blocks.iter().flat_map(|block| block.edges());
    let copies = edges.filter(|edge| edge.args.contains(&object)).map(|edge| edge.to).collect();
    let makes = |inst: &Inst| inst.result == Some(object);
    let stores = |inst: &Inst| {
        matches!(inst.op, Op::Store(..) | Op::Update(..)) && inst.args.first() == Some(&object)
    };
    reaches(
        body,
        copies,
        |block| block.insts.iter().any(makes),
        |block| block.insts.iter().any(stores),
    )
}

/// Whether a path from some blocks comes to a `wanted` one without entering one that `stops` it.
fn reaches(
    body: &Body,
    mut work: Vec<usize>,
    stops: impl Fn(&Block) -> bool,
    wanted: impl Fn(&Block) -> bool,
) -> bool {
    let mut seen = FixedBitSet::with_capacity(body.blocks.len());
    while let Some(index) = work.pop() {
        let block = &body.blocks[index];
        if !seen.put(index) && !stops(block) {
            if wanted(block) {
                return true;
            }
            work.extend(block.edges().map(|edge| edge.to));
        }
    }
    false
}
