//! The `Code` attribute, from bytes to instructions.

use super::pool::{Pool, Reader};
use super::{Code, Handler, Insn, Invoke, Literal, Malformed, Result, Shuffle, read_attributes};
use crate::ir::{BinOp, Cond};
use crate::types::{Ty, descriptor_of};

/// Families of opcodes go through the types in this order.
const TYPES: [Ty; 8] =
    [Ty::Int, Ty::Long, Ty::Float, Ty::Double, Ty::Ref, Ty::Byte, Ty::Char, Ty::Short];
const CONDITIONS: [Cond; 6] = [Cond::Eq, Cond::Ne, Cond::Lt, Cond::Ge, Cond::Gt, Cond::Le];

pub fn code(bytes: &[u8], pool: &Pool) -> Result<Code> {
    let mut attribute = Reader(bytes);
    attribute.u32()?;
    let length = attribute.u32()? as usize;
    let mut input = Reader(attribute.take(length)?);
    let (mut insns, mut offsets) = (Vec::new(), Vec::new());
    while !input.0.is_empty() {
        let offset = length - input.0.len();
        offsets.push(offset);
        insns.push(instruction(&mut input, offset, pool)?);
    }
    let index_of = |offset: usize| {
        offsets.binary_search(&offset).map_err(|_| Malformed("it jumps to no instruction"))
    };
    for target in insns.iter_mut().flat_map(Insn::targets_mut) {
        *target = index_of(*target)?;
    }
    let from = |offset: u16| offsets.partition_point(|&start| start < offset.into());
    let handlers = attribute.list(|row| {
        let range = from(row.u16()?)..from(row.u16()?);
        let target = index_of(row.u16()?.into())?;
        Ok(Handler { range, target, class: pool.optional_class(row.u16()?)? })
    })?;
    let (mut starts, mut parameters) = (Vec::new(), Vec::new());
    for (name, mut content) in read_attributes(&mut attribute, pool)? {
        if &*name == "LineNumberTable" {
            starts.extend(content.list(|row| Ok((from(row.u16()?), u32::from(row.u16()?))))?);
        } else if &*name == "LocalVariableTable" {
            for row in content
                .list(|row| Ok([row.u16()?, row.u16()?, row.u16()?, row.u16()?, row.u16()?]))?
            {
                if let [0, _, name, _, slot] = row {
                    parameters.push((slot, pool.name(name)?));
                }
            }
        }
    }
    starts.sort_by_key(|&(start, _)| start);
    let line_of = |index| starts[..starts.partition_point(|&(start, _)| start <= index)].last();
    let lines = (0..insns.len()).map(|index| line_of(index).map_or(0, |&(_, line)| line)).collect();
    Ok(Code { insns, lines, handlers, parameters })
}

fn instruction(input: &mut Reader<'_>, offset: usize, pool: &Pool) -> Result<Insn> {
    let near = |input: &mut Reader<'_>| Ok(offset.wrapping_add(input.u16()? as i16 as usize));
    let far = |input: &mut Reader<'_>| Ok(offset.wrapping_add(input.u32()? as i32 as usize));
    let bits = |ty, bits: i64| Insn::Push(Literal::Bits(ty, bits));
    let wide = input.0[0] == 196;
    input.take(wide.into())?;
    let local = |input: &mut Reader<'_>| if wide { input.u16() } else { input.u8().map(u16::from) };
    let opcode = usize::from(input.u8()?);
    Ok(match opcode {
        0 => Insn::Nop,
        1 => bits(Ty::Ref, 0),
        2..=8 => Insn::int(opcode as i32 - 3),
        9..=10 => bits(Ty::Long, opcode as i64 - 9),
        11..=13 => bits(Ty::Float, ((opcode - 11) as f32).to_bits().into()),
        14..=15 => bits(Ty::Double, ((opcode - 14) as f64).to_bits() as i64),
        16 => Insn::int((input.u8()? as i8).into()),
        17 => Insn::int((input.u16()? as i16).into()),
        18 => Insn::Push(pool.literal(input.u8()?.into())?),
        19..=20 => Insn::Push(pool.literal(input.u16()?)?),
        21..=25 => Insn::Load(TYPES[opcode - 21], local(input)?),
        26..=45 => Insn::Load(TYPES[(opcode - 26) / 4], (opcode as u16 - 26) % 4),
        46..=53 => Insn::ArrayLoad(TYPES[opcode - 46]),
        54..=58 => Insn::Store(local(input)?),
        59..=78 => Insn::Store((opcode as u16 - 59) % 4),
        79..=86 => Insn::ArrayStore(TYPES[opcode - 79]),
        87..=88 => Insn::Shuffle(Shuffle::Pop(opcode - 86)),
        89..=94 => {
            Insn::Shuffle(Shuffle::Dup { slots: 1 + (opcode - 89) / 3, under: (opcode - 89) % 3 })
        }
        95 => Insn::Shuffle(Shuffle::Swap),
        96..=115 => {
            use BinOp::*;
            Insn::Binary([Add, Sub, Mul, Div, Rem][(opcode - 96) / 4])
        }
        116..=119 => Insn::Negate,
        120..=131 => {
            use BinOp::*;
            Insn::Binary([Shl, Shr, Ushr, And, Or, Xor][(opcode - 120) / 2])
        }
        132 if wide => Insn::Increment(input.u16()?, (input.u16()? as i16).into()),
        132 => Insn::Increment(input.u8()?.into(), (input.u8()? as i8).into()),
        133..=144 => {
            let (from, other) = ((opcode - 133) / 3, (opcode - 133) % 3);
            Insn::Convert(TYPES[other + usize::from(other >= from)])
        }
        145..=147 => Insn::Convert(TYPES[opcode - 140]),
        148 | 149 | 151 => Insn::Order { unordered: -1 },
        150 | 152 => Insn::Order { unordered: 1 },
        153..=158 => Insn::IfZero(CONDITIONS[opcode - 153], near(input)?),
        159..=166 => Insn::If(CONDITIONS[(opcode - 159) % 6], near(input)?),
        167 => Insn::Goto(near(input)?),
        170..=171 => {
            input.take(3 - offset % 4)?;
            let default = far(input)?;
            let first = input.u32()? as i32;
            let cases: Result<Vec<_>> = if opcode == 170 {
                (first..=input.u32()? as i32).map(|key| Ok((key, far(input)?))).collect()
            } else {
                (0..first).map(|_| Ok((input.u32()? as i32, far(input)?))).collect()
            };
            Insn::Switch(cases?, default)
        }
        172..=176 => Insn::Return(Some(TYPES[opcode - 172])),
        177 => Insn::Return(None),
        178 => Insn::GetStatic(pool.member(input.u16()?)?),
        179 => Insn::PutStatic(pool.member(input.u16()?)?),
        180 => Insn::GetField(pool.member(input.u16()?)?),
        181 => Insn::PutField(pool.member(input.u16()?)?),
        182 => Insn::Invoke(Invoke::Virtual, pool.member(input.u16()?)?),
        183 => Insn::Invoke(Invoke::Special, pool.member(input.u16()?)?),
        184 => Insn::Invoke(Invoke::Static, pool.member(input.u16()?)?),
        185 => Insn::Invoke(Invoke::Virtual, pool.member((input.u32()? >> 16) as u16)?),
        186 => Insn::InvokeDynamic(pool.call_site((input.u32()? >> 16) as u16)?),
        187 => Insn::New(pool.class(input.u16()?)?),
        188 => {
            let arrays = ["[Z", "[C", "[F", "[D", "[B", "[S", "[I", "[J"];
            let array = arrays.get(usize::from(input.u8()?).wrapping_sub(4));
            Insn::NewArray((*array.ok_or(Malformed("it has an unknown array type"))?).into(), 1)
        }
        189 => Insn::NewArray(format!("[{}", descriptor_of(&pool.class(input.u16()?)?)).into(), 1),
        190 => Insn::Length,
        191 => Insn::Throw,
        192 => Insn::Cast(pool.class(input.u16()?)?),
        193 => Insn::InstanceOf(pool.class(input.u16()?)?),
        194 => Insn::MonitorEnter,
        195 => Insn::MonitorExit,
        197 => Insn::NewArray(pool.class(input.u16()?)?, input.u8()?),
        198..=199 => Insn::IfZero(CONDITIONS[opcode - 198], near(input)?),
        200 => Insn::Goto(far(input)?),
        168 | 169 | 201 => return Err(Malformed("it uses subroutines, which Java 6 retired")),
        _ => return Err(Malformed("it has an unknown instruction")),
    })
}
