//! Reads `warpcheck.toml`.

use std::path::{Path, PathBuf};

use report::{Diagnostic, Source, Span};
use toml_edit::{Document, Key, TableLike, Value};
use verify::FindingKind;

use crate::rule::{Argument, Extent, Item, Rule, Settings};

type Result<T> = std::result::Result<T, Diagnostic>;

const TOP_KEYS: &str = "kernels, project, launches, baseline, allow";
const LAUNCH_KEYS: &str =
    "block, grid, cluster, shared, boxes, args, assume, alias, sizes, allow, when";

/// A project's description of its kernels' inputs.
#[derive(Clone, Debug)]
pub struct Config {
    /// The file, which need not exist.
    pub path: PathBuf,
    /// The project's compilation database.
    pub project: Option<PathBuf>,
    /// Its recordings.
    pub launches: Vec<PathBuf>,
    /// Its baseline.
    pub baseline: Option<PathBuf>,
    /// The kinds of finding that are only notes, in all kernels.
    pub(crate) allowed: Vec<FindingKind>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) source: Source,
}

impl Config {
    /// The usual name of the file.
    pub const FILE: &str = "warpcheck.toml";

    /// The nearest one in the current folder or above it, else an empty one here.
    pub fn find() -> Result<Config> {
        let here = std::env::current_dir().unwrap_or_default();
        let found =
            here.ancestors().map(|folder| folder.join(Config::FILE)).find(|path| path.is_file());
        match found {
            Some(path) => Config::read(crate::short(&path)),
            None => Config::parse(Config::FILE.as_ref(), Source::new(Config::FILE, "")),
        }
    }

    /// Reads one. Its paths are relative to its folder.
    pub fn read(path: &Path) -> Result<Config> {
        Config::parse(path, Source::read(path)?)
    }

    fn parse(path: &Path, source: Source) -> Result<Config> {
        let document = Document::parse(source.text())
            .map_err(|error| source.error(error.span().unwrap_or_default(), error.message()))?;
        let (reader, folder) = (Reader { source: &source }, path.with_file_name(""));
        let (mut project, mut launches, mut baseline, mut rules) =
            (None, Vec::new(), None, Vec::new());
        let mut allowed = Vec::new();
        for entry in entries(document.as_table()) {
            match entry.key.get() {
                "project" => project = Some(folder.join(reader.text(&entry)?.text)),
                "baseline" => baseline = Some(folder.join(reader.text(&entry)?.text)),
                "launches" => launches
                    .extend(reader.texts(&entry)?.iter().map(|item| folder.join(&item.text))),
                "allow" => allowed = reader.kinds(&entry)?,
                "kernels" => {
                    for entry in entries(reader.table(&entry)?) {
                        rules.push(reader.rule(&entry, &folder)?);
                    }
                }
                _ => return Err(reader.unknown(&entry, TOP_KEYS)),
            }
        }
        Ok(Config { path: path.to_owned(), project, launches, baseline, allowed, rules, source })
    }

    /// An error about something that the user wrote, here or in a flag.
    pub(crate) fn error(&self, item: &Item, message: impl Into<String>) -> Diagnostic {
        match &item.span {
            Some(span) => self.source.error(span.clone(), message),
            None => Source::new("the command line", &*item.text).error(0..item.text.len(), message),
        }
    }
}

struct Entry<'d> {
    key: &'d Key,
    value: &'d toml_edit::Item,
}

impl Entry<'_> {
    fn span(&self) -> Span {
        self.key.span().unwrap_or_default()
    }
}

/// A table's entries, in the order of the file.
fn entries(table: &dyn TableLike) -> Vec<Entry<'_>> {
    let pairs = table.iter().filter_map(|(name, _)| table.get_key_value(name));
    let mut entries: Vec<Entry<'_>> = pairs.map(|(key, value)| Entry { key, value }).collect();
    entries.sort_by_key(|entry| entry.span().start);
    entries
}

struct Reader<'s> {
    source: &'s Source,
}

impl Reader<'_> {
    fn unknown(&self, entry: &Entry<'_>, keys: &str) -> Diagnostic {
        let error = self.source.error(entry.span(), format!("unknown key `{}`", entry.key.get()));
        error.note(format!("the keys here are: {keys}"))
    }

    fn expected(&self, entry: &Entry<'_>, what: &str) -> Diagnostic {
        self.source.error(entry.span(), format!("`{}` must be {what}", entry.key.get()))
    }

    fn table<'d>(&self, entry: &Entry<'d>) -> Result<&'d dyn TableLike> {
        entry.value.as_table_like().ok_or_else(|| self.expected(entry, "a table"))
    }

    fn text(&self, entry: &Entry<'_>) -> Result<Item> {
        let text = entry.value.as_str().ok_or_else(|| self.expected(entry, "a string"))?;
        Ok(Item { text: text.to_owned(), span: entry.value.span() })
    }

    /// One value, or each of a list.
    fn list(
        &self,
        entry: &Entry<'_>,
        what: &str,
        read: fn(&Value) -> Option<String>,
    ) -> Result<Vec<Item>> {
        let values: Vec<&Value> = match entry.value.as_value() {
            Some(Value::Array(values)) => values.iter().collect(),
            Some(value) => vec![value],
            None => return Err(self.expected(entry, what)),
        };
        let item = |value: &Value| Some(Item { text: read(value)?, span: value.span() });
        values
            .into_iter()
            .map(item)
            .collect::<Option<_>>()
            .ok_or_else(|| self.expected(entry, what))
    }

    fn texts(&self, entry: &Entry<'_>) -> Result<Vec<Item>> {
        self.list(entry, "a string or a list of strings", |value| value.as_str().map(str::to_owned))
    }

    fn kinds(&self, entry: &Entry<'_>) -> Result<Vec<FindingKind>> {
        let kind = |item: &Item| {
            FindingKind::ALLOWABLE
                .into_iter()
                .find(|kind| kind.to_string() == item.text)
                .ok_or_else(|| {
                    let kinds = FindingKind::ALLOWABLE.map(|kind| kind.to_string()).join(", ");
                    let span = item.span.clone().unwrap_or(entry.span());
                    self.source
                        .error(span, format!("`{}` cannot be allowed", item.text))
                        .note(format!("these can: {kinds}"))
                })
        };
        self.texts(entry)?.iter().map(kind).collect()
    }

    /// The alternatives of a key such as `a|b*`.
    fn globs(&self, entry: &Entry<'_>) -> Result<Vec<Item>> {
        let glob = |text: &str| match glob::Pattern::new(text) {
            Ok(_) => Ok(Item { text: text.trim().to_owned(), span: Some(entry.span()) }),
            Err(cause) => Err(self
                .source
                .error(entry.span(), format!("`{text}` is not a glob: {}", cause.msg))),
        };
        entry.key.get().split('|').map(glob).collect()
    }

    fn rule(&self, rule: &Entry<'_>, folder: &Path) -> Result<Rule> {
        let mut parsed = Rule { kernels: self.globs(rule)?, ..Rule::default() };
        parsed.settings.place = self.place(rule.span());
        for entry in entries(self.table(rule)?) {
            match entry.key.get() {
                "files" => {
                    let (glob, folder) = (self.text(&entry)?, folder.join(".").canonicalize());
                    let folder =
                        glob::Pattern::escape(&folder.unwrap_or_default().to_string_lossy());
                    let text = Path::new(&folder).join(glob.text.trim_start_matches("./"));
                    parsed.files = Some(Item { text: text.to_string_lossy().into_owned(), ..glob });
                }
                "launches" => parsed.launches = self.launches(&entry)?,
                _ => self.setting(
                    &entry,
                    &mut parsed.settings,
                    &format!("{LAUNCH_KEYS}, launches, files"),
                )?,
            }
        }
        Ok(parsed)
    }

    fn place(&self, span: Span) -> Option<String> {
        Some(format!("{}:{}", self.source.name(), self.source.position(span.start).0))
    }

    fn launches(&self, entry: &Entry<'_>) -> Result<Vec<Settings>> {
        let tables: Option<Vec<(&dyn TableLike, _)>> = match entry.value {
            toml_edit::Item::ArrayOfTables(tables) => {
                Some(tables.iter().map(|table| (table as _, table.span())).collect())
            }
            value => value.as_array().and_then(|values| {
                values
                    .iter()
                    .map(|value| Some((value.as_inline_table()? as _, value.span())))
                    .collect()
            }),
        };
        let launch = |(table, span): (&dyn TableLike, Option<Span>)| {
            let mut settings =
                Settings { place: span.and_then(|span| self.place(span)), ..Settings::default() };
            entries(table)
                .iter()
                .try_for_each(|entry| self.setting(entry, &mut settings, LAUNCH_KEYS))?;
            Ok(settings)
        };
        let tables = tables.filter(|tables| !tables.is_empty());
        tables
            .ok_or_else(|| self.expected(entry, "a list of tables"))?
            .into_iter()
            .map(launch)
            .collect()
    }

    fn setting(&self, entry: &Entry<'_>, settings: &mut Settings, keys: &str) -> Result<()> {
        match entry.key.get() {
            "when" => settings.when = Some(self.text(entry)?),
            "block" => settings.block = Some(self.extent(entry)?),
            "grid" => settings.grid = Some(self.extent(entry)?),
            "cluster" => settings.cluster = Some(self.cluster(entry)?),
            "boxes" => {
                for entry in entries(self.table(entry)?) {
                    let bytes = entry.value.as_integer().map(|bytes| bytes.to_string());
                    let shape = entry
                        .value
                        .as_str()
                        .or(bytes.as_deref())
                        .and_then(|text| text.parse().ok());
                    let shape = shape.ok_or_else(|| {
                        self.expected(
                            &entry,
                            "from 1 to 262,144 bytes, or a shape like \"64x32:4\"",
                        )
                    })?;
                    let name = Item { text: entry.key.get().to_owned(), span: Some(entry.span()) };
                    settings.boxes.push((name, shape));
                }
            }
            "shared" => {
                let bytes = entry.value.as_integer().and_then(|bytes| bytes.try_into().ok());
                settings.shared =
                    Some(bytes.ok_or_else(|| self.expected(entry, "a number of bytes"))?);
            }
            "allow" => settings.allowed = self.kinds(entry)?,
            "assume" => settings.assumptions = self.texts(entry)?,
            "alias" => {
                settings.aliases = self.texts(entry)?;
                if settings.aliases.iter().any(|alias| !alias.text.contains('=')) {
                    return Err(self.expected(entry, "written like \"src=dst\""));
                }
            }
            "sizes" => {
                for entry in entries(self.table(entry)?) {
                    let number = entry.value.as_integer().map(|bytes| bytes.to_string());
                    let bytes = entry.value.as_str().or(number.as_deref());
                    let bytes = bytes.ok_or_else(|| {
                        self.expected(&entry, "a number of bytes or an expression")
                    })?;
                    let text = format!("{}={bytes}", entry.key.get());
                    settings.sizes.push(Item { text, span: Some(entry.span()) });
                }
            }
            "args" => self.arguments(self.table(entry)?, "", &mut settings.arguments)?,
            _ => return Err(self.unknown(entry, keys)),
        }
        Ok(())
    }

    fn extent(&self, entry: &Entry<'_>) -> Result<Extent> {
        const WHAT: &str = "one to three sizes, each a positive number, an expression or \"*\"";
        let sizes = self.list(entry, WHAT, |value| match value {
            Value::Integer(size) => u32::try_from(*size.value()).ok().map(|size| size.to_string()),
            _ => value.as_str().map(|text| text.trim().to_owned()),
        })?;
        let valid =
            (1..=3).contains(&sizes.len()) && sizes.iter().all(|size| size.text.parse() != Ok(0));
        valid.then_some(Extent(sizes)).ok_or_else(|| self.expected(entry, WHAT))
    }

    fn cluster(&self, entry: &Entry<'_>) -> Result<[u32; 3]> {
        let Extent(items) = self.extent(entry)?;
        let sizes = [0, 1, 2]
            .map(|axis| items.get(axis).map_or(1, |size| size.text.parse().unwrap_or(0u32)));
        let blocks = sizes.iter().fold(1, |all: u32, &size| all.saturating_mul(size));
        let what = format!("numbers whose product is at most {}", kernel::LARGEST_CLUSTER);
        (1..=kernel::LARGEST_CLUSTER)
            .contains(&blocks)
            .then_some(sizes)
            .ok_or_else(|| self.expected(entry, &what))
    }

    /// A nested table gives the fields of a struct.
    fn arguments(
        &self,
        table: &dyn TableLike,
        prefix: &str,
        all: &mut Vec<Argument>,
    ) -> Result<()> {
        for entry in entries(table) {
            let value = match entry.value.as_value() {
                _ if let Some(fields) = entry.value.as_table_like() => {
                    self.arguments(fields, &format!("{prefix}{}.", entry.key.get()), all)?;
                    continue;
                }
                Some(Value::Integer(number)) => number.value().to_string(),
                Some(Value::Boolean(truth)) => truth.value().to_string(),
                Some(Value::String(text)) => text.value().clone(),
                _ => {
                    return Err(self.expected(&entry, "an integer, a truth value or an expression"));
                }
            };
            let mut names = self.globs(&entry)?;
            names.iter_mut().for_each(|name| name.text.insert_str(0, prefix));
            all.push(Argument { names, value });
        }
        Ok(())
    }
}
