//! Saving a search and going on from it. docs/explore-large.md has the format.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use model::Model;
use report::output::Output;
use serde::{Deserialize, Serialize};

use super::exchange::deliver;
use super::spill::Section;
use super::{Counts, Search, Team};
use crate::engine::Form;
use crate::layout::Layout;
use crate::staging::Staging;
use crate::{Checkpoints, Deadlock, Error, Options, Reduction};

const MAGIC: &[u8; 16] = b"warpcheck search";
const VERSION: u64 = 1;
const HASH_BYTES: u64 = blake3::OUT_LEN as u64;
/// The searches that one check may make.
const SEARCHES: [&str; 2] = ["system", "product"];
const SECTIONS: [Section; 3] = [Section::Visited, Section::Current, Section::Next];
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

    pub fn is_due(&self) -> bool {
        self.last.elapsed() >= self.interval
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

    /// Two checkpoints of one search that are alike in this hold the same states.
    pub fn counts(&self) -> Counts {
        self.header.counts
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

impl<'a> Writer<'a> {
    fn create(path: &'a Path, header: &Header) -> Result<Writer<'a>, Error> {
        let (file, hasher) = (Output::create(path).map_err(failed)?, blake3::Hasher::new());
        let mut writer = Writer { file, hasher, path, width: header.layout.words };
        let header = serde_json::to_vec(header).map_err(|cause| unwritable(path, cause.into()))?;
        let length = (header.len() as u64).to_le_bytes();
        writer.bytes(&[&MAGIC[..], &VERSION.to_le_bytes(), &length, &header].concat())?;
        Ok(writer)
    }

    fn finish(mut self) -> Result<(), Error> {
        self.bytes(self.hasher.finalize().as_bytes())?;
        self.file.finish_durably().map_err(failed)
    }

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

fn failed(error: report::Diagnostic) -> Error {
    Error::Disk(error.message().to_owned())
}

/// Brings all ranks' states to the first, which writes them. After a failure a rank still takes
/// its part, so that none waits for ever.
struct Funnel<'a> {
    team: &'a dyn Team,
    incoming: Staging,
    /// Only the first rank has a writer.
    writer: Result<Option<Writer<'a>>, Error>,
}

impl Funnel<'_> {
    fn write(&mut self, work: impl FnOnce(&mut Writer) -> Result<(), Error>) {
        if let Ok(Some(writer)) = &mut self.writer
            && let Err(error) = work(writer)
        {
            self.writer = Err(error);
        }
    }

    /// False once no rank has states left to give.
    fn pass(&mut self, vectors: Option<&[u64]>) -> bool {
        let goes_on = self.team.gather(&[vectors.is_some().into()]).contains(&1);
        let mut outgoing = vec![&[][..]; self.team.size()];
        outgoing[0] = bytemuck::cast_slice(vectors.unwrap_or_default());
        let mut incoming = std::mem::take(&mut self.incoming);
        let bytes = deliver(self.team, &outgoing, &mut incoming);
        self.write(|writer| writer.blocks(bytemuck::cast_slice(&incoming[..bytes])));
        self.incoming = incoming;
        goes_on
    }
}

impl Search<'_> {
    /// A failure ends only a search that is stopping anyway. All ranks must save together.
    pub(super) fn save_checkpoint(
        &mut self,
        earlier_transitions: u64,
        is_stopping: bool,
    ) -> Result<(), Error> {
        let Some(mut checkpointer) = self.checkpointer.take() else { return Ok(()) };
        self.watcher.progress("writing a checkpoint", self.counts);
        let header = Header {
            subject: checkpointer.subject.clone(),
            cells: checkpointer.cells.clone(),
            layout: self.store.layout().clone(),
            reduction: checkpointer.reduction,
            counts: self.counts,
            earlier_transitions,
        };
        let path = &checkpointer.path;
        match self.write_checkpoint(path, &header) {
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

    fn write_checkpoint(&mut self, path: &Path, header: &Header) -> Result<(), Error> {
        let writer = (self.team.rank() == 0).then(|| Writer::create(path, header)).transpose();
        let mut funnel = Funnel { team: self.team, incoming: Staging::default(), writer };
        for section in SECTIONS {
            let read = self.read(section, |vectors| {
                funnel.pass(Some(vectors));
                // The funnel has the cause, and this only ends the reading.
                if funnel.writer.is_ok() { Ok(()) } else { Err(Error::Interrupted) }
            });
            funnel.writer = funnel.writer.and_then(|writer| read.map(|()| writer));
            while funnel.pass(None) {}
            funnel.write(|writer| writer.end_section());
        }
        let failures = self.team.gather(&[funnel.writer.is_err().into()]);
        match (funnel.writer?, failures.iter().position(|&failure| failure != 0)) {
            (_, Some(rank)) => Err(Error::Rank(rank)),
            (writer, None) => writer.map_or(Ok(()), Writer::finish),
        }
    }

    /// Every rank reads the whole checkpoint, and keeps the states that it owns.
    pub(super) fn resume(&mut self, saved: &Checkpoint) -> Result<(), Error> {
        let mut reader = BufReader::new(&saved.file);
        reader.seek(SeekFrom::Start(saved.body)).map_err(|cause| Error::Disk(cause.to_string()))?;
        self.counts = saved.header.counts;
        for section in SECTIONS {
            saved.section(&mut reader, |vectors| self.restore(section, &self.owned(vectors)))?;
        }
        let control = &mut self.store.control;
        match &mut self.spill {
            Some(spill) => spill.states = self.counts.states - spill.found(),
            None => control.states -= control.next,
        }
        control.levels = self.counts.levels;
        if self.team.rank() == 0 {
            (control.transitions, control.earlier_transitions) =
                (self.counts.transitions, saved.header.earlier_transitions);
        }
        Ok(())
    }

    /// Puts states in the engine if there is room, and else in a spill.
    fn restore(&mut self, section: Section, vectors: &[u64]) -> Result<(), Error> {
        if self.watcher.is_interrupted() {
            return Err(Error::Interrupted);
        }
        self.watcher.progress("reading the checkpoint", self.counts);
        let (store, vectors) = (&mut self.store, bytemuck::cast_slice(vectors));
        if self.spill.is_none() {
            let queued = store.control.next;
            let restored = match section {
                Section::Visited => store.admit(vectors, Form::VECTORS),
                Section::Current | Section::Next => store.enqueue(vectors, Form::VECTORS),
            };
            match (section, &restored) {
                (Section::Visited, _) => store.discard_next(),
                (_, Err(_)) => store.control.next = queued,
                (Section::Current, _) => {
                    store.control.remaining += std::mem::take(&mut store.control.next)
                }
                (Section::Next, _) => {}
            }
            let Err(Error::OutOfMemory) = restored else { return restored };
            self.begin_spilling()?;
        }
        self.spill.iter_mut().try_for_each(|spill| spill.restore(&mut self.store, section, vectors))
    }
}
