//! Walks one inlined copy of a function: scopes, labels, guards and branches.

use std::rc::Rc;

use ptx::{Function, Instruction, Operand, Statement, Variable};
use rustc_hash::FxHashMap;

use super::annotations::Contracts;
use super::call::{deposit, fetch};
use super::operand::width_of;
use super::{Lifter, variables};
use crate::*;

/// Slots of private memory, each with its offset, in order.
pub type Slots = Rc<[(u64, RegionId)]>;

/// What a name in a function stands for.
#[derive(Clone)]
pub enum Binding {
    Register(u32),
    /// `%r<n>`: the width of each, if they are modelled, and `n`.
    Registers(Option<u8>, u64),
    /// A register of 128 bits, as four words.
    Wide([u32; 4]),
    /// A vector register, or one of many with 128 bits. It hides an outer name, and cannot be used.
    Unmodelled,
    /// A variable, or a register that always holds a stack frame's address.
    Memory(Slots),
    Label(BlockId),
    /// `.branchtargets`.
    Labels(Rc<[BlockId]>),
}

/// One inlined copy of a function.
pub struct Frame<'l, 'p, 'a> {
    pub lifter: &'l mut Lifter<'p, 'a>,
    pub scopes: Vec<FxHashMap<&'a str, Binding>>,
    /// The memory that takes the return value.
    pub result: Option<RegionId>,
    pub contracts: Contracts,
    caller: Place,
    exit: BlockId,
    /// Whether a `.loc` has been seen; before that, places are lines of the PTX.
    located: bool,
    /// The latest place that is not in a library.
    users_place: Option<Place>,
    /// The latest place of each position, which `inlined_at` refers to.
    positions: FxHashMap<ptx::Position, Place>,
}

/// The width of a register that fits a value.
pub fn register_width(variable: &Variable<'_>) -> Option<u8> {
    width_of(variable.element()).filter(|_| variable.has("reg") && variable.lanes() == 1)
}

impl<'p, 'a> Lifter<'p, 'a> {
    pub fn lift_kernel(&mut self, function: &'p Function<'a>) {
        let axioms = self.program.module.functions();
        for axiom in axioms.filter(|f| f.body.is_some() && f.name.contains("__warpcheck_axiom")) {
            self.inline(axiom, &[], &[]);
        }
        self.b.place = Place::default();
        let parameters = self.b.kernel.parameters.clone();
        let region = |(index, parameter): (u16, Parameter)| {
            self.add_region(Region {
                name: parameter.name,
                space: Space::Parameter,
                origin: Origin::Parameter(index),
                bytes: Some(parameter.bytes),
                alignment: parameter.alignment,
                ty: parameter.ty,
                initial: None,
            })
        };
        let arguments: Vec<RegionId> = (0..=u16::MAX).zip(parameters).map(region).collect();
        self.inline(function, &arguments, &[]);
        self.require_copies_awaited();
    }

    /// Appends a function's body. Its parameters are the caller's own memory.
    pub fn inline(
        &mut self,
        function: &'p Function<'a>,
        arguments: &[RegionId],
        results: &[RegionId],
    ) {
        let body = function.body.as_deref().unwrap_or_default();
        let (caller, exit) = (self.b.place, self.b.new_block());
        self.calls.push(function.name);
        let formals = function.parameters.iter().zip(arguments);
        let formals = formals.chain(function.results.iter().zip(results));
        let bind = |(formal, &region): (&Variable<'a>, _)| match register_width(formal) {
            Some(width) => {
                let (register, held) = (self.b.variable(width), fetch(&mut self.b, region, width));
                self.b.set(register, held);
                (formal.name, Binding::Register(register))
            }
            None if formal.has("reg") => (formal.name, Binding::Unmodelled),
            None => (formal.name, Binding::Memory([(0, region)].into())),
        };
        let mut frame = Frame {
            scopes: vec![formals.map(bind).collect()],
            lifter: self,
            result: results.first().copied(),
            contracts: Contracts::default(),
            caller,
            exit,
            located: false,
            users_place: None,
            positions: FxHashMap::default(),
        };
        frame.open_scope(body);
        for (position, statement) in body.iter().enumerate() {
            frame.statement(statement, &body[position + 1..]);
        }
        frame.b().end(Exit::Jump(exit), exit);
        for (formal, &region) in function.results.iter().zip(results) {
            if let Some(&Binding::Register(register)) = frame.scopes[0].get(formal.name) {
                let value = frame.b().get(register);
                deposit(frame.b(), region, value);
            }
        }
        frame.check_postconditions();
        self.calls.pop();
        self.b.place = caller;
    }
}

impl<'p, 'a> Frame<'_, 'p, 'a> {
    pub fn b(&mut self) -> &mut Builder {
        &mut self.lifter.b
    }

    /// Opens a scope with its labels, which may be used before they appear.
    fn open_scope(&mut self, rest: &[Statement<'a>]) {
        let (mut scope, mut depth) = (FxHashMap::default(), 0);
        for statement in rest {
            match statement {
                Statement::Open => depth += 1,
                Statement::Close if depth == 0 => break,
                Statement::Close => depth -= 1,
                Statement::Label(name) if depth == 0 => {
                    scope.insert(*name, Binding::Label(self.b().new_block()));
                }
                _ => {}
            }
        }
        self.scopes.push(scope);
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding) {
        self.scopes.last_mut().expect("a scope is open").insert(name, binding);
    }

    fn statement(&mut self, statement: &'p Statement<'a>, rest: &[Statement<'a>]) {
        match statement {
            Statement::Open => self.open_scope(rest),
            Statement::Close => drop(self.scopes.pop()),
            Statement::Label(name) => {
                if let Some(Statement::Directive(text)) = rest.first()
                    && let Some(list) = text.strip_prefix(".branchtargets")
                {
                    let labels =
                        list.trim_end_matches(';').split(',').map(|l| self.label(l.trim()));
                    if let Some(labels) = labels.collect() {
                        self.bind(name, Binding::Labels(labels));
                    }
                } else if let Some(block) = self.label(name) {
                    self.b().end(Exit::Jump(block), block);
                }
            }
            Statement::Declare(variable) => self.declare(variable),
            Statement::Location(location) => self.locate(location),
            Statement::Instruction(instruction) => self.guarded(instruction),
            Statement::Directive(_) => {}
        }
    }

    fn declare(&mut self, variable: &'p Variable<'a>) {
        let width = register_width(variable);
        let binding = if let Some(count) = variable.count {
            Binding::Registers(width, count)
        } else if variable.has("reg") && variable.element() == "b128" && variable.lanes() == 1 {
            Binding::Wide([(); 4].map(|()| self.b().variable(32)))
        } else if variable.has("reg") {
            width.map_or(Binding::Unmodelled, |width| Binding::Register(self.b().variable(width)))
        } else {
            Binding::Memory(match variables::space_of(variable) {
                Some(_) => [(0, self.lifter.static_variable(variable))].into(),
                None => self.lifter.frame(variable).into(),
            })
        };
        self.bind(variable.name, binding);
    }

    fn locate(&mut self, location: &ptx::Location<'_>) {
        let [file, line, column] = location.position;
        let Some(&file) = self.lifter.program.file_numbers.get(&file).filter(|_| line > 0) else {
            return;
        };
        let call = location.inlined.as_ref().and_then(|(_, call)| self.positions.get(call));
        // A debug build does not say where it inlined a library's code: at the user's last line.
        let in_library = self.lifter.program.files[file as usize].library;
        let caller =
            call.copied().or(self.users_place.filter(|_| in_library)).unwrap_or(self.caller);
        let place = self.b().kernel.places.add(file, line, column, caller);
        self.positions.insert(location.position, place);
        self.located = true;
        self.users_place = if in_library { self.users_place } else { Some(place) };
        self.move_to(place);
    }

    fn move_to(&mut self, place: Place) {
        let b = self.b();
        b.place = place;
        if b.kernel.place == Place::default() {
            b.kernel.place = place;
        }
    }

    fn guarded(&mut self, instruction: &Instruction<'a>) {
        if !self.located && (self.lifter.program.file_numbers.is_empty() || self.caller == Place(0))
        {
            let caller = self.caller;
            self.b().place = self.b().kernel.places.add(0, instruction.line, 0, caller);
            if self.lifter.program.file_numbers.is_empty() {
                self.move_to(self.lifter.b.place);
            }
        }
        let Some(guard) = &instruction.guard else { return self.instruction(instruction) };
        let Some(condition) = self.read(guard, "pred") else {
            return self.unsupported(instruction);
        };
        let (then, after) = (self.b().new_block(), self.b().new_block());
        if instruction.opcode.starts_with("bra")
            && let [Operand::Name(label)] = instruction.operands[..]
            && let Some(target) = self.label(label)
        {
            return self.b().end(Exit::Branch(condition, target, after), after);
        }
        self.b().end(Exit::Branch(condition, then, after), then);
        self.instruction(instruction);
        self.b().end(Exit::Jump(after), after);
    }

    fn instruction(&mut self, instruction: &Instruction<'a>) {
        let words: smallvec::SmallVec<[&str; 8]> =
            instruction.opcode.split('.').map(str::trim).collect();
        let operands = &instruction.operands[..];
        let lifted = match words[0] {
            "bra" | "brx" | "ret" | "exit" | "trap" => self.branch(words[0], operands),
            "call" => self.call(operands),
            "st" | "red" if words.contains(&"async") => self.asynchronous_store(&words, operands),
            "st" if words.contains(&"bulk") => self.bulk_store(operands),
            "mov" | "ld" | "st" if words.last() == Some(&"b128") => {
                self.move_wide(&words, operands)
            }
            "tcgen05" => self.tensor_core(&words, instruction),
            "clusterlaunchcontrol" => self.launch_control(&words, operands),
            "cp" => self.copy(&words, operands),
            "mbarrier" => self.mbarrier(&words, operands),
            "tensormap" => self.tensor_map(&words, operands),
            "mapa" => self.map_address(&words, operands),
            "ldmatrix" | "stmatrix" | "movmatrix" | "mma" | "wmma" | "wgmma" => {
                self.matrix(&words, instruction)
            }
            "ld" | "ldu" | "st" | "atom" | "red" | "cvta" | "isspacep" | "suld" | "sust" => {
                self.memory(&words, operands)
            }
            "bar" | "barrier" | "shfl" | "vote" | "membar" | "fence" | "activemask" | "match"
            | "redux" | "elect" | "griddepcontrol" | "setmaxnreg" => {
                self.synchronise(&words, instruction)
            }
            "prefetch" | "prefetchu" | "nanosleep" | "pmevent" | "brkpt" => Some(()),
            "applypriority" if !words.contains(&"async") => Some(()),
            _ => self.arithmetic(&words, instruction),
        };
        if lifted.is_none() {
            self.unsupported(instruction);
        }
    }

    /// Keeps an instruction as opaque. Any register in its first operand may be a result.
    fn unsupported(&mut self, instruction: &Instruction<'a>) {
        let mut args = Vec::new();
        instruction.operands.iter().for_each(|operand| self.read_all(operand, &mut args));
        self.b().opaque(&format!("`{}`", instruction.opcode), &args);
        if let Some(first) = instruction.operands.first() {
            self.write_each(first, &mut |b, _, width| b.arbitrary(instruction.opcode, width));
        }
    }

    fn branch(&mut self, opcode: &str, operands: &[Operand<'a>]) -> Option<()> {
        let exit = match (opcode, operands) {
            ("bra", [Operand::Name(label)]) => Exit::Jump(self.label(label)?),
            ("brx", [index, Operand::Name(list)]) => {
                let Binding::Labels(labels) = self.lookup(list)? else { return None };
                let (index, (last, others)) = (self.read(index, "u32")?, labels.split_last()?);
                for (case, &target) in (0..).zip(others) {
                    let (chosen, next) = (self.b().equals(index, case), self.b().new_block());
                    self.b().end(Exit::Branch(chosen, target, next), next);
                }
                Exit::Jump(*last)
            }
            ("ret", []) => Exit::Jump(self.exit),
            ("exit", []) => Exit::Return,
            ("trap", []) => {
                self.b().push(Op::Trap, &[], 0);
                Exit::Return
            }
            _ => return None,
        };
        let unreachable = self.b().new_block();
        self.b().end(exit, unreachable);
        Some(())
    }
}
