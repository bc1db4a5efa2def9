//! Compiles a program for this processor with Cranelift, and runs it.

use std::sync::{Arc, Mutex};

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self as clif, AbiParam, InstBuilder, JumpTableData, MemFlagsData, types,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

use super::ir::{Binary, Block, Function, Memory, Op, Statement, Type, Value};
use super::{Program, SKIPPED_SHIFT, flag};
use crate::Error;

/// Allocating registers well takes quadratic time on a larger function.
const MAX_OPTIMISED_VALUES: usize = 100_000;

type Entry = unsafe extern "C" fn(*const u64, *mut u64, u32, u32, u32) -> u64;

/// Whether compiling quickly or running quickly matters more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    Quick,
    Full,
}

pub struct Native {
    program: Arc<Program>,
    inspect: Entry,
    apply: Entry,
    accepting: Entry,
    observe: Option<Entry>,
    module: Mutex<Option<JITModule>>,
}

/// Room for [`Native::successors`] to work in.
pub struct Scratch {
    /// The enabled transitions, and then the peaks.
    set: Vec<u64>,
    successor: Vec<u64>,
    /// The transitions that have been taken.
    pub fired: Vec<u64>,
}

impl Scratch {
    pub fn notes(&self) -> Vec<u64> {
        [&self.fired, &self.set[self.fired.len()..]].concat()
    }
}

pub struct Successor<'a> {
    pub words: &'a [u64],
    /// The transition's bit in the set.
    pub position: usize,
    pub choice: u32,
    /// Among the edges that leave the observer's location.
    pub edge: u32,
    pub on_cycle: bool,
}

/// What expanding a state showed.
pub struct Expansion {
    /// [`flag::VIOLATION`] and [`flag::MISFIT`].
    pub flags: u64,
    pub transitions: u64,
}

impl Native {
    pub fn new(program: Arc<Program>, effort: Effort) -> Result<Native, Error> {
        let failed = |cause: cranelift_module::ModuleError| {
            Error::Internal(format!("Cranelift failed: {cause}"))
        };
        let is_huge =
            program.inspect.values.len().max(program.apply.values.len()) > MAX_OPTIMISED_VALUES;
        let flags = [
            ("opt_level", if effort == Effort::Quick || is_huge { "none" } else { "speed" }),
            (
                "regalloc_algorithm",
                if effort == Effort::Quick || is_huge { "single_pass" } else { "backtracking" },
            ),
            ("enable_verifier", "false"),
            ("unwind_info", "false"),
        ];
        let mut module = JITModule::new(
            JITBuilder::with_flags(&flags, default_libcall_names()).map_err(failed)?,
        );
        let mut ids = Vec::new();
        let observe = program.observe.iter().map(|(function, _)| function);
        for function in
            [&program.inspect, &program.apply, &program.accepting].into_iter().chain(observe)
        {
            let mut context = module.make_context();
            let signature = &mut context.func.signature;
            signature.params = [types::I64, types::I64, types::I32, types::I32, types::I32]
                .map(AbiParam::new)
                .into();
            signature.returns.push(AbiParam::new(types::I64));
            let id = module.declare_anonymous_function(signature).map_err(failed)?;
            let mut scratch = FunctionBuilderContext::new();
            let builder = FunctionBuilder::new(&mut context.func, &mut scratch);
            Translator::translate(builder, &program, function).finalize(module.target_config());
            module.define_function(id, &mut context).map_err(failed)?;
            ids.push(id);
        }
        module.finalize_definitions().map_err(failed)?;
        // SAFETY: each function was declared with this signature, in the platform's convention.
        let entry = |id| unsafe {
            std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id))
        };
        let [inspect, apply, accepting] = [0, 1, 2].map(|index| entry(ids[index]));
        let observe = ids.get(3).map(|&id| entry(id));
        Ok(Native { program, inspect, apply, accepting, observe, module: Mutex::new(Some(module)) })
    }

    pub fn program(&self) -> &Arc<Program> {
        &self.program
    }

    pub fn scratch(&self) -> Scratch {
        Scratch {
            set: vec![0; self.program.set_words + self.program.measures],
            fired: vec![0; self.program.set_words],
            successor: vec![0; self.program.layout.words],
        }
    }

    pub fn accepts(&self, state: &[u64]) -> bool {
        assert_eq!(state.len(), self.program.layout.words);
        // SAFETY: the function reads a whole state, and writes nothing.
        unsafe { (self.accepting)(state.as_ptr(), std::ptr::null_mut(), 0, 0, 0) != 0 }
    }

    /// Fills `key` with what tells a state from others, under the model's view.
    pub fn view(&self, state: &[u64], key: &mut Vec<u64>) {
        assert_eq!(state.len(), self.program.layout.words);
        key.clear();
        key.extend_from_slice(state);
        let observe = self.observe.expect("the model has a view");
        // SAFETY: for this kind, the function reads and writes one whole state.
        unsafe { observe(state.as_ptr(), key.as_mut_ptr(), super::rules::VIEW, 0, 0) };
    }

    #[inline]
    pub fn observe<'a>(
        &self,
        state: &[u64],
        next: Option<&[u64]>,
        room: &'a mut Vec<u64>,
    ) -> &'a [u64] {
        let (Some(observe), Some((_, most))) = (self.observe, &self.program.observe) else {
            return &[];
        };
        let words = self.program.layout.words;
        let second = next.unwrap_or(state);
        assert!(state.len() == words && second.len() == words);
        room.resize(words + most, 0);
        // These are a few words, for which a call of `memcpy` costs more than the copy.
        for (at, word) in room.iter_mut().enumerate() {
            *word = second.get(at).copied().unwrap_or(0);
        }
        // SAFETY: the function reads two whole states, and writes at most `most` words after the second.
        unsafe { observe(state.as_ptr(), room.as_mut_ptr(), next.is_some().into(), 0, 0) };
        &room[words..]
    }

    /// Visits the successors of a state. A `tag` of 0 leaves none out as redundant.
    #[inline(always)]
    pub fn successors(
        &self,
        state: &[u64],
        tag: u16,
        scratch: &mut Scratch,
        mut visit: impl FnMut(Successor),
    ) -> Expansion {
        let Scratch { set, successor, fired } = scratch;
        assert!(
            state.len() == self.program.layout.words
                && set.len() == self.program.set_words + self.program.measures
        );
        let successor = &mut successor[..state.len()];
        // SAFETY: the sizes are checked above, the set is clear, and a tag comes from a successor.
        let result = unsafe { (self.inspect)(state.as_ptr(), set.as_mut_ptr(), tag.into(), 0, 0) };
        let mut flags = result & flag::VIOLATION;
        let mut transitions = (result ^ flags) >> SKIPPED_SHIFT;
        for (word, (bits, fired)) in set.iter_mut().zip(fired).enumerate() {
            let mut bits = std::mem::take(bits);
            *fired |= bits;
            while bits != 0 {
                let position = 64 * word + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                let (mut choice, mut edge) = (0, 0);
                while edge < result as u32 {
                    successor.copy_from_slice(state);
                    // SAFETY: both hold a whole state, and the three numbers are ones that the code gave.
                    let step = unsafe {
                        (self.apply)(
                            state.as_ptr(),
                            successor.as_mut_ptr(),
                            position as u32,
                            choice,
                            edge,
                        )
                    };
                    flags |= step & (flag::VIOLATION | flag::MISFIT);
                    if step & (flag::VIOLATION | flag::MISFIT | flag::BLOCKED) == 0 {
                        transitions += 1;
                        visit(Successor {
                            words: successor,
                            position,
                            choice,
                            edge,
                            on_cycle: step & flag::OFF_CYCLE == 0,
                        });
                    }
                    choice += 1;
                    if choice >= step as u32 {
                        (choice, edge) = (0, edge + 1);
                    }
                }
            }
        }
        Expansion { flags, transitions }
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        if let Ok(module) = self.module.get_mut()
            && let Some(module) = module.take()
        {
            // SAFETY: the entry points are private, so none is running or can be called again.
            unsafe { module.free_memory() };
        }
    }
}

struct Translator<'a> {
    b: FunctionBuilder<'a>,
    program: &'a Program,
    function: &'a Function,
    parameters: Vec<clif::Value>,
    values: Vec<Option<clif::Value>>,
    vars: Vec<Variable>,
    loop_exits: Vec<clif::Block>,
}

fn machine_type(ty: Type) -> clif::Type {
    if ty == Type::I32 { types::I32 } else { types::I64 }
}

impl<'a> Translator<'a> {
    fn translate(
        mut b: FunctionBuilder<'a>,
        program: &'a Program,
        function: &'a Function,
    ) -> FunctionBuilder<'a> {
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        b.seal_block(entry);
        let parameters = b.block_params(entry).to_vec();
        let vars = function.vars.iter().map(|&ty| b.declare_var(machine_type(ty))).collect();
        let values = vec![None; function.values.len()];
        let mut translator =
            Translator { b, program, function, parameters, values, vars, loop_exits: Vec::new() };
        translator.block(&function.body);
        let result = translator.value(function.result);
        translator.b.ins().return_(&[result]);
        translator.b
    }

    fn value(&mut self, value: Value) -> clif::Value {
        match self.function.values[value.0] {
            (Op::Const(bits), ty) => self.b.ins().iconst(machine_type(ty), bits as i64),
            _ => self.values[value.0].expect("a value is computed before its use"),
        }
    }

    /// Goes on in a block all of whose predecessors are known.
    fn enter(&mut self, block: clif::Block) {
        self.b.switch_to_block(block);
        self.b.seal_block(block);
    }

    fn block(&mut self, block: &Block) {
        for statement in block {
            match statement {
                Statement::Let(value) => self.values[value.0] = Some(self.compute(*value)),
                Statement::Set(var, value) => {
                    let value = self.value(*value);
                    self.b.def_var(self.vars[var.0], value);
                }
                Statement::Store(index, value) => {
                    let ((address, offset), value) =
                        (self.address(Memory::Output, *index), self.value(*value));
                    self.b.ins().store(MemFlagsData::trusted(), value, address, offset);
                }
                Statement::Peak(word, value) => {
                    let (output, offset, value) =
                        (self.parameters[1], 8 * *word as i32, self.value(*value));
                    let old =
                        self.b.ins().load(types::I64, MemFlagsData::trusted(), output, offset);
                    let value = self.b.ins().uextend(types::I64, value);
                    let new = self.b.ins().umax(old, value);
                    self.b.ins().store(MemFlagsData::trusted(), new, output, offset);
                }
                Statement::BreakIf(condition) => {
                    let (condition, rest) = (self.value(*condition), self.b.create_block());
                    let exit = *self.loop_exits.last().expect("a break stands in a loop");
                    self.b.ins().brif(condition, exit, &[], rest, &[]);
                    self.enter(rest);
                }
                Statement::If(condition, body) => {
                    let (condition, then, after) =
                        (self.value(*condition), self.b.create_block(), self.b.create_block());
                    self.b.ins().brif(condition, then, &[], after, &[]);
                    self.arm(then, body, after);
                    self.enter(after);
                }
                Statement::Loop(body) => {
                    let (head, exit) = (self.b.create_block(), self.b.create_block());
                    self.b.ins().jump(head, &[]);
                    self.b.switch_to_block(head);
                    self.loop_exits.push(exit);
                    self.block(body);
                    self.loop_exits.pop();
                    self.b.ins().jump(head, &[]);
                    self.b.seal_block(head);
                    self.enter(exit);
                }
                Statement::Switch(on, cases) => self.switch(*on, cases),
            }
        }
    }

    fn arm(&mut self, start: clif::Block, body: &Block, after: clif::Block) {
        self.enter(start);
        self.block(body);
        self.b.ins().jump(after, &[]);
    }

    fn switch(&mut self, on: Value, cases: &[(Vec<u32>, Block)]) {
        let (on, default, after) = (self.value(on), self.b.create_block(), self.b.create_block());
        let starts: Vec<_> = cases.iter().map(|_| self.b.create_block()).collect();
        let mut targets = Vec::new();
        for ((labels, _), &start) in cases.iter().zip(&starts) {
            for &label in labels {
                targets.resize(targets.len().max(label as usize + 1), default);
                targets[label as usize] = start;
            }
        }
        let calls: Vec<_> =
            targets.into_iter().map(|target| self.b.func.dfg.block_call(target, &[])).collect();
        let table = JumpTableData::new(self.b.func.dfg.block_call(default, &[]), &calls);
        let table = self.b.create_jump_table(table);
        self.b.ins().br_table(on, table);
        cases.iter().zip(starts).for_each(|((_, body), start)| self.arm(start, body, after));
        self.arm(default, &Vec::new(), after);
        self.enter(after);
    }

    fn address(&mut self, memory: Memory, index: Value) -> (clif::Value, i32) {
        let (ints, words) = self.program.tables();
        let (base, size) = match memory {
            Memory::State => (self.parameters[0], 8),
            Memory::Output => (self.parameters[1], 8),
            Memory::Ints => (self.b.ins().iconst(types::I64, ints.as_ptr() as i64), 4),
            Memory::Words => (self.b.ins().iconst(types::I64, words.as_ptr() as i64), 8i64),
        };
        // A small constant part of the index goes into the instruction.
        let small = |value: Value| match self.function.values[value.0].0 {
            Op::Const(bits) if bits < 1 << 27 => Some((bits as i64 * size) as i32),
            _ => None,
        };
        if let Some(offset) = small(index) {
            return (base, offset);
        }
        let index = self.value(index);
        let (wide, scale) = (
            self.b.ins().uextend(types::I64, index),
            self.b.ins().iconst(types::I64, i64::from(size.ilog2())),
        );
        let bytes = self.b.ins().ishl(wide, scale);
        (self.b.ins().iadd(base, bytes), 0)
    }

    fn compute(&mut self, value: Value) -> clif::Value {
        let (op, ty) = self.function.values[value.0];
        match op {
            Op::Const(_) => self.value(value),
            Op::Argument(position) => self.parameters[2 + position],
            Op::Get(var) => self.b.use_var(self.vars[var.0]),
            Op::Load(memory, index) => {
                let (address, offset) = self.address(memory, index);
                let trusted = MemFlagsData::trusted();
                let flags =
                    if memory == Memory::Output { trusted } else { trusted.with_readonly() };
                self.b.ins().load(machine_type(ty), flags, address, offset)
            }
            Op::Select(condition, a, b) => {
                let (condition, a, b) = (self.value(condition), self.value(a), self.value(b));
                self.b.ins().select(condition, a, b)
            }
            Op::Convert(a) => {
                let a = self.value(a);
                match ty {
                    Type::I32 => self.b.ins().ireduce(types::I32, a),
                    Type::I64 => self.b.ins().uextend(types::I64, a),
                }
            }
            Op::TrailingZeros(a) | Op::CountOnes(a) => {
                let a = self.value(a);
                let count = if matches!(op, Op::CountOnes(_)) {
                    self.b.ins().popcnt(a)
                } else {
                    self.b.ins().ctz(a)
                };
                self.b.ins().ireduce(types::I32, count)
            }
            Op::Binary(op, a, b) => {
                let (a, b) = (self.value(a), self.value(b));
                let result = self.binary(op, a, b);
                if op.compares() { self.b.ins().uextend(types::I32, result) } else { result }
            }
        }
    }

    fn binary(&mut self, op: Binary, a: clif::Value, b: clif::Value) -> clif::Value {
        let ins = self.b.ins();
        match op {
            Binary::Add => ins.iadd(a, b),
            Binary::Sub => ins.isub(a, b),
            Binary::Mul => ins.imul(a, b),
            Binary::Div => ins.sdiv(a, b),
            Binary::Rem => ins.srem(a, b),
            Binary::And => ins.band(a, b),
            Binary::Or => ins.bor(a, b),
            Binary::Xor => ins.bxor(a, b),
            Binary::Shl => ins.ishl(a, b),
            Binary::ShrSigned => ins.sshr(a, b),
            Binary::Shr => ins.ushr(a, b),
            Binary::Eq => ins.icmp(IntCC::Equal, a, b),
            Binary::Ne => ins.icmp(IntCC::NotEqual, a, b),
            Binary::LessSigned => ins.icmp(IntCC::SignedLessThan, a, b),
            Binary::Less => ins.icmp(IntCC::UnsignedLessThan, a, b),
        }
    }
}
