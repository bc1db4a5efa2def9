//! What instructions do.

use std::sync::Arc;

use crate::types::{Name, Ty};
use crate::world::{ClassId, FieldId, MethodId};

/// A mutable local, before [`super::Body::promote_variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable(pub u32, pub Ty);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    Ushr,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cond {
    Eq,
    Ne,
    Lt,
    Ge,
    Gt,
    Le,
}

/// Memory. Its operands come first: the object for a field, array and index for an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Static(FieldId),
    Field(FieldId),
    Element(Ty),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    Plain,
    /// A store to an object under construction, which cannot be one of the host's.
    Initial,
    /// Atomic, and ordering nothing else.
    Relaxed,
    /// A load that later accesses do not pass.
    Acquire,
    /// Sequentially consistent.
    Volatile,
}

/// An atomic update, which gives the old value. `CompareAndSwap` takes the expected value first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Rmw {
    Swap,
    CompareAndSwap,
    Add,
    And,
    Or,
    Xor,
    Min,
    Max,
    /// These three work on a double whose bits a long holds.
    AddDouble,
    MinDouble,
    MaxDouble,
}

impl Rmw {
    /// Whether two such updates amount to one, with the operation applied to their operands.
    pub fn combines(self) -> bool {
        use Rmw::*;
        matches!(self, Add | Min | Max | AddDouble | MinDouble | MaxDouble)
    }
}

/// An exception that the JVM itself throws. It has no object until something catches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// Checks a reference.
    Null = 1,
    /// Checks an index against a length.
    Bounds,
    /// Checks a divisor.
    Zero,
    /// Checks the length of a new array.
    Negative,
    /// Checks a cast: takes the object, the outcome of the test, and the class's number.
    Cast,
    /// Checks that an array may hold a reference.
    Store,
    /// Checks that the stack has room.
    Stack,
}

impl Fault {
    /// In the order of their numbers, which `runtime.cu` and `Faults.java` share.
    pub const THROWABLE: [(Fault, &str); 7] = [
        (Fault::Null, "java/lang/NullPointerException"),
        (Fault::Bounds, "java/lang/ArrayIndexOutOfBoundsException"),
        (Fault::Zero, "java/lang/ArithmeticException"),
        (Fault::Negative, "java/lang/NegativeArraySizeException"),
        (Fault::Cast, "java/lang/ClassCastException"),
        (Fault::Store, "java/lang/ArrayStoreException"),
        (Fault::Stack, "java/lang/StackOverflowError"),
    ];
}

/// An object that the host supplies with every launch.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Constant {
    String(Arc<[u16]>),
    Mirror(ClassId),
}

/// What a function of the device's runtime does beside returning a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Pure,
    /// Pure, but only a grid launch has it.
    Position,
    /// Anything, to the thread's state or to memory.
    Ordered,
    /// Ordered, and needs the block's other threads or its shared memory.
    Block,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A number's bits, integers sign-extended, or null.
    Const(i64),
    Get(Variable),
    Set(Variable),
    Binary(BinOp),
    Negate,
    Convert(Ty),
    /// Only `Ne` holds of a NaN.
    Compare(Cond),
    Order {
        unordered: i32,
    },
    /// A function of `runtime.cu`.
    Native(&'static str, Effect),
    Constant(Constant),
    /// A value that cannot change during the launch, passed as a kernel parameter.
    Argument(usize),
    Load(Place, Order),
    Store(Place, Order),
    Update(Place, Rmw, Order),
    Length,
    Check(Fault),
    /// Its operand, known to be null or of this class.
    Narrow(ClassId),
    /// Its operand, which may be used only because of the branch that led here, and so cannot be hoisted.
    Guarded,
    /// The flag is the answer for null.
    InstanceOf(ClassId, bool),
    /// An `InstanceOf` whose passing classes are known.
    ClassIn(Arc<[ClassId]>, bool),
    /// Whether the class of one mirror is a subtype of that of another.
    IsSubtype,
    GetClass,
    New(ClassId),
    /// A new object that lies beside those which other threads make in this way, rather than among the thread's own.
    NewShared(ClassId),
    NewArray(ClassId),
    /// A new array, given the mirror of its component class and a length.
    NewArrayOf,
    /// A short array in the function's frame.
    StackArray(ClassId, u32),
    SharedArray(ClassId),
    Clone,
    ArrayCopy,
    Initialize(ClassId),
    Call(MethodId),
    Virtual(MethodId),
    /// A `Virtual` whose targets are known, each with the classes that select it.
    Dispatch(Arc<[(Vec<ClassId>, MethodId)]>),
    Throw,
    /// Passes on the pending exception.
    Rethrow,
    /// Whether the pending exception is of this class.
    Pending(ClassId),
    /// A `Pending` whose passing classes are known.
    PendingIn(Arc<[ClassId]>),
    /// Takes the pending exception.
    Caught,
    /// Ends the launch, for this reason.
    Unsupported(Name),
}

impl Op {
    /// Whether the result depends on the operands alone. Loads and divisions still need their checks.
    pub fn is_pure(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Const(_)
                | Binary(_)
                | Negate
                | Convert(_)
                | Compare(_)
                | Order { .. }
                | Native(_, Effect::Pure | Effect::Position)
                | Constant(_)
                | Argument(_)
                | Length
                | ClassIn(..)
                | IsSubtype
                | GetClass
        )
    }

    pub fn allocates(&self) -> bool {
        matches!(self, Op::New(_) | Op::NewShared(_) | Op::NewArray(_) | Op::NewArrayOf | Op::Clone)
    }

    /// Whether it can go when nothing uses its result.
    pub fn is_removable(&self) -> bool {
        self.is_pure()
            || matches!(
                self,
                Op::Load(_, Order::Plain) | Op::New(_) | Op::PendingIn(_) | Op::Guarded
            )
    }

    pub fn may_throw(&self) -> bool {
        use Op::*;
        matches!(self, Check(_) | ArrayCopy | Call(_) | Virtual(_) | Dispatch(_) | Throw | Rethrow)
    }

    /// The methods that it may call, once those are known.
    pub fn callees(&self) -> Vec<MethodId> {
        match self {
            Op::Call(method) => vec![*method],
            Op::Dispatch(targets) => targets.iter().map(|&(_, method)| method).collect(),
            _ => Vec::new(),
        }
    }

    /// The result for constant integer operands, the first of type `ty`.
    pub fn fold(&self, ty: Ty, operands: &[i64]) -> Option<i64> {
        if !ty.is_integral() {
            return None;
        }
        let wrap = |value: i64| if ty == Ty::Int { i64::from(value as i32) } else { value };
        Some(match (self, operands) {
            (Op::Binary(op), &[a, b]) => {
                let shift = b & if ty == Ty::Int { 31 } else { 63 };
                wrap(match op {
                    BinOp::Div | BinOp::Rem if b == 0 => return None,
                    BinOp::Add => a.wrapping_add(b),
                    BinOp::Sub => a.wrapping_sub(b),
                    BinOp::Mul => a.wrapping_mul(b),
                    BinOp::Div => a.wrapping_div(b),
                    BinOp::Rem => a.wrapping_rem(b),
                    BinOp::Shl => a << shift,
                    BinOp::Shr => a >> shift,
                    BinOp::Ushr if ty == Ty::Int => (a as u32 >> shift).into(),
                    BinOp::Ushr => (a as u64 >> shift) as i64,
                    BinOp::And => a & b,
                    BinOp::Or => a | b,
                    BinOp::Xor => a ^ b,
                })
            }
            (Op::Negate, &[a]) => wrap(a.wrapping_neg()),
            (Op::Convert(to), &[a]) => match to {
                Ty::Boolean => a & 1,
                Ty::Byte => (a as i8).into(),
                Ty::Char => (a as u16).into(),
                Ty::Short => (a as i16).into(),
                Ty::Int => (a as i32).into(),
                Ty::Long => a,
                _ => return None,
            },
            (Op::Compare(cond), &[a, b]) => cond.holds(a.cmp(&b) as i32).into(),
            (Op::Order { .. }, &[a, b]) => a.cmp(&b) as i64,
            _ => return None,
        })
    }

    /// Whether a check passes, if constant operands decide it.
    pub fn passes(fault: Fault, operands: &[Option<i64>]) -> Option<bool> {
        match (fault, operands) {
            (Fault::Bounds, &[Some(index), Some(length)]) => Some((0..length).contains(&index)),
            (Fault::Zero, &[Some(value)]) | (Fault::Cast, &[_, Some(value), _]) => Some(value != 0),
            (Fault::Negative, &[Some(length)]) => Some(length >= 0),
            _ => None,
        }
    }
}

impl Cond {
    /// Whether it holds between `value` and zero.
    pub fn holds(self, value: i32) -> bool {
        [value == 0, value != 0, value < 0, value >= 0, value > 0, value <= 0][self as usize]
    }

    pub fn negated(self) -> Cond {
        [Cond::Ne, Cond::Eq, Cond::Ge, Cond::Lt, Cond::Le, Cond::Gt][self as usize]
    }

    /// The same test with its operands exchanged.
    pub fn swapped(self) -> Cond {
        [Cond::Eq, Cond::Ne, Cond::Gt, Cond::Le, Cond::Lt, Cond::Ge][self as usize]
    }
}

impl Place {
    /// How many operands say where it is.
    pub fn operands(self) -> usize {
        match self {
            Place::Static(_) => 0,
            Place::Field(_) => 1,
            Place::Element(_) => 2,
        }
    }
}
