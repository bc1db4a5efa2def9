//! Puts one input in place of a tree of choices.
//!
//! A parser's result is such a tree, between what it read, its defaults and its marks for failure.
//! What it read may be any number, so nothing is lost there.

use kernel::Sign;
use rustc_hash::FxHashSet;

use super::inputs::{inputs, is_plain, provenance};
use crate::launch::Launch;
use crate::value::{Node, Provenance, Unknown, Value, Values};

/// A larger tree is left as it is.
const LARGEST_TREE: usize = 512;

/// A choice that is made of more values than this costs the solver more than it tells.
const LARGEST_CHOICE: usize = 16;

/// What some choices choose between.
fn leaves(values: &Values, choice: Value) -> Option<Vec<Value>> {
    let (mut pending, mut seen, mut found) = (vec![choice], FxHashSet::default(), Vec::new());
    while seen.len() < LARGEST_TREE {
        let Some(value) = pending.pop() else { return Some(found) };
        match values[value] {
            _ if !seen.insert(value) => {}
            Node::Select(_, yes, no) => pending.extend([yes, no]),
            Node::Extend(_, inner) | Node::Extract(inner, 0) if values.width(inner) >= 32 => {
                pending.push(inner)
            }
            _ => found.push(value),
        }
    }
    None
}

fn changed(launch: &Launch, changes: &[(Value, Value)], values: &mut Values) -> Launch {
    let (mut launch, new) = (launch.clone(), values.substitute(&launch.values(), changes));
    launch.map(|value| new[&value]);
    launch
}

/// The launch for any parsed numbers, and for their defaults, which conventions must not hide.
pub fn simplify(launch: &Launch, values: &mut Values) -> Vec<Launch> {
    let (mut general, mut defaults) = (launch.clone(), Vec::new());
    for choice in values.closure(launch.values()).into_iter().rev() {
        let width = values.width(choice);
        let is_candidate = matches!(values[choice], Node::Select(..)) && width >= 32;
        let Some(leaves) = is_candidate.then(|| leaves(values, choice)).flatten() else { continue };
        let is_parsed = |leaf: &Value| values.origin(*leaf).is_some_and(|origin| origin.is_parsed);
        let constants: Vec<i128> = leaves
            .iter()
            .filter_map(|&leaf| Some(Sign::Signed.read(values.bits(leaf)?, values.width(leaf))))
            .collect();
        // Zero and minus one mark a failure.
        let usual: Vec<i128> =
            constants.iter().copied().filter(|number| !(-1..=0).contains(number)).collect();
        let is_bare =
            leaves.iter().all(|&leaf| matches!(values[leaf], Node::Input(..) | Node::Constant(_)));
        let Some(&read) =
            leaves.iter().find(|leaf| is_parsed(leaf)).filter(|_| is_bare && usual.len() <= 1)
        else {
            continue;
        };
        let input = values.fresh(Unknown::parsed(), width);
        let simpler = changed(&general, &[(choice, input)], values);
        let rest = values.closure(simpler.values());
        if rest.contains(&input) && !rest.contains(&read) {
            let name = launch.names.iter().find(|(value, _)| *value == read);
            general = simpler;
            general.names.extend(name.map(|(_, name)| (input, name.clone())));
            defaults.extend(
                usual.first().map(|&number| (input, values.constant(number as u64, width))),
            );
        }
    }
    let usual = (!defaults.is_empty()).then(|| changed(&general, &defaults, values));
    let is_possible =
        |launch: &Launch| launch.conditions.iter().all(|&test| values.bits(test) != Some(0));
    usual.filter(is_possible).into_iter().chain([general]).collect()
}

/// The launch with any number in place of each large choice. What is computed from one keeps its
/// relation to it, as a grid does to a width.
pub fn without_large_choices(launch: &Launch, values: &mut Values) -> Launch {
    let (mut pending, mut seen, mut changes) = (launch.values(), FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        let width = values.width(value);
        if !seen.insert(value) {
            continue;
        }
        let is_large = matches!(values[value], Node::Select(..))
            && [32, 64].contains(&width)
            && values.closure([value]).len() > LARGEST_CHOICE;
        let arms = is_large.then(|| leaves(values, value)).flatten().unwrap_or_default();
        // A choice among constants has a range, and one among pointers says which are equal.
        let is_pointer = |&arm: &Value| {
            width == 64 && values.bits(arm) == Some(0)
                || values.base(arm).is_some_and(|base| values.is_object(base))
        };
        if arms.iter().all(|&arm| values.bits(arm).is_some()) || arms.iter().any(is_pointer) {
            pending.extend(values[value].operands());
            continue;
        }
        // A convention must not hide a constant that the host may choose.
        let origin = |&arm: &Value| {
            let all = inputs(values, arm).into_iter().map(|input| provenance(values, input));
            all.max().filter(|_| is_plain(values, arm)).unwrap_or(Provenance::Lost)
        };
        let origin = arms.iter().map(origin).fold(Provenance::Opaque, Provenance::max);
        changes.push((value, values.fresh(Unknown::new(origin, None), width)));
    }
    changed(launch, &changes, values)
}
