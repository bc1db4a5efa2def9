//! A kernel's own `assert` about what it is given, as a precondition.

use kernel::*;

use crate::options::Options;

/// What a condition is computed from.
#[derive(Default)]
struct Sources {
    parameters: bool,
    coordinates: bool,
    /// Memory that the kernel never writes.
    inputs: bool,
    /// Anything else, such as what other threads have computed.
    results: bool,
}

fn sources(kernel: &Kernel, conditions: Vec<Value>, written: &[bool]) -> Sources {
    let (used, mut sources) = (kernel.slice(conditions), Sources::default());
    for value in kernel.values().filter(|value| used[value.index()]) {
        let is_input = |region: &RegionId| {
            !written[region.index()]
                && kernel[*region].initial.is_none()
                && kernel[*region].space != Space::Shared
        };
        match kernel[value].op {
            Op::Parameter(..) | Op::Special(Special::BlockSize(_) | Special::GridSize(_)) => {
                sources.parameters = true
            }
            Op::Special(_) | Op::Phi => sources.coordinates = true,
            Op::Load(_) if kernel.targets(value).iter().all(is_input) => sources.inputs = true,
            op => sources.results |= !op.is_pure(),
        }
    }
    sources
}

/// The kernel with each `assert` assumed that is about loaded inputs, or about its parameters and
/// sizes alone. With no launch in view, so is one that relates those to a thread's place.
pub fn assumed(kernel: &Kernel, options: &Options) -> Option<Kernel> {
    let is_failure = |&inst: &Value| {
        kernel[inst].op == Op::Assert(Claim::Assertion)
            && kernel.constant(kernel[inst].args[0]) == Some(0)
    };
    let failures: Vec<Value> = kernel.values().filter(is_failure).collect();
    if failures.is_empty() || options.strict || options.harmless_externals {
        return None;
    }
    let (homes, written) = (kernel.homes(), kernel.written());
    let deciders = control_dependence(kernel, &Tree::post_dominators(kernel));
    let (mut assumed, mut changed) = (kernel.clone(), false);
    for failure in failures {
        let conditions = deciders[homes[failure.index()].index()]
            .iter()
            .filter_map(|&block| kernel.branch_condition(block));
        let Sources { parameters, coordinates, inputs, results } =
            sources(kernel, conditions.collect(), &written);
        if !results && (inputs || parameters && (!coordinates || options.launch.is_none())) {
            assumed.insts[failure.index()].op = Op::Assume(true);
            changed = true;
        }
    }
    changed.then_some(assumed)
}
