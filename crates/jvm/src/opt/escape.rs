//! Escape analysis. An object that stays in its function dissolves into its fields, and a short
//! array moves into the function's frame.
//!
//! Objects that meet in a block's parameter, as in `z = z.times(z)`, dissolve together. Their fields
//! are then copied along the edge, which is right only if nothing changes them afterwards.

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use crate::ir::{Aliases, Body, Edge, Fault, Inst, Op, Order, Place, Value, Variable};
use crate::types::Ty;
use crate::world::{ClassId, FieldId, SiteId, World};

/// The most that one array, and all those of a function, may take of the stack.
const LARGEST_ARRAY: u32 = 512;
const LARGEST_FRAME: u32 = 1024;

/// Says whether it changed anything.
pub fn dissolve_objects(world: &World, body: &mut Body) -> bool {
    if !body.insts().any(|inst| inst.op.allocates()) {
        return false;
    }
    let moved = move_arrays_to_frame(world, body);
    let classes = dissolvable(world, body);
    let Some(site) = body.insts().next().map(|inst| inst.site).filter(|_| !classes.is_empty())
    else {
        return moved;
    };
    let mut used: FxHashMap<ClassId, Vec<FieldId>> = FxHashMap::default();
    for inst in body.insts() {
        if let Op::Load(Place::Field(field), _) = inst.op
            && let Some(&class) = classes.get(&inst.args[0])
            && !used.entry(class).or_default().contains(&field)
        {
            used.entry(class).or_default().push(field);
        }
    }
    Dissolver { world, classes, used, variables: FxHashMap::default(), site }.rewrite(body);
    body.promote_variables();
    true
}

/// Whether an instruction needs nothing of its first operand but its fields and its class.
fn only_looks_inside(op: &Op) -> bool {
    matches!(
        op,
        Op::Load(Place::Field(_), _)
            | Op::Store(Place::Field(_), _)
            | Op::Check(Fault::Null)
            | Op::ClassIn(..)
            | Op::Native("monitor_enter" | "monitor_exit", _)
    )
}

/// The values that can dissolve, with their classes.
fn dissolvable(world: &World, body: &Body) -> FxHashMap<Value, ClassId> {
    let mut groups = Aliases::new(body);
    let mut is_param = FixedBitSet::with_capacity(body.types.len());
    for edge in body.blocks.iter().flat_map(|block| block.edges()) {
        for (&param, &arg) in body.blocks[edge.to].params.iter().zip(&edge.args) {
            is_param.insert(param.index());
            groups.set(groups.get(param), arg);
        }
    }
    let mut escaping = body.blocks[0].params.clone();
    let mut classes = FxHashMap::default();
    for (index, block) in body.blocks.iter().enumerate() {
        escaping.extend(block.exit.operand());
        for inst in &block.insts {
            escaping.extend(&inst.args[usize::from(only_looks_inside(&inst.op))..]);
            match (&inst.op, inst.result) {
                (&Op::New(class), Some(object)) if !world.is_subtype(class, world.throwable) => {
                    let is_mixed = *classes.entry(groups.get(object)).or_insert(class) != class;
                    escaping.extend(
                        (is_mixed || changes_after_copy(body, object, index)).then_some(object),
                    );
                }
                (Op::Store(Place::Field(_), _), _) if is_param[inst.args[0].index()] => {
                    escaping.push(inst.args[0])
                }
                (_, result) => escaping.extend(result),
            }
        }
    }
    for value in escaping {
        classes.remove(&groups.get(value));
    }
    let values = (0..body.types.len() as u32).map(Value);
    values.filter_map(|value| Some((value, *classes.get(&groups.get(value))?))).collect()
}

/// Whether a store to `object` can follow an edge that passes it on, before it is made anew in `home`.
fn changes_after_copy(body: &Body, object: Value, home: usize) -> bool {
    let edges = body.blocks.iter().flat_map(|block| block.edges());
    let mut work: Vec<_> =
        edges.filter(|edge| edge.args.contains(&object)).map(|edge| edge.to).collect();
    let mut seen = FixedBitSet::with_capacity(body.blocks.len());
    while let Some(block) = work.pop() {
        if block != home && !seen.put(block) {
            let stores = |inst: &Inst| matches!(inst.op, Op::Store(..)) && inst.args[0] == object;
            if body.blocks[block].insts.iter().any(stores) {
                return true;
            }
            work.extend(body.blocks[block].edges().map(|edge| edge.to));
        }
    }
    false
}

struct Dissolver<'w> {
    world: &'w World,
    classes: FxHashMap<Value, ClassId>,
    /// The fields that are ever read, by class.
    used: FxHashMap<ClassId, Vec<FieldId>>,
    variables: FxHashMap<(Value, FieldId), Variable>,
    site: SiteId,
}

impl Dissolver<'_> {
    fn variable(&mut self, object: Value, field: FieldId) -> Variable {
        let fresh = Variable(self.variables.len() as u32, self.world[field].ty.widened());
        *self.variables.entry((object, field)).or_insert(fresh)
    }

    /// The variables of a value, which has none unless it dissolves.
    fn variables_of(&mut self, object: Value) -> Vec<Variable> {
        let fields = self.classes.get(&object).and_then(|class| self.used.get(class)).cloned();
        fields.into_iter().flatten().map(|field| self.variable(object, field)).collect()
    }

    fn pass_fields(&mut self, body: &mut Body, edge: &mut Edge, insts: &mut Vec<Inst>) {
        for variable in
            edge.args.clone().into_iter().flat_map(|arg| self.variables_of(arg)).collect::<Vec<_>>()
        {
            let value = body.value(variable.1);
            insts.push(Inst::new(Op::Get(variable), Vec::new(), Some(value), self.site));
            edge.args.push(value);
        }
    }

    fn rewrite(mut self, body: &mut Body) {
        for index in 0..body.blocks.len() {
            let mut block = std::mem::take(&mut body.blocks[index]);
            let mut insts = Vec::new();
            for param in block.params.clone() {
                for variable in self.variables_of(param) {
                    let value = body.value(variable.1);
                    block.params.push(value);
                    insts.push(Inst::new(Op::Set(variable), vec![value], None, self.site));
                }
            }
            for mut inst in std::mem::take(&mut block.insts) {
                if let Some(edge) = &mut inst.catch {
                    self.pass_fields(body, edge, &mut insts);
                }
                self.rewrite_inst(body, inst, &mut insts);
            }
            for edge in block.exit.edges_mut() {
                self.pass_fields(body, edge, &mut insts);
            }
            block.insts = insts;
            body.blocks[index] = block;
        }
        body.retain_params(|param| !self.classes.contains_key(&param));
    }

    fn rewrite_inst(&mut self, body: &mut Body, inst: Inst, insts: &mut Vec<Inst>) {
        let mut add = |op, args, result| insts.push(Inst::new(op, args, result, inst.site));
        let subject =
            if let Op::New(_) = inst.op { inst.result } else { inst.args.first().copied() };
        let Some((object, &class)) =
            subject.and_then(|value| Some((value, self.classes.get(&value)?)))
        else {
            return insts.push(inst);
        };
        match inst.op {
            Op::New(_) => {
                for variable in self.variables_of(object) {
                    let zero = body.value(variable.1);
                    add(Op::Const(0), Vec::new(), Some(zero));
                    add(Op::Set(variable), vec![zero], None);
                }
            }
            Op::Load(Place::Field(field), _) if inst.result.is_some() => {
                add(Op::Get(self.variable(object, field)), Vec::new(), inst.result);
            }
            Op::Store(Place::Field(field), _) => {
                add(Op::Set(self.variable(object, field)), vec![inst.args[1]], None)
            }
            Op::ClassIn(ref classes, _) => {
                add(Op::Const(classes.contains(&class).into()), Vec::new(), inst.result)
            }
            _ => {}
        }
    }
}

fn move_arrays_to_frame(world: &World, body: &mut Body) -> bool {
    let mut escapes = FixedBitSet::with_capacity(body.types.len());
    for block in &body.blocks {
        let passed = block.edges().flat_map(|edge| edge.args.iter().copied());
        escapes.extend(passed.chain(block.exit.operand()).map(Value::index));
        for inst in &block.insts {
            let indexes = matches!(
                inst.op,
                Op::Load(Place::Element(_), Order::Plain)
                    | Op::Store(Place::Element(_), Order::Plain)
            );
            escapes.extend(inst.args[usize::from(indexes)..].iter().map(|arg| arg.index()));
        }
    }
    let constant =
        |inst: &Inst| if let Op::Const(bits) = inst.op { Some((inst.result?, bits)) } else { None };
    let constants: FxHashMap<Value, i64> = body.insts().filter_map(constant).collect();
    let bytes = |class, length: u32| {
        world.element(class).filter(|&ty| ty != Ty::Ref).map(|ty| ty.bytes() * length)
    };
    let in_frame = |inst: &Inst| {
        if let Op::StackArray(class, length) = inst.op { bytes(class, length) } else { None }
    };
    let mut frame: u32 = body.insts().filter_map(in_frame).sum();
    let mut moved = false;
    for inst in body.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        if let (&Op::NewArray(class), Some(array)) = (&inst.op, inst.result)
            && !escapes[array.index()]
            && let Some(Ok(length)) =
                constants.get(&inst.args[0]).map(|&length| u16::try_from(length))
            && let Some(bytes) = bytes(class, length.into())
            && bytes <= LARGEST_ARRAY.min(LARGEST_FRAME.saturating_sub(frame))
        {
            (inst.op, inst.args) = (Op::StackArray(class, length.into()), Vec::new());
            frame += bytes;
            moved = true;
        }
    }
    moved
}
