//! A launch with the very arguments that a Python program gave it.

use std::collections::BTreeMap;
use std::sync::Arc;

use kernel::{AXES, Field, Kernel, Kind, Origin};
use record::TensorBox;
use serde::Deserialize;

use crate::describe::steering;
use crate::{Amount, Description, Outside, Pointer, Slot};

/// What the Python package says of one launch. What it leaves out may be anything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Example {
    /// The line that made it, as `file:line`.
    pub place: Option<String>,
    grid: Option<[Option<u32>; 3]>,
    block: Option<[Option<u32>; 3]>,
    cluster: Option<[u32; 3]>,
    shared: Option<u32>,
    /// By the name of a parameter or a field, or as `param0`.
    arguments: BTreeMap<String, Argument>,
    /// For each tensor map, its box's extents and the bytes of an element.
    boxes: BTreeMap<String, (Vec<u32>, u32)>,
    facts: Vec<String>,
    is_guess: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Argument {
    Integer(u64),
    /// The bits of a `double`.
    Real(u64),
    Array(Array),
}

/// An array, or a view of one.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Array {
    /// Arrays that overlap have the same number.
    allocation: usize,
    offset: i64,
    /// The size of each axis, and its stride in bytes.
    axes: Option<Vec<(u32, i64)>>,
    /// What kind of number an element is.
    pub element: Element,
    /// The size of an element.
    pub bytes: u8,
    contents: Option<Contents>,
}

/// What kind of number an array holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum Element {
    Signed,
    Unsigned,
    Other,
}

/// An array's elements in the order of their indices. Their file is named after them.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
struct Contents {
    file: String,
    bytes: Arc<[u8]>,
}

impl From<String> for Contents {
    fn from(file: String) -> Contents {
        Contents { file, bytes: Arc::default() }
    }
}

impl std::fmt::Debug for Contents {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.file)
    }
}

impl Array {
    /// Its first byte and the one after its last, from its pointer, if its shape is known.
    pub fn extent(&self) -> Option<(i64, i64)> {
        let axes = self.axes.as_ref()?;
        if axes.iter().any(|&(size, _)| size == 0) {
            return Some((0, 0));
        }
        let reach = |&(size, stride): &(u32, i64)| stride.saturating_mul(i64::from(size) - 1);
        let widen = |(low, high): (i64, i64), reach: i64| {
            (low.saturating_add(reach.min(0)), high.saturating_add(reach.max(0)))
        };
        Some(axes.iter().map(reach).fold((0, self.bytes.into()), widen))
    }

    /// Whether some bytes of its extent are of no element, as between the rows of a slice.
    pub fn has_gaps(&self) -> bool {
        let moving = self.axes.iter().flatten().filter(|&&(_, stride)| stride != 0);
        let covered =
            moving.fold(i64::from(self.bytes), |bytes, axis| bytes.saturating_mul(axis.0.into()));
        self.extent().is_some_and(|(low, high)| covered < high.saturating_sub(low))
    }

    /// Its integers by their offset from its pointer, if they are known.
    pub fn integers(&self) -> Option<BTreeMap<i64, i128>> {
        let (contents, axes) = (&self.contents.as_ref()?.bytes, self.axes.as_ref()?);
        (1..=8).contains(&self.bytes).then_some(())?;
        let is_signed = self.element == Element::Signed;
        let sign = if is_signed { kernel::Sign::Signed } else { kernel::Sign::Unsigned };
        let place = |(mut index, word): (usize, &[u8])| {
            let mut offset = 0i64;
            for &(size, stride) in axes.iter().rev() {
                let size = size.max(1) as usize;
                offset = offset.wrapping_add(stride.wrapping_mul((index % size) as i64));
                index /= size;
            }
            let bits = word.iter().rfold(0, |high, &byte| high << 8 | u64::from(byte));
            (offset, sign.read(bits, self.bytes * 8))
        };
        Some(contents.chunks_exact(self.bytes.into()).enumerate().map(place).collect())
    }
}

/// The field that an argument is for.
fn field_named<'f>(name: &str, fields: &'f [Field]) -> Option<&'f Field> {
    fields.iter().find(|field| field.name == name).or_else(|| {
        let position: u16 = name.strip_prefix("param")?.parse().ok()?;
        fields.iter().find(|field| field.parameter == position)
    })
}

impl Argument {
    /// Its bits as a field holds them, if it is a number that fits the field's type.
    fn bits(&self, field: &Field) -> Option<u64> {
        let real = match (self, &field.ty.kind) {
            (&Argument::Integer(bits), Kind::Float) => bits as i64 as f64,
            (&Argument::Integer(bits), _) => return Some(bits),
            (&Argument::Real(bits), _) => f64::from_bits(bits),
            (Argument::Array(_), _) => return None,
        };
        match field.ty.bytes {
            4 => Some((real as f32).to_bits().into()),
            8 => Some(real.to_bits()),
            _ => None,
        }
    }
}

impl Example {
    /// Reads the contents of its arrays, given what reads a file by its name.
    pub fn load<E>(&mut self, mut read: impl FnMut(&str) -> Result<Arc<[u8]>, E>) -> Result<(), E> {
        for argument in self.arguments.values_mut() {
            if let Argument::Array(Array { contents: Some(contents), .. }) = argument {
                contents.bytes = read(&contents.file)?;
            }
        }
        Ok(())
    }

    /// What it means for a kernel. Numbers that cannot change its accesses are left out, so that
    /// launches which differ only in those are equal.
    pub fn describe(&self, kernel: &Kernel) -> Description {
        let (fields, matters) = (kernel.fields(), steering(kernel));
        let blank =
            |parameter: &kernel::Parameter| vec![None; parameter.bytes.min(1 << 15) as usize];
        let mut bytes: Vec<Vec<Option<u8>>> = kernel.parameters.iter().map(blank).collect();
        let (mut arrays, mut given) = (Vec::new(), Vec::new());
        for (name, argument) in &self.arguments {
            let Some(field) = field_named(name, &fields) else { continue };
            let slot = (field.parameter, field.offset);
            given.push(slot);
            if let Argument::Array(array) = argument {
                arrays.push((slot, array.clone()));
            } else if let Some(bits) = argument.bits(field).filter(|_| matters(field)) {
                let places = bytes[usize::from(slot.0)].iter_mut().skip(slot.1 as usize);
                let values = bits.to_le_bytes().into_iter().take(field.ty.bytes as usize);
                places.zip(values).for_each(|(place, byte)| *place = Some(byte));
            }
        }
        let is_used = |slot: Slot| {
            kernel.regions.iter().any(|region| region.origin == Origin::Argument(slot.0, slot.1))
        };
        // A tensor map's region appears only once its box is known.
        let is_map = |slot: Slot| kernel.parameters[usize::from(slot.0)].bytes > 8;
        arrays.retain(|&(slot, _)| is_used(slot) || is_map(slot));
        let (grid, block) = (self.grid.unwrap_or_default(), self.block.unwrap_or_default());
        let sizes =
            [("gridDim", grid), ("blockDim", block)].into_iter().flat_map(|(stem, sizes)| {
                let open = AXES.iter().zip(sizes).filter(|(_, size)| size.is_none());
                open.map(move |(axis, _)| format!("{stem}.{axis}"))
            });
        let open = fields.iter().filter(|field| !given.contains(&(field.parameter, field.offset)));
        let outside =
            |name| Outside { name, is_plain: true, is_rounded: false, is_independent: true };
        let shape = |(name, (extents, element)): (&String, &(Vec<u32>, u32))| {
            let &Field { parameter, offset: at, .. } = field_named(name, &fields)?;
            Some(TensorBox { parameter, at, extents: extents.clone(), element: *element })
        };
        // An array's size was chosen for one grid, and says nothing of another.
        let is_fixed =
            !grid.contains(&None) && (!block.contains(&None) || kernel.required_block.is_some());
        Description {
            place: self.place.clone(),
            grid,
            block,
            lacks_grid: self.grid.is_none(),
            lacks_block: self.block.is_none(),
            cluster: self.cluster,
            shared: self.shared.map(|bytes| Amount::Constant(bytes.into())),
            bytes,
            pointers: arrays.iter().map(|array| pointer(array, &arrays, is_fixed)).collect(),
            boxes: self.boxes.iter().filter_map(shape).collect(),
            facts: self.facts.clone(),
            outside: sizes.chain(open.map(|field| field.name.clone())).map(outside).collect(),
            is_guess: self.is_guess,
            arrays,
            ..Description::default()
        }
    }
}

/// An array's place among those that it overlaps, which together are one allocation.
fn pointer((slot, array): &(Slot, Array), all: &[(Slot, Array)], is_sized: bool) -> Pointer {
    let group = all.iter().filter(|(_, other)| other.allocation == array.allocation);
    let extents = group.map(|(_, other)| {
        let (low, high) = other.extent()?;
        Some((other.offset.saturating_add(low), other.offset.saturating_add(high)))
    });
    let join = |a: (i64, i64), b: (i64, i64)| (a.0.min(b.0), a.1.max(b.1));
    let whole = extents.reduce(|a, b| Some(join(a?, b?))).flatten();
    let remaining = whole.map(|(_, end)| Amount::Constant(end.saturating_sub(array.offset)));
    Pointer {
        slot: *slot,
        allocation: array.allocation,
        offset: Amount::Constant(array.offset.saturating_sub(whole.map_or(0, |whole| whole.0))),
        remaining: remaining.filter(|_| is_sized),
        is_loose: false,
        valid: array.extent().is_none_or(|(low, high)| low < high),
    }
}
