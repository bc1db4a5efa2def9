//! Reads and writes operands.

use ptx::Operand;

use super::function::{Binding, Frame, Slots};
use crate::*;

/// The width of a PTX type that fits a value.
pub fn width_of(ty: &str) -> Option<u8> {
    ptx::type_bits(ty).filter(|&bits| bits <= 64).map(|bits| bits as u8)
}

pub fn sign_of(ty: &str) -> Sign {
    if ty.starts_with('s') { Sign::Signed } else { Sign::Unsigned }
}

impl<'a> Frame<'_, '_, 'a> {
    pub fn label(&self, name: &str) -> Option<BlockId> {
        match self.scopes.iter().rev().find_map(|scope| scope.get(name))? {
            Binding::Label(block) => Some(*block),
            _ => None,
        }
    }

    /// Finds a name. A numbered register gets its variable when it is first met.
    pub fn lookup(&mut self, name: &'a str) -> Option<Binding> {
        let prefix = name.trim_end_matches(|c: char| c.is_ascii_digit());
        for scope in self.scopes.iter_mut().rev().filter(|scope| !scope.is_empty()) {
            if let Some(binding) = scope.get(name).filter(|b| !matches!(b, Binding::Registers(..)))
            {
                return Some(binding.clone());
            }
            if let Some(&Binding::Registers(width, count)) = scope.get(prefix)
                && name[prefix.len()..].parse().is_ok_and(|number: u64| number < count)
            {
                let register = match width {
                    Some(width) => Binding::Register(self.lifter.b.variable(width)),
                    None => Binding::Unmodelled,
                };
                scope.insert(name, register.clone());
                return Some(register);
            }
        }
        Some(Binding::Memory([(0, self.lifter.module_variable(name)?)].into()))
    }

    /// The memory that an operand names.
    pub fn slots(&mut self, operand: &Operand<'a>) -> Option<Slots> {
        let Operand::Name(name) = operand else { return None };
        match self.lookup(name)? {
            Binding::Memory(slots) => Some(slots),
            _ => None,
        }
    }

    /// The address at an offset in a variable, in terms of the slot that holds it.
    pub fn slot_address(&mut self, slots: &Slots, offset: i64) -> Value {
        let (start, region) =
            slots[slots.partition_point(|slot| slot.0 as i64 <= offset).max(1) - 1];
        let base = self.b().push(Op::Address(region), &[], 64);
        match (offset as u64).wrapping_sub(start) {
            0 => base,
            rest => self.b().with(Binary::Add, base, rest),
        }
    }

    /// What a name holds, at its own width.
    pub fn read_name(&mut self, name: &'a str) -> Option<Value> {
        match self.lookup(name) {
            Some(Binding::Register(variable)) => Some(self.b().get(variable)),
            Some(Binding::Memory(slots)) => Some(self.slot_address(&slots, 0)),
            Some(_) => None,
            None => match self.lifter.function_address(name) {
                Some(address) => Some(self.b().constant(address, 64)),
                None => self.special_register(name),
            },
        }
    }

    fn special_register(&mut self, name: &str) -> Option<Value> {
        let (stem, axis) = name.split_once('.').unwrap_or((name, ""));
        let axis = AXES.iter().position(|&name| name == axis).map(|axis| axis as u8);
        let special = match stem {
            "%tid" => Special::Thread(axis?),
            "%ntid" => Special::BlockSize(axis?),
            "%ctaid" => Special::Block(axis?),
            "%nctaid" => Special::GridSize(axis?),
            "%laneid" => Special::Lane,
            "%lanemask_eq" | "%lanemask_lt" | "%lanemask_le" | "%lanemask_gt" | "%lanemask_ge" => {
                let lane = self.lifter.special(Special::Lane);
                let b = self.b();
                let first = b.constant(if matches!(&stem[10..], "le" | "gt") { 2 } else { 1 }, 32);
                let bit = b.binary(Binary::Shl, first, lane);
                let below = b.with(Binary::Sub, bit, 1);
                return Some(match &stem[10..11] {
                    "e" => bit,
                    "l" => below,
                    _ => b.not(below),
                });
            }
            "%dynamic_smem_size" | "%total_smem_size" | "%aggr_smem_size" | "%nsmid"
            | "%nwarpid" => {
                return Some(self.b().pure(name, &[], 32));
            }
            // All but the two that locate a grid's barrier may differ between blocks.
            _ if stem.starts_with("%envreg") && !matches!(stem, "%envreg1" | "%envreg2") => {
                let b = self.b();
                let block =
                    [0, 1, 2].map(|axis| b.push(Op::Special(Special::Block(axis)), &[], 32));
                return Some(b.pure(name, &block, 32));
            }
            _ if stem.starts_with("%envreg") || stem.starts_with("%reserved_smem") => {
                return Some(self.b().pure(name, &[], 32));
            }
            "%clock" | "%clock_hi" | "%clock64" | "%globaltimer_lo" | "%globaltimer_hi"
            | "%globaltimer" | "%smid" | "%warpid" | "%gridid" => {
                let source = match stem {
                    _ if stem.starts_with("%clock") => Source::Clock,
                    _ if stem.starts_with("%globaltimer") => Source::Timer,
                    _ => Source::Register,
                };
                let width =
                    if matches!(stem, "%clock64" | "%globaltimer" | "%gridid") { 64 } else { 32 };
                let name = self.b().name(name);
                return Some(self.b().push(Op::Arbitrary(source, name), &[], width));
            }
            _ if stem.contains("cluster") => return self.cluster_register(stem, axis),
            _ => return None,
        };
        Some(self.lifter.special(special))
    }

    /// An operand's value at the width of a type.
    pub fn read(&mut self, operand: &Operand<'a>, ty: &str) -> Option<Value> {
        let width = width_of(ty)?;
        let bits = match *operand {
            Operand::Name(name) => {
                let value = self.read_name(name)?;
                return Some(self.b().resize(value, width, Sign::Unsigned));
            }
            Operand::Not(name) => {
                let value = self.read(&Operand::Name(name), ty)?;
                return Some(self.b().not(value));
            }
            Operand::Offset(ref base, offset) => {
                let base = match self.slots(base) {
                    Some(slots) => self.slot_address(&slots, offset),
                    None => {
                        let base = self.read(base, ty)?;
                        self.b().with(Binary::Add, base, offset as u64)
                    }
                };
                return Some(self.b().resize(base, width, Sign::Unsigned));
            }
            Operand::Vector(ref parts) => {
                let part_type = ["b8", "b16", "b32", "b64"].into_iter().find(|&part| {
                    width_of(part)
                        .is_some_and(|bits| usize::from(bits) * parts.len() == usize::from(width))
                })?;
                let parts: Option<Vec<_>> = parts.iter().map(|p| self.read(p, part_type)).collect();
                return match parts?[..] {
                    [only] => Some(only),
                    ref parts => Some(self.b().push(Op::Concat, parts, width)),
                };
            }
            Operand::Integer(value) => match ty {
                "f32" => (value as f32).to_bits().into(),
                "f64" => (value as f64).to_bits(),
                "pred" => (value != 0).into(),
                _ => value as u64,
            },
            Operand::Single(bits) if width == 32 => bits.into(),
            Operand::Double(bits) if width == 32 => (f64::from_bits(bits) as f32).to_bits().into(),
            Operand::Double(bits) if width == 64 => bits,
            _ => return None,
        };
        Some(self.b().constant(bits, width))
    }

    /// The value of `[address]`. A 32-bit register wraps before it is widened.
    pub fn address(&mut self, operand: &Operand<'a>) -> Option<Value> {
        let Operand::Address(parts) = operand else { return None };
        let [address] = &parts[..] else { return None };
        let base = if let Operand::Offset(base, _) = address { base } else { address };
        let narrow = matches!(base, Operand::Name(name) if matches!(self.lookup(name),
            Some(Binding::Register(variable)) if self.b().variable_width(variable) == 32));
        let value = self.read(address, if narrow { "u32" } else { "u64" })?;
        Some(self.b().resize(value, 64, Sign::Unsigned))
    }

    /// Every value within an operand, each at its own width.
    pub fn read_all(&mut self, operand: &Operand<'a>, values: &mut Vec<Value>) {
        match operand {
            Operand::Name(name) | Operand::Negated(name) => values.extend(self.read_name(name)),
            Operand::Not(_) => values.extend(self.read(operand, "pred")),
            Operand::Integer(_) | Operand::Single(_) => values.extend(self.read(operand, "b32")),
            Operand::Double(_) => values.extend(self.read(operand, "b64")),
            Operand::Offset(inner, _) => self.read_all(inner, values),
            Operand::Apply(_, parts)
            | Operand::Address(parts)
            | Operand::Vector(parts)
            | Operand::List(parts) => {
                parts.iter().for_each(|part| self.read_all(part, values));
            }
            Operand::Pair(parts) => parts.iter().for_each(|part| self.read_all(part, values)),
        }
    }

    /// Writes a register, widening to its size, or unpacks into several.
    pub fn write(&mut self, operand: &Operand<'a>, value: Value, sign: Sign) -> Option<()> {
        match operand {
            Operand::Name("_") => {}
            Operand::Name(name) => {
                let Binding::Register(variable) = self.lookup(name)? else { return None };
                let b = self.b();
                let value = b.resize(value, b.variable_width(variable), sign);
                b.set(variable, value);
            }
            Operand::Vector(parts) if matches!(parts.len(), 1 | 2 | 4) => {
                let width = Some(self.b().width(value) / parts.len() as u8).filter(|&w| w >= 8)?;
                for (index, part) in (0..).zip(parts) {
                    let piece = self.b().push(Op::Extract(index * width), &[value], width);
                    self.write(part, piece, sign)?;
                }
            }
            _ => return None,
        }
        Some(())
    }

    /// Writes every register in an operand with what `make` gives for its position and width.
    pub fn write_each(
        &mut self,
        operand: &Operand<'a>,
        make: &mut dyn FnMut(&mut Builder, usize, u8) -> Value,
    ) {
        let (mut pending, mut position) = (vec![operand], 0);
        while let Some(operand) = pending.pop() {
            match operand {
                Operand::Vector(parts) | Operand::List(parts) => pending.extend(parts.iter().rev()),
                Operand::Pair(parts) => pending.extend(parts.iter().rev()),
                Operand::Name(name) => {
                    if let Some(Binding::Register(variable)) = self.lookup(name) {
                        let width = self.b().variable_width(variable);
                        let value = make(self.b(), position, width);
                        self.b().set(variable, value);
                    }
                    position += 1;
                }
                _ => {}
            }
        }
    }
}
