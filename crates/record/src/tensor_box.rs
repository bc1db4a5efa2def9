//! The box of a tensor map among a launch's arguments, as text: `0+128=64x32:2`.
//!
//! The injected library compiles this file too, so it uses only `std`.

use std::fmt;
use std::str::FromStr;

/// The bytes of a `CUtensorMap`.
pub const MAP_BYTES: usize = 128;
/// The bytes of each `CUtensorMapDataType`. The packed ones that follow have no whole number.
pub const ELEMENT_BYTES: [u32; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4];

/// The box that `cuTensorMapEncodeTiled` gave a map in a parameter.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TensorBox {
    /// The parameter's position.
    pub parameter: u16,
    /// The map's offset in it.
    pub at: u32,
    /// The elements along each axis, innermost first.
    pub extents: Vec<u32>,
    /// The bytes of an element.
    pub element: u32,
}

impl fmt::Display for TensorBox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extents: Vec<String> = self.extents.iter().map(u32::to_string).collect();
        write!(f, "{}+{}={}:{}", self.parameter, self.at, extents.join("x"), self.element)
    }
}

impl FromStr for TensorBox {
    type Err = String;

    fn from_str(text: &str) -> Result<TensorBox, String> {
        let read = || {
            let (parameter, rest) = text.split_once('+')?;
            let (at, shape) = rest.split_once('=')?;
            let (extents, element) = shape.split_once(':')?;
            let size = |text: &str| text.parse().ok().filter(|size| (1..=256).contains(size));
            let extents: Vec<u32> = extents.split('x').map(size).collect::<Option<_>>()?;
            let (parameter, at, element) =
                (parameter.parse().ok()?, at.parse().ok()?, size(element)?);
            (extents.len() <= 5).then_some(TensorBox { parameter, at, extents, element })
        };
        read().ok_or(format!("`{text}` is not a box, such as `0+128=64x32:2`"))
    }
}
