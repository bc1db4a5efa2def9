//! What each instruction does to the facts.

use std::collections::BTreeMap;

use super::{Cell, Fact, Flow, NULL, Origin, ShapeId};
use crate::ir::{Cond, Constant, Edge, Exit, Fault, Inst, Op, Order, Place};
use crate::types::Ty;
use crate::world::{ClassId, FieldId, MethodId};

/// `Array.newInstance` in a loop could make ever deeper array classes. Past this it ends the launch.
const DEEPEST_ARRAY: usize = 8;

/// The fact of an instruction that completes without a result.
const DONE: Fact = Fact::Bits(0);

impl Flow {
    pub(super) fn evaluate(&mut self, method: MethodId) {
        let reached = &self.methods[&method];
        let (body, mut facts) = (reached.body.clone(), reached.facts.clone());
        let mut completed = reached.completed.clone();
        completed[0].get_or_insert(0);
        let mut again = true;
        while std::mem::take(&mut again) {
            for (index, block) in body.blocks.iter().enumerate() {
                if completed[index].is_none() {
                    continue;
                }
                let mut follow = |edge: &Edge, facts: &mut [Fact]| {
                    let mut grew = completed[edge.to].is_none();
                    completed[edge.to].get_or_insert(0);
                    for (param, arg) in body.blocks[edge.to].params.iter().zip(&edge.args) {
                        let passed = facts[arg.index()].clone();
                        grew |= facts[param.index()].join(&passed);
                    }
                    again |= grew && edge.to <= index;
                };
                let mut count = 0;
                for inst in &block.insts {
                    let args: Vec<&Fact> =
                        inst.args.iter().map(|arg| &facts[arg.index()]).collect();
                    let operand = inst.args.first().map_or(Ty::Int, |&arg| body.ty(arg));
                    let result = inst.result.map(|result| body.ty(result));
                    let fact = self.step(method, inst, &args, operand, result);
                    if !self.cannot_fail(&inst.op, &args) {
                        inst.catch.iter().for_each(|edge| follow(edge, &mut facts));
                    }
                    if fact == Fact::Never {
                        break;
                    }
                    inst.result.map(|result| facts[result.index()].join(&fact));
                    count += 1;
                }
                if count == block.insts.len() {
                    let operand = block.exit.operand().map_or(DONE, |v| facts[v.index()].clone());
                    if let Exit::Return(_) = block.exit {
                        self.add(Cell::Result(method), &operand);
                    }
                    let taken = operand.bits().and_then(|bits| block.exit.taken(bits));
                    let edges = taken.map_or(block.exit.edges(), std::slice::from_ref);
                    edges.iter().for_each(|edge| follow(edge, &mut facts));
                }
                completed[index] = Some(count);
            }
        }
        let reached = self.methods.get_mut(&method).expect("only reached methods are evaluated");
        // A recursive call may have widened the parameters meanwhile.
        for param in &body.blocks[0].params {
            facts[param.index()].join(&reached.facts[param.index()]);
        }
        (reached.facts, reached.completed) = (facts, completed);
    }

    /// Whether this is a check that always passes.
    pub(super) fn cannot_fail(&self, op: &Op, args: &[&Fact]) -> bool {
        match *op {
            Op::Check(Fault::Null) => !args[0].may_be_null(),
            Op::Check(Fault::Store) => self.classes(args[0]).into_iter().all(|array| {
                let holds = |held| args[1].objects().all(|value| self.is_instance(value, held));
                self.world[array].component.is_none_or(holds)
            }),
            Op::Check(fault) => {
                Op::passes(fault, &args.iter().map(|arg| arg.bits()).collect::<Vec<_>>())
                    == Some(true)
            }
            _ => false,
        }
    }

    /// The result of an instruction, or `Never` if it cannot complete.
    fn step(
        &mut self,
        method: MethodId,
        inst: &Inst,
        args: &[&Fact],
        operand: Ty,
        result: Option<Ty>,
    ) -> Fact {
        let bits: Vec<_> = args.iter().map(|arg| arg.bits()).collect();
        let any_object = |fact: &Fact| fact.objects().next().is_some();
        match inst.op {
            Op::Const(_) if result == Some(Ty::Ref) => Fact::of([NULL]),
            Op::Const(bits) => Fact::Bits(bits),
            Op::Compare(cond) if operand == Ty::Ref => {
                let both_null = args[0].may_be_null() && args[1].may_be_null();
                let same = both_null || self.may_be_same(args[0], args[1]);
                let differ = !(args[0].is_null() && args[1].is_null());
                if cond == Cond::Eq {
                    Fact::outcome(same, differ)
                } else {
                    Fact::outcome(differ, same)
                }
            }
            Op::Binary(_) | Op::Negate | Op::Convert(_) | Op::Compare(_) | Op::Order { .. } => {
                let known: Option<Vec<_>> = bits.into_iter().collect();
                known
                    .and_then(|known| inst.op.fold(operand, &known))
                    .map_or(Fact::AnyNumber, Fact::Bits)
            }
            Op::Native(..) | Op::Length | Op::IsSubtype => Fact::AnyNumber,
            Op::Constant(ref constant) => Fact::of([self.constant(constant)]),
            Op::Load(place, _) => self.load(method, place, args),
            Op::Store(place, order) => {
                self.store(place, order, args);
                DONE
            }
            Op::Update(place, _, order) => {
                self.store(place, order, args);
                self.load(method, place, args)
            }
            Op::Check(Fault::Null) if !any_object(args[0]) => Fact::Never,
            Op::Check(fault) if Op::passes(fault, &bits) == Some(false) => Fact::Never,
            Op::Check(_) => DONE,
            Op::Narrow(class) => args[0].filtered(|shape| self.is_instance(shape, class)),
            Op::InstanceOf(class, if_null) => {
                let may_be = |answer: bool| {
                    (args[0].may_be_null() && if_null == answer)
                        || args[0].objects().any(|shape| self.is_instance(shape, class) == answer)
                };
                Fact::outcome(may_be(true), may_be(false))
            }
            Op::GetClass => {
                let classes = self.classes(args[0]).into_iter();
                Fact::of(classes.map(|class| self.constant(&Constant::Mirror(class))))
            }
            Op::New(class)
            | Op::NewShared(class)
            | Op::NewArray(class)
            | Op::SharedArray(class) => Fact::of([self.shape(class, Origin::Any)]),
            Op::NewArrayOf => {
                let arrays = self.arrays_of(args[0]).into_iter();
                Fact::of(arrays.map(|array| self.shape(array, Origin::Any)))
            }
            Op::Clone => Fact::of(args[0].objects().map(|shape| self.copy_of(method, shape))),
            Op::ArrayCopy => {
                let held = self.load_elements(method, args[0], None);
                self.store_elements(args[2], None, &held);
                DONE
            }
            Op::Initialize(class) if self.initialize(class) => DONE,
            Op::Call(callee) => {
                let mut passed: Vec<Fact> = args.iter().copied().cloned().collect();
                if self.world[callee].has_receiver() {
                    passed[0] = Fact::of(args[0].objects());
                }
                self.enter(callee, &passed, Some(inst.site));
                self.watch(Cell::Result(callee), method)
            }
            Op::Virtual(declared) => {
                let mut passed: Vec<Fact> = args.iter().copied().cloned().collect();
                let mut result = Fact::Never;
                for (callee, receivers) in self.targets(declared, args[0]) {
                    passed[0] = Fact::of(receivers);
                    self.enter(callee, &passed, Some(inst.site));
                    result.join(&self.watch(Cell::Result(callee), method));
                }
                result
            }
            Op::Throw => {
                self.add(Cell::Thrown, &Fact::of(args[0].objects()));
                Fact::Never
            }
            Op::Pending(class) => {
                self.watch(Cell::Thrown, method);
                Fact::outcome(!self.catchable(class).is_empty(), class != self.world.throwable)
            }
            Op::Caught => self.watch(Cell::Thrown, method),
            Op::Initialize(_) | Op::Rethrow | Op::Unsupported(_) => Fact::Never,
            Op::Get(_)
            | Op::Set(_)
            | Op::Argument(_)
            | Op::Guarded
            | Op::ClassIn(..)
            | Op::StackArray(..)
            | Op::Dispatch(_)
            | Op::PendingIn(_) => unreachable!("the front end does not leave {:?}", inst.op),
        }
    }

    fn may_be_same(&self, left: &Fact, right: &Fact) -> bool {
        let identity = |shape: ShapeId| match self.shapes[shape].origin {
            Origin::Mirror(class) => (true, class),
            Origin::Any | Origin::Field(_) => (false, self.shapes[shape].class),
        };
        left.objects().any(|left| right.objects().any(|right| identity(left) == identity(right)))
    }

    /// The classes that can be thrown and that a handler for `class` takes.
    pub(super) fn catchable(&self, class: ClassId) -> Vec<ClassId> {
        let mut thrown = self.classes(self.known(Cell::Thrown));
        thrown.extend(&self.world.faults);
        thrown.into_iter().filter(|&thrown| self.world.is_subtype(thrown, class)).collect()
    }

    /// The methods that a virtual call may run, each with the receivers that select it.
    pub(super) fn targets(
        &mut self,
        declared: MethodId,
        receiver: &Fact,
    ) -> BTreeMap<MethodId, Vec<ShapeId>> {
        let mut targets: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for shape in receiver.objects() {
            if let Some(callee) = self.world.select(self.shapes[shape].class, declared) {
                targets.entry(callee).or_default().push(shape);
            }
        }
        targets
    }

    fn arrays_of(&mut self, mirrors: &Fact) -> Vec<ClassId> {
        let array = |shape: ShapeId| match self.shapes[shape].origin {
            Origin::Mirror(held) if self.world[held].name.matches('[').count() < DEEPEST_ARRAY => {
                self.world.array_of(held).ok()
            }
            _ => None,
        };
        mirrors.objects().filter_map(array).collect()
    }

    fn copy_of(&mut self, method: MethodId, shape: ShapeId) -> ShapeId {
        let class = self.shapes[shape].class;
        let copy = self.shape(class, Origin::Any);
        let held = self.load_elements(method, &Fact::of([shape]), None);
        self.store_elements(&Fact::of([copy]), None, &held);
        // A copy may go back to the host, which needs all of it.
        for field in self.world.instance_fields(class) {
            self.fields.entry(field).or_default().read = true;
        }
        copy
    }

    fn load(&mut self, method: MethodId, place: Place, args: &[&Fact]) -> Fact {
        match place {
            Place::Static(field) if let Some(bits) = self.settled(field) => Fact::Bits(bits),
            Place::Static(field) | Place::Field(field) => self.load_field(method, field),
            Place::Element(Ty::Ref) => self.load_elements(method, args[0], Some(Ty::Ref)),
            Place::Element(_) => Fact::AnyNumber,
        }
    }

    fn load_field(&mut self, method: MethodId, field: FieldId) -> Fact {
        self.fields.entry(field).or_default().read = true;
        if self.world[field].ty != Ty::Ref {
            return Fact::AnyNumber;
        }
        let mut held = self.watch(Cell::Field(field), method);
        held.join(&Fact::of([NULL]));
        held
    }

    /// The arrays among some objects, with elements of one type if that is given.
    fn arrays(&self, objects: &Fact, of: Option<Ty>) -> Vec<(ShapeId, ClassId)> {
        let as_stored = |ty| if ty == Ty::Boolean { Ty::Byte } else { ty };
        let arrays = objects.objects().filter_map(|shape| {
            let held = self.world[self.shapes[shape].class].component?;
            of.is_none_or(|ty| ty == as_stored(self.world[held].ty)).then_some((shape, held))
        });
        arrays.collect()
    }

    fn load_elements(&mut self, method: MethodId, arrays: &Fact, of: Option<Ty>) -> Fact {
        let mut found = Fact::of([NULL]);
        for (array, held) in self.arrays(arrays, of) {
            if self.world[held].ty == Ty::Ref {
                self.read.insert(array);
                found.join(&self.watch(Cell::Supplied(array), method));
                found.join(&self.watch(Cell::Stored(self.shapes[array].class), method));
            }
        }
        found
    }

    fn store(&mut self, place: Place, order: Order, args: &[&Fact]) {
        let value = args[args.len() - 1];
        match place {
            Place::Static(field) | Place::Field(field) => {
                let usage = self.fields.entry(field).or_default();
                usage.written = true;
                usage.changed |= order != Order::Initial;
                if self.world[field].ty == Ty::Ref {
                    self.add(Cell::Field(field), value);
                }
            }
            Place::Element(ty) => self.store_elements(args[0], Some(ty), value),
        }
    }

    fn store_elements(&mut self, arrays: &Fact, of: Option<Ty>, value: &Fact) {
        for (array, held) in self.arrays(arrays, of) {
            self.written.insert(array);
            let stored = value.filtered(|shape| self.is_instance(shape, held));
            self.add(Cell::Stored(self.shapes[array].class), &stored);
        }
    }
}
