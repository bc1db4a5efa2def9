//! Tokens, read on demand from a part of a source.

use std::ops::RangeInclusive;

use report::{Diagnostic, Source, Span};

pub(super) type Parsed<T> = Result<T, Diagnostic>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// A name, or an opcode with its qualifiers.
    Word,
    Number,
    Sign,
    End,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub span: Span,
}

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    pub source: &'a Source,
    /// The end of the last token taken.
    pub at: usize,
    end: usize,
}

const LONG_SIGNS: [&str; 8] = ["/\\", "\\/", "==", "!=", "<=", ">=", "&&", "||"];
const COMMENTS: [(&str, &str); 3] = [("(*", "*)"), ("/*", "*/"), ("//", "\n")];

impl<'a> Cursor<'a> {
    pub fn new(source: &'a Source, extent: Span) -> Cursor<'a> {
        Cursor { source, at: extent.start, end: extent.end }
    }

    /// The text from the next token on. A comment that never closes is left in it.
    pub fn rest(&self) -> &'a str {
        let mut rest = self.source.text()[self.at..self.end].trim_start();
        while let Some((open, close)) = COMMENTS.iter().find(|(open, _)| rest.starts_with(open)) {
            rest = match rest[open.len()..].split_once(close) {
                Some((_, after)) => after.trim_start(),
                None if *close == "\n" => "",
                None => break,
            };
        }
        rest
    }

    pub fn peek(&self) -> Token<'a> {
        let rest = self.rest();
        let in_word = |c: char| c.is_alphanumeric() || "_.%$".contains(c);
        let word_end =
            |from: usize| rest[from..].find(|c| !in_word(c)).map_or(rest.len(), |n| from + n);
        let (kind, length) = match rest.chars().next() {
            None => (Kind::End, 0),
            Some(first) if first.is_ascii_digit() => (Kind::Number, word_end(0)),
            Some(first) if in_word(first) => {
                let mut end = word_end(0);
                while rest[..end].contains('.') && rest[end..].starts_with("::") {
                    end = word_end(end + 2);
                }
                (Kind::Word, end)
            }
            Some(_) if LONG_SIGNS.iter().any(|sign| rest.starts_with(sign)) => (Kind::Sign, 2),
            Some(first) => (Kind::Sign, first.len_utf8()),
        };
        let start = self.end - rest.len();
        Token { kind, text: &rest[..length], span: start..start + length }
    }

    /// The token that follows `skipped` others.
    pub fn look(&self, skipped: usize) -> Token<'a> {
        let mut ahead = self.clone();
        for _ in 0..skipped {
            ahead.take();
        }
        ahead.peek()
    }

    pub fn take(&mut self) -> Token<'a> {
        let token = self.peek();
        self.at = token.span.end;
        token
    }

    /// Moves past `bytes` of [`Cursor::rest`], and returns them.
    pub fn take_text(&mut self, bytes: usize) -> &'a str {
        let rest = self.rest();
        self.at = self.end - rest.len() + bytes;
        &rest[..bytes]
    }

    pub fn sees(&self, text: &str) -> bool {
        self.peek().text == text
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.eat_any(&[text])
    }

    pub fn eat_any(&mut self, texts: &[&str]) -> bool {
        let token = self.peek();
        let found = texts.contains(&token.text);
        if found {
            self.at = token.span.end;
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    pub fn word(&mut self, wanted: &str) -> Parsed<Token<'a>> {
        if self.peek().kind == Kind::Word { Ok(self.take()) } else { Err(self.unexpected(wanted)) }
    }

    pub fn sees_number(&self) -> bool {
        self.peek().kind == Kind::Number || self.sees("-")
    }

    /// A decimal or hexadecimal integer that fits 64 bits, signed or not.
    pub fn number(&mut self) -> Parsed<i64> {
        let negative = self.eat("-");
        if self.peek().kind != Kind::Number {
            return Err(self.unexpected("a number"));
        }
        let token = self.take();
        let digits = token.text.strip_suffix('U').unwrap_or(token.text);
        let magnitude = match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
            Some(hexadecimal) => u64::from_str_radix(hexadecimal, 16),
            None => digits.parse(),
        };
        match magnitude {
            Ok(magnitude) if !negative => Ok(magnitude as i64),
            Ok(magnitude) if magnitude <= 1 << 63 => Ok((magnitude as i64).wrapping_neg()),
            _ => Err(self.error(&token.span, format!("`{}` is not a 64-bit integer", token.text))),
        }
    }

    /// A number in a range, and the comma after it.
    pub fn constant(&mut self, what: &str, range: RangeInclusive<i64>) -> Parsed<i64> {
        let span = self.peek().span;
        let number = self.sees_number().then(|| self.number()).transpose()?;
        self.eat(",");
        let wanted = || {
            self.error(
                &span,
                format!(
                    "{what} must stand here, as a number from {} to {}",
                    range.start(),
                    range.end()
                ),
            )
        };
        number.filter(|number| range.contains(number)).ok_or_else(wanted)
    }

    pub fn unexpected(&self, wanted: &str) -> Diagnostic {
        let token = self.peek();
        if COMMENTS.iter().any(|(open, _)| self.rest().starts_with(open)) {
            return self.error(&token.span, "this comment is never closed");
        }
        match token.kind {
            Kind::End => {
                self.error(&(self.at..self.at), format!("expected {wanted}, but the test ends"))
            }
            _ => self.error(&token.span, format!("expected {wanted}, found `{}`", token.text)),
        }
    }

    pub fn error(&self, span: &Span, message: impl Into<String>) -> Diagnostic {
        self.source.error(span.clone(), message)
    }
}

/// The `n` of `Pn`, `Tn` or `n`.
pub(super) fn thread_number(text: &str) -> Option<u32> {
    text.strip_prefix(['P', 'T']).unwrap_or(text).parse().ok()
}
