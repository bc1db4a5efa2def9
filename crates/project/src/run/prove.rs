//! Proves one kernel for each of its launches, unless the cache has the reports.

use std::cell::LazyCell;
use std::collections::HashSet;

use host::{Launches, stable_name, without_build};
use kernel::compile::Unit;
use kernel::{Entry, Program};
use report::{Diagnostic, Source};
use verify::{FindingKind, Home, Instance, KernelReport, RecordedOverlap};

use super::{Outcome, Result, Session, Task};
use crate::cache::{self, Key};
use crate::compiled::{Compilation, Half};
use crate::plan::{Launch, Planner, Usage};
use crate::recordings::Recorded;

impl Session<'_> {
    /// The key for all of a kernel's reports, which can be had without lifting it.
    fn outcome_key(&self, task: &Task<'_>) -> Option<Key> {
        let recorded: Vec<String> = task.recorded.iter().map(Recorded::description).collect();
        let launches = (&task.rules, recorded, &task.captured);
        Some(cache::key(&(task.key.as_ref()?, launches, &self.flags, &self.base)))
    }

    pub(super) fn recall(&self, task: &Task<'_>) -> Option<Outcome> {
        self.cache.as_ref()?.get(&self.outcome_key(task)?)
    }

    pub(super) fn prove(
        &self,
        unit: &Unit,
        program: &Program<'_>,
        task: &Task<'_>,
    ) -> Result<Outcome> {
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
                self.applied().partial = true;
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
}
