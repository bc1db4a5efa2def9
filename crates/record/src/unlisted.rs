//! What a recording leaves out of the kernels that may run beside a launch.
//!
//! The injected library compiles this file too, so it uses only `std`.

use std::fmt;
use std::str::FromStr;

/// What a launch may share with earlier ones that may still be running, and are not among its overlaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unlisted {
    /// There are none.
    #[default]
    Nothing,
    /// Device variables, and what stored pointers lead to, but no allocation that both are passed.
    Variables,
    /// Anything.
    Arrays,
}

impl fmt::Display for Unlisted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["nothing", "variables", "arrays"][*self as usize])
    }
}

impl FromStr for Unlisted {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Unlisted, &'static str> {
        let mut all = [Unlisted::Nothing, Unlisted::Variables, Unlisted::Arrays].into_iter();
        all.find(|it| it.to_string() == text).ok_or("expected `variables` or `arrays`")
    }
}
