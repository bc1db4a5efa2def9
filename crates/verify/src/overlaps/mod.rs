//! Races between a kernel and the earlier kernels that may still be running.

mod parties;
mod recorded;

use std::collections::BTreeMap;
use std::time::Instant;

use host::{Description, Launches};
use kernel::pair::Pair;
use kernel::{Origin, RegionId};
use report::Verdict;

use self::parties::Parties;
pub use self::recorded::{Home, RecordedOverlap};
use crate::assumption::BY_CONVENTION;
use crate::error::Error;
use crate::findings::{Finding, KernelReport};
use crate::instance::{Fit, Instance};
use crate::options::{Checks, Options};

/// Lifts the kernel of a name: from the file at a position, or else from the later kernel's.
type Lift<'l> = &'l dyn Fn(Option<usize>, &str) -> Option<Instance>;

/// A launch that may start before an earlier one has ended. The methods are those of [`host::Overlap`].
trait Overlap {
    /// The earlier kernel's file if it is another, and its name.
    fn earlier(&self) -> (Option<usize>, String);
    fn places(&self) -> [Option<String>; 2];
    fn is_dependent(&self) -> bool;
    fn is_certain(&self) -> bool;
    fn describe(
        &self,
        pair: &Pair,
        conventions: bool,
        is_fixed: &dyn Fn(&str) -> bool,
    ) -> Vec<Description>;
}

impl Overlap for host::Overlap<'_> {
    fn earlier(&self) -> (Option<usize>, String) {
        (self.file(), self.kernel().to_owned())
    }

    fn places(&self) -> [Option<String>; 2] {
        self.places()
    }

    fn is_dependent(&self) -> bool {
        self.is_dependent()
    }

    fn is_certain(&self) -> bool {
        self.is_certain()
    }

    fn describe(
        &self,
        pair: &Pair,
        conventions: bool,
        is_fixed: &dyn Fn(&str) -> bool,
    ) -> Vec<Description> {
        self.describe(pair, conventions, is_fixed)
    }
}

/// What two launches may both access, where one of them writes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Common {
    Nothing,
    Arrays,
    /// Memory behind loaded pointers or tensor maps, where addresses cannot be compared.
    Untraced,
}

/// What is to be said of one overlap.
enum Outcome {
    /// The kernels do not race, under these conventions.
    Apart(Vec<String>),
    /// What is missing is not in view.
    NotChecked(&'static str),
    Faults(Vec<Finding>),
}

fn common(pair: &Pair, launch: &Description) -> Common {
    let kernel = &pair.kernel;
    // The array that holds a loaded pointer stands for all that it points to.
    let root = |mut region: RegionId| {
        while let Origin::Indirect(holder) = kernel[region].origin {
            region = holder;
        }
        &kernel[region].origin
    };
    let allocation = |origin: &Origin| Some(launch.pointer(origin)?.allocation);
    let is_traced = |region: RegionId| match kernel[region].origin {
        Origin::Argument(parameter, at) => {
            launch.boxes.iter().all(|shape| (shape.parameter, shape.at) != (parameter, at))
        }
        Origin::Indirect(_) | Origin::Unknown => false,
        Origin::Symbol(_) | Origin::Stack(_) | Origin::Parameter(_) => true,
    };
    let [later, earlier] = [0, 1].map(|side| {
        let mut written = BTreeMap::<RegionId, bool>::new();
        for (access, region) in pair.accesses(side) {
            *written.entry(region).or_default() |= kernel[access].op.writes();
        }
        written
    });
    let mut worst = Common::Nothing;
    for (&ours, &we_write) in &later {
        for (&theirs, _) in earlier.iter().filter(|(_, they_write)| we_write || **they_write) {
            let (a, b) = (root(ours), root(theirs));
            if a == b
                || [a, b].contains(&&Origin::Unknown)
                || allocation(a).is_some() && allocation(a) == allocation(b)
            {
                let traced = is_traced(ours) && is_traced(theirs);
                worst = worst.max(if traced { Common::Arrays } else { Common::Untraced });
            }
        }
    }
    worst
}

impl Instance {
    /// Adds to its reports what comes of the launches that may overlap its own.
    pub fn verify_overlaps(
        &self,
        options: &Options,
        host: &Launches,
        lift: Lift<'_>,
        reports: &mut [KernelReport],
    ) {
        if !options.checks.kernels {
            return;
        }
        self.compare(options, host.overlaps(), lift, reports);
        for place in host.dependent().map(Some).filter(|_| !self.kernel.awaits_kernels()) {
            let is_seen = host
                .overlaps()
                .any(|overlap| overlap.is_dependent() && overlap.places()[0] == place);
            if let Some(report) = report_of(reports, &place).filter(|_| !is_seen) {
                let text =
                    "races with the kernel before (this dependent launch never waits for it)";
                report.not_checked.retain(|other| other != text);
                report.not_checked.push(text.to_owned());
            }
        }
    }

    fn compare(
        &self,
        options: &Options,
        overlaps: impl Iterator<Item = impl Overlap>,
        lift: Lift<'_>,
        reports: &mut [KernelReport],
    ) {
        let (started, mut pairs, mut faulty) = (Instant::now(), BTreeMap::new(), Vec::new());
        for overlap in overlaps {
            let places = overlap.places();
            let Some(report) = report_of(reports, &places[0]).filter(|_| !faulty.contains(&places))
            else {
                continue;
            };
            let ((file, kernel), is_dependent) = (overlap.earlier(), overlap.is_dependent());
            let paired = pairs.entry((file, kernel.clone(), is_dependent)).or_insert_with(|| {
                let earlier = lift(file, &kernel)?;
                Some((
                    Pair::new(&self.kernel, &earlier.kernel, is_dependent, file.is_none()),
                    earlier,
                ))
            });
            let name = paired.as_ref().map_or(&kernel, |paired| &paired.1.kernel.name);
            let other = format!("`{name}` at {}", places[1].as_deref().unwrap_or("another launch"));
            let (before, timeout) =
                (Instant::now(), options.timeout.saturating_sub(started.elapsed()));
            let outcome =
                paired.as_ref().map_or(Outcome::NotChecked("its code"), |(pair, earlier)| {
                    self.verify_pair(
                        pair,
                        earlier,
                        &overlap,
                        &Options { timeout, ..options.clone() },
                        report,
                    )
                });
            report.seconds += before.elapsed().as_secs_f64();
            let add = |list: &mut Vec<String>, text: String| {
                list.extend((!list.contains(&text)).then_some(text))
            };
            match outcome {
                Outcome::Apart(conventions) => {
                    let only = format!(
                        "{other}, which may still be running, has no array in common but those in view"
                    );
                    conventions
                        .into_iter()
                        .chain([only])
                        .for_each(|text| add(&mut report.assumptions, text));
                }
                Outcome::NotChecked(missing) => add(
                    &mut report.not_checked,
                    format!("races with {other} ({missing} is not in view)"),
                ),
                Outcome::Faults(findings) => {
                    let is_real = findings.iter().any(Finding::is_real);
                    report.verdict = report.verdict.max(if is_real {
                        Verdict::Violated
                    } else {
                        Verdict::Unknown
                    });
                    (report.holds_if, report.in_place) = Default::default();
                    report.findings.extend(findings);
                    faulty.push(places);
                }
            }
        }
    }

    /// The options that ask only about races of the pair, under what the user has said of this kernel.
    fn pair_options(&self, options: &Options) -> Options {
        let mut assumptions = options.assumptions.clone();
        // The pair's own grid and block are not this kernel's.
        assumptions.retain(|text| {
            !text.contains("Dim.") && matches!(self.fit(text, options), Ok(Fit::Applies(_)))
        });
        let checks = Checks {
            shared: false,
            barriers: false,
            assertions: false,
            bounds: false,
            ..Checks::default().without_safety()
        };
        let Options { timeout, strict, audit, engines, .. } = *options;
        Options {
            assumptions,
            checks,
            timeout,
            strict,
            audit,
            engines,
            names: options.names.clone(),
            ..Options::default()
        }
    }

    fn verify_pair(
        &self,
        pair: &Pair,
        earlier: &Instance,
        overlap: &dyn Overlap,
        options: &Options,
        into: &mut KernelReport,
    ) -> Outcome {
        let is_fixed = |symbol: &str| {
            !self.changed.iter().chain(&earlier.changed).any(|changed| changed == symbol)
        };
        let (options, mut conventions) = (self.pair_options(options), Vec::new());
        let names = [&*self.kernel.name, &*earlier.kernel.name];
        let undecided = |cause: &str| {
            let message = format!("a race with `{}` is not ruled out: {cause}", names[1]);
            Outcome::Faults(vec![Finding::limit(&message)])
        };
        for launch in overlap.describe(pair, !options.strict, &is_fixed) {
            match common(pair, &launch) {
                Common::Nothing => continue,
                _ if !overlap.is_certain() => return Outcome::NotChecked("their order"),
                Common::Untraced => {
                    return undecided(
                        "they may share memory behind loaded pointers or tensor maps",
                    );
                }
                Common::Arrays => {}
            }
            let mut result = self.verify_described(&pair.kernel, &options, &launch);
            if let (Err(Error::Contradiction(_)), Some(strict)) =
                (&result, &launch.without_conventions)
            {
                result = self.verify_described(&pair.kernel, &options, strict);
            }
            let mut report = match result {
                Ok(report) => report,
                Err(Error::Contradiction(_)) => continue,
                Err(other) => return undecided(report::Diagnostic::from(other).message()),
            };
            into.timed_out |= report.timed_out;
            into.is_fleeting |= report.is_fleeting;
            if report.verdict == Verdict::Holds {
                conventions.extend(
                    report.assumptions.into_iter().filter(|text| text.ends_with(BY_CONVENTION)),
                );
                continue;
            }
            let cause =
                report.findings.first().map_or(String::new(), |finding| finding.message.clone());
            report.findings.retain(|finding| {
                finding.kind.is_collision() && (options.strict || !finding.kind.is_note())
            });
            for finding in &mut report.findings {
                let lines: Vec<_> = finding.locations.iter().map(|site| &site.location).collect();
                let doubt = match () {
                    () if !finding.confirmed => None,
                    () if !pair.is_exact(&lines) => {
                        Some("whether it happens depends on what other threads do".to_owned())
                    }
                    () if launch.uncertain.is_empty() => None,
                    () => Some(format!(
                        "the host code in view does not say whether `{}` can be like that",
                        launch.uncertain.join("`, `")
                    )),
                };
                finding.caveat = doubt;
                Parties { pair, launch: &launch, names }.translate(finding, overlap);
            }
            return if report.findings.is_empty() {
                undecided(&cause)
            } else {
                Outcome::Faults(report.findings)
            };
        }
        Outcome::Apart(conventions)
    }
}

/// The report for a line of the host code, or else the first, whose sizes have replaced that line's.
fn report_of<'r>(
    reports: &'r mut [KernelReport],
    place: &Option<String>,
) -> Option<&'r mut KernelReport> {
    let at = reports.iter().position(|report| report.launch == *place);
    reports.get_mut(at.unwrap_or(0))
}
