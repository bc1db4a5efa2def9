//! What the host code says of each file's kernels.

use kernel::{Entry, Kernel};
use report::{Diagnostic, Source};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::module::Symbol;
use crate::program::Program;
use crate::{Description, Launch, Module, Overlap, bare_name, stable_name};

/// Calls and choices nest as deeply as the program's.
const STACK_BYTES: usize = 512 << 20;

/// Why host code could not be read: the line to blame, and the cause.
type Failure = (Option<String>, String);

/// What is known of the launches of one file's kernels. The default is a file with no host code.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    launches: Vec<Launch>,
    /// The kernels that the host code knows, if it was read.
    kernels: Option<Vec<String>>,
    /// The device's variables that the host code names.
    variables: Vec<String>,
    failure: Option<Failure>,
    /// The kernels that another file names whose host code could not be read.
    suspects: Vec<(String, Failure)>,
}

/// What the host code says of one kernel.
#[derive(Clone, Debug, Default)]
pub struct Launches {
    launches: Vec<Launch>,
    overlaps: Vec<Launch>,
    is_spare: bool,
    variables: Vec<String>,
    failure: Option<Failure>,
}

/// Which of a program's files are in view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    /// No other calls into a program that has its `main` among them.
    Whole,
    /// Others may, with any arguments.
    Part,
    /// Others that could not be read may, and have arguments of their own.
    Broken,
}

/// Links some modules, and finds each one's launches.
pub fn read(modules: &[&Module], view: View) -> Vec<Reading> {
    let sources: Vec<Source> =
        modules.iter().map(|module| Source::new("host code", &*module.ptx)).collect();
    let launches = std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().stack_size(STACK_BYTES);
        worker
            .spawn_scoped(scope, || Program::new(modules, &sources).launches(view))
            .ok()?
            .join()
            .ok()
    });
    let Some(launches) = launches else {
        let failure = Diagnostic::error("Warpcheck failed, which is a bug worth reporting");
        return vec![Reading::failed(&failure); modules.len()];
    };
    let reading = |module: &&Module| {
        let symbols = &module.symbols;
        let named =
            symbols.iter().flat_map(|symbol| &symbol.references).map(|&at| &symbols[at as usize]);
        let device = |symbol: &Symbol| symbol.device.clone();
        let mut variables: Vec<String> =
            named.filter(|symbol| !symbol.is_function).filter_map(device).collect();
        variables.sort();
        variables.dedup();
        let kernels =
            Some(symbols.iter().filter(|symbol| symbol.is_function).filter_map(device).collect());
        Reading { kernels, variables, ..Reading::default() }
    };
    let mut readings: Vec<Reading> = modules.iter().map(reading).collect();
    for launch in launches {
        readings[launch.module].launches.push(Launch { module: 0, ..launch });
    }
    readings
}

impl Reading {
    /// That of a file whose host code could not be compiled.
    pub fn failed(error: &Diagnostic) -> Reading {
        let message = error.message();
        let blamed = message
            .lines()
            .find_map(|line| line.split_once(": error: ").or(line.split_once(": fatal error: ")));
        // nvcc writes `file(line)`, and clang `file:line:column`.
        let place = |text: &str| {
            text.replace('(', ":")
                .replace(')', "")
                .splitn(3, ':')
                .take(2)
                .collect::<Vec<_>>()
                .join(":")
        };
        let cause = blamed.map_or(message.lines().next().unwrap_or_default(), |parts| parts.1);
        let failure = Some((
            blamed.map(|parts| place(parts.0)),
            format!("the host code could not be read: {cause}"),
        ));
        Reading { failure, ..Reading::default() }
    }

    /// Notes that a file which could not be read may launch each kernel that its text names.
    pub fn suspect(&mut self, failed: &Reading, text: &str) {
        let Some(failure) = &failed.failure else { return };
        let words: FxHashSet<&str> =
            text.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        let named = self.kernels.iter().flatten().filter(|name| words.contains(bare_name(name)));
        self.suspects.extend(named.map(|name| (name.clone(), failure.clone())));
    }

    /// Gives the other files that it speaks of new positions.
    pub fn renumber(&mut self, position: impl Fn(usize) -> usize) {
        for earlier in self.launches.iter_mut().filter_map(|launch| launch.earlier.as_mut()) {
            earlier.elsewhere = earlier.elsewhere.map(&position);
        }
    }

    /// What it says of one kernel.
    pub fn of(&self, entry: &Entry) -> Launches {
        let name = stable_name(&entry.symbol);
        let own = self.launches.iter().filter(|launch| launch.kernel == name).cloned();
        let (launches, overlaps): (Vec<Launch>, _) =
            own.partition(|launch| launch.earlier.is_none());
        let is_sibling =
            |launch: &Launch| !launch.is_dead && template(&launch.kernel) == template(&name);
        let is_spare = name.contains('<')
            && !launches.is_empty()
            && launches.iter().all(|launch| launch.is_dead)
            && self.launches.iter().any(is_sibling);
        let is_missing = self.kernels.as_ref().is_some_and(|known| !known.contains(&name));
        let suspect = self.suspects.iter().find(|(kernel, _)| *kernel == name);
        let missing = is_missing
            .then(|| (None, "the host code has this kernel under another name".to_owned()));
        Launches {
            launches,
            overlaps,
            is_spare,
            variables: self.variables.clone(),
            failure: self
                .failure
                .clone()
                .or(missing)
                .or(suspect.map(|(_, failure)| failure.clone())),
        }
    }
}

/// A kernel's name up to its template arguments.
fn template(name: &str) -> &str {
    name.split('<').next().unwrap_or(name)
}

impl Launches {
    /// Whether the host may write a variable of the device.
    pub fn may_write(&self, symbol: &str) -> bool {
        self.failure.is_some() || self.variables.contains(&stable_name(symbol))
    }

    /// Each launch of the kernel that may start before an earlier launch has ended.
    pub fn overlaps(&self) -> impl Iterator<Item = Overlap<'_>> {
        self.overlaps.iter().filter(|launch| !launch.is_dead).filter_map(Overlap::of)
    }

    /// The lines of its programmatic dependent launches.
    pub fn dependent(&self) -> impl Iterator<Item = String> {
        self.launches.iter().filter(|launch| launch.is_dependent).filter_map(Launch::place)
    }

    /// Each distinct launch of the kernel. With `conventions`, sizes from outside are taken to be
    /// positive, and small enough that the host's arithmetic does not wrap. `is_fixed` says whether
    /// no kernel writes a variable of the device.
    pub fn describe(
        &self,
        kernel: &Kernel,
        conventions: bool,
        is_fixed: &dyn Fn(&str) -> bool,
    ) -> Vec<Description> {
        let mut all: Vec<Description> = self
            .failure
            .iter()
            .map(|(place, cause)| Description::unread(place.clone(), cause.clone()))
            .collect();
        for launch in &self.launches {
            for mut description in launch.describe(kernel, conventions, is_fixed) {
                description.is_spare = self.is_spare;
                if !all.contains(&description) {
                    all.push(description);
                }
            }
        }
        all
    }
}
