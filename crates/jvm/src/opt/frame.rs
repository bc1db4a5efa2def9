//! Short arrays that stay in their function move from the heap into its frame.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::ir::{Body, Inst, Op, Order, Place, Value};
use crate::types::Ty;
use crate::world::World;

/// The most that one array, and all those of a function, may take of the stack.
const LARGEST_ARRAY: u32 = 512;
const LARGEST_FRAME: u32 = 1024;

/// Says whether any moved.
pub fn move_arrays_to_frame(world: &World, body: &mut Body) -> bool {
    let mut escapes = FixedBitSet::with_capacity(body.types.len());
    for block in &body.blocks {
        let passed = block.edges().flat_map(|edge| edge.args.iter().copied());
        escapes.extend(passed.chain(block.exit.operand()).map(Value::index));
        for inst in &block.insts {
            let indexes = matches!(
                inst.op,
                Op::Load(Place::Element(_), Order::Plain)
                    | Op::Store(Place::Element(_), Order::Plain)
            );
            escapes.extend(inst.args[usize::from(indexes)..].iter().map(|arg| arg.index()));
        }
    }
    let constant =
        |inst: &Inst| if let Op::Const(bits) = inst.op { Some((inst.result?, bits)) } else { None };
    let constants: FxHashMap<Value, i64> = body.insts().filter_map(constant).collect();
    let bytes = |class, length: u32| {
        world.element(class).filter(|&ty| ty != Ty::Ref).map(|ty| ty.bytes() * length)
    };
    let in_frame = |inst: &Inst| {
        if let Op::StackArray(class, length) = inst.op { bytes(class, length) } else { None }
    };
    let mut frame: u32 = body.insts().filter_map(in_frame).sum();
    let mut moved = false;
    for inst in body.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        if let (&Op::NewArray(class), Some(array)) = (&inst.op, inst.result)
            && !escapes[array.index()]
            && let Some(Ok(length)) =
                constants.get(&inst.args[0]).map(|&length| u16::try_from(length))
            && let Some(bytes) = bytes(class, length.into())
            && bytes <= LARGEST_ARRAY.min(LARGEST_FRAME.saturating_sub(frame))
        {
            (inst.op, inst.args) = (Op::StackArray(class, length.into()), Vec::new());
            frame += bytes;
            moved = true;
        }
    }
    moved
}
