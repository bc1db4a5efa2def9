//! A method in SSA form, with block parameters for merges and an edge on whatever may throw.

mod cfg;
mod op;
mod ssa;

pub use cfg::{Cfg, Loop};
use fixedbitset::FixedBitSet;
pub use op::{BinOp, Cond, Constant, Effect, Fault, Op, Order, Place, Rmw, Variable};

use crate::types::Ty;
use crate::world::SiteId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Block 0 is the entry. Its parameters are the method's, and no edge leads to it.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pub blocks: Vec<Block>,
    pub types: Vec<Ty>,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    pub exit: Exit,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub args: Vec<Value>,
    pub result: Option<Value>,
    pub site: SiteId,
    /// Where a pending exception goes; without this it leaves the method.
    pub catch: Option<Edge>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    pub to: usize,
    pub args: Vec<Value>,
}

#[derive(Clone, Debug, Default)]
pub enum Exit {
    Jump(Edge),
    /// Takes the first edge unless the value is zero.
    Branch(Value, [Edge; 2]),
    /// One edge for each key, then the default.
    Switch(Value, Vec<i32>, Vec<Edge>),
    Return(Option<Value>),
    /// The last instruction never completes.
    #[default]
    Unreachable,
}

impl Edge {
    pub fn to(block: usize) -> Edge {
        Edge { to: block, args: Vec::new() }
    }
}

impl Inst {
    pub fn new(op: Op, args: Vec<Value>, result: Option<Value>, site: SiteId) -> Inst {
        Inst { op, args, result, site, catch: None }
    }
}

impl Exit {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Exit::Jump(edge) => std::slice::from_ref(edge),
            Exit::Branch(_, edges) => edges,
            Exit::Switch(_, _, edges) => edges,
            Exit::Return(_) | Exit::Unreachable => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        self.parts_mut().1
    }

    fn parts_mut(&mut self) -> (Option<&mut Value>, &mut [Edge]) {
        match self {
            Exit::Jump(edge) => (None, std::slice::from_mut(edge)),
            Exit::Branch(value, edges) => (Some(value), edges),
            Exit::Switch(value, _, edges) => (Some(value), edges),
            Exit::Return(value) => (value.as_mut(), &mut []),
            Exit::Unreachable => (None, &mut []),
        }
    }

    pub fn operand(&self) -> Option<Value> {
        match *self {
            Exit::Branch(value, _) | Exit::Switch(value, ..) => Some(value),
            Exit::Return(value) => value,
            Exit::Jump(_) | Exit::Unreachable => None,
        }
    }

    /// The edge that a branch or switch takes when its operand is `value`.
    pub fn taken(&self, value: i64) -> Option<&Edge> {
        match self {
            Exit::Branch(_, edges) => Some(&edges[usize::from(value == 0)]),
            Exit::Switch(_, keys, edges) => {
                let case = keys.iter().position(|&key| i64::from(key) == value);
                Some(&edges[case.unwrap_or(keys.len())])
            }
            _ => None,
        }
    }
}

impl Block {
    /// Every edge that leaves the block, those of exceptions too.
    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.insts.iter().filter_map(|inst| inst.catch.as_ref()).chain(self.exit.edges())
    }

    pub fn edges_mut(&mut self) -> impl Iterator<Item = &mut Edge> {
        self.insts.iter_mut().filter_map(|inst| inst.catch.as_mut()).chain(self.exit.edges_mut())
    }

    /// Replaces every value that the block uses.
    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        let mut replace = |value: &mut Value| *value = map(*value);
        self.insts.iter_mut().flat_map(|inst| &mut inst.args).for_each(&mut replace);
        self.edges_mut().flat_map(|edge| &mut edge.args).for_each(&mut replace);
        self.exit.parts_mut().0.map(replace);
    }
}

impl Body {
    pub fn value(&mut self, ty: Ty) -> Value {
        self.types.push(ty);
        Value(self.types.len() as u32 - 1)
    }

    pub fn ty(&self, value: Value) -> Ty {
        self.types[value.index()]
    }

    pub fn add_block(&mut self) -> usize {
        self.blocks.push(Block::default());
        self.blocks.len() - 1
    }

    pub fn insts(&self) -> impl Iterator<Item = &Inst> {
        self.blocks.iter().flat_map(|block| &block.insts)
    }

    /// Roughly how much machine code this becomes.
    pub fn size(&self) -> usize {
        self.insts().filter(|inst| !matches!(inst.op, Op::Const(_))).count() + self.blocks.len()
    }

    /// The values that something uses.
    pub fn used(&self) -> FixedBitSet {
        let mut used = FixedBitSet::with_capacity(self.types.len());
        for block in &self.blocks {
            let args = block.insts.iter().flat_map(|inst| &inst.args);
            let args = args.chain(block.edges().flat_map(|edge| &edge.args)).copied();
            used.extend(args.chain(block.exit.operand()).map(Value::index));
        }
        used
    }

    /// The instruction that defines each value; parameters have none.
    pub fn definitions(&self) -> Vec<Option<&Inst>> {
        let mut definitions = vec![None; self.types.len()];
        for inst in self.insts() {
            if let Some(result) = inst.result {
                definitions[result.index()] = Some(inst);
            }
        }
        definitions
    }
}

/// Values that have turned out to equal others.
pub struct Aliases(Vec<Value>);

impl Aliases {
    pub fn new(body: &Body) -> Aliases {
        Aliases((0..body.types.len() as u32).map(Value).collect())
    }

    pub fn set(&mut self, value: Value, to: Value) {
        self.0[value.index()] = self.get(to);
    }

    pub fn get(&self, mut value: Value) -> Value {
        while let Some(&next) = self.0.get(value.index()).filter(|&&next| next != value) {
            value = next;
        }
        value
    }

    pub fn apply(&self, body: &mut Body) {
        body.blocks.iter_mut().for_each(|block| block.map_uses(|value| self.get(value)));
    }
}
