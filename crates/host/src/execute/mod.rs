//! Executes host code symbolically. Paths join where their branches do, and a loop is unrolled while
//! its course is known and then summarised.

mod calls;
mod cuda;
mod loops;
mod objects;
mod reals;
mod streams;

use std::rc::Rc;

use kernel::{Binary, BlockId, Exit, Location, Op, Sign};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Launch;
use crate::memory::{Contents, Path, choose};
use crate::module::Address;
use crate::program::{Name, Procedure, Program};
use crate::value::{Node, Provenance, Value, Values};

/// After so many steps from one starting point, calls that lead to no launch are no longer followed,
/// and after twice as many, none are. After three times as many, the run is given up.
const MOST_STEPS: u64 = 10_000_000;
/// The steps that a new value counts for, which bounds the memory too.
const STEPS_PER_VALUE: u64 = 10;

pub struct Machine<'p, 'm> {
    program: &'p mut Program<'m>,
    values: Values,
    /// Whether it starts at `main`, where variables have their initial values.
    is_whole: bool,
    objects: objects::Objects,
    /// The functions under way, each with the line that called it.
    stack: Vec<(Name, Option<Location>)>,
    steps: u64,
    limit: u64,
    /// The results of pure functions, by their names and arguments.
    results: FxHashMap<(String, Vec<Value>), Value>,
    /// The source's name for each input.
    names: FxHashMap<Value, String>,
    /// For each stream that was made in view, whether it waits for the legacy default stream.
    streams: FxHashMap<Value, Option<bool>>,
    launches: Vec<Launch>,
    seen: FxHashSet<Launch>,
    /// The functions that were not followed, or that code out of view may call.
    escaped: Vec<(Name, Provenance)>,
    indirect: Option<Location>,
}

/// What a run from one function has found.
pub struct Found {
    pub launches: Vec<Launch>,
    /// The functions whose launches may be missing from those, with where their arguments are from.
    pub escaped: Vec<(Name, Provenance)>,
    /// A launch through a pointer that was not followed, which may be to any kernel among `escaped`.
    pub indirect: Option<Location>,
}

/// One activation of a function.
struct Frame {
    name: Name,
    procedure: Rc<Procedure>,
    registers: Vec<Option<Value>>,
    locals: FxHashMap<u32, Value>,
    parameters: Vec<Contents>,
    arguments: Vec<Contents>,
    result: Option<Contents>,
    /// The paths that wait at each block.
    waiting: Vec<Vec<Edge>>,
    returned: Vec<Edge>,
    /// The blocks whose branches have had a known condition.
    decided: Vec<BlockId>,
}

/// A path into a block, with the values of that block's phis.
#[derive(Clone)]
struct Edge {
    path: Path,
    phis: Vec<Value>,
}

impl<'p, 'm> Machine<'p, 'm> {
    pub fn new(program: &'p mut Program<'m>, is_whole: bool) -> Self {
        let (values, objects, stack, results, names, launches, seen, escaped, indirect) =
            Default::default();
        let (steps, limit) = (0, MOST_STEPS);
        Machine {
            program,
            values,
            is_whole,
            objects,
            stack,
            steps,
            limit,
            results,
            names,
            streams: FxHashMap::default(),
            launches,
            seen,
            escaped,
            indirect,
        }
    }

    /// The work so far.
    fn spent(&self) -> u64 {
        self.steps + STEPS_PER_VALUE * self.values.nodes.len() as u64
    }

    fn is_exhausted(&self) -> bool {
        self.spent() > 3 * MOST_STEPS
    }

    /// Runs a function on arguments that are not known.
    pub fn run(mut self, name: Name, provenance: Provenance) -> Found {
        let mut path = Path::default();
        if self.is_whole {
            path = self.construct(path, name);
        }
        let mut arguments = Vec::new();
        for parameter in &self.program.symbol(name).parameters {
            let run = self.values.unknown(provenance, None);
            self.names.insert(run, parameter.clone());
            arguments.push(Contents::new(run));
        }
        match self.program.procedure(name) {
            Some(procedure) => {
                // A caller that is out of view gets whatever the function returns or leaves behind.
                if let Some((path, result)) = self.enter(name, procedure, arguments, path, None) {
                    let left = path.memory.iter().filter(|object| {
                        !self.is_whole && !matches!(self.values[*object.0], Node::Object(_))
                    });
                    let left: Vec<Value> =
                        left.flat_map(|object| object.1.values()).chain(result.values()).collect();
                    left.into_iter().for_each(|value| self.escape(value));
                    let given =
                        path.memory.iter().filter(|(base, _)| !self.values.is_object(**base));
                    let given =
                        given.flat_map(|(_, contents)| contents.values()).chain(result.values());
                    self.hand_out(&path, given.collect(), Provenance::Free);
                }
            }
            None => self.skip(name),
        }
        if self.is_exhausted() {
            self.skip(name);
        }
        Found { launches: self.launches, escaped: self.escaped, indirect: self.indirect }
    }

    /// Runs a function's body. Returns the path on which it returns, with its result.
    fn enter(
        &mut self,
        name: Name,
        procedure: Rc<Procedure>,
        parameters: Vec<Contents>,
        path: Path,
        caller: Option<Location>,
    ) -> Option<(Path, Contents)> {
        let code = &procedure.code;
        let (registers, waiting) =
            (vec![None; code.insts.len()], vec![Vec::new(); code.blocks.len()]);
        let (locals, arguments, result, returned, decided) = Default::default();
        let end = BlockId(code.blocks.len() as u32);
        let mut frame = Frame {
            name,
            procedure,
            registers,
            locals,
            parameters,
            arguments,
            result,
            waiting,
            returned,
            decided,
        };
        frame.waiting[0].push(Edge { path, phis: Vec::new() });
        self.stack.push((name, caller));
        self.blocks(&mut frame, BlockId(0), end);
        self.stack.pop();
        let slot = self.local(&mut frame, 0);
        // A caller may have been handed the address of a variable, but may not use it.
        let dead: Vec<Value> =
            frame.locals.values().copied().filter(|&local| local != slot).collect();
        for edge in &mut frame.returned {
            dead.iter().for_each(|local| _ = edge.path.memory.remove(local));
        }
        let mut path = self.join(frame.returned)?.path;
        let result = path.memory.remove(&slot).map(Rc::unwrap_or_clone);
        Some((
            path,
            result.unwrap_or_else(|| Contents::new(self.values.intern(Node::Uninitialised, 0))),
        ))
    }

    /// Joins paths, those that parted last first.
    fn join(&mut self, mut edges: Vec<Edge>) -> Option<Edge> {
        while edges.len() > 1 {
            let pairs =
                (1..edges.len()).flat_map(|b| (b.saturating_sub(4)..b).map(move |a| (a, b)));
            let (a, b) =
                pairs.max_by_key(|&(a, b)| edges[a].path.shared_conditions(&edges[b].path))?;
            let mut other = edges.remove(b);
            for (base, theirs) in &mut other.path.memory {
                let is_alike = |ours: &&Rc<Contents>| {
                    let [a, b] =
                        [ours, &*theirs].map(|side| self.objects.blank(side, &self.values));
                    a.is_some() && a == b
                };
                if let Some(ours) = edges[a].path.memory.get(base).filter(is_alike) {
                    *theirs = ours.clone();
                }
            }
            for &base in other.path.memory.keys().chain(edges[a].path.memory.keys()) {
                if !self.objects.is_known(base) {
                    self.initial(base);
                }
            }
            let (objects, edge) = (&self.objects, &mut edges[a]);
            let test = edge.path.join(other.path, &mut self.values, &|base| objects.initial(base));
            for (ours, theirs) in edge.phis.iter_mut().zip(other.phis) {
                *ours = choose(&mut self.values, test, *ours, theirs);
            }
        }
        edges.pop()
    }

    /// Runs the paths that wait at some blocks, until all have left those.
    fn blocks(&mut self, frame: &mut Frame, mut block: BlockId, end: BlockId) {
        let procedure = frame.procedure.clone();
        while block < end && !self.is_exhausted() {
            let cycle = procedure.flow.loops.iter().find(|cycle| cycle.header == block);
            if let Some(edge) = self.join(std::mem::take(&mut frame.waiting[block.index()])) {
                match cycle {
                    Some(cycle) => self.repeat(frame, cycle, edge),
                    None => self.block(frame, block, edge),
                }
            }
            block = BlockId(cycle.map_or(block, |cycle| cycle.latch).0 + 1);
        }
    }

    fn block(&mut self, frame: &mut Frame, block: BlockId, Edge { mut path, phis }: Edge) {
        let procedure = frame.procedure.clone();
        let code = &procedure.code;
        code.phis(block)
            .zip(phis)
            .for_each(|(phi, value)| frame.registers[phi.index()] = Some(value));
        self.steps += code[block].insts.len() as u64;
        for &inst in &code[block].insts {
            match self.instruction(frame, inst, path) {
                Some(next) => path = next,
                None => return,
            }
        }
        match code[block].exit {
            Exit::Return => frame.returned.push(Edge { path, phis: Vec::new() }),
            Exit::Jump(next) => self.jump(frame, block, next, path),
            Exit::Branch(test, yes, no) => {
                let test = self.register(frame, test);
                let opposite = self.values.not(test);
                let known = [test, opposite].map(|test| {
                    self.values.bits(test) == Some(1) || path.conditions.contains(&test)
                });
                if known.contains(&true) {
                    frame.decided.push(block);
                    return self.jump(frame, block, if known[0] { yes } else { no }, path);
                }
                for (test, next, mut path) in [(test, yes, path.clone()), (opposite, no, path)] {
                    path.conditions.push(test);
                    self.jump(frame, block, next, path);
                }
            }
        }
    }

    fn jump(&mut self, frame: &mut Frame, from: BlockId, to: BlockId, path: Path) {
        let procedure = frame.procedure.clone();
        let (code, edge) = (&procedure.code, procedure.code.edge_index(from, to));
        let phis = code.phis(to).map(|phi| self.register(frame, code[phi].args[edge])).collect();
        frame.waiting[to.index()].push(Edge { path, phis });
    }

    fn local(&mut self, frame: &mut Frame, index: u32) -> Value {
        *frame.locals.entry(index).or_insert_with(|| self.values.object())
    }

    fn register(&mut self, frame: &mut Frame, register: kernel::Value) -> Value {
        if let Some(value) = frame.registers[register.index()] {
            return value;
        }
        let inst = &frame.procedure.code[register];
        let value = match inst.op {
            Op::Const(bits) => {
                let (base, offset) = match Address::of(bits) {
                    Some((Address::Local(index), offset)) => (self.local(frame, index), offset),
                    Some((Address::Symbol(index), offset)) => {
                        (self.symbol((frame.name.0, index)), offset)
                    }
                    _ => (self.values.constant(bits, inst.width), 0),
                };
                self.values.add(base, offset)
            }
            _ => self.values.lost(inst.width),
        };
        *frame.registers[register.index()].insert(value)
    }

    fn symbol(&mut self, name: Name) -> Value {
        let (module, index) = self.program.resolve(name);
        self.values.intern(Node::Symbol(module, index), 64)
    }

    /// Executes an instruction. Returns the path, unless it ends there.
    fn instruction(
        &mut self,
        frame: &mut Frame,
        at: kernel::Value,
        mut path: Path,
    ) -> Option<Path> {
        let procedure = frame.procedure.clone();
        let (code, inst) = (&procedure.code, &procedure.code[at]);
        let port = inst.args.first().and_then(|&arg| Address::of(code.constant(arg)?));
        let args: Vec<Value> = inst.args.iter().map(|&arg| self.register(frame, arg)).collect();
        let (values, width) = (&mut self.values, inst.width);
        if inst.op.access().is_some()
            && port.is_none()
            && let Some(base) = values.base(args[0])
            && matches!(values[base], Node::Input(..))
            && !path.followed.contains(&base)
        {
            path.followed.push(base);
        }
        let value = match inst.op {
            Op::Const(_) | Op::Phi => return Some(path),
            Op::Select => values.select(args[0], args[1], args[2]),
            Op::Binary(op @ (Binary::Shl | Binary::Shr(_))) => {
                let amount = values.resize(Sign::Unsigned, args[1], width);
                values.binary(op, args[0], amount)
            }
            Op::Binary(op) => values.binary(op, args[0], args[1]),
            Op::Compare(op) => values.compare(op, args[0], args[1]),
            Op::ZeroExtend => values.extend(Sign::Unsigned, args[0], width),
            Op::SignExtend => values.extend(Sign::Signed, args[0], width),
            Op::Extract(low) => values.extract(args[0], low, width),
            Op::Concat => args[1..].iter().fold(args[0], |low, &high| values.concat(low, high)),
            Op::Pure(name) => self.real(&code[name], &args, width),
            Op::Load(access) => {
                let word = match port {
                    Some((Address::Parameter(index), at)) => frame
                        .parameters
                        .get(index as usize)
                        .map(|parameter| parameter.word(at, access.bytes, values)),
                    Some((Address::Result, at)) => {
                        frame.result.as_ref().map(|result| result.word(at, access.bytes, values))
                    }
                    Some((Address::Anything, _)) => None,
                    _ => Some(self.load(&path, args[0], access.bytes)),
                };
                word.unwrap_or_else(|| self.values.lost(width))
            }
            Op::Store(_) => {
                match port {
                    Some((Address::Stop, _)) => return None,
                    Some((Address::Call(site), _)) => {
                        let site =
                            &self.program.modules[frame.name.0 as usize].sites[site as usize];
                        let arguments = std::mem::take(&mut frame.arguments);
                        let (path, result) = self.call(site, args[1], arguments, path)?;
                        frame.result = Some(result);
                        return Some(path);
                    }
                    Some((Address::Argument(index), at)) => {
                        let (word, blank) = (
                            Contents::of_word(args[1], values),
                            values.intern(Node::Uninitialised, 0),
                        );
                        frame.arguments.resize(
                            frame.arguments.len().max(index as usize + 1),
                            Contents::new(blank),
                        );
                        frame.arguments[index as usize].write(at, &word.pieces, values);
                    }
                    _ => {
                        if let Some((Address::Local(index), 0)) = port {
                            self.name(
                                args[1],
                                &self.program.symbol(frame.name).locals[index as usize],
                            );
                        }
                        self.store(&mut path, args[0], args[1]);
                    }
                }
                return Some(path);
            }
            Op::Trap => return None,
            _ => {
                args.iter().for_each(|&arg| self.escape(arg));
                if width == 0 {
                    self.clobber_escaped(&mut path, Provenance::Lost);
                    return Some(path);
                }
                self.values.lost(width)
            }
        };
        frame.registers[at.index()] = Some(value);
        Some(path)
    }

    /// Names an input after the first variable that takes it.
    fn name(&mut self, value: Value, variable: &str) {
        match self.values[value] {
            Node::Extend(_, inner) | Node::Extract(inner, 0) => self.name(inner, variable),
            Node::Input(run, _)
                if !self.names.contains_key(&run)
                    && !variable.is_empty()
                    && !variable.contains('.')
                    && variable != "retval" =>
            {
                self.names.entry(value).or_insert_with(|| variable.to_owned());
            }
            _ => {}
        }
    }
}
