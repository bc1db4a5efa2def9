//! Verifies many files in parallel, and reports them in order.

mod applied;
mod prove;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use host::{Example, Launches, Reading};
use kernel::compile::{Compiler, Language, Unit};
use kernel::{Entry, Program};
use rayon::prelude::*;
use report::{Diagnostic, Source, Verdict};
use serde::{Deserialize, Serialize};
use verify::{FileReport, KernelReport, Options};

use self::applied::Applied;
use crate::cache::{self, Cache, Key};
use crate::compiled::{Compilation, Half, Listing};
use crate::headers::Headers;
use crate::hosts::Hosts;
use crate::plan::Usage;
use crate::recordings::Recorded;
use crate::rule::{Argument, Item, Rule, Settings, Spellings};
use crate::{Captures, Config, Recordings, variants};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Verifies a file that is no CUDA, OpenCL or PTX, or returns `None`.
type Foreign<'r> = &'r (dyn Fn(&Unit) -> Option<Result<FileReport>> + Sync);

/// What to verify, and how.
pub struct Run<'r> {
    /// The files.
    pub units: Vec<Unit>,
    /// The C and C++ files that may call their host code.
    pub callers: Vec<Unit>,
    /// Whether they come from a compilation database. Then a file needs no kernel, and the
    /// assumptions in `options` need to apply only somewhere.
    pub project: bool,
    /// Whether they are only some of those that the configuration is about.
    pub partial: bool,
    /// Whether to use the cache.
    pub cached: bool,
    /// The options for every kernel. They win over the configuration.
    pub options: Options,
    /// Values for parameters, which also win.
    pub arguments: Vec<(String, String)>,
    /// The configuration.
    pub config: &'r Config,
    /// The recorded launches.
    pub recordings: &'r Recordings,
    /// The launches from Python, whose units come first.
    pub captures: &'r Captures,
    /// What reads other languages.
    pub foreign: Foreign<'r>,
}

/// The result for one file and architecture.
pub struct Checked {
    /// The file.
    pub file: PathBuf,
    /// Its report, which has no kernel if the file has none.
    pub result: Result<FileReport>,
    /// How many of its kernels' reports came from the cache.
    pub reused: usize,
    /// Whether the compiler took it.
    pub(crate) compiled: bool,
}

impl Checked {
    pub(crate) fn retain(&mut self, keep: impl FnMut(&KernelReport) -> bool) {
        if let Ok(report) = &mut self.result {
            report.kernels.retain(keep);
            let verdicts = report.kernels.iter().map(|kernel| kernel.verdict);
            report.verdict = verdicts.max().unwrap_or(Verdict::Unknown);
            self.reused = self.reused.min(report.kernels.len());
        }
    }
}

/// What is known only once all files are checked.
pub struct Conclusion {
    /// About what the user wrote that applies to nothing.
    pub errors: Vec<Diagnostic>,
    /// About recorded kernels that were not found.
    pub note: Option<Diagnostic>,
}

/// All of one kernel's reports.
#[derive(Default, Serialize, Deserialize)]
struct Outcome {
    reports: Vec<KernelReport>,
    usage: Usage,
    #[serde(skip)]
    proved: usize,
    /// Whether something broke, or ran out of time, that may work next time.
    #[serde(skip)]
    fleeting: bool,
}

/// How far one compilation has come.
#[derive(Default)]
struct Progress {
    /// The position of its unit in the run.
    number: usize,
    compiled: bool,
    reused: usize,
}

struct Session<'s> {
    run: &'s Run<'s>,
    base: Options,
    flags: Settings,
    cache: Option<Cache>,
    headers: Headers,
    applied: Mutex<Applied>,
    /// What the host code says of each of the run's units, once that is known.
    hosts: OnceLock<Vec<Reading>>,
    /// The stable names of each unit's kernels, once a recording has asked for them.
    kernels: Vec<OnceLock<Vec<String>>>,
}

/// One kernel of a file, with all that was said about it.
struct Task<'t> {
    /// The position of its unit in the run.
    number: usize,
    entry: Entry,
    rules: Vec<&'t Rule>,
    recorded: Vec<Recorded<'t>>,
    /// Its launches from Python, which replace all others.
    captured: Option<Vec<&'t Example>>,
    host: Launches,
    /// Stands for the kernel and for what proves it.
    key: Option<Key>,
}

impl Run<'_> {
    /// Verifies every file, and hands each result to `each`, in order, as soon as it is known.
    pub fn verify(&self, mut each: impl FnMut(Checked)) -> Conclusion {
        let mut base = self.options.clone();
        let argument = |(name, value): &(String, String)| Argument {
            names: vec![Item::flag(name)],
            value: value.clone(),
        };
        let flags = Settings {
            arguments: self.arguments.iter().map(argument).collect(),
            assumptions: base.assumptions.drain(..).map(|text| Item::flag(&text)).collect(),
            aliases: base
                .aliases
                .drain(..)
                .map(|(name, other)| Item::flag(&format!("{name}={other}")))
                .collect(),
            sizes: base
                .sizes
                .drain(..)
                .map(|(array, bytes)| Item::flag(&format!("{array}={bytes}")))
                .collect(),
            ..Settings::default()
        };
        base.kernel = None;
        base.allowed.extend(&self.config.allowed);
        let cache = self.cached.then(Cache::open).flatten();
        let session = Session {
            run: self,
            base,
            flags,
            cache,
            headers: Headers::new(),
            applied: Mutex::default(),
            hosts: OnceLock::new(),
            kernels: vec![OnceLock::new(); self.units.len()],
        };
        let variants: Vec<Vec<Unit>> = self
            .units
            .par_iter()
            .map(|unit| variants::of(unit).unwrap_or_else(|_| vec![unit.clone()]))
            .collect();
        let numbered: Vec<(usize, &Vec<Unit>)> = variants.iter().enumerate().collect();
        let (sender, results) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            let (session, numbered) = (&session, &numbered);
            scope.spawn(move || {
                session
                    .hosts
                    .set(session.read_hosts(numbered.iter().map(|file| &file.1[0]).collect()))
            });
            scope.spawn(move || {
                let files = numbered.chunk_by(|a, b| a.1[0].file == b.1[0].file).enumerate();
                files
                    .par_bridge()
                    .for_each(|(at, units)| _ = sender.send((at, session.check(units))));
            });
            let (mut waiting, mut next) = (BTreeMap::new(), 0);
            for (index, checked) in results {
                waiting.insert(index, checked);
                while let Some(checked) = waiting.remove(&next) {
                    checked.into_iter().for_each(&mut each);
                    next += 1;
                }
            }
        });
        self.captures.missed().for_each(each);
        session.cache.iter().for_each(Cache::prune);
        session.conclude()
    }
}

impl Session<'_> {
    fn applied(&self) -> std::sync::MutexGuard<'_, Applied> {
        self.applied.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// Reads all host code. It has threads of its own, since those that verify wait for it.
    fn read_hosts(&self, units: Vec<&Unit>) -> Vec<Reading> {
        let cache = self.cache.as_ref().map(|cache| (cache, &self.headers));
        let hosts = Hosts {
            units: &units,
            callers: &self.run.callers,
            closed: !self.run.partial,
            interest: self.base.interest_in_host(),
            first: self.run.captures.count(),
            cache,
        };
        let pool = rayon::ThreadPoolBuilder::new().build().ok();
        let read = pool
            .and_then(|pool| catch_unwind(AssertUnwindSafe(|| pool.install(|| hosts.read()))).ok());
        read.unwrap_or_else(|| {
            vec![Reading::failed(&Diagnostic::error("Warpcheck failed")); units.len()]
        })
    }

    /// All compilations of one file: the number of each of its units, with that unit's variants.
    fn check(&self, units: &[(usize, &Vec<Unit>)]) -> Vec<Checked> {
        let with_variants = |&(number, units): &(usize, &Vec<Unit>)| {
            let mut checked = units.par_iter().map(|unit| self.check_unit(unit, number)).collect();
            variants::drop_repeats(&mut checked);
            checked
        };
        let mut all: Vec<Checked> = units.par_iter().flat_map(with_variants).collect();
        variants::drop_stubs(&mut all);
        self.applied().partial |= all.iter().any(|checked| checked.result.is_err());
        all
    }

    fn check_unit(&self, unit: &Unit, number: usize) -> Checked {
        let file = self.run.captures.file(number).unwrap_or(&unit.file);
        let file = if self.run.project { crate::short(file) } else { file };
        let (foreign, mut progress) =
            ((self.run.foreign)(unit), Progress { number, ..Progress::default() });
        self.applied().partial |= foreign.is_some();
        let result = foreign.unwrap_or_else(|| self.report(unit, file, &mut progress));
        Checked {
            file: file.to_owned(),
            result,
            reused: progress.reused,
            compiled: progress.compiled,
        }
    }

    fn report(&self, unit: &Unit, file: &Path, progress: &mut Progress) -> Result<FileReport> {
        let about_ptx = unit.compiler.language(&unit.file)? == Language::Ptx;
        let (architecture, outcomes) =
            self.outcomes(unit, &file.display().to_string(), progress)?;
        let mut used = Applied::default();
        for outcome in &outcomes {
            used.add(&outcome.usage);
            self.applied().add(&outcome.usage);
            progress.reused += outcome.reports.len() - outcome.proved;
        }
        self.applied().kernels += outcomes.len();
        let mut flags = self.flags.items().filter(|_| !self.run.project);
        if let Some(error) = flags.find_map(|item| used.complaint(item, self.run.config)) {
            return Err(error);
        }
        let kernels: Vec<KernelReport> =
            outcomes.into_iter().flat_map(|outcome| outcome.reports).collect();
        let verdict = kernels.iter().map(|kernel| kernel.verdict).max().unwrap_or(Verdict::Unknown);
        Ok(FileReport {
            file: file.display().to_string(),
            verdict,
            architecture,
            about_ptx,
            kernels,
        })
    }

    fn outcomes(
        &self,
        unit: &Unit,
        name: &str,
        progress: &mut Progress,
    ) -> Result<(String, Vec<Outcome>)> {
        let compilation = Compilation::new(
            unit,
            Half::Device,
            self.cache.as_ref().map(|cache| (cache, &self.headers)),
        )?;
        let recalled = compilation.recall();
        progress.compiled = recalled.is_some();
        if let Some(listing) = &recalled {
            let outcomes = self
                .tasks(unit, listing, progress.number)
                .iter()
                .map(|task| self.recall(task))
                .collect();
            if let Some(outcomes) = outcomes {
                return Ok((listing.architecture.clone(), outcomes));
            }
        }
        let recalled =
            recalled.and_then(|listing| Some((compilation.recall_ptx(&listing)?, listing)));
        let fresh = recalled.is_none();
        let (ptx, mut listing) = recalled.map_or_else(|| compilation.compile(Compiler::ptx), Ok)?;
        // A capture's folder differs in each run, and must not reach the cache's keys.
        let ptx = match self.run.captures.file(progress.number) {
            Some(_) => Source::new(format!("{name} as PTX"), ptx.text()),
            None => ptx,
        };
        let program = Program::new(&ptx)?;
        // Beside other files, one with no kernel and no template of one is there for its host code.
        let is_caller = || {
            self.run.units.len() > 1
                && Source::read(&unit.file).is_ok_and(|source| {
                    !["__global__", "template"].iter().all(|word| source.text().contains(word))
                })
                && program.entries(name, None).is_err()
        };
        if !self.run.project && !is_caller() {
            program.entries(name, self.run.options.kernel.as_deref())?;
        }
        progress.compiled = true;
        if fresh {
            listing.describe(&program);
            compilation.remember(ptx.text().as_bytes(), &listing);
        }
        let outcome = |task: &Task<'_>| {
            self.recall(task).map_or_else(|| self.prove(unit, &program, task), Ok)
        };
        let outcomes: Vec<_> = self
            .tasks(unit, &listing, progress.number)
            .par_iter()
            .with_max_len(1)
            .map(outcome)
            .collect();
        Ok((listing.architecture.clone(), outcomes.into_iter().collect::<Result<_>>()?))
    }

    fn tasks<'t>(&'t self, unit: &Unit, listing: &'t Listing, number: usize) -> Vec<Task<'t>> {
        let file = self.run.captures.file(number).unwrap_or(&unit.file);
        let covering: Vec<&Rule> =
            self.run.config.rules.iter().filter(|rule| rule.covers(file)).collect();
        self.applied().items.extend(covering.iter().filter_map(|rule| rule.files.clone()));
        let task = |entry: Entry| {
            let (mut rules, mut recorded) =
                (covering.clone(), self.run.recordings.of(&unit.file, &entry));
            let (names, mut applied) = (Spellings::of(&entry), self.applied());
            rules.retain(|rule| {
                let globs: Vec<&Item> =
                    rule.kernels.iter().filter(|glob| glob.matches_kernel(&names)).collect();
                applied.items.extend(globs.iter().copied().cloned());
                !globs.is_empty()
            });
            for candidate in &recorded {
                let met =
                    applied.recorded.entry(candidate.number).or_insert(Some(entry.symbol.clone()));
                *met = met.take().filter(|_| !candidate.same_types);
            }
            recorded.retain(|candidate| candidate.same_types);
            let host = self.hosts.wait()[number].of(&entry);
            let sources = self.cache.as_ref().zip(listing.key.as_ref());
            let key = sources
                .map(|(cache, key)| cache::key(&(&cache.provers, key, &entry.symbol, &host)));
            let captured = self.run.captures.of(number, &entry);
            Task { number, entry, rules, recorded, captured, host, key }
        };
        let wanted = self.run.options.kernel.as_deref();
        let is_launched =
            |task: &Task<'_>| task.captured.as_ref().is_none_or(|all| !all.is_empty());
        let tasks = listing.entries().into_iter().map(task).filter(is_launched);
        tasks.filter(|task| wanted.is_none_or(|name| task.entry.answers_to(name))).collect()
    }
}
