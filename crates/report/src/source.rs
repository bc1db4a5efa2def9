use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::Diagnostic;

/// A range of bytes in a [`Source`].
pub type Span = Range<usize>;

/// A text input, with the name that diagnostics call it by.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// The largest file that [`Source::read`] accepts.
    pub const MAX_BYTES: u64 = 4 << 30;

    /// Text that did not come from a file, such as an argument.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Source {
        Source { name: name.into(), text: text.into() }
    }

    /// Reads a file. A byte-order mark picks the encoding, else it is UTF-8 with bad bytes replaced.
    /// Lines that end in a carriage return alone get a newline instead. The file becomes an input,
    /// which no [`output`](crate::output) may overwrite.
    pub fn read(path: &Path) -> Result<Source, Diagnostic> {
        Source::read_at_most(path, Self::MAX_BYTES)
    }

    /// As [`Source::read`], for a format with a lower limit, in whole MiB.
    pub fn read_at_most(path: &Path, limit: u64) -> Result<Source, Diagnostic> {
        let name = path.display().to_string();
        let unreadable =
            |cause: std::io::Error| Diagnostic::error(format!("cannot read {name}: {cause}"));
        let file = File::open(path).map_err(unreadable)?;
        crate::output::protect(path);
        let size = file.metadata().map_err(unreadable)?.len();
        let mut text = String::new();
        if size <= limit {
            text.try_reserve(size as usize).map_err(|cause| unreadable(cause.into()))?;
            let decoder = DecodeReaderBytesBuilder::new()
                .encoding(Some(UTF_8))
                .bom_override(true)
                .build_with_buffer(file, vec![0; 1 << 16]);
            decoder
                .and_then(|decoder| decoder.take(limit + 1).read_to_string(&mut text))
                .map_err(unreadable)?;
        }
        if size.max(text.len() as u64) > limit {
            let (limit, unit) =
                if limit < 1 << 30 { (limit >> 20, "MiB") } else { (limit >> 30, "GiB") };
            return Err(Diagnostic::error(format!("{name} is over the limit of {limit} {unit}")));
        }
        if text.contains('\r') && !text.contains('\n') {
            text = text.replace('\r', "\n");
        }
        Ok(Source { name, text })
    }

    /// The path or label of this input.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole text.
    #[inline]
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line and column of a byte offset, both counted from 1.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let before = &self.text[..self.text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = before.bytes().filter(|&byte| byte == b'\n').count() + 1;
        (line, before[line_start..].chars().count() + 1)
    }

    /// An error that points at `span`.
    pub fn error(&self, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self, span, "")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_and_stray_bytes_are_ordinary() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("input");
        for (bytes, text) in [
            (&b"\xef\xbb\xbfab"[..], "ab"),
            (b"\xff\xfea\0b\0", "ab"),
            (b"a\xe9b", "a\u{fffd}b"),
            (b"a\rb\r", "a\nb\n"),
        ] {
            std::fs::write(&path, bytes).unwrap();
            assert_eq!(Source::read(&path).unwrap().text(), text);
        }
    }

    #[test]
    fn columns_count_characters() {
        assert_eq!(Source::new("a", "x\r\né y").position(6), (2, 3));
    }
}
