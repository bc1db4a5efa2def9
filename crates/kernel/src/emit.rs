//! Prints kernels as PTX that ptxas can optimise: no calls, no debug mode, no OpenCL built-ins.

use std::fmt::Write;

use crate::function::Spelling;
use crate::*;

/// Something that cannot be done, and where.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The place in the source.
    pub place: Place,
    /// What is in the way, as a noun phrase.
    pub what: String,
}

/// Contracts each multiplication into the one addition that uses it, as PTX allows, and pins the
/// rounding of the rest. Results then do not depend on what ptxas would choose to contract.
pub fn fix_rounding(kernel: &mut Kernel) {
    let (users, homes) = (kernel.users(), kernel.homes());
    for value in kernel.values().collect::<Vec<_>>().into_iter().rev() {
        let Some(FunctionKind::Unrounded(operation, width)) = kernel.function_kind(value) else {
            continue;
        };
        let mut args = kernel[value].args.clone();
        let product = args.iter().position(|&arg| {
            let alone = users[arg.index()].len() == 1 && homes[arg.index()] == homes[value.index()];
            let multiplies = FunctionKind::Unrounded(FloatOperation::Mul, width);
            operation == FloatOperation::Add
                && alone
                && kernel.function_kind(arg) == Some(multiplies)
        });
        if let Some(position) = product {
            args =
                kernel[args[position]].args.iter().copied().chain([args[1 - position]]).collect();
        }
        let stem = match operation {
            _ if product.is_some() => "fma",
            FloatOperation::Add => "add",
            FloatOperation::Sub => "sub",
            FloatOperation::Mul => "mul",
        };
        let opcode = format!("{stem}.rn.f{width}");
        let known = kernel.functions.iter().position(|function| function.opcode == opcode);
        let function = known.unwrap_or_else(|| {
            kernel.functions.push(Function::decode(&opcode));
            kernel.functions.len() - 1
        });
        (kernel.insts[value.index()].op, kernel.insts[value.index()].args) =
            (Op::Pure(FunctionId(function as u32)), args);
    }
}

/// A module with these kernels. An OpenCL `local` pointer becomes a byte offset into dynamic shared memory.
pub fn module(kernels: &[&Kernel], architecture: &str) -> Result<String, (usize, Refusal)> {
    let number: u32 = architecture.trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(0);
    let version = if number > 90 { "9.0" } else { "8.1" };
    let mut text = format!(
        ".version {version}\n.target {architecture}\n.address_size 64\n\n.extern .shared .align 16 .b8 {DYNAMIC}[];\n"
    );
    let mut declared = Vec::new();
    for (index, kernel) in kernels.iter().enumerate() {
        for region in &kernel.regions {
            if let (Origin::Symbol(symbol), Some(bytes)) = (&region.origin, region.bytes)
                && !declared.contains(&symbol)
            {
                declared.push(symbol);
                let initial = region
                    .initial
                    .iter()
                    .flat_map(|bytes| bytes.iter().map(u8::to_string))
                    .collect::<Vec<_>>();
                let initial = if initial.is_empty() {
                    String::new()
                } else {
                    format!(" = {{{}}}", initial.join(", "))
                };
                let _ = writeln!(
                    text,
                    "{} .align {} .b8 {symbol}[{bytes}]{initial};",
                    space_word(region),
                    region.alignment.max(16)
                );
            }
        }
        text += &Emitter::new(kernel).function().map_err(|refusal| (index, refusal))?;
    }
    Ok(text)
}

const DYNAMIC: &str = "__dynamic_shared";

fn space_word(region: &Region) -> &'static str {
    match (region.space, &region.origin) {
        (Space::Constant, Origin::Symbol(_)) => ".const",
        (Space::Global | Space::Constant, _) => ".global",
        (Space::Shared, _) => ".shared",
        (Space::Private, _) => ".local",
        (Space::Parameter, _) => ".param",
        (Space::Generic | Space::Image | Space::Tensor, _) => "",
    }
}

fn register_type(width: u8) -> String {
    if width == 1 { "pred".to_owned() } else { format!("b{}", width.max(16)) }
}

fn letter(sign: Sign) -> char {
    if sign == Sign::Signed { 's' } else { 'u' }
}

struct Emitter<'k> {
    kernel: &'k Kernel,
    /// Whether some access may reach two spaces, so that all addresses must be generic.
    generic: bool,
    text: String,
}

macro_rules! line {
    ($emitter:expr, $($format:tt)*) => {{
        let _ = writeln!($emitter.text, "\t{};", format_args!($($format)*));
    }};
}

impl<'k> Emitter<'k> {
    fn new(kernel: &'k Kernel) -> Emitter<'k> {
        let mixed = |value: Value| {
            let mut words = kernel.targets(value).iter().map(|&region| space_word(&kernel[region]));
            kernel[value].op.access().is_some()
                && words
                    .next()
                    .is_some_and(|first| first.is_empty() || words.any(|word| word != first))
        };
        Emitter { kernel, generic: kernel.values().any(mixed), text: String::new() }
    }

    fn function(mut self) -> Result<String, Refusal> {
        let kernel = self.kernel;
        let declare =
            |(index, parameter): (usize, &Parameter)| match (&parameter.ty.kind, parameter.bytes) {
                (Kind::Struct(_) | Kind::Array(..) | Kind::Other, _) | (_, 0 | 3 | 5..=7 | 9..) => {
                    format!(
                        ".param .align {} .b8 p{index}[{}]",
                        parameter.alignment, parameter.bytes
                    )
                }
                (_, bytes) => format!(".param .u{} p{index}", bytes * 8),
            };
        let parameters: Vec<String> = kernel.parameters.iter().enumerate().map(declare).collect();
        self.text = format!("\n.visible .entry {}({})\n", kernel.symbol, parameters.join(", "));
        self.text
            .extend(kernel.required_block.map(|[x, y, z]| format!(".reqntid {x}, {y}, {z}\n")));
        self.text.extend(kernel.most_threads.map(|most| format!(".maxntid {most}, 1, 1\n")));
        self.text += "{\n";
        let end = |region: &Region| {
            if let Origin::Stack(offset) = region.origin {
                Some(offset + region.bytes?)
            } else {
                None
            }
        };
        if let Some(bytes) = kernel.regions.iter().filter_map(end).max() {
            line!(self, ".local .align 16 .b8 frame[{}]", bytes.max(1));
        }
        line!(self, ".reg .b64 %wide;\n\t.reg .b16 %half");
        for value in kernel.values().filter(|&value| kernel[value].width > 0) {
            let incoming =
                if kernel[value].op == Op::Phi { format!(", %in{value}") } else { String::new() };
            line!(self, ".reg .{} %{value}{incoming}", register_type(kernel[value].width));
        }
        for block in kernel.block_ids() {
            let _ = writeln!(self.text, "${block}:");
            let insts = &kernel[block].insts;
            let mut grouped: Vec<Value> = Vec::new();
            for (position, &value) in insts.iter().enumerate() {
                if kernel[value].op.access().is_some() && !grouped.contains(&value) {
                    grouped = self.lanes(&insts[position..]);
                }
                // A vector is loaded at its first lane and stored at its last.
                let due = if matches!(kernel[value].op, Op::Store(_)) {
                    grouped.last()
                } else {
                    grouped.first()
                };
                let done = match kernel[value].op.access() {
                    Some(access) if due == Some(&value) => self.access(access, &grouped),
                    Some(_) => Some(()),
                    None => self.instruction(value),
                };
                done.ok_or_else(|| Refusal {
                    place: kernel[value].place,
                    what: self.describe(value),
                })?;
            }
            self.exit(block);
        }
        Ok(self.text + "}\n")
    }

    fn describe(&self, value: Value) -> String {
        match self.kernel[value].op {
            Op::Opaque(name) => self.kernel[name].to_owned(),
            Op::Pure(function) => {
                format!("`{}`", self.kernel[function].opcode.split('#').next().unwrap_or_default())
            }
            Op::Arbitrary(_, name) => format!("`{}`", &self.kernel[name]),
            Op::Print => "`printf`".to_owned(),
            Op::Address(region) => {
                format!("`{}`, whose contents are not known here", self.kernel[region].name)
            }
            _ => format!("`{}`", self.kernel.show(value)),
        }
    }

    fn exit(&mut self, block: BlockId) {
        let kernel = self.kernel;
        for next in kernel[block].exit.successors() {
            for phi in kernel.phis(next) {
                line!(
                    self,
                    "mov.{} %in{phi}, %{}",
                    register_type(kernel[phi].width),
                    kernel[phi].args[kernel.edge_index(block, next)]
                );
            }
        }
        match kernel[block].exit {
            Exit::Return => line!(self, "ret"),
            Exit::Jump(next) => line!(self, "bra ${next}"),
            Exit::Branch(condition, yes, no) => {
                line!(self, "@%{condition} bra ${yes};\n\tbra ${no}")
            }
        }
    }

    /// The lanes of the vector access that starts here, if it is still whole; else that one access.
    fn lanes(&self, rest: &[Value]) -> Vec<Value> {
        let (kernel, first) = (self.kernel, &self.kernel[rest[0]]);
        let split = |address: Value| match kernel[address].op {
            Op::Binary(Binary::Add)
                if let Some(offset) = kernel.constant(kernel[address].args[1]) =>
            {
                (kernel[address].args[0], offset)
            }
            _ => (address, 0),
        };
        let (base, start) = split(first.args[0]);
        let Some(access) = first.op.access().filter(|access| access.lane == 0) else {
            return vec![rest[0]];
        };
        let follows = |&(lane, value): &(u8, Value)| {
            let (inst, offset) =
                (&kernel[value], start.wrapping_add(u64::from(lane) * u64::from(access.bytes)));
            inst.op.access() == Some(Access { lane, ..access })
                && inst.op.writes() == first.op.writes()
                && split(inst.args[0]) == (base, offset)
        };
        let effects = rest.iter().copied().filter(|&value| !kernel[value].op.is_pure());
        let lanes: Vec<Value> =
            (0..access.lanes).zip(effects).take_while(follows).map(|lane| lane.1).collect();
        if lanes.len() == usize::from(access.lanes) { lanes } else { vec![rest[0]] }
    }

    fn access(&mut self, access: Access, lanes: &[Value]) -> Option<()> {
        let kernel = self.kernel;
        let (first, region) = (&kernel[lanes[0]], &kernel[kernel.targets(lanes[0])[0]]);

        let (space, address) = (
            if self.generic && region.space != Space::Parameter { "" } else { space_word(region) },
            first.args[0],
        );
        let (ordering, vector) = (
            // Only memory that threads share takes an order.
            if matches!(space, ".local" | ".const" | ".param") {
                String::new()
            } else if access.is_atomic() {
                format!(".{}", access.ordering)
            } else if access.strength == Strength::Volatile {
                ".volatile".to_owned()
            } else {
                String::new()
            },
            if lanes.len() > 1 { format!(".v{}", lanes.len()) } else { String::new() },
        );
        let list = |values: Vec<Value>| {
            let names: Vec<String> = values.iter().map(|value| format!("%{value}")).collect();
            if lanes.len() > 1 { format!("{{{}}}", names.join(", ")) } else { names.join(", ") }
        };
        let ty = format!("{ordering}{space}{vector}.u{}", access.bytes * 8);
        match first.op {
            _ if access.space == Space::Image => return None,
            Op::Load(_) => line!(self, "ld{ty} {}, [%{address}]", list(lanes.to_vec())),
            Op::Store(_) => line!(
                self,
                "st{ty} [%{address}], {}",
                list(lanes.iter().map(|&lane| kernel[lane].args[1]).collect())
            ),
            Op::Atomic(_, update) => line!(
                self,
                "atom{ordering}{space}.{} %{}, [%{address}], {}",
                kernel[update.function].opcode,
                lanes[0],
                list(first.args[1..].to_vec())
            ),
            _ => return None,
        }
        Some(())
    }

    fn address(&mut self, value: Value, region: &Region) -> Option<()> {
        match (&region.origin, region.bytes) {
            (Origin::Symbol(symbol), Some(_)) => line!(self, "mov.u64 %{value}, {symbol}"),
            (Origin::Symbol(_), None) if region.space == Space::Shared => {
                line!(self, "mov.u64 %{value}, {DYNAMIC}")
            }
            (Origin::Stack(offset), _) => {
                line!(self, "mov.u64 %{value}, frame;\n\tadd.u64 %{value}, %{value}, {offset}")
            }
            (Origin::Parameter(index), _) if !self.generic => {
                line!(self, "mov.u64 %{value}, p{index}")
            }
            _ => return None,
        }
        if self.generic || region.space == Space::Global {
            line!(self, "cvta{}.u64 %{value}, %{value}", space_word(region));
        }
        Some(())
    }

    /// Values of 8 bits live in 16-bit registers, with the upper half clear.
    fn instruction(&mut self, v: Value) -> Option<()> {
        let kernel = self.kernel;
        let Inst { op, width, ref args, .. } = kernel[v];
        let operands: String = args.iter().map(|arg| format!(", %{arg}")).collect();
        let (ty, from) = (register_type(width), args.first().map_or(0, |&arg| kernel[arg].width));
        match op {
            Op::Const(bits) => line!(self, "mov.{ty} %{v}, {}", bits as i64),
            Op::Undefined => line!(self, "mov.{ty} %{v}, 0"),
            Op::Parameter(index, offset) => {
                line!(self, "ld.param.u{width} %{v}, [p{index}+{offset}]");
                if kernel.parameters[index as usize].points_into == Some(Space::Shared) {
                    let convert = if self.generic { "cvta.shared" } else { "mov" };
                    line!(self, "{convert}.u64 %wide, {DYNAMIC};\n\tadd.u64 %{v}, %{v}, %wide");
                }
            }
            Op::Special(special) => match special {
                Special::Thread(axis) => line!(self, "mov.u32 %{v}, %tid.{}", AXES[axis as usize]),
                Special::BlockSize(axis) => {
                    line!(self, "mov.u32 %{v}, %ntid.{}", AXES[axis as usize])
                }
                Special::Block(axis) => line!(self, "mov.u32 %{v}, %ctaid.{}", AXES[axis as usize]),
                Special::GridSize(axis) => {
                    line!(self, "mov.u32 %{v}, %nctaid.{}", AXES[axis as usize])
                }
                Special::GlobalOffset(_) => line!(self, "mov.u32 %{v}, 0"),
                Special::Lane => line!(self, "mov.u32 %{v}, %laneid"),
                Special::Dimensions => return None,
            },
            Op::Address(region) => self.address(v, &kernel[region])?,
            Op::Phi => line!(self, "mov.{ty} %{v}, %in{v}"),
            Op::Select if width == 1 => line!(
                self,
                "mov.pred %{v}, %{};\n\t@%{} mov.pred %{v}, %{}",
                args[2],
                args[0],
                args[1]
            ),
            Op::Select => line!(self, "selp.{ty} %{v}, %{}, %{}, %{}", args[1], args[2], args[0]),
            Op::Binary(binary) => line!(self, "{} %{v}{operands}", binary_opcode(binary, width)?),
            Op::Compare(Compare::Equal) if from == 1 => {
                line!(self, "xor.pred %{v}{operands};\n\tnot.pred %{v}, %{v}")
            }
            Op::Compare(Compare::Equal) => line!(self, "setp.eq.b{} %{v}{operands}", from.max(16)),
            Op::Compare(Compare::Less(sign)) if from > 8 => {
                line!(self, "setp.lt.{}{from} %{v}{operands}", letter(sign))
            }
            Op::ZeroExtend | Op::SignExtend if from == 1 => {
                line!(
                    self,
                    "selp.{ty} %{v}, {}, 0{operands}",
                    if op == Op::ZeroExtend { 1 } else { mask(width) as i64 }
                );
            }
            Op::ZeroExtend => line!(self, "cvt.u{width}.u{from} %{v}{operands}"),
            Op::SignExtend => line!(self, "cvt.s{width}.s{from} %{v}{operands}"),
            // A generic address cannot be cut down to a shared one.
            Op::Extract(_)
                if self.generic
                    && kernel
                        .targets(v)
                        .iter()
                        .any(|&region| kernel[region].space == Space::Shared) =>
            {
                return None;
            }
            Op::Extract(low) => {
                line!(self, "cvt.u64.u{from} %wide{operands};\n\tshr.u64 %wide, %wide, {low}");
                match width {
                    1 => line!(self, "and.b64 %wide, %wide, 1;\n\tsetp.ne.b64 %{v}, %wide, 0"),
                    8 => line!(self, "cvt.u16.u64 %{v}, %wide;\n\tand.b16 %{v}, %{v}, 255"),
                    64 => line!(self, "mov.b64 %{v}, %wide"),
                    _ => line!(self, "cvt.u{width}.u64 %{v}, %wide"),
                }
            }
            Op::Concat => {
                line!(self, "{{ .reg .b64 %part;\n\tmov.b64 %wide, 0");
                for &part in args.iter().rev() {
                    let bits = kernel[part].width;
                    line!(
                        self,
                        "cvt.u64.u{bits} %part, %{part};\n\tshl.b64 %wide, %wide, {bits};\n\tor.b64 %wide, %wide, %part"
                    );
                }
                let _ = writeln!(self.text, "\tcvt.u{width}.u64 %{v}, %wide; }}");
            }
            Op::Arbitrary(Source::Register | Source::Clock | Source::Timer, name) => {
                line!(self, "mov.u{width} %{v}, {}", &kernel[name])
            }
            Op::Pure(function) => {
                let opcode = &kernel[function].opcode;
                match kernel[function].spelling {
                    Spelling::Register => line!(self, "mov.u{width} %{v}, {opcode}"),
                    Spelling::Nowhere => return None,
                    Spelling::OpenCl => self.transcendental(v, opcode, args)?,
                    Spelling::Instruction if width == 8 => {
                        line!(self, "{opcode} %half{operands};\n\tand.b16 %{v}, %half, 255")
                    }
                    Spelling::Instruction => line!(self, "{opcode} %{v}{operands}"),
                }
            }
            Op::Barrier(_, None) => line!(self, "bar.sync 0"),
            Op::Barrier(_, Some(Vote::Count)) => line!(self, "bar.red.popc.u32 %{v}, 0{operands}"),
            Op::Barrier(_, Some(vote)) => line!(
                self,
                "bar.red.{}.pred %{v}, 0{operands}",
                if vote == Vote::All { "and" } else { "or" }
            ),
            Op::WarpSync => line!(self, "bar.warp.sync %{}", args[0]),
            Op::Shuffle(_) => {
                line!(self, "shfl.sync.idx.b32 %{v}, %{}, %{}, 31, %{}", args[1], args[2], args[0])
            }
            Op::Vote(vote) => line!(
                self,
                "vote.sync.{}.{ty} %{v}, %{}, %{}",
                format!("{vote:?}").to_lowercase(),
                args[1],
                args[0]
            ),
            Op::Fence(fence) => line!(self, "{}", &kernel[fence.opcode]),
            Op::Assert(_) => line!(self, "@!%{} trap", args[0]),
            Op::Trap => line!(self, "trap"),
            Op::Assume(_) => {}
            _ => return None,
        }
        Some(())
    }

    /// OpenCL's single-precision functions, by the card's approximations.
    fn transcendental(&mut self, v: Value, name: &str, args: &[Value]) -> Option<()> {
        let x = *args.first()?;
        let scale = |factor: f32| format!("0f{:08X}", factor.to_bits());
        match name.strip_prefix("cl.")?.strip_suffix(".f32")? {
            function @ ("sin" | "cos" | "tanh") => line!(self, "{function}.approx.f32 %{v}, %{x}"),
            "exp2" => line!(self, "ex2.approx.f32 %{v}, %{x}"),
            "log2" => line!(self, "lg2.approx.f32 %{v}, %{x}"),
            "exp" => line!(
                self,
                "mul.rn.f32 %{v}, %{x}, {};\n\tex2.approx.f32 %{v}, %{v}",
                scale(std::f32::consts::LOG2_E)
            ),
            "log" => line!(
                self,
                "lg2.approx.f32 %{v}, %{x};\n\tmul.rn.f32 %{v}, %{v}, {}",
                scale(std::f32::consts::LN_2)
            ),
            "copysign" => line!(self, "copysign.f32 %{v}, %{}, %{x}", args.get(1)?),
            _ => return None,
        }
        Some(())
    }
}

fn binary_opcode(op: Binary, width: u8) -> Option<String> {
    let (name, sign) = match op {
        Binary::And | Binary::Or | Binary::Xor => {
            return Some(format!("{op:?}.{}", register_type(width)).to_lowercase());
        }
        _ if width < 16 => return None,
        Binary::Shl => return Some(format!("shl.b{width}")),
        Binary::Add => ("add", Sign::Signed),
        Binary::Sub => ("sub", Sign::Signed),
        Binary::Mul => ("mul.lo", Sign::Signed),
        Binary::MulHigh(sign) => ("mul.hi", sign),
        Binary::Div(sign) => ("div", sign),
        Binary::Rem(sign) => ("rem", sign),
        Binary::Min(sign) => ("min", sign),
        Binary::Max(sign) => ("max", sign),
        Binary::Shr(sign) => ("shr", sign),
    };
    Some(format!("{name}.{}{width}", letter(sign)))
}
