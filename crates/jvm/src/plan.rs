//! What the Java library is told, in the form that its `Wire` reads: 32-bit big-endian numbers,
//! and counted lists of them. Text is a list of UTF-16 units.

use crate::back::{Code, Layout};
use crate::flow::{Flow, Refusal};
use crate::front::Lambda;
use crate::ir::Constant;
use crate::opt::Argument;
use crate::world::{Class, ClassId};

#[derive(Default)]
struct Wire(Vec<u8>);

impl Wire {
    fn numbers<const N: usize>(&mut self, numbers: [u32; N]) {
        self.0.extend(numbers.into_iter().flat_map(u32::to_be_bytes));
    }

    fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut write: impl FnMut(&mut Wire, T)) {
        let items: Vec<_> = items.into_iter().collect();
        self.numbers([items.len() as u32]);
        items.into_iter().for_each(|item| write(self, item));
    }

    fn units(&mut self, units: impl IntoIterator<Item = u16>) {
        self.list(units, |wire, unit| wire.numbers([unit.into()]));
    }

    fn texts<'a>(&mut self, texts: impl IntoIterator<Item = &'a str>) {
        texts.into_iter().for_each(|text| self.units(text.encode_utf16()));
    }
}

pub fn plan(flow: &Flow, layout: &Layout) -> Vec<u8> {
    let (world, instantiated, mut wire) = (&flow.world, flow.instantiated(), Wire::default());
    wire.numbers([layout.statics_end]);
    wire.list(&flow.fields, |wire, (&id, usage)| {
        let field = &world[id];
        wire.numbers([id.0, field.owner.0, field.ty as u32, layout.offsets[&id]]);
        wire.numbers([field.is_static(), usage.read, usage.changed].map(u32::from));
        wire.texts([&*field.name, &field.descriptor]);
    });
    wire.list(world.classes.iter().zip((0..).map(ClassId)), |wire, (class, id)| {
        wire.texts([&*class.name]);
        wire.numbers([layout.bytes(id), world.element(id).map_or(u32::MAX, |ty| ty as u32)]);
        let fields = if instantiated.contains(&id) { layout.fields(flow, id) } else { Vec::new() };
        wire.list(fields, |wire, field| wire.numbers([field.0]));
        wire.list(class.lambda.is_some().then_some(class), |wire, class| recipe(wire, flow, class));
    });
    wire.list(flow.shapes.iter().enumerate(), |wire, (id, shape)| {
        wire.numbers([
            shape.class.0,
            flow.read.contains(&id).into(),
            flow.written.contains(&id).into(),
        ]);
    });
    wire.list(&layout.constants, |wire, (constant, &offset)| {
        wire.numbers([offset, flow.shape_of_constant(constant) as u32]);
        match constant {
            Constant::Mirror(class) => wire.numbers([class.0]),
            Constant::String(units) => {
                wire.numbers([u32::MAX]);
                wire.units(units.iter().copied());
            }
        }
    });
    wire.0
}

/// How the host makes a lambda like one that the device has made.
fn recipe(wire: &mut Wire, flow: &Flow, class: &Class) {
    let (owner, site) = class.lambda.as_ref().expect("it is a lambda's class");
    let lambda = Lambda::of(site).expect("its class was made from this site");
    let target = &lambda.implementation.member;
    wire.texts([&*flow.world[*owner].name, &site.name, &site.descriptor, lambda.instantiated]);
    wire.numbers([lambda.implementation.kind.into()]);
    wire.texts([&*target.owner, &target.name, &target.descriptor]);
    wire.list(&lambda.erased, |wire, erased| wire.texts([*erased]));
    wire.list(&lambda.interfaces, |wire, interface| wire.texts([&**interface]));
}

impl Code {
    /// What a launch needs to know, for `Binary.java`.
    pub fn to_wire(&self) -> Vec<u8> {
        let mut wire = Wire::default();
        wire.numbers([
            self.allocates.into(),
            self.takes_turns.into(),
            self.reclaims.into(),
            self.has_many_temporaries.into(),
            self.recursive.into(),
            self.shared_bytes,
        ]);
        wire.list(&self.arguments, |wire, argument| {
            wire.numbers(match *argument {
                Argument::Static(field) => [u32::MAX, field.0],
                Argument::Field(holder, field) => [holder as u32, field.0],
                Argument::Length(array) => [array as u32, u32::MAX],
            });
        });
        wire.0
    }
}

impl Refusal {
    /// The reason and the frames, for `Failures.java`.
    pub fn to_wire(&self) -> Vec<u8> {
        let mut wire = Wire::default();
        wire.texts([&*self.reason]);
        wire.list(&self.chain, |wire, frame| {
            wire.texts([&*frame.class, &frame.method, frame.file.as_deref().unwrap_or_default()]);
            wire.numbers([frame.line]);
        });
        wire.0
    }
}
