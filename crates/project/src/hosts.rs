//! Reads the host code of a run's files, and links it.

use std::collections::BTreeMap;

use host::{Module, Reading, View};
use kernel::compile::{Interest, Language, Unit};
use rayon::prelude::*;
use report::Diagnostic;

use crate::cache::{self, Cache};
use crate::compiled::{Compilation, Half, Listing};
use crate::headers::Headers;

/// How many calls deep the C and C++ files between `main` and a launch are looked for.
const MOST_LAYERS: usize = 4;

/// A file's host code, which stays in the cache until it is needed.
struct Compiled<'c> {
    compilation: Compilation<'c>,
    listing: Listing,
    module: Option<Module>,
}

/// The files whose host code may be read.
pub struct Hosts<'h> {
    /// The files that are checked.
    pub units: &'h [&'h Unit],
    /// The position of the first whose launches may be in host code.
    pub first: usize,
    /// The C and C++ files that may call into those.
    pub callers: &'h [Unit],
    /// Whether there are no other callers.
    pub closed: bool,
    pub interest: Interest,
    pub cache: Option<(&'h Cache, &'h Headers)>,
}

impl<'c> Compiled<'c> {
    fn new(
        unit: &'c Unit,
        cache: Option<(&'c Cache, &'c Headers)>,
        callees: &[String],
    ) -> Result<Self, Diagnostic> {
        let compilation = Compilation::new(unit, Half::Host, cache)?;
        let mut compiled = match compilation.recall() {
            Some(listing) => Compiled { compilation, listing, module: None },
            None => {
                let (module, mut listing) = compilation.compile(Module::compile)?;
                listing.launchers = module.launchers(&[]);
                let stored = listing.key.as_ref().and_then(|_| serde_json::to_vec(&module).ok());
                stored.iter().for_each(|bytes| compilation.remember(bytes, &listing));
                Compiled { compilation, listing, module: Some(module) }
            }
        };
        if !callees.is_empty() {
            compiled.listing.launchers = compiled.load()?.launchers(callees);
        }
        Ok(compiled)
    }

    fn load(&mut self) -> Result<&Module, Diagnostic> {
        let stored =
            || serde_json::from_slice(&self.compilation.recall_output(&self.listing)?).ok();
        let module = match self.module.take().or_else(stored) {
            Some(module) => module,
            None => self.compilation.compile(Module::compile)?.0,
        };
        Ok(self.module.insert(module))
    }
}

impl Hosts<'_> {
    /// What the host code says of each unit's kernels.
    pub fn read(&self) -> Vec<Reading> {
        let mut readings = vec![Reading::default(); self.units.len()];
        // A file that is built for several architectures is part of a program for each.
        let mut programs: BTreeMap<Option<&String>, Vec<usize>> = BTreeMap::new();
        for (at, unit) in self.units.iter().enumerate().skip(self.first) {
            if unit.compiler.language(&unit.file).is_ok_and(|language| language == Language::Cuda) {
                let is_repeated =
                    self.units.iter().filter(|other| other.file == unit.file).count() > 1;
                programs
                    .entry(unit.compiler.architecture.as_ref().filter(|_| is_repeated))
                    .or_default()
                    .push(at);
            }
        }
        let closed = self.closed && programs.len() == 1;
        for members in programs.values() {
            let units: Vec<&Unit> = members.iter().map(|&at| self.units[at]).collect();
            for (&at, mut reading) in members.iter().zip(self.program(&units, closed)) {
                reading.renumber(|other| members[other]);
                readings[at] = reading;
            }
        }
        readings
    }

    fn program(&self, units: &[&Unit], closed: bool) -> Vec<Reading> {
        let mut readings = vec![Reading::default(); units.len()];
        let launches = |unit: &&Unit| self.interest.is_in(&unit.compiler.own_text(&unit.file));
        if !units.iter().any(launches) && self.callers.is_empty() {
            return readings;
        }
        let results: Vec<_> =
            units.par_iter().map(|unit| Compiled::new(unit, self.cache, &[])).collect();
        let (mut members, mut compiled, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for (at, result) in results.into_iter().enumerate() {
            match result {
                Ok(file) => {
                    members.push(at);
                    compiled.push(file);
                }
                Err(error) => {
                    let failed = Reading::failed(&error);
                    if launches(&units[at]) {
                        readings[at] = failed.clone();
                    }
                    failures.push((units[at], failed));
                }
            }
        }
        let view = match self.add_callers(&mut compiled, &mut failures) {
            _ if !failures.is_empty() => View::Broken,
            true if closed => View::Whole,
            _ => View::Part,
        };
        let keys: Option<Vec<_>> = compiled.iter().map(|unit| unit.listing.key.clone()).collect();
        let entry = self
            .cache
            .zip(keys)
            .map(|((cache, _), keys)| (cache, cache::key(&(&cache.provers, keys, view))));
        let found = entry.as_ref().and_then(|(cache, key)| cache.get(key)).unwrap_or_else(|| {
            let modules: Result<Vec<&Module>, _> =
                compiled.par_iter_mut().map(Compiled::load).collect();
            match modules.map(|modules| host::read(&modules, view)) {
                Ok(found) => {
                    entry.iter().for_each(|(cache, key)| cache.put(key, &found));
                    found
                }
                Err(error) => vec![Reading::failed(&error); members.len()],
            }
        });
        for (&at, mut reading) in members.iter().zip(found) {
            reading.renumber(|other| members[other]);
            readings[at] = reading;
        }
        for (unit, failed) in failures {
            let text = unit.compiler.own_text(&unit.file);
            if Interest::Launches.is_in(&text) {
                readings.iter_mut().for_each(|reading| reading.suspect(&failed, &text));
            }
        }
        readings
    }

    /// Compiles the C and C++ files that name a function which leads to a launch. Returns whether
    /// that has found all of them.
    fn add_callers<'c>(
        &'c self,
        compiled: &mut Vec<Compiled<'c>>,
        failures: &mut Vec<(&'c Unit, Reading)>,
    ) -> bool {
        let mut waiting: Vec<&Unit> = self.callers.iter().collect();

        for _ in 0..MOST_LAYERS {
            let names: Vec<String> =
                compiled.iter().flat_map(|unit| unit.listing.launchers.clone()).collect();
            let calls = |unit: &mut &Unit| {
                let text = unit.compiler.own_text(&unit.file);
                let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
                words.any(|word| names.iter().any(|name| name == word))
            };
            let layer: Vec<&Unit> = waiting.extract_if(.., calls).collect();
            if layer.is_empty() {
                return true;
            }
            let results: Vec<_> =
                layer.par_iter().map(|unit| Compiled::new(unit, self.cache, &names)).collect();
            for (unit, result) in layer.into_iter().zip(results) {
                match result {
                    Ok(file) => compiled.push(file),
                    Err(error) => failures.push((unit, Reading::failed(&error))),
                }
            }
        }
        false
    }
}
