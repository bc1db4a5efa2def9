//! An array kernel as plain CUDA with Java's line numbers, for `verify` to check for races.
//!
//! Each array and each field that changes becomes a pointer parameter. The rows of an array of arrays
//! are laid far apart behind one pointer. Anything else that touches memory is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::arithmetic::{c_type, constant, expression};
use super::function::jump;
use super::launch_facts::Case;
use crate::flow::{Flow, Refusal};
use crate::front;
use crate::inspect::View;
use crate::ir::{Body, Exit, Inst, Op, Order, Place, Rmw, Value};
use crate::launch::Term;
use crate::opt::{Argument, Unit, is_library_math};
use crate::types::Ty;
use crate::world::FieldId;

/// The bits of an offset in a row, whatever the index, and of a row's number.
const ROW_SHIFT: u32 = 35;
const ROW_BITS: u32 = 27;

/// More bytes than any shared array has.
const LARGEST_SHARED_ARRAY: u32 = 256 << 10;

const POSITIONS: [&str; 4] = ["threadIdx", "blockDim", "blockIdx", "gridDim"];

pub(super) struct Viewer<'u> {
    pub flow: &'u Flow,
    pub unit: &'u Unit,
    pub case: &'u Case,
    pub facts: Vec<String>,
    /// The parameters that are lengths, and the terms that have parameters of their own.
    pub lengths: BTreeSet<String>,
    pub unknowns: Vec<Term>,
    pub body: &'u Body,
    pub definitions: Vec<Option<&'u Inst>>,
    /// The declaration of each parameter, by name.
    parameters: BTreeMap<String, String>,
    /// The name of each place that a parameter stands for.
    names: BTreeMap<(Option<usize>, Option<FieldId>), String>,
    /// The directive for the latest of the program's lines.
    line: String,
    /// What must come before the next statement.
    guard: String,
    locals: String,
    out: String,
}

/// The source of a file with the one kernel.
pub fn race_view(flow: &Flow, unit: &Unit, case: &Case) -> Result<View, Refusal> {
    let body = &unit.functions[&unit.entry].body;
    let (parameters, names, line, guard, locals, out) = Default::default();
    let (facts, lengths, unknowns) = Default::default();
    let mut view = Viewer {
        flow,
        unit,
        case,
        facts,
        lengths,
        unknowns,
        body,
        definitions: body.definitions(),
        parameters,
        names,
        line,
        guard,
        locals,
        out,
    };
    let refuse = |what: &str, inst: &Inst| {
        flow.refuse(
            &format!("only kernels on arrays are checked, and this one {what}"),
            &[inst.site],
        )
    };
    if let Some(inst) =
        body.insts().find(|inst| matches!(inst.op, Op::Native("monitor_enter" | "monitor_try", _)))
    {
        return Err(refuse("takes a lock", inst));
    }
    if let Some(inst) = body.insts().find(|inst| inst.catch.is_some()) {
        return Err(refuse("catches exceptions", inst));
    }
    if let Some(index) = body.blocks[0].params.first() {
        view.parameters.insert("count".into(), "i32 count".into());
        view.out = format!(
            "    u64 index = (u64)blockIdx.x * blockDim.x + threadIdx.x; \
             if (count <= 0 || index >= (u64)count) return; v{} = index; ",
            index.0
        );
    }
    for (index, block) in body.blocks.iter().enumerate() {
        _ = writeln!(view.out, "block{index}:;");
        block.params.iter().for_each(|&param| view.declare(param));
        for inst in &block.insts {
            let statement = view.statement(inst).map_err(|what| refuse(what, inst))?;
            view.write(inst, &statement);
        }
        view.exit(&block.exit);
    }
    let arrays = view.arrays();
    let guards = view.launch_guards(!body.blocks[0].params.is_empty());
    let merged = case.same.iter().filter(|&(it, first)| it != first && view.is_named(*first));
    let name = |&argument: &usize| match unit.arguments[argument] {
        Argument::Static(field) | Argument::Field(_, field) => field_name(flow, field),
        Argument::Length(_) => unreachable!("a length is no reference"),
    };
    let merged: Vec<_> =
        merged.map(|(it, first)| format!("`{}` is `{}`", name(it), name(first))).collect();
    let doubt = (!case.is_certain && !merged.is_empty()).then(|| merged.join(" and "));
    let parameters: Vec<_> = view.parameters.into_values().collect();
    let prelude = include_str!("../../runtime/arithmetic.cu").replace("__forceinline__", "");
    // As a system header, so that findings and fixes are shown at the Java that uses it.
    let prelude = format!("#line 1 \"/usr/include/warpcheck-java.h\"\n{prelude}");
    let first_line = view.out.lines().find(|line| line.starts_with("#line")).unwrap_or_default();
    let cuda = format!(
        "{prelude}\n{first_line}\nextern \"C\" __global__ void java_kernel({}) {{ {} {}{}}}\n",
        parameters.join(", "),
        view.locals.replace('\n', ""),
        guards.replace('\n', ""),
        view.out
    );
    Ok(View { cuda, facts: view.facts, doubt, arrays })
}

fn field_name(flow: &Flow, field: FieldId) -> String {
    front::captured_name(&flow.world, field)
        .unwrap_or(flow.world[field].name.clone())
        .replace('$', "")
}

impl Viewer<'_> {
    fn declare(&mut self, value: Value) {
        _ = writeln!(self.locals, "    {} v{};", c_type(self.body.ty(value)), value.0);
    }

    /// Writes a statement at the innermost line that is the program's own.
    fn write(&mut self, inst: &Inst, statement: &str) {
        let world = &self.flow.world;
        let mut sites = std::iter::successors(Some(inst.site), |&site| world[site].caller);
        let own = sites.find(|&site| world.is_the_programs(world[site].method));
        if let Some(site) = own.filter(|&site| world[site].line > 0 && !statement.is_empty()) {
            let path = world.frames(site)[0].source_path();
            let path = path.replace(|c: char| c.is_control() || "\"\\?".contains(c), "_");
            self.line = format!("#line {} \"{path}\"\n", world[site].line);
        }
        self.out.extend((!statement.is_empty()).then_some(&*self.line));
        self.out.extend((!statement.is_empty()).then(|| format!("    {statement}\n")));
    }

    fn name(&mut self, value: Value) -> String {
        match self.definitions[value.index()].map(|inst| &inst.op) {
            Some(&Op::Const(bits)) => constant(self.body.ty(value), bits),
            Some(&Op::Argument(argument)) if self.body.ty(value) == Ty::Ref => {
                format!("(Ref){}", self.argument(argument))
            }
            Some(&Op::Argument(argument)) => self.argument(argument),
            _ => format!("v{}", value.0),
        }
    }

    /// The parameter for one of the unit's arguments.
    pub fn argument(&mut self, argument: usize) -> String {
        match self.unit.arguments[self.first_holder(argument)] {
            Argument::Static(field) => self.field(None, field, false),
            Argument::Field(holder, field) => self.field(Some(holder), field, false),
            Argument::Length(array) => self.length(array),
        }
    }

    pub fn length(&mut self, array: usize) -> String {
        let name = self.argument(array) + "_length";
        let name = self.parameter((Some(self.first_holder(array)), None), &name, "i32 ");
        self.lengths.insert(name.clone());
        name
    }

    /// The argument that stands for all those which hold one object.
    pub fn first_holder(&self, argument: usize) -> usize {
        self.case.same.get(&argument).copied().unwrap_or(argument)
    }

    /// Whether the kernel's code has used an argument.
    pub fn is_named(&self, argument: usize) -> bool {
        let holder = |holder| Some(self.first_holder(holder));
        self.names.contains_key(&match self.unit.arguments[argument] {
            Argument::Static(field) => (None, Some(field)),
            Argument::Field(object, field) => (holder(object), Some(field)),
            Argument::Length(array) => (holder(array), None),
        })
    }

    /// The parameter for a field: its value, or a pointer to it if it `changes`.
    fn field(&mut self, holder: Option<usize>, id: FieldId, changes: bool) -> String {
        let field = &self.flow.world[id];
        let element =
            field.descriptor.strip_prefix('[').map(|held| Ty::of(held.trim_start_matches('[')));
        let declared = match element.or(changes.then_some(field.ty)) {
            Some(ty) => format!("{} *", c_type(ty)),
            None => format!("{} ", c_type(field.ty)),
        };
        let holder = holder.map(|holder| self.first_holder(holder));
        self.parameter((holder, Some(id)), &field_name(self.flow, id), &declared)
    }

    pub fn parameter(
        &mut self,
        place: (Option<usize>, Option<FieldId>),
        wanted: &str,
        declared: &str,
    ) -> String {
        if let Some(known) = self.names.get(&place) {
            return known.clone();
        }
        let mut name = wanted.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while self.parameters.contains_key(&name) || is_reserved(&name) {
            name.push('_');
        }
        self.parameters.insert(name.clone(), format!("{declared}{name}"));
        self.names.insert(place, name.clone());
        name
    }

    pub fn argument_behind(&self, value: Value) -> Option<usize> {
        match self.definitions[value.index()]?.op {
            Op::Argument(argument) => Some(self.first_holder(argument)),
            _ => None,
        }
    }

    /// The memory that an instruction names, and its type.
    fn place(&mut self, place: Place, args: &[Value]) -> Result<(String, Ty), &'static str> {
        let (holder, field) = match place {
            Place::Element(Ty::Ref) => return Err("stores objects in an array"),
            Place::Element(ty) => {
                return Ok((
                    format!("(({} *){})[{}]", c_type(ty), self.name(args[0]), self.name(args[1])),
                    ty,
                ));
            }
            Place::Static(field) => (None, field),
            Place::Field(field) => {
                (Some(self.argument_behind(args[0]).ok_or("uses the fields of objects")?), field)
            }
        };
        match self.flow.world[field].ty {
            Ty::Ref => Err("changes a field that holds an object"),
            ty => Ok((format!("*{}", self.field(holder, field, true)), ty)),
        }
    }

    fn statement(&mut self, inst: &Inst) -> Result<String, &'static str> {
        let world = &self.flow.world;
        let value = match inst.op {
            Op::Const(_) | Op::Argument(_) => return Ok(String::new()),
            Op::Load(Place::Element(Ty::Ref), Order::Plain) => {
                self.argument_behind(inst.args[0])
                    .ok_or("has arrays of more than two dimensions")?;
                let (rows, row) = (self.name(inst.args[0]), self.name(inst.args[1]));
                self.guard = format!("if ((u32){row} >= 1u << {ROW_BITS}) __trap(); ");
                format!("{rows} + ((i64){row} << {ROW_SHIFT})")
            }
            Op::Length => self
                .row_length(inst.args[0])
                .ok_or("asks for the length of an array that it chooses")?,
            Op::Load(place, Order::Plain) => self.place(place, &inst.args)?.0,
            Op::Store(place, Order::Plain) => {
                format!(
                    "{} = {}",
                    self.place(place, &inst.args)?.0,
                    self.name(inst.args[place.operands()])
                )
            }
            Op::Update(place, update, _) => self.atomic(place, update, &inst.args)?,
            Op::Load(..) | Op::Store(_, Order::Volatile) => return Err("uses a volatile field"),
            Op::StackArray(class, length) => {
                let (ty, array) =
                    (world.element(class).unwrap_or(Ty::Ref), inst.result.map_or(0, |v| v.0));
                _ = writeln!(self.locals, "    {} local{array}[{length} + 1];", c_type(ty));
                format!("(Ref)memset(local{array}, 0, {length} * {})", ty.bytes())
            }
            Op::SharedArray(class) => {
                let ty = world.element(class).unwrap_or(Ty::Ref);
                let mut name = format!("shared_at_line_{}", world[inst.site].line);
                while self.locals.contains(&format!(" {name}[")) {
                    name.push('_');
                }
                _ = writeln!(
                    self.locals,
                    "    __shared__ {} {name}[{}];",
                    c_type(ty),
                    LARGEST_SHARED_ARRAY / ty.bytes()
                );
                format!("(Ref){name}")
            }
            Op::Native("barrier", _) => "__syncthreads()".to_owned(),
            Op::Native("fence", _) => "__threadfence()".to_owned(),
            Op::Native(access @ ("read_scratch" | "write_scratch"), _) => {
                self.scratch(access, &inst.args)?
            }
            Op::Native("position", _) => {
                let which =
                    self.constant_of(inst.args[0]).ok_or("computes which position it asks for")?
                        as usize;
                format!("{}.{}", POSITIONS[which / 3], ["x", "y", "z"][which % 3])
            }
            Op::Call(method) if is_library_math(world, method) => {
                let args: Vec<_> = inst.args.iter().map(|&arg| self.name(arg)).collect();
                format!("{}({})", world[method].name, args.join(", "))
            }
            Op::Call(_) | Op::Dispatch(_) => return Err("makes recursive or polymorphic calls"),
            _ => {
                let args: Vec<_> = inst.args.iter().map(|&arg| self.name(arg)).collect();
                let ty =
                    |value: Option<&Value>| value.map_or(Ty::Int, |&value| self.body.ty(value));
                let text =
                    expression(&inst.op, &args, ty(inst.args.first()), ty(inst.result.as_ref()));
                text.filter(|_| !matches!(inst.op, Op::Native("thread_number", _)))
                    .ok_or("makes or uses objects")?
            }
        };
        inst.result.inspect(|&result| self.declare(result));
        let assign = inst.result.map_or(String::new(), |result| format!("v{} = ", result.0));
        Ok(format!("{}{assign}{value};", std::mem::take(&mut self.guard)))
    }

    fn constant_of(&self, value: Value) -> Option<i64> {
        match self.definitions[value.index()]?.op {
            Op::Const(bits) => Some(bits),
            _ => None,
        }
    }

    fn row_length(&mut self, row: Value) -> Option<String> {
        let load = self.definitions[row.index()]
            .filter(|inst| matches!(inst.op, Op::Load(Place::Element(_), _)))?;
        let rows = self.argument_behind(load.args[0])?;
        let name = self.argument(rows) + "_row_lengths";
        let lengths = self.parameter((Some(usize::MAX - rows), None), &name, "i32 *");
        Some(format!("{lengths}[{}]", self.name(load.args[1])))
    }

    fn atomic(
        &mut self,
        place: Place,
        update: Rmw,
        args: &[Value],
    ) -> Result<String, &'static str> {
        let (memory, ty) = self.place(place, args)?;
        let function =
            ["Exch", "CAS", "Add", "And", "Or", "Xor", "Min", "Max", "Add", "Min", "Max"]
                [update as usize];
        let operand = match (ty, update) {
            (Ty::Long, Rmw::Min | Rmw::Max) | (Ty::Int, _) => c_type(ty),
            (Ty::Float, Rmw::Add | Rmw::Swap) | (Ty::Double, Rmw::Add) => c_type(ty),
            (Ty::Long, _) => "u64",
            _ => return Err("has an atomic that CUDA lacks"),
        };
        let values: String = args[place.operands()..]
            .iter()
            .map(|&value| format!(", ({operand}){}", self.name(value)))
            .collect();
        Ok(format!("atomic{function}(({operand} *)&{memory}{values})"))
    }

    fn scratch(&mut self, access: &str, args: &[Value]) -> Result<String, &'static str> {
        const DECLARATION: &str = "    __shared__ __align__(8) char scratch[48 << 10];\n";
        if !self.locals.contains(DECLARATION) {
            self.locals += DECLARATION;
        }
        let bits = 8 * self.constant_of(args[1]).ok_or("computes the size of a shared value")?;
        let memory = format!("*(u{bits} *)(scratch + {})", self.name(args[0]));
        Ok(if access == "read_scratch" {
            memory
        } else {
            format!("{memory} = {}", self.name(args[2]))
        })
    }

    fn exit(&mut self, exit: &Exit) {
        let operand = exit.operand().map(|value| self.name(value)).unwrap_or_default();
        let body = self.body;
        let jump = |edge| jump(body, edge, "block", |value| self.name(value));
        let edges: Vec<_> = exit.edges().iter().map(jump).collect();
        let text = match exit {
            Exit::Jump(_) => edges.concat(),
            Exit::Branch(..) => format!("if ({operand}) {} else {}", edges[0], edges[1]),
            Exit::Switch(_, keys, _) => {
                let tests = keys
                    .iter()
                    .map(|&key| format!("if ({operand} == {}) ", constant(Ty::Int, key.into())));
                tests
                    .chain([String::new()])
                    .zip(edges)
                    .map(|(test, edge)| test + &edge)
                    .collect::<Vec<_>>()
                    .join(" ")
            }
            Exit::Return(_) => "return;".to_owned(),
            Exit::Unreachable => "__trap(); return;".to_owned(),
        };
        _ = writeln!(self.out, "{}    {text}", self.line);
    }
}

/// Whether a Java name would clash with C++, CUDA or the rest of the view.
fn is_reserved(name: &str) -> bool {
    const TAKEN: &str = "alignas alignof and asm auto bitand bitor bool compl concept constexpr count decltype delete explicit \
        export extern friend index inline mutable namespace noexcept not nullptr operator or register requires signed sizeof \
        struct template typedef typeid typename union unsigned using virtual xor linux unix errno stdin stdout stderr \
        threadIdx blockIdx blockDim gridDim scratch memset order least greatest absolute fused quotient Ref INLINE OUTLINE \
        sin cos tan asin acos atan exp expm log pow cbrt hypot sinh cosh tanh NULL EOF NAN INFINITY";
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_numbered = stem != name
        && ["v", "i", "u", "next", "block", "local", "shared", "log", "atan", ""].contains(&stem);
    is_numbered
        || name.starts_with("shared_at")
        || TAKEN.split_whitespace().any(|taken| taken == name)
}
