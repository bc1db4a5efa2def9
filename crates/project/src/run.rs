//! Verifies many files in parallel, and reports them in order.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use host::{Example, Launches, Reading, stable_name, without_build};
use kernel::compile::{Compiler, Language, Unit};
use kernel::{Entry, Program};
use rayon::prelude::*;
use report::{Diagnostic, Source, Verdict};
use serde::{Deserialize, Serialize};
use verify::{FileReport, FindingKind, Home, Instance, KernelReport, Options, RecordedOverlap};

use crate::cache::{self, Cache, Key};
use crate::compiled::{Compilation, Half, Listing};
use crate::headers::Headers;
use crate::hosts::Hosts;
use crate::plan::{Launch, Planner, Usage};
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

/// What has applied so far.
#[derive(Default)]
struct Ledger {
    applied: HashSet<Item>,
    foreign: HashMap<Item, (String, String)>,
    recorded: HashMap<usize, Option<String>>,
    /// Whether some kernels went unseen.
    partial: bool,
    kernels: usize,
}

struct Session<'s> {
    run: &'s Run<'s>,
    base: Options,
    flags: Settings,
    cache: Option<Cache>,
    headers: Headers,
    ledger: Mutex<Ledger>,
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
            ledger: Mutex::default(),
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

impl Ledger {
    fn add(&mut self, usage: &Usage) {
        self.applied.extend(usage.applied.iter().cloned());
        for (item, reason) in &usage.foreign {
            self.foreign
                .entry(item.clone())
                .or_insert_with(|| (reason.clone(), usage.names.clone()));
        }
    }

    /// The error for an item that some kernel was asked about, and that applies to none.
    fn complaint(&self, item: &Item, config: &Config) -> Option<Diagnostic> {
        let (reason, names) = self.foreign.get(item).filter(|_| !self.applied.contains(item))?;
        Some(config.error(item, reason).note(names))
    }
}

impl Session<'_> {
    fn ledger(&self) -> std::sync::MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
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
        self.ledger().partial |= all.iter().any(|checked| checked.result.is_err());
        all
    }

    fn check_unit(&self, unit: &Unit, number: usize) -> Checked {
        let file = self.run.captures.file(number).unwrap_or(&unit.file);
        let file = if self.run.project { crate::short(file) } else { file };
        let (foreign, mut progress) =
            ((self.run.foreign)(unit), Progress { number, ..Progress::default() });
        self.ledger().partial |= foreign.is_some();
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
        let mut used = Ledger::default();
        for outcome in &outcomes {
            used.add(&outcome.usage);
            self.ledger().add(&outcome.usage);
            progress.reused += outcome.reports.len() - outcome.proved;
        }
        self.ledger().kernels += outcomes.len();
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
        self.ledger().applied.extend(covering.iter().filter_map(|rule| rule.files.clone()));
        let task = |entry: Entry| {
            let (mut rules, mut recorded) =
                (covering.clone(), self.run.recordings.of(&unit.file, &entry));
            let (names, mut ledger) = (Spellings::of(&entry), self.ledger());
            rules.retain(|rule| {
                let globs: Vec<&Item> =
                    rule.kernels.iter().filter(|glob| glob.matches_kernel(&names)).collect();
                ledger.applied.extend(globs.iter().copied().cloned());
                !globs.is_empty()
            });
            for candidate in &recorded {
                let met =
                    ledger.recorded.entry(candidate.number).or_insert(Some(entry.symbol.clone()));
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

    /// The key for all of a kernel's reports, which can be had without lifting it.
    fn outcome_key(&self, task: &Task<'_>) -> Option<Key> {
        let recorded: Vec<String> = task.recorded.iter().map(Recorded::description).collect();
        let launches = (&task.rules, recorded, &task.captured);
        Some(cache::key(&(task.key.as_ref()?, launches, &self.flags, &self.base)))
    }

    fn recall(&self, task: &Task<'_>) -> Option<Outcome> {
        self.cache.as_ref()?.get(&self.outcome_key(task)?)
    }

    fn prove(&self, unit: &Unit, program: &Program<'_>, task: &Task<'_>) -> Result<Outcome> {
        let work = |instance: &Instance| -> Result<Outcome> {
            let names = format!("`{}` has: {}", task.entry.name, instance.names().join(", "));
            let usage = Usage { names, ..Usage::default() };
            let mut planner = Planner {
                instance,
                config: self.run.config,
                base: &self.base,
                flags: &self.flags,
                usage,
            };
            let launches = match &task.captured {
                Some(examples) => planner.captured(&task.rules, examples)?,
                None => planner.launches(&task.rules, &task.recorded)?,
            };
            let mut outcome = Outcome { usage: planner.usage, ..Outcome::default() };
            let key = self.cache.as_ref().and_then(|cache| {
                let identity = cache::key_of(|out| instance.describe(out));
                let identity = identity.zip(Some(without_build(&task.entry.name)));
                identity
                    .map(|identity| cache::key(&(&cache.provers, identity)))
                    .or(task.key.clone())
            });
            for launch in &launches {
                self.prove_launch(instance, &task.host, key.as_ref(), launch, &mut outcome)?;
            }
            if let Some(launch) = launches.first() {
                let lift = |other: Option<usize>, name: &str| match other {
                    Some(other) => self.lift_from(other, unit, name),
                    None => Instance::named(program, name, &self.hosts.wait()[task.number]),
                };
                // What is said of one of several launches need not be true of another.
                let options = if launches.len() == 1 { &launch.options } else { &self.base };
                // The recorded launches come last, and all have the same options.
                for recorded in &task.recorded {
                    let overlaps = self.overlaps(recorded, unit, program);
                    instance.verify_recorded(
                        &launches[launches.len() - 1].options,
                        recorded.kernel,
                        &overlaps,
                        &|launch| recorded.place(launch),
                        &lift,
                        &mut outcome.reports,
                    );
                    let is_own = |overlap: &RecordedOverlap<'_>| overlap.home == Home::Own;
                    outcome.fleeting |= !overlaps.iter().all(is_own);
                }
                // The host code would show a recording's race a second time.
                let mut findings = outcome.reports.iter().flat_map(|report| &report.findings);
                if !findings.any(|finding| finding.kind == FindingKind::KernelRace) {
                    instance.verify_overlaps(options, &task.host, &lift, &mut outcome.reports);
                }
                // The key does not stand for other files' device code.
                outcome.fleeting |= task.host.overlaps().any(|overlap| overlap.file().is_some())
                    || outcome.reports.iter().any(|report| report.is_fleeting);
            }
            if instance.is_emptied() && unit.compiler.selects_by_architecture(&unit.file) {
                outcome.reports.iter_mut().for_each(KernelReport::mark_empty);
            }
            // Names can hold a number that differs in each build.
            for report in &mut outcome.reports {
                Entry { name: report.name, symbol: report.symbol } = task.entry.clone();
            }
            Ok(outcome)
        };
        let outcome =
            Instance::with(program, &task.entry, &task.host, work).unwrap_or_else(|failure| {
                self.ledger().partial = true;
                Ok(Outcome {
                    reports: vec![*failure],
                    proved: 1,
                    fleeting: true,
                    ..Outcome::default()
                })
            })?;
        if let Some((cache, key)) =
            self.cache.as_ref().zip(self.outcome_key(task)).filter(|_| !outcome.fleeting)
        {
            cache.put(&key, &outcome);
        }
        Ok(outcome)
    }

    /// A recorded kernel's overlaps, each with the file that has its earlier kernel.
    fn overlaps<'o>(
        &self,
        recorded: &Recorded<'o>,
        unit: &Unit,
        program: &Program<'_>,
    ) -> Vec<RecordedOverlap<'o>> {
        let names = |program: &Program<'_>| -> Vec<String> {
            let entries = program.entries("", None).unwrap_or_default();
            entries.iter().map(|entry| stable_name(&entry.symbol)).collect()
        };
        let own = LazyCell::new(|| names(program));
        let home = |earlier: &record::Kernel| {
            let (name, mut units) = (stable_name(&earlier.symbol), self.run.units.iter());
            let has_it = |&number: &usize| {
                let read = || Some(names(&Program::new(&self.ptx_of(number, unit)?).ok()?));
                self.kernels[number].get_or_init(|| read().unwrap_or_default()).contains(&name)
            };
            let other = match recorded.ptx_of(earlier) {
                _ if earlier.ptx == recorded.kernel.ptx && own.contains(&name) => return Home::Own,
                Some(ptx) => units.position(|unit| unit.file == ptx),
                None => (0..units.len()).find(has_it),
            };
            other.map_or(Home::Unseen, Home::File)
        };
        let overlaps = recorded.kernel.overlaps.iter();
        overlaps.map(|overlap| RecordedOverlap { overlap, home: home(&overlap.kernel) }).collect()
    }

    /// One of the run's units, compiled for the same architecture as another unit.
    fn ptx_of(&self, number: usize, beside: &Unit) -> Option<Source> {
        let mut unit = self.run.units[number].clone();
        unit.compiler.architecture = beside.compiler.architecture.clone();
        let cache = self.cache.as_ref().map(|cache| (cache, &self.headers));
        let compilation = Compilation::new(&unit, Half::Device, cache).ok()?;
        let recalled = compilation.recall().and_then(|listing| compilation.recall_ptx(&listing));
        recalled.or_else(|| unit.compiler.ptx(&unit.file).ok())
    }

    fn lift_from(&self, number: usize, beside: &Unit, name: &str) -> Option<Instance> {
        let ptx = self.ptx_of(number, beside)?;
        Instance::named(&Program::new(&ptx).ok()?, name, &self.hosts.wait()[number])
    }

    /// Each launch has its own entry too, under a key for the kernel alone. That outlives edits
    /// which do not concern it.
    fn prove_launch(
        &self,
        instance: &Instance,
        host: &Launches,
        key: Option<&Key>,
        launch: &Launch,
        outcome: &mut Outcome,
    ) -> Result<()> {
        let described = launch
            .recorded
            .clone()
            .map_or_else(|| instance.launches(host, &launch.options), |launch| vec![launch]);
        let entry =
            self.cache.as_ref().zip(key.map(|key| cache::key(&(key, &launch.options, &described))));
        let mut reports =
            entry.as_ref().and_then(|(cache, key)| cache.get::<Vec<KernelReport>>(key));
        if reports.is_none() {
            let proved = match &launch.recorded {
                Some(captured) if launch.is_captured => {
                    instance.verify_example(&launch.options, captured).map(|report| vec![report])
                }
                Some(recorded) => {
                    instance.verify_launch(&launch.options, recorded).map(|report| vec![report])
                }
                None => instance.verify(&launch.options, &described),
            };
            let proved = proved.map_err(|error| self.blame(error, launch))?;
            let broken = proved.iter().any(|report| report.is_fleeting);
            entry.iter().filter(|_| !broken).for_each(|(cache, key)| cache.put(key, &proved));
            (outcome.proved, outcome.fleeting) =
                (outcome.proved + proved.len(), outcome.fleeting || broken);
            reports = Some(proved);
        }
        let placed = |report: KernelReport| KernelReport {
            launch: report.launch.or(launch.place.clone()),
            ..report
        };
        outcome.reports.extend(reports.into_iter().flatten().map(placed));
        Ok(())
    }

    /// Points a contradiction at the lines that went into it.
    fn blame(&self, error: verify::Error, launch: &Launch) -> Diagnostic {
        let verify::Error::Contradiction(mut error) = error else { return error.into() };
        let (source, mut lines) = (&self.run.config.source, HashSet::new());
        for span in launch.items.iter().rev().filter_map(|item| item.span.clone()) {
            if lines.len() < 8 && lines.insert(source.position(span.start).0) {
                error = error.at(source, span, "");
            }
        }
        launch
            .place
            .iter()
            .fold(error, |error, place| error.note(format!("the launch is from {place}")))
    }

    fn conclude(self) -> Conclusion {
        let (ledger, Run { config, options, project, .. }) = (self.ledger(), self.run);
        let partial = self.run.partial || ledger.partial || options.kernel.is_some();
        let (mut errors, note) = self.run.recordings.remarks(&ledger.recorded);
        let unmatched = |item: &&Item| !partial && !ledger.applied.contains(item);
        for rule in &config.rules {
            if let Some(files) = rule.files.as_ref().filter(|files| !ledger.applied.contains(files))
            {
                errors.extend(
                    (*project && !partial).then(|| config.error(files, "this matches no file")),
                );
                continue;
            }
            errors.extend(rule.kernels.iter().filter(unmatched).map(|glob| {
                let error = config.error(glob, format!("`{}` matches no kernel", glob.text));
                if *project {
                    error
                } else {
                    error.help("if it is in another file, say which with `files`")
                }
            }));
            // What one kernel lacks, another that was not seen may have.
            let single = matches!(&rule.kernels[..], [name] if !name.is_glob());
            let items = rule.launches.iter().chain([&rule.settings]).flat_map(Settings::items);
            errors.extend(
                items
                    .filter(|_| !partial || single && !ledger.partial)
                    .filter_map(|item| ledger.complaint(item, config)),
            );
        }
        if *project && !ledger.partial {
            errors.extend(self.flags.items().filter_map(|item| ledger.complaint(item, config)));
            let named =
                options.kernel.as_ref().map_or(String::new(), |name| format!(" named `{name}`"));
            errors.extend(
                (ledger.kernels == 0 && !self.run.captures.is_given())
                    .then(|| Diagnostic::error(format!("the project has no kernel{named}"))),
            );
        }
        if !*project && !ledger.partial && ledger.kernels == 0 {
            errors.push(Diagnostic::error("none of these files has a kernel"));
        }
        Conclusion { errors, note: note.filter(|_| !partial) }
    }
}
