//! OpenCL's built-in functions, which clang leaves as calls with mangled names.

use memory_model::{Order, Scope};

use super::call::Call;
use super::{Lifter, memory};
use crate::Binary::*;
use crate::*;

/// A scalar or vector type, or a pointer to one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub width: u8,
    pub sign: Sign,
    pub float: bool,
    pub lanes: u8,
    pub pointer: bool,
}

impl Shape {
    const HANDLE: Shape =
        Shape { width: 64, sign: Sign::Unsigned, float: false, lanes: 1, pointer: false };

    /// Reads a type such as `uchar4`, or the demangler's `unsigned char __vector(4)`.
    pub fn parse(text: &str) -> Shape {
        let scalars = [
            ("char", 8),
            ("short", 16),
            ("long", 64),
            ("double", 64),
            ("half", 16),
            ("float", 32),
            ("int", 32),
        ];
        let Some(&(scalar, width)) =
            scalars.iter().find(|(name, _)| text.contains(name) && !text.contains("ocl_"))
        else {
            return Shape { pointer: text.contains('*'), ..Shape::HANDLE };
        };
        let count =
            text.split_once("vector(").or(text.split_once(scalar)).map_or("", |parts| parts.1);
        let digits: String = count.chars().take_while(char::is_ascii_digit).collect();
        Shape {
            width,
            sign: if text.starts_with('u') { Sign::Unsigned } else { Sign::Signed },
            float: matches!(scalar, "half" | "float" | "double"),
            lanes: digits.parse().ok().filter(|lanes| (1..=16).contains(lanes)).unwrap_or(1),
            pointer: text.contains('*'),
        }
    }

    /// The PTX type of one lane.
    pub fn ptx(self) -> String {
        let letter = if self.float {
            'f'
        } else if self.sign == Sign::Signed {
            's'
        } else {
            'u'
        };
        format!("{letter}{}", self.width)
    }
}

/// A call of a built-in, with its arguments taken apart.
pub struct Builtin<'c> {
    pub name: &'c str,
    pub shapes: Vec<Shape>,
    /// Each argument's lanes.
    pub args: Vec<Vec<Value>>,
    pub call: &'c Call,
}

impl Lifter<'_, '_> {
    pub fn opencl(&mut self, symbol: &str, call: &Call) -> Option<()> {
        if symbol == "__translate_sampler_initializer" {
            let bits = call.argument(&mut self.b, 0, 0, 32)?;
            let sampler = self.b.resize(bits, 64, Sign::Unsigned);
            return call.give(&mut self.b, &[sampler], Sign::Unsigned);
        }
        let signature = cpp_demangle::Symbol::new(symbol).ok()?.to_string();
        let (name, list) = signature.strip_suffix(')')?.split_once('(')?;
        let shapes: Vec<Shape> =
            list.split(", ").filter(|ty| !ty.is_empty()).map(Shape::parse).collect();
        let mut args = Vec::new();
        for (index, &shape) in shapes.iter().enumerate() {
            let Shape { width, lanes, .. } = if shape.pointer { Shape::HANDLE } else { shape };
            let offsets = (0..u64::from(lanes)).map(|lane| lane * u64::from(width / 8));
            let lanes = offsets.map(|offset| call.argument(&mut self.b, index, offset, width));
            args.push(lanes.collect::<Option<_>>()?);
        }
        let builtin = Builtin { name, shapes, args, call };
        let b = &mut self.b;
        match (name, &builtin.args[..]) {
            ("get_work_dim", []) => {
                let dimensions = self.special(Special::Dimensions);
                call.give(&mut self.b, &[dimensions], Sign::Unsigned)
            }
            _ if name.starts_with("get_image_") || name.starts_with("read_image") => {
                // An image that is also written would need the sampler's footprint.
                let words = (!list.contains("_rw")).then(|| builtin.args.concat())?;
                call.fill(b, |b, word| b.pure(&format!("tex.{name}#{word}"), &words, 32));
                Some(())
            }
            (_, [axis]) if name.starts_with("get_") => self.work_item(name, axis[0], call),
            ("barrier" | "work_group_barrier", [flags, ..]) => {
                for_flags(b, flags[0], |fences| Op::Barrier(fences, None));
                Some(())
            }
            ("mem_fence" | "read_mem_fence" | "write_mem_fence", [flags]) => {
                let order = match name {
                    "read_mem_fence" => Order::Acquire,
                    "write_mem_fence" => Order::Release,
                    _ => Order::Sc,
                };
                let (ordering, opcode) =
                    (Ordering { order, scope: Scope::Gpu }, b.name("membar.gl"));
                let fence = |spaces| Fence { kind: FenceKind::Memory, ordering, spaces, opcode };
                for_flags(b, flags[0], |spaces| Op::Fence(fence(spaces)));
                Some(())
            }
            ("prefetch", _) => Some(()),
            ("async_work_group_copy" | "async_work_group_strided_copy", _) => {
                self.start_copy(&builtin, list)
            }
            ("wait_group_events", [count, events]) => self.await_copies(count[0], events[0]),
            (_, [image, at, colour]) if name.starts_with("write_image") => {
                let address = memory::cell(b, image[0], at, 4);
                store_lanes(b, Space::Image, address, colour);
                Some(())
            }
            _ if name.starts_with("atom") => builtin.atomic(b),
            _ if name.starts_with("vload") || name.starts_with("vstore") => {
                builtin.vector_access(b)
            }
            _ => builtin.compute(b),
        }
    }

    fn work_item(&mut self, name: &str, wanted: Value, call: &Call) -> Option<()> {
        let mut answer =
            self.b.constant((name.ends_with("size") || name.ends_with("groups")).into(), 64);
        for axis in 0..3 {
            let mut wide = |special: fn(u8) -> Special| {
                let value = self.special(special(axis));
                self.b.resize(value, 64, Sign::Unsigned)
            };
            let value = match name {
                "get_local_id" => wide(Special::Thread),
                "get_local_size" | "get_enqueued_local_size" => wide(Special::BlockSize),
                "get_group_id" => wide(Special::Block),
                "get_num_groups" => wide(Special::GridSize),
                "get_global_offset" => wide(Special::GlobalOffset),
                "get_global_size" => {
                    let (blocks, size) = (wide(Special::GridSize), wide(Special::BlockSize));
                    self.b.binary(Mul, blocks, size)
                }
                "get_global_id" => {
                    let [block, size, thread, offset] = [
                        Special::Block,
                        Special::BlockSize,
                        Special::Thread,
                        Special::GlobalOffset,
                    ]
                    .map(wide);
                    let first = self.b.binary(Mul, block, size);
                    let position = self.b.binary(Add, first, thread);
                    self.b.binary(Add, position, offset)
                }
                _ => return None,
            };
            let chosen = self.b.equals(wanted, axis.into());
            answer = self.b.select(chosen, value, answer);
        }
        call.give(&mut self.b, &[answer], Sign::Unsigned)
    }
}

/// Appends an instruction for the memory that OpenCL's fence flags name.
fn for_flags(b: &mut Builder, flags: Value, op: impl Fn(Fences) -> Op) {
    let flags = b.with(And, flags, 3);
    for bits in 0..4 {
        let chosen = b.equals(flags, bits);
        let fences = Fences { shared: bits & 1 != 0, global: bits & 2 != 0, grid: false };
        b.when(chosen, |b| b.push(op(fences), &[], 0));
    }
}

pub fn store_lanes(b: &mut Builder, space: Space, address: Value, lanes: &[Value]) {
    for (index, &lane) in (0..).zip(lanes) {
        b.store(space, address, index * u64::from(b.width(lane) / 8), lane);
    }
}

impl Builtin<'_> {
    fn atomic(&self, b: &mut Builder) -> Option<()> {
        let (shape, mut args) =
            (*self.shapes.first().filter(|shape| shape.pointer)?, self.args.concat());
        let (operation, kind) = match (self.name.split_once('_')?.1, args.len()) {
            ("add", 2) => ("add", if shape.float { 'f' } else { 'u' }),
            ("sub", 2) => {
                args[1] = b.with(Mul, args[1], u64::MAX);
                ("add", 'u')
            }
            (step @ ("inc" | "dec"), 1) => {
                args.push(b.constant(if step == "inc" { 1 } else { u64::MAX }, shape.width));
                ("add", 'u')
            }
            ("xchg", 2) => ("exch", 'b'),
            ("cmpxchg", 3) => ("cas", 'b'),
            (bound @ ("min" | "max"), 2) => (bound, shape.ptx().chars().next()?),
            (logic @ ("and" | "or" | "xor"), 2) => (logic, 'b'),
            _ => return None,
        };
        let (strength, ordering) = (Strength::Atomic, memory::ordering_named(&[], Order::Relaxed));
        let access =
            Access { strength, ordering, ..Access::plain(Space::Generic, shape.width / 8) };
        let update = memory::update(b, &format!("{operation}.{kind}{}", shape.width))?;
        let old = b.push(Op::Atomic(access, update), &args, shape.width);
        self.call.give(b, &[old], shape.sign)
    }

    /// `vloadn`, `vstoren` and their forms for halves.
    fn vector_access(&self, b: &mut Builder) -> Option<()> {
        let [.., offset, pointer] = &self.args[..] else { return None };
        let width = self.shapes.last().filter(|shape| shape.pointer)?.width;
        let digits: String = self.name.chars().filter(char::is_ascii_digit).collect();
        let lanes = digits.parse().unwrap_or(1u64).min(16);
        let (half, padded) =
            (self.name.contains("_half"), lanes == 3 && self.name.contains("a_half"));
        let offset = b.resize(offset[0], 64, Sign::Unsigned);
        let offset = b.with(Mul, offset, (lanes + u64::from(padded)) * u64::from(width / 8));
        let address = b.binary(Add, pointer[0], offset);
        if self.name.starts_with("vstore") {
            let rounding = super::opencl_math::rounding(self.name).unwrap_or("rn");
            let narrow = format!("cvt.{rounding}.f16.{}", self.shapes[0].ptx());
            let convert = |&lane: &Value| if half { b.pure(&narrow, &[lane], 16) } else { lane };
            let lanes: Vec<Value> = self.args[0].iter().map(convert).collect();
            store_lanes(b, Space::Generic, address, &lanes);
            return Some(());
        }
        let load = |lane| {
            let value = b.load(Space::Generic, address, lane * u64::from(width / 8), width);
            if half { b.pure("cvt.f32.f16", &[value], 32) } else { value }
        };
        let lanes: Vec<Value> = (0..lanes).map(load).collect();
        self.call.give(b, &lanes, Sign::Unsigned)
    }
}
