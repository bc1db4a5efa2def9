//! Scalars that every thread loads for itself from an array that the kernel writes, as under a lock.
//!
//! If that load does not race, all threads of a block get one value. A simulation does not know that, and
//! where the value decides a barrier it would follow each thread's own.

use kernel::*;
use uniformity::{Uniformity, Variance};

/// The kernel in which each such load that runs at most once, and decides a barrier, gives an unknown
/// function of the block. A thread that loads anything else traps, which none does before the first race.
pub fn shared_by_blocks(kernel: &Kernel) -> Option<Kernel> {
    let written = kernel.written();
    let is_candidate = |&value: &Value| {
        let is_changed =
            |&region: &RegionId| kernel[region].space == Space::Global && written[region.index()];
        matches!(kernel[value].op, Op::Load(access) if access.strength == Strength::Plain)
            && kernel.targets(value).iter().all(is_changed)
    };
    let mut loads: Vec<Value> = kernel.values().filter(is_candidate).collect();
    (!loads.is_empty() && kernel.protocol().is_none()).then_some(())?;
    let barriers: Vec<Value> =
        kernel.values().filter(|&value| matches!(kernel[value].op, Op::Barrier(..))).collect();
    let deciding = kernel.slice(kernel.guards(&barriers));
    loads.retain(|load| deciding[load.index()]);
    (!loads.is_empty()).then_some(())?;
    let (uniformity, homes) = (Uniformity::new(kernel), kernel.homes());
    loads.retain(|&load| {
        uniformity.of(load).possible & Variance::THREADS == 0
            && uniformity.control(homes[load.index()]).possible & Variance::THREADS == 0
            && uniformity.flow.loop_of(homes[load.index()]).is_none()
    });
    (!loads.is_empty()).then_some(())?;
    Some(kernel.rewritten(&|b, value, read| {
        let number = loads.iter().position(|&load| load == value)?;
        let Inst { op, ref args, width, .. } = kernel[value];
        let address = read(b, args[0]);
        let loaded = b.push(op, &[address], width);
        let block = [0, 1, 2].map(|axis| b.push(Op::Special(Special::Block(axis)), &[], 32));
        let common = b.pure(&format!("scalar{number}"), &block, width);
        let agrees = b.compare(Compare::Equal, loaded, common);
        let (trap, next) = (b.new_block(), b.new_block());
        b.end(Exit::Branch(agrees, next, trap), trap);
        b.push(Op::Trap, &[], 0);
        b.end(Exit::Return, next);
        Some(common)
    }))
}
