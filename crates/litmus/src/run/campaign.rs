//! A folder of tests: the journal that lets it resume, and the table that it ends in.
//!
//! The journal has one JSON object on each line: `version`, `key` and `result`. A line that cannot
//! be read, as one cut short by a crash, only means that its test runs again.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Test;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    key: String,
    result: Value,
}

/// The results of a campaign so far.
pub struct Journal {
    file: File,
    results: HashMap<String, Value>,
    settings: String,
    /// Settings that give the same results for a test that PTX 7.5 covers.
    equivalent: Option<String>,
}

impl Journal {
    /// The name of the journal in a campaign's folder.
    pub const FILE_NAME: &str = "campaign.jsonl";

    /// Opens or creates a journal. Only results got under the same `settings` are taken from it, and
    /// none if it is to be `fresh`. Nothing in it is ever overwritten.
    pub fn open(path: &Path, settings: String, fresh: bool) -> io::Result<Journal> {
        let mut file = File::options().create(true).append(true).open(path)?;
        let bytes = std::fs::read(path)?;
        if bytes.last().is_some_and(|&last| last != b'\n') {
            file.write_all(b"\n")?;
        }
        let entries = bytes
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Entry>(line).ok());
        let usable = entries.filter(|entry| entry.version == VERSION && !fresh);
        Ok(Journal {
            file,
            results: usable.map(|entry| (entry.key, entry.result)).collect(),
            settings,
            equivalent: None,
        })
    }

    /// Also takes the results that were got under PTX 7.5 with these settings, for the tests that it
    /// covers. PTX 9 judges those alike.
    pub fn with_results_of_ptx75(self, settings: String) -> Journal {
        Journal { equivalent: Some(settings), ..self }
    }

    fn key(settings: &str, test: &Test) -> String {
        let identity = [settings, &test.name, test.text(), &test.condition_text()].join("\0");
        blake3::hash(identity.as_bytes()).to_hex()[..32].to_owned()
    }

    /// The result of an earlier run of this very test.
    pub fn earlier(&self, test: &Test) -> Option<Value> {
        let equivalent = self.equivalent.iter().filter(|_| !test.is_modern());
        let mut keys =
            [&self.settings].into_iter().chain(equivalent).map(|it| Journal::key(it, test));
        let mut result =
            keys.find_map(|key| self.results.get(&key).filter(|it| it.is_object()))?.clone();
        result["file"] = test.file().into();
        Some(result)
    }

    /// Appends a result.
    pub fn record(&self, test: &Test, result: &Value) -> io::Result<()> {
        let entry = Entry {
            version: VERSION,
            key: Journal::key(&self.settings, test),
            result: result.clone(),
        };
        (&self.file).write_all((serde_json::to_string(&entry)? + "\n").as_bytes())
    }
}

/// One row for each result, and their totals.
pub fn table(results: &[Value]) -> String {
    let list = |result: &Value, key: &str| result[key].as_array().cloned().unwrap_or_default();
    let seen = |result: &Value, allowed: bool| {
        list(result, "histogram").iter().filter(|row| row["allowed"] == allowed).count()
    };
    let text = |value: &Value| match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    let mut rows =
        vec![["test", "model", "seen", "runs", "outcomes", "verdict"].map(str::to_owned)];
    rows.extend(results.iter().map(|result| {
        let allowed = seen(result, true);
        [
            text(&result["file"]),
            result["target_allowed"]
                .as_bool()
                .map_or("-", |allowed| if allowed { "allowed" } else { "forbidden" })
                .to_owned(),
            text(&result["target_seen"]),
            text(&result["runs"]),
            format!("{allowed}/{}", allowed + list(result, "unseen").len()),
            text(&result["verdict"]),
        ]
    }));
    let widths: [usize; 6] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let [a, b, c, d, e, _] = widths;
    let line = |[test, model, seen, runs, outcomes, verdict]: &[String; 6]| {
        format!("{test:a$}  {model:b$}  {seen:>c$}  {runs:>d$}  {outcomes:>e$}  {verdict}\n")
    };
    let count =
        |wanted: &dyn Fn(&Value) -> bool| results.iter().filter(|result| wanted(result)).count();
    let sum = |part: &dyn Fn(&Value) -> usize| results.iter().map(part).sum::<usize>();
    let shown = |result: &Value| result["target_seen"].as_u64().is_some_and(|times| times > 0);
    let allowed_seen = sum(&|result| seen(result, true));
    rows.iter().map(line).collect::<String>()
        + &format!(
            "\n{} tests, {} not run, {} runs\n\
             tests whose outcome the model allows: {}, seen in {}\n\
             tests whose outcome the model forbids: {}, seen in {}\n\
             allowed outcomes seen: {allowed_seen} of {}\n\
             forbidden outcomes seen: {}",
            results.len(),
            count(&|result| result["runs"].is_null()),
            results.iter().filter_map(|result| result["runs"].as_u64()).sum::<u64>(),
            count(&|result| result["target_allowed"] == true),
            count(&|result| result["target_allowed"] == true && shown(result)),
            count(&|result| result["target_allowed"] == false),
            count(&|result| result["target_allowed"] == false && shown(result)),
            allowed_seen + sum(&|result| list(result, "unseen").len()),
            sum(&|result| seen(result, false)),
        )
}
