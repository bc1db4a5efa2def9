use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::{Source, Span};

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// Bad input, or a violation.
    Error,
    /// Something suspect.
    Warning,
    /// Something worth knowing.
    Note,
}

/// A message in the style of a compiler's: what happened, where, and what to do about it.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    severity: Severity,
    message: String,
    labels: Vec<Label>,
    footers: Vec<(Level<'static>, String)>,
}

/// A marked place, holding its own lines so that a diagnostic outlives its source.
#[derive(Clone, Debug)]
struct Label {
    file: String,
    first_line: usize,
    lines: String,
    span: Span,
    text: String,
}

impl Diagnostic {
    /// A diagnostic that points nowhere yet.
    pub fn new(severity: Severity, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity, message: message.into(), labels: Vec::new(), footers: Vec::new() }
    }

    /// An error that points nowhere yet.
    pub fn error(message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Severity::Error, message)
    }

    /// Marks a place, with a text that may be empty. The first place marked is the main one.
    pub fn at(mut self, source: &Source, span: Span, text: impl Into<String>) -> Diagnostic {
        let all = source.text();
        let start = all.floor_char_boundary(span.start);
        let end = all.floor_char_boundary(span.end).max(start);
        let from = all[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let to = all[end..].find('\n').map_or(all.len(), |newline| end + newline + 1);
        self.labels.push(Label {
            file: source.name().to_owned(),
            first_line: source.position(start).0,
            lines: all[from..to].to_owned(),
            span: start - from..end - from,
            text: text.into(),
        });
        self
    }

    /// Adds a fact below the message.
    pub fn note(mut self, text: impl Into<String>) -> Diagnostic {
        self.footers.push((Level::NOTE, text.into()));
        self
    }

    /// Adds advice below the message.
    pub fn help(mut self, text: impl Into<String>) -> Diagnostic {
        self.footers.push((Level::HELP, text.into()));
        self
    }

    /// The first line, without the severity.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The whole diagnostic with terminal colours. `Display` gives it plain.
    pub fn styled(&self) -> String {
        self.render(&Renderer::styled())
    }

    fn render(&self, renderer: &Renderer) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
            Severity::Note => Level::NOTE,
        };
        let snippets = self.labels.iter().enumerate().map(|(index, label)| {
            let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let text = Some(label.text.as_str()).filter(|text| !text.is_empty());
            Snippet::source(&label.lines)
                .path(&label.file)
                .line_start(label.first_line)
                .annotation(kind.span(label.span.clone()).label(text))
        });
        let footers = self.footers.iter().map(|(level, text)| level.clone().message(text));
        let title = level.primary_title(&self.message);
        renderer.render(&[Group::with_title(title).elements(snippets).elements(footers)])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

impl std::error::Error for Diagnostic {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_at_line_and_column() {
        let source = Source::new("m.dve", "byte a;\r\nbyte é b;\r\n");
        let text = source.error(17..18, "expected `;`").help("add one").to_string();
        assert!(text.starts_with("error: expected `;`"), "{text}");
        assert!(text.contains("m.dve:2:8") && text.contains("help: add one"), "{text}");
    }

    #[test]
    fn points_at_the_end_of_an_empty_or_cut_file() {
        assert!(Source::new("a", "").error(0..0, "cut").to_string().contains("a:1:1"));
        assert!(Source::new("a", "xy").error(2..9, "cut").to_string().contains("a:1:3"));
    }
}
