//! Bytecode with its constants resolved and its jumps counted in instructions.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::ir::{BinOp, Cond};
use crate::types::{Name, Ty};

/// The code of a method.
#[derive(Default)]
pub struct Code {
    pub insns: Vec<Insn>,
    /// The source line of each instruction, or 0.
    pub lines: Vec<u32>,
    pub handlers: Vec<Handler>,
    /// The slot and name of each parameter, if the class was compiled with `-g`.
    pub parameters: Vec<(u16, Name)>,
}

impl Code {
    /// The instructions that something jumps to.
    pub fn targets(&self) -> BTreeSet<usize> {
        let mut targets: BTreeSet<_> = self.handlers.iter().map(|handler| handler.target).collect();
        for mut insn in self.insns.iter().cloned() {
            targets.extend(insn.targets_mut().into_iter().map(|target| *target));
        }
        targets
    }

    /// For each instruction, whether it leads to a `throw` and to no `return`.
    pub fn throwing(&self) -> Vec<bool> {
        let mut sources = vec![Vec::new(); self.insns.len() + 1];
        for (at, mut insn) in self.insns.iter().cloned().enumerate() {
            let ends =
                matches!(insn, Insn::Goto(_) | Insn::Switch(..) | Insn::Return(_) | Insn::Throw);
            let targets = insn.targets_mut().into_iter().map(|target| *target);
            targets.chain((!ends).then_some(at + 1)).for_each(|next| sources[next].push(at));
        }
        let leading_to = |is_end: fn(&Insn) -> bool| {
            let mut leads = vec![false; self.insns.len()];
            let mut work: Vec<_> = (0..leads.len()).filter(|&at| is_end(&self.insns[at])).collect();
            while let Some(at) = work.pop() {
                if !std::mem::replace(&mut leads[at], true) {
                    work.extend(&sources[at]);
                }
            }
            leads
        };
        let returns = leading_to(|insn| matches!(insn, Insn::Return(_)));
        let throws = leading_to(|insn| matches!(insn, Insn::Throw));
        throws.into_iter().zip(returns).map(|(throws, returns)| throws && !returns).collect()
    }
}

/// A row of the exception table.
pub struct Handler {
    pub range: std::ops::Range<usize>,
    pub target: usize,
    pub class: Option<Name>,
}

/// A symbolic reference to a field or method.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Member {
    pub owner: Name,
    pub name: Name,
    pub descriptor: Name,
}

impl Member {
    pub fn new(owner: &str, name: &str, descriptor: &str) -> Member {
        Member { owner: owner.into(), name: name.into(), descriptor: descriptor.into() }
    }
}

/// A method handle constant; `kind` is the JVM's reference kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Handle {
    pub kind: u8,
    pub member: Member,
}

/// A call site or constant that a bootstrap method links.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bootstrap {
    pub method: Member,
    pub arguments: Vec<Literal>,
    pub name: Name,
    pub descriptor: Name,
}

/// A loadable constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    /// The bits of a number, or null.
    Bits(Ty, i64),
    /// UTF-16 units, which need not pair up.
    String(Arc<[u16]>),
    Class(Name),
    MethodType(Name),
    Handle(Handle),
    Dynamic(Arc<Bootstrap>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invoke {
    Virtual,
    Special,
    Static,
}

/// The operand stack's own instructions, in slots.
#[derive(Clone, Copy, Debug)]
pub enum Shuffle {
    Pop(usize),
    /// Copies the top `slots` to below the `under` slots that come next.
    Dup {
        slots: usize,
        under: usize,
    },
    Swap,
}

#[derive(Clone, Debug)]
pub enum Insn {
    Nop,
    Push(Literal),
    Load(Ty, u16),
    Store(u16),
    Increment(u16, i32),
    /// `Byte` stands for booleans too.
    ArrayLoad(Ty),
    ArrayStore(Ty),
    Shuffle(Shuffle),
    Binary(BinOp),
    Negate,
    Convert(Ty),
    /// Gives -1, 0 or 1, and `unordered` for a NaN.
    Order {
        unordered: i32,
    },
    /// Compares with zero or null.
    IfZero(Cond, usize),
    If(Cond, usize),
    Goto(usize),
    Switch(Vec<(i32, usize)>, usize),
    Return(Option<Ty>),
    GetStatic(Member),
    PutStatic(Member),
    GetField(Member),
    PutField(Member),
    Invoke(Invoke, Member),
    InvokeDynamic(Arc<Bootstrap>),
    New(Name),
    /// The array's class, and how many lengths are on the stack.
    NewArray(Name, u8),
    Length,
    Throw,
    Cast(Name),
    InstanceOf(Name),
    MonitorEnter,
    MonitorExit,
}

impl Insn {
    pub fn int(value: i32) -> Insn {
        Insn::Push(Literal::Bits(Ty::Int, value.into()))
    }

    pub fn call(how: Invoke, owner: &str, name: &str, descriptor: &str) -> Insn {
        Insn::Invoke(how, Member::new(owner, name, descriptor))
    }

    pub fn targets_mut(&mut self) -> Vec<&mut usize> {
        match self {
            Insn::IfZero(_, target) | Insn::If(_, target) | Insn::Goto(target) => vec![target],
            Insn::Switch(cases, default) => {
                cases.iter_mut().map(|(_, target)| target).chain([default]).collect()
            }
            _ => Vec::new(),
        }
    }
}
