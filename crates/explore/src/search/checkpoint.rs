//! Saving a search and going on from it. docs/explore-large.md has the format.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use model::Model;
use report::output::Output;
use serde::{Deserialize, Serialize};

use super::{Counts, Search};
use crate::layout::Layout;
use crate::{Checkpoints, Deadlock, Error, Options, Reduction};

const MAGIC: &[u8; 16] = b"warpcheck search";
const VERSION: u64 = 1;
const HASH_BYTES: u64 = blake3::OUT_LEN as u64;
/// The searches that one check may make.
const SEARCHES: [&str; 2] = ["system", "product"];
/// The most states in one block.
const BLOCK_STATES: usize = 1 << 16;

/// What is searched. A checkpoint serves only the search that it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Subject {
    /// The BLAKE3 hash of each of the model's files.
    files: Vec<String>,
    checks: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Header {
    subject: Subject,
    /// The name of each field of the layout.
    cells: Vec<String>,
    layout: Layout,
    reduction: Option<Reduction>,
    counts: Counts,
    earlier_transitions: u64,
}

/// A checkpoint whose checksum and subject have been checked.
pub struct Checkpoint {
    path: PathBuf,
    file: File,
    body: u64,
    header: Header,
}

/// Writes the checkpoints of one search.
#[derive(Clone)]
pub struct Checkpointer {
    path: PathBuf,
    interval: Duration,
    last: Instant,
    subject: Subject,
    cells: Vec<String>,
    reduction: Option<Reduction>,
}

fn unusable(path: &Path, cause: io::Error) -> Error {
    Error::Usage(format!("cannot use {}: {cause}", path.display()))
}

impl Subject {
    /// Why a search of this subject cannot go on from `saved`.
    fn mismatch(&self, saved: &Subject) -> Option<String> {
        if saved.files != self.files {
            return Some("is from another model, or the model has been edited".into());
        }
        (saved.checks != self.checks)
            .then(|| format!("is for other checks: {:?}, not {:?}", saved.checks, self.checks))
    }
}

impl Checkpoints {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.checkpoint"))
    }

    /// The header of each checkpoint in the folder. No checksum is tested.
    fn headers(&self) -> impl Iterator<Item = (PathBuf, io::Result<Header>)> {
        let read = |path: &Path| {
            let (header, _) = read_header(&File::open(path)?)?.map_err(io::Error::other)?;
            Ok(header)
        };
        let paths = SEARCHES.map(|name| self.path(name)).into_iter().filter(|path| path.exists());
        paths.map(move |path| (path.clone(), read(&path)))
    }

    /// The deadlock check that the folder's checkpoint was made with, if it has one.
    pub fn deadlock(&self) -> Option<Deadlock> {
        self.headers().find_map(|(_, header)| Some(Deadlock::among(&header.ok()?.subject.checks)))
    }
}

impl Checkpointer {
    /// Takes the folder for as long as the file is open, unless it serves another run or search.
    pub fn lock(settings: &Checkpoints, model: &Model, options: &Options) -> Result<File, Error> {
        let (folder, path) = (&settings.folder, settings.folder.join("lock"));
        let wanted = Checkpointer::new(settings, SEARCHES[0], model, options)?.subject;
        fs::create_dir_all(folder).map_err(|cause| unusable(folder, cause))?;
        let lock = File::options().append(true).create(true).open(&path);
        let lock = lock.map_err(|cause| unusable(folder, cause))?;
        lock.try_lock().map_err(|cause| match cause {
            TryLockError::Error(cause) => unusable(&path, cause),
            TryLockError::WouldBlock => Error::Usage(format!(
                "another run is using the checkpoint folder {}; give each run its own",
                folder.display()
            )),
        })?;
        let paths = SEARCHES.map(|name| settings.path(name));
        report::output::check(paths.iter().map(PathBuf::as_path))
            .map_err(|error| Error::Usage(error.message().to_owned()))?;
        for (path, header) in settings.headers() {
            let problem = match header {
                Ok(header) => wanted.mismatch(&header.subject),
                Err(cause) => Some(format!("is damaged: {cause}")),
            };
            if let Some(problem) = problem {
                return Err(Error::Usage(format!(
                    "the checkpoint {} {problem}; delete it, or name another folder",
                    path.display()
                )));
            }
        }
        Ok(lock)
    }

    /// `name` tells apart the searches of one check.
    pub fn new(
        settings: &Checkpoints,
        name: &str,
        model: &Model,
        options: &Options,
    ) -> Result<Checkpointer, Error> {
        let hash = |path: &PathBuf| {
            let hashed = File::open(path)
                .and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize()));
            hashed.map(|hash| hash.to_string()).map_err(|cause| unusable(path, cause))
        };
        let mut checks = crate::check::describe_checks(model, options.deadlock);
        checks.extend(options.reductions.iter().map(|kind| format!("reduction {kind}")));
        checks.extend(options.cycle_proviso.then(|| "cycle proviso".to_owned()));
        Ok(Checkpointer {
            path: settings.path(name),
            interval: settings.interval,
            last: Instant::now(),
            subject: Subject {
                files: model.files.iter().map(hash).collect::<Result<_, _>>()?,
                checks,
            },
            cells: (0..model.initial.len()).map(|cell| model.cell_name(cell)).collect(),
            reduction: None,
        })
    }

    pub fn with_reduction(self, reduction: Option<Reduction>) -> Checkpointer {
        Checkpointer { reduction, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The checkpoint that is there, if any is.
    pub fn open(&self) -> Result<Option<Checkpoint>, Error> {
        let refused = |problem: String| {
            Error::Usage(format!("the checkpoint {} {problem}", self.path.display()))
        };
        let file = match File::open(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(|cause| refused(format!("cannot be read: {cause}")))?,
        };
        let (header, body) = test_checksum(&file)
            .and_then(|()| read_header(&file))
            .map_err(|cause| refused(format!("is damaged: {cause}")))?
            .map_err(refused)?;
        let other_cells = || (header.cells != self.cells).then(|| "has other variables".to_owned());
        match self.subject.mismatch(&header.subject).or_else(other_cells) {
            Some(problem) => Err(refused(problem)),
            None => Ok(Some(Checkpoint { path: self.path.clone(), file, body, header })),
        }
    }
}

fn read_word(mut reader: impl Read) -> io::Result<u64> {
    let mut bytes = [0; 8];
    reader.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

fn test_checksum(mut file: &File) -> io::Result<()> {
    let (mut hasher, mut stored) = (blake3::Hasher::new(), [0; HASH_BYTES as usize]);
    hasher.update_reader(file.take(file.metadata()?.len().saturating_sub(HASH_BYTES)))?;
    file.read_exact(&mut stored)?;
    if hasher.finalize() != stored {
        return Err(io::Error::other("its checksum is wrong"));
    }
    file.rewind()
}

/// The header and where the body starts, or why an intact file cannot be used.
fn read_header(mut file: &File) -> io::Result<Result<(Header, u64), String>> {
    let mut magic = [0; MAGIC.len()];
    file.read_exact(&mut magic)?;
    if &magic != MAGIC {
        return Err(io::Error::other("it does not start as a checkpoint does"));
    }
    let version = read_word(file)?;
    if version != VERSION {
        return Ok(Err(format!("has format {version}, from a later Warpcheck than this one")));
    }
    let length = read_word(file)?;
    let header = serde_json::from_reader(BufReader::new(file.take(length)))?;
    Ok(Ok((header, MAGIC.len() as u64 + 16 + length)))
}

impl Checkpoint {
    pub fn layout(&self) -> &Layout {
        &self.header.layout
    }

    pub fn reduction(&self) -> Option<Reduction> {
        self.header.reduction
    }

    /// Hands over the next section's words, a block at a time.
    fn section(
        &self,
        reader: &mut impl Read,
        mut visit: impl FnMut(&[u64]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let unreadable =
            |cause| Error::Disk(format!("cannot read {}: {cause}", self.path.display()));
        loop {
            let count = read_word(&mut *reader).map_err(unreadable)?;
            let mut words =
                vec![0u64; count.min(BLOCK_STATES as u64) as usize * self.layout().words];
            if words.is_empty() {
                return Ok(());
            }
            reader.read_exact(bytemuck::cast_slice_mut(&mut words)).map_err(unreadable)?;
            words.iter_mut().for_each(|word| *word = u64::from_le(*word));
            visit(&words)?;
        }
    }
}

/// Hashes what it writes.
struct Writer<'a> {
    file: Output,
    hasher: blake3::Hasher,
    path: &'a Path,
    width: usize,
}

impl Writer<'_> {
    fn bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.hasher.update(bytes);
        self.file.write_all(bytes).map_err(|cause| unwritable(self.path, cause))
    }

    fn blocks(&mut self, words: &[u64]) -> Result<(), Error> {
        words.chunks(BLOCK_STATES * self.width).try_for_each(|block| {
            let framed: Vec<u64> = [(block.len() / self.width) as u64]
                .iter()
                .chain(block)
                .map(|word| word.to_le())
                .collect();
            self.bytes(bytemuck::cast_slice(&framed))
        })
    }

    fn end_section(&mut self) -> Result<(), Error> {
        self.bytes(&[0; 8])
    }
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::Disk(format!("cannot write the checkpoint {}: {cause}", path.display()))
}

impl Search<'_> {
    /// Saves if it is time. A failure ends only a search that is stopping anyway.
    pub(super) fn save_checkpoint(&mut self, is_stopping: bool) -> Result<(), Error> {
        let is_due = |checkpointer: &mut Checkpointer| {
            is_stopping || checkpointer.last.elapsed() >= checkpointer.interval
        };
        let Some(mut checkpointer) = self.checkpointer.take_if(is_due) else { return Ok(()) };
        self.watcher.progress("writing a checkpoint", self.counts);
        if let Some(spill) = &mut self.spill {
            let unsettled = spill.next.len();
            spill.archive.settle(&mut spill.next, &())?;
            self.counts.states += spill.next.len() - unsettled;
        }
        let (path, saved) = (&checkpointer.path, self.write_checkpoint(&checkpointer));
        match saved {
            Err(error) if is_stopping => return Err(error),
            Err(error) => self.watcher.note(&format!("{error}; the search goes on")),
            Ok(()) if is_stopping => {
                self.watcher.note(&format!("saved to {}; go on with --resume", path.display()))
            }
            Ok(()) => {}
        }
        checkpointer.last = Instant::now();
        self.checkpointer = Some(checkpointer);
        Ok(())
    }

    fn write_checkpoint(&mut self, checkpointer: &Checkpointer) -> Result<(), Error> {
        let path = &checkpointer.path;
        let failed = |error: report::Diagnostic| Error::Disk(error.message().to_owned());
        let mut out = Writer {
            file: Output::create(path).map_err(failed)?,
            hasher: blake3::Hasher::new(),
            path,
            width: self.store.layout().words,
        };
        let header = Header {
            subject: checkpointer.subject.clone(),
            cells: checkpointer.cells.clone(),
            layout: self.store.layout().clone(),
            reduction: checkpointer.reduction,
            counts: self.counts,
            earlier_transitions: self.store.control.earlier_transitions,
        };
        let header = serde_json::to_vec(&header).map_err(|cause| unwritable(path, cause.into()))?;
        out.bytes(
            &[&MAGIC[..], &VERSION.to_le_bytes(), &(header.len() as u64).to_le_bytes(), &header]
                .concat(),
        )?;
        match &mut self.spill {
            Some(spill) => spill.archive.read(|vectors| out.blocks(vectors))?,
            None => self.store.read_table(|vectors| out.blocks(vectors))?,
        }
        out.end_section()?;
        self.read_current(|vectors| out.blocks(vectors))?;
        out.end_section()?;
        self.store.read_next(|vectors| out.blocks(vectors))?;
        self.spill
            .iter()
            .try_for_each(|spill| spill.next.read_all(|vectors| out.blocks(vectors)))?;
        out.end_section()?;
        out.bytes(out.hasher.finalize().as_bytes())?;
        out.file.finish_durably().map_err(failed)
    }

    pub(super) fn resume(&mut self, saved: &Checkpoint) -> Result<(), Error> {
        let mut reader = BufReader::new(&saved.file);
        reader.seek(SeekFrom::Start(saved.body)).map_err(|cause| Error::Disk(cause.to_string()))?;
        self.counts = saved.header.counts;
        saved.section(&mut reader, |vectors| self.remember(vectors))?;
        let mut levels = [(); 2].map(|()| self.spill_setup.spool(32));
        levels
            .iter_mut()
            .try_for_each(|level| saved.section(&mut reader, |vectors| level.extend(vectors)))?;
        let [current, next] = levels;
        let states = self.counts.states - next.len();
        if self.spill.is_none() {
            let queued = [&current, &next]
                .iter()
                .try_for_each(|level| level.read_all(|vectors| self.store.enqueue(vectors)));
            let control = &mut self.store.control;
            (control.states, control.remaining, control.next) = (states, current.len(), next.len());
            if let Err(Error::OutOfMemory) = queued {
                (control.remaining, control.next) = (0, 0);
                self.begin_spilling()?;
            } else {
                queued?;
            }
        }
        if let Some(spill) = &mut self.spill {
            (spill.states, spill.current, spill.next) = (states, current, next);
        }
        let control = &mut self.store.control;
        (control.transitions, control.levels) = (self.counts.transitions, self.counts.levels);
        control.earlier_transitions = saved.header.earlier_transitions;
        Ok(())
    }

    /// Marks states as visited, wherever there is room.
    fn remember(&mut self, vectors: &[u64]) -> Result<(), Error> {
        if self.watcher.is_interrupted() {
            return Err(Error::Interrupted);
        }
        self.watcher.progress("reading the checkpoint", self.counts);
        if self.spill.is_none() {
            let admitted = self.store.admit(vectors, false);
            self.store.discard_next();
            let Err(Error::OutOfMemory) = admitted else { return admitted };
            self.begin_spilling()?;
        }
        self.spill.iter_mut().try_for_each(|spill| spill.archive.absorb(vectors))
    }
}
