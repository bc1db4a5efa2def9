//! Tells which of the user's settings and recordings applied to no kernel.

use std::collections::{HashMap, HashSet};

use report::Diagnostic;

use super::{Conclusion, Run, Session};
use crate::Config;
use crate::plan::Usage;
use crate::rule::{Item, Settings};

/// What has applied so far.
#[derive(Default)]
pub struct Applied {
    pub items: HashSet<Item>,
    foreign: HashMap<Item, (String, String)>,
    pub recorded: HashMap<usize, Option<String>>,
    /// Whether some kernels went unseen.
    pub partial: bool,
    pub kernels: usize,
}

impl Applied {
    pub fn add(&mut self, usage: &Usage) {
        self.items.extend(usage.applied.iter().cloned());
        for (item, reason) in &usage.foreign {
            self.foreign
                .entry(item.clone())
                .or_insert_with(|| (reason.clone(), usage.names.clone()));
        }
    }

    /// The error for an item that some kernel was asked about, and that applies to none.
    pub fn complaint(&self, item: &Item, config: &Config) -> Option<Diagnostic> {
        let (reason, names) = self.foreign.get(item).filter(|_| !self.items.contains(item))?;
        Some(config.error(item, reason).note(names))
    }
}

impl Session<'_> {
    pub(super) fn conclude(self) -> Conclusion {
        let (applied, Run { config, options, project, .. }) = (self.applied(), self.run);
        let partial = self.run.partial || applied.partial || options.kernel.is_some();
        let (mut errors, note) = self.run.recordings.remarks(&applied.recorded);
        let unmatched = |item: &&Item| !partial && !applied.items.contains(item);
        for rule in &config.rules {
            if let Some(files) = rule.files.as_ref().filter(|files| !applied.items.contains(files))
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
                    .filter(|_| !partial || single && !applied.partial)
                    .filter_map(|item| applied.complaint(item, config)),
            );
        }
        if *project && !applied.partial {
            errors.extend(self.flags.items().filter_map(|item| applied.complaint(item, config)));
            let named =
                options.kernel.as_ref().map_or(String::new(), |name| format!(" named `{name}`"));
            errors.extend(
                (applied.kernels == 0 && !self.run.captures.is_given())
                    .then(|| Diagnostic::error(format!("the project has no kernel{named}"))),
            );
        }
        if !*project && !applied.partial && applied.kernels == 0 {
            errors.push(Diagnostic::error("none of these files has a kernel"));
        }
        Conclusion { errors, note: note.filter(|_| !partial) }
    }
}
