//! Reads any dialect, or a litmus7 log, into [`Test`]s.

mod asynchronous;
mod code;
mod cursor;
mod layout;
mod names;
mod nvidia;
mod proposition;
mod qualifiers;
mod recovery;
mod resolve;
mod scope_tree;
mod table;
mod types;

use std::sync::Arc;

use report::{Diagnostic, Source, Span};

use self::cursor::{Cursor, Kind};
use crate::{Dialect, Quantifier, Test};

/// The largest text that [`parse`] accepts.
pub const MAX_BYTES: usize = 16 << 20;

/// The line that follows the test in a log.
pub(crate) const END_OF_LOGGED_TEST: &str = "Generated assembler";

/// The tests in a source: one, unless it is a template, a log of several, or asks several questions.
pub fn parse(source: Source) -> Result<Vec<Test>, Diagnostic> {
    if source.text().len() > MAX_BYTES {
        let (name, limit) = (source.name(), MAX_BYTES >> 20);
        return Err(Diagnostic::error(format!(
            "{name} is over the limit of {limit} MiB for a test"
        )));
    }
    let source = Arc::new(match source.text().contains('\n') {
        true => source,
        false => Source::new(source.name(), source.text().replace('\r', "\n")),
    });
    let logged = logged_tests(source.text());
    if logged.is_empty() {
        return one_text(&source, 0..source.text().len(), None);
    }
    let read =
        |(banner, extent): (Span, Span)| one_text(&source, extent, Some(&source.text()[banner]));
    Ok(logged.into_iter().map(read).collect::<Result<Vec<_>, _>>()?.concat())
}

/// The banner and the test of each entry in a log.
fn logged_tests(text: &str) -> Vec<(Span, Span)> {
    let (mut found, mut offset) = (Vec::new(), 0);
    let (mut banner, mut start) = (0..0, None);
    for line in text.split_inclusive('\n') {
        let (here, trimmed) = (offset, line.trim());
        offset += line.len();
        if trimmed == END_OF_LOGGED_TEST {
            found.push((banner.clone(), start.take().unwrap_or(banner.end)..here));
            banner = offset..offset;
        } else if trimmed.starts_with('%') && trimmed.ends_with('%') {
            banner = if banner.end == here { banner.start..offset } else { here..offset };
        } else if trimmed.starts_with("GPU_PTX ") {
            start = Some(here);
        }
    }
    found
}

fn one_text(
    source: &Arc<Source>,
    extent: Span,
    banner: Option<&str>,
) -> Result<Vec<Test>, Diagnostic> {
    let cursor = Cursor::new(source, extent.clone());
    let first = cursor.peek();
    let dialect = match first.text {
        "GPU_PTX" => Dialect::GpuPtx,
        "PTX" | "ptx" => Dialect::Dat3m,
        word if word.starts_with(['.', '$']) || word.starts_with('d') && word.contains(".b") => {
            return nvidia::read(source, extent);
        }
        _ if first.kind == Kind::End => {
            return Err(Diagnostic::error(format!("{} holds no test", source.name())));
        }
        _ => {
            let error = cursor.unexpected("a litmus test for PTX");
            return Err(
                error.note("a test starts with `GPU_PTX NAME`, `PTX NAME` or `.global NAME;`")
            );
        }
    };
    Ok(vec![table::read(source, extent, dialect, banner)?])
}

impl Test {
    /// Replaces the test's condition. Without a quantifier, `text` is an `exists`.
    pub fn set_condition(&mut self, text: &Source) -> Result<(), Diagnostic> {
        let cursor = &mut Cursor::new(text, 0..text.text().len());
        let quantifier = proposition::quantifier(cursor).unwrap_or(Quantifier::Exists);
        let mut parts = vec![proposition::proposition(cursor, self)?];
        // Outcomes are printed as `0:r0=1; x=2;`, and may be pasted back.
        while cursor.eat(";") && cursor.peek().kind != Kind::End {
            parts.push(proposition::proposition(cursor, self)?);
        }
        if cursor.peek().kind != Kind::End {
            return Err(cursor.unexpected("the end of the condition"));
        }
        let all = if parts.len() == 1 {
            parts.remove(0)
        } else {
            crate::condition::Proposition::All(parts)
        };
        self.ask(quantifier, all, Vec::new())
    }
}
