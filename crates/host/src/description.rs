//! What is known of one launch, whether from host code, a recording or the user.

use kernel::Origin;
use record::TensorBox;

use crate::Array;

/// A parameter's position, and an offset in it.
pub type Slot = (u16, u32);

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    /// This many.
    Constant(i64),
    /// The value of one of [`Description::inputs`].
    Input(usize),
}

/// An integer that the launch depends on, and that is no parameter of the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// What the facts call it.
    pub name: String,
    /// Its size.
    pub bytes: u8,
    /// Whether it has a sign.
    pub signed: bool,
}

/// A pointer among the arguments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pointer {
    /// Where it is.
    pub slot: Slot,
    /// What it points into. Different allocations do not overlap.
    pub allocation: usize,
    /// Its distance from the allocation's start.
    pub offset: Amount,
    /// The bytes from it to the allocation's end, if they are known.
    pub remaining: Option<Amount>,
    /// Whether unseen code chooses its size apart from the launch's, and so may know how they relate.
    pub is_loose: bool,
    /// Whether it is known not to be null.
    pub valid: bool,
}

/// A value that comes from outside the code in view, so that conventions may speak of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outside {
    /// A parameter, an input, or a size such as `gridDim.x`.
    pub name: String,
    /// Whether it is an input or a product of inputs, and so may be taken to be positive.
    pub is_plain: bool,
    /// Whether it is a quotient that may have been rounded up.
    pub is_rounded: bool,
    /// Whether something that sizes no launch goes into it, so that it may be taken for a stride.
    pub is_independent: bool,
}

/// One launch of a kernel, or a family of them. What it leaves out may be anything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// The line that it is from, as `file:line`.
    pub place: Option<String>,
    /// The sizes of the grid that are constant.
    pub grid: [Option<u32>; 3],
    /// Those of a block.
    pub block: [Option<u32>; 3],
    /// Whether nothing was said of the grid, so that it spans only the axes that the kernel reads.
    pub lacks_grid: bool,
    /// The same, for a block.
    pub lacks_block: bool,
    /// The blocks of a cluster.
    pub cluster: Option<[u32; 3]>,
    /// The size of dynamic shared memory.
    pub shared: Option<Amount>,
    /// The bytes of each parameter that are constant.
    pub bytes: Vec<Vec<Option<u8>>>,
    /// The pointers whose allocation is known.
    pub pointers: Vec<Pointer>,
    /// The arrays behind those, where the launch itself was seen. Those of one allocation overlap.
    pub arrays: Vec<(Slot, Array)>,
    /// The names of the arrays whose contents the facts or the kernel's regions describe.
    pub known_arrays: Vec<String>,
    /// The boxes of the tensor maps in or behind parameters.
    pub boxes: Vec<TensorBox>,
    /// The other integers that the facts name.
    pub inputs: Vec<Input>,
    /// What is true of the sizes, the parameters and the inputs, in the syntax of `--assume`.
    pub facts: Vec<String>,
    /// The same, for what is only the convention about sizes from outside.
    pub conventions: Vec<String>,
    /// The same launch without those, for when the code contradicts them.
    pub without_conventions: Option<Box<Description>>,
    /// The values that conventions may speak of.
    pub outside: Vec<Outside>,
    /// The names of the values for which the facts may allow more than the program does.
    pub uncertain: Vec<String>,
    /// The parameters that stand for a thread's coordinates, which no condition on inputs may narrow.
    pub coordinates: Vec<String>,
    /// Whether the program never makes it, and only the code around its line could.
    pub is_dead: bool,
    /// Whether it is dead, and another instance of its template is launched.
    pub is_spare: bool,
    /// Whether its sizes may come from the result of a kernel that did not run.
    pub is_guess: bool,
    /// Why nothing is known of the launch, if that is so.
    pub unread: Option<String>,
}

impl Description {
    /// A launch that is there and could not be read: it may have any size.
    pub fn unread(place: Option<String>, cause: String) -> Description {
        let axes = |stem: &'static str| kernel::AXES.map(|axis| format!("{stem}.{axis}"));
        let uncertain = [axes("gridDim"), axes("blockDim")].concat();
        Description { place, uncertain, unread: Some(cause), ..Description::default() }
    }

    /// The pointer that a region of the kernel starts at.
    pub fn pointer(&self, origin: &Origin) -> Option<&Pointer> {
        self.pointers
            .iter()
            .find(|pointer| *origin == Origin::Argument(pointer.slot.0, pointer.slot.1))
    }
}
