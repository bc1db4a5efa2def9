//! Second versions of inner loops, without their checks.
//!
//! A guard before the loop runs its invariant instructions and tests each index of the form
//! `scale * counter + offset` at the first and last count. If anything fails, the loop runs as
//! written, so an exception is still thrown at the right moment.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{BinOp, Body, Cond, Exit, Fault, Inst, Loop, Op, Order, Value};
use crate::types::Ty;

/// Larger loops gain too little to be compiled twice.
const LARGEST: usize = 600;

/// An instruction, by block and place in it.
pub type At = (usize, usize);

/// A loop's counter: it goes from its value at entry towards `bound`.
pub struct Counter {
    pub value: Value,
    pub step: i64,
    pub bound: Value,
    /// Added to the bound, the last value for which the body can run.
    pub to_last: i64,
    /// The values that are the counter plus the step.
    pub next: Vec<Value>,
}

/// `scale * counter + offset`, as C expressions whose arithmetic wraps.
#[derive(Clone)]
pub struct Linear {
    pub scale: String,
    pub offset: String,
}

pub struct Version {
    /// In the order in which the guard runs them.
    pub hoisted: Vec<At>,
    pub counter: Option<Counter>,
    /// The bounds checks that the guard makes: where each is, its index and its length.
    pub ranges: Vec<(At, Linear, Value)>,
}

/// Plans a version of an innermost loop, if that would lose a check. `name` gives a value's C.
pub fn plan(body: &Body, the_loop: &Loop, name: impl Fn(Value) -> String) -> Option<Version> {
    let blocks = the_loop.blocks.ones();
    let insts: Vec<(At, &Inst)> = blocks
        .flat_map(|block| {
            body.blocks[block].insts.iter().enumerate().map(move |(i, inst)| ((block, i), inst))
        })
        .collect();
    if insts.len() > LARGEST {
        return None;
    }
    let mut varying: FxHashSet<Value> =
        the_loop.blocks.ones().flat_map(|block| body.blocks[block].params.clone()).collect();
    let may_change = |place| {
        insts.iter().any(|(_, inst)| match inst.op {
            Op::Store(other, Order::Plain | Order::Initial)
            | Op::Update(other, _, Order::Relaxed) => other == place,
            Op::Check(_) => false,
            ref op => !op.is_removable(),
        })
    };
    let mut hoisted = Vec::new();
    for &(at, inst) in &insts {
        let can_move = match inst.op {
            Op::Load(place, Order::Plain) => !may_change(place),
            ref op => op.is_pure() || matches!(op, Op::Check(_)),
        };
        if can_move && !inst.args.iter().any(|arg| varying.contains(arg)) {
            hoisted.push(at);
        } else {
            varying.extend(inst.result);
        }
    }
    let counter = counter(body, the_loop, &varying);
    let mut ranges = Vec::new();
    if let Some(counter) = &counter {
        let mut linear = FxHashMap::default();
        linear.insert(counter.value, Linear { scale: "1".into(), offset: "0".into() });
        for &(at, inst) in &insts {
            let form = |value: Value| match varying.contains(&value) {
                true => linear.get(&value).cloned(),
                false => Some(Linear { scale: "0".into(), offset: name(value) }),
            };
            match (&inst.op, &inst.args[..], inst.result) {
                (Op::Check(Fault::Bounds), &[index, length], _)
                    if at.0 != the_loop.header
                        && varying.contains(&index)
                        && !varying.contains(&length) =>
                {
                    ranges.extend(form(index).map(|index| (at, index, length)));
                }
                (&Op::Binary(op), &[a, b], Some(result)) if body.ty(a) == Ty::Int => {
                    let combined = form(a).zip(form(b)).and_then(|(a, b)| combine(op, a, b));
                    linear.extend(combined.map(|combined| (result, combined)));
                }
                _ => {}
            }
        }
    }
    let is_check =
        |&(block, index): &At| matches!(body.blocks[block].insts[index].op, Op::Check(_));
    (!ranges.is_empty() || hoisted.iter().any(is_check)).then_some(Version {
        hoisted,
        counter,
        ranges,
    })
}

fn combine(op: BinOp, a: Linear, b: Linear) -> Option<Linear> {
    let apply = |left: &str, sign: &str, right: &str| match (left, sign, right) {
        ("0", "*" | "<<", _) | (_, "*", "0") => "0".to_owned(),
        (same, "+" | "-", "0") | ("0", "+", same) | ("1", "*", same) => same.to_owned(),
        (_, "<<", _) => format!("(i32)((u32){left} << ({right} & 31))"),
        _ => format!("(i32)((u32){left} {sign} {right})"),
    };
    let (sign, by) = match op {
        BinOp::Add => ("+", b),
        BinOp::Sub => ("-", b),
        BinOp::Mul if a.scale == "0" && b.scale != "0" => return combine(op, b, a),
        BinOp::Mul if b.scale == "0" => ("*", Linear { scale: b.offset.clone(), ..b }),
        BinOp::Shl if b.scale == "0" => ("<<", Linear { scale: b.offset.clone(), ..b }),
        _ => return None,
    };
    Some(Linear {
        scale: apply(&a.scale, sign, &by.scale),
        offset: apply(&a.offset, sign, &by.offset),
    })
}

fn counter(body: &Body, the_loop: &Loop, varying: &FxHashSet<Value>) -> Option<Counter> {
    let (header, definitions) = (&body.blocks[the_loop.header], body.definitions());
    let inside = |block: usize| the_loop.blocks[block];
    let Exit::Branch(test, [yes, no]) = &header.exit else { return None };
    let test = definitions[test.index()]?;
    let Op::Compare(mut cond) = test.op else { return None };
    // Nothing in the body may run unless the test has passed.
    let handlers_inside =
        header.insts.iter().any(|inst| inst.catch.as_ref().is_some_and(|edge| inside(edge.to)));
    if inside(yes.to) == inside(no.to) || handlers_inside {
        return None;
    }
    let (mut value, mut bound) = (test.args[0], test.args[1]);
    if inside(no.to) {
        cond = cond.negated();
    }
    if varying.contains(&bound) {
        (value, bound, cond) = (bound, value, cond.swapped());
    }
    let position = header.params.iter().position(|&param| param == value)?;
    let edges = the_loop.blocks.ones().flat_map(|block| body.blocks[block].edges());
    let next: Vec<_> =
        edges.filter(|edge| edge.to == the_loop.header).map(|edge| edge.args[position]).collect();
    let step_to = |next: &Value| {
        let inst = definitions[next.index()].filter(|inst| inst.args.first() == Some(&value))?;
        let Op::Const(by) = definitions[inst.args.get(1)?.index()]?.op else { return None };
        let is_after_test = header.insts.iter().all(|early| early.result != Some(*next));
        match inst.op {
            Op::Binary(BinOp::Add) if is_after_test => Some(by),
            Op::Binary(BinOp::Sub) if is_after_test => Some(-by),
            _ => None,
        }
    };
    let step =
        step_to(&next[0]).filter(|&step| next.iter().all(|next| step_to(next) == Some(step)))?;
    let to_last = match (cond, step.signum()) {
        (Cond::Lt, 1) => -1,
        (Cond::Le, 1) | (Cond::Ge, -1) => 0,
        (Cond::Gt, -1) => 1,
        _ => return None,
    };
    (body.ty(value) == Ty::Int && !varying.contains(&bound)).then_some(Counter {
        value,
        step,
        bound,
        to_last,
        next,
    })
}
