//! A list of states that moves to a nameless file when it outgrows its share of memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use crate::Error;
use crate::staging::Staging;

/// How many bytes are read from the file at a time, at the least and at the most.
const READ_BYTES: Range<usize> = 1 << 15..1 << 19;

/// Positions and lengths count states. Where those are whole words, so is what it hands out.
pub struct Spool {
    /// The bytes of a state.
    size: usize,
    /// Without a folder, states past the memory's share are [`Error::OutOfMemory`].
    folder: Option<PathBuf>,
    file: Option<File>,
    on_disk: u64,
    /// What follows those on disk, in its first `tail_bytes`.
    tail: Staging,
    tail_bytes: usize,
    max_tail_bytes: usize,
}

pub fn unwritable(folder: &Path, cause: io::Error) -> Error {
    Error::Disk(format!("cannot spill to {}: {cause}", folder.display()))
}

pub fn unreadable(cause: io::Error) -> Error {
    Error::Disk(format!("cannot read spilled states: {cause}"))
}

impl Spool {
    pub fn new(size: usize, folder: Option<PathBuf>, tail: Staging, memory_bytes: u64) -> Spool {
        let max_tail_bytes = (memory_bytes as usize).max(4096);
        Spool { size, folder, file: None, on_disk: 0, tail, tail_bytes: 0, max_tail_bytes }
    }

    pub fn len(&self) -> u64 {
        self.on_disk + (self.tail_bytes / self.size) as u64
    }

    /// Keeps its memory and its file, which are about to be filled again.
    pub fn clear(&mut self) {
        (self.on_disk, self.tail_bytes) = (0, 0);
    }

    #[inline]
    pub fn extend(&mut self, states: &[u8]) -> Result<(), Error> {
        match self.lengthen(states.len())? {
            Some(place) => place.copy_from_slice(states),
            None => self.write_out(&[states])?,
        }
        Ok(())
    }

    /// Copies the parts on all threads of the current pool.
    pub fn extend_from_all(&mut self, parts: &[&[u8]]) -> Result<(), Error> {
        let Some(mut rest) = self.lengthen(parts.iter().map(|part| part.len()).sum())? else {
            return self.write_out(parts);
        };
        let places = Vec::from_iter(parts.iter().filter_map(|it| rest.split_off_mut(..it.len())));
        places.into_par_iter().zip(parts).for_each(|(place, part)| place.copy_from_slice(part));
        Ok(())
    }

    /// So many more bytes of the tail, unless that takes it past its share.
    #[inline]
    fn lengthen(&mut self, bytes: usize) -> Result<Option<&mut [u8]>, Error> {
        let (start, end) = (self.tail_bytes, self.tail_bytes + bytes);
        if end > self.max_tail_bytes {
            return Ok(None);
        } else if end > self.tail.len() {
            self.tail.reserve((2 * end).min(self.max_tail_bytes), start)?;
        }
        self.tail_bytes = end;
        Ok(Some(&mut self.tail[start..end]))
    }

    fn offset(&self, position: u64) -> SeekFrom {
        SeekFrom::Start(self.size as u64 * position)
    }

    fn write_out(&mut self, more: &[&[u8]]) -> Result<(), Error> {
        let (folder, end) =
            (self.folder.as_ref().ok_or(Error::OutOfMemory)?, self.offset(self.on_disk));
        let mut write = || -> io::Result<u64> {
            let file = match &mut self.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(folder)?),
            };
            file.seek(end)?;
            let mut parts = [&self.tail[..self.tail_bytes]].into_iter().chain(more.iter().copied());
            parts.try_for_each(|part| file.write_all(part))?;
            file.stream_position()
        };
        let bytes = write().map_err(|cause| unwritable(folder, cause))?;
        (self.on_disk, self.tail_bytes) = (bytes / self.size as u64, 0);
        Ok(())
    }

    /// Hands a stretch of the states to `visit`, some at a time.
    pub fn read(
        &self,
        range: Range<u64>,
        mut visit: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let step = self.max_tail_bytes.clamp(READ_BYTES.start, READ_BYTES.end).div_ceil(self.size);
        let end = range.end.min(self.on_disk);
        for first in (range.start..end).step_by(step) {
            self.with_stretch(first..end.min(first + step as u64), &mut visit)?;
        }
        let in_memory = self.in_memory(range);
        if in_memory.is_empty() { Ok(()) } else { visit(in_memory) }
    }

    fn in_memory(&self, range: Range<u64>) -> &[u8] {
        let [start, end] = [range.start, range.end]
            .map(|position| position.saturating_sub(self.on_disk) as usize * self.size);
        &self.tail[start..end]
    }

    /// Hands a stretch of the states to `visit` all at once.
    pub fn with_stretch<T>(
        &self,
        range: Range<u64>,
        visit: impl FnOnce(&[u8]) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Some(mut file) = self.file.as_ref().filter(|_| range.start < self.on_disk) else {
            return visit(self.in_memory(range));
        };
        let (bytes, in_memory) =
            ((range.end - range.start) as usize * self.size, self.in_memory(range.clone()));
        let mut words = vec![0u64; bytes.div_ceil(8)];
        let all = &mut bytemuck::cast_slice_mut(&mut words)[..bytes];
        let (front, back) = all.split_at_mut(bytes - in_memory.len());
        file.seek(self.offset(range.start))
            .and_then(|_| file.read_exact(front))
            .map_err(unreadable)?;
        back.copy_from_slice(in_memory);
        visit(all)
    }
}
