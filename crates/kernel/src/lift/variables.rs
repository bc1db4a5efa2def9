//! Regions for PTX's variables, stack frames and parameters.

use std::sync::Arc;

use ptx::{Function, Item, Operand, Variable};

use super::operand::width_of;
use super::{Lifter, OPENCL_BODY, Program, demangle};
use crate::*;

/// Initialisers beyond this many bytes are treated as unknown contents.
const LARGEST_INITIALISER: u64 = 1 << 24;

pub fn space_of(variable: &Variable<'_>) -> Option<Space> {
    let spaces = [("shared", Space::Shared), ("const", Space::Constant), ("global", Space::Global)];
    spaces.into_iter().find(|(word, _)| variable.has(word)).map(|(_, space)| space)
}

/// The type of a variable that has no debug information.
fn guess_type(variable: &Variable<'_>) -> Arc<Type> {
    let kind = match variable.element().as_bytes()[0] {
        _ if variable.has("ptr") => Kind::Pointer(Arc::default()),
        _ if !variable.dimensions.is_empty() => return Arc::default(),
        b'f' => Kind::Float,
        _ => Kind::Signed,
    };
    Arc::new(Type { bytes: variable.bytes().unwrap_or(0), kind })
}

fn names_a_symbol(initialiser: &Operand<'_>) -> bool {
    match initialiser {
        Operand::Vector(parts) | Operand::Apply(_, parts) => parts.iter().any(names_a_symbol),
        Operand::Offset(inner, _) => names_a_symbol(inner),
        other => matches!(other, Operand::Name(_)),
    }
}

/// Without debug information, a symbol can carry the name: `kernel_param_2$shape$rows`.
fn name_in_symbol(symbol: &str, index: usize) -> String {
    match symbol.rsplit_once(&format!("_param_{index}$")) {
        Some((_, name)) => name.replace('$', "."),
        None => format!("param{index}"),
    }
}

pub fn parameters(program: &Program<'_>, function: &Function<'_>) -> Vec<Parameter> {
    let names = [function.name.to_owned(), format!("{OPENCL_BODY}{}", function.name)];
    let mut lists = names.iter().filter_map(|name| program.debug.parameters.get(name));
    let list = lists.find(|list| list.len() == function.parameters.len());
    let parameter = |(index, variable): (usize, &Variable<'_>)| {
        let bytes = variable.bytes().unwrap_or(0);
        let own = program.debug.variables.get(variable.name).and_then(|named| named.first());
        let named = own.or(list.map(|list| &list[index])).filter(|named| named.ty.bytes <= bytes);
        Parameter {
            name: named
                .filter(|n| !n.name.is_empty())
                .map_or_else(|| name_in_symbol(variable.name, index), |n| n.name.clone()),
            ty: named.map_or_else(|| guess_type(variable), |named| named.ty.clone()),
            bytes,
            alignment: if variable.has("ptr") { 8 } else { variable.alignment() },
            points_into: space_of(variable),
        }
    };
    function.parameters.iter().enumerate().map(parameter).collect()
}

impl<'p, 'a> Lifter<'p, 'a> {
    pub fn add_region(&mut self, region: Region) -> RegionId {
        self.b.kernel.regions.push(region);
        RegionId(self.b.kernel.regions.len() as u32 - 1)
    }

    /// The number that stands for a function's address.
    pub fn function_address(&self, name: &str) -> Option<u64> {
        self.program.function(name).map(|_| (self.program.symbols[name] as u64 + 1) << 4)
    }

    pub fn module_variable(&mut self, name: &str) -> Option<RegionId> {
        match &self.program.module.items[*self.program.symbols.get(name)?] {
            Item::Variable(variable) => Some(self.static_variable(variable)),
            _ => None,
        }
    }

    /// The region of a shared, global or constant variable.
    pub fn static_variable(&mut self, variable: &'p Variable<'a>) -> RegionId {
        if let Some(&region) = self.symbols.get(&std::ptr::from_ref(variable)) {
            return region;
        }
        let space = space_of(variable).unwrap_or(Space::Global);
        let handle = variable.element().ends_with("ref");
        let bytes = variable.bytes().filter(|_| !handle && !variable.has("extern"));
        // Every `extern __shared__` array starts at the same address.
        let dynamic = |r: &Region| r.space == Space::Shared && r.bytes.is_none();
        let same = self.b.kernel.regions.iter().position(dynamic);
        if let Some(same) = same.filter(|_| space == Space::Shared && bytes.is_none()) {
            return RegionId(same as u32);
        }
        let named = self.program.debug.variables.get(variable.name).and_then(|all| all.first());
        let spelt = demangle(variable.name);
        let short = spelt.rsplit("::").next().and_then(|name| name.rsplit("_$_").next());
        let initial = variable.initializer.as_ref().zip(bytes).and_then(|(initializer, bytes)| {
            let mut contents = Vec::new();
            let vector = Some(variable.lanes()).filter(|&lanes| lanes > 1);
            let inner = variable.dimensions.iter().copied().chain(vector.map(Some)).skip(1);
            let inner: Vec<u64> = inner.collect::<Option<_>>()?;
            self.initial_bytes(initializer, variable.element(), &inner, &mut contents)?;
            (contents.len() as u64 <= bytes.min(LARGEST_INITIALISER)).then(|| contents.into())
        });
        let understood = initial.is_some() == variable.initializer.is_some();
        // An OpenCL constant cannot be set by the host, and zeros are left out.
        let zeros =
            self.b.kernel.opencl && space == Space::Constant && variable.initializer.is_none();
        let initial = initial.or(zeros.then(Arc::default));
        let region = self.add_region(Region {
            name: named
                .filter(|named| !named.name.starts_with("_Z"))
                .map_or(short.unwrap_or(&spelt), |named| &named.name)
                .to_owned(),
            space,
            origin: Origin::Symbol(variable.name.to_owned()),
            bytes,
            alignment: variable.alignment(),
            ty: named.map_or_else(|| guess_type(variable), |named| named.ty.clone()),
            initial,
        });
        self.symbols.insert(variable, region);
        if !understood && variable.initializer.as_ref().is_some_and(names_a_symbol) {
            self.note_table(region, variable);
        }
        region
    }

    /// Appends an initialiser whose parts have the extents `inner`. Fails on the address of a
    /// variable, which has no fixed bytes.
    fn initial_bytes(
        &self,
        operand: &Operand<'_>,
        ty: &str,
        inner: &[u64],
        bytes: &mut Vec<u8>,
    ) -> Option<()> {
        let size = usize::from(width_of(ty)? / 8);
        let bits = match *operand {
            Operand::Vector(ref parts) => {
                let row = inner.iter().try_fold(size as u64, |row, &n| row.checked_mul(n))?;
                return parts.iter().try_for_each(|part| {
                    let end = row.saturating_add(bytes.len() as u64);
                    let nested = matches!(part, Operand::Vector(_));
                    self.initial_bytes(part, ty, inner.get(1..).unwrap_or_default(), bytes)?;
                    let fits = (bytes.len() as u64..=LARGEST_INITIALISER).contains(&end);
                    // The manual fills a short row with zeros, but ptxas runs the rows together.
                    (fits && nested != inner.is_empty() && bytes.len() as u64 == end).then_some(())
                });
            }
            Operand::Integer(value) if !ty.contains('f') => value as u64,
            Operand::Single(bits) if size == 4 => bits.into(),
            Operand::Double(bits) if ty == "f32" => (f64::from_bits(bits) as f32).to_bits().into(),
            Operand::Double(bits) if size == 8 => bits,
            Operand::Name(name) => self.function_address(name)?,
            _ => return None,
        };
        bytes.extend(&bits.to_le_bytes()[..size]);
        Some(())
    }

    /// Private memory, cut at the source's variables so that each can be promoted alone.
    /// Returns each slot with its offset, in order.
    pub fn frame(&mut self, variable: &Variable<'_>) -> Vec<(u64, RegionId)> {
        let size = variable.bytes().unwrap_or(0).min(1 << 30);
        let base = self.stack_bytes.next_multiple_of(variable.alignment());
        self.stack_bytes = base + size;
        let known = self.program.debug.variables.get(variable.name);
        let mut named: Vec<_> = known.into_iter().flatten().collect();
        named.retain(|v| v.ty.bytes > 0 && v.offset.saturating_add(v.ty.bytes) <= size);
        named.sort_by_key(|variable| variable.offset);
        let mut spans: Vec<(u64, u64, Option<&ptx::debug::Named>)> = Vec::new();
        for variable in named {
            let (start, end) = (variable.offset, variable.offset + variable.ty.bytes);
            match spans.last_mut() {
                Some((_, last_end, _)) if start < *last_end => *last_end = end.max(*last_end),
                last => {
                    let gap = last.map_or(0, |span| span.1);
                    spans.extend((gap < start).then_some((gap, start, None)));
                    spans.push((start, end, Some(variable)));
                }
            }
        }
        let gap = spans.last().map_or(0, |span| span.1);
        spans.extend((gap < size || size == 0).then_some((gap, size, None)));
        let slot = |(start, end, named): (u64, u64, Option<&ptx::debug::Named>)| {
            let region = Region {
                name: named.map_or("stack", |named| &named.name).to_owned(),
                space: Space::Private,
                origin: Origin::Stack(base + start),
                bytes: Some(end - start),
                alignment: 1 << (variable.alignment() | start).trailing_zeros(),
                ty: named.map(|named| named.ty.clone()).unwrap_or_default(),
                initial: None,
            };
            (start, self.add_region(region))
        };
        spans.into_iter().map(slot).collect()
    }
}
