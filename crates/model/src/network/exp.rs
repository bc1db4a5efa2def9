//! CADP's EXP: each term flattens to the rules by which its leaves move.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use report::{Diagnostic, Severity, Source};
use rustc_hash::{FxHashMap, FxHashSet};

use super::chain::Chain;
use super::pattern::{Matching, Pattern, split_gate};
use super::{EXIT, INTERNAL, Lts, MAX_RULES, Network, Rule, aut, combine, listed, plain_label};
use crate::syntax::{Comments, Dialect, Kind, Name, Parser};
use crate::{MAX_CELLS, ReadOptions, Result};

struct Reader<'a> {
    parser: Parser<'a>,
    folder: &'a Path,
    unlisted_are_local: bool,
    network: Network,
    loaded: FxHashMap<PathBuf, Arc<Lts>>,
}

/// For each component the label that it must take, if any, and the label of the whole.
struct Vector<'a> {
    items: Vec<Option<&'a str>>,
    result: &'a str,
    span: report::Span,
}

impl Network {
    pub fn from_exp(path: &Path, source: &Source, options: &ReadOptions) -> Result<Network> {
        let mut reader = Reader {
            parser: Parser::new(source, Comments::Lotos, Dialect::Dve)?,
            folder: path.parent().unwrap_or(Path::new("")),
            unlisted_are_local: options.unlisted_actions_are_local,
            network: Network::default(),
            loaded: FxHashMap::default(),
        };
        reader.parser.eat("lotos");
        let _ = reader.parser.eat("behaviour") || reader.parser.eat("behavior");
        reader.network.rules = reader.term(true)?;
        reader.parser.expect_end()?;
        Ok(reader.network)
    }
}

impl<'a> Reader<'a> {
    /// Directly inside `par`, `||` separates components; elsewhere it is LOTOS's operator.
    fn term(&mut self, full_sync: bool) -> Result<Vec<Rule>> {
        let first = self.operand(full_sync)?;
        if !(matches!(self.parser.peek(), "|" | "|||") || full_sync && self.parser.peek() == "||") {
            return Ok(first);
        }
        let mut chain = Chain::new(first);
        loop {
            let (mut gates, everything) = (Vec::new(), full_sync && self.parser.eat("||"));
            if !everything && !self.parser.eat("|||") {
                if !self.parser.eat("|") {
                    return Ok(chain.into_rules());
                }
                self.parser.expect("[")?;
                if self.parser.peek() != "]" {
                    gates = self
                        .parser
                        .separated(",", |parser| Pattern::parse(parser, Matching::Gate))?;
                }
                self.parser.expect("]")?;
                self.parser.expect("|")?;
            }
            let operand = self.operand(full_sync)?;
            chain.join((!everything).then_some(&gates), operand).ok_or_else(|| self.too_many())?;
        }
    }

    fn operand(&mut self, full_sync: bool) -> Result<Vec<Rule>> {
        self.parser.descend()?;
        let rules = if self.parser.kind() == Kind::Quoted {
            self.leaf()?
        } else if self.parser.eat("(") {
            let rules = self.term(true)?;
            self.parser.expect(")")?;
            rules
        } else {
            self.operator(full_sync)?
        };
        self.parser.ascend();
        Ok(rules)
    }

    fn leaf(&mut self) -> Result<Vec<Rule>> {
        let Name { text, span } = self.parser.take();
        if self.network.leaves.len() == MAX_CELLS {
            let message = format!("the network is over the limit of {MAX_CELLS} processes");
            return Err(self.parser.source.error(span, message));
        }
        let mut path = self.folder.join(text.trim_matches('"').replace('\\', "/"));
        if path.extension().is_none() {
            path.set_extension("aut");
        }
        if !self.loaded.contains_key(&path) {
            if path.extension().is_some_and(|extension| extension == "bcg") {
                return Err(self
                    .parser
                    .source
                    .error(span, "a leaf must be an .aut file")
                    .help("convert it with bcg_io"));
            }
            let source =
                Source::read(&path).map_err(|error| error.at(self.parser.source, span, ""))?;
            self.network.files.push(path.clone());
            self.loaded.insert(path.clone(), Arc::new(aut::parse(&source)?));
        }
        Ok(self.network.add_leaf(&path, self.loaded[&path].clone()))
    }

    fn operator(&mut self, full_sync: bool) -> Result<Vec<Rule>> {
        let modes = [
            ("gate", Matching::Gate),
            ("total", Matching::Total),
            ("label", Matching::Total),
            ("partial", Matching::Partial),
            ("single", Matching::Partial),
            ("multiple", Matching::Multiple),
        ];
        let matching = modes.into_iter().find(|(word, _)| self.parser.eat(word));
        let matching = matching.map_or(Matching::Gate, |(_, matching)| matching);
        let keyword = self.parser.peek();
        if !matches!(keyword, "par" | "hide" | "cut" | "rename") {
            return Err(self
                .parser
                .expected("a quoted file name, `(`, `par`, `hide`, `cut` or `rename`"));
        }
        self.parser.take();
        let rules = match keyword {
            "par" => self.par(matching)?,
            "rename" => self.rename(matching, full_sync)?,
            _ => self.hide_or_cut(keyword, matching, full_sync)?,
        };
        // LOTOS's own `hide` has no closing words.
        if keyword != "hide" || self.parser.peek_ahead(1) == "hide" && self.parser.peek() == "end" {
            self.parser.expect("end")?;
            self.parser.expect(keyword)?;
        }
        Ok(rules)
    }

    fn hide_or_cut(
        &mut self,
        keyword: &str,
        matching: Matching,
        full_sync: bool,
    ) -> Result<Vec<Rule>> {
        let inverted = self.parser.eat("all");
        let mut patterns = Vec::new();
        if !inverted || self.parser.eat("but") {
            patterns = self.parser.separated(",", |parser| Pattern::parse(parser, matching))?;
        }
        self.parser.expect("in")?;
        let mut rules = self.body(keyword, full_sync)?;
        rules.retain_mut(|rule| {
            let named = patterns.iter().any(|pattern| pattern.matches(&rule.label));
            let picked = rule.label != INTERNAL && named != inverted;
            if picked {
                rule.label = INTERNAL.to_owned();
            }
            !(picked && keyword == "cut")
        });
        Ok(rules)
    }

    fn rename(&mut self, matching: Matching, full_sync: bool) -> Result<Vec<Rule>> {
        let renamings = self.parser.separated(",", |parser| {
            let pattern = Pattern::parse(parser, matching)?;
            parser.expect("->")?;
            Ok((pattern, label(parser)?))
        })?;
        self.parser.expect("in")?;
        let mut rules = self.body("rename", full_sync)?;
        for rule in &mut rules {
            if let Some((pattern, new)) = renamings.iter().find(|(old, _)| old.matches(&rule.label))
            {
                rule.label = plain_label(&pattern.rename(&rule.label, new)).to_owned();
            }
        }
        Ok(rules)
    }

    /// The term after `in`. Without closing words of its own it ends where a component would.
    fn body(&mut self, keyword: &str, full_sync: bool) -> Result<Vec<Rule>> {
        let (mut open, mut ahead) = (Vec::new(), 0);
        let closed = loop {
            match self.parser.peek_ahead(ahead) {
                word @ ("(" | "par" | "hide" | "cut" | "rename") => open.push(word),
                closer @ (")" | "end") => {
                    ahead += usize::from(closer == "end");
                    let opener = if closer == ")" { "(" } else { self.parser.peek_ahead(ahead) };
                    match open.iter().rposition(|&word| word == opener) {
                        Some(position) => open.truncate(position),
                        None => break opener == keyword,
                    }
                }
                "" => break false,
                _ => {}
            }
            ahead += 1;
        };
        self.term(full_sync || closed)
    }

    fn par(&mut self, matching: Matching) -> Result<Vec<Rule>> {
        self.parser.eat("using");
        let ahead = |count| self.parser.peek_ahead(count);
        if ahead(1) == "*" || ahead(1) == "->" && matches!(ahead(3), "," | "in") {
            let vectors = self.parser.separated(",", vector)?;
            self.parser.expect("in")?;
            let mut components = vec![self.term(false)?];
            while self.parser.eat("||") {
                components.push(self.term(false)?);
            }
            return self.apply_vectors(&vectors, &components, matching);
        }
        let everything = self.parser.eat("all");
        let common = self.gates_before("in", matching)?;
        self.parser.eat("in");
        let (mut interfaces, mut components) = (Vec::new(), Vec::new());
        while components.is_empty() || self.parser.eat("||") {
            interfaces.push(self.gates_before("->", matching)?);
            components.push(self.term(false)?);
        }
        self.parallel(&components, |component, label| {
            everything
                || common.iter().chain(&interfaces[component]).any(|gate| gate.matches(label))
        })
    }

    /// A list of gates that ends in `closer`, if one stands here.
    fn gates_before(&mut self, closer: &str, matching: Matching) -> Result<Vec<Pattern>> {
        let after =
            (1..).step_by(2).map(|ahead| self.parser.peek_ahead(ahead)).find(|&text| text != ",");
        if after != Some(closer) {
            return Ok(Vec::new());
        }
        let gates = self.parser.separated(",", |parser| Pattern::parse(parser, matching))?;
        self.parser.take();
        Ok(gates)
    }

    /// A label fires together in all the components that share it, and alone in the others.
    fn parallel(
        &self,
        components: &[Vec<Rule>],
        shares: impl Fn(usize, &str) -> bool,
    ) -> Result<Vec<Rule>> {
        let shares =
            |component, label: &str| label == EXIT || label != INTERNAL && shares(component, label);
        let by_label: Vec<_> = components.iter().map(|rules| group(rules, |label| label)).collect();
        let (mut rules, mut done) = (Vec::new(), FxHashSet::default());
        for (component, listed) in components.iter().enumerate() {
            for rule in listed {
                let label = rule.label.as_str();
                if !shares(component, label) {
                    rules.push(rule.clone());
                } else if done.insert(label) {
                    let sharing = (0..components.len()).filter(|&other| shares(other, label));
                    let offers = sharing
                        .map(|other| by_label[other].get(label).cloned().unwrap_or_default());
                    self.combine(offers, label, &mut rules)?;
                }
            }
        }
        Ok(rules)
    }

    fn apply_vectors(
        &mut self,
        vectors: &[Vector],
        components: &[Vec<Rule>],
        matching: Matching,
    ) -> Result<Vec<Rule>> {
        let by_label: Vec<_> = components.iter().map(|rules| group(rules, |label| label)).collect();
        let by_gate: Vec<_> =
            components.iter().map(|rules| group(rules, |label| split_gate(label).0)).collect();
        let (mut rules, mut named) = (Vec::new(), FxHashSet::default());
        for Vector { items, result, span } in vectors {
            let parts: Vec<_> =
                items.iter().enumerate().filter_map(|(at, item)| Some((at, (*item)?))).collect();
            if items.len() != components.len() || parts.is_empty() {
                let (given, needed) = (items.len(), components.len());
                let message = match parts.len() {
                    0 => "this vector moves no component".to_owned(),
                    _ => {
                        format!("this vector has {given} items, but there are {needed} components")
                    }
                };
                return Err(self.parser.source.error(span.clone(), message));
            }
            // An item that spells out its offers stands for that one label.
            let on_gates = matching == Matching::Gate
                && parts.iter().all(|(_, item)| split_gate(item).1.is_empty());
            let (first, first_item) = parts[0];
            let starts = if on_gates { &by_gate } else { &by_label }[first].get(first_item);
            let mut seen = FxHashSet::default();
            for start in starts.into_iter().flatten().filter(|rule| seen.insert(&rule.label)) {
                let offers = &start.label[first_item.len()..];
                let partners = parts.iter().map(|&(component, item)| {
                    by_label[component]
                        .get(format!("{item}{offers}").as_str())
                        .cloned()
                        .unwrap_or_default()
                });
                let label = if *result == INTERNAL {
                    INTERNAL.to_owned()
                } else {
                    format!("{result}{offers}")
                };
                self.combine(partners, &label, &mut rules)?;
            }
            for (component, item) in parts {
                let matched = if on_gates { &by_gate } else { &by_label }[component].get(item);
                named.extend(matched.into_iter().flatten().map(|rule| (component, &rule.label)));
            }
        }
        for (component, listed) in components.iter().enumerate() {
            for rule in listed {
                let unlisted = !named.contains(&(component, &rule.label));
                if rule.label == INTERNAL || unlisted && self.unlisted_are_local {
                    rules.push(rule.clone());
                }
            }
        }
        let firing: FxHashSet<_> =
            rules.iter().flat_map(|rule| rule.parts.iter().copied()).collect();
        let stuck = |rule: &&Rule| rule.parts.iter().any(|part| !firing.contains(part));
        let mut blocked: Vec<_> =
            components.iter().flatten().filter(stuck).map(|rule| &rule.label).collect();
        blocked.sort_unstable();
        blocked.dedup();
        if !blocked.is_empty() {
            let message = format!("no vector lets these labels fire: {}", listed(&blocked));
            let warning = Diagnostic::new(Severity::Warning, message)
                .at(self.parser.source, vectors[0].span.clone(), "the vectors start here")
                .help(
                    "CADP blocks them too; --unlisted local lets a label in no vector fire alone",
                );
            self.network.warnings.push(warning);
        }
        Ok(rules)
    }

    /// Adds a rule for each way of taking one rule from every list.
    fn combine<'r>(
        &self,
        lists: impl Iterator<Item = Vec<&'r Rule>>,
        label: &str,
        rules: &mut Vec<Rule>,
    ) -> Result<()> {
        let mut combined = vec![Rule { parts: Vec::new(), label: label.to_owned() }];
        for list in lists {
            combined = combine(combined, &list, rules.len()).ok_or_else(|| self.too_many())?;
        }
        rules.append(&mut combined);
        Ok(())
    }

    fn too_many(&self) -> Diagnostic {
        let message = format!("the network is over the limit of {MAX_RULES} rules");
        self.parser.source.error(self.parser.span(), message)
    }
}

fn group(rules: &[Rule], key: fn(&str) -> &str) -> FxHashMap<&str, Vec<&Rule>> {
    let mut groups: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for rule in rules.iter().filter(|rule| rule.label != INTERNAL) {
        groups.entry(key(&rule.label)).or_default().push(rule);
    }
    groups
}

fn label<'a>(parser: &mut Parser<'a>) -> Result<&'a str> {
    match parser.kind() {
        Kind::Word | Kind::Quoted => Ok(plain_label(parser.take().text)),
        _ => Err(parser.expected("a label")),
    }
}

fn vector<'a>(parser: &mut Parser<'a>) -> Result<Vector<'a>> {
    let start = parser.span().start;
    let items =
        parser.separated("*", |parser| (!parser.eat("_")).then(|| label(parser)).transpose())?;
    parser.expect("->")?;
    Ok(Vector { items, result: label(parser)?, span: parser.span_from(start) })
}
