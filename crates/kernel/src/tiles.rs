//! Recognises the tiles of several warps in cooperative groups.
//!
//! The library keeps their barriers, and a slot for each warp's value, in shared memory that the
//! driver reserves. It spins on the barriers, which become signals here. Its use of the slots is
//! trusted, so those accesses only move data.

use rustc_hash::FxHashMap;

use crate::*;

const RESERVED: &str = "%reserved_smem_offset_1";

/// The same kernel with signals for its tiles' barriers, if it has any and all are understood.
pub fn model(kernel: Kernel) -> Kernel {
    let is_start = |inst: &Inst| matches!(inst.op, Op::Pure(function) if kernel[function].kind == FunctionKind::ReservedShared);
    let is_atomic = |inst: &Inst| matches!(inst.op, Op::Atomic(access, _) if access.strength == Strength::BlockAtomic);
    if !kernel.insts.iter().any(is_start) || !kernel.insts.iter().any(is_atomic) {
        return kernel;
    }
    let (mut placed, reserved) = (kernel.clone(), RegionId(kernel.regions.len() as u32));
    placed.regions.push(Region {
        name: "reserved shared memory".to_owned(),
        space: Space::Shared,
        origin: Origin::Symbol(RESERVED.to_owned()),
        bytes: Some(288),
        alignment: 8,
        ty: Default::default(),
        initial: None,
    });
    let placed = placed.rewritten(&|b, value, _| {
        is_start(&kernel[value]).then(|| {
            let start = b.push(Op::Address(reserved), &[], 64);
            b.resize(start, 32, Sign::Unsigned)
        })
    });
    let Some(changes) = recognise(&placed) else { return kernel };
    let mut modelled = placed.rewritten(&|b, value, read| {
        let (op, args) = changes.get(&value)?;
        let args: Arguments = args.iter().map(|&arg| read(b, arg)).collect();
        Some(b.push(*op, &args, placed[value].width))
    });
    modelled.presume(Presumption::TileCollectives);
    modelled
}

/// What each instruction that deals with the reserved memory becomes.
fn recognise(kernel: &Kernel) -> Option<FxHashMap<Value, (Op, Arguments)>> {
    let is_reserved =
        |region: &Region| matches!(&region.origin, Origin::Symbol(name) if name == RESERVED);
    let reserved = RegionId(kernel.regions.iter().position(is_reserved)? as u32);
    let (users, mut changes) = (kernel.users(), FxHashMap::default());
    let signal = |step| Op::Signal(Signal::Warps(step));
    for value in kernel.values().filter(|&value| kernel.targets(value).contains(&reserved)) {
        let Inst { op, ref args, .. } = kernel[value];
        let Some(access) = op.access() else { continue };
        (kernel.targets(value) == [reserved]).then_some(())?;
        let ghost = Access { strength: Strength::Ghost, ..access };
        let change = match op {
            Op::Load(_) if !access.is_atomic() => (Op::Load(ghost), args.clone()),
            Op::Store(_) if !access.is_atomic() => (Op::Store(ghost), args.clone()),
            Op::Atomic(_, Update { operation: Rmw::Or, .. }) if access.bytes == 4 => {
                (signal(TileStep::Arrive), args.clone())
            }
            Op::Atomic(_, Update { operation: Rmw::And, .. }) if access.bytes == 4 => {
                (signal(TileStep::Keep), args.clone())
            }
            Op::Load(_) => {
                let (masked, bits) = only_use(kernel, &users, value, Op::Binary(Binary::And))?;
                let (test, wanted) = only_use(kernel, &users, masked, Op::Compare(Compare::Equal))?;
                let step = match kernel.constant(wanted) {
                    _ if bits > value => return None,
                    Some(0) => TileStep::AwaitClear,
                    _ if wanted == bits => TileStep::AwaitSet,
                    _ => return None,
                };
                // The wait ends only once its test succeeds, which folds the loop away.
                changes.insert(test, (Op::Const(1), Arguments::new()));
                (signal(step), [args[0], bits][..].into())
            }
            _ => return None,
        };
        changes.insert(value, change);
    }
    Some(changes).filter(|changes| !changes.is_empty())
}

/// The one instruction that uses a value, if it is of some kind, and its other operand.
fn only_use(kernel: &Kernel, users: &[Arguments], value: Value, op: Op) -> Option<(Value, Value)> {
    let &[user] = &users[value.index()][..] else { return None };
    let other = kernel[user].args.iter().find(|&&arg| arg != value)?;
    (kernel[user].op == op).then_some((user, *other))
}
