//! The classes, fields and methods that one kernel knows, linked as the JVM links them.

mod dispatch;
mod shadows;
mod sites;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
pub use sites::{Frame, MADE, Site};

use crate::classfile::{Bootstrap, ClassFile, Definition, Member, access};
use crate::ir::Fault;
use crate::types::{Name, Signature, Ty, class_named_by, descriptor_of, dotted};

/// The running JVM, as the compiler sees it. Class names are in internal form.
pub trait Host: Send {
    /// A class file, and whether it belongs to the JDK.
    fn class_file(&mut self, class: &str) -> Option<(Vec<u8>, bool)>;
    /// Runs a class's static initializer unless it has run. The error says how it failed.
    fn initialize(&mut self, class: &str) -> Result<(), String>;
    /// The bits of a static final primitive field, if they are settled.
    fn constant(&mut self, class: &str, field: &str) -> Option<i64>;
    /// Whether this is a valid regular expression.
    fn is_pattern(&mut self, text: &str) -> bool;
}

/// What cannot be linked or run, as the end of a sentence that names the place.
pub type Obstacle = String;

macro_rules! table {
    ($id:ident, $item:ty, $field:ident) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $id(pub u32);

        impl Index<$id> for World {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.0 as usize]
            }
        }

        impl IndexMut<$id> for World {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id.0 as usize]
            }
        }
    };
}

table!(ClassId, Class, classes);
table!(FieldId, Field, fields);
table!(MethodId, Method, methods);
table!(SiteId, Site, sites);

pub struct Class {
    pub name: Name,
    pub file: Arc<ClassFile>,
    pub parent: Option<ClassId>,
    /// Every class and interface above this one, and itself.
    pub ancestors: FxHashSet<ClassId>,
    /// For an array, what it holds.
    pub component: Option<ClassId>,
    /// The type of a variable of this class.
    pub ty: Ty,
    /// Whether it is the JDK's, or stands in for a part of it.
    pub platform: bool,
    pub fields: Vec<FieldId>,
    /// For the class of a lambda, where it is made.
    pub lambda: Option<(ClassId, Arc<Bootstrap>)>,
}

pub struct Field {
    pub owner: ClassId,
    pub name: Name,
    pub descriptor: Name,
    pub ty: Ty,
    pub flags: u16,
}

#[derive(Clone)]
pub struct Method {
    pub owner: ClassId,
    pub name: Name,
    pub descriptor: Name,
    pub flags: u16,
    /// Its place in the class file.
    pub index: usize,
    /// Whether it is a second copy of a method that has a substitute, which runs the bytecode after all.
    pub is_original: bool,
}

impl Field {
    pub fn is_static(&self) -> bool {
        self.flags & access::STATIC != 0
    }
}

impl Method {
    pub fn has_receiver(&self) -> bool {
        self.flags & access::STATIC == 0
    }

    /// The types of the parameters, the receiver first.
    pub fn parameters(&self) -> Vec<Ty> {
        let receiver = self.has_receiver().then_some(Ty::Ref);
        let declared = Signature::of(&self.descriptor).parameters.into_iter().map(Ty::of);
        receiver.into_iter().chain(declared.map(Ty::widened)).collect()
    }

    pub fn result(&self) -> Option<Ty> {
        Ty::of_result(Signature::of(&self.descriptor).result).map(Ty::widened)
    }
}

pub struct World {
    pub host: Box<dyn Host>,
    pub classes: Vec<Class>,
    fields: Vec<Field>,
    methods: Vec<Method>,
    sites: Vec<Site>,
    class_ids: FxHashMap<Name, ClassId>,
    method_ids: FxHashMap<(ClassId, usize), MethodId>,
    originals: FxHashMap<MethodId, MethodId>,
    site_ids: FxHashMap<Site, SiteId>,
    selected: FxHashMap<(ClassId, MethodId), Option<MethodId>>,
    /// The class made for each `invokedynamic` site of each class.
    pub linked: FxHashMap<(ClassId, Arc<Bootstrap>), ClassId>,
    pub object: ClassId,
    pub string: ClassId,
    pub mirror: ClassId,
    pub throwable: ClassId,
    /// The class of each of [`Fault::THROWABLE`].
    pub faults: Vec<ClassId>,
}

impl World {
    pub fn new(host: Box<dyn Host>) -> Result<World, Obstacle> {
        let unset = ClassId(0);
        let mut world = World {
            host,
            classes: Vec::new(),
            fields: Vec::new(),
            methods: Vec::new(),
            sites: Vec::new(),
            class_ids: FxHashMap::default(),
            method_ids: FxHashMap::default(),
            originals: FxHashMap::default(),
            site_ids: FxHashMap::default(),
            selected: FxHashMap::default(),
            linked: FxHashMap::default(),
            object: unset,
            string: unset,
            mirror: unset,
            throwable: unset,
            faults: Vec::new(),
        };
        world.object = world.class("java/lang/Object")?;
        for ty in Ty::PRIMITIVES {
            let file = ClassFile::default();
            let primitive = world.define(ty.keyword(), file, true)?;
            world[primitive].ty = ty;
        }
        // Arrays stay on the device between kernels, so their classes have the same numbers in all.
        for ty in Ty::PRIMITIVES {
            world.class(&format!("[{}", ty.descriptor()))?;
        }
        world.define("void", ClassFile::default(), true)?;
        world.string = world.class("java/lang/String")?;
        world.mirror = world.class("java/lang/Class")?;
        world.throwable = world.class("java/lang/Throwable")?;
        for (_, name) in Fault::THROWABLE {
            let class = world.class(name)?;
            world.faults.push(class);
        }
        Ok(world)
    }

    /// Finds a class, loading it and those above it if need be.
    pub fn class(&mut self, name: &str) -> Result<ClassId, Obstacle> {
        if let Some(&known) = self.class_ids.get(name) {
            return Ok(known);
        }
        if let Some(component) = name.strip_prefix('[') {
            let component = self.class(class_named_by(component))?;
            let interfaces = vec!["java/lang/Cloneable".into(), "java/io/Serializable".into()];
            let array = self.define(name, ClassFile::made(interfaces), true)?;
            self[array].component = Some(component);
            return Ok(array);
        }
        let shown = dotted(name);
        let missing = || format!("the class file of {shown} cannot be found");
        let (bytes, in_jdk) = self.host.class_file(name).ok_or_else(missing)?;
        let stands_in = name.starts_with("warpcheck/device/");
        let file = ClassFile::parse(&bytes, stands_in.then_some(shadows::unshadow))
            .map_err(|cause| format!("the class file of {shown} cannot be read: {cause}"))?;
        self.define(name, file, in_jdk || stands_in)
    }

    pub fn array_of(&mut self, component: ClassId) -> Result<ClassId, Obstacle> {
        self.class(&format!("[{}", descriptor_of(&self[component].name)))
    }

    pub fn define(
        &mut self,
        name: &str,
        file: ClassFile,
        platform: bool,
    ) -> Result<ClassId, Obstacle> {
        let parent = file.parent.as_ref().map(|parent| self.class(parent)).transpose()?;
        let mut ancestors = FxHashSet::default();
        for above in file.parent.iter().chain(&file.interfaces) {
            let above = self.class(above)?;
            ancestors.extend(&self[above].ancestors);
        }
        // An object's header has 16 bits for its class.
        let number = u16::try_from(self.classes.len()).map_err(|_| "there are too many classes")?;
        let id = ClassId(number.into());
        ancestors.insert(id);
        let fields = file.fields.iter().map(|field| self.define_field(id, field)).collect();
        self.class_ids.insert(name.into(), id);
        self.classes.push(Class {
            name: name.into(),
            file: Arc::new(file),
            parent,
            ancestors,
            component: None,
            ty: Ty::Ref,
            platform,
            fields,
            lambda: None,
        });
        Ok(id)
    }

    fn define_field(&mut self, owner: ClassId, field: &Definition) -> FieldId {
        let (name, descriptor) = (field.name.clone(), field.descriptor.clone());
        let ty = Ty::of(&descriptor);
        self.fields.push(Field { owner, name, descriptor, ty, flags: field.flags });
        FieldId(self.fields.len() as u32 - 1)
    }

    /// A field of `java.lang.Class` that exists only on the device, holding what a method of
    /// `ClassFacts` returned on the host. Its name is the method's, and `()`.
    pub fn class_fact(&mut self, method: &str, descriptor: &str) -> FieldId {
        self.made_field(self.mirror, access::FINAL, &format!("{method}()"), descriptor)
    }

    /// A static field of a stand-in that exists only on the device, holding what the host compiles from
    /// a valid regular expression. Its name is that between slashes, which no real field's has.
    pub fn pattern(&mut self, stand_in: &str, text: &str) -> Option<FieldId> {
        let owner = self.class(&format!("warpcheck/device/{stand_in}")).ok();
        let owner = owner.filter(|_| self.host.is_pattern(text))?;
        let flags = access::STATIC | access::FINAL;
        Some(self.made_field(owner, flags, &format!("/{text}/"), Ty::Ref.descriptor()))
    }

    fn made_field(&mut self, owner: ClassId, flags: u16, name: &str, descriptor: &str) -> FieldId {
        self.find_field(owner, name, descriptor).unwrap_or_else(|| {
            let field = self.define_field(owner, &Definition::new(flags, name, descriptor, None));
            self[owner].fields.push(field);
            field
        })
    }

    pub fn field(&mut self, member: &Member) -> Result<FieldId, Obstacle> {
        let owner = self.class(&member.owner)?;
        let name = || format!("{}.{}", dotted(&member.owner), member.name);
        let field = self.find_field(owner, &member.name, &member.descriptor);
        let field = field.ok_or_else(|| format!("there is no field {}", name()))?;
        // The host finds a field by its name alone.
        let siblings = self[self[field].owner].fields.iter();
        match siblings.filter(|&&other| self[other].name == member.name).count() {
            1 => Ok(field),
            _ => Err(format!("two fields are named {}, as after an obfuscator", name())),
        }
    }

    fn find_field(&self, class: ClassId, name: &str, descriptor: &str) -> Option<FieldId> {
        let wanted = |&f: &FieldId| &*self[f].name == name && &*self[f].descriptor == descriptor;
        self[class].fields.iter().copied().find(wanted).or_else(|| {
            let file = &self[class].file;
            let mut above = file.interfaces.iter().chain(&file.parent);
            above.find_map(|above| self.find_field(self.class_ids[above], name, descriptor))
        })
    }

    /// A class and its superclasses, the nearest first.
    pub fn lineage(&self, class: ClassId) -> impl Iterator<Item = ClassId> {
        std::iter::successors(Some(class), |&class| self[class].parent)
    }

    /// The fields of an instance, inherited ones included.
    pub fn instance_fields(&self, class: ClassId) -> Vec<FieldId> {
        let all = self.lineage(class).flat_map(|class| &self[class].fields);
        all.copied().filter(|&field| !self[field].is_static()).collect()
    }

    /// The type of an array class's elements.
    pub fn element(&self, class: ClassId) -> Option<Ty> {
        self[class].component.map(|component| self[component].ty)
    }

    pub fn is_subtype(&self, class: ClassId, of: ClassId) -> bool {
        match (self[class].component, self[of].component) {
            (Some(held), Some(wanted)) => self.is_subtype(held, wanted),
            _ => self[class].ancestors.contains(&of),
        }
    }
}
