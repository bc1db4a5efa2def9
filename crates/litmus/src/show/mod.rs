//! The result of a check as text, JSON or a picture.

mod graph;
mod json;
mod picture;
mod text;

pub(crate) use json::outcome;
pub use json::{file_json, json};
pub use picture::Picture;
pub(crate) use text::evidence;
pub use text::text;
