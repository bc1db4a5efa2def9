//! A launch as the host computes it.

use kernel::{Binary, Location};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::memory::Contents;
use crate::value::{Node, Value, Values};

/// A tensor map is its tensor's address, a word of flags that CUTLASS patches, and from this offset on
/// a value that has its box.
pub const BOX_AT: i64 = 16;

/// What stands between `<<<` and `>>>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Shape {
    pub grid: [Value; 3],
    pub block: [Value; 3],
    pub shared: Value,
    pub cluster: Option<[Value; 3]>,
}

/// An allocation's address and size, and the box of the tensor map that it starts with.
pub type Allocation = (Value, Value, Option<(u32, Vec<u32>)>);

/// A launch that may not have ended when a later one starts.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Earlier {
    /// It has the later launch's values.
    pub launch: Launch,
    /// Whether it has not ended.
    pub guard: Value,
    /// Whether the later launch is its programmatic dependent, and not on another stream.
    pub is_dependent: bool,
    /// Whether all that could order the two is in view.
    pub is_certain: bool,
    /// The position of its module, if that is not the later launch's.
    pub elsewhere: Option<usize>,
}

/// The launches that one path through the host code makes at one call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Launch {
    /// The position of the module that has the kernel.
    pub module: usize,
    /// The kernel's symbol on the device.
    pub kernel: String,
    /// The line.
    pub location: Option<Location>,
    /// Whether the program never comes here, so that this is only what the code around could do.
    pub is_dead: bool,
    /// It is missing where the kernel's address went to code that was not followed.
    pub shape: Option<Shape>,
    pub arguments: Vec<Contents>,
    /// The device's variables that the host has written, by their symbols.
    pub variables: Vec<(String, Contents)>,
    pub allocations: Vec<Allocation>,
    /// What is true on the way here.
    pub conditions: Vec<Value>,
    /// Whether it may start before the kernel before it on its stream has ended.
    pub is_dependent: bool,
    /// If this stands for two launches that may overlap in time, the first of them.
    pub earlier: Option<Box<Earlier>>,
    /// All values of the other fields.
    pub nodes: Vec<(Node, u8)>,
    pub names: Vec<(Value, String)>,
}

/// Drops from conditions all that has no bearing on some inputs.
struct Slice<'s> {
    values: &'s mut Values,
    /// The inputs, and the runs of bytes whose every input counts.
    used: FxHashSet<Value>,
    known: FxHashMap<(Value, bool), Value>,
    bearing: FxHashMap<Value, bool>,
}

impl Slice<'_> {
    /// Whether a value has one of the inputs in it.
    fn bears(&mut self, value: Value) -> bool {
        if let Some(&known) = self.bearing.get(&value) {
            return known;
        }
        let operands = self.values[value].operands();
        let bears = match self.values[value] {
            Node::Input(run, _) => self.used.contains(&value) || self.used.contains(&run),
            _ => operands.into_iter().any(|operand| self.bears(operand)),
        };
        *self.bearing.entry(value).or_insert(bears)
    }

    /// Something that follows from a test, or from its opposite.
    fn weaken(&mut self, test: Value, positive: bool) -> Value {
        if let Some(&known) = self.known.get(&(test, positive)) {
            return known;
        }
        let weaker = match self.values[test].clone() {
            Node::Binary(Binary::Xor, inner, one) if self.values.bits(one) == Some(1) => {
                self.weaken(inner, !positive)
            }
            Node::Binary(op @ (Binary::And | Binary::Or), a, b) => {
                let [a, b] = [a, b].map(|side| self.weaken(side, positive));
                match (op == Binary::And) == positive {
                    true => self.values.binary(Binary::And, a, b),
                    false if self.values.not(a) == b => self.values.constant(1, 1),
                    false => self.values.binary(Binary::Or, a, b),
                }
            }
            _ if !self.bears(test) => self.values.constant(1, 1),
            _ if positive => test,
            _ => self.values.not(test),
        };
        self.known.insert((test, positive), weaker);
        weaker
    }
}

/// Those of some conditions that bear on some values, directly or through other conditions.
pub fn bearing_on(values: &mut Values, roots: &[Value], conditions: &[Value]) -> Vec<Value> {
    let mut used: FxHashSet<Value> = values
        .closure(roots.iter().copied())
        .into_iter()
        .filter(|&value| matches!(values[value], Node::Input(..)))
        .collect();
    let runs = roots.iter().copied().filter(|&value| values.width(value) == 0);
    used.extend(
        values
            .closure(runs)
            .into_iter()
            .filter(|&value| matches!(values[value], Node::Unknown(..))),
    );
    if used.is_empty() {
        return Vec::new();
    }
    let (known, bearing) = Default::default();
    let mut slice = Slice { values, used, known, bearing };
    let mut kept = Vec::new();
    for _ in 0..3 {
        let mut pending: Vec<Value> =
            conditions.iter().rev().map(|&test| slice.weaken(test, true)).collect();
        kept.clear();
        while let Some(test) = pending.pop() {
            match slice.values[test] {
                Node::Binary(Binary::And, a, b) => pending.extend([b, a]),
                Node::Constant(1) => {}
                _ => kept.extend((!kept.contains(&test)).then_some(test)),
            }
        }
        let (before, mut more) = (slice.used.len(), slice.values.closure(kept.iter().copied()));
        more.retain(|&value| matches!(slice.values[value], Node::Input(..)));
        slice.used.extend(more);
        slice.known.clear();
        slice.bearing.clear();
        if slice.used.len() == before {
            break;
        }
    }
    kept
}

impl Launch {
    /// A launch of which nothing is known.
    pub fn unread(module: usize, kernel: String, location: Option<Location>) -> Launch {
        Launch { module, kernel, location, ..Launch::default() }
    }

    /// Replaces each value that it holds.
    pub fn map(&mut self, mut f: impl FnMut(Value) -> Value) {
        if let Some(earlier) = &mut self.earlier {
            earlier.guard = f(earlier.guard);
            earlier.launch.map_own(&mut f);
        }
        self.map_own(&mut f);
    }

    fn map_own(&mut self, f: &mut impl FnMut(Value) -> Value) {
        let mut replace = |value: &mut Value| *value = f(*value);
        if let Some(Shape { grid, block, shared, cluster }) = &mut self.shape {
            grid.iter_mut()
                .chain(block)
                .chain([shared])
                .chain(cluster.iter_mut().flatten())
                .for_each(&mut replace);
        }
        for contents in self
            .arguments
            .iter_mut()
            .chain(self.variables.iter_mut().map(|variable| &mut variable.1))
        {
            contents
                .pieces
                .iter_mut()
                .map(|piece| &mut piece.value)
                .chain([&mut contents.rest])
                .for_each(&mut replace);
        }
        self.allocations
            .iter_mut()
            .flat_map(|allocation| [&mut allocation.0, &mut allocation.1])
            .chain(&mut self.conditions)
            .for_each(replace);
    }

    pub fn values(&self) -> Vec<Value> {
        let mut all = Vec::new();
        self.clone().map(|value| {
            all.push(value);
            value
        });
        all
    }

    /// The same launch with values of its own, numbered so that equal launches are equal.
    pub fn detached(mut self, values: &mut Values, names: &FxHashMap<Value, String>) -> Launch {
        let conditions = std::mem::take(&mut self.conditions);
        self.conditions = bearing_on(values, &self.values(), &conditions);
        let (mut fresh, mut copies) = (Values::default(), FxHashMap::default());
        self.map(|value| copy(value, values, &mut fresh, &mut copies));
        self.names =
            copies.iter().filter_map(|(old, &new)| Some((new, names.get(old)?.clone()))).collect();
        self.names.sort();
        Launch { nodes: fresh.nodes, ..self }
    }
}

fn copy(
    value: Value,
    from: &Values,
    to: &mut Values,
    copies: &mut FxHashMap<Value, Value>,
) -> Value {
    if let Some(&known) = copies.get(&value) {
        return known;
    }
    let node = match from[value].map(|operand| copy(operand, from, to, copies)) {
        Node::Object(_) | Node::Symbol(..) => Node::Object(to.mark().0),
        Node::Unknown(unknown, _) => Node::Unknown(unknown, to.mark().0),
        node => node,
    };
    let new = to.intern(node, from.width(value));
    copies.insert(value, new);
    new
}
