//! C for each instruction that uses memory or may throw.

use super::arithmetic::{c_type, expression};
use super::combining::combinable;
use super::function::{Writer, line};
use super::function_name;
use crate::ir::{Constant, Fault, Inst, Op, Order, Place, Rmw, Value};
use crate::types::Ty;
use crate::world::{ClassId, FieldId};

impl<'u> Writer<'_, 'u> {
    pub fn inst(&mut self, inst: &'u Inst) {
        let args: Vec<_> = inst.args.iter().map(|&arg| self.name(arg)).collect();
        let assign = inst.result.map_or(String::new(), |result| format!("v{} = ", result.0));
        let value = match inst.op {
            Op::Const(_) | Op::Argument(_) => return,
            Op::Check(fault) => {
                let (fails, operands) = self.failure(fault, inst);
                let leave = self.raise(inst, &(fault as u32).to_string(), &operands);
                return line!(self, "if ({fails}) {leave}");
            }
            Op::ArrayCopy => {
                // Operands of -1 give the message that says it was a copy.
                let leave = self.raise(inst, "fault", &["-1".to_owned(), "-1".to_owned()]);
                return line!(
                    self,
                    "if (u32 fault = copy_elements(t, {})) {leave}",
                    args.join(", ")
                );
            }
            Op::Store(..) | Op::Update(..) => return self.write(inst, &args, &assign),
            Op::Call(_) | Op::Dispatch(_) => return self.call(inst, &args, &assign),
            Op::Throw => {
                let made_here = self.definitions[inst.args[0].index()]
                    .is_some_and(|d| matches!(d.op, Op::New(_)));
                let site = if made_here { 0 } else { self.emitter.site(inst) };
                let leave = self.unwind(inst, 0);
                return line!(self, "throw_object(t, {}, {site}); {leave}", args[0]);
            }
            Op::Rethrow => {
                let leave = self.unwind(inst, 0);
                return line!(self, "{leave}");
            }
            Op::Unsupported(_) => {
                format!("fail(t->status, UNSUPPORTED, {})", self.emitter.site(inst))
            }
            Op::StackArray(class, length) => {
                let Some(Value(array)) = inst.result else { return };
                let start = 16 / self.emitter.element(class).bytes();
                line!(
                    self,
                    "for (u32 at = 0; at < {length}; at++) frame{array}[{start} + at] = 0;"
                );
                format!("(Ref)frame{array}")
            }
            _ => self.value(inst, &args),
        };
        let assign = if let Op::Unsupported(_) = inst.op { "" } else { &assign };
        line!(self, "{assign}{value};");
    }

    fn value(&mut self, inst: &Inst, args: &[String]) -> String {
        let ty = |value: Option<&Value>| value.map_or(Ty::Int, |&value| self.body.ty(value));
        if let Some(text) =
            expression(&inst.op, args, ty(inst.args.first()), ty(inst.result.as_ref()))
        {
            return text;
        }
        let site = if inst.op.allocates() || matches!(inst.op, Op::SharedArray(_)) {
            self.emitter.site(inst)
        } else {
            0
        };
        let (world, layout) = (&self.emitter.flow.world, self.emitter.layout);
        let element_bytes = |class| self.emitter.element(class).bytes();
        match inst.op {
            Op::Native(function, _) => {
                format!("{function}({})", [&["t".to_owned()], args].concat().join(", "))
            }
            Op::Constant(ref constant) => self.constant(constant),
            Op::Load(place, Order::Plain) => format!("*{}", self.address(place, inst).0),
            Op::Load(place, order) => format!(
                "load_{}({}, {})",
                if order == Order::Acquire { "acquire" } else { "volatile" },
                self.is_shared(place, args),
                self.address(place, inst).0
            ),
            Op::Length => format!("header({})->length", args[0]),
            Op::ClassIn(ref classes, if_null) => {
                let test = class_test(&format!("header({})->type", args[0]), classes);
                format!("{} ? {test} : {if_null}", args[0])
            }
            Op::PendingIn(ref classes) => class_test("pending_type(t)", classes),
            Op::Caught => "take_thrown(t)".to_owned(),
            Op::IsSubtype => {
                format!("is_subtype(header({})->length, header({})->length)", args[0], args[1])
            }
            Op::GetClass => format!("mirror_of(t, header({})->type)", args[0]),
            Op::New(class) if world.is_subtype(class, world.throwable) => {
                format!("new_throwable(t, {}, {}, {site})", class.0, layout.bytes(class))
            }
            Op::New(class) => {
                format!("new_object<{}>(t, {}, {site})", layout.bytes(class), class.0)
            }
            Op::NewShared(class) => {
                format!("allocate_shared(t, {}, {}, {site})", class.0, layout.bytes(class))
            }
            Op::NewArray(class) => {
                format!("new_array(t, {}, {}, {}, {site})", class.0, element_bytes(class), args[0])
            }
            Op::NewArrayOf => {
                format!("new_array_of(t, header({})->length, {}, {site})", args[0], args[1])
            }
            Op::SharedArray(class) => format!(
                "shared_array(t, {}, {}, {}, {site})",
                class.0,
                args[0],
                element_bytes(class)
            ),
            Op::Clone => format!("copy_object(t, {}, {site})", args[0]),
            _ => unreachable!("{:?} is gone before code is written", inst.op),
        }
    }

    fn constant(&self, constant: &Constant) -> String {
        format!("*field<Ref>((Ref)t->status, {})", self.emitter.layout.constants[constant])
    }

    /// A pointer to a place, and the type there.
    fn address(&self, place: Place, inst: &Inst) -> (String, Ty) {
        let field = |holder: String, field: FieldId| {
            let (ty, offset) =
                (self.emitter.flow.world[field].ty, self.emitter.layout.offsets[&field]);
            (format!("field<{}>({holder}, {offset})", c_type(ty)), ty)
        };
        match place {
            Place::Static(id) => field("(Ref)t->status".to_owned(), id),
            Place::Field(id) => field(self.name(inst.args[0]), id),
            Place::Element(ty) => {
                let exact = self.exact_indexes.get(&inst.args[1]).cloned();
                let index = exact.unwrap_or_else(|| self.name(inst.args[1]));
                (format!("element<{}>({}, {index})", c_type(ty), self.name(inst.args[0])), ty)
            }
        }
    }

    /// Whether other threads may be able to reach a place.
    fn is_shared(&self, place: Place, args: &[String]) -> String {
        match place {
            Place::Field(_) | Place::Element(_) if self.emitter.allocates => {
                format!("!is_private(t, {})", args[0])
            }
            _ => "true".to_owned(),
        }
    }

    fn write(&mut self, inst: &Inst, args: &[String], assign: &str) {
        let (Op::Store(place, order) | Op::Update(place, _, order)) = inst.op else { return };
        let ((address, ty), value) = (self.address(place, inst), &args[args.len() - 1]);
        let source = self.definitions[inst.args[args.len() - 1].index()].map(|inst| &inst.op);
        let is_the_hosts = matches!(source, Some(Op::Const(_) | Op::Constant(_) | Op::Argument(_)));
        let holder = if let Place::Static(_) = place { "0" } else { &args[0] };
        if ty == Ty::Ref && self.emitter.allocates && !is_the_hosts {
            line!(self, "share(t, {holder}, {value});");
        }
        if ty == Ty::Ref && self.emitter.flow.keeps && !matches!(source, Some(Op::Const(_))) {
            line!(self, "note_store(t, {holder}, {value});");
        }
        let is_shared = self.is_shared(place, args);
        let combined = combinable(&self.emitter.flow.world, inst, &self.used);
        if let Some((field, update)) = combined
            && let Some(slot) = self.emitter.defer(field, update)
        {
            return line!(
                self,
                "defer<{update:?}>(t->deferred[{slot}], {is_shared}, {address}, {value});"
            );
        }
        match (&inst.op, order) {
            (Op::Update(_, update, _), _) => {
                let values = args[place.operands()..]
                    .iter()
                    .map(|value| format!(", ({}){value}", c_type(ty)));
                let operands = address.clone() + &values.collect::<String>();
                let relaxed = match combined {
                    Some(_) => format!("combine_in_warp<{update:?}>({operands})"),
                    None => format!("atomic_{update:?}({operands})"),
                };
                match (update, order) {
                    (_, Order::Relaxed) => line!(self, "{assign}{relaxed};"),
                    (Rmw::CompareAndSwap, _) => {
                        line!(self, "{assign}compare_and_set(t, {is_shared}, {operands});")
                    }
                    _ => line!(
                        self,
                        "{assign}update_volatile({is_shared}, {address}, [=] {{ return {relaxed}; }});"
                    ),
                }
            }
            (_, Order::Volatile) => line!(self, "store_volatile({is_shared}, {address}, {value});"),
            _ => line!(self, "*{address} = {value};"),
        }
    }

    fn call(&mut self, inst: &Inst, args: &[String], assign: &str) {
        let passed = [&["t".to_owned()], args].concat();
        match inst.op {
            Op::Call(method) => {
                let name = function_name(&self.emitter.flow.world, method);
                line!(self, "{assign}{name}({});", passed.join(", "));
            }
            Op::Dispatch(ref targets) => {
                let site = self.emitter.site(inst);
                line!(self, "{}", self.emitter.dispatch(targets, &passed, assign, site));
            }
            _ => {}
        }
        if self.emitter.unit.throws(&inst.op) {
            let site = self.emitter.site(inst);
            let leave = self.unwind(inst, site);
            line!(self, "if (t->thrown) {leave}");
        }
    }

    /// The condition under which a check fails, and what the exception's message needs.
    pub fn failure(&self, fault: Fault, inst: &Inst) -> (String, Vec<String>) {
        let args: Vec<_> = inst.args.iter().map(|&arg| self.name(arg)).collect();
        let type_of = |object: &str| format!("header({object})->type");
        match fault {
            Fault::Null | Fault::Zero => (format!("!{}", args[0]), Vec::new()),
            Fault::Bounds => (format!("(u32){} >= (u32){}", args[0], args[1]), args),
            Fault::Negative => (format!("{} < 0", args[0]), args),
            Fault::Cast => (format!("!{}", args[1]), vec![type_of(&args[0]), args[2].clone()]),
            Fault::Store => {
                (format!("!may_hold({}, {})", args[0], args[1]), vec![type_of(&args[1])])
            }
            Fault::Stack if self.emitter.timed => {
                ("tick(t), !stack_has_room(t)".to_owned(), Vec::new())
            }
            Fault::Stack => ("!stack_has_room(t)".to_owned(), Vec::new()),
        }
    }

    /// A statement that raises a fault and goes to whatever takes it.
    fn raise(&mut self, inst: &Inst, fault: &str, operands: &[String]) -> String {
        let code = format!("{} + {fault}", self.emitter.site(inst) * 8);
        let Some(edge) = &inst.catch else {
            self.leaves_by_fault = true;
            let operands = ["first", "second"]
                .iter()
                .zip(operands)
                .map(|(to, from)| format!("{to} = {from}; "));
            return format!("{{ site = {code}; {}goto fault; }}", operands.collect::<String>());
        };
        let operand = |index: usize| operands.get(index).map_or("0", String::as_str);
        format!("{{ raise(t, {code}, {}, {}); {} }}", operand(0), operand(1), self.edge(edge))
    }

    /// A statement that passes the pending exception on, adding `site` to its trace unless that is 0.
    fn unwind(&mut self, inst: &Inst, site: usize) -> String {
        match &inst.catch {
            Some(edge) if site == 0 => self.edge(edge),
            Some(edge) => format!("{{ trace(t, {site}); {} }}", self.edge(edge)),
            None => {
                self.leaves_by_unwinding = true;
                format!("{{ site = {site}; goto unwind; }}")
            }
        }
    }
}

/// Whether a class's number is one of a sorted list, in which neighbours are tested together.
pub fn class_test(number: &str, classes: &[ClassId]) -> String {
    let tests = classes.chunk_by(|a, b| a.0 + 1 == b.0).map(|run| match run {
        [only] => format!("{number} == {}", only.0),
        _ => format!("{number} - {}u < {}u", run[0].0, run.len()),
    });
    let tests: Vec<_> = tests.collect();
    if tests.is_empty() { "false".to_owned() } else { format!("({})", tests.join(" || ")) }
}
