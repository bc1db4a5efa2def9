//! What an address is an offset from, as far as that shows before pointers are inferred.

use rustc_hash::FxHashSet;

use crate::*;

/// An address is followed back through at most this many values.
const MOST_STEPS: usize = 400;

/// The start of an array.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Base {
    Region(RegionId),
    /// Something that the host passed, which is global.
    Argument,
    /// The shared memory of some block of the cluster.
    Remote,
}

/// The one base of an address. `actual` gives the value that stands for another.
pub fn base_of(kernel: &Kernel, address: Value, actual: &dyn Fn(Value) -> Value) -> Option<Base> {
    let bases = bases_of(kernel, address, actual)?;
    if let [only] = bases[..] { Some(only) } else { None }
}

/// All the bases that an address may have.
pub fn bases_of(
    kernel: &Kernel,
    address: Value,
    actual: &dyn Fn(Value) -> Value,
) -> Option<Vec<Base>> {
    let (mut pending, mut seen, mut found) = (vec![address], FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop().map(actual) {
        if !seen.insert(value) {
            continue;
        }
        let inst = &kernel[value];
        let base = match inst.op {
            _ if seen.len() > MOST_STEPS => return None,
            Op::Address(region) => Base::Region(region),
            Op::Remote => Base::Remote,
            Op::Parameter(..) if inst.width == 64 => Base::Argument,
            op => {
                match (op, &inst.args[..]) {
                    (Op::Phi, sources) | (Op::Select, [_, sources @ ..]) => pending.extend(sources),
                    (Op::Binary(Binary::Sub), &[pointer, _]) => pending.push(pointer),
                    (Op::Binary(Binary::Add), &[a, b]) => {
                        let sides = [a, b].map(actual);
                        let named = sides.iter().find(|&&v| matches!(kernel[v].op, Op::Address(_)));
                        let mut open = sides.iter().filter(|&&v| !is_offset(kernel, v, actual, 4));
                        let only = open.next().filter(|_| open.next().is_none());
                        pending.push(*named.or(only)?);
                    }
                    _ => return None,
                }
                continue;
            }
        };
        found.extend((!found.contains(&base)).then_some(base));
    }
    Some(found)
}

/// Whether a value is plainly no pointer.
fn is_offset(kernel: &Kernel, value: Value, actual: &dyn Fn(Value) -> Value, depth: u32) -> bool {
    let inst = &kernel[actual(value)];
    match inst.op {
        Op::Const(_) | Op::SignExtend | Op::Binary(Binary::Mul | Binary::Shl) => true,
        // A shared address fits in 32 bits.
        Op::ZeroExtend => kernel[actual(inst.args[0])].op != Op::Extract(0),
        // What a cycle of sums adds to itself is as much an offset as what it starts from.
        Op::Phi | Op::Binary(Binary::Add | Binary::Sub) => inst.args.iter().all(|&arg| {
            let step = &kernel[actual(arg)];
            let cycles = inst.op == Op::Phi
                && step.op == Op::Binary(Binary::Add)
                && actual(step.args[0]) == actual(value);
            depth > 0
                && is_offset(kernel, if cycles { step.args[1] } else { arg }, actual, depth - 1)
        }),
        _ => false,
    }
}
