//! One thread's instructions. All dialects share this reader.

use memory_model::{Action, Order, Proxy, Scope, Strength};
use report::{Diagnostic, Span};

use super::cursor::{Cursor, Kind, Parsed, Token};
use super::names::looks_like_register;
use super::qualifiers::{CACHE_POLICY, Qualifiers};
use crate::instruction::{
    Alu, Barrier, Comparison, Form, Guard, Instruction, MemoryAccess, Op, Operand, Type, Update,
};
use crate::test::{Register, address_of};
use crate::{Dialect, Space, Test};

pub(super) const FIXED_BASE: &str =
    "an offset or a vector needs a location, or a register that always holds its address";
const NO_SUCH_INSTRUCTION: &str = "is not an instruction that tests may use";
/// The most instructions or labels that a thread may have, and the most instructions in all.
const MAX_INSTRUCTIONS: usize = 4096;
const MAX_TOTAL: usize = 16_384;
pub(super) const ZERO: Operand = Operand::Constant(0);

/// The instructions that one statement becomes.
pub(super) struct Statement {
    form: Form,
    parts: Vec<(Op, Type, Option<Guard>)>,
}

impl Statement {
    /// An `mbarrier` has 64 bits, whatever the type of the rest.
    pub fn of(form: Form, ty: Type, ops: impl IntoIterator<Item = Op>) -> Statement {
        let part = |op: Op| {
            let is_mbarrier = op.access().is_some_and(|access| access.is_mbarrier);
            (op, if is_mbarrier { Type::U64 } else { ty }, None)
        };
        Statement { form, parts: ops.into_iter().map(part).collect() }
    }
}

/// A thread's labels, and the branches that wait for them.
#[derive(Default)]
pub(super) struct Labels<'a> {
    placed: Vec<(&'a str, usize)>,
    wanted: Vec<(Token<'a>, usize)>,
}

pub(super) struct CodeReader<'a, 'b> {
    pub cursor: &'b mut Cursor<'a>,
    pub test: &'b mut Test,
    pub labels: &'b mut Labels<'a>,
    pub thread: usize,
    /// Whether a register must have been declared.
    pub declared_only: bool,
}

impl Labels<'_> {
    pub fn resolve(&self, cursor: &Cursor, code: &mut [Instruction]) -> Parsed<()> {
        for (name, at) in &self.wanted {
            let Some(&(_, place)) = self.placed.iter().find(|label| label.0 == name.text) else {
                return Err(
                    cursor.error(&name.span, format!("this thread has no label `{}`", name.text))
                );
            };
            if let Op::Branch { target, .. } = &mut code[*at].op {
                *target = place;
            }
        }
        Ok(())
    }
}

impl<'a> CodeReader<'a, '_> {
    /// Reads any labels, then at most one instruction.
    pub fn statement(&mut self) -> Parsed<()> {
        while self.cursor.peek().kind == Kind::Word && self.cursor.look(1).text == ":" {
            let name = self.cursor.take();
            self.cursor.take();
            if self.labels.placed.iter().any(|label| label.0 == name.text) {
                return Err(self.cursor.error(&name.span, "this label appears twice"));
            }
            self.check_size(&name.span)?;
            self.labels.placed.push((name.text, self.test.threads[self.thread].code.len()));
        }
        if ["|", "||", ";", "}"].contains(&self.cursor.peek().text) {
            return Ok(());
        }
        let start = self.cursor.peek().span.start;
        let guard = self.cursor.eat("@").then(|| self.guard()).transpose()?;
        let mnemonic = self.cursor.word("an instruction")?;
        let (opcode, mut qualifiers) = Qualifiers::split(mnemonic.text);
        let statement = match self.ordering(mnemonic.text)? {
            Some(ordering) => ordering,
            None => self.qualified(&mnemonic, opcode, &mut qualifiers, guard)?,
        };
        let span = start..self.cursor.at;
        self.check_size(&span)?;
        let code = &mut self.test.threads[self.thread].code;
        code.extend(statement.parts.into_iter().enumerate().map(|(index, (op, ty, own_guard))| {
            Instruction {
                guard: own_guard.or(guard).filter(|_| !matches!(op, Op::Branch { .. })),
                op,
                ty,
                span: span.clone(),
                mnemonic: mnemonic.span.clone(),
                form: statement.form,
                continues: index > 0,
            }
        }));
        Ok(())
    }

    /// Reads an instruction, and names any part of it that the model lacks.
    fn qualified(
        &mut self,
        mnemonic: &Token,
        opcode: &str,
        qualifiers: &mut Qualifiers,
        guard: Option<Guard>,
    ) -> Parsed<Statement> {
        let source = self.cursor.source;
        let lacking = |word: &str| {
            let error = source
                .error(mnemonic.span.clone(), format!("`{opcode}` cannot take `.{word}` here"));
            error.note(format!(
                "the model has no `{}`: docs/litmus-formats.md lists what it has",
                mnemonic.text
            ))
        };
        match self.operation(mnemonic, opcode, qualifiers, guard) {
            Ok(statement) => qualifiers.leftover().map_or(Ok(statement), |word| Err(lacking(word))),
            Err(error) if error.message().ends_with(NO_SUCH_INSTRUCTION) => Err(error),
            Err(error) => Err(qualifiers.foreign().map_or(error, lacking)),
        }
    }

    fn check_size(&self, span: &Span) -> Parsed<()> {
        let own = self.test.threads[self.thread].code.len().max(self.labels.placed.len());
        let total: usize = self.test.threads.iter().map(|thread| thread.code.len()).sum();
        if own < MAX_INSTRUCTIONS && total < MAX_TOTAL {
            return Ok(());
        }
        let message = format!(
            "a test may have at most {MAX_TOTAL} instructions, and {MAX_INSTRUCTIONS} in a thread"
        );
        Err(self.cursor.error(span, message))
    }

    fn operation(
        &mut self,
        mnemonic: &Token,
        opcode: &str,
        qualifiers: &mut Qualifiers,
        mut guard: Option<Guard>,
    ) -> Parsed<Statement> {
        let source = self.cursor.source;
        let fault = |message: String| source.error(mnemonic.span.clone(), message);
        let bare = qualifiers.is_empty();
        let ty = qualifiers.ty();
        let op = match opcode {
            "ld" if bare && self.sees_move() => self.unary(Alu::Convert(ty), ZERO)?,
            "st" | "red" if qualifiers.flag("async") => {
                return self.remote_store(opcode, ty, qualifiers, &fault);
            }
            "ld" | "ldu" | "suld" | "tld" | "cold" | "ldc" => {
                let results = self.elements(qualifiers, Self::register)?;
                let orders = [Order::Weak, Order::Relaxed, Order::Acquire];
                let access =
                    self.access(opcode.trim_end_matches('u'), qualifiers, &orders, &fault)?;
                self.cache_policy(qualifiers)?;
                return self.vector(
                    ty,
                    access,
                    results,
                    |to, access| Op::Load { to, access },
                    &fault,
                );
            }
            "st" | "sust" => {
                let orders = [Order::Weak, Order::Relaxed, Order::Release];
                let access = self.access(opcode, qualifiers, &orders, &fault)?;
                let values = self.elements(qualifiers, Self::value)?;
                self.cache_policy(qualifiers)?;
                return self.vector(
                    ty,
                    access,
                    values,
                    |value, access| Op::Store { access, value },
                    &fault,
                );
            }
            "atom" | "suatom" | "red" | "sured" => self.atomic(opcode, qualifiers, &fault)?,
            "fence" | "membar" => fence(opcode, qualifiers).map_err(fault)?,
            "barrier" if qualifiers.flag("cluster") => self.cluster_barrier(qualifiers, &fault)?,
            "bar" | "barrier" => self.barrier(qualifiers, &fault)?,
            "mbarrier" => return self.mbarrier(qualifiers, &fault),
            "cp" => return self.copy(ty, qualifiers, &fault),
            "wgmma" => self.product(qualifiers, &fault)?,
            "exit" => return Ok(Statement::of(Form::Exit, ty, [Op::NOTHING])),
            "createpolicy" => {
                // A policy only advises a cache, so any value will do for it.
                let to = self.register()?;
                while qualifiers.take(|_| Some(())).is_some() {}
                while self.sees_operand() {
                    self.cursor.take();
                }
                Op::Compute { to, alu: Alu::Convert(ty), operands: [ZERO; 2] }
            }
            "mov" if self.cursor.sees("{") || self.cursor.look(2).text == "{" => {
                return self.halves(ty, &fault);
            }
            "mov" => self.unary(Alu::Convert(ty), ZERO)?,
            "cvta" => {
                // A location has one address, whatever space it is seen through.
                let _ = (qualifiers.flag("to"), qualifiers.space());
                self.unary(Alu::Convert(ty), ZERO)?
            }
            "cvt" => self.unary(Alu::Convert(qualifiers.ty()), ZERO)?,
            "neg" => self.unary(Alu::Mul, Operand::Constant(-1))?,
            "not" if mnemonic.text.ends_with(".pred") => {
                self.unary(Alu::Xor, Operand::Constant(1))?
            }
            "not" => self.unary(Alu::Xor, Operand::Constant(-1))?,
            "setp" => {
                let comparison = qualifiers.take(Comparison::from_name);
                let missing =
                    || fault("`setp` needs `.eq`, `.ne`, `.lt`, `.le`, `.gt` or `.ge`".into());
                self.binary(Alu::Compare(comparison.ok_or_else(missing)?))?
            }
            "selp" if guard.is_none() => {
                let (to, choices) = (self.register()?, [self.value()?, self.value()?]);
                let register = self.register()?;
                let arm = |negated: bool| {
                    let operands = [choices[negated as usize], ZERO];
                    let op = Op::Compute { to, alu: Alu::Convert(ty), operands };
                    (op, ty, Some(Guard { register, negated }))
                };
                return Ok(Statement { form: Form::Plain, parts: vec![arm(false), arm(true)] });
            }
            "bra" | "goto" => {
                qualifiers.flag("uni");
                match guard.take() {
                    None => self.branch(Comparison::Equal, [ZERO; 2])?,
                    Some(Guard { register, negated }) => {
                        let comparison =
                            if negated { Comparison::Equal } else { Comparison::NotEqual };
                        self.branch(comparison, [Operand::Register(register), ZERO])?
                    }
                }
            }
            _ => match (
                Alu::from_name(opcode),
                opcode.strip_prefix('b').and_then(Comparison::from_name),
            ) {
                (Some(alu), _) => {
                    let _ = alu == Alu::Mul && qualifiers.flag("lo");
                    self.binary(alu)?
                }
                (_, Some(comparison)) => {
                    let operands = [self.value()?, self.value()?];
                    self.branch(comparison, operands)?
                }
                _ => {
                    return Err(fault(format!("`{opcode}` {NO_SUCH_INSTRUCTION}")));
                }
            },
        };
        if guard.is_some() && matches!(op, Op::Branch { .. } | Op::Barrier(_)) {
            return Err(fault(format!("`{opcode}` cannot have a guard")).help("branch around it"));
        }
        Ok(Statement::of(Form::Plain, ty, [op]))
    }

    /// One operand; or after `.v2` or `.v4`, that many in braces.
    fn elements<T>(
        &mut self,
        qualifiers: &mut Qualifiers,
        read: fn(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        match qualifiers.one_of(&["v2", "v4"]) {
            None => Ok(vec![read(self)?]),
            Some(vector) => self.in_braces(if vector == "v2" { 2 } else { 4 }, read),
        }
    }

    fn in_braces<T>(&mut self, count: usize, read: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.cursor.expect("{")?;
        let elements = (0..count).map(|_| read(self)).collect::<Parsed<_>>()?;
        self.cursor.expect("}")?;
        self.cursor.eat(",");
        Ok(elements)
    }

    /// An access for each element, to the words from an address on.
    fn vector<T>(
        &mut self,
        ty: Type,
        access: MemoryAccess,
        elements: Vec<T>,
        op: fn(T, MemoryAccess) -> Op,
        fault: Fault,
    ) -> Parsed<Statement> {
        let (count, bytes) = (elements.len() as i64, i64::from(ty.bits() / 8));
        if count > 1 && (ty == Type::Untyped || count * bytes > 16) {
            return Err(fault("a vector needs a type, and has at most 16 bytes".into()));
        }
        let mut ops = Vec::new();
        for (index, element) in (0..).zip(elements) {
            let address =
                self.offset(access.address, index * bytes, self.cursor.at - 1..self.cursor.at)?;
            ops.push(op(element, MemoryAccess { address, ..access.clone() }));
        }
        Ok(Statement::of(if count > 1 { Form::Vector } else { Form::Plain }, ty, ops))
    }

    /// A `mov` that joins two halves, or parts them.
    fn halves(&mut self, ty: Type, fault: Fault) -> Parsed<Statement> {
        if !matches!(ty, Type::U64 | Type::B128) {
            return Err(fault("only `mov.b64` and `mov.b128` take two halves".into()));
        } else if !self.cursor.sees("{") {
            let (to, halves) = (self.register()?, self.in_braces(2, Self::value)?);
            return Ok(Statement::of(
                Form::Plain,
                ty,
                [Op::Compute { to, alu: Alu::Pack, operands: [halves[0], halves[1]] }],
            ));
        }
        let (halves, whole) = (self.in_braces(2, Self::register)?, self.value()?);
        let half =
            |(to, (alu, by))| Op::Compute { to, alu, operands: [whole, Operand::Constant(by)] };
        let ops = halves.into_iter().zip([(Alu::And, 0xffff_ffff), (Alu::Shr, 32)]).map(half);
        Ok(Statement::of(Form::Plain, Type::U64, ops))
    }

    pub(super) fn sees_operand(&self) -> bool {
        !["|", "||", ";", "}", ""].contains(&self.cursor.peek().text)
    }

    /// Passes over the hints for caches, and the operand that one of them has.
    pub(super) fn cache_policy(&mut self, qualifiers: &mut Qualifiers) -> Parsed<()> {
        qualifiers.skip_hints();
        qualifiers.flag(CACHE_POLICY).then(|| self.value()).transpose().map(drop)
    }

    /// A register that the test cannot name.
    pub(super) fn hidden_register(&mut self) -> usize {
        let registers = &mut self.test.threads[self.thread].registers;
        registers.push(Register::default());
        registers.len() - 1
    }

    /// Dat3M spells a move as a bare `ld` of a number or a register.
    fn sees_move(&self) -> bool {
        let operand = self.cursor.look(2);
        self.test.dialect == Dialect::Dat3m
            && operand.text != "["
            && (operand.kind != Kind::Word || self.is_register(operand.text))
    }

    fn unary(&mut self, alu: Alu, second: Operand) -> Parsed<Op> {
        Ok(Op::Compute { to: self.register()?, alu, operands: [self.value()?, second] })
    }

    fn binary(&mut self, alu: Alu) -> Parsed<Op> {
        Ok(Op::Compute { to: self.register()?, alu, operands: [self.value()?, self.value()?] })
    }

    fn branch(&mut self, comparison: Comparison, operands: [Operand; 2]) -> Parsed<Op> {
        let label = self.cursor.word("a label")?;
        self.labels.wanted.push((label, self.test.threads[self.thread].code.len()));
        Ok(Op::Branch { comparison, operands, target: 0 })
    }

    fn atomic(&mut self, opcode: &str, qualifiers: &mut Qualifiers, fault: Fault) -> Parsed<Op> {
        let missing = || fault(format!("`{opcode}` needs an operation, such as `.add` or `.exch`"));
        let update = qualifiers.take(Update::from_name).ok_or_else(missing)?;
        let to = opcode.ends_with("atom").then(|| self.register()).transpose()?;
        let orders = [Order::Relaxed, Order::Acquire, Order::Release, Order::AcqRel];
        let access = self.access(opcode, qualifiers, &orders, fault)?;
        let first = self.value()?;
        let second = if update == Update::CompareAndSwap { self.value()? } else { ZERO };
        self.cache_policy(qualifiers)?;
        Ok(Op::Atomic { to, access, update, operands: [first, second] })
    }

    fn barrier(&mut self, qualifiers: &mut Qualifiers, fault: Fault) -> Parsed<Op> {
        qualifiers.flag("cta");
        qualifiers.flag("aligned");
        let missing = || fault("a barrier is `bar.cta.sync` or `bar.cta.arrive`".into());
        let waits = qualifiers.one_of(&["sync", "arrive"]).ok_or_else(missing)? == "sync";
        let instance = self.cursor.number()?.max(Barrier::OF_CLUSTER + 1);
        let mut barrier = Barrier { waits, instance, id: None, quorum: None, cluster: None };
        if self.cursor.eat(",") {
            if self.test.dialect != Dialect::Dat3m {
                let message =
                    "a barrier takes no count here: it waits for the threads that name it";
                return Err(fault(message.into()));
            }
            barrier.id = Some(self.value()?);
            if self.cursor.sees_number() {
                barrier.quorum = Some(self.cursor.number()?.max(0) as usize);
            }
        }
        Ok(Op::Barrier(barrier))
    }

    fn access(
        &mut self,
        opcode: &str,
        qualifiers: &mut Qualifiers,
        orders: &[Order],
        fault: Fault,
    ) -> Parsed<MemoryAccess> {
        let atomic = orders[0] != Order::Weak;
        let strength = qualifiers.strength(orders, atomic.then_some(Scope::Gpu)).map_err(fault)?;
        if !atomic && qualifiers.flag("mmio") && strength.scope != Scope::Sys {
            return Err(fault(
                "`.mmio` needs an order and the scope `.sys`, as in `.mmio.relaxed.sys`".into(),
            ));
        }
        let cache_operator = match opcode {
            _ if strength.is_strong() => None,
            "ld" => qualifiers.one_of(&["ca", "cg", "cs", "lu", "cv"]),
            "st" => qualifiers.one_of(&["wb", "cg", "cs", "wt"]),
            _ => None,
        };
        let proxy = match opcode {
            "ld" if !strength.is_strong() && qualifiers.flag("nc") => Proxy::Texture,
            "ld" if !strength.is_strong() && qualifiers.flag("const") => Proxy::Constant,
            "ld" | "st" | "atom" | "red" => Proxy::Generic,
            "tld" => Proxy::Texture,
            "cold" | "ldc" => Proxy::Constant,
            _ => Proxy::Surface,
        };
        let own_block = qualifiers.one_of(&["shared", "shared::cta"]).is_some();
        let space = if own_block { Some(Space::Shared) } else { qualifiers.space() };
        Ok(MemoryAccess {
            strength,
            proxy,
            cache_operator,
            space,
            own_block,
            ..MemoryAccess::weak(self.address()?)
        })
    }

    pub(super) fn address(&mut self) -> Parsed<Operand> {
        let bracketed = self.cursor.eat("[");
        let name = self.cursor.word("a location, or a register that holds its address")?;
        let mut address = if self.is_register(name.text) {
            Operand::Register(self.find_register(&name)?)
        } else if self.test.dialect == Dialect::Nvidia && self.test.find_symbol(name.text).is_none()
        {
            let error = self.cursor.error(&name.span, format!("`{}` is not declared", name.text));
            return Err(error.help(format!("add `.global {};`", name.text)));
        } else {
            Operand::Constant(address_of(self.test.symbol(self.cursor, &name)?))
        };
        if bracketed {
            if self.cursor.eat("+") {
                let bytes = self.cursor.number()?;
                address = self.offset(address, bytes, name.span.start..self.cursor.at)?;
            }
            self.cursor.expect("]")?;
        }
        self.cursor.eat(",");
        Ok(address)
    }

    /// The address of the word so many bytes after another.
    fn offset(&mut self, address: Operand, bytes: i64, span: Span) -> Parsed<Operand> {
        let start = match address {
            _ if bytes == 0 => return Ok(address),
            Operand::Constant(start) => start,
            Operand::Register(register) => {
                let register = &mut self.test.threads[self.thread].registers[register];
                register.offset_at = Some(span.clone());
                register.initial
            }
        };
        let symbol =
            self.test.symbol_at(start).ok_or_else(|| self.cursor.error(&span, FIXED_BASE))?;
        Ok(Operand::Constant(address_of(self.test.named_word(
            self.cursor,
            &span,
            symbol,
            bytes,
        )?)))
    }

    /// Commas are optional, since litmus7's logs lose some.
    pub(super) fn value(&mut self) -> Parsed<Operand> {
        let operand = if self.cursor.sees_number() {
            Operand::Constant(self.cursor.number()?)
        } else {
            let name = self.cursor.word("a register or a number")?;
            match self.test.find_symbol(name.text).filter(|_| !self.is_register(name.text)) {
                Some(symbol) => Operand::Constant(address_of(symbol)),
                None if self.declared_only || self.is_register(name.text) => {
                    Operand::Register(self.find_register(&name)?)
                }
                None => {
                    let message = format!("`{}` is neither a register nor a location", name.text);
                    return Err(self.cursor.error(&name.span, message));
                }
            }
        };
        self.cursor.eat(",");
        Ok(operand)
    }

    fn guard(&mut self) -> Parsed<Guard> {
        let negated = self.cursor.eat("!");
        Ok(Guard { register: self.register()?, negated })
    }

    pub(super) fn register(&mut self) -> Parsed<usize> {
        let name = self.cursor.word("a register")?;
        if !self.is_register(name.text) && self.test.find_symbol(name.text).is_some() {
            let message = format!("`{}` is a location, but a register must stand here", name.text);
            return Err(self.cursor.error(&name.span, message));
        }
        self.cursor.eat(",");
        self.find_register(&name)
    }

    fn is_register(&self, name: &str) -> bool {
        self.test.threads[self.thread].find_register(name).is_some()
            || looks_like_register(name) && self.test.find_symbol(name).is_none()
    }

    fn find_register(&mut self, name: &Token) -> Parsed<usize> {
        let thread = &mut self.test.threads[self.thread];
        if self.declared_only && thread.find_register(name.text).is_none() {
            let (number, text) = (thread.number, name.text);
            let message = format!("register `{text}` is not declared for thread P{number}");
            let help = format!("add `{number}:.reg .s32 {text};` to the block in braces");
            return Err(self.cursor.error(&name.span, message).help(help));
        }
        thread.declare(self.cursor, name)
    }
}

/// Makes an error that points at the mnemonic.
pub(super) type Fault<'a> = &'a dyn Fn(String) -> Diagnostic;

fn fence(opcode: &str, qualifiers: &mut Qualifiers) -> Result<Op, String> {
    let proxied = qualifiers.flag("proxy");
    if qualifiers.flag("alias") {
        return Ok(Op::Order(Action::AliasFence));
    }
    if proxied {
        let proxy =
            qualifiers.take(|word| Proxy::ALL[..4].iter().copied().find(|p| p.name() == word));
        let known =
            "the proxy fences are `.alias`, `.async`, `.surface`, `.texture` and `.constant`";
        return proxy
            .map(|proxy| Op::Order(Action::ProxyFence(proxy)))
            .ok_or_else(|| known.to_owned());
    }
    if opcode == "membar" {
        let scope = if qualifiers.flag("gl") { Some(Scope::Gpu) } else { qualifiers.scope() };
        let scope = scope.ok_or("`membar` needs `.cta`, `.gl` or `.sys`")?;
        return Ok(Op::Fence(Strength { order: Order::Sc, scope }));
    }
    let orders = [Order::AcqRel, Order::Sc, Order::Acquire, Order::Release];
    qualifiers.strength(&orders, None).map(Op::Fence)
}
