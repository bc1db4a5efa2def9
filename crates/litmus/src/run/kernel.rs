//! Writes a test's threads as CUDA, around `harness.cu`.
//!
//! No text of the test goes in: registers and labels are numbered. Each access and fence is one
//! `asm` statement on a line of its own number, by which its machine code is found again.

use super::homes::Home;
use super::launch::CONSTANT_BYTES;
use super::meetings::Arrival;
use super::plan::{Column, Plan};
use crate::flow::Point;
use crate::instruction::{Alu, Barrier, ClusterStep, Form, Instruction, Op, Operand, Type};
use crate::mbarrier::Mbarrier;
use crate::spelling::spelling;
use crate::{Item, Space, Test};

/// The file that the lines of a test's instructions claim to be in.
pub(super) const TAG_FILE: &str = "litmus-instruction";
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
    let needs = &plan.needs;
    let constants = [
        format!("#define ROLES {}", plan.roles.len()),
        format!("#define MEMBERS {}", plan.members()),
        format!("#define CLUSTER {}", plan.cluster_size()),
        format!("#define GATHERS {}", u8::from(gathers)),
        format!("#define PRODUCTS {}", needs.products.len()),
        format!("#define ASYNC_PROXY {}", u8::from(needs.async_proxy)),
        format!("#define DRAINS {}", needs.drains.len()),
        format!("#define EXITS {}", u8::from(needs.exits)),
        format!("#define CONSTANT_BYTES {}", if needs.constants { CONSTANT_BYTES } else { 0 }),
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
        &function("void drain(int thread, const Instance &it)", &|writer| writer.drain(), ""),
        &function("void collect(int thread, const Instance &it)", &|writer| writer.collect(), ""),
    ]
    .join("\n")
}

/// Writes one thread's part of each function.
pub(super) struct Writer<'a> {
    pub test: &'a Test,
    pub plan: &'a Plan,
    pub thread: usize,
    /// Whether to hide from ptxas that two accesses have one address, and to part them by a fence that
    /// never runs.
    pub guarded: bool,
}

pub(super) fn c_type(ty: Type) -> &'static str {
    match ty {
        Type::S32 => "int",
        Type::U32 => "u32",
        Type::Untyped | Type::S64 => "i64",
        Type::U64 | Type::B128 => "u64",
    }
}

pub(super) fn operand(operand: Operand) -> String {
    match operand {
        Operand::Register(register) => format!("r{register}"),
        Operand::Constant(value) => format!("(i64){:#x}ull", value as u64),
    }
}

/// The address of some byte of a location's array, as its own block names it.
pub(super) fn local_address(home: &Home, offset: u32) -> String {
    format!("it.{}({}, {}) + {offset}", home.space.name(), home.region, home.stride)
}

impl Writer<'_> {
    pub fn points(&self) -> &[Point] {
        &self.plan.flow.0[self.thread]
    }

    /// Each shared location that this thread sets up.
    fn owned(&self) -> impl Iterator<Item = (usize, &Home)> {
        let homes = self.plan.homes.iter().enumerate();
        homes.filter(|(_, home)| home.space == Space::Shared && home.owner == self.thread)
    }

    fn prepare(&self) -> Vec<String> {
        let set_up = |(location, home): (usize, &Home)| -> Vec<String> {
            if self.test.locations[location].is_mbarrier {
                let init = |state: Mbarrier| {
                    format!(
                        "asm volatile(\"mbarrier.init.shared.b64 [%0], {};\" :: \"r\"({}) : \"memory\");",
                        state.expected,
                        local_address(home, home.offset)
                    )
                };
                return Mbarrier::of(home.initial).map(init).into_iter().collect();
            }
            let store = |(offset, bytes, value)| {
                format!(
                    "*(u{} *)__cvta_shared_to_generic({}) = {};",
                    bytes * 8,
                    local_address(home, offset),
                    operand(Operand::Constant(value))
                )
            };
            home.words().into_iter().map(store).collect()
        };
        self.owned().flat_map(set_up).collect()
    }

    /// Waits, within a bound, for the last phase of each `mbarrier` that copies report to.
    fn drain(&self) -> Vec<String> {
        let wait = |(location, home): (usize, &Home)| {
            let &(_, parity) = self.plan.needs.drains.iter().find(|it| it.0 == location)?;
            Some(format!(
                "#pragma unroll 1\nfor (u32 tries = 0, over = 0; !over && tries < {}; tries++) \
                 asm volatile(\"{{.reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], {}; selp.u32 %0, 1, 0, p;}}\" \
                 : \"=r\"(over) : \"r\"({}) : \"memory\");",
                self.plan.needs.spin_bound,
                u8::from(parity),
                local_address(home, home.offset)
            ))
        };
        self.owned().filter_map(wait).collect()
    }

    fn collect(&self) -> Vec<String> {
        let finish = |(location, home): (usize, &Home)| {
            let address = local_address(home, home.offset);
            if self.test.locations[location].is_mbarrier {
                return Some(format!(
                    "asm volatile(\"mbarrier.inval.shared.b64 [%0];\" :: \"r\"({address}) : \"memory\");"
                ));
            }
            let column = self.plan.column(Column::Item(Item::Location(location)))?;
            Some(format!(
                "it.report({column}, *({} *)__cvta_shared_to_generic({address}));",
                c_type(home.ty)
            ))
        };
        self.owned().filter_map(finish).collect()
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
        let home = &self.plan.homes[location];
        let Home { region, stride, offset, .. } = home;
        match self.plan.roles.iter().find(|role| role.threads.contains(&home.owner)) {
            Some(role) if home.distributed => {
                format!("it.distributed({region}, {stride}, {}) + {offset}", role.block)
            }
            _ => local_address(home, *offset),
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
        lines.extend(self.products().map(|(at, _)| format!("u32 product{at}[8];")));
        for (at, (instruction, point)) in
            thread.code.iter().zip(self.points()).enumerate().filter(|(_, (_, p))| p.reached)
        {
            if instruction.continues && instruction.form != Form::Plain {
                continue;
            }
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
            if self.guarded
                && (instruction.op.strength().is_some() || matches!(instruction.op, Op::Order(_)))
            {
                lines.push(format!("if ({zero}) asm volatile(\"fence.sc.cta;\" ::: \"memory\");"));
            }
        }
        lines.push(format!("L{index}_{}:;", thread.code.len()));
        if let Some(column) = self.plan.column(Column::GaveUp(index)) {
            lines.push(format!(
                "END{index}: it.report({column}, spins > {});",
                self.plan.needs.spin_bound
            ));
            // The other threads must not be left waiting.
            let owed = self.plan.meetings[index].iter().enumerate();
            lines.extend(owed.map(|(n, arrival)| {
                format!(
                    "if (barriers + it.p.zeros[1] <= {n}) {}",
                    barrier(arrival, "it.p.zeros[0]")
                )
            }));
        }
        if let phases @ 1.. = self.plan.cluster_phases {
            lines.push(format!(
                "#pragma unroll 1\nfor (barriers += it.p.zeros[1]; barriers < {}; barriers++) \
                 if (barriers % 2) asm volatile(\"barrier.cluster.wait;\" ::: \"memory\"); \
                 else asm volatile(\"barrier.cluster.arrive.relaxed;\" ::: \"memory\");",
                2 * phases
            ));
        }
        lines.extend(self.finish_groups());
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

    /// Code on the line that stands for an instruction.
    pub fn tagged(&self, at: usize, code: &str) -> String {
        format!(
            "\n#line {} \"{TAG_FILE}\"\n{code}\n#line 1 \"litmus-thread\"\n",
            tag(self.thread, at)
        )
    }

    fn statement(&self, at: usize, instruction: &Instruction, point: &Point, zero: &str) -> String {
        let (ty, thread) = (c_type(instruction.ty), self.thread);
        let bare =
            |text: String| self.tagged(at, &format!("asm volatile(\"{text};\" ::: \"memory\");"));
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
                let most = self.plan.needs.spin_bound;
                let bound = match self.products().next() {
                    _ if *target > at => String::new(),
                    None => format!("if (++spins > {most}) goto END{thread}; "),
                    // The rest of its warpgroup waits for it at the next product.
                    Some(_) => format!("if (++spins <= {most}) "),
                };
                match self.points()[*target].reached {
                    true => format!(
                        "if ({tie}) asm volatile(\"exit;\"); if ({taken}) {{ {bound}goto L{thread}_{target}; }}"
                    ),
                    false => String::new(),
                }
            }
            Op::Fence(_) if instruction.form == Form::Exit => String::new(),
            Op::Fence(strength) => bare(format!("fence.{strength}")),
            Op::Order(action) if super::asynchronous::is_for_warpgroup(instruction) => {
                format!("__syncwarp();{}", bare(spelling(*action)))
            }
            Op::Order(action) => bare(spelling(*action)),
            Op::Barrier(Barrier { cluster: Some(step), .. }) => {
                let step = match step {
                    ClusterStep::Arrive { relaxed: true } => "arrive.relaxed",
                    ClusterStep::Arrive { relaxed: false } => "arrive.release",
                    ClusterStep::Wait => "wait.acquire",
                };
                bare(format!("barrier.cluster.{step}")) + "barriers++;"
            }
            Op::Barrier(_) => {
                let arrival =
                    self.plan.meetings[thread].iter().find(|arrival| arrival.instruction == at);
                self.tagged(at, &arrival.map(|arrival| barrier(arrival, "0")).unwrap_or_default())
                    + "barriers++;"
            }
            Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::Wait { .. } => {
                self.access(at, zero)
            }
        }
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
        Alu::Pack => format!("(u32){raw_a} | (u64){raw_b} << 32"),
        Alu::Compare(comparison) => format!("{a} {} {b}", comparison.sign()),
    }
}
