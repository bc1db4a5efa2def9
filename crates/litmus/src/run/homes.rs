//! Where each location of an instance lies on the card.

use memory_model::{Mechanism, Proxy, Queue};
use report::Diagnostic;

use super::Refusal;
use crate::flow::Flow;
use crate::instruction::{Alu, Form, Instruction, Op, Operand, Type, Update};
use crate::{Space, Test};

const MAX_SHARED_ARRAYS: u32 = 16;
const MAX_ARRAY_BYTES: u32 = 256;
/// What `wgmma` reads of each instance: one row of a core matrix.
pub(super) const MATRIX_ROW_BYTES: u32 = 16;

/// Where a location lies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Home {
    pub space: Space,
    /// Its array's number among those of its space, the bytes that each instance has of that, and its
    /// own place in them.
    pub region: u32,
    pub stride: u32,
    pub offset: u32,
    pub ty: Type,
    pub initial: i64,
    /// The first thread of its block that uses it.
    pub owner: usize,
    /// Whether several blocks share it through their cluster.
    pub distributed: bool,
    /// Whether it lies in a surface, which only surface and texture instructions reach.
    pub in_surface: bool,
}

impl Home {
    /// The offset, the size and the initial value of each of its parts of up to 64 bits.
    pub fn words(&self) -> Vec<(u32, u32, i64)> {
        match self.ty {
            Type::B128 => vec![
                (self.offset, 8, self.initial & 0xffff_ffff),
                (self.offset + 8, 8, (self.initial as u64 >> 32) as i64),
            ],
            ty => vec![(self.offset, ty.bits() / 8, self.initial)],
        }
    }
}

/// Whether the test's untyped values, which have 64 bits, are sure to fit in 32.
pub(super) fn stays_small(test: &Test) -> bool {
    let small = |value: i64| (-1 << 12..1 << 12).contains(&value);
    let is_small =
        |operand: &Operand| !matches!(operand, Operand::Constant(value) if !small(*value));
    let loops = test.threads.iter().any(|thread| thread.has_loop());
    let mut sums = 0;
    let mut tame = |alu: Alu, operands: &[Operand]| match alu {
        // A bounded loop can add a small number only so often, but could double without end.
        Alu::Add | Alu::Sub => {
            sums += 1;
            !loops || operands.iter().any(|operand| matches!(operand, Operand::Constant(_)))
        }
        Alu::Mul | Alu::Shl => false,
        _ => true,
    };
    let code = test.instructions().all(|instruction| match &instruction.op {
        op if op.access().is_some_and(|access| access.is_mbarrier) => true,
        Op::Compute { alu, operands, .. } => operands.iter().all(is_small) && tame(*alu, operands),
        Op::Atomic { update: Update::Alu(alu), operands, .. } => {
            is_small(&operands[0]) && tame(*alu, &operands[..1])
        }
        Op::Atomic { operands, .. } => operands.iter().all(is_small),
        Op::Store { value, .. } => is_small(value),
        _ => true,
    });
    let registers =
        test.threads.iter().flat_map(|thread| &thread.registers).map(|register| register.initial);
    code && sums <= 16
        && registers
            .chain(test.locations.iter().filter(|it| !it.is_mbarrier).map(|it| it.initial))
            .all(small)
}

pub(super) fn homes(test: &Test, flow: &Flow, narrow: bool) -> Result<Vec<Home>, Refusal> {
    let (accesses, mut regions, mut homes) = (flow.accesses(test), [0; 2], Vec::<Home>::new());
    let refuse = |message: String| {
        Err(Refusal::Bad(Diagnostic::error(format!("{}: {message}", test.file()))))
    };
    for (index, (location, ty)) in test.locations.iter().zip(flow.location_types(test)).enumerate()
    {
        let users = || accesses[index].iter().map(|access| access.0);
        let is_at_home =
            |&thread: &usize| location.block.is_none_or(|it| it == test.threads[thread].place);
        let owner = users().chain(0..test.threads.len()).find(is_at_home).unwrap_or(0);
        let ty = if ty == Type::Untyped && narrow { Type::S32 } else { ty };
        let reach = |(_, access): &(usize, &Instruction)| match access.form {
            Form::Copy(bytes) if !location.is_mbarrier && location.offset % bytes.min(16) == 0 => {
                bytes
            }
            _ if access.op.mechanism() == Some(Mechanism::Group(Queue::Matrix)) => MATRIX_ROW_BYTES,
            _ => 0,
        };
        let end = location.offset + accesses[index].iter().map(reach).fold(ty.bits() / 8, u32::max);
        if location.array == index {
            regions[location.space as usize] += 1;
        }
        homes.push(Home {
            space: location.space,
            region: homes
                .get(location.array)
                .map_or(regions[location.space as usize].max(1) - 1, |it| it.region),
            stride: end.next_power_of_two(),
            offset: location.offset,
            ty,
            initial: location.initial,
            owner,
            distributed: !users().all(|thread| is_at_home(&thread)),
            in_surface: accesses[index]
                .iter()
                .any(|it| it.1.op.access().is_some_and(|it| it.proxy == Proxy::Surface)),
        });
        homes[location.array].stride = homes[location.array].stride.max(homes[index].stride);
    }
    for (index, location) in test.locations.iter().enumerate() {
        let (name, bytes) = (test.location_name(index), homes[index].ty.bits() / 8);
        homes[index].stride = homes[location.array].stride;
        let inside = |other: &&crate::test::Location| {
            other.array == location.array
                && (location.offset..location.offset + bytes).contains(&other.offset)
        };
        if homes[index].stride > MAX_ARRAY_BYTES {
            return refuse(format!(
                "`{name}` and its copies can span at most {MAX_ARRAY_BYTES} bytes in a run"
            ));
        } else if location.offset % bytes != 0 || test.locations.iter().filter(inside).count() > 1 {
            return refuse(format!("`{name}` has no room for 64 bits; give its accesses a type"));
        }
    }
    if regions[Space::Shared as usize] > MAX_SHARED_ARRAYS {
        return refuse(format!("a run can have at most {MAX_SHARED_ARRAYS} shared locations"));
    }
    Ok(homes)
}
