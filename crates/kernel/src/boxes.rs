//! The boxes of tensor maps that the host built.
//!
//! Such a tensor's layout is not in the kernel, so it is modelled as a grid of cells, each of the
//! size of a box, and a copy accesses one byte for each cell that it covers.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use crate::Binary::*;
use crate::*;

/// No box has more elements along an axis, more axes, or more bytes.
const LONGEST_EXTENT: u32 = 256;
const MOST_AXES: usize = 5;
const MOST_BYTES: u64 = 1 << 18;

/// What is known of a tensor map's box.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BoxShape {
    /// Its size.
    pub bytes: u32,
    /// Its elements along each axis, innermost first; or none if they are not known.
    pub extents: Vec<u32>,
}

impl FromStr for BoxShape {
    type Err = &'static str;

    /// Reads `8192`, a number of bytes, or `64x32:4`, the extents and the bytes of an element.
    fn from_str(text: &str) -> Result<BoxShape, &'static str> {
        const FORM: &str =
            "write a box as bytes, like 8192, or as extents and an element's bytes, like 64x32:4";
        let number = |text: &str| text.trim().parse::<u32>().map_err(|_| FORM);
        let (extents, unit) = match text.split_once(':') {
            Some((extents, unit)) => {
                (extents.split('x').map(number).collect::<Result<_, _>>()?, unit)
            }
            None => (Vec::new(), text),
        };
        if extents.len() > MOST_AXES || extents.iter().any(|n| !(1..=LONGEST_EXTENT).contains(n)) {
            return Err("a box has up to 5 extents, each from 1 to 256");
        }
        let elements: u64 = extents.iter().map(|&extent| u64::from(extent)).product();
        let bytes = elements.saturating_mul(number(unit)?.into());
        let fits = (1..=MOST_BYTES).contains(&bytes);
        fits.then_some(BoxShape { bytes: bytes as u32, extents })
            .ok_or("a box has from 1 to 262,144 bytes")
    }
}

impl fmt::Display for BoxShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes", self.bytes)?;
        let extents: Vec<String> = self.extents.iter().map(u32::to_string).collect();
        if extents.is_empty() { Ok(()) } else { write!(f, " in {} elements", extents.join(" x ")) }
    }
}

impl Kernel {
    /// The name of the tensor map, if a value depends on the shape of its box.
    pub fn tensor_map_of(&self, value: Value) -> Option<String> {
        let kind = self.function_kind(value)?;
        matches!(kind, FunctionKind::BoxBytes | FunctionKind::BoxCell(_)).then_some(())?;
        let map = self[value].args[0];
        let names: Vec<&str> =
            self.targets(map).iter().map(|&region| &self[region].name[..]).collect();
        let offset = Some(&self[map])
            .filter(|sum| sum.op == Op::Binary(Add))
            .and_then(|sum| self.constant(sum.args[1]));
        Some(names.join("|") + &offset.map_or(String::new(), |offset| format!("+{offset}")))
    }

    /// The tensor maps whose boxes have no shape yet.
    pub fn tensor_maps(&self) -> BTreeSet<String> {
        self.values().filter_map(|value| self.tensor_map_of(value)).collect()
    }

    /// A copy with the shape of each box in place. A copy through any other map is not modelled.
    pub fn with_boxes(&self, shapes: &BTreeMap<String, BoxShape>) -> Kernel {
        let mut shaped = self.rewritten(&|b, value, read| {
            let map = self.tensor_map_of(value)?;
            let Some(shape) = shapes.get(&map) else {
                let help = format!("give it with `--box {map}=BYTES`");
                b.opaque(&format!("a tensor map whose box is of unknown size; {help}"), &[]);
                return Some(b.constant(0, self[value].width));
            };
            Some(match self.function_kind(value)? {
                FunctionKind::BoxCell(axis) => {
                    let corner = read(b, self[value].args[1]);
                    covered_cell(b, corner, shape, axis.into())
                }
                _ => b.constant(shape.bytes.into(), 32),
            })
        });
        for (map, shape) in shapes {
            shaped.presume(Presumption::BoxShape(map.clone(), shape.clone()));
        }
        shaped
    }
}

/// Any cell along an axis that the box at a corner covers. Two boxes that overlap have a cell in
/// common, and two whose first cells are equal do overlap.
fn covered_cell(b: &mut Builder, corner: Value, shape: &BoxShape, axis: usize) -> Value {
    let corner = b.resize(corner, 64, Sign::Signed);
    let Some(&extent) = shape.extents.get(axis) else {
        // With no extent a cell is one element, and the box may reach as far as any box does.
        let any = b.arbitrary_from(Source::Overhang, 64);
        let reach = b.with(Rem(Sign::Unsigned), any, shape.bytes.clamp(1, LONGEST_EXTENT).into());
        return b.binary(Add, corner, reach);
    };
    let extent = u64::from(extent);
    let [first, last] = [0, extent - 1].map(|element| {
        // Corners may be negative, and the bias makes an unsigned division round them down.
        let biased = b.with(Add, corner, (extent << 31) + element);
        let cell = b.with(Div(Sign::Unsigned), biased, extent);
        b.with(Sub, cell, 1 << 31)
    });
    let overhangs = b.arbitrary_from(Source::Overhang, 1);
    b.select(overhangs, last, first)
}
