//! How EXP's operators pick labels.

use regex_lite::Regex;

use super::INTERNAL;
use crate::Result;
use crate::syntax::{Kind, Parser};

/// Which part of a label a pattern must match.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Matching {
    /// The part before the first offer.
    Gate,
    Total,
    /// Any part; a renaming replaces the first.
    Partial,
    /// Any part; a renaming replaces them all.
    Multiple,
}

/// A bare name, or a quoted POSIX basic regular expression.
pub struct Pattern {
    regex: Regex,
    /// As it was written, with any quotes.
    text: String,
    matching: Matching,
}

/// A label's gate and its offers.
pub fn split_gate(label: &str) -> (&str, &str) {
    label.split_at(label.find(['!', '?', '(', ' ', '\t']).unwrap_or(label.len()))
}

impl Pattern {
    pub fn parse(parser: &mut Parser, matching: Matching) -> Result<Pattern> {
        let (span, text) = (parser.span(), parser.peek().to_owned());
        let body = match parser.kind() {
            Kind::Quoted => from_basic(parser.take().text.trim_matches('"')),
            _ => regex_lite::escape(parser.name()?.text),
        };
        let whole = matches!(matching, Matching::Gate | Matching::Total);
        let regex = Regex::new(&if whole { format!("^(?:{body})$") } else { body });
        let invalid = |cause| parser.source.error(span, format!("bad regular expression: {cause}"));
        Ok(Pattern { regex: regex.map_err(invalid)?, text, matching })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The one text that it matches, if it was written bare.
    pub fn name(&self) -> Option<&str> {
        (!self.text.starts_with('"')).then_some(&self.text)
    }

    fn split<'a>(&self, label: &'a str) -> (&'a str, &'a str) {
        if self.matching == Matching::Gate { split_gate(label) } else { (label, "") }
    }

    pub fn matches(&self, label: &str) -> bool {
        label != INTERNAL && self.regex.is_match(self.split(label).0)
    }

    /// Replaces what matches. `\1` to `\9` in the replacement stand for the pattern's groups.
    pub fn rename(&self, label: &str, replacement: &str) -> String {
        let escaped = replacement.replace('$', "$$");
        let template =
            (1..=9).fold(escaped, |text, n| text.replace(&format!("\\{n}"), &format!("${{{n}}}")));
        let (part, offers) = self.split(label);
        let limit = usize::from(self.matching != Matching::Multiple);
        self.regex.replacen(part, limit, template.as_str()).into_owned() + offers
    }
}

/// In a basic expression these characters are plain unless they follow a backslash.
fn from_basic(basic: &str) -> String {
    let (mut modern, mut characters) = (String::new(), basic.chars());
    while let Some(character) = characters.next() {
        let escaped = (character == '\\').then(|| characters.next()).flatten();
        let character = escaped.unwrap_or(character);
        if "(){}|+?".contains(character) != escaped.is_some() {
            modern.push('\\');
        }
        modern.push(character);
    }
    modern
}
