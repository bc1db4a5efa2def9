//! litmus7's flags, so that the command line in an old log still works.

use std::ffi::OsString;

use report::{Diagnostic, Severity};

use crate::terminal;

/// Why each group of flags is not needed. Each takes one value; `-gpu` stands for all that start so.
const IGNORED: [(&[&str], &str); 4] = [
    (&["-gpu-verf-comp"], "the machine code is always checked"),
    (&["-mach", "-a", "-avail", "-ccopts", "-gcc", "-os", "-ws"], "the card is asked what it is"),
    (&["-speedcheck"], "a run always uses its whole budget"),
    (
        &[
            "-gpu",
            "-barrier",
            "-preload",
            "-mem",
            "-stride",
            "-st",
            "-affinity",
            "-launch",
            "-delay",
        ],
        "provocations are tuned by the run; --seed fixes them",
    ),
];

/// Takes litmus7's flags out of a `litmus run` command line, with a note for each. The argument
/// parser cannot: it would read `-mach` as four short flags.
pub fn without_litmus7_flags(mut words: Vec<OsString>) -> Vec<OsString> {
    if words.get(1..3).is_none_or(|command| command != ["litmus", "run"]) {
        return words;
    }
    let mut at = 3;
    while let Some([flag, value]) = words.get(at..at + 2).filter(|pair| pair[0] != "--") {
        let flag = flag.to_string_lossy();
        let names = |name: &&str| *name == flag || *name == "-gpu" && flag.starts_with(name);
        match IGNORED.iter().find(|(group, _)| group.iter().any(names)) {
            Some((_, reason)) => {
                let note = format!("litmus7's `{flag} {}` is ignored: {reason}", value.display());
                terminal::print_diagnostic(&Diagnostic::new(Severity::Note, note));
                words.drain(at..at + 2);
            }
            None => at += 1,
        }
    }
    words
}

/// A count, which may end in `k`, `M` or `G` as litmus7's do.
pub fn count(text: &str) -> Result<u64, &'static str> {
    let units = [(['k', 'K'], 1_000), (['m', 'M'], 1_000_000), (['g', 'G'], 1_000_000_000)];
    let scaled =
        units.into_iter().find_map(|(letters, unit)| Some((text.strip_suffix(letters)?, unit)));
    let (digits, unit) = scaled.unwrap_or((text, 1));
    let count = digits.parse::<u64>().ok().and_then(|count| count.checked_mul(unit));
    count.filter(|&count| count > 0).ok_or("expected a positive count, such as 50000 or 10M")
}
