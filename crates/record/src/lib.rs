//! Recordings of a CUDA program's kernel launches: the file, and the making of one.

mod arguments;
mod file;
mod recording;

pub use recording::{Argument, Kernel, Launch, Pointer, Recording};
