//! Appends instructions to a kernel, with variables in place of phis.

use rustc_hash::FxHashMap;

use crate::*;

/// Builds a kernel block by block. [`Builder::finish`] turns its variables into SSA.
pub struct Builder {
    /// The kernel so far.
    pub kernel: Kernel,
    /// The block that instructions go to.
    pub block: BlockId,
    /// The place that they get.
    pub place: Place,
    /// Each variable's width, and its value if the current block has read or written it.
    variables: Vec<(u8, Option<(BlockId, Value)>)>,
    names: FxHashMap<String, Name>,
    functions: FxHashMap<String, FunctionId>,
    leaves: FxHashMap<(Op, u8), Value>,
}

impl Builder {
    /// Starts a new body for a kernel, keeping its parameters, regions, names and places.
    pub fn new(mut kernel: Kernel) -> Builder {
        kernel.insts.clear();
        kernel.targets.clear();
        // The entry holds only leaves, so that nothing jumps to it.
        kernel.blocks = vec![Block::default(), Block::default()];
        kernel.blocks[0].exit = Exit::Jump(BlockId(1));
        let names = kernel.names.iter().cloned().zip((0..).map(Name)).collect();
        let opcodes = kernel.functions.iter().map(|function| function.opcode.clone());
        let functions = opcodes.zip((0..).map(FunctionId)).collect();
        let (place, variables, leaves) = (kernel.place, Vec::new(), FxHashMap::default());
        let mut builder =
            Builder { kernel, block: BlockId(1), place, variables, names, functions, leaves };
        builder.name("");
        builder
    }

    /// Runs the passes that make the kernel whole.
    pub fn finish(mut self) -> Kernel {
        crate::passes::run(&mut self.kernel, self.variables.iter().map(|v| v.0).collect());
        self.kernel
    }

    /// Decodes an opcode, once.
    pub fn function(&mut self, opcode: &str) -> FunctionId {
        if let Some(&function) = self.functions.get(opcode) {
            return function;
        }
        let function = FunctionId(self.kernel.functions.len() as u32);
        self.kernel.functions.push(Function::decode(opcode));
        self.functions.insert(opcode.to_owned(), function);
        function
    }

    /// Interns a message.
    pub fn name(&mut self, text: &str) -> Name {
        if let Some(&name) = self.names.get(text) {
            return name;
        }
        let name = Name(self.kernel.names.len() as u32);
        self.kernel.names.push(text.to_owned());
        self.names.insert(text.to_owned(), name);
        name
    }

    /// A new, empty block that returns.
    pub fn new_block(&mut self) -> BlockId {
        self.kernel.blocks.push(Block::default());
        BlockId(self.kernel.blocks.len() as u32 - 1)
    }

    /// Ends the current block, and goes on in `next`.
    pub fn end(&mut self, exit: Exit, next: BlockId) {
        let block = &mut self.kernel.blocks[self.block.index()];
        block.place = self.place;
        block.exit = match exit {
            Exit::Branch(_, yes, no) if yes == no => Exit::Jump(yes),
            exit => exit,
        };
        self.block = next;
    }

    /// Runs `body` only where the condition holds.
    pub fn when<T>(&mut self, condition: Value, body: impl FnOnce(&mut Self) -> T) -> T {
        let (then, after) = (self.new_block(), self.new_block());
        self.end(Exit::Branch(condition, then, after), then);
        let result = body(self);
        self.end(Exit::Jump(after), after);
        result
    }

    /// Appends an instruction.
    pub fn push(&mut self, op: Op, args: &[Value], width: u8) -> Value {
        let value = Value(self.kernel.insts.len() as u32);
        let (mut block, mut place) = (self.block, self.place);
        if op.is_leaf() {
            let known = *self.leaves.entry((op, width)).or_insert(value);
            if known != value {
                return known;
            }
            (block, place) = (BlockId(0), Place::default());
        }
        self.kernel.insts.push(Inst { op, args: args.into(), width, place });
        self.kernel.blocks[block.index()].insts.push(value);
        value
    }

    /// A new variable.
    pub fn variable(&mut self, width: u8) -> u32 {
        self.variables.push((width, None));
        self.variables.len() as u32 - 1
    }

    /// The width of a variable.
    pub fn variable_width(&self, variable: u32) -> u8 {
        self.variables[variable as usize].0
    }

    /// Reads a variable.
    pub fn get(&mut self, variable: u32) -> Value {
        match self.variables[variable as usize] {
            (_, Some((block, value))) if block == self.block => value,
            (width, _) => {
                let value = self.push(Op::Get(variable), &[], width);
                self.variables[variable as usize].1 = Some((self.block, value));
                value
            }
        }
    }

    /// Writes a variable.
    pub fn set(&mut self, variable: u32, value: Value) {
        self.push(Op::Set(variable), &[value], 0);
        self.variables[variable as usize].1 = Some((self.block, value));
    }

    /// The width of a value.
    pub fn width(&self, value: Value) -> u8 {
        self.kernel[value].width
    }

    /// A constant, cut to its width.
    pub fn constant(&mut self, bits: u64, width: u8) -> Value {
        self.push(Op::Const(bits & mask(width)), &[], width)
    }

    /// An integer operation.
    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.push(Op::Binary(op), &[a, b], self.width(a))
    }

    /// An integer operation with a constant on the right.
    pub fn with(&mut self, op: Binary, a: Value, bits: u64) -> Value {
        let width = if matches!(op, Binary::Shl | Binary::Shr(_)) { 32 } else { self.width(a) };
        let b = self.constant(bits, width);
        self.binary(op, a, b)
    }

    /// Flips every bit.
    pub fn not(&mut self, value: Value) -> Value {
        self.with(Binary::Xor, value, u64::MAX)
    }

    /// A comparison.
    pub fn compare(&mut self, op: Compare, a: Value, b: Value) -> Value {
        self.push(Op::Compare(op), &[a, b], 1)
    }

    /// Whether a value equals a constant.
    pub fn equals(&mut self, value: Value, bits: u64) -> Value {
        let constant = self.constant(bits, self.width(value));
        self.compare(Compare::Equal, value, constant)
    }

    /// Whether any bit is set.
    pub fn is_set(&mut self, value: Value) -> Value {
        let zero = self.equals(value, 0);
        self.not(zero)
    }

    /// One of two values.
    pub fn select(&mut self, condition: Value, yes: Value, no: Value) -> Value {
        self.push(Op::Select, &[condition, yes, no], self.width(yes))
    }

    /// Widens or cuts a value.
    pub fn resize(&mut self, value: Value, width: u8, sign: Sign) -> Value {
        match (self.width(value).cmp(&width), sign) {
            (std::cmp::Ordering::Equal, _) => value,
            (std::cmp::Ordering::Greater, _) => self.push(Op::Extract(0), &[value], width),
            (_, Sign::Unsigned) => self.push(Op::ZeroExtend, &[value], width),
            (_, Sign::Signed) => self.push(Op::SignExtend, &[value], width),
        }
    }

    /// A function of its operands alone.
    pub fn pure(&mut self, opcode: &str, args: &[Value], width: u8) -> Value {
        let function = self.function(opcode);
        self.push(Op::Pure(function), args, width)
    }

    /// A value that may differ each time.
    pub fn arbitrary(&mut self, opcode: &str, width: u8) -> Value {
        let name = self.name(opcode);
        self.push(Op::Arbitrary(Source::Other, name), &[], width)
    }

    /// The same from a source that analyses know.
    pub fn arbitrary_from(&mut self, source: Source, width: u8) -> Value {
        let name = self.name(match source {
            Source::ActiveLanes => "activemask",
            Source::BarrierReady => "mbarrier.try_wait",
            Source::Cancellation | Source::Cancelled(_) => "clusterlaunchcontrol.try_cancel",
            Source::AnyElement => "any element",
            Source::Overhang => "overhang",
            Source::Print => "printf",
            Source::Clock | Source::Timer | Source::Register | Source::Other => "arbitrary",
        });
        self.push(Op::Arbitrary(source, name), &[], width)
    }

    /// Notes something that the lifted form takes for granted.
    pub fn presume(&mut self, presumption: Presumption) {
        self.kernel.presume(presumption);
    }

    /// Something that is not modelled.
    pub fn opaque(&mut self, description: &str, args: &[Value]) {
        let name = self.name(description);
        self.push(Op::Opaque(name), args, 0);
    }

    /// A plain load.
    pub fn load(&mut self, space: Space, address: Value, offset: u64, width: u8) -> Value {
        let address = self.with(Binary::Add, address, offset);
        self.push(Op::Load(Access::plain(space, width / 8)), &[address], width)
    }

    /// A plain store.
    pub fn store(&mut self, space: Space, address: Value, offset: u64, value: Value) {
        let address = self.with(Binary::Add, address, offset);
        self.push(Op::Store(Access::plain(space, self.width(value) / 8)), &[address, value], 0);
    }
}
