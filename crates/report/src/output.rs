//! The one way in which a command writes a file that the user names.
//!
//! No output destroys data. An input of this run is refused, under any name or link. A regular file
//! is written aside and renamed, so a failure leaves the old contents. A FIFO or a device is written
//! in place. Nothing is removed but our own temporary file.

use std::collections::BTreeMap;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempPath;

use crate::Diagnostic;

/// A file's device and inode, which all of its names share.
type Identity = (u64, u64);

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino())
}

fn inputs() -> MutexGuard<'static, BTreeMap<Identity, PathBuf>> {
    static INPUTS: Mutex<BTreeMap<Identity, PathBuf>> = Mutex::new(BTreeMap::new());
    INPUTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Declares a file to be an input of this run. [`Source::read`](crate::Source::read) does so itself;
/// this is for files that are read later, in another way, or by a child process.
pub fn protect(input: &Path) {
    if let Some(file) = fs::metadata(input).ok().filter(Metadata::is_file) {
        inputs().insert(identity(&file), input.to_owned());
    }
}

fn refuse_input(path: &Path) -> Result<(), Diagnostic> {
    let Ok(file) = fs::metadata(path).map(|file| identity(&file)) else { return Ok(()) };
    // The inode of an input that has since been deleted may belong to another file.
    let is_there = |input: &PathBuf| fs::metadata(input).is_ok_and(|now| identity(&now) == file);
    let Some(input) = inputs().get(&file).cloned().filter(is_there) else { return Ok(()) };
    let cause = format!("it would overwrite the input {}", input.display());
    Err(unwritable(path, cause).help("name another file"))
}

fn unwritable(path: &Path, cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot write {}: {cause}", path.display()))
}

/// Finds what is wrong with a run's outputs before the work is done: one that is an input, that
/// cannot be made, or that another of them would overwrite. It changes none of them.
pub fn check<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<(), Diagnostic> {
    let mut targets = Vec::new();
    for path in paths {
        refuse_input(path)?;
        if let Some(target) = probe(path)? {
            if targets.contains(&target) {
                return Err(unwritable(path, "it is named for two outputs"));
            }
            targets.push(target);
        }
    }
    Ok(())
}

/// As [`check`], for a file that is to be [updated](update).
pub fn check_update(path: &Path) -> Result<(), Diagnostic> {
    probe(path).map(drop)
}

/// The regular file that would be written, if its folder takes a new file.
fn probe(path: &Path) -> Result<Option<PathBuf>, Diagnostic> {
    let failed = |cause| unwritable(path, cause);
    let Place::Regular(target, _) = Place::of(path).map_err(failed)? else { return Ok(None) };
    tempfile::tempfile_in(target.with_file_name("")).map_err(failed)?;
    Ok(Some(target))
}

/// Writes a whole file, unless it is an input.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), Diagnostic> {
    refuse_input(path)?;
    update(path, contents)
}

/// Writes a whole file that the run has read in order to change it, such as a baseline.
pub fn update(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), Diagnostic> {
    let mut output = Output::open(path).map_err(|cause| unwritable(path, cause))?;
    output.write_all(contents.as_ref()).map_err(|cause| unwritable(path, cause))?;
    output.finish()
}

/// Where the bytes for a path go.
enum Place {
    /// A regular file, with all links followed, and its permissions if it exists.
    Regular(PathBuf, Option<Permissions>),
    /// Our own standard output or error. Replacing its file would lose all else that is printed.
    Standard(File),
    /// A FIFO or a device.
    Special,
}

impl Place {
    fn of(path: &Path) -> io::Result<Place> {
        let file = match fs::metadata(path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Place::absent(path),
            file => file?,
        };
        for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
            let stream = File::from(stream.try_clone_to_owned()?);
            if identity(&stream.metadata()?) == identity(&file) {
                return Ok(Place::Standard(stream));
            }
        }
        if file.is_dir() {
            return Err(io::Error::other("it is a folder"));
        } else if !file.is_file() {
            return Ok(Place::Special);
        }
        // A rename would replace a file that the user may not write.
        File::options().write(true).open(path)?;
        Ok(Place::Regular(path.canonicalize()?, Some(file.permissions())))
    }

    fn absent(path: &Path) -> io::Result<Place> {
        let path = std::path::absolute(path)?;
        let ends_as_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), ends_as_folder)
        else {
            return Err(io::Error::other("it names a folder"));
        };
        match fs::read_link(&path) {
            Ok(target) => Place::absent(&folder.join(target)),
            Err(_) => Ok(Place::Regular(folder.canonicalize()?.join(name), None)),
        }
    }
}

/// A buffered output of any length. Unless it is [finished](Output::finish), a regular file keeps
/// what it had.
#[must_use]
pub struct Output {
    path: PathBuf,
    writer: BufWriter<File>,
    /// The temporary file, and the file that it becomes.
    aside: Option<(TempPath, PathBuf)>,
}

impl Output {
    /// Begins to write a file, unless it is an input.
    pub fn create(path: &Path) -> Result<Output, Diagnostic> {
        refuse_input(path)?;
        Output::open(path).map_err(|cause| unwritable(path, cause))
    }

    fn open(path: &Path) -> io::Result<Output> {
        let (file, aside) = match Place::of(path)? {
            Place::Standard(stream) => (stream, None),
            Place::Special => (File::options().write(true).open(path)?, None),
            Place::Regular(target, permissions) => {
                let (file, temporary) = tempfile::Builder::new()
                    .prefix(".warpcheck-")
                    .permissions(Permissions::from_mode(0o666))
                    .tempfile_in(target.with_file_name(""))?
                    .into_parts();
                permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
                (file, Some((temporary, target)))
            }
        };
        Ok(Output { path: path.to_owned(), writer: BufWriter::with_capacity(1 << 16, file), aside })
    }

    /// As [`Output::finish`], for a file that must survive a loss of power.
    pub fn finish_durably(mut self) -> Result<(), Diagnostic> {
        let Some((_, target)) = &self.aside else { return self.finish() };
        let (path, folder) = (self.path.clone(), target.with_file_name(""));
        let failed = |cause| unwritable(&path, cause);
        self.writer.flush().and_then(|()| self.writer.get_ref().sync_all()).map_err(failed)?;
        self.finish()?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(failed)
    }

    /// Flushes the output, and puts a regular file in its place.
    pub fn finish(mut self) -> Result<(), Diagnostic> {
        self.writer.flush().map_err(|cause| unwritable(&self.path, cause))?;
        let Some((temporary, target)) = self.aside else { return Ok(()) };
        temporary.persist(target).map_err(|cause| unwritable(&self.path, cause.error))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileTypeExt, symlink};

    use super::*;
    use crate::Source;

    fn text(path: &Path) -> String {
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn an_input_is_refused_under_every_name() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        fs::write(at("model"), "mine").unwrap();
        fs::create_dir(at("below")).unwrap();
        symlink("model", at("soft")).unwrap();
        fs::hard_link(at("model"), at("hard")).unwrap();
        Source::read(&at("model")).unwrap();
        for path in ["model", "below/../model", "soft", "hard"].map(at) {
            assert!(write(&path, "x").unwrap_err().message().contains("overwrite the input"));
            assert!(check([&*path]).is_err() && Output::create(&path).is_err());
            assert_eq!(text(&path), "mine");
        }
        update(&at("model"), "meant").unwrap();
        assert_eq!(text(&at("soft")), "meant");
    }

    #[test]
    fn an_unfinished_output_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("graph");
        fs::write(&path, "old").unwrap();
        Output::create(&path).unwrap().write_all(&[0; 1 << 17]).unwrap();
        assert_eq!(text(&path), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn links_and_permissions_stay() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        symlink("target", at("link")).unwrap();
        write(&at("link"), "first").unwrap();
        fs::set_permissions(at("target"), Permissions::from_mode(0o640)).unwrap();
        write(&at("link"), "second").unwrap();
        assert!(at("link").is_symlink());
        assert_eq!(text(&at("target")), "second");
        assert_eq!(at("target").metadata().unwrap().mode() & 0o777, 0o640);
    }

    #[test]
    fn a_fifo_is_written_in_place() {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("fifo");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        check([&*fifo, &*fifo]).unwrap();
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| text(&fifo));
            write(&fifo, "through").unwrap();
            assert_eq!(reader.join().unwrap(), "through");
        });
        assert!(fifo.metadata().unwrap().file_type().is_fifo());
    }

    #[test]
    fn faults_are_found_before_the_work() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        assert!(check([&*at("a"), &*at("./a")]).unwrap_err().message().contains("two outputs"));
        for path in ["missing/a", "", "new/"].map(at) {
            assert!(check([&*path]).is_err(), "{path:?}");
        }
        check([&*at("a"), &*at("b")]).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
