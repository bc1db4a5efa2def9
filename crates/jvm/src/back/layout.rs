//! Where everything is in device memory. Only the fields that the kernel uses have a place.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::flow::Flow;
use crate::ir::Constant;
use crate::world::{ClassId, FieldId};

/// The sizes of `Header` and, with room to spare, of `Status` in `threads.cu`.
const HEADER_BYTES: u32 = 16;
const STATUS_BYTES: u32 = 176;

pub struct Layout {
    /// From the start of the object, or of the image for a static field.
    pub offsets: FxHashMap<FieldId, u32>,
    /// Where in the image each constant's address is.
    pub constants: BTreeMap<Constant, u32>,
    /// Where the image's objects begin.
    pub statics_end: u32,
    ends: FxHashMap<ClassId, u32>,
}

impl Layout {
    pub fn new(flow: &Flow) -> Layout {
        let constants = flow.constants.iter().cloned().zip((STATUS_BYTES..).step_by(8)).collect();
        let (offsets, ends) = Default::default();
        let mut layout = Layout { offsets, constants, statics_end: 0, ends };
        let statics = flow.fields.keys().copied().filter(|&field| flow.world[field].is_static());
        let start = STATUS_BYTES + 8 * flow.constants.len() as u32;
        layout.statics_end = layout.place(flow, statics.collect(), start).next_multiple_of(16);
        // A class is numbered after its superclass.
        for (class, id) in flow.world.classes.iter().zip((0..).map(ClassId)) {
            let used = |field: &FieldId| {
                flow.fields.contains_key(field) && !flow.world[*field].is_static()
            };
            let start = class.parent.map_or(HEADER_BYTES, |parent| layout.ends[&parent]);
            let end =
                layout.place(flow, class.fields.iter().copied().filter(used).collect(), start);
            layout.ends.insert(id, end);
        }
        layout
    }

    fn place(&mut self, flow: &Flow, mut fields: Vec<FieldId>, mut end: u32) -> u32 {
        fields.sort_by_key(|&field| std::cmp::Reverse(flow.world[field].ty.bytes()));
        for field in fields {
            let bytes = flow.world[field].ty.bytes();
            end = end.next_multiple_of(bytes) + bytes;
            self.offsets.insert(field, end - bytes);
        }
        end
    }

    /// The size of an instance of a class that is not an array.
    pub fn bytes(&self, class: ClassId) -> u32 {
        self.ends[&class].next_multiple_of(16)
    }

    /// The fields of an instance that have a place.
    pub fn fields(&self, flow: &Flow, class: ClassId) -> Vec<FieldId> {
        let mut fields = flow.world.instance_fields(class);
        fields.retain(|field| self.offsets.contains_key(field));
        fields
    }
}
