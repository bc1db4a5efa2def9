//! Many conditions at once, with jumps over the parts that a cheap test makes needless.
//!
//! Each condition is a list of tests. Those that start alike share a branch, so they form a tree.

use std::collections::BTreeMap;

use model::{BinaryOp, Expr, ExprId, Exprs};
use rustc_hash::FxHashMap;

use super::frame::Frame;
use super::ir::{Binary, Builder, Type, Value};

/// Fewer operations than this cost less than a mispredicted jump over them.
const MIN_SKIPPED: usize = 48;
/// An expression that several branches need is computed before them if it has this many nodes.
const MIN_HOISTED: u32 = 12;
/// The most nodes that are taken apart for one condition, which bounds the work on shared ones.
const MAX_OPENED: usize = 20_000;

/// An expression, and the truth that it must have.
pub type Test = (ExprId, bool);
/// The number of a bit, and tests that set it if they all pass.
type Way<'a> = (usize, &'a [Test]);
/// Adds bits to the word of this number.
type Emit<'a> = &'a dyn Fn(&mut Builder, usize, Value);

/// The ways in which a test can pass, each as a list of smaller ones.
pub fn ways(exprs: &Exprs, test: Test) -> Vec<Vec<Test>> {
    let (mut ways, mut fuel) = (Vec::new(), MAX_OPENED);
    let mut pending = vec![vec![test]];
    while let Some(mut tests) = pending.pop() {
        let last = tests.pop().expect("a way has a test");
        let options = flatten(exprs, last, false, &mut fuel);
        if options.len() > 1 {
            pending
                .extend(options.into_iter().rev().map(|option| [&tests[..], &[option]].concat()));
            continue;
        }
        let parts = flatten(exprs, last, true, &mut fuel);
        tests.extend(&parts);
        if parts.len() > 1 { pending.push(tests) } else { ways.push(tests) }
    }
    ways
}

/// The operands of a large conjunction, or of a large disjunction.
fn flatten(exprs: &Exprs, test: Test, is_conjunction: bool, fuel: &mut usize) -> Vec<Test> {
    let (mut pending, mut parts) = (vec![test], Vec::new());
    while let Some((expr, truth)) = pending.pop() {
        match exprs[expr] {
            _ if *fuel == 0 || exprs.size(expr) < MIN_HOISTED => parts.push((expr, truth)),
            Expr::Binary(BinaryOp::Eq, inner, zero)
                if exprs.as_constant(zero) == Some(0) && exprs.is_boolean(inner) =>
            {
                pending.push((inner, !truth))
            }
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b)
                if ((op == BinaryOp::And) == truth) == is_conjunction =>
            {
                *fuel -= 1;
                pending.extend([(b, truth), (a, truth)]);
            }
            _ => parts.push((expr, truth)),
        }
    }
    parts
}

fn passes(b: &mut Builder, frame: &mut Frame, (expr, truth): Test) -> Value {
    let value = frame.truth(b, expr).value;
    if truth { value } else { b.is_zero(value) }
}

/// Emits the bit of each way that passes.
pub fn branch(b: &mut Builder, exprs: &Exprs, frame: &mut Frame, ways: &[Way], emit: Emit) {
    let (mut words, mut costly) = (BTreeMap::new(), Vec::new());
    for group in ways.chunk_by(|a, b| a.1.first() == b.1.first()) {
        let later = group.iter().flat_map(|way| way.1.iter().skip(1)).take(MIN_SKIPPED);
        let later: Vec<Value> = later.map(|&test| passes(b, frame, test)).collect();
        if 3 * group.len() + b.pending_cost(&later, MIN_SKIPPED) >= MIN_SKIPPED
            && !group[0].1.is_empty()
        {
            costly.push(group);
            continue;
        }
        for &(position, tests) in group {
            let each: Vec<Value> = tests.iter().map(|&test| passes(b, frame, test)).collect();
            let all =
                each.into_iter().reduce(|all, one| b.and(all, one)).unwrap_or_else(|| b.int(1));
            let (bit, none) = (b.placed(all, position as u32 % 64), b.word(0));
            let word = words.entry(position / 64).or_insert(none);
            *word = b.or(*word, bit);
        }
    }
    words.into_iter().for_each(|(word, bits)| emit(b, word, bits));
    hoist(b, exprs, frame, &costly);
    for group in costly {
        let condition = passes(b, frame, group[0].1[0]);
        let rest: Vec<Way> = group.iter().map(|&(position, all)| (position, &all[1..])).collect();
        b.when(condition, |b| branch(b, exprs, frame, &rest, emit));
    }
}

/// Whether any of the ways passes, as 0 or 1.
pub fn any(b: &mut Builder, exprs: &Exprs, frame: &mut Frame, ways: &[Vec<Test>]) -> Value {
    let none = b.word(0);
    let found = b.var(none);
    let ways: Vec<Way> = ways.iter().map(|tests| (0, &tests[..])).collect();
    branch(b, exprs, frame, &ways, &|b, _, bits| b.set_bits(found, bits));
    let (found, one) = (b.get(found), b.int(1));
    let found = b.convert(found, Type::I32);
    b.binary(Binary::And, found, one)
}

/// Computes what three or more of the branches need, so that the code stays linear in size.
fn hoist(b: &mut Builder, exprs: &Exprs, frame: &mut Frame, branches: &[&[Way]]) {
    let mut users = FxHashMap::<ExprId, (usize, u32)>::default();
    for (number, ways) in branches.iter().enumerate().filter(|_| branches.len() >= 3) {
        let mut pending: Vec<ExprId> =
            ways.iter().flat_map(|way| &way.1[1..]).map(|test| test.0).collect();
        while let Some(expr) = pending.pop() {
            let (last, count) = users.entry(expr).or_insert((usize::MAX, 0));
            if *last == number || exprs.size(expr) < MIN_HOISTED {
                continue;
            }
            (*last, *count) = (number, *count + 1);
            if *count < 3 {
                pending.extend(exprs[expr].operands());
            } else {
                let value = frame.compute(b, expr).value;
                b.compute(value);
            }
        }
    }
}
