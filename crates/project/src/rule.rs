//! What a configuration or the command line says about some kernels.

use std::path::Path;

use glob::Pattern;
use host::without_build;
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
    pub cluster: Option<[u32; 3]>,
    pub shared: Option<u64>,
    /// The names of tensor maps, each with the bytes of its box.
    pub boxes: Vec<(Item, verify::BoxShape)>,
    pub arguments: Vec<Argument>,
    pub assumptions: Vec<Item>,
    /// Each is written `name=other`.
    pub aliases: Vec<Item>,
    /// Each is written `array=bytes`.
    pub sizes: Vec<Item>,
    /// The kinds of finding that are only notes.
    pub allowed: Vec<verify::FindingKind>,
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

/// A kernel's name as people write it: also without the casts in `scan<(unsigned long)128>`.
pub fn plain_name(name: &str) -> String {
    let mut plain = String::new();
    for c in without_build(name).chars() {
        if (c.is_ascii_digit() || c == '-') && plain.ends_with(')') {
            plain.truncate(plain.rfind('(').unwrap_or(plain.len()));
        }
        plain.push(c);
    }
    plain
}

impl Item {
    pub fn flag(text: &str) -> Item {
        Item { text: text.to_owned(), span: None }
    }

    pub fn is_glob(&self) -> bool {
        self.text.contains(['*', '?', '['])
    }

    /// Whether it matches a name that has no spaces.
    pub fn matches(&self, name: &str) -> bool {
        let text = self.text.replace(' ', "");
        text == name || self.is_glob() && Pattern::new(&text).is_ok_and(|glob| glob.matches(name))
    }

    pub fn matches_kernel(&self, names: &Spellings) -> bool {
        let spellings = if self.text.contains('<') { &names.instance } else { &names.template };
        self.text == names.symbol || spellings.iter().any(|name| self.matches(name))
    }
}

/// The ways to name a kernel, without spaces.
pub struct Spellings {
    symbol: String,
    template: [String; 2],
    instance: [String; 2],
}

impl Spellings {
    pub fn of(entry: &Entry) -> Spellings {
        let template = verify::split_name(&entry.name).0;
        let bare = template.rsplit("::").next().unwrap_or(template);
        let squeeze = |name: &str| name.replace(' ', "");
        Spellings {
            symbol: entry.symbol.clone(),
            template: [template, bare].map(squeeze),
            instance: [&*entry.name, &plain_name(&entry.name)].map(squeeze),
        }
    }
}

impl Settings {
    /// All that must apply to some kernel.
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        let sizes = self.block.iter().chain(&self.grid).flat_map(|extent| &extent.0);
        let names = self.arguments.iter().flat_map(|argument| &argument.names);
        let names = names.chain(self.boxes.iter().map(|named| &named.0));
        self.when
            .iter()
            .chain(sizes)
            .chain(names)
            .chain(&self.assumptions)
            .chain(&self.aliases)
            .chain(&self.sizes)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_is_named_as_its_source_would() {
        let name = "ns::scan<(unsigned long)128, (Order)-1, &(_INTERNAL_6b8_a_cu_39::add(int))>";
        let entry = Entry { name: name.to_owned(), symbol: "_Z".to_owned() };
        let matches = |glob| Item::flag(glob).matches_kernel(&Spellings::of(&entry));
        assert!(
            ["scan", "sc*", "ns::*", "ns::scan<128, *", "ns::scan<128,-1,&(add(int))>"]
                .into_iter()
                .all(matches)
        );
        assert!(!["sca", "*add*", "ns::scan<12, *"].into_iter().any(matches));
    }
}
