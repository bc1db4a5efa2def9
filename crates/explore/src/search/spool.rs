//! A list of vectors that moves to a nameless file when it outgrows its share of memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use crate::Error;

/// How many words are read from the file at a time, at the least and at the most.
const READ_WORDS: Range<usize> = 1 << 12..1 << 16;

/// Positions and lengths count vectors.
pub struct Spool {
    width: usize,
    /// Without a folder, vectors past the memory's share are [`Error::OutOfMemory`].
    folder: Option<PathBuf>,
    file: Option<File>,
    on_disk: u64,
    /// The words after those on disk.
    tail: Vec<u64>,
    max_tail: usize,
}

impl Spool {
    pub fn new(width: usize, folder: Option<PathBuf>, memory_bytes: u64) -> Spool {
        Spool {
            width,
            folder,
            file: None,
            on_disk: 0,
            tail: Vec::new(),
            max_tail: (memory_bytes as usize / 8).max(512),
        }
    }

    pub fn len(&self) -> u64 {
        self.on_disk + (self.tail.len() / self.width) as u64
    }

    /// Keeps its memory and its file, which are about to be filled again.
    pub fn clear(&mut self) {
        self.on_disk = 0;
        self.tail.clear();
    }

    #[inline]
    pub fn extend(&mut self, vectors: &[u64]) -> Result<(), Error> {
        if self.tail.len() + vectors.len() > self.max_tail {
            return self.write_out(vectors);
        }
        self.tail.extend_from_slice(vectors);
        Ok(())
    }

    fn offset(&self, position: u64) -> SeekFrom {
        SeekFrom::Start(8 * self.width as u64 * position)
    }

    fn write_out(&mut self, more: &[u64]) -> Result<(), Error> {
        let (folder, end) =
            (self.folder.as_ref().ok_or(Error::OutOfMemory)?, self.offset(self.on_disk));
        let mut write = || -> io::Result<()> {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(folder)?),
            };
            file.seek(end)?;
            [&self.tail[..], more]
                .iter()
                .try_for_each(|words| file.write_all(bytemuck::cast_slice(words)))
        };
        write().map_err(|cause| {
            Error::Disk(format!("cannot spill to {}: {cause}", folder.display()))
        })?;
        self.on_disk = self.len() + (more.len() / self.width) as u64;
        self.tail.clear();
        Ok(())
    }

    /// Hands a stretch of the vectors to `visit`, some at a time.
    pub fn read(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Some(mut file) = self.file.as_ref().filter(|_| range.start < self.on_disk) {
            let step =
                self.max_tail.clamp(READ_WORDS.start, READ_WORDS.end).div_ceil(self.width) as u64;
            let end = range.end.min(self.on_disk);
            let mut words = vec![0; step.min(end - range.start) as usize * self.width];
            for first in (range.start..end).step_by(step as usize) {
                let words = &mut words[..step.min(end - first) as usize * self.width];
                let read = file
                    .seek(self.offset(first))
                    .and_then(|_| file.read_exact(bytemuck::cast_slice_mut(words)));
                read.map_err(|cause| Error::Disk(format!("cannot read spilled states: {cause}")))?;
                visit(words)?;
            }
        }
        let in_memory = self.in_memory(range);
        if in_memory.is_empty() { Ok(()) } else { visit(in_memory) }
    }

    fn in_memory(&self, range: Range<u64>) -> &[u64] {
        let [start, end] = [range.start, range.end]
            .map(|position| position.saturating_sub(self.on_disk) as usize * self.width);
        &self.tail[start..end]
    }

    pub fn read_all(&self, visit: impl FnMut(&[u64]) -> Result<(), Error>) -> Result<(), Error> {
        self.read(0..self.len(), visit)
    }

    /// Hands a stretch of the vectors to `visit` all at once.
    pub fn with_stretch<T>(
        &self,
        range: Range<u64>,
        visit: impl FnOnce(&[u64]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if range.start >= self.on_disk {
            return visit(self.in_memory(range));
        }
        let mut all = Vec::with_capacity((range.end - range.start) as usize * self.width);
        self.read(range, |words| {
            all.extend_from_slice(words);
            Ok(())
        })?;
        visit(&all)
    }
}
