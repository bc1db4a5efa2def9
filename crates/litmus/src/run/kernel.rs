//! Writes a test's threads as CUDA, around `harness.cu`.
//!
//! No text of the test goes in: registers and labels are numbered. Each access and fence is one
//! `asm` statement on a line of its own number, by which its machine code is found again.

use memory_model::{Order, Proxy, Strength};

use super::meetings::Arrival;
use super::plan::{Column, Home, Plan};
use crate::flow::Point;
use crate::instruction::{Alu, Instruction, MemoryAccess, Op, Operand, Type, Update};
use crate::test::address_of;
use crate::{Item, Space, Test};

/// The file that the lines of a test's instructions claim to be in.
pub(super) const TAG_FILE: &str = "litmus-instruction";
/// How often a thread may branch backwards before it gives up, and its instance is not counted.
pub(super) const SPIN_BOUND: u32 = 1024;
const INSTRUCTIONS_APART: usize = 10_000;
/// See `launch.cuh`.
pub(super) const ZEROS: usize = 17;

pub(super) fn tag(thread: usize, instruction: usize) -> usize {
    (thread + 1) * INSTRUCTIONS_APART + instruction
}

pub(super) fn source(test: &Test, plan: &Plan, guarded: bool) -> String {
    let list = |items: Vec<String>| format!("{{{}}}", items.join(", "));
    let roles =
        |show: &dyn Fn(&super::plan::Role) -> String| list(plan.roles.iter().map(show).collect());
    let member = |threads: &[usize], member: u32| {
        threads.get(member as usize).map_or("-1".to_owned(), usize::to_string)
    };
    let gathers = plan.homes_in(Space::Shared).next().is_some()
        || plan.meetings.iter().any(|own| !own.is_empty());
    let constants = [
        format!("#define ROLES {}", plan.roles.len()),
        format!("#define MEMBERS {}", plan.members()),
        format!("#define CLUSTER {}", plan.cluster_size()),
        format!("#define GATHERS {}", u8::from(gathers)),
        format!("#define SHARED_WORD_BYTES {}", plan.word_bytes(Space::Shared)),
        format!("typedef u{} Result;", plan.result_bytes * 8),
        format!(
            "__constant__ int THREAD_OF[ROLES][MEMBERS] = {};",
            roles(&|role| list((0..plan.members()).map(|m| member(&role.threads, m)).collect()))
        ),
        format!(
            "__constant__ u32 CLUSTER_OF[ROLES] = {};",
            roles(&|role| role.cluster.to_string())
        ),
        format!("__constant__ u32 BLOCK_OF[ROLES] = {};", roles(&|role| role.block.to_string())),
    ];
    let function = |signature: &str, body: &dyn Fn(&Writer) -> Vec<String>, end: &str| {
        let cases = (0..test.threads.len()).map(|thread| {
            let lines = body(&Writer { test, plan, thread, guarded });
            format!("if (thread == {thread}) {{\n{}\n}} else ", lines.join("\n"))
        });
        format!(
            "__device__ __forceinline__ {signature} {{\n{}{{}}\n{end}}}",
            cases.collect::<String>()
        )
    };
    [
        include_str!("launch.cuh"),
        &constants.join("\n"),
        include_str!("harness.cu"),
        &function("void prepare(int thread, const Instance &it)", &|writer| writer.prepare(), ""),
        &function(
            "u32 preload(int thread, const Instance &it, u32 which)",
            &|writer| writer.preload(),
            "return 0;\n",
        ),
        &function("void play(int thread, const Instance &it)", &|writer| writer.play(), ""),
        &function("void collect(int thread, const Instance &it)", &|writer| writer.collect(), ""),
    ]
    .join("\n")
}

/// Writes one thread's part of each function.
struct Writer<'a> {
    test: &'a Test,
    plan: &'a Plan,
    thread: usize,
    /// Whether to hide from ptxas that two accesses have one address, and to part them by a fence that
    /// never runs.
    guarded: bool,
}

fn c_type(ty: Type) -> &'static str {
    match ty {
        Type::S32 => "int",
        Type::U32 => "u32",
        Type::Untyped | Type::S64 => "i64",
        Type::U64 => "u64",
    }
}

fn operand(operand: Operand) -> String {
    match operand {
        Operand::Register(register) => format!("r{register}"),
        Operand::Constant(value) => format!("(i64){:#x}ull", value as u64),
    }
}

impl Writer<'_> {
    fn points(&self) -> &[Point] {
        &self.plan.flow.0[self.thread]
    }

    /// Each shared location that this thread sets up, with its word in C.
    fn owned(&self) -> impl Iterator<Item = (usize, &Home, String)> {
        let homes = self.plan.homes.iter().enumerate();
        homes.filter(|(_, home)| home.space == Space::Shared && home.owner == self.thread).map(
            |(location, home)| {
                let (ty, region, bytes) = (c_type(home.ty), home.region, home.ty.bits() / 8);
                (
                    location,
                    home,
                    format!("*({ty} *)__cvta_shared_to_generic(it.shared({region}, {bytes}))"),
                )
            },
        )
    }

    fn prepare(&self) -> Vec<String> {
        self.owned()
            .map(|(_, home, word)| {
                format!("{word} = {};", operand(Operand::Constant(home.initial)))
            })
            .collect()
    }

    fn collect(&self) -> Vec<String> {
        let column = |location| self.plan.column(Column::Item(Item::Location(location)));
        self.owned()
            .filter_map(|(location, _, word)| {
                Some(format!("it.report({}, {word});", column(location)?))
            })
            .collect()
    }

    /// Brings the thread's first or last global location into the caches near it.
    fn preload(&self) -> Vec<String> {
        let used = self.points().iter().flat_map(|point| point.locations.iter());
        let global: Vec<usize> =
            used.filter(|&location| self.plan.homes[location].space == Space::Global).collect();
        let (Some(&first), Some(&last)) = (global.first(), global.last()) else {
            return Vec::new();
        };
        let (first, last) = (self.address(first), self.address(last));
        vec![format!("return (which & 1 ? peek({first}) : 0) | (which & 2 ? peek({last}) : 0);")]
    }

    fn address(&self, location: usize) -> String {
        let Home { space, region, ty, owner, distributed, .. } = self.plan.homes[location];
        let bytes = ty.bits() / 8;
        match self.plan.roles.iter().find(|role| role.threads.contains(&owner)) {
            Some(role) if distributed => {
                format!("it.distributed({region}, {bytes}, {})", role.block)
            }
            _ => format!("it.{}({region}, {bytes})", space.name()),
        }
    }

    fn play(&self) -> Vec<String> {
        let (index, thread) = (self.thread, &self.test.threads[self.thread]);
        let mut lines = vec!["i64 loaded = 0; u32 spins = 0, barriers = 0;".to_owned()];
        let registers = thread.registers.iter().enumerate();
        lines.extend(registers.map(|(n, register)| {
            format!("i64 r{n} = {};", operand(Operand::Constant(register.initial)))
        }));
        let used = self
            .points()
            .iter()
            .flat_map(|point| point.locations.iter())
            .collect::<memory_model::Set>();
        lines.extend(
            used.iter()
                .map(|location| format!("const auto a{location} = {};", self.address(location))),
        );
        for (at, (instruction, point)) in
            thread.code.iter().zip(self.points()).enumerate().filter(|(_, (_, p))| p.reached)
        {
            let zero = format!("it.p.zeros[{}]", at % ZEROS);
            let guard = instruction.guard.map(|guard| {
                format!(
                    "if ({}((r{} ^ {zero}) != 0)) ",
                    if guard.negated { "!" } else { "" },
                    guard.register
                )
            });
            lines.push(format!(
                "L{index}_{at}: {}{{ {} }}",
                guard.unwrap_or_default(),
                self.statement(at, instruction, point, &zero)
            ));
            if self.guarded && instruction.op.strength().is_some() {
                lines.push(format!("if ({zero}) asm volatile(\"fence.sc.cta;\" ::: \"memory\");"));
            }
        }
        lines.push(format!("L{index}_{}:;", thread.code.len()));
        if let Some(column) = self.plan.column(Column::GaveUp(index)) {
            lines.push(format!("END{index}: it.report({column}, spins > {SPIN_BOUND});"));
            // The other threads must not be left waiting.
            let owed = self.plan.meetings[index].iter().enumerate();
            lines.extend(owed.map(|(n, arrival)| {
                format!(
                    "if (barriers + it.p.zeros[1] <= {n}) {}",
                    barrier(arrival, "it.p.zeros[0]")
                )
            }));
        }
        for (column, (item, _)) in self.plan.columns.iter().enumerate() {
            if let Column::Item(Item::Register { thread, register }) = *item
                && thread == index
            {
                lines.push(format!("it.report({column}, r{register});"));
            }
        }
        // A load whose value nothing uses would be removed.
        lines.push("if ((u32)loaded & it.p.zeros[0]) *it.p.scratch = 0;".to_owned());
        lines
    }

    fn statement(&self, at: usize, instruction: &Instruction, point: &Point, zero: &str) -> String {
        let (ty, thread) = (c_type(instruction.ty), self.thread);
        let tagged = |code: String| {
            format!(
                "\n#line {} \"{TAG_FILE}\"\n{code}\n#line 1 \"litmus-thread\"\n",
                tag(thread, at)
            )
        };
        // The model counts every dependency that is written, so none may be optimised away.
        let inputs: Vec<String> =
            instruction.sources().map(|register| format!("(u32)r{register}")).collect();
        let tie = if point.depends_on.is_empty() {
            "0".to_owned()
        } else {
            format!("(({}) & {zero})", inputs.join(" | "))
        };
        match &instruction.op {
            Op::Compute { to, alu, operands } => format!(
                "r{to} = ({ty})({}) ^ (i64){tie};",
                compute(*alu, instruction.ty, *operands)
            ),
            Op::Branch { comparison, operands, target } => {
                let [a, b] = operands.map(operand);
                let taken = match instruction.successors(at).collect::<Vec<_>>()[..] {
                    [only] => (only == *target).to_string(),
                    _ => format!("({ty})({a} ^ {zero}) {} ({ty}){b}", comparison.sign()),
                };
                let bound = if *target <= at {
                    format!("if (++spins > {SPIN_BOUND}) goto END{thread}; ")
                } else {
                    String::new()
                };
                match self.points()[*target].reached {
                    true => format!(
                        "if ({tie}) asm volatile(\"exit;\"); if ({taken}) {{ {bound}goto L{thread}_{target}; }}"
                    ),
                    false => String::new(),
                }
            }
            Op::Fence(strength) => {
                tagged(format!("asm volatile(\"fence.{strength};\" ::: \"memory\");"))
            }
            Op::Barrier(_) => {
                let arrival =
                    self.plan.meetings[thread].iter().find(|arrival| arrival.instruction == at);
                tagged(arrival.map(|arrival| barrier(arrival, "0")).unwrap_or_default())
                    + "barriers++;"
            }
            Op::Load { access, .. } | Op::Store { access, .. } | Op::Atomic { access, .. } => {
                let (setup, code, after) = self.access(instruction, access, point, zero);
                setup + &tagged(code) + &after
            }
            Op::ProxyFence(_) | Op::AliasFence => String::new(),
        }
    }

    /// What comes before the access, the access, and what comes after it.
    fn access(
        &self,
        instruction: &Instruction,
        access: &MemoryAccess,
        point: &Point,
        zero: &str,
    ) -> (String, String, String) {
        let symbols: Vec<usize> = point.symbols.iter().collect();
        let home = self.plan.homes[self.test.symbols[symbols[0]].location];
        let (pointer, base) = (operand(access.address), |symbol: usize| {
            format!("a{}", self.test.symbols[symbol].location)
        });
        let choose = |rest, &symbol: &usize| {
            format!("({pointer} == {} ? {} : {rest})", address_of(symbol), base(symbol))
        };
        let mut address = symbols[1..].iter().fold(base(symbols[0]), choose);
        if !point.depends_on.is_empty() && matches!(access.address, Operand::Register(_)) {
            address += &format!(" + ((u32){pointer} & {zero})");
        }
        if self.guarded {
            address += &format!(" + {zero}");
        }
        let (bits, word) = (home.ty.bits(), if home.ty.bits() == 64 { "l" } else { "r" });
        let (space, reach) = match home.space {
            Space::Global => ("global", "l"),
            Space::Shared if home.distributed => ("shared::cluster", "r"),
            Space::Shared => ("shared", "r"),
        };
        let qualifiers = match access.cache_operator.filter(|_| home.space == Space::Global) {
            Some(operator) => format!("global.{operator}"),
            None if access.proxy == Proxy::Texture => "global.nc".to_owned(),
            None => format!("{}.{space}", on_card(&instruction.op)),
        };
        let ty = if instruction.ty == Type::Untyped { home.ty } else { instruction.ty };
        let (template, values) = match instruction.op {
            Op::Store { value, .. } => {
                (format!("st.{qualifiers}.b{bits} [%1], %2;"), [operand(value), "0".to_owned()])
            }
            Op::Atomic { to, update, operands, .. } => {
                let [a, b] = operands.map(operand);
                let (name, kind, a) = match update {
                    Update::Alu(Alu::Add) => ("add", "u", a),
                    Update::Alu(Alu::Sub) => ("add", "u", format!("0 - (u64){a}")),
                    Update::Alu(alu @ (Alu::Min | Alu::Max)) => {
                        (alu.name(), if ty.is_signed() { "s" } else { "u" }, a)
                    }
                    Update::Alu(alu) => (alu.name(), "b", a),
                    Update::Increment => ("inc", "u", a),
                    Update::Decrement => ("dec", "u", a),
                    Update::Exchange => ("exch", "b", a),
                    Update::CompareAndSwap => ("cas", "b", a),
                };
                let tail = format!("{qualifiers}.{name}.{kind}{bits}");
                let template = match (update, to) {
                    (Update::CompareAndSwap, _) => format!("atom.{tail} %0, [%1], %2, %3;"),
                    (Update::Exchange, _) | (_, Some(_)) => format!("atom.{tail} %0, [%1], %2;"),
                    _ => format!("red.{tail} [%1], %2;"),
                };
                (template, [a, b])
            }
            _ => (format!("ld.{qualifiers}.b{bits} %0, [%1];"), ["0".to_owned(), "0".to_owned()]),
        };
        let [a, b] = values;
        let setup = format!("const auto address = {address}; u{bits} old, a = {a}, b = {b};");
        let code = format!(
            "asm volatile(\"{template}\" : \"={word}\"(old) : \"{reach}\"(address), \"{word}\"(a), \"{word}\"(b) : \"memory\");"
        );
        let after =
            instruction.op.result().map(|to| format!("loaded |= r{to} = ({})old;", c_type(ty)));
        (setup, code, after.unwrap_or_default())
    }
}

/// The order and scope that an instruction is given on the card. PTX has no `red` that acquires,
/// and the model lets none do so.
pub(super) fn on_card(op: &Op) -> Strength {
    let strength = op.strength().unwrap_or(Strength::WEAK);
    match op {
        Op::Atomic { to: None, .. } if strength.order.releases() => {
            Strength { order: Order::Release, ..strength }
        }
        Op::Atomic { to: None, .. } => Strength { order: Order::Relaxed, ..strength },
        _ => strength,
    }
}

/// Different spellings of `zero` keep the compiler from merging two arrivals.
fn barrier(arrival: &Arrival, zero: &str) -> String {
    let Arrival { waits, barrier, parties, .. } = *arrival;
    let kind = if waits { "sync" } else { "arrive" };
    format!(
        "asm volatile(\"barrier.{kind} {barrier}, %0;\" :: \"r\"(it.p.slots * {} + {zero}) : \"memory\");",
        parties * 32
    )
}

/// A C expression with the meaning of [`Alu::apply`].
fn compute(alu: Alu, ty: Type, operands: [Operand; 2]) -> String {
    let [raw_a, raw_b] = operands.map(operand);
    let [a, b] = [&raw_a, &raw_b].map(|raw| format!("({}){raw}", c_type(ty)));
    let wrapping = |sign: &str| format!("(u64){raw_a} {sign} (u64){raw_b}");
    let bits = ty.bits();
    match alu {
        Alu::Convert(from) => format!("({}){raw_a}", c_type(from)),
        Alu::Add => wrapping("+"),
        Alu::Sub => wrapping("-"),
        Alu::Mul => wrapping("*"),
        Alu::And => wrapping("&"),
        Alu::Or => wrapping("|"),
        Alu::Xor => wrapping("^"),
        Alu::Div => format!("{b} ? {a} / {b} : 0"),
        Alu::Rem => format!("{b} ? {a} % {b} : 0"),
        Alu::Shl => format!("(u32){raw_b} < {bits} ? (u64){raw_a} << (u32){raw_b} : 0"),
        Alu::Shr => {
            format!("(u32){raw_b} < {bits} ? {a} >> (u32){raw_b} : {a} >> {} >> 1", bits - 1)
        }
        Alu::Min | Alu::Max => format!("{}({a}, {b})", alu.name()),
        Alu::Compare(comparison) => format!("{a} {} {b}", comparison.sign()),
    }
}
