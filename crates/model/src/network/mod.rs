//! Networks of labelled transition systems: leaves, and rules that say which move together.

mod aut;
mod chain;
mod exp;
mod gpf;
mod lower;
mod pattern;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use report::{Diagnostic, Severity, Source};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{MAX_TRANSITIONS, Model, ReadOptions, Result};

/// The internal action, whichever way a file spells it.
const INTERNAL: &str = "i";
/// LOTOS's successful termination, on which all its parallel operators synchronise.
const EXIT: &str = "exit";
/// The most rules of a network or of a part of it.
const MAX_RULES: usize = 10 * MAX_TRANSITIONS;
/// The most states in one LTS.
const MAX_STATES: usize = 1 << 28;

/// A labelled transition system.
#[derive(Clone, Debug, Default)]
struct Lts {
    states: usize,
    initial: i32,
    labels: Vec<String>,
    /// Sorted, without repeats.
    edges: Vec<LtsEdge>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct LtsEdge {
    from: i32,
    label: i32,
    to: i32,
}

/// Leaves that take a step together, each with one of its labels, and the label of that step.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Rule {
    parts: Vec<(usize, i32)>,
    label: String,
}

#[derive(Default)]
pub(crate) struct Network {
    leaves: Vec<(String, Arc<Lts>)>,
    rules: Vec<Rule>,
    warnings: Vec<Diagnostic>,
    /// The files read besides the first.
    files: Vec<PathBuf>,
}

impl Network {
    pub fn from_aut(path: &Path, source: Source) -> Result<Network> {
        let mut network = Network::default();
        network.rules = network.add_leaf(path, Arc::new(aut::parse(&source)?));
        Ok(network)
    }

    pub fn into_model(mut self, options: &ReadOptions) -> Result<Model> {
        let mut monitors = Vec::new();
        if options.last_is_monitor {
            monitors.push(self.leaves.len() - 1);
        }
        if let Some(path) = &options.monitor {
            monitors.push(self.leaves.len());
            self.add_monitor(path)?;
            self.files.push(path.clone());
        }
        let mut model = lower::lower(self, &monitors)?;
        model.additions.extend(monitors.iter().map(|leaf| format!("monitor {leaf}")));
        model
            .additions
            .extend(options.unlisted_actions_are_local.then(|| "unlisted local".to_owned()));
        Ok(model)
    }

    /// Adds a leaf, and returns the rules by which it moves alone.
    fn add_leaf(&mut self, path: &Path, lts: Arc<Lts>) -> Vec<Rule> {
        let leaf = self.leaves.len();
        let alone = |(label, text): (i32, &String)| Rule {
            parts: vec![(leaf, label)],
            label: text.clone(),
        };
        let rules = (0..).zip(&lts.labels).map(alone).collect();
        self.leaves
            .push((path.file_stem().unwrap_or_default().to_string_lossy().into_owned(), lts));
        rules
    }

    /// The monitor stays where it is on an action that it does not offer: were it to block the
    /// action, it would hide the behaviour after it.
    fn add_monitor(&mut self, path: &Path) -> Result<()> {
        let mut lts = aut::parse(&Source::read(path)?)?;
        if lts.states.saturating_mul(lts.labels.len()) > MAX_STATES {
            let message =
                format!("a monitor's states times its labels may be at most {MAX_STATES}");
            return Err(Diagnostic::error(message));
        }
        let offered: FxHashSet<_> = lts.edges.iter().map(|edge| (edge.from, edge.label)).collect();
        for (label, _) in (0..).zip(&lts.labels).filter(|(_, text)| *text != INTERNAL) {
            let lacking =
                (0..lts.states as i32).filter(|&state| !offered.contains(&(state, label)));
            lts.edges.extend(lacking.map(|state| LtsEdge { from: state, label, to: state }));
        }
        lts.edges.sort_unstable();
        let (internal, watched): (Vec<_>, Vec<_>) =
            self.add_leaf(path, Arc::new(lts)).into_iter().partition(|rule| rule.label == INTERNAL);
        let parts: FxHashMap<_, _> =
            watched.iter().map(|rule| (&rule.label, rule.parts[0])).collect();
        for rule in &mut self.rules {
            rule.parts.extend(parts.get(&rule.label));
        }
        let performed: FxHashSet<_> = self.rules.iter().map(|rule| &rule.label).collect();
        let unseen: Vec<_> =
            watched.iter().map(|rule| &rule.label).filter(|l| !performed.contains(l)).collect();
        let message =
            format!("the network never shows these labels of the monitor: {}", listed(&unseen));
        if unseen.len() == watched.len() {
            return Err(
                Diagnostic::error(message).help("a monitor sees labels after hiding and renaming")
            );
        } else if !unseen.is_empty() {
            self.warnings.push(Diagnostic::new(Severity::Warning, message));
        }
        self.rules.extend(internal);
        Ok(())
    }
}

/// Each of `rules` with each of `partners`. `None` if they and `others` more are over the limit.
fn combine(mut rules: Vec<Rule>, partners: &[&Rule], others: usize) -> Option<Vec<Rule>> {
    if others + rules.len() * partners.len() > MAX_RULES {
        return None;
    }
    let joined = |rule: &Rule, partner: &Rule| Rule {
        parts: [&rule.parts[..], &partner.parts].concat(),
        label: rule.label.clone(),
    };
    // In place, so that a rule of many parts is not copied for each of them.
    if let [partner] = partners {
        rules.iter_mut().for_each(|rule| rule.parts.extend(&partner.parts));
        return Some(rules);
    }
    Some(rules.iter().flat_map(|rule| partners.iter().map(|other| joined(rule, other))).collect())
}

/// The first few labels, quoted.
fn listed(labels: &[&String]) -> String {
    const SHOWN: usize = 20;
    let shown: Vec<_> = labels.iter().take(SHOWN).map(|label| format!("{label:?}")).collect();
    match labels.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A label without its quotes, and with the internal action in one spelling.
pub(crate) fn plain_label(text: &str) -> &str {
    let text = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(text);
    if text == "tau" { INTERNAL } else { text }
}
