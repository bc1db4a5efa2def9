//! What part the inputs from outside play in the values of a launch.

use kernel::Binary;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::value::{Node, Provenance, Value, Values};

pub fn inputs(values: &Values, root: Value) -> Vec<Value> {
    let mut all = values.closure([root]);
    all.retain(|&value| matches!(values[value], Node::Input(..)));
    all
}

/// Drops each comparison with an input that nothing else mentions, since that input can satisfy it.
pub fn drop_idle(values: &Values, conditions: &mut Vec<Value>, roots: &[Value]) {
    let mut uses: FxHashMap<Value, usize> = FxHashMap::default();
    roots
        .iter()
        .chain(&*conditions)
        .flat_map(|&root| inputs(values, root))
        .for_each(|input| *uses.entry(input).or_default() += 1);
    let is_alone = |input: &Value| {
        uses[input] == 1
            && values
                .origin(*input)
                .is_some_and(|origin| origin.range.is_none() && !origin.is_power)
    };
    conditions.retain(|&condition| {
        let test = if let Node::Binary(Binary::Xor, inner, _) = values[condition] { inner } else { condition };
        !matches!(values[test], Node::Compare(_, a, b) if [a, b].iter().any(|&side| is_onto(values, side, &is_alone)))
    });
}

pub fn provenance(values: &Values, input: Value) -> Provenance {
    values.origin(input).map_or(Provenance::Lost, |origin| origin.provenance)
}

/// Finds the inputs from outside that scale an extent. One that is only added to another is an
/// offset, unless that other is among the `divisors`, as in `(n + size - 1) / size`.
pub fn find_sizes(
    values: &Values,
    extent: Value,
    divisors: &[Value],
    sizes: &mut FxHashSet<Value>,
) {
    let is_slack = |term: Value| inputs(values, term).iter().all(|input| divisors.contains(input));
    match values[extent] {
        Node::Input(..)
            if provenance(values, extent) != Provenance::Lost && values.width(extent) >= 16 =>
        {
            _ = sizes.insert(extent)
        }
        Node::Extend(_, inner)
        | Node::Extract(inner, 0)
        | Node::Rounded(inner, _)
        | Node::Binary(Binary::Shl | Binary::Shr(_) | Binary::And, inner, _) => {
            find_sizes(values, inner, divisors, sizes)
        }
        Node::Binary(Binary::Div(_), a, b) => {
            find_sizes(values, a, &inputs(values, b), sizes);
            find_sizes(values, b, &[], sizes);
        }
        Node::Binary(Binary::Mul | Binary::Min(_), a, b)
        | Node::Exact(Binary::Mul, a, b)
        | Node::Select(_, a, b)
            if values.closure([extent]).len() < 200 =>
        {
            [a, b].into_iter().for_each(|operand| find_sizes(values, operand, &[], sizes))
        }
        Node::Binary(op @ (Binary::Add | Binary::Sub), a, b) | Node::Exact(op, a, b) => {
            if is_slack(b) {
                find_sizes(values, a, divisors, sizes)
            } else if is_slack(a) && op == Binary::Add {
                find_sizes(values, b, divisors, sizes)
            }
        }
        _ => {}
    }
}

/// The `n` and the `d` of `(n + d - 1) / d`.
pub fn rounded_up(values: &Values, value: Value) -> Option<[Value; 2]> {
    let operands = |value: Value| match values[value] {
        Node::Binary(Binary::Add | Binary::Sub, a, b)
        | Node::Exact(Binary::Add | Binary::Sub, a, b) => Some((a, b)),
        _ => None,
    };
    let Node::Binary(Binary::Div(_), sum, by) = values[value] else { return None };
    let (rest, last) = operands(sum)?;
    let is_folded = values.bits(last)?.checked_add(1) == values.bits(by);
    let whole = if is_folded { rest } else { operands(rest).filter(|sum| sum.1 == by)?.0 };
    Some([whole, by])
}

/// Whether a value is an input, or a product of inputs, perhaps in other units.
pub fn is_plain(values: &Values, value: Value) -> bool {
    match values[value] {
        Node::Input(..) | Node::Constant(_) => true,
        Node::Extend(_, inner) | Node::Extract(inner, 0) => is_plain(values, inner),
        _ if let Some(both) = rounded_up(values, value) => {
            both.iter().all(|&at| is_plain(values, at))
        }
        Node::Binary(Binary::Mul | Binary::Div(_) | Binary::Shl, a, b)
        | Node::Exact(Binary::Mul, a, b) => is_plain(values, a) && is_plain(values, b),
        _ => false,
    }
}

/// Whether a value can be any size by the choice of an input that nothing else mentions.
pub fn is_onto(values: &Values, value: Value, is_alone: &dyn Fn(&Value) -> bool) -> bool {
    let is_onto = |operand: Value| is_onto(values, operand, is_alone);
    match values[value] {
        Node::Input(..) => is_alone(&value),
        Node::Extend(_, inner) | Node::Extract(inner, 0) => {
            values.width(inner) >= 32 && is_onto(inner)
        }
        Node::Binary(Binary::Div(_), a, _) => is_onto(a),
        _ => false,
    }
}
