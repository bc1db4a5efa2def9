//! One thread's instructions. All dialects share this reader.

use memory_model::{Order, Proxy, Scope, Strength};
use report::{Diagnostic, Span};

use super::cursor::{Cursor, Kind, Parsed, Token};
use super::names::looks_like_register;
use super::qualifiers::Qualifiers;
use crate::instruction::{
    Alu, Barrier, Comparison, Guard, Instruction, MemoryAccess, Op, Operand, Type, Update,
};
use crate::test::address_of;
use crate::{Dialect, Space, Test};

/// The most instructions or labels that a thread may have, and the most instructions in all.
const MAX_INSTRUCTIONS: usize = 4096;
const MAX_TOTAL: usize = 16_384;
const ZERO: Operand = Operand::Constant(0);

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
        let ops = self.operation(&mnemonic, opcode, &mut qualifiers, guard)?;
        if let Some(word) = qualifiers.leftover() {
            let error =
                self.cursor.error(&mnemonic.span, format!("`{opcode}` cannot take `.{word}` here"));
            return Err(error.note(
                "types are integers of 32 or 64 bits; each kind of qualifier may stand once",
            ));
        }
        let span = start..self.cursor.at;
        self.check_size(&span)?;
        let code = &mut self.test.threads[self.thread].code;
        code.extend(ops.into_iter().map(|(op, ty, guard)| Instruction {
            op,
            ty,
            guard,
            span: span.clone(),
            mnemonic: mnemonic.span.clone(),
        }));
        Ok(())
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
    ) -> Parsed<Vec<(Op, Type, Option<Guard>)>> {
        let source = self.cursor.source;
        let fault = |message: String| source.error(mnemonic.span.clone(), message);
        let bare = qualifiers.is_empty();
        let ty = qualifiers.ty();
        let op = match opcode {
            "ld" if bare && self.sees_move() => self.unary(Alu::Convert(ty), ZERO)?,
            "ld" | "suld" | "tld" | "cold" | "ldc" => {
                let to = self.register()?;
                let orders = [Order::Weak, Order::Relaxed, Order::Acquire];
                Op::Load { to, access: self.access(opcode, qualifiers, &orders, &fault)? }
            }
            "st" | "sust" => {
                let orders = [Order::Weak, Order::Relaxed, Order::Release];
                let access = self.access(opcode, qualifiers, &orders, &fault)?;
                Op::Store { access, value: self.value()? }
            }
            "atom" | "suatom" | "red" | "sured" => self.atomic(opcode, qualifiers, &fault)?,
            "fence" | "membar" => fence(opcode, qualifiers).map_err(fault)?,
            "bar" | "barrier" => self.barrier(qualifiers, &fault)?,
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
                return Ok(vec![arm(false), arm(true)]);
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
                    return Err(fault(format!(
                        "`{opcode}` is not an instruction that tests may use"
                    )));
                }
            },
        };
        if guard.is_some() && matches!(op, Op::Branch { .. } | Op::Barrier(_)) {
            return Err(fault(format!("`{opcode}` cannot have a guard")).help("branch around it"));
        }
        Ok(vec![(op, ty, guard)])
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
        Ok(Op::Atomic { to, access, update, operands: [first, second] })
    }

    fn barrier(&mut self, qualifiers: &mut Qualifiers, fault: Fault) -> Parsed<Op> {
        qualifiers.flag("cta");
        qualifiers.flag("aligned");
        let missing = || fault("a barrier is `bar.cta.sync` or `bar.cta.arrive`".into());
        let waits = qualifiers.one_of(&["sync", "arrive"]).ok_or_else(missing)? == "sync";
        let mut barrier =
            Barrier { waits, instance: self.cursor.number()?, id: None, quorum: None };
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
            "ld" | "st" | "atom" | "red" => Proxy::Generic,
            "tld" => Proxy::Texture,
            "cold" | "ldc" => Proxy::Constant,
            _ => Proxy::Surface,
        };
        let own_block = qualifiers.one_of(&["shared", "shared::cta"]).is_some();
        let space = if own_block { Some(Space::Shared) } else { qualifiers.space() };
        let address = self.address()?;
        Ok(MemoryAccess { address, strength, proxy, cache_operator, space, own_block })
    }

    fn address(&mut self) -> Parsed<Operand> {
        let bracketed = self.cursor.eat("[");
        let name = self.cursor.word("a location, or a register that holds its address")?;
        let address = if self.is_register(name.text) {
            Operand::Register(self.find_register(&name)?)
        } else if self.test.dialect == Dialect::Nvidia && self.test.find_symbol(name.text).is_none()
        {
            let error = self.cursor.error(&name.span, format!("`{}` is not declared", name.text));
            return Err(error.help(format!("add `.global {};`", name.text)));
        } else {
            Operand::Constant(address_of(self.test.symbol(self.cursor, &name)?))
        };
        if bracketed {
            if self.cursor.eat("+") && self.cursor.number()? != 0 {
                let span = name.span.start..self.cursor.at;
                return Err(self
                    .cursor
                    .error(&span, "a location is one word, so it takes no offset"));
            }
            self.cursor.expect("]")?;
        }
        self.cursor.eat(",");
        Ok(address)
    }

    /// Commas are optional, since litmus7's logs lose some.
    fn value(&mut self) -> Parsed<Operand> {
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

    fn register(&mut self) -> Parsed<usize> {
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
type Fault<'a> = &'a dyn Fn(String) -> Diagnostic;

fn fence(opcode: &str, qualifiers: &mut Qualifiers) -> Result<Op, String> {
    let proxied = qualifiers.flag("proxy");
    if qualifiers.flag("alias") {
        return Ok(Op::AliasFence);
    }
    if proxied {
        let proxy = qualifiers.take(|word| Proxy::ALL.into_iter().find(|p| p.name() == word));
        let known = "the proxy fences are `.alias`, `.surface`, `.texture` and `.constant`";
        return proxy.map(Op::ProxyFence).ok_or_else(|| known.to_owned());
    }
    if opcode == "membar" {
        let scope = if qualifiers.flag("gl") { Some(Scope::Gpu) } else { qualifiers.scope() };
        let scope = scope.ok_or("`membar` needs `.cta`, `.gl` or `.sys`")?;
        return Ok(Op::Fence(Strength { order: Order::Sc, scope }));
    }
    let orders = [Order::AcqRel, Order::Sc, Order::Acquire, Order::Release];
    qualifiers.strength(&orders, None).map(Op::Fence)
}
