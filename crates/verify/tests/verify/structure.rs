//! The shape of the crate, on which docs/soundness.md relies.

use std::collections::BTreeMap;
use std::path::Path;

use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

/// The text of each module in a folder, with that of the modules inside it.
fn modules(folder: &Path) -> BTreeMap<String, String> {
    let mut texts: BTreeMap<String, String> = BTreeMap::new();
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let text = match path.is_dir() {
            true => modules(&path).into_values().collect(),
            false => std::fs::read_to_string(&path).unwrap(),
        };
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        texts.entry(name).or_default().extend(code.flat_map(|line| [line, "\n"]));
    }
    texts
}

/// The first segment of each path that starts with a prefix.
fn named<'t>(text: &'t str, prefix: &'t str) -> impl Iterator<Item = &'t str> {
    let first = |rest: &'t str| rest.split(|c: char| !c.is_alphanumeric() && c != '_').next();
    text.split(prefix).skip(1).filter_map(first)
}

fn sources() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"))
}

#[test]
fn modules_form_no_cycle_and_only_the_entry_points_use_the_untrusted() {
    let (modules, mut graph) = (modules(sources()), DiGraphMap::<&str, ()>::new());
    for (name, text) in modules.iter().filter(|module| module.0 != "lib") {
        for used in named(text, "crate::").filter(|used| used != name) {
            assert!(modules.contains_key(used), "`{name}` hides a module behind `crate::{used}`");
            graph.add_edge(name, used, ());
        }
    }
    let cycles: Vec<_> = tarjan_scc(&graph).into_iter().filter(|part| part.len() > 1).collect();
    assert!(cycles.is_empty(), "{cycles:?}");
    let users = |used| graph.neighbors_directed(used, petgraph::Incoming).collect::<Vec<_>>();
    assert_eq!((users("diagnose"), users("strategy")), (vec!["strategy"], vec!["instance"]));
}

#[test]
fn no_engine_names_another() {
    let mut engines = modules(&sources().join("engines"));
    engines.remove("mod");
    for (name, text) in &engines {
        for used in named(text, "engines::").chain(named(text, "super::")) {
            assert!(used == name || !engines.contains_key(used), "`{name}` uses `{used}`");
        }
    }
}
