//! What the device's runtime needs to know of classes.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::Emitter;
use super::instruction::class_test;
use crate::ir::Constant;
use crate::types::Ty;
use crate::world::ClassId;

impl Emitter<'_> {
    pub(super) fn tables(&self) -> String {
        let instantiated = self.flow.instantiated();
        let mut out = self.type_table(&instantiated);
        out += &self.subtype_test(&instantiated);
        let world = &self.flow.world;
        let faults = (1..)
            .zip(&world.faults)
            .map(|(number, class)| format!("case {number}: return {}; ", class.0));
        _ = writeln!(
            out,
            "INLINE u32 pending_type(Thread *t) {{\n    switch ((u64)t->thrown) {{ {}}}\n    return header(t->thrown)->type;\n}}",
            faults.collect::<String>()
        );
        out += "HELPER Ref mirror_of(Thread *t, u32 type) {\n    u32 offset = 0;\n    switch (type) {\n";
        for (constant, offset) in &self.layout.constants {
            if let Constant::Mirror(class) = constant {
                _ = writeln!(out, "    case {}: offset = {offset}; break;", class.0);
            }
        }
        out += "    }\n    return *field<Ref>((Ref)t->status, offset);\n}\n";
        out += "OUTLINE Ref new_array_of(Thread *t, u32 component, i32 length, u32 site) {\n    u32 type = 0, bytes = 0;\n    switch (component) {\n";
        for &array in &instantiated {
            if let Some(component) = world[array].component {
                _ = writeln!(
                    out,
                    "    case {}: type = {}; bytes = {}; break;",
                    component.0,
                    array.0,
                    world[component].ty.bytes()
                );
            }
        }
        out + "    default: fail(t->status, UNSUPPORTED, site);\n    }\n    return new_array(t, type, bytes, length, site);\n}\n"
    }

    fn type_table(&self, instantiated: &BTreeSet<ClassId>) -> String {
        let world = &self.flow.world;
        let (mut types, mut offsets) = (String::new(), vec!["0".to_owned()]);
        for class in (0..=instantiated.last().map_or(0, |last| last.0)).map(ClassId) {
            if !instantiated.contains(&class) {
                types += "{},";
            } else if let Some(component) = world[class].component {
                let ty = world[component].ty;
                _ = write!(
                    types,
                    "\n    {{{}, 0, 0, {}, {}}},",
                    ty.bytes(),
                    component.0,
                    ty == Ty::Ref
                );
            } else {
                let first = offsets.len();
                let fields = self.layout.fields(self.flow, class).into_iter();
                offsets.extend(
                    fields
                        .filter(|&f| world[f].ty == Ty::Ref)
                        .map(|f| self.layout.offsets[&f].to_string()),
                );
                _ = write!(
                    types,
                    "\n    {{{}, {first}, {}, NO_TYPE, false}},",
                    self.layout.bytes(class),
                    offsets.len() - first
                );
            }
        }
        format!(
            "static __device__ const Type TYPES[] = {{{types}\n}};\n\
             static __device__ const u32 REFERENCE_OFFSETS[] = {{{}}};\n\
             INLINE const Type &type_of(Ref object) {{ return TYPES[header(object)->type]; }}\n\
             INLINE u32 reference_offset(u32 index) {{ return REFERENCE_OFFSETS[index]; }}\n",
            offsets.join(", ")
        )
    }

    /// Covers what arrays hold and what mirrors stand for, which is all that is tested at run time.
    fn subtype_test(&self, instantiated: &BTreeSet<ClassId>) -> String {
        let (world, mirrored) = (&self.flow.world, self.flow.mirrored());
        let components = instantiated.iter().filter_map(|&array| world[array].component);
        let wanted: BTreeSet<_> = components.chain(mirrored.iter().copied()).collect();
        let mut out = "OUTLINE bool is_subtype(u32 type, u32 of) {\n    switch (of) {\n".to_owned();
        for of in wanted {
            let below =
                instantiated.union(&mirrored).copied().filter(|&class| world.is_subtype(class, of));
            let below: Vec<_> = below.collect();
            if below != [of] {
                _ = writeln!(out, "    case {}: return {};", of.0, class_test("type", &below));
            }
        }
        out + "    }\n    return type == of;\n}\n"
    }
}
