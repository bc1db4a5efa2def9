//! Module variables that are initialised with the addresses of others.

use ptx::{Operand, Variable};

use super::Lifter;
use crate::*;

/// A table with more pointers than this is not followed.
const MOST_POINTERS: usize = 64;

/// A variable whose initialiser has no fixed bytes.
pub struct Table {
    origin: Origin,
    /// Each pointer's offset, its target, and the bytes added to that.
    pointers: Vec<(u64, Region, i64)>,
}

impl<'a> Lifter<'_, 'a> {
    /// Notes the pointers in a variable's initialiser.
    pub fn note_table(&mut self, region: RegionId, variable: &Variable<'a>) {
        let elements = variable.initializer.as_ref().map_or(&[][..], super::memory::lanes);
        let is_flat = elements.iter().all(|element| !matches!(element, Operand::Vector(_)));
        let readable = is_flat && ptx::type_bits(variable.element()) == Some(64);
        let mut pointers = Vec::new();
        for (index, element) in (0..).zip(elements).filter(|_| readable).take(MOST_POINTERS) {
            if let Some((name, added)) = address_in(element)
                && let Some(target) = self.module_variable(name)
            {
                pointers.push((8 * index, self.b.kernel[target].clone(), added));
            }
        }
        self.tables.push(Table { origin: self.b.kernel[region].origin.clone(), pointers });
    }
}

fn address_in<'a>(operand: &Operand<'a>) -> Option<(&'a str, i64)> {
    match operand {
        Operand::Name(name) => Some((name, 0)),
        Operand::Apply("generic", inner) => address_in(inner.first()?),
        Operand::Offset(inner, more) => address_in(inner).map(|(name, added)| (name, added + more)),
        _ => None,
    }
}

/// The same kernel, in which a pointer that is read from such a table is its target's address.
/// Any other pointer from one may point into an array that the kernel names, so it is untraced.
pub fn resolve(kernel: &Kernel, tables: &[Table]) -> Option<Kernel> {
    let table_of = |region: &Region| tables.iter().find(|table| table.origin == region.origin);
    kernel.regions.iter().find_map(table_of)?;
    let written = kernel.written();
    let mut resolved = kernel.rewritten(&|b, value, read| {
        let (Op::Load(Access { bytes: 8, .. }), &[holder]) =
            (kernel[value].op, kernel.targets(value))
        else {
            return None;
        };
        let table = table_of(&kernel[holder]).filter(|_| !written[holder.index()])?;
        let (address, start) =
            (read(b, kernel[value].args[0]), b.push(Op::Address(holder), &[], 64));
        let (offset, mut pointer) =
            (b.binary(Binary::Sub, address, start), b.push(kernel[value].op, &[address], 64));
        for (at, target, added) in &table.pointers {
            let regions = &mut b.kernel.regions;
            let known = regions.iter().position(|region| region.origin == target.origin);
            let index = known.unwrap_or_else(|| {
                regions.push(target.clone());
                regions.len() - 1
            });
            let base = b.push(Op::Address(RegionId(index as u32)), &[], 64);
            let (target, chosen) =
                (b.with(Binary::Add, base, *added as u64), b.equals(offset, *at));
            pointer = b.select(chosen, target, pointer);
        }
        b.presume(Presumption::InitialValue(kernel[holder].name.clone()));
        Some(pointer)
    });
    // A holder comes before the region that stands for what it points to.
    for index in 0..resolved.regions.len() {
        if let Origin::Indirect(holder) = resolved.regions[index].origin
            && (table_of(&resolved[holder]).is_some() || resolved[holder].origin == Origin::Unknown)
        {
            let region = &mut resolved.regions[index];
            (region.origin, region.space) = (Origin::Unknown, Space::Generic);
        }
    }
    Some(resolved)
}
