//! Recordings of a CUDA program's kernel launches: the file, and the making of one.
//!
//! A [`Session`] has CUDA load the library in `injected/` into a program. What that
//! [captured](Captured) is saved as a [`Recording`].

mod arguments;
mod file;
mod jit;
mod logs;
mod merge;
mod recording;
mod save;
mod session;
mod tensor_box;
mod unlisted;
mod varying;
mod versioned;

pub use arguments::{Argument, Extents, Pointer};
pub use logs::Captured;
pub use recording::{Kernel, Launch, Overlap, Recording};
pub use session::Session;
pub use tensor_box::{ELEMENT_BYTES, MAP_BYTES, TensorBox};
pub use unlisted::Unlisted;
pub use versioned::read_versioned;
