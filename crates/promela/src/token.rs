//! Tokens, each with its place in a file as the user wrote it.

use std::rc::Rc;

use logos::Logos;
use report::{Diagnostic, Source};

use crate::Result;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub file: usize,
    pub start: usize,
    pub end: usize,
}

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    #[regex(r"[ \t\r\x0b\x0c\x1a\u{a0}]+|\\[ \t]*\r?\n|//[^\n]*")]
    Space,
    #[token("\n")]
    Newline,
    #[token("/*")]
    Comment,
    #[regex("[A-Za-z_][A-Za-z0-9_]*")]
    Name,
    #[regex("[0-9]+|0[xX][0-9a-fA-F]+")]
    Number,
    #[regex(r"'([^'\\\n]|\\.)'")]
    Character,
    #[regex(r#""([^"\\\n]|\\[^\r]|\\\r\n)*""#)]
    Text,
    #[regex(r"::|->|\+\+|--|<<|>>|<=|>=|==|!=|&&|\|\||\.\.|##|[-+*/%&|^~!?<>=()\[\]{},;:.@#]")]
    Symbol,
    /// Harmless where the preprocessor skips it.
    Other,
    End,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub text: Rc<str>,
    pub place: Place,
    pub starts_line: bool,
    pub follows_space: bool,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        &*self.text == text
    }

    /// This token, standing where another stood on its line.
    pub fn spaced_as(self, other: &Token) -> Token {
        Token { starts_line: other.starts_line, follows_space: other.follows_space, ..self }
    }
}

/// The text of some tokens, on one line.
pub fn spell(tokens: &[Token]) -> String {
    let gap = |token: &Token| if token.follows_space { " " } else { "" };
    let text: String = tokens.iter().flat_map(|token| [gap(token), &token.text]).collect();
    text.trim_start().to_owned()
}

/// Every file and command-line text that has been read.
#[derive(Default)]
pub struct Sources(pub Vec<Source>);

impl Sources {
    pub fn error(&self, place: Place, message: impl Into<String>) -> Diagnostic {
        self.0[place.file].error(place.start..place.end, message)
    }

    /// Such as `lock.pml:12`.
    pub fn locate(&self, place: Place) -> String {
        let source = &self.0[place.file];
        let name = std::path::Path::new(source.name()).file_name().unwrap_or_default();
        format!("{}:{}", name.to_string_lossy(), source.position(place.start).0)
    }

    pub fn tokenise(&mut self, source: Source) -> Result<Vec<Token>> {
        let (file, mut tokens) = (self.0.len(), Vec::new());
        let (mut lexer, mut starts_line, mut follows_space) =
            (Kind::lexer(source.text()), true, true);
        while let Some(kind) = lexer.next() {
            match kind.unwrap_or(Kind::Other) {
                Kind::Space => follows_space = true,
                Kind::Newline => (starts_line, follows_space) = (true, true),
                Kind::Comment => {
                    let unclosed = || source.error(lexer.span(), "this comment is never closed");
                    lexer.bump(lexer.remainder().find("*/").ok_or_else(unclosed)? + 2);
                    follows_space = true;
                }
                kind => {
                    let place = Place { file, start: lexer.span().start, end: lexer.span().end };
                    tokens.push(Token {
                        kind,
                        text: lexer.slice().into(),
                        place,
                        starts_line,
                        follows_space,
                    });
                    (starts_line, follows_space) = (false, false);
                }
            }
        }
        self.0.push(source);
        Ok(tokens)
    }
}
