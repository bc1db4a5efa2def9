//! A sample set against the model, and printed as litmus7's log or as JSON.

use std::fmt;

use gpu::Device;
use report::{Diagnostic, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Card, Harness, Sample};
use crate::check::{Checker, Listing, Options};
use crate::condition::Proposition;
use crate::parse::END_OF_LOGGED_TEST;
use crate::{Model, Outcome, Quantifier, Test, show};

/// How a run ended. Ordered by precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunVerdict {
    /// The card did nothing that the model forbids. Sampling proves nothing more.
    NotObserved,
    /// The test was not run, or what it did could not all be judged.
    Unknown,
    /// The card did what the model forbids.
    Violated,
    /// The test is bad input.
    Error,
}

impl fmt::Display for RunVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["not-observed", "unknown", "violated", "error"][*self as usize])
    }
}

impl From<RunVerdict> for Status {
    fn from(verdict: RunVerdict) -> Status {
        [Status::Success, Status::Unknown, Status::Violated, Status::Error][verdict as usize]
    }
}

/// An outcome that the card showed.
#[derive(Clone, Debug)]
pub struct Seen {
    /// Its values.
    pub outcome: Outcome,
    /// How often.
    pub count: u64,
    /// Whether the model allows it, if that was decided.
    pub allowed: Option<bool>,
}

impl Seen {
    fn mark(&self) -> &'static str {
        self.allowed.map_or("undecided", |allowed| if allowed { "allowed" } else { "forbidden" })
    }
}

/// What the card did, and what the model says to it.
#[derive(Clone, Debug)]
pub struct Observation {
    /// The counts and the configuration.
    pub sample: Sample,
    /// Each outcome that was seen.
    pub seen: Vec<Seen>,
    /// The allowed outcomes that were not.
    pub unseen: Vec<Outcome>,
    /// The instances that satisfied the condition, leaving its quantifier aside.
    pub positive: u64,
    /// Whether the model allows the outcome that the test is about, if that was decided.
    pub target_allowed: Option<bool>,
    /// The verdict.
    pub verdict: RunVerdict,
    /// The verdict's reason.
    pub summary: String,
    model: Model,
    unseen_complete: bool,
}

/// The outcomes that the model allows, for [`Observation::judge`].
pub fn allowed_outcomes(test: &Test, options: &Options) -> Result<Listing, Diagnostic> {
    Ok(Checker::new(test, options)?.list())
}

impl Observation {
    /// Looks each outcome up in `listing`, and asks the model about those that a partial list lacks.
    pub fn judge(
        test: &Test,
        sample: Sample,
        listing: &Listing,
        options: &Options,
    ) -> Result<Observation, Diagnostic> {
        let checker = Checker::new(test, options)?;
        let listed = || listing.outcomes.iter();
        let mut doubt = None;
        let decide = |listed: bool, target: Proposition| match (listed, &listing.incomplete) {
            (false, Some(_)) if checker.must_stop() => Err(checker.why_stopped()),
            (false, Some(_)) => checker.reach(&target).map(|found| found.is_some()),
            _ => Ok(listed),
        };
        let target_allowed =
            decide(listed().any(|outcome| test.is_target(outcome)), test.target()).ok();
        let judge = |(outcome, &count): (&Outcome, &u64)| {
            let exactly = test
                .observed
                .iter()
                .zip(outcome)
                .map(|(&item, &value)| Proposition::equals(item, value));
            let is_listed = listing.outcomes.binary_search(outcome).is_ok();
            let allowed = decide(is_listed, Proposition::All(exactly.collect()))
                .map_err(|reason| doubt = Some(reason));
            Seen { outcome: outcome.clone(), count, allowed: allowed.ok() }
        };
        let seen: Vec<Seen> = sample.histogram.iter().map(judge).collect();
        let (model, runs) = (options.model, sample.runs());
        let (verdict, summary) = match (seen.iter().find(|seen| seen.allowed == Some(false)), doubt)
        {
            (Some(seen), _) => (
                RunVerdict::Violated,
                format!(
                    "the card showed {} which {model} forbids",
                    test.outcome_text(&seen.outcome)
                ),
            ),
            (_, Some(reason)) => {
                (RunVerdict::Unknown, format!("not every outcome could be judged: {reason}"))
            }
            _ if sample.interrupted => (RunVerdict::Unknown, "interrupted".to_owned()),
            _ if sample.lost > 0 => (
                RunVerdict::Unknown,
                "the test has too many outcomes to count; observe fewer registers".to_owned(),
            ),
            _ if runs == 0 && sample.gave_up > 0 => (
                RunVerdict::Unknown,
                "no instance got out of its loops; try `litmus check --termination`".to_owned(),
            ),
            _ => {
                (RunVerdict::NotObserved, format!("no outcome that {model} forbids in {runs} runs"))
            }
        };
        Ok(Observation {
            unseen: listed()
                .filter(|outcome| !sample.histogram.contains_key(*outcome))
                .cloned()
                .collect(),
            unseen_complete: listing.incomplete.is_none(),
            positive: seen
                .iter()
                .filter(|seen| test.satisfies(&seen.outcome))
                .map(|seen| seen.count)
                .sum(),
            sample,
            seen,
            target_allowed,
            verdict,
            summary,
            model,
        })
    }

    /// The log, which can be read back as a test.
    pub fn log(&self, test: &Test, harness: &Harness, card: &Card) -> String {
        let (name, title) =
            (&test.name, format!("% Results for {} %", test.file().replace('\n', " ")));
        let rule = "%".repeat(title.chars().count());
        let mut lines = vec![
            rule.clone(),
            title,
            rule,
            test.text().trim().to_owned(),
            END_OF_LOGGED_TEST.to_owned(),
        ];
        lines.extend(harness.report(test));
        lines.extend(test.notes.iter().map(|note| format!("Note: {note}")));
        lines.push(format!(
            "Test {name} {}",
            ["Allowed", "Forbidden", "Required"][test.quantifier as usize]
        ));
        lines.push(format!("Histogram ({} states)", self.seen.len()));
        let width =
            self.seen.iter().map(|seen| seen.count.to_string().len() + 1).fold(6, usize::max);
        for seen in &self.seen {
            let star = if test.is_target(&seen.outcome) { '*' } else { ':' };
            lines.push(format!(
                "{:<width$}{star}>{} (* {} *)",
                seen.count,
                test.outcome_text(&seen.outcome),
                seen.mark()
            ));
        }
        let (positive, negative) = (self.positive, self.sample.runs() - self.positive);
        let (validated, witnesses) = match test.quantifier {
            Quantifier::Exists => (positive > 0, (positive, negative)),
            Quantifier::NotExists => (positive == 0, (negative, positive)),
            Quantifier::Forall => (negative == 0, (positive, negative)),
        };
        let frequency = if positive == 0 {
            "Never"
        } else if negative == 0 {
            "Always"
        } else {
            "Sometimes"
        };
        let seconds = self.sample.elapsed.as_secs_f64();
        lines.extend([
            format!("{}\n\nWitnesses", if validated { "Ok" } else { "No" }),
            format!("Positive: {}, Negative: {}", witnesses.0, witnesses.1),
            format!(
                "Condition {} is {}validated",
                test.condition_text(),
                if validated { "" } else { "NOT " }
            ),
            format!("Observation {name} {frequency} {positive} {negative}"),
            format!("Time {name} {seconds:.2}\n"),
        ]);
        let reading = test
            .cache_operator_reading()
            .map(|reading| format!(", cache operators read as {reading}"));
        lines.push(format!("Model {}{}", self.model, reading.unwrap_or_default()));
        lines.push(format!(
            "Allowed but never seen ({}{} states)",
            if self.unseen_complete { "" } else { "at least " },
            self.unseen.len()
        ));
        lines.extend(self.unseen.iter().map(|outcome| test.outcome_text(outcome)));
        let uncounted = [
            (self.sample.gave_up, "gave up in a loop"),
            (self.sample.filtered, "failed the filter"),
            (self.sample.lost, "found the table full"),
        ];
        lines.extend(
            uncounted
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, why)| format!("Not counted: {count} instances {why}")),
        );
        lines.extend(device_lines(&card.device));
        lines.push(format!("Parameters\n/* seed: {} */", self.sample.configuration));
        lines.push(format!("/* configurations tried: {} */", self.sample.trials.max(1)));
        lines.extend(
            self.sample
                .configuration
                .settings()
                .iter()
                .map(|(name, value)| format!("/* {name}: {value} */")),
        );
        lines.push(format!("{}: {}: {}\n", test.file(), self.verdict, self.summary));
        lines.join("\n")
    }

    /// For programs.
    pub fn json(&self, test: &Test, harness: &Harness, card: &Card) -> Value {
        let row = |seen: &Seen| {
            let (outcome, positive) =
                (show::outcome(test, &seen.outcome), test.satisfies(&seen.outcome));
            json!({"outcome": outcome, "count": seen.count, "allowed": seen.allowed, "positive": positive})
        };
        json!({
            "file": test.file(),
            "test": test.name,
            "verdict": self.verdict,
            "reason": self.summary,
            "model": self.model.to_string(),
            "cache_operators": test.cache_operator_reading(),
            "runs": self.sample.runs(),
            "positive": self.positive,
            "seconds": self.sample.elapsed.as_secs_f64(),
            "histogram": self.seen.iter().map(row).collect::<Value>(),
            "unseen": self.unseen.iter().map(|outcome| show::outcome(test, outcome)).collect::<Value>(),
            "target_allowed": self.target_allowed,
            "target_seen": self.seen.iter().filter(|seen| test.is_target(&seen.outcome)).map(|seen| seen.count).sum::<u64>(),
            "not_counted": self.sample.gave_up + self.sample.filtered + self.sample.lost,
            "seed": self.sample.configuration.to_string(),
            "rebuilt": harness.rebuilt,
            "device": card.device.name(),
        })
    }
}

fn device_lines(device: &Device) -> Vec<String> {
    let (arch, memory) = (device.arch().0, device.memory().map_or(0, |(_, total)| total));
    let facts = [
        ("Name:", device.name().to_owned()),
        ("Major revision number:", (arch / 10).to_string()),
        ("Minor revision number:", (arch % 10).to_string()),
        ("Total global memory:", memory.to_string()),
        ("Number of multiprocessors:", device.multiprocessors().to_string()),
    ];
    let facts = facts.into_iter().map(|(name, value)| format!("{name:<32}{value}"));
    ["\n  -- device info --".to_owned()].into_iter().chain(facts).chain([String::new()]).collect()
}
