//! Splits a launch where the host chooses among block sizes or among arrays.

use kernel::{Binary, Compare, Field, Kernel, Op, Origin};

use crate::launch::Launch;
use crate::memory::Piece;
use crate::value::{Node, Provenance, Value, Values};

const MOST_CASES: usize = 16;

/// The cases of a launch. In each, some choices are made and are among its conditions.
pub fn split(launch: &Launch, kernel: &Kernel, values: &mut Values) -> Vec<Launch> {
    let mut steering = kernel.fields();
    steering.retain(|field| super::sign_of(field).is_some() && (1..=8).contains(&field.ty.bytes));
    steering.retain(super::steering(kernel));
    let (mut pending, mut cases) = (vec![simplified(launch, values)], Vec::new());
    while let Some(case) = pending.pop() {
        if let Some((input, constant)) =
            case.conditions.iter().find_map(|&test| equation(values, test))
        {
            pending.extend(replaced(&case, input, constant, values));
            continue;
        }
        match choice(&case, kernel, &steering, values)
            .filter(|_| pending.len() + cases.len() + 2 <= MOST_CASES)
        {
            Some(test) => pending.extend(
                [false, true].into_iter().filter_map(|truth| decided(&case, test, truth, values)),
            ),
            None => cases.push(case),
        }
    }
    // A choice that leaves the grid empty launches nothing, as when an optional input is absent.
    let is_empty = |case: &Launch| {
        case.shape.is_some_and(|shape| shape.grid.iter().any(|&size| values.bits(size) == Some(0)))
    };
    if !cases.iter().all(is_empty) {
        cases.retain(|case| !is_empty(case));
    }
    cases
}

/// A launch without the choices that its conditions have made.
fn simplified(launch: &Launch, values: &mut Values) -> Launch {
    let mut case = launch.clone();
    for at in 0..case.conditions.len().min(64) {
        let condition = case.conditions[at];
        let (test, truth) = match values[condition] {
            Node::Constant(_) => continue,
            Node::Binary(Binary::Xor, inner, one) if values.bits(one) == Some(1) => (inner, 0),
            _ => (condition, 1),
        };
        let bit = values.constant(truth, 1);
        let new = values.substitute(&case.values(), &[(test, bit)]);
        case.map(|value| new[&value]);
        case.conditions[at] = condition;
    }
    case
}

/// The input that a condition fixes, and its value.
fn equation(values: &Values, condition: Value) -> Option<(Value, Value)> {
    let Node::Compare(Compare::Equal, input, constant) = values[condition] else { return None };
    (matches!(values[input], Node::Input(..)) && values.bits(constant).is_some())
        .then_some((input, constant))
}

/// A test that decides something which a proof needs to be constant.
fn choice(
    launch: &Launch,
    kernel: &Kernel,
    steering: &[Field],
    values: &mut Values,
) -> Option<Value> {
    let shape = launch.shape?;
    for size in shape.block.into_iter().chain(shape.cluster.into_iter().flatten()) {
        let is_fixed = |arm: Value| matches!(values[arm], Node::Constant(_) | Node::Select(..));
        let mut inner = size;
        while let Node::Extend(_, next) | Node::Extract(next, _) = values[inner] {
            inner = next;
        }
        if let Node::Select(test, yes, no) = values[inner]
            && (is_fixed(yes) || is_fixed(no))
        {
            return Some(test);
        }
    }
    // Conventions and preconditions are for an open argument, and must not hide a constant one.
    let has_assertions = kernel.values().any(|value| matches!(kernel[value].op, Op::Assert(_)));
    for field in steering {
        let Some(argument) = launch.arguments.get(usize::from(field.parameter)) else { continue };
        let mut word = argument.word(field.offset.into(), field.ty.bytes as u8, values);
        while let Node::Extend(_, inner) | Node::Extract(inner, 0) = values[word] {
            word = inner;
        }
        if let Node::Select(test, yes, no) = values[word] {
            match [yes, no].map(|arm| values.bits(arm).is_some()) {
                [false, false] => {}
                _ if [yes, no].iter().any(|&arm| {
                    values.origin(arm).is_some_and(|origin| origin.provenance == Provenance::Lost)
                }) => {}
                [true, true] if !has_assertions => {}
                _ => return Some(test),
            }
        }
    }
    kernel.regions.iter().find_map(|region| {
        let Origin::Argument(parameter, at) = region.origin else { return None };
        let address = launch.arguments.get(usize::from(parameter))?.word(at.into(), 8, values);
        let Node::Select(test, yes, no) = values[values.base(address)?] else { return None };
        [yes, no].iter().all(|&arm| values.bits(arm).is_none()).then_some(test)
    })
}

/// The case of a launch in which a test has a truth value, unless its conditions rule that out.
fn decided(launch: &Launch, test: Value, truth: bool, values: &mut Values) -> Option<Launch> {
    let bit = values.constant(truth.into(), 1);
    let mut case = replaced(launch, test, bit, values)?;
    case.conditions.push(if truth { test } else { values.not(test) });
    Some(case)
}

/// A launch with a constant in place of a value, unless a condition then fails.
fn replaced(launch: &Launch, old: Value, constant: Value, values: &mut Values) -> Option<Launch> {
    let (mut case, new) = (launch.clone(), values.substitute(&launch.values(), &[(old, constant)]));
    case.map(|value| new[&value]);
    // The input may also be read from a struct that is passed whole.
    if let Node::Input(run, at) = values[old] {
        let bytes = i64::from(values.width(old) / 8);
        for argument in &mut case.arguments {
            for piece in argument.pieces.clone() {
                let start = match values[piece.value] {
                    Node::Suffix(whole, start) if whole == run => start,
                    _ if piece.value == run => 0,
                    _ => continue,
                };
                if start <= at && at + bytes <= start + piece.bytes {
                    argument.write(
                        piece.at + at - start,
                        &[Piece { at: 0, bytes, value: constant }],
                        values,
                    );
                }
            }
        }
    }
    case.conditions.iter().all(|&test| values.bits(test) != Some(0)).then_some(case)
}
