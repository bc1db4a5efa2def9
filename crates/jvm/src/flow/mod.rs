//! Which code can run, and on which classes of objects.
//!
//! The analysis starts from the entry and from what the host has found in each field that the
//! kernel reads. Both only grow, so when the host finds something new it goes on from where it was.

mod evaluate;
mod facts;
mod refusal;
mod specialize;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use facts::{Fact, NULL, Origin, Shape, ShapeId};
pub use refusal::Refusal;
use rustc_hash::FxHashMap;

use crate::front;
use crate::ir::{Body, Constant};
use crate::types::Ty;
use crate::world::{ClassId, FieldId, MethodId, Obstacle, SiteId, World};

/// Somewhere that facts collect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cell {
    Field(FieldId),
    /// What the host's arrays of one shape hold at the launch.
    Supplied(ShapeId),
    /// What the kernel stores in arrays of one class.
    Stored(ClassId),
    /// What a method returns; zero if it returns nothing.
    Result(MethodId),
    Thrown,
}

/// What the kernel does with a field.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub read: bool,
    pub written: bool,
    /// Written, in an object that may be the host's.
    pub changed: bool,
}

/// What is known of a method that can run.
pub struct Reached {
    body: Arc<Body>,
    facts: Vec<Fact>,
    /// For each block that can run, how many of its instructions can complete.
    completed: Vec<Option<usize>>,
    /// The first call that was found to it.
    pub caller: Option<SiteId>,
    pub is_called_by_the_program: bool,
}

pub struct Flow {
    pub world: World,
    /// Whether several kernels share the objects. Arrays of one class then have one shape, so
    /// that an array which stays on the device has been seen under whichever a kernel expects.
    pub keeps: bool,
    pub shapes: Vec<Shape>,
    pub methods: BTreeMap<MethodId, Reached>,
    /// The fields that the device has room for.
    pub fields: BTreeMap<FieldId, Usage>,
    pub constants: BTreeSet<Constant>,
    /// The array shapes whose elements may be written.
    pub written: BTreeSet<ShapeId>,
    /// The array shapes whose elements may be read.
    pub read: BTreeSet<ShapeId>,
    shape_ids: FxHashMap<Shape, ShapeId>,
    cells: FxHashMap<Cell, (Fact, BTreeSet<MethodId>)>,
    initialized: FxHashMap<ClassId, Result<(), Obstacle>>,
    settled: FxHashMap<FieldId, Option<i64>>,
    stale: BTreeSet<MethodId>,
}

impl Flow {
    pub fn new(world: World, keeps: bool) -> Flow {
        let null = Shape { class: world.object, origin: Origin::Any };
        Flow {
            world,
            keeps,
            shapes: vec![null],
            methods: BTreeMap::new(),
            fields: BTreeMap::new(),
            constants: BTreeSet::new(),
            written: BTreeSet::new(),
            read: BTreeSet::new(),
            shape_ids: FxHashMap::default(),
            cells: FxHashMap::default(),
            initialized: FxHashMap::default(),
            settled: FxHashMap::default(),
            stale: BTreeSet::new(),
        }
    }

    /// Adds a method that threads start in.
    pub fn start_at(&mut self, entry: MethodId) {
        let index = vec![Fact::AnyNumber; self.world[entry].parameters().len()];
        self.enter(entry, &index, None);
    }

    /// Runs the analysis until nothing changes.
    pub fn solve(&mut self) {
        // Callees tend to have higher numbers, and finishing them first saves their callers passes.
        while let Some(method) = self.stale.pop_last() {
            self.evaluate(method);
        }
    }

    /// Records that the host has an object in a field or an array, and returns its shape.
    /// A `Class` object comes with the class that it stands for.
    pub fn observe(&mut self, cell: Cell, class: ClassId, mirrored: Option<ClassId>) -> ShapeId {
        let origin = match (mirrored, self.world[class].component, cell) {
            (Some(mirrored), ..) => Origin::Mirror(mirrored),
            _ if self.keeps => Origin::Any,
            (None, Some(_), Cell::Field(field)) => Origin::Field(field),
            (None, Some(_), Cell::Supplied(array)) => self.shapes[array].origin,
            _ => Origin::Any,
        };
        let shape = self.shape(class, origin);
        self.add(cell, &Fact::of([shape]));
        shape
    }

    pub fn shape(&mut self, class: ClassId, origin: Origin) -> ShapeId {
        *self.shape_ids.entry(Shape { class, origin }).or_insert_with(|| {
            self.shapes.push(Shape { class, origin });
            self.shapes.len() - 1
        })
    }

    /// The shape of a constant, which the host will supply from now on.
    pub fn constant(&mut self, constant: &Constant) -> ShapeId {
        self.constants.insert(constant.clone());
        let Shape { class, origin } = self.describe(constant);
        self.shape(class, origin)
    }

    /// The shape of one of [`Flow::constants`].
    pub fn shape_of_constant(&self, constant: &Constant) -> ShapeId {
        self.shape_ids[&self.describe(constant)]
    }

    fn describe(&self, constant: &Constant) -> Shape {
        match *constant {
            Constant::String(_) => Shape { class: self.world.string, origin: Origin::Any },
            Constant::Mirror(class) => {
                Shape { class: self.world.mirror, origin: Origin::Mirror(class) }
            }
        }
    }

    /// Every class that may have instances on the device.
    pub fn instantiated(&self) -> BTreeSet<ClassId> {
        self.shapes[1..].iter().map(|shape| shape.class).collect()
    }

    /// Every class whose mirror may be on the device.
    pub fn mirrored(&self) -> BTreeSet<ClassId> {
        let mirrored = |shape: &Shape| {
            if let Origin::Mirror(class) = shape.origin { Some(class) } else { None }
        };
        self.shapes.iter().filter_map(mirrored).collect()
    }

    /// The classes that a value may have.
    fn classes(&self, fact: &Fact) -> BTreeSet<ClassId> {
        fact.objects().map(|shape| self.shapes[shape].class).collect()
    }

    fn is_instance(&self, shape: ShapeId, of: ClassId) -> bool {
        self.world.is_subtype(self.shapes[shape].class, of)
    }

    fn add(&mut self, cell: Cell, fact: &Fact) {
        let (known, readers) = self.cells.entry(cell).or_default();
        if known.join(fact) {
            self.stale.extend(&*readers);
        }
    }

    fn watch(&mut self, cell: Cell, reader: MethodId) -> Fact {
        let (known, readers) = self.cells.entry(cell).or_default();
        readers.insert(reader);
        known.clone()
    }

    pub fn known(&self, cell: Cell) -> &Fact {
        self.cells.get(&cell).map_or(&Fact::Never, |(fact, _)| fact)
    }

    fn enter(&mut self, method: MethodId, args: &[Fact], caller: Option<SiteId>) {
        let reached = self.methods.entry(method).or_insert_with(|| {
            self.stale.insert(method);
            let body = Arc::new(front::lift(&mut self.world, method));
            let facts = vec![Fact::Never; body.types.len()];
            Reached {
                facts,
                completed: vec![None; body.blocks.len()],
                body,
                caller,
                is_called_by_the_program: false,
            }
        });
        reached.is_called_by_the_program |=
            caller.is_some_and(|site| self.world.is_the_programs(self.world[site].method));
        for (param, arg) in reached.body.blocks[0].params.iter().zip(args) {
            if reached.facts[param.index()].join(arg) {
                self.stale.insert(method);
            }
        }
    }

    /// The value of a static final number.
    fn settled(&mut self, field: FieldId) -> Option<i64> {
        *self.settled.entry(field).or_insert_with(|| {
            let (name, owner) = (self.world[field].name.clone(), self.world[field].owner);
            let (owner, is_number) =
                (self.world[owner].name.clone(), self.world[field].ty != Ty::Ref);
            is_number.then(|| self.world.host.constant(&owner, &name))?
        })
    }

    fn initialize(&mut self, class: ClassId) -> bool {
        let outcome = self.initialized.entry(class).or_insert_with(|| {
            let name = self.world[class].name.clone();
            self.world.host.initialize(&name)
        });
        outcome.is_ok()
    }
}
