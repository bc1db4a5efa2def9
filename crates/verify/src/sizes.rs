//! Holds indices to the sizes that the user gives for arrays.

use std::sync::Arc;

use host::{Amount, Description};
use kernel::{Allocation, Kernel, Kind, Length, Origin, Parameter, Type};

use crate::options::Options;
use crate::specialise;

/// The bytes that a launch allocates from an array's pointer on, and whether the array has that
/// allocation to itself.
fn allocated(kernel: &Kernel, launch: &Description, array: &str) -> Option<(Amount, bool)> {
    let (slot, _) = specialise::address(kernel, array)?;
    let pointer = launch.pointers.iter().find(|pointer| pointer.slot == slot)?;
    let mut sharing = launch.pointers.iter().filter(|other| other.allocation == pointer.allocation);
    Some((pointer.remaining?, sharing.all(|other| other.offset == Amount::Constant(0))))
}

/// The condition that a size agrees with a launch, if the launch has one for that array.
pub fn agreement(
    kernel: &Kernel,
    launch: &Description,
    array: &str,
    bytes: &str,
) -> Option<String> {
    let (remaining, is_whole) = allocated(kernel, launch, array)?;
    let remaining = match remaining {
        Amount::Constant(bytes) => bytes.to_string(),
        Amount::Input(index) => launch.inputs[index].name.clone(),
    };
    Some(format!("({bytes}) {} {remaining}", if is_whole { "==" } else { "<=" }))
}

/// The kernel with an input for each size, and the options with its value, if there are any.
pub fn apply(kernel: &Kernel, options: &Options) -> Option<(Kernel, Options)> {
    (!options.sizes.is_empty() && options.checks.bounds).then_some(())?;
    let (mut kernel, mut options) = (kernel.clone(), options.clone());
    for (array, bytes) in std::mem::take(&mut options.sizes) {
        let Some(((parameter, at), _)) = specialise::address(&kernel, &array) else { continue };
        let (origin, input) = (Origin::Argument(parameter, at), kernel.parameters.len() as u16);
        let known = options.launch.as_ref().and_then(|launch| allocated(&kernel, launch, &array));
        if known.is_some_and(|(_, is_whole)| is_whole) {
            continue;
        }
        let name = format!("{array}.bytes");
        options.assumptions.insert(0, format!("{name} == ({bytes})"));
        let ty = Arc::new(Type { bytes: 8, kind: Kind::Signed });
        kernel.parameters.push(Parameter { name, ty, bytes: 8, alignment: 8, points_into: None });
        kernel.allocations.retain(|allocation| allocation.origin != origin);
        let (before, after) = (Length::Constant(0), Length::Parameter(input));
        kernel.allocations.push(Allocation { origin, before, after, exempt: Vec::new() });
    }
    Some((kernel, options))
}
