//! Source positions, with the chain of calls that led to each.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::ir::handle;

handle!(
    /// An entry of [`Places`]. The default is nowhere.
    Place
);

/// A position in a source file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// The path.
    pub file: Arc<str>,
    /// The line, from 1; 0 when unknown.
    pub line: u32,
    /// The column, from 1; 0 when unknown.
    pub column: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A source file.
#[derive(Clone, Debug, Default)]
pub(crate) struct File {
    pub path: Arc<str>,
    /// Whether it belongs to a compiler, a toolkit or Warpcheck.
    pub library: bool,
}

impl File {
    pub fn new(path: &str) -> File {
        const LIBRARIES: [&str; 7] = [
            "/bin/../",
            "/usr/include/",
            "/lib/clang/",
            "/warpcheck-include-",
            "/nvidia/cu1",
            "/usr/local/cuda",
            "/triton/language/",
        ];
        let here = std::env::current_dir().unwrap_or_default();
        let short = std::path::Path::new(path).strip_prefix(here).ok().and_then(|p| p.to_str());
        let library = LIBRARIES.iter().any(|part| path.contains(part));
        File { path: short.unwrap_or(path).into(), library }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Frame {
    file: u32,
    line: u32,
    column: u32,
    caller: Place,
}

/// The source positions of one kernel.
#[derive(Clone, Debug)]
pub struct Places {
    files: Arc<[File]>,
    frames: Vec<Frame>,
    known: FxHashMap<Frame, Place>,
}

impl Default for Places {
    fn default() -> Places {
        Places::new([File::default()].into())
    }
}

impl Places {
    pub(crate) fn new(files: Arc<[File]>) -> Places {
        Places { files, frames: vec![Frame::default()], known: FxHashMap::default() }
    }

    pub(crate) fn add(&mut self, file: u32, line: u32, column: u32, caller: Place) -> Place {
        let frame = Frame { file, line, column, caller };
        *self.known.entry(frame).or_insert_with(|| {
            self.frames.push(frame);
            Place(self.frames.len() as u32 - 1)
        })
    }

    /// A place that is newer than all so far.
    pub(crate) fn next(&self) -> Place {
        Place(self.frames.len() as u32)
    }

    /// Takes in another kernel's positions. Returns the new number of each.
    pub(crate) fn append(&mut self, other: &Places) -> impl Fn(Place) -> Place + use<> {
        let (files, frames) = (self.files.len() as u32, self.frames.len() as u32);
        let renumber =
            move |place: Place| if place.0 == 0 { place } else { Place(place.0 + frames) };
        self.files = self.files.iter().chain(&*other.files).cloned().collect();
        self.frames.extend(other.frames.iter().map(|frame| Frame {
            file: frame.file + files,
            caller: renumber(frame.caller),
            ..*frame
        }));
        renumber
    }

    /// Whether a place is in a compiler's, a toolkit's or Warpcheck's own headers.
    pub fn in_library(&self, place: Place) -> bool {
        self.files[self.frames[place.index()].file as usize].library
    }

    /// The call that a place was inlined at.
    pub fn caller(&self, place: Place) -> Place {
        self.frames[place.index()].caller
    }

    /// The calls in the user's own code that lead to where a place is [shown](Places::locate),
    /// innermost first.
    pub fn callers(&self, place: Place) -> Vec<Location> {
        let outer =
            |&place: &Place| Some(self.caller(place)).filter(|&call| call != Place::default());
        let mut all: Vec<Location> =
            std::iter::successors(Some(place), outer).map(|call| self.locate(call)).collect();
        all.dedup_by(|a, b| (&a.file, a.line) == (&b.file, b.line));
        all.split_off(1)
    }

    /// The innermost position in the user's own code: a call, where the place is in a library.
    pub fn locate(&self, mut place: Place) -> Location {
        while self.in_library(place) && self.frames[place.index()].caller != Place::default() {
            place = self.frames[place.index()].caller;
        }
        let Frame { file, line, column, .. } = self.frames[place.index()];
        Location { file: self.files[file as usize].path.clone(), line, column }
    }
}

/// Source files, read when a diagnostic first points into them.
#[derive(Debug, Default)]
pub struct Sources(FxHashMap<Arc<str>, Option<report::Source>>);

impl Sources {
    /// The text of a file, if it can be read.
    pub fn get(&mut self, file: &Arc<str>) -> Option<&report::Source> {
        let path = std::path::Path::new(&**file);
        // PTX may name any path, and only plain files are sure to end.
        let read = || path.is_file().then(|| report::Source::read(path).ok()).flatten();
        self.0.entry(file.clone()).or_insert_with(read).as_ref()
    }

    /// The code on a line, without its comment and with single spaces, so that it outlasts edits
    /// elsewhere. It is empty if the file cannot be read.
    pub fn code(&mut self, location: &Location) -> String {
        let index = location.line.checked_sub(1);
        let line =
            self.get(&location.file).and_then(|file| file.text().lines().nth(index? as usize));
        let code = line.unwrap_or_default().split("//").next().unwrap_or_default();
        code.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Marks a location in a diagnostic, or names it in a note when its file cannot be read.
    pub fn mark(
        &mut self,
        diagnostic: report::Diagnostic,
        location: &Location,
        text: &str,
    ) -> report::Diagnostic {
        let found = self.get(&location.file).and_then(|source| {
            let mut lines = source.text().split_inclusive('\n');
            let before = lines.by_ref().take(location.line.checked_sub(1)? as usize);
            let start: usize = before.map(str::len).sum();
            let line = lines.next()?.trim_end();
            let indent = line.len() - line.trim_start().len();
            Some((source, start + indent..start + line.len()))
        });
        match found {
            Some((source, span)) => diagnostic.at(source, span, text),
            None => diagnostic.note(format!("{location}: {text}")),
        }
    }
}
