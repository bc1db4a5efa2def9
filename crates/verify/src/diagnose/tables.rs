//! Finds the input arrays that say where each thread's own part of an output starts.
//!
//! An address is *placed* by such a table if it adds an element of the table, or the outcome of a
//! search in it, to a position: a coordinate or a count, in the same unit. The kernel then relies on
//! whoever filled the table to have left room. An element with nothing added to it is a key or a
//! node's number, which ordinary data repeats.

use kernel::interpret::Series;
use kernel::*;
use rustc_hash::FxHashMap;
use uniformity::Uniformity;

/// An address is taken apart into at most this many values.
const MOST_VISITS: usize = 2000;

/// What a summand is multiplied by: a constant, and values that all threads share.
type Unit = (u64, Vec<Value>);

/// Why a load from an input feeds an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Debug)]
pub enum Use {
    /// Its value is an index by itself.
    Index,
    /// A position is added to its value.
    Start,
    /// It is searched, or its neighbour ends what it starts. Any ascending contents are well formed.
    Ascending,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Summand {
    Element(Value),
    /// A search that reads with this load.
    Search(Value),
    Position,
}

/// A phi, or memory that a thread keeps values in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Variable {
    Phi(Value),
    Cell(RegionId),
}

pub struct Tables<'t, 'k> {
    kernel: &'k Kernel,
    uniformity: &'t Uniformity<'k>,
    written: Vec<bool>,
    homes: Vec<BlockId>,
    users: Vec<Arguments>,
    /// For each region, the values that are stored in it.
    stored: Vec<Vec<Value>>,
    /// The values that are computed from an input's element.
    data: Vec<bool>,
}

/// The summands of one address.
struct Walk {
    block: BlockId,
    found: Vec<(Summand, Unit)>,
    /// The variables met, each with the additions above it while it is being taken apart.
    open: FxHashMap<(Variable, Unit), Option<usize>>,
    visits: usize,
}

impl<'t, 'k> Tables<'t, 'k> {
    pub fn new(uniformity: &'t Uniformity<'k>) -> Self {
        let kernel = uniformity.kernel;
        let (written, homes, users) = (kernel.written(), kernel.homes(), kernel.users());
        let data = vec![false; kernel.insts.len()];
        let stored = vec![Vec::new(); kernel.regions.len()];
        let mut tables = Tables { kernel, uniformity, written, homes, users, stored, data };
        for value in kernel.values() {
            let Inst { op, ref args, .. } = kernel[value];
            if let (Op::Store(_), [region]) = (op, kernel.targets(value)) {
                tables.stored[region.index()].push(args[1]);
            }
            let computes = op.is_pure() && !matches!(op, Op::Compare(_));
            tables.data[value.index()] = tables.is_input(value)
                || computes && args.iter().any(|arg| tables.data[arg.index()]);
        }
        tables
    }

    fn is_input(&self, value: Value) -> bool {
        let kernel = self.kernel;
        match (kernel[value].op, kernel.targets(value)) {
            (Op::Pure(function), _) => kernel[function].kind == FunctionKind::Texture,
            (Op::Load(_), &[region]) => {
                !self.written[region.index()]
                    && matches!(kernel[region].space, Space::Global | Space::Constant)
                    && kernel[region].initial.is_none()
            }
            _ => false,
        }
    }

    /// The loads from inputs that an access's address is a sum of.
    pub fn sources(&self, access: Value) -> Vec<(Value, Use)> {
        let kernel = self.kernel;
        let Some(&address) = kernel[access].args.first() else { return Vec::new() };
        let found = self.summands(address, access);
        let mut sources = Vec::new();
        for (summand, unit) in &found {
            let placed = found.iter().any(|other| other.0 == Summand::Position && other.1 == *unit);
            match *summand {
                Summand::Element(load) if !placed || kernel[load].width < 16 => {
                    sources.push((load, Use::Index));
                }
                Summand::Element(load) if self.has_neighbour(load) => {
                    sources.push((load, Use::Ascending));
                }
                Summand::Element(load) => sources.push((load, Use::Start)),
                Summand::Search(load) if placed => {
                    let copied = self.summands(load, access).into_iter();
                    sources.extend(copied.filter_map(|copy| match copy.0 {
                        Summand::Element(load) => Some((load, Use::Ascending)),
                        _ => None,
                    }));
                }
                _ => {}
            }
        }
        sources
    }

    fn summands(&self, value: Value, user: Value) -> Vec<(Summand, Unit)> {
        let (found, open) = Default::default();
        let mut walk = Walk { block: self.homes[user.index()], found, open, visits: 0 };
        self.visit(value, (1, Vec::new()), 0, &mut walk);
        walk.found
    }

    fn visit(&self, value: Value, unit: Unit, additions: usize, walk: &mut Walk) {
        let kernel = self.kernel;
        walk.visits += 1;
        if walk.visits > MOST_VISITS {
            return;
        }
        let Inst { op, width, ref args, .. } = kernel[value];
        let shared = |value: Value| self.uniformity.of(value).possible == 0;
        let (mut unit, mut additions, mut variable) = (unit, additions, None);
        let parts: Vec<Value> = match op {
            _ if self.is_input(value) => return walk.found.push((Summand::Element(value), unit)),
            Op::Binary(Binary::Add | Binary::Sub) => {
                additions += 1;
                args.to_vec()
            }
            Op::ZeroExtend | Op::SignExtend => vec![args[0]],
            Op::Extract(0) if width >= 32 => vec![args[0]],
            Op::Binary(op @ (Binary::Mul | Binary::Shl))
                if let Some(by) = kernel.constant(args[1]) =>
            {
                unit.0 = unit.0.wrapping_mul(if op == Binary::Mul { by } else { 1 << (by & 63) });
                vec![args[0]]
            }
            Op::Binary(Binary::Mul) if shared(args[0]) != shared(args[1]) => {
                let factor = usize::from(shared(args[1]));
                unit.1.push(args[factor]);
                unit.1.sort_unstable();
                vec![args[1 - factor]]
            }
            Op::Select => args[1..].to_vec(),
            Op::Shuffle(_) => vec![args[1]],
            Op::Phi if let Some(load) = self.search(value, walk.block) => {
                return walk.found.push((Summand::Search(load), unit));
            }
            Op::Phi => {
                variable = Some(Variable::Phi(value));
                args.to_vec()
            }
            Op::Load(_)
                if let &[region] = kernel.targets(value)
                    && matches!(kernel[region].space, Space::Shared | Space::Private) =>
            {
                variable = Some(Variable::Cell(region));
                self.stored[region.index()].clone()
            }
            Op::Load(_) => return,
            // Each of an array of counters counts on from its own start.
            Op::Atomic(..)
                if let &[region] = kernel.targets(value)
                    && kernel[region].space == Space::Global
                    && !shared(args[0]) =>
            {
                let both = [Summand::Element(value), Summand::Position];
                return walk.found.extend(both.map(|summand| (summand, unit.clone())));
            }
            _ => {
                let position = !shared(value) && !self.data[value.index()];
                return walk.found.extend(position.then_some((Summand::Position, unit)));
            }
        };
        let key = variable.map(|variable| (variable, unit.clone()));
        if let Some(key) = &key {
            if let Some(above) = walk.open.get(key) {
                // A variable that is added to itself counts something.
                let counts = above.is_some_and(|above| additions > above);
                return walk.found.extend(counts.then_some((Summand::Position, unit)));
            }
            walk.open.insert(key.clone(), Some(additions));
        }
        parts.into_iter().for_each(|part| self.visit(part, unit.clone(), additions, walk));
        walk.open.extend(key.map(|key| (key, None)));
    }

    /// If a phi is where a finished loop has got to by comparing the elements there, their load.
    fn search(&self, phi: Value, user: BlockId) -> Option<Value> {
        let (kernel, flow, home) = (self.kernel, &self.uniformity.flow, self.homes[phi.index()]);
        let natural = &flow[flow.loop_of(home)?];
        (natural.header == home && !natural.contains(user)).then_some(())?;
        let insts = || natural.blocks().flat_map(|block| kernel[block].insts.iter().copied());
        let mut reached = vec![phi];
        for value in insts().filter(|&value| kernel[value].op.is_pure()) {
            let follows = kernel[value].args.iter().any(|arg| reached.contains(arg));
            reached.extend(follows.then_some(value));
        }
        // A counter that only steps along is a search if what it reads can end the loop.
        let next = kernel[phi].args[kernel.edge_index(natural.latch, home)];
        let chooses = matches!(kernel[next].op, Op::Phi | Op::Select);
        let tests = natural.blocks().filter_map(|block| match kernel[block].exit {
            Exit::Branch(test, yes, no) if !natural.contains(yes) || !natural.contains(no) => {
                Some(test)
            }
            _ => None,
        });
        let ending = std::cell::LazyCell::new(|| kernel.slice(tests));
        insts().find(|&load| {
            let compared = |user: &Value| matches!(kernel[*user].op, Op::Compare(Compare::Less(_)));
            matches!(kernel[load].op, Op::Load(_))
                && reached.contains(&kernel[load].args[0])
                && self.users[load.index()].iter().any(compared)
                && (chooses || ending[load.index()])
        })
    }

    /// The constant among the summands of a value.
    fn displacement(&self, value: Value) -> i64 {
        let Inst { op, width, ref args, .. } = self.kernel[value];
        let of = |position: usize| self.displacement(args[position]);
        match op {
            Op::Const(bits) => Sign::Signed.read(bits, width) as i64,
            Op::Binary(Binary::Add) if self.kernel.constant(args[1]).is_some() || width == 64 => {
                of(0).wrapping_add(of(1))
            }
            Op::ZeroExtend | Op::SignExtend => of(0),
            Op::Binary(Binary::Mul) if self.kernel.constant(args[1]).is_some() => {
                of(0).wrapping_mul(of(1))
            }
            Op::Binary(Binary::Shl) if let Some(by) = self.kernel.constant(args[1]) => {
                of(0).wrapping_shl(by as u32)
            }
            _ => 0,
        }
    }

    /// Whether the kernel also reads the same field of the next element, or of the one before.
    fn has_neighbour(&self, load: Value) -> bool {
        let (kernel, Some((_, series))) = (self.kernel, self.series(load, 0)) else { return false };
        let place = |value: Value| self.displacement(kernel[value].args[0]);
        kernel.values().any(|other| {
            matches!(kernel[other].op, Op::Load(_))
                && kernel.targets(other) == kernel.targets(load)
                && place(other).abs_diff(place(load)) == series.period as u64
        })
    }

    /// Contents for the field that a load reads, which rise by a step. A texture has none.
    pub fn series(&self, load: Value, step: i64) -> Option<(RegionId, Series)> {
        let (kernel, bytes) = (self.kernel, self.kernel[load].op.access()?.bytes);
        let region = *kernel.targets(load).first()?;
        let element = kernel[region].element();
        let whole = !matches!(element.kind, Kind::Struct(_));
        let period = if whole { bytes.into() } else { element.bytes.max(bytes.into()) as i64 };
        let at = self.displacement(kernel[load].args[0]).rem_euclid(period);
        Some((region, Series { period, at, bytes, step, ..Series::default() }))
    }

    /// What the source calls the array or the texture that a load reads.
    pub fn name(&self, load: Value) -> String {
        let kernel = self.kernel;
        if let (Some(_), [region]) = (kernel[load].op.access(), kernel.targets(load)) {
            return kernel[*region].name.clone();
        }
        let feeding = kernel.slice(kernel[load].args.first().copied());
        let named = |value: Value| match kernel[value].op {
            Op::Parameter(index, _) => Some(kernel.parameters[usize::from(index)].name.clone()),
            Op::Address(region) => Some(kernel[region].name.clone()),
            _ => None,
        };
        let name = kernel.values().filter(|value| feeding[value.index()]).find_map(named);
        name.unwrap_or_else(|| "a texture".to_owned())
    }
}
