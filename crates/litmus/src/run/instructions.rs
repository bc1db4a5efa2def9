//! The `asm` statement for each instruction that touches memory.

use memory_model::{Action, Mechanism, Order, Proxy, Queue, Scope, Strength};

use super::homes::{Home, MATRIX_ROW_BYTES};
use super::kernel::{Writer, c_type, local_address, operand};
use super::plan::is_noncoherent;
use crate::Space;
use crate::instruction::{Alu, Barrier, ClusterStep, Form, Instruction, Op, Operand, Type, Update};
use crate::mbarrier::{Change, Mbarrier};
use crate::spelling::spelling;
use crate::test::address_of;

/// An `asm` statement. Its operands are numbered from the first output on, and each has 32 or 64 bits.
#[derive(Default)]
struct Assembly {
    template: String,
    outputs: Vec<u32>,
    inputs: Vec<(u32, String)>,
    /// What is done with the outputs, which are `o0`, `o1` and so on.
    after: String,
}

/// The memory that an instruction names.
struct Target {
    home: Home,
    /// The state space of the address.
    space: &'static str,
    address: (u32, String),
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
        Op::Barrier(Barrier { cluster: Some(ClusterStep::Arrive { relaxed: false }), .. }) => {
            Strength { order: Order::Release, scope: Scope::Cluster }
        }
        _ => strength,
    }
}

/// An update's qualifiers, as in `add.u32`.
fn operation(update: Update, ty: Type, bits: u32) -> String {
    let (name, kind) = match update {
        Update::Alu(Alu::Add | Alu::Sub) => ("add", "u"),
        Update::Alu(alu @ (Alu::Min | Alu::Max)) => {
            (alu.name(), if ty.is_signed() { "s" } else { "u" })
        }
        Update::Alu(alu) => (alu.name(), "b"),
        Update::Increment => ("inc", "u"),
        Update::Decrement => ("dec", "u"),
        Update::Exchange => ("exch", "b"),
        Update::CompareAndSwap | Update::Mbarrier(_) => ("cas", "b"),
    };
    format!("{name}.{kind}{bits}")
}

/// `{%1, %2}`, or `%1` alone.
fn operands(numbers: std::ops::Range<usize>) -> String {
    let list: Vec<_> = numbers.map(|number| format!("%{number}")).collect();
    if list.len() == 1 { list.concat() } else { format!("{{{}}}", list.join(", ")) }
}

impl Writer<'_> {
    fn code(&self) -> &[Instruction] {
        &self.test.threads[self.thread].code
    }

    /// The statement that starts at `at`.
    pub(super) fn access(&self, at: usize, zero: &str) -> String {
        let (instruction, target) = (&self.code()[at], self.target(at, zero));
        let access = instruction.op.access().expect("it touches memory");
        let Assembly { template, outputs, inputs, after } = match instruction.form {
            Form::Copy(bytes) => self.copy(at, bytes, zero),
            Form::RemoteStore => self.remote_store(at, zero),
            Form::CopyArrival => {
                let counts = if access.mechanism.is_some() { ".noinc" } else { "" };
                let template = format!("cp.async.mbarrier.arrive{counts}.shared.b64 [%0];");
                Assembly { template, inputs: vec![target.address], ..Assembly::default() }
            }
            _ if access.mechanism.is_some() => return self.product(at, &target),
            _ if access.is_mbarrier => mbarrier(&instruction.op, target),
            _ if access.proxy != Proxy::Generic && !is_noncoherent(self.test, instruction) => {
                through_proxy(instruction, target)
            }
            _ => self.ordinary(at, target),
        };
        // The operands are worked out first, so that the instruction's line has nothing else.
        let constraint = |bits: u32| if bits == 64 { "l" } else { "r" };
        let (mut before, mut lists) = (String::new(), [Vec::new(), Vec::new()]);
        for (index, &bits) in outputs.iter().enumerate() {
            before += &format!("u{bits} o{index}; ");
            lists[0].push(format!("\"={}\"(o{index})", constraint(bits)));
        }
        for (index, (bits, value)) in inputs.iter().enumerate() {
            before += &format!("const u{bits} i{index} = {value}; ");
            lists[1].push(format!("\"{}\"(i{index})", constraint(*bits)));
        }
        let [outputs, inputs] = lists.map(|list| list.join(", "));
        before
            + &self.tagged(
                at,
                &format!("asm volatile(\"{template}\" : {outputs} : {inputs} : \"memory\");"),
            )
            + &after
    }

    fn target(&self, at: usize, zero: &str) -> Target {
        let (point, access) =
            (&self.points()[at], self.code()[at].op.access().expect("it touches memory"));
        let locations: Vec<_> = point
            .symbols
            .iter()
            .map(|symbol| (symbol, self.test.symbols[symbol].location))
            .collect();
        let home = self.plan.homes[locations[0].1];
        let is_at_home = |&(_, location): &(usize, usize)| {
            self.test.locations[location].block == Some(self.test.threads[self.thread].place)
        };
        let is_local = !home.distributed
            || locations.iter().all(is_at_home) && (access.own_block || access.is_mbarrier);
        let base = |location: usize| match &self.plan.homes[location] {
            home if home.distributed && is_local => {
                format!("({})", local_address(home, home.offset))
            }
            _ => format!("a{location}"),
        };
        let pointer = operand(access.address);
        let choose = |rest, &(symbol, location): &(usize, usize)| {
            format!("({pointer} == {} ? {} : {rest})", address_of(symbol), base(location))
        };
        let mut address = locations[1..].iter().fold(base(locations[0].1), choose);
        if !point.depends_on.is_empty() && matches!(access.address, Operand::Register(_)) {
            address += &format!(" + ((u32){pointer} & {zero})");
        }
        if self.guarded {
            address += &format!(" + {zero}");
        }
        let (space, bits) = match home.space {
            Space::Global => ("global", 64),
            Space::Shared => (if is_local { "shared" } else { "shared::cluster" }, 32),
        };
        Target { home, space, address: (bits, address) }
    }

    /// A load, a store or an atomic operation, perhaps of a vector or of 128 bits.
    fn ordinary(&self, at: usize, Target { home, space, address }: Target) -> Assembly {
        let (instruction, bits) = (&self.code()[at], home.ty.bits());
        let access = instruction.op.access().expect("it touches memory");
        let elements = match instruction.form {
            Form::Vector => self.test.threads[self.thread].statement(at),
            _ => std::slice::from_ref(instruction),
        };
        let mut qualifiers = match access.cache_operator.filter(|_| home.space == Space::Global) {
            Some(operator) => format!("global.{operator}"),
            None if access.proxy == Proxy::Texture => "global.nc".to_owned(),
            None => format!("{}.{space}", on_card(&instruction.op)),
        };
        qualifiers.extend((elements.len() > 1).then(|| format!(".v{}", elements.len())));
        let ty = if instruction.ty == Type::Untyped { home.ty } else { instruction.ty };
        let (opcode, suffix, values): (_, _, Vec<String>) = match instruction.op {
            Op::Atomic { to, update, operands, .. } => {
                let [a, b] = operands.map(operand);
                let values = match update {
                    Update::CompareAndSwap => vec![a, b],
                    Update::Alu(Alu::Sub) => vec![format!("0 - (u64){a}")],
                    _ => vec![a],
                };
                let returns =
                    to.is_some() || matches!(update, Update::Exchange | Update::CompareAndSwap);
                (if returns { "atom" } else { "red" }, operation(update, ty, bits), values)
            }
            Op::Store { .. } => {
                let value = |it: &Instruction| {
                    if let Op::Store { value, .. } = it.op { Some(operand(value)) } else { None }
                };
                ("st", format!("b{bits}"), elements.iter().filter_map(value).collect())
            }
            _ => ("ld", format!("b{bits}"), Vec::new()),
        };
        let results = if matches!(opcode, "ld" | "atom") { elements.len() } else { 0 };
        let mnemonic = format!("{opcode}.{qualifiers}.{suffix}");
        if home.ty == Type::B128 {
            return wide(&mnemonic, instruction.op.result(), results, address, &values);
        }
        let (first, end) = (results + 1, results + 1 + values.len());
        let given = match opcode {
            "st" => vec![operands(first..end)],
            _ => (first..end).map(|number| format!("%{number}")).collect(),
        };
        let list: Vec<_> = (results > 0)
            .then(|| operands(0..results))
            .into_iter()
            .chain([format!("[%{results}]")])
            .chain(given)
            .collect();
        let keep = |(index, it): (usize, &Instruction)| {
            Some(format!("loaded |= r{} = ({})o{index};", it.op.result()?, c_type(ty)))
        };
        Assembly {
            template: format!("{mnemonic} {};", list.join(", ")),
            outputs: vec![bits; results],
            inputs: [address]
                .into_iter()
                .chain(values.into_iter().map(|value| (bits, value)))
                .collect(),
            after: elements.iter().enumerate().filter_map(keep).collect(),
        }
    }

    fn copy(&self, at: usize, bytes: u32, zero: &str) -> Assembly {
        let statement = self.test.threads[self.thread].statement(at);
        let [from, to] = [at, at + 1].map(|at| self.target(at, zero));
        let source = if from.home.space == Space::Global { "global" } else { "shared::cta" };
        let (name, tail) = match statement[1].op {
            Op::Atomic { update, .. } => {
                let ty =
                    if statement[1].ty == Type::Untyped { to.home.ty } else { statement[1].ty };
                ("cp.reduce.async.bulk", format!(".{}", operation(update, ty, to.home.ty.bits())))
            }
            _ => ("cp.async.bulk", String::new()),
        };
        let mut inputs = vec![to.address, from.address];
        let template = match statement[0]
            .op
            .access()
            .map(|access| (access.mechanism, access.cache_operator))
        {
            Some((_, Some(operator))) => {
                format!("cp.async.{operator}.shared.global [%0], [%1], {bytes};")
            }
            Some((Some(Mechanism::Bytes), _)) => {
                inputs.push(self.target(at + statement.len() - 1, zero).address);
                format!(
                    "{name}.shared::cluster.{source}.mbarrier::complete_tx::bytes{tail} [%0], [%1], {bytes}, [%2];"
                )
            }
            _ => format!("{name}.global.{source}.bulk_group{tail} [%0], [%1], {bytes};"),
        };
        Assembly { template, inputs, ..Assembly::default() }
    }

    fn remote_store(&self, at: usize, zero: &str) -> Assembly {
        let (instruction, bits) = (&self.code()[at], self.code()[at].ty.bits());
        let (opcode, suffix, value) = match instruction.op {
            Op::Atomic { update, operands, .. } => {
                ("red.async.relaxed.cluster", operation(update, instruction.ty, bits), operands[0])
            }
            Op::Store { value, .. } => ("st.async.weak", format!("b{bits}"), value),
            _ => unreachable!("a remote store writes"),
        };
        let [word, mbarrier] = [at, at + 1].map(|at| self.target(at, zero).address);
        Assembly {
            template: format!(
                "{opcode}.shared::cluster.mbarrier::complete_tx::bytes.{suffix} [%0], %1, [%2];"
            ),
            inputs: vec![word, (bits, operand(value)), mbarrier],
            ..Assembly::default()
        }
    }

    /// See `harness.cu` for the operands.
    fn product(&self, at: usize, target: &Target) -> String {
        let accumulators: Vec<_> =
            (0..8).map(|index| format!("\"=r\"(product{at}[{index}])")).collect();
        let product = format!(
            "asm volatile(\"{{.reg .pred p; setp.ne.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n16k32.s32.u8.u8 {}, %8, %9, p;}}\" \
             : {} : \"l\"(a), \"l\"(b) : \"memory\");",
            operands(0..8),
            accumulators.join(", ")
        );
        format!(
            "const u64 a = descriptor({} - it.shared_word % 128 * {MATRIX_ROW_BYTES}), b = descriptor(__cvta_generic_to_shared(selector));{}",
            target.address.1,
            self.tagged(at, &product)
        )
    }

    /// Each product's instruction, and its register.
    pub(super) fn products(&self) -> impl Iterator<Item = (usize, usize)> {
        let products = self
            .code()
            .iter()
            .enumerate()
            .filter(|(_, it)| it.op.mechanism() == Some(Mechanism::Group(Queue::Matrix)));
        products.filter_map(|(at, it)| Some((at, it.op.result()?)))
    }

    /// Waits for what the thread has left under way, unless its block is to end on that.
    pub(super) fn finish_groups(&self) -> Vec<String> {
        let is_used = |queue: &Queue| {
            self.code().iter().any(|it| it.op.mechanism() == Some(Mechanism::Group(*queue)))
        };
        let finish = |queue: Queue| {
            let [commit, wait] =
                [Action::Commit(queue), Action::Wait { queue, pending: 0, reads_only: false }]
                    .map(spelling);
            let together = if queue == Queue::Matrix { "__syncwarp(); " } else { "" };
            format!("{together}asm volatile(\"{commit}; {wait};\" ::: \"memory\");")
        };
        let exits = self.code().iter().any(|it| it.form == Form::Exit);
        let result = |(at, to): (usize, usize)| {
            let ty =
                Some(self.code()[at].ty).filter(|&ty| ty != Type::Untyped).unwrap_or(Type::S32);
            format!("loaded |= r{to} = ({})own_word(product{at});", c_type(ty))
        };
        Queue::ALL
            .into_iter()
            .filter(|queue| !exits && is_used(queue))
            .map(finish)
            .chain(self.products().map(result))
            .collect()
    }
}

/// An access of 128 bits. A register holds the low 32 bits of each half.
fn wide(
    mnemonic: &str,
    to: Option<usize>,
    results: usize,
    address: (u32, String),
    values: &[String],
) -> Assembly {
    let (mut template, mut list) =
        ("{.reg .b128 old, v0, v1; ".to_owned(), format!("[%{}]", 2 * results));
    let mut inputs = vec![address];
    for (index, value) in values.iter().enumerate() {
        let first = 2 * results + inputs.len();
        template += &format!("mov.b128 v{index}, {}; ", operands(first..first + 2));
        list += &format!(", v{index}");
        inputs.extend([(64, format!("(u32){value}")), (64, format!("(u64){value} >> 32"))]);
    }
    template += &match results {
        0 => format!("{mnemonic} {list};}}"),
        _ => format!("{mnemonic} old, {list}; mov.b128 {{%0, %1}}, old;}}"),
    };
    let after = to.map(|to| format!("loaded |= r{to} = (u32)o0 | o1 << 32;")).unwrap_or_default();
    Assembly { template, outputs: vec![64; 2 * results], inputs, after }
}

fn mbarrier(op: &Op, Target { space, address, .. }: Target) -> Assembly {
    let (strength, mut assembly) =
        (on_card(op), Assembly { inputs: vec![address], ..Assembly::default() });
    assembly.template = match *op {
        Op::Store { value: Operand::Constant(state), .. } => match Mbarrier::of(state) {
            Some(state) => format!("mbarrier.init.shared.b64 [%0], {};", state.expected),
            None => "mbarrier.inval.shared.b64 [%0];".to_owned(),
        },
        // `try_wait` may suspend its thread for a time that no manual bounds, and orders no more than this.
        Op::Wait { to, phase, by_parity, .. } => {
            (assembly.outputs, assembly.after) = (vec![32], format!("loaded |= r{to} = o0;"));
            assembly.inputs.push((if by_parity { 32 } else { 64 }, operand(phase)));
            let parity = if by_parity { ".parity" } else { "" };
            format!(
                "{{.reg .pred p; mbarrier.test_wait{parity}.{strength}.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}}"
            )
        }
        Op::Atomic {
            to, update: Update::Mbarrier(change), operands: [arrivals, bytes], ..
        } => {
            let arrives = matches!(change, Change::Arrive | Change::Drop);
            let counts_bytes = !arrives || bytes != Operand::Constant(0);
            assembly.inputs.push((32, operand(if counts_bytes { bytes } else { arrivals })));
            let name = ["arrive", "arrive_drop", "expect_tx", "complete_tx"][change as usize];
            let list = match to {
                Some(to) => {
                    (assembly.outputs, assembly.after) = (vec![64], format!("r{to} = o0;"));
                    "%0, [%1], %2"
                }
                None if arrives => "_, [%0], %1",
                None => "[%0], %1",
            };
            format!(
                "mbarrier.{name}{}.{strength}.{space}.b64 {list};",
                if arrives && counts_bytes { ".expect_tx" } else { "" }
            )
        }
        _ => unreachable!("no other instruction names an mbarrier"),
    };
    assembly
}

/// A surface, texture or constant access, by the place that its word has in the global memory.
fn through_proxy(
    instruction: &Instruction,
    Target { home, address: (_, address), .. }: Target,
) -> Assembly {
    let ty = if instruction.ty == Type::Untyped { home.ty } else { instruction.ty };
    let image = |handle: &str| {
        let [x, y] = ["x", "y"].map(|axis| (32, format!("surface_{axis}(it.p, {address})")));
        vec![(64, format!("it.p.{handle}")), x, y]
    };
    let writing = |value| [image("surface"), vec![(32, operand(value))]].concat();
    // ptxas gives these instructions no line, but that of the one before. So each works out its own `x`.
    let on_surface = |x: u32, text: &str| format!("{{.reg .b32 x; shl.b32 x, %{x}, 2; {text};}}");
    let on_texture = |axes: u32, coordinates: &str| {
        format!(
            "{{.reg .b32 x, g, b, a; and.b32 x, %2, 0x7fffffff; \
             tex.{axes}d.v4.u32.s32 {{%0, g, b, a}}, [%1, {{{coordinates}}}];}}"
        )
    };
    let proxy = instruction.op.access().map(|access| access.proxy);
    let (template, inputs) = match (&instruction.op, proxy) {
        (Op::Store { value, .. }, _) => {
            (on_surface(1, "sust.b.2d.b32.trap [%0, {x, %2}], {%3}"), writing(*value))
        }
        (Op::Atomic { update, operands, .. }, _) => {
            let operation = operation(*update, ty, 32).replace('.', ".2d.");
            (
                on_surface(1, &format!("sured.b.{operation}.trap [%0, {{x, %2}}], %3")),
                writing(operands[0]),
            )
        }
        (_, Some(Proxy::Surface)) => {
            (on_surface(2, "suld.b.2d.b32.trap {%0}, [%1, {x, %3}]"), image("surface"))
        }
        (_, Some(Proxy::Constant)) => (
            "ld.const.b32 %0, [%1];".to_owned(),
            vec![(64, format!("__cvta_generic_to_constant(bank) + 4 * texel(it.p, {address})"))],
        ),
        _ if home.in_surface => (on_texture(2, "x, %3"), image("surface_texture")),
        _ => (
            on_texture(1, "x"),
            vec![(64, "it.p.texture".to_owned()), (32, format!("texel(it.p, {address})"))],
        ),
    };
    let result = instruction.op.result();
    let after =
        result.map(|to| format!("loaded |= r{to} = ({})o0;", c_type(ty))).unwrap_or_default();
    Assembly { template, outputs: result.map(|_| 32).into_iter().collect(), inputs, after }
}
