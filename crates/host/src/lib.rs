//! Reads a CUDA program's host code for the launches that it makes.
//!
//! [`Module::compile`] turns one file's host code into PTX. [`read`] links some modules, lifts
//! their functions as kernels are lifted, and executes them symbolically. [`Launches::describe`] then
//! says what a launch means for one kernel's parameters, as a [`Description`].
//!
//! The invariant: every launch that the code can make is an instance of one that is found. What is
//! not followed becomes a value that may be anything, and is marked as such.

mod describe;
mod description;
mod example;
mod execute;
mod launch;
mod library;
mod memory;
mod module;
mod overlap;
mod pending;
mod program;
mod reading;
mod value;

pub use description::{Amount, Description, Input, Outside, Pointer, Slot};
pub use example::{Array, Element, Example};
use launch::Launch;
pub use module::Module;
pub use overlap::Overlap;
pub use reading::{Launches, Reading, View, read};

/// A kernel's name without the namespaces that differ in each build.
pub fn without_build(name: &str) -> String {
    let before = |part: &str| part[..part.find("_INTERNAL_").unwrap_or(part.len())].to_owned();
    name.split_inclusive("::").map(before).collect()
}

/// A symbol as its source spells it. Those of one file's own functions differ in each build.
pub fn stable_name(symbol: &str) -> String {
    let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let spelt = parsed.and_then(|parsed| parsed.demangle(&Default::default()).ok());
    without_build(&spelt.unwrap_or_else(|| symbol.to_owned()))
}

/// A function's [stable name](stable_name) without its scopes, arguments and types.
fn bare_name(name: &str) -> &str {
    let name = name.rsplit("(anonymous namespace)").next().unwrap_or(name);
    let scoped = name.split(['(', '<']).next().unwrap_or(name);
    scoped.rsplit([':', ' ']).next().unwrap_or(scoped)
}
