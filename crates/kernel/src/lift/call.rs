//! Calls: inlined, chosen among by address, or known by name.

use ptx::{Function, Operand, Variable};

use super::function::Frame;
use crate::*;

const DEEPEST_CALL: usize = 100;

const NO_BODY: &str = "has no body";
const MOST_INSTRUCTIONS: usize = 8_000_000;
const MOST_BLOCKS: usize = 500_000;

/// The memory that holds a call's arguments and takes its result.
pub struct Call {
    pub arguments: Vec<RegionId>,
    pub results: Vec<RegionId>,
}

/// Reads a register's value from the memory that passes it.
pub fn fetch(b: &mut Builder, region: RegionId, width: u8) -> Value {
    let address = b.push(Op::Address(region), &[], 64);
    let value = b.load(Space::Private, address, 0, width.max(8));
    b.resize(value, width, Sign::Unsigned)
}

/// Writes a register's value to the memory that passes it.
pub fn deposit(b: &mut Builder, region: RegionId, value: Value) {
    let address = b.push(Op::Address(region), &[], 64);
    let value = b.resize(value, b.width(value).max(8), Sign::Unsigned);
    b.store(Space::Private, address, 0, value);
}

impl Call {
    /// The value at an offset in an argument.
    pub fn argument(&self, b: &mut Builder, index: usize, offset: u64, width: u8) -> Option<Value> {
        let address = b.push(Op::Address(*self.arguments.get(index)?), &[], 64);
        Some(b.load(Space::Private, address, offset, width))
    }

    /// The size of the result.
    pub fn result_bytes(&self, b: &Builder) -> u64 {
        self.results.first().and_then(|&result| b.kernel[result].bytes).unwrap_or(0)
    }

    /// Stores the lanes of the result. A lone small integer is widened, as the ABI has it.
    pub fn give(&self, b: &mut Builder, lanes: &[Value], sign: Sign) -> Option<()> {
        let address = b.push(Op::Address(*self.results.first()?), &[], 64);
        for (index, &lane) in (0..).zip(lanes) {
            let width = if lanes.len() == 1 { b.width(lane).max(32) } else { b.width(lane) };
            let lane = b.resize(lane, width, sign);
            b.store(Space::Private, address, index * u64::from(width / 8), lane);
        }
        Some(())
    }

    /// Fills the result with what `make` gives for each word.
    pub fn fill(&self, b: &mut Builder, mut make: impl FnMut(&mut Builder, u64) -> Value) {
        let words = self.result_bytes(b).min(1 << 12) / 4;
        let words: Vec<Value> = (0..words).map(|word| make(b, word)).collect();
        self.give(b, &words, Sign::Unsigned);
    }

    /// Every word of every argument.
    pub fn words(&self, b: &mut Builder) -> Vec<Value> {
        let mut words = Vec::new();
        for (index, &region) in self.arguments.iter().enumerate() {
            let bytes = b.kernel[region].bytes.unwrap_or(0).min(1 << 12);
            let size = 1 << (bytes | 8).trailing_zeros();
            let offsets = (0..bytes).step_by(size);
            words.extend(offsets.filter_map(|at| self.argument(b, index, at, size as u8 * 8)));
        }
        words
    }

    fn opaque(&self, b: &mut Builder, description: &str) {
        let words = self.words(b);
        b.opaque(description, &words);
        self.fill(b, |b, _| b.arbitrary("call", 32));
    }
}

impl<'p, 'a> Frame<'_, 'p, 'a> {
    pub fn call(&mut self, operands: &[Operand<'a>]) -> Option<()> {
        let position = operands.iter().position(|operand| matches!(operand, Operand::Name(_)))?;
        let Operand::Name(name) = operands[position] else { return None };
        let ([results, arguments], program) = (
            [operands[..position].first(), operands.get(position + 1)].map(|list| match list {
                Some(Operand::List(list)) => &list[..],
                // `(5)` is an expression too.
                Some(one @ (Operand::Integer(_) | Operand::Double(_))) => std::slice::from_ref(one),
                _ => &[],
            }),
            self.lifter.program,
        );
        let callee = program.function(name);
        let formals = callee.map_or(&[][..], |function| &function.parameters);
        let call = Call {
            arguments: (0..arguments.len())
                .map(|at| self.pass(&arguments[at], formals.get(at)))
                .collect::<Option<_>>()?,
            results: results.iter().map(|one| self.pass(one, None)).collect::<Option<_>>()?,
        };
        match callee {
            Some(function) => self.call_function(function, &call),
            None => self.call_by_address(&operands[position], &call)?,
        }
        for (result, &region) in results.iter().zip(&call.results) {
            self.write_each(result, &mut |b, _, width| fetch(b, region, width));
        }
        Some(())
    }

    /// The memory for an argument or a result: its `.param` variable, or else a copy.
    fn pass(&mut self, operand: &Operand<'a>, formal: Option<&Variable<'a>>) -> Option<RegionId> {
        if let Some(slots) = self.slots(operand) {
            return Some(slots[0].1);
        }
        let value = match operand {
            Operand::Name(name) => self.read_name(name)?,
            _ => self.read(operand, formal?.element())?,
        };
        let dimensions = vec![Some(self.b().width(value).div_ceil(8).into())];
        let region = self.lifter.frame(&Variable { dimensions, ..Variable::default() })[0].1;
        deposit(self.b(), region, value);
        Some(region)
    }

    fn call_by_address(&mut self, pointer: &Operand<'a>, call: &Call) -> Option<()> {
        let program = self.lifter.program;
        let (pointer, after) = (self.read(pointer, "u64")?, self.b().new_block());
        for function in program.address_taken().iter().filter_map(|name| program.function(name)) {
            let kernel = &self.lifter.b.kernel;
            let formals = function.parameters.iter().chain(&function.results).map(|v| v.bytes());
            if formals.eq(call.arguments.iter().chain(&call.results).map(|&r| kernel[r].bytes)) {
                let address = self.lifter.function_address(function.name)?;
                let b = self.b();
                let (chosen, then, next) =
                    (b.equals(pointer, address), b.new_block(), b.new_block());
                b.end(Exit::Branch(chosen, then, next), then);
                self.call_function(function, call);
                self.b().end(Exit::Jump(after), next);
            }
        }
        call.opaque(self.b(), "an indirect call to an unknown function");
        self.b().end(Exit::Jump(after), after);
        Some(())
    }

    fn call_function(&mut self, function: &'p Function<'a>, call: &Call) {
        let refusal = if function.body.is_none() {
            if self.external(function.name, call).is_some() {
                return;
            }
            let built_in = function.name.starts_with("__")
                || self.lifter.b.kernel.opencl && function.name.starts_with("_Z");
            if built_in { "is a built-in" } else { NO_BODY }
        } else if self.lifter.calls.contains(&function.name) {
            "is recursive"
        } else if self.lifter.calls.len() > DEEPEST_CALL
            || self.lifter.b.kernel.insts.len() > MOST_INSTRUCTIONS
            || self.lifter.b.kernel.blocks.len() > MOST_BLOCKS
        {
            "is past the limit of inlining"
        } else {
            return self.lifter.inline(function, &call.arguments, &call.results);
        };
        let name = super::demangle(function.name);
        let (b, description) = (self.b(), format!("a call to `{name}`, which {refusal}"));
        call.opaque(b, &description);
        if refusal == NO_BODY {
            let description = b.name(&description);
            b.kernel.external_calls.push(description);
        }
    }

    fn external(&mut self, symbol: &str, call: &Call) -> Option<()> {
        if let Some(annotation) = symbol.strip_prefix("__warpcheck_") {
            return self.annotation(annotation, call);
        }
        let b = self.b();
        match symbol {
            "__assertfail" => {
                let never = b.constant(0, 1);
                b.push(Op::Assert(Claim::Assertion), &[never], 0);
            }
            _ if symbol.starts_with("_ZN11__warpcheck6handle") => {
                let handle = call.argument(b, 0, 0, 64)?;
                call.give(b, &[handle], Sign::Unsigned)?;
            }
            // It tells a graph which node runs next, and touches no memory of the kernel's.
            "cudaGraphSetConditional" => _ = b.push(Op::Print, &[], 0),
            "vprintf" | "printf" => {
                b.push(Op::Print, &[], 0);
                call.fill(b, |b, _| b.arbitrary_from(Source::Print, 32));
            }
            _ if symbol.starts_with("__nv_") && is_scalar_maths(symbol)
                || symbol.contains("__uninterpreted_function_") =>
            {
                let b = self.b();
                let words = call.words(b);
                call.fill(b, |b, word| b.pure(&format!("{symbol}#{word}"), &words, 32));
            }
            _ if self.lifter.b.kernel.opencl => return self.lifter.opencl(symbol, call),
            _ => return None,
        }
        Some(())
    }
}

/// Whether a function of libdevice, which clang leaves unlinked, takes no pointer.
fn is_scalar_maths(symbol: &str) -> bool {
    !["sincos", "modf", "frexp", "remquo", "norm", "nan"].iter().any(|part| symbol.contains(part))
}
