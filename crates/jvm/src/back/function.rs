//! One function's control flow, as labels and gotos.

use std::fmt::Write;

use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

use super::arithmetic::{c_type, constant};
use super::loops::{self, At, Version};
use super::{Emitter, function_name};
use crate::ir::{Body, Cfg, Edge, Exit, Inst, Loop, Op, Value};
use crate::types::Ty;
use crate::world::MethodId;

/// Appends a line to the function.
macro_rules! line {
    ($writer:expr, $($text:tt)*) => {{
        let text = format!($($text)*);
        $writer.out.extend(["    ", &text, "\n"]);
    }};
}
pub(super) use line;

/// What happens at the head of a loop.
struct Head {
    the_loop: Loop,
    reclaims: bool,
    version: Option<Version>,
}

pub struct Writer<'a, 'u> {
    pub emitter: &'a mut Emitter<'u>,
    pub body: &'u Body,
    pub definitions: Vec<Option<&'u Inst>>,
    pub used: FixedBitSet,
    pub is_entry: bool,
    pub out: String,
    /// In a loop's second version, the indexes that are known not to wrap, in 64 bits.
    pub exact_indexes: FxHashMap<Value, String>,
    pub leaves_by_fault: bool,
    pub leaves_by_unwinding: bool,
    heads: FxHashMap<usize, Head>,
    block: usize,
    /// The header of the loop whose second version is being written.
    in_version: Option<usize>,
}

/// The declaration of a function other than the entry.
pub fn signature(emitter: &Emitter<'_>, method: MethodId) -> String {
    let (world, body) = (&emitter.flow.world, &emitter.unit.functions[&method].body);
    let params = body.blocks[0]
        .params
        .iter()
        .map(|&param| format!(", {} v{}", c_type(body.ty(param)), param.0));
    let result = world[method].result().map_or("void", c_type);
    format!("{result} {}(Thread *t{})", function_name(world, method), params.collect::<String>())
}

/// The text between a function's braces.
pub fn definition(emitter: &mut Emitter<'_>, method: MethodId) -> String {
    let body = &emitter.unit.functions[&method].body;
    let mut writer = Writer {
        is_entry: method == emitter.unit.entry,
        emitter,
        body,
        definitions: body.definitions(),
        used: body.used(),
        out: String::new(),
        exact_indexes: FxHashMap::default(),
        leaves_by_fault: false,
        leaves_by_unwinding: false,
        heads: FxHashMap::default(),
        block: 0,
        in_version: None,
    };
    let cfg = Cfg::new(body);
    writer.plan_loops(&cfg);
    for block in 0..body.blocks.len() {
        writer.before_loop(block);
        writer.write_block(block, &cfg);
    }
    let give_up = writer.emitter.flow.world[method].result().map_or("return;", |_| "return 0;");
    writer.epilogue(give_up);
    writer.declarations() + &writer.out
}

impl<'u> Writer<'_, 'u> {
    /// A value in C. Constants and kernel parameters need no variable.
    pub fn name(&self, value: Value) -> String {
        match self.definitions[value.index()].map(|inst| &inst.op) {
            Some(&Op::Const(bits)) => constant(self.body.ty(value), bits),
            Some(Op::Argument(index)) => format!("argument{index}"),
            _ => format!("v{}", value.0),
        }
    }

    fn declarations(&self) -> String {
        let params = self.body.blocks[1..].iter().flat_map(|block| block.params.iter().copied());
        let named =
            self.body.insts().filter(|inst| !matches!(inst.op, Op::Const(_) | Op::Argument(_)));
        let values: Vec<_> = params.chain(named.filter_map(|inst| inst.result)).collect();
        let mut text = String::new();
        for ty in [Ty::Int, Ty::Long, Ty::Float, Ty::Double, Ty::Ref] {
            let names: Vec<_> =
                values.iter().filter(|&&v| self.body.ty(v) == ty).map(|&v| self.name(v)).collect();
            for names in names.chunks(16) {
                _ = writeln!(text, "    {} {};", c_type(ty), names.join(", "));
            }
        }
        for inst in self.body.insts() {
            if let (&Op::StackArray(class, length), Some(array)) = (&inst.op, inst.result) {
                let ty = self.emitter.element(class);
                _ = writeln!(
                    text,
                    "    {} frame{}[{}];",
                    c_type(ty),
                    array.0,
                    16 / ty.bytes() + length
                );
            }
        }
        for block in (0..self.body.blocks.len())
            .filter(|b| self.heads.get(b).is_some_and(|head| head.reclaims))
        {
            _ = writeln!(text, "    Ref start{block}, kept{block};");
        }
        if self.leaves_by_fault || self.leaves_by_unwinding {
            text += "    u32 site = 0; i32 first = 0, second = 0;\n";
        }
        text
    }

    fn epilogue(&mut self, give_up: &str) {
        let (fault, unwind) = match self.is_entry {
            true => {
                ("fail(t->status, site & 7, site >> 3, first, second);", "fail_uncaught(t, site);")
            }
            false => ("raise(t, site, first, second);", "if (site) trace(t, site);"),
        };
        for (used, label, text) in
            [(self.leaves_by_fault, "fault", fault), (self.leaves_by_unwinding, "unwind", unwind)]
        {
            if used {
                _ = writeln!(self.out, "{label}:\n    {text}\n    {give_up}");
            }
        }
    }

    fn plan_loops(&mut self, cfg: &Cfg) {
        let all = cfg.loops();
        let headers: Vec<_> = all.iter().map(|the_loop| the_loop.header).collect();
        for the_loop in all {
            let summary = self.emitter.unit.summarize(self.body, |block| the_loop.blocks[block]);
            let is_innermost =
                headers.iter().filter(|&&header| the_loop.blocks[header]).count() == 1;
            let world = &self.emitter.flow.world;
            let mut insts = the_loop.blocks.ones().flat_map(|block| &self.body.blocks[block].insts);
            let is_own = insts.any(|inst| !world.is_platform(world[inst.site].method));
            let is_plain = is_innermost
                && is_own
                && !summary.allocates
                && !summary.cooperates
                && !summary.watches;
            let version = is_plain
                .then(|| loops::plan(self.body, &the_loop, |value| self.name(value)))
                .flatten();
            let reclaims = summary.allocates && self.emitter.allocates;
            self.emitter.reclaims |= reclaims;
            if reclaims || version.is_some() {
                self.heads.insert(the_loop.header, Head { the_loop, reclaims, version });
            }
        }
    }

    /// Writes what runs once as a loop is entered, and the loop's second version.
    fn before_loop(&mut self, header: usize) {
        let Some(head) = self.heads.get_mut(&header) else { return };
        let (blocks, version): (Vec<_>, _) =
            (head.the_loop.blocks.ones().collect(), head.version.take());
        _ = writeln!(self.out, "enter{header}:");
        let Some(version) = version else {
            return line!(self, "start{header} = kept{header} = t->top;");
        };
        self.guard(header, &version);
        self.in_version = Some(header);
        for block in blocks {
            self.block = block;
            _ = writeln!(self.out, "fast{block}:;");
            if block == header && self.emitter.timed {
                line!(self, "tick(t);");
            }
            for (index, inst) in self.body.blocks[block].insts.iter().enumerate() {
                self.inst_in_version(&version, (block, index), inst);
            }
            self.exit(block);
        }
        self.in_version = None;
        self.exact_indexes.clear();
    }

    fn guard(&mut self, header: usize, version: &Version) {
        for &(block, index) in &version.hoisted {
            let inst = &self.body.blocks[block].insts[index];
            match inst.op {
                Op::Check(fault) => {
                    line!(self, "if ({}) goto block{header};", self.failure(fault, inst).0)
                }
                _ => self.inst(inst),
            }
        }
        let Some(counter) = &version.counter else { return };
        let (first, last) = (
            self.name(counter.value),
            format!("((i64){} + {})", self.name(counter.bound), counter.to_last),
        );
        let mut tests = vec![format!("({last} + {0} != (i32)({last} + {0}))", counter.step)];
        for (_, index, length) in &version.ranges {
            for count in [&first, &last] {
                tests.push(format!(
                    "((u64)((i64){} * {count} + {}) >= (u32){})",
                    index.scale,
                    index.offset,
                    self.name(*length)
                ));
            }
        }
        line!(self, "if ({}) goto block{header};", tests.join("\n        | "));
    }

    fn inst_in_version(&mut self, version: &Version, at: At, inst: &'u Inst) {
        if version.hoisted.contains(&at) {
            return;
        }
        let Some(counter) = &version.counter else { return self.inst(inst) };
        let count = self.name(counter.value);
        if let Some((_, index, _)) = version.ranges.iter().find(|(check, ..)| *check == at) {
            self.exact_indexes
                .insert(inst.args[0], format!("(i64){} * {count} + {}", index.scale, index.offset));
        } else if let Some(next) = inst.result.filter(|result| counter.next.contains(result)) {
            // Signed, which tells NVRTC what the guard has shown: it does not wrap.
            line!(
                self,
                "v{} = {count} + {};",
                next.0,
                constant(Ty::Int, i64::from(counter.step as i32))
            );
        } else {
            self.inst(inst);
        }
    }

    fn write_block(&mut self, block: usize, cfg: &Cfg) {
        self.block = block;
        if block > 0 {
            _ = writeln!(self.out, "block{block}:;");
        }
        let latest =
            cfg.predecessors[block].iter().copied().max().filter(|&latest| latest >= block);
        if let Some(latest) = latest {
            if self
                .emitter
                .unit
                .summarize(self.body, |other| (block..=latest).contains(&other))
                .watches
            {
                line!(self, "pause(t);");
            } else if self.emitter.timed {
                line!(self, "tick(t);");
            }
        }
        if self.heads.get(&block).is_some_and(|head| head.reclaims) {
            self.safepoint(block);
        }
        self.body.blocks[block].insts.iter().for_each(|inst| self.inst(inst));
        self.exit(block);
    }

    fn safepoint(&mut self, header: usize) {
        let roots =
            self.body.blocks[header].params.iter().filter(|&&param| self.body.ty(param) == Ty::Ref);
        let roots: Vec<_> = roots.map(|&root| self.name(root)).collect();
        let reloads: String =
            roots.iter().enumerate().map(|(at, root)| format!(" {root} = roots[{at}];")).collect();
        let (array, pointer) = match roots.is_empty() {
            true => (String::new(), "0"),
            false => (format!("Ref roots[] = {{{}}}; ", roots.join(", ")), "roots"),
        };
        let reclaim =
            format!("kept{header} = reclaim(t, start{header}, {pointer}, {});", roots.len());
        line!(self, "if (should_reclaim(t, kept{header})) {{ {array}{reclaim}{reloads} }}");
    }

    fn exit(&mut self, block: usize) {
        match &self.body.blocks[block].exit {
            Exit::Jump(edge) => line!(self, "{}", self.edge(edge)),
            Exit::Branch(test, [yes, no]) => {
                line!(self, "if ({}) {} else {}", self.name(*test), self.edge(yes), self.edge(no))
            }
            Exit::Switch(key, keys, edges) => {
                line!(self, "switch ({}) {{", self.name(*key));
                for (&key, edge) in keys.iter().zip(edges) {
                    line!(self, "case {}: {}", constant(Ty::Int, key.into()), self.edge(edge));
                }
                line!(self, "default: {}\n    }}", self.edge(&edges[keys.len()]));
            }
            Exit::Return(Some(value)) => line!(self, "return {};", self.name(*value)),
            Exit::Return(None) => line!(self, "return;"),
            Exit::Unreachable => line!(self, "__builtin_unreachable();"),
        }
    }

    /// The jump along an edge, to the right version of a loop.
    pub fn edge(&self, edge: &Edge) -> String {
        let label = match (self.in_version, self.heads.get(&edge.to)) {
            (Some(header), _) if self.heads[&header].the_loop.blocks[edge.to] => "fast",
            (_, Some(head)) if !head.the_loop.blocks[self.block] => "enter",
            _ => "block",
        };
        jump(self.body, edge, label, |value| self.name(value))
    }
}

/// One statement that passes an edge's values, all at once, and goes to its block's `label`.
pub fn jump(
    body: &Body,
    edge: &Edge,
    label: &str,
    mut name: impl FnMut(Value) -> String,
) -> String {
    let params = &body.blocks[edge.to].params;
    let (mut saves, mut moves) = (String::new(), String::new());
    for (param, &arg) in params.iter().zip(&edge.args).filter(|(param, arg)| param != arg) {
        if params.contains(&arg) {
            _ = write!(saves, "{} next{} = {}; ", c_type(body.ty(arg)), param.0, name(arg));
            _ = write!(moves, "v{0} = next{0}; ", param.0);
        } else {
            _ = write!(moves, "v{} = {}; ", param.0, name(arg));
        }
    }
    let jump = format!("goto {label}{};", edge.to);
    if moves.is_empty() { jump } else { format!("{{ {saves}{moves}{jump} }}") }
}
