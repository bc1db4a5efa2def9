//! What a configuration or the command line says about some kernels.

use std::path::Path;

use glob::Pattern;
use kernel::Entry;
use report::Span;
use serde::{Deserialize, Serialize};

/// Something that the user wrote, and that must apply to some kernel.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Item {
    pub text: String,
    /// Its place in the configuration. A flag has none.
    pub span: Option<Span>,
}

/// Sizes along the axes, each a number, an expression or `*`.
#[derive(Clone, Debug)]
pub struct Extent(pub Vec<Item>);

/// Values for the parameters that any of some globs match.
#[derive(Clone, Debug)]
pub struct Argument {
    pub names: Vec<Item>,
    pub value: String,
}

/// A description of launches.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// A condition on template parameters, without which the rest does not apply.
    pub when: Option<Item>,
    pub block: Option<Extent>,
    pub grid: Option<Extent>,
    pub shared: Option<u64>,
    pub arguments: Vec<Argument>,
    pub assumptions: Vec<Item>,
    /// Each is written `name=other`.
    pub aliases: Vec<Item>,
    /// Where it stands, as `file:line`.
    pub place: Option<String>,
}

/// Settings for the kernels that any of some globs match.
#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub kernels: Vec<Item>,
    /// A glob for the absolute path of the compiled file.
    pub files: Option<Item>,
    pub settings: Settings,
    /// Separate launches, each on top of the settings.
    pub launches: Vec<Settings>,
}

impl Item {
    pub fn flag(text: &str) -> Item {
        Item { text: text.to_owned(), span: None }
    }

    pub fn is_glob(&self) -> bool {
        self.text.contains(['*', '?', '['])
    }

    pub fn matches(&self, name: &str) -> bool {
        let squeeze = |text: &str| text.replace(' ', "");
        self.text == name
            || self.is_glob()
                && Pattern::new(&squeeze(&self.text)).is_ok_and(|glob| glob.matches(&squeeze(name)))
    }

    pub fn matches_kernel(&self, entry: &Entry) -> bool {
        let template = verify::split_name(&entry.name).0;
        let bare = template.rsplit("::").next().unwrap_or(template);
        let whole = self.text.contains('<').then_some(&*entry.name);
        entry.answers_to(&self.text)
            || [template, bare].into_iter().chain(whole).any(|name| self.matches(name))
    }
}

impl Settings {
    /// All that must apply to some kernel.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        let sizes = self.block.iter().chain(&self.grid).flat_map(|extent| &extent.0);
        let names = self.arguments.iter().flat_map(|argument| &argument.names);
        self.when.iter().chain(sizes).chain(names).chain(&self.assumptions).chain(&self.aliases)
    }
}

impl Rule {
    pub fn covers(&self, file: &Path) -> bool {
        let matches = |glob: &Item| {
            let file = file.canonicalize().unwrap_or_default();
            Pattern::new(&glob.text).is_ok_and(|glob| glob.matches_path(&file))
        };
        self.files.as_ref().is_none_or(matches)
    }
}
