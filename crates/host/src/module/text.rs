//! Cuts the lines of an LLVM module into words. Their meaning is left to the back end.

use std::sync::Arc;

use kernel::Location;
use rustc_hash::FxHashMap;

/// The parts of a text between separators that are outside all brackets and quotes.
pub fn split(text: &str, separator: u8) -> Vec<&str> {
    let (mut parts, mut start, mut depth, mut quoted) = (Vec::new(), 0, 0, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'"' => quoted = !quoted,
            _ if quoted => {}
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth -= 1,
            _ if byte == separator && depth == 0 => {
                parts.push(text[start..at].trim());
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts.retain(|part| !part.is_empty());
    parts
}

/// The name that a text starts with, which may be in quotes, and the rest.
pub fn name(text: &str) -> (&str, &str) {
    let end = match text.strip_prefix('"') {
        Some(rest) => rest.find('"').map(|end| end + 2),
        None => text.find(|c: char| !c.is_ascii_alphanumeric() && !"_.$-".contains(c)),
    };
    text.split_at(end.unwrap_or(text.len()))
}

/// A line in pieces: each is some text, and the global name that follows it.
pub fn globals(mut line: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    std::iter::from_fn(move || {
        let mut quoted = false;
        let is_mark = |byte: u8| {
            quoted ^= byte == b'"';
            byte == b'@' && !quoted
        };
        let Some(at) = line.bytes().position(is_mark) else {
            return (!line.is_empty()).then(|| (std::mem::take(&mut line), None));
        };
        let (before, (global, rest)) = (&line[..at], name(&line[at + 1..]));
        line = rest;
        Some((before, Some(global)))
    })
}

pub fn is_type(word: &str) -> bool {
    let integer = word.strip_prefix('i').is_some_and(|bits| bits.parse::<u32>().is_ok());
    integer
        || word.starts_with(['%', '{', '<', '['])
        || ["void", "ptr", "float", "double", "half", "bfloat", "x86_fp80", "fp128"].contains(&word)
}

/// An argument or a parameter.
pub struct Operand<'t> {
    pub ty: &'t str,
    pub value: String,
    /// The type of the struct that it passes a copy of.
    pub copied: Option<&'t str>,
    /// Whether it points to where the result goes.
    pub is_result: bool,
}

impl<'t> Operand<'t> {
    pub fn list(text: &'t str) -> Vec<Operand<'t>> {
        split(text, b',').into_iter().filter(|part| *part != "...").map(Operand::new).collect()
    }

    fn new(text: &'t str) -> Operand<'t> {
        const EXPRESSIONS: [&str; 7] =
            ["getelementptr", "inttoptr", "ptrtoint", "bitcast", "add", "sub", "splat"];
        let words = split(text, b' ');
        let start = words.iter().position(|word| EXPRESSIONS.contains(word));
        Operand {
            ty: words[0],
            value: words[start.unwrap_or(words.len() - 1)..].join(" "),
            copied: words.iter().find_map(|word| word.strip_prefix("byval(")?.strip_suffix(')')),
            is_result: words.iter().any(|word| word.starts_with("sret(")),
        }
    }
}

/// What stands between the first parenthesis of a text and the one that closes it.
pub fn parenthesised(text: &str) -> &str {
    let rest = &text[text.find('(').unwrap_or(text.len())..];
    let group = split(rest, b' ').first().copied().unwrap_or("()").trim_end_matches(',');
    group.get(1..group.len() - 1).unwrap_or_default()
}

/// The bytes of a string's literal, whose escapes are two hexadecimal digits.
pub fn unescape(literal: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), literal.trim_matches('"').as_bytes());
    while let Some((&first, after)) = rest.split_first() {
        let digits = after
            .get(..2)
            .filter(|_| first == b'\\')
            .and_then(|digits| str::from_utf8(digits).ok());
        let escaped = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(escaped.unwrap_or(first));
        let doubled = first == b'\\' && after.first() == Some(&b'\\');
        rest = &after[if escaped.is_some() { 2 } else { doubled.into() }..];
    }
    String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned()
}

/// A module's metadata, by number.
#[derive(Default)]
pub struct Metadata<'t> {
    pub nodes: FxHashMap<&'t str, &'t str>,
    files: FxHashMap<&'t str, Arc<str>>,
}

impl<'t> Metadata<'t> {
    fn field(&self, node: &str, key: &str) -> Option<&'t str> {
        let fields = split(parenthesised(self.nodes.get(node)?), b',');
        fields.into_iter().find_map(|field| field.strip_prefix(key)?.strip_prefix(": "))
    }

    /// Where an instruction is in the source.
    pub fn locate(&mut self, line: &str) -> Option<Location> {
        let mut node = line.rsplit_once("!dbg ")?.1.split([',', ' ']).next()?;
        while let Some(call) = self.field(node, "inlinedAt") {
            node = call;
        }
        let scope = self.field(node, "scope")?;
        if !self.files.contains_key(scope) {
            let file = self.field(scope, "file")?;
            let [folder, name] =
                ["directory", "filename"].map(|key| self.field(file, key).map(unescape));
            let path = std::path::Path::new(&folder?).join(name?);
            self.files.insert(scope, path.to_string_lossy().into());
        }
        Some(Location {
            file: self.files[scope].clone(),
            line: self.field(node, "line")?.parse().ok()?,
            column: 0,
        })
    }
}
