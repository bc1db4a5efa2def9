//! Compiles Java bytecode to CUDA, from a kernel and whatever it reaches, the JDK included.
//!
//! The folders are the flow of data: `classfile` reads, `world` links, `front` lifts to `ir`, `flow`
//! finds what can run, `opt` improves it, and `back` writes CUDA. `launch` reads the host's
//! code for `verify`. The compiler runs inside the JVM
//! whose kernel it compiles, and sees that through [`Host`].

mod back;
mod classfile;
mod flow;
mod front;
pub mod inspect;
mod ir;
mod launch;
mod opt;
mod plan;
mod program;
mod types;
mod world;

pub use back::{Code, Variant};
pub use flow::Refusal;
pub use front::LambdaClue;
pub use program::{Holder, Program};
pub use world::{Frame, Host};
