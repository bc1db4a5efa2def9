//! Says which bytes each tensor copy touches.
//!
//! A map from the host is opaque, so a box is [some cells](crate::boxes) at stand-in addresses.
//! A map that the kernel
//! builds field by field, as Triton's do, gives real addresses.

use rustc_hash::FxHashMap;

use super::asynchronous::span;
use crate::Binary::*;
use crate::unroll::Read;
use crate::*;

/// The names of the opaque instructions that build a map: `[map, axis.., value]`, `[to, from]`, `[map]`.
pub const REPLACE: &str = "`tensormap.replace.";
pub const PUBLISH: &str = "`tensormap.cp_fenceproxy`";
pub const ACQUIRE: &str = "`fence.proxy.tensormap`";

const MAP_BYTES: u64 = 128;
/// The bytes of each type of element.
const ELEMENTS: [u64; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4];
/// Where each coordinate of a tensor starts in the address that stands for a box.
const COORDINATE_SHIFTS: [u64; 5] = [0, 16, 32, 40, 46];

/// A map that the kernel builds.
struct Built {
    at: Value,
    tensor: Value,
    element: u64,
    axes: Vec<Axis>,
}

struct Axis {
    extent: Value,
    box_extent: u64,
    /// In bytes; the first axis has that of an element.
    stride: Option<Value>,
}

fn opaque_name(kernel: &Kernel, value: Value) -> &str {
    if let Op::Opaque(name) = kernel[value].op { &kernel[name] } else { "" }
}

/// The same kernel with an address for each box.
pub fn model(kernel: Kernel) -> Kernel {
    let has_box = kernel.functions.iter().any(|function| function.kind == FunctionKind::BoxAddress);
    if !has_box && !kernel.names.iter().any(|name| name == ACQUIRE) {
        return kernel;
    }
    let built = built_maps(&kernel).unwrap_or_default();
    let map_of =
        |user: Value| built.iter().find(|map| kernel.is_same(map.at, kernel[user].args[0]));
    kernel.rewritten(&|b, value, read| {
        let (Inst { op, args, .. }, name) = (&kernel[value], opaque_name(&kernel, value));
        let none = b.constant(0, 64);
        match *op {
            _ if kernel.function_kind(value) == Some(FunctionKind::BoxAddress)
                && map_of(value).is_none() =>
            {
                let args: Vec<Value> = args.iter().map(|&arg| read(b, arg)).collect();
                return Some(stand_in(b, args[0], &args[1..]));
            }
            _ if kernel.function_kind(value) == Some(FunctionKind::BoxBytes) => {
                let map = map_of(value)?;
                let elements: u64 = map.axes.iter().map(|axis| axis.box_extent).product();
                return Some(b.constant(elements * map.element, 32));
            }
            Op::Span(..) if kernel.function_kind(args[0]) == Some(FunctionKind::BoxAddress) => {
                access_box(b, &kernel, value, map_of(args[0])?, read);
            }
            _ if name == ACQUIRE => {}
            _ if built.is_empty() => return None,
            _ if name.starts_with(REPLACE) => {
                let at = [read(b, args[0]), b.constant(MAP_BYTES, 32)];
                span(b, (Space::Shared, Strength::Plain), Transfer::Fill, at, &[]);
            }
            _ if name == PUBLISH => {
                let [to, from] = [args[0], args[1]].map(|arg| read(b, arg));
                copy_by_warp(b, to, from);
            }
            _ => return None,
        }
        Some(none)
    })
}

fn stand_in(b: &mut Builder, map: Value, coordinates: &[Value]) -> Value {
    // A tensor map starts with the tensor's address.
    let peek = Access { strength: Strength::Ghost, ..Access::plain(Space::Generic, 8) };
    let mut address = b.push(Op::Load(peek), &[map], 64);
    if coordinates.is_empty() {
        let anywhere = b.arbitrary_from(Source::AnyElement, 64);
        return b.binary(Add, address, anywhere);
    }
    for (axis, (&coordinate, shift)) in coordinates.iter().zip(COORDINATE_SHIFTS).enumerate() {
        let wide = b.pure(&format!("box.cell.{axis}"), &[map, coordinate], 64);
        // Two coordinates have room for all their bits.
        let offset = b.with(Shl, wide, if coordinates.len() == 2 { 2 * shift } else { shift });
        address = b.binary(Add, address, offset);
    }

    address
}

fn copy_by_warp(b: &mut Builder, to: Value, from: Value) {
    let all = b.constant(u64::MAX, 32);
    b.push(Op::Lanes(Collective::Matrix), &[all, all], 32);
    let lane = b.push(Op::Special(Special::Lane), &[], 32);
    let lane = b.resize(lane, 64, Sign::Unsigned);
    let offset = b.with(Mul, lane, MAP_BYTES / u64::from(WARP));
    let [to, from] = [to, from].map(|start| b.binary(Add, start, offset));
    let word = b.load(Space::Shared, from, 0, 32);
    b.store(Space::Global, to, 0, word);
}

/// Reads the map, and touches any one element of the box that lies within the tensor.
fn access_box(b: &mut Builder, kernel: &Kernel, copy: Value, map: &Built, read: Read<'_>) {
    let Inst { op: Op::Span(access, transfer), ref args, .. } = kernel[copy] else { return };
    let more: Vec<Value> = args[2..].iter().map(|&arg| read(b, arg)).collect();
    let (way, boxed) = ((Space::Global, access.strength), &kernel[args[0]].args);
    let whole = [read(b, boxed[0]), b.constant(MAP_BYTES, 32)];
    // The map is never written again, so it matters only that it is whole when the copy starts.
    span(b, (Space::Global, Strength::Plain), Transfer::Read, whole, &[]);
    let (mut address, mut inside) = (again(b, kernel, map.tensor, read), b.constant(1, 1));
    for (axis, &corner) in map.axes.iter().zip(&boxed[1..]) {
        let any = b.arbitrary_from(Source::AnyElement, 32);
        let (corner, step) = (read(b, corner), b.with(Rem(Sign::Unsigned), any, axis.box_extent));
        let (at, extent) = (b.binary(Add, corner, step), again(b, kernel, axis.extent, read));
        let within = b.compare(Compare::Less(Sign::Unsigned), at, extent);
        let stride = axis.stride.map(|stride| again(b, kernel, stride, read));
        let stride = stride.unwrap_or_else(|| b.constant(map.element, 64));
        let at = b.resize(at, 64, Sign::Unsigned);
        let offset = b.binary(Mul, at, stride);
        (address, inside) = (b.binary(Add, address, offset), b.binary(And, inside, within));
    }
    let element = [address, b.constant(map.element, 32)];
    let access = b.when(inside, |b| span(b, way, transfer, element, &more));
    super::asynchronous::align(b, access, 1);
    b.presume(Presumption::PublishedTensorMaps);
}

/// Computes a field again, since only the thread that built the map may have done so.
fn again(b: &mut Builder, kernel: &Kernel, value: Value, read: Read<'_>) -> Value {
    let Inst { op, ref args, width, .. } = kernel[value];
    if op.is_leaf() || !op.is_pure() {
        return read(b, value);
    }
    let args: Vec<Value> = args.iter().map(|&arg| again(b, kernel, arg, read)).collect();
    b.push(op, &args, width)
}

/// Whether a value is the same in all threads of a block, and can be had wherever a map is used.
fn is_common(
    kernel: &Kernel,
    value: Value,
    is_early: &impl Fn(Value) -> bool,
    fuel: &mut u32,
) -> bool {
    let Inst { op, ref args, .. } = kernel[value];
    let is_own = match op {
        Op::Special(special) => !matches!(special, Special::Thread(_) | Special::Lane),
        Op::Load(access) => {
            (access.space, access.strength) == (Space::Global, Strength::Plain) && is_early(value)
        }
        op => op.is_pure(),
    };
    *fuel = fuel.saturating_sub(1);
    is_own && *fuel > 0 && args.iter().all(|&arg| is_common(kernel, arg, is_early, fuel))
}

/// The maps that a kernel builds, if each is built once, from scratch, and then acquired.
fn built_maps(kernel: &Kernel) -> Option<Vec<Built>> {
    let (flow, homes) = (Flow::new(kernel), kernel.homes());
    let boxes: Vec<Value> = kernel
        .values()
        .filter(|&value| kernel.function_kind(value) == Some(FunctionKind::BoxAddress))
        .collect();
    let (mut built, mut fields) = (Vec::<Built>::new(), FxHashMap::default());
    for value in kernel.values() {
        let (name, args) = (opaque_name(kernel, value), &kernel[value].args);
        if let Some(field) = name.strip_prefix(REPLACE) {
            let axis = if args.len() == 3 { kernel.constant(args[1])? } else { 0 };
            fields.insert((field.trim_end_matches('`'), axis), (args[0], *args.last()?));
        } else if name == PUBLISH {
            let is_this = |value: Value| kernel.is_same(kernel[value].args[0], args[0]);
            let uses: Vec<Value> = boxes.iter().copied().filter(|&boxed| is_this(boxed)).collect();
            let is_early = |load: Value| {
                let precedes = |value: &Value| {
                    flow.dominators.dominates(homes[load.index()], homes[value.index()])
                };
                uses.iter().all(precedes)
            };
            let is_fit = |&(staged, field): &(Value, Value)| {
                kernel.is_same(staged, args[1]) && is_common(kernel, field, &is_early, &mut 200)
            };
            let acquires = |value: Value| opaque_name(kernel, value) == ACQUIRE && is_this(value);
            let acquired = kernel.values().find(|&inst| inst > value && acquires(inst))?;
            let map = describe(kernel, args[0], &fields)?;
            (flow.loop_of(homes[value.index()]).is_none()
                && fields.values().all(is_fit)
                && !built.iter().any(|other| kernel.is_same(other.at, args[0]))
                && uses.iter().all(|&usage| kernel[usage].args.len() == map.axes.len() + 1)
                && uses.iter().all(|&usage| usage > acquired))
            .then_some(())?;
            built.push(map);
            fields.clear();
        }
    }
    // Any other map must be the host's, which a kernel's parameter cannot fail to be.
    let is_known = |&value: &Value| {
        let map = kernel[value].args[0];
        built.iter().any(|other| kernel.is_same(other.at, map))
            || matches!(kernel.targets(map), &[region] if kernel[region].space == Space::Parameter)
    };
    Some(boxes.iter().all(is_known) && fields.is_empty()).filter(|&all| all).map(|_| built)
}

fn describe(
    kernel: &Kernel,
    at: Value,
    fields: &FxHashMap<(&str, u64), (Value, Value)>,
) -> Option<Built> {
    let field = |name, axis| fields.get(&(name, axis)).map(|field| field.1);
    let number = |name, axis| kernel.constant(field(name, axis)?);
    let axis = |axis: u64| {
        (number("element_stride", axis)? == 1).then_some(())?;
        let stride = if axis == 0 { None } else { Some(field("global_stride", axis - 1)?) };
        let box_extent = number("box_dim", axis).filter(|extent| (1..=256).contains(extent))?;
        Some(Axis { extent: field("global_dim", axis)?, box_extent, stride })
    };
    (field("interleave_layout", 0).is_none() || number("interleave_layout", 0)? == 0)
        .then_some(())?;
    Some(Built {
        at,
        tensor: field("global_address", 0)?,
        element: *ELEMENTS.get(number("elemtype", 0)? as usize)?,
        axes: (0..=number("rank", 0)?.min(4)).map(axis).collect::<Option<_>>()?,
    })
}
