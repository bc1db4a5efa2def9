//! The texts of strings, fields and model values.

use std::sync::RwLock;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// A text's number. As in TLC, texts are ordered by where they were first met.
pub type Name = u32;

#[derive(Default)]
pub struct Names(RwLock<IndexSet<Box<str>, FxBuildHasher>>);

impl Names {
    pub fn intern(&self, text: &str) -> Name {
        let known = self.0.read().expect("no holder panics").get_index_of(text);
        let add = || self.0.write().expect("no holder panics").insert_full(text.into()).0;
        known.unwrap_or_else(add) as Name
    }

    pub fn text(&self, name: Name) -> String {
        self.0.read().expect("no holder panics")[name as usize].to_string()
    }
}
