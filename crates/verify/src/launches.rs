//! One kernel, verified for each launch that is in view.

use std::time::Duration;

use host::{Amount, Description, Launches, Pointer};
use kernel::{Kernel, Origin};
use report::Verdict;

use crate::assumption::Assumption;
use crate::error::Error;
use crate::example;
use crate::findings::{Finding, FindingKind, KernelReport, Site};
use crate::instance::Instance;
use crate::launch::{self, Launched};
use crate::options::Options;
use crate::sizes;

/// If one line makes more launches than this, they are first tried all at once.
const FEW: usize = 8;
/// At most so many of one line's launches are tried one by one.
const MOST: usize = 512;
/// Once so many launches of a kernel are `unknown`, the others would only take as long to give up.
const MOST_UNKNOWN: usize = 4;

/// How the verdict names the arrays whose allocation some index is not held to.
const SOME_INDICES: &str = "some indices into";

/// The launches that have a report, without their lines. A wrapper often has one line for each API.
type Known = Vec<(Description, KernelReport)>;

/// A line of the host code, as a finding shows it.
pub(crate) fn site(place: Option<&str>, label: &str) -> Vec<Site> {
    let location = place.and_then(|place| {
        let (file, line) = place.rsplit_once(':')?;
        Some(kernel::Location { file: file.into(), line: line.parse().ok()?, column: 0 })
    });
    location.map(|location| Site::new(location, label.to_owned())).into_iter().collect()
}

fn unknown_in(reports: &[KernelReport]) -> usize {
    reports.iter().filter(|report| report.verdict == Verdict::Unknown).count()
}

/// Says in the last `unknown` report that some launches have none.
fn leave_untried(reports: &mut [KernelReport], count: usize) {
    if let Some(report) = reports.iter_mut().rfind(|report| report.verdict == Verdict::Unknown) {
        let message = format!("{count} more of this kernel's launches were not tried");
        report.findings.push(Finding::limit(&message));
    }
}

/// A kernel with the same parameters, which does nothing.
fn without_code(kernel: &Kernel) -> Kernel {
    kernel::Builder::new(Kernel { parameters: kernel.parameters.clone(), ..Kernel::default() })
        .finish()
}

impl Instance {
    /// The launches that the host code makes, each once.
    pub fn launches(&self, host: &Launches, options: &Options) -> Vec<Description> {
        if options.block.is_some() && options.grid.is_some() {
            return Vec::new();
        }
        let mut all = host.describe(&self.kernel, !options.strict, &|symbol| {
            !self.changed.iter().any(|changed| changed == symbol)
        });
        all.extend(self.is_child.then(|| {
            Description::unread(None, "a launch from device code is not read".to_owned())
        }));
        // The rest of a launch was computed for its own sizes.
        if options.block.is_some() || options.grid.is_some() {
            let sizes: Vec<Description> =
                std::mem::take(&mut all).iter().map(launch::sizes_of).collect();
            for mut sized in sizes {
                sized.block = options.block.unwrap_or(sized.block);
                sized.grid = options.grid.unwrap_or(sized.grid);
                let open = launch::sizes_of(&sized);
                all.extend((!all.contains(&open)).then_some(open));
            }
        }
        all
    }

    /// Verifies it for each of some launches, or for any launch if there are none. Every
    /// assumption and alias must apply.
    pub fn verify(
        &self,
        options: &Options,
        launches: &[Description],
    ) -> Result<Vec<KernelReport>, Error> {
        if let Some(launch) = launches.first()
            && launches.iter().all(|launch| launch.is_spare)
        {
            return Ok(vec![self.never_run(options, launch, &Assumption::NeverLaunched)?]);
        }
        launches.iter().try_for_each(|launch| self.check_sizes(options, launch))?;
        let (mut reports, mut waiting): (_, Vec<&Description>) =
            (Vec::new(), launches.iter().collect());
        let mut known = Known::default();
        while let Some(&first) = waiting.first() {
            if unknown_in(&reports) >= MOST_UNKNOWN {
                leave_untried(&mut reports, waiting.len());
                break;
            }
            let is_alike = |other: &mut &Description| {
                let key = |launch: &Description| {
                    (
                        launch.place.clone(),
                        launch.block,
                        launch.cluster,
                        launch.shared,
                        launch.pointers.clone(),
                        launch.boxes.clone(),
                    )
                };
                std::ptr::eq(*other, first)
                    || other.inputs.is_empty()
                        && first.inputs.is_empty()
                        && key(other) == key(first)
            };
            let group: Vec<&Description> = waiting.extract_if(.., is_alike).collect();
            reports.extend(self.verify_group(options, &group, &mut known)?);
        }
        if reports.is_empty() {
            // The user's assumptions may exclude all that the host code does.
            let sizes = launches
                .first()
                .filter(|_| !options.assumptions.is_empty() || !options.aliases.is_empty())
                .map(launch::sizes_of);
            let report = sizes.and_then(|sizes| self.verify_launch(options, &sizes).ok());
            reports.push(report.map_or_else(|| self.verify_kernel(&self.kernel, options), Ok)?);
        }
        Ok(reports)
    }

    /// The report of a launch in which no thread runs.
    fn never_run(
        &self,
        options: &Options,
        launch: &Description,
        reason: &Assumption,
    ) -> Result<KernelReport, Error> {
        let plain = Options { timeout: options.timeout, ..Options::default() };
        let report = self.signed(self.verify_kernel(&without_code(&self.kernel), &plain)?);
        let (assumptions, launch) = (vec![reason.to_string()], launch.place.clone());
        Ok(KernelReport { assumptions, launch, ..report })
    }

    /// Verifies it for a launch from Python, whose libraries pass over an empty grid.
    pub fn verify_example(
        &self,
        options: &Options,
        launch: &Description,
    ) -> Result<KernelReport, Error> {
        if options.grid.is_none() && launch.grid.contains(&Some(0)) {
            return self.never_run(options, launch, &Assumption::Given("the grid is empty".into()));
        }
        self.verify_launch(options, launch)
    }

    /// The launches of one line. Those that no input leads to have no report.
    fn verify_group(
        &self,
        options: &Options,
        group: &[&Description],
        known: &mut Known,
    ) -> Result<Vec<KernelReport>, Error> {
        let possible = |result: Result<KernelReport, Error>| match result {
            Err(Error::Contradiction(_)) => Ok(None),
            other => other.map(Some),
        };
        let mut whole = None;
        if group.len() > FEW
            && group.iter().all(|launch| launch::refusal(launch, &self.kernel).is_none())
        {
            whole = possible(self.verify_launch(options, &launch::common(group, &self.kernel)))?;
            if whole.as_ref().is_some_and(|report| report.verdict == Verdict::Holds) {
                return Ok(whole.into_iter().collect());
            }
        }
        let (mut reports, most) = (Vec::new(), if whole.is_some() { MOST } else { usize::MAX });
        for (at, launch) in group.iter().enumerate().take(most) {
            let unplaced = launch::without_place(launch);
            if let Some((_, report)) = known.iter().find(|earlier| earlier.0 == unplaced) {
                let launch = launch.place.clone();
                reports.push(KernelReport { launch, seconds: 0.0, ..report.clone() });
            } else {
                let mut report = possible(self.verify_launch(options, launch))?;
                if let (None, Some(strict)) = (&report, &launch.without_conventions) {
                    report = possible(self.verify_launch(options, strict))?;
                }
                // The findings about a launch itself point at its line.
                let is_general =
                    launch.unread.is_none() && launch::refusal(launch, &self.kernel).is_none();
                known.extend(report.clone().filter(|_| is_general).map(|kept| (unplaced, kept)));
                reports.extend(report);
            }
            // The others would only repeat the fault.
            if reports.last().is_some_and(|report| report.verdict == Verdict::Violated) {
                return Ok(reports);
            } else if unknown_in(&reports) >= MOST_UNKNOWN && at + 1 < group.len() {
                leave_untried(&mut reports, group.len() - at - 1);
                return Ok(reports);
            }
        }
        if let Some(report) = whole.filter(|_| group.len() > most) {
            let findings = vec![Finding::limit(&format!(
                "this line makes {} launches, and {MOST} were tried",
                group.len()
            ))];
            reports.push(KernelReport {
                verdict: Verdict::Unknown,
                holds_if: None,
                findings,
                ..report
            });
        }
        Ok(reports)
    }

    /// Verifies it for one launch.
    pub fn verify_launch(
        &self,
        options: &Options,
        launch: &Description,
    ) -> Result<KernelReport, Error> {
        let mut report = match (launch::refusal(launch, &self.kernel), &launch.unread) {
            (Some(cause), _) if options.block.is_none() && options.grid.is_none() => {
                self.refused(options, launch, &cause)?
            }
            (_, Some(cause)) => {
                let mut report = self.verify_described(&self.kernel, options, launch)?;
                let message = format!("{cause}, so any launch is checked");
                report.findings.push(Finding {
                    message,
                    ..Finding::new(
                        FindingKind::UnreadHost,
                        None,
                        false,
                        site(launch.place.as_deref(), ""),
                    )
                });
                report
            }
            _ if launch.arrays.is_empty() => {
                self.verify_described(&self.kernel, options, launch)?
            }
            _ => example::verify(&self.kernel, options, launch, |kernel, options, launch| {
                self.verify_described(kernel, options, launch)
            })?,
        };
        report.launch = launch.place.clone();
        Ok(report)
    }

    /// Fails if no input leads to a launch and meets a condition. With no instructions, that is all
    /// that a proof asks.
    fn can_be_made(
        &self,
        options: &Options,
        launch: &Description,
        condition: Option<String>,
    ) -> Result<(), Error> {
        let Launched { kernel, options, .. } =
            launch::apply(&self.kernel, options, launch, &|_| false);
        let assumptions = condition.into_iter().chain(launch.facts.iter().cloned()).collect();
        let (aliases, sizes) = Default::default();
        let options = Options { assumptions, aliases, sizes, ..options };
        match self.verify_kernel(&without_code(&kernel), &options) {
            Err(contradiction @ Error::Contradiction(_)) => Err(contradiction),
            _ => Ok(()),
        }
    }

    /// Fails if the user gives an array a size that a launch's allocation never has.
    fn check_sizes(&self, options: &Options, launch: &Description) -> Result<(), Error> {
        for (array, bytes) in &options.sizes {
            let Some(condition) = sizes::agreement(&self.kernel, launch, array, bytes) else {
                continue;
            };
            if self.can_be_made(options, launch, Some(condition)).is_err()
                && self.can_be_made(options, launch, None).is_ok()
            {
                let place = launch.place.as_deref().unwrap_or_default();
                let message =
                    format!("the launch at {place} does not give `{array}` `{bytes}` bytes");
                return Err(Error::Contradiction(report::Diagnostic::error(message)));
            }
        }
        Ok(())
    }

    fn refused(
        &self,
        options: &Options,
        launch: &Description,
        cause: &str,
    ) -> Result<KernelReport, Error> {
        self.can_be_made(
            options,
            &Description { grid: [None; 3], block: [None; 3], cluster: None, ..launch.clone() },
            None,
        )?;
        let mut finding = Finding::new(
            FindingKind::RefusedLaunch,
            None,
            true,
            site(launch.place.as_deref(), cause),
        );
        finding.message = "CUDA refuses a launch".to_owned();
        let is_certain = !launch.is_dead
            && !launch.is_guess
            && (launch.facts.is_empty() || launch.uncertain.is_empty());
        finding.caveat = (!is_certain)
            .then(|| "the host code in view does not say whether it is made".to_owned());
        let report = KernelReport::undecided(&self.kernel.name, &self.kernel.symbol, vec![finding]);
        let verdict = if is_certain { Verdict::Violated } else { Verdict::Unknown };
        Ok(KernelReport { verdict, ..self.signed(report) })
    }

    /// A report with this kernel's names and place.
    fn signed(&self, report: KernelReport) -> KernelReport {
        let Kernel { name, symbol, places, place, .. } = &self.kernel;
        KernelReport {
            name: name.clone(),
            symbol: symbol.clone(),
            location: places.locate(*place),
            ..report
        }
    }

    pub(crate) fn verify_described(
        &self,
        kernel: &Kernel,
        options: &Options,
        launch: &Description,
    ) -> Result<KernelReport, Error> {
        let attempt = |options: &Options,
                       is_held: &dyn Fn(&Pointer) -> bool|
         -> Result<KernelReport, Error> {
            let Launched { kernel, options, unchecked, clash } =
                launch::apply(kernel, options, launch, is_held);
            let mut report = self.verify_kernel(&kernel, &options)?;
            if let Some(cause) = clash.filter(|_| report.verdict != Verdict::Violated) {
                (report.verdict, report.holds_if) = (Verdict::Unknown, None);
                report.findings.push(Finding::limit(&cause));
            }
            launch::weigh(&mut report, &kernel, launch, options.strict);
            report.not_checked.extend(
                (!unchecked.is_empty())
                    .then(|| format!("{SOME_INDICES} `{}`", unchecked.join("`, `"))),
            );
            Ok(report)
        };
        let is_open = |pointer: &Pointer| {
            pointer.is_loose || matches!(pointer.remaining, Some(Amount::Input(_)))
        };
        let first = attempt(options, &|pointer| !is_open(pointer))?;
        let has_ends = options.checks.bounds
            && launch
                .pointers
                .iter()
                .any(|pointer| is_open(pointer) && pointer.remaining.is_some());
        if first.verdict != Verdict::Holds || !has_ends {
            return Ok(first);
        }
        // Sizes that are open make hard questions, so those have a proof of their own.
        let checks = options.checks.without_safety().after_races(kernel);
        let timeout = options
            .timeout
            .saturating_sub(Duration::from_secs_f64(first.seconds))
            .max(options.timeout / 4);
        let ends =
            attempt(&Options { checks, timeout, in_place: false, ..options.clone() }, &|_| true)?;
        // Code that is not in view may know what keeps an index within a loose allocation.
        let is_loose = |finding: &Finding| {
            let region = self
                .kernel
                .regions
                .iter()
                .find(|region| Some(&region.name) == finding.array.as_ref());
            let is_its = |pointer: &Pointer| {
                region.is_some_and(|region| {
                    region.origin == Origin::Argument(pointer.slot.0, pointer.slot.1)
                })
            };
            launch.pointers.iter().any(|pointer| pointer.is_loose && is_its(pointer))
        };
        let is_suspect = |finding: &Finding| {
            finding.kind == FindingKind::OutOfBounds
                && (finding.confirmed || finding.has_solution)
                && !is_loose(finding)
        };
        let seconds = first.seconds + ends.seconds;
        // The first proof had no ends to hold indices to, and the second made no other checks.
        let is_about_ends = |text: &&String| text.starts_with(SOME_INDICES);
        let others = first.not_checked.iter().filter(|text| !is_about_ends(text));
        let not_checked =
            others.chain(ends.not_checked.iter().filter(is_about_ends)).cloned().collect();
        Ok(match ends.verdict {
            Verdict::Holds => {
                let more =
                    ends.assumptions.into_iter().filter(|text| !first.assumptions.contains(text));
                let assumptions = first.assumptions.iter().cloned().chain(more).collect();
                KernelReport { assumptions, not_checked, seconds, ..first }
            }
            Verdict::Unknown if !ends.findings.iter().any(is_suspect) => KernelReport {
                seconds,
                is_fleeting: first.is_fleeting || ends.is_fleeting,
                timed_out: first.timed_out || ends.timed_out,
                ..first
            },
            _ => KernelReport { not_checked, seconds, ..ends },
        })
    }
}
