//! What the analysis knows of a value.

use fixedbitset::FixedBitSet;

use crate::world::{ClassId, FieldId};

/// A kind of object that the analysis tells from others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub class: ClassId,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Any,
    /// An array of the host's, reached through this field. Only those that a kernel may write
    /// are copied back.
    Field(FieldId),
    /// The `Class` object of this class.
    Mirror(ClassId),
}

/// The number of a [`Shape`]. Zero is null.
pub type ShapeId = usize;
pub const NULL: ShapeId = 0;

/// A lattice: facts only ever grow.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Fact {
    /// No value arrives.
    #[default]
    Never,
    Bits(i64),
    AnyNumber,
    /// Never empty.
    Refs(FixedBitSet),
}

impl Fact {
    pub fn of(shapes: impl IntoIterator<Item = ShapeId>) -> Fact {
        let shapes: FixedBitSet = shapes.into_iter().collect();
        if shapes.is_clear() { Fact::Never } else { Fact::Refs(shapes) }
    }

    /// A test that may pass, may fail, or both.
    pub fn outcome(may_pass: bool, may_fail: bool) -> Fact {
        match (may_pass, may_fail) {
            (true, true) => Fact::AnyNumber,
            (false, false) => Fact::Never,
            (passes, _) => Fact::Bits(passes.into()),
        }
    }

    /// Adds another fact to this one, and says whether it grew.
    pub fn join(&mut self, other: &Fact) -> bool {
        match (&mut *self, other) {
            (_, Fact::Never) | (Fact::AnyNumber, _) => return false,
            (Fact::Never, _) => *self = other.clone(),
            (Fact::Bits(mine), Fact::Bits(theirs)) if mine == theirs => return false,
            (Fact::Refs(mine), Fact::Refs(theirs)) if theirs.is_subset(mine) => return false,
            (Fact::Refs(mine), Fact::Refs(theirs)) => mine.union_with(theirs),
            _ => *self = Fact::AnyNumber,
        }
        true
    }

    pub fn bits(&self) -> Option<i64> {
        match *self {
            Fact::Bits(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn may_be_null(&self) -> bool {
        matches!(self, Fact::Refs(shapes) if shapes.contains(NULL))
    }

    pub fn is_null(&self) -> bool {
        self.may_be_null() && self.objects().next().is_none()
    }

    /// The shapes other than null.
    pub fn objects(&self) -> impl Iterator<Item = ShapeId> {
        let shapes = if let Fact::Refs(shapes) = self { Some(shapes.ones()) } else { None };
        shapes.into_iter().flatten().filter(|&shape| shape != NULL)
    }

    /// Null if it may be, and the objects that pass.
    pub fn filtered(&self, mut passes: impl FnMut(ShapeId) -> bool) -> Fact {
        let null = self.may_be_null().then_some(NULL);
        Fact::of(self.objects().filter(|&shape| passes(shape)).chain(null))
    }
}
