//! Checks Promela models with SPIN's meaning. Start at [`Program::read`] and [`Program::check`].
//!
//! `preprocess` and `parse` give the `syntax`, `graph` makes an automaton of each body, and `usage`
//! finds what is dead or local. `lower` makes a [`model::Model`] for a set of processes, which
//! `instances` extends until no `run` needs another.

mod check;
mod graph;
mod instances;
mod lower;
mod parse;
mod preprocess;
mod syntax;
mod token;
mod usage;

use std::path::Path;

use report::{Diagnostic, Source};

pub use check::Report;

use graph::Graph;
use lower::Property;
use parse::Parser;
use preprocess::Preprocessor;
use syntax::Syntax;
use token::{Place, Sources};
use usage::Usage;

type Result<T> = std::result::Result<T, Diagnostic>;

/// The extensions of Promela files.
pub const EXTENSIONS: [&str; 7] = ["pml", "spin", "pm", "prom", "promela", "prm", "pr"];

/// What is added to a model's text, and which of its properties are checked.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// Macros, as `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// Conditions that must be true in every state.
    pub invariants: Vec<String>,
    /// A formula to check in place of the model's own properties.
    pub ltl: Option<String>,
    /// The one property to check, or `none`. By default, all.
    pub claim: Option<String>,
    /// Whether liveness assumes weak fairness.
    pub is_fair: bool,
    /// Whether a store outside a variable's type is a violation.
    pub overflow_is_fault: bool,
}

/// A Promela model that is ready to be checked.
pub struct Program {
    sources: Sources,
    syntax: Syntax,
    graphs: Vec<Graph>,
    claims: Vec<Graph>,
    usage: Usage,
    properties: Vec<Property>,
    options: ReadOptions,
}

impl Program {
    /// Reads a model and the files that it includes.
    pub fn read(path: &Path, options: &ReadOptions) -> Result<Program> {
        let mut sources = Sources::default();
        let mut preprocessor = Preprocessor::new(&mut sources);
        options.defines.iter().try_for_each(|definition| preprocessor.predefine(definition))?;
        let start = |file| Place { file, ..Place::default() };
        let model = preprocessor.run(Source::read(path)?, 0)?;
        let mut added = Vec::new();
        for (option, text) in options
            .invariants
            .iter()
            .map(|it| ("--invariant", it))
            .chain(options.ltl.iter().map(|it| ("--ltl", it)))
        {
            added.push((
                text.trim().to_owned(),
                start(preprocessor.files()),
                preprocessor.run(Source::new(option, text), 0)?,
            ));
        }
        let mut parser = Parser::new(&sources);
        parser.whole(model, start(options.defines.len()), Parser::units)?;
        for (number, (text, place, tokens)) in added.into_iter().enumerate() {
            if number < options.invariants.len() {
                let invariant = parser.whole(tokens, place, Parser::expression)?;
                parser.syntax.invariants.push((text, invariant));
            } else {
                parser.syntax.formulas =
                    vec![(text, parser.whole(tokens, place, Parser::formula)?)];
            }
        }
        let syntax = parser.syntax;
        if syntax.proctypes.iter().all(|proctype| proctype.active == 0) {
            return Err(Diagnostic::error(format!("{} has no process to run", path.display()))
                .help("add `init`, or make a proctype `active`"));
        }
        let graphs = |all: &[syntax::Proctype]| {
            all.iter().map(|it| Graph::new(it, &sources)).collect::<Result<Vec<_>>>()
        };
        let (graphs, claims) = (graphs(&syntax.proctypes)?, graphs(&syntax.claims)?);
        let usage = Usage::new(&syntax, &graphs, &claims, &sources)?;
        let mut program = Program {
            sources,
            syntax,
            graphs,
            claims,
            usage,
            properties: Vec::new(),
            options: options.clone(),
        };
        program.properties = program.chosen_properties()?;
        Ok(program)
    }

    fn chosen_properties(&self) -> Result<Vec<Property>> {
        let has_label = |prefix| {
            self.graphs
                .iter()
                .flat_map(|graph| &graph.nodes)
                .any(|node| node.is_reachable && node.has_label(prefix))
        };
        let mut all = Vec::from_iter((0..self.syntax.formulas.len()).map(Property::Formula));
        if self.options.ltl.is_none() {
            all.extend((0..self.claims.len()).map(Property::Claim));
            // A claim looks for the processes' accept labels too, on the runs that it allows.
            all.extend(
                (has_label("accept") && self.claims.is_empty()).then_some(Property::Acceptance),
            );
            all.extend(has_label("progress").then_some(Property::Progress));
        }
        let names = Vec::from_iter(all.iter().map(|it| it.name(self)).chain(["none"]));
        match self.options.claim.as_deref() {
            Some(name) if !names.contains(&name) => {
                return Err(Diagnostic::error(format!("the model has no property `{name}`"))
                    .help(format!("--claim takes {}", names.join(", "))));
            }
            Some(name) => all.retain(|it| it.name(self) == name),
            None => {}
        }
        if self.options.is_fair && all.is_empty() {
            return Err(Diagnostic::error("fairness bears only on liveness")
                .help("add an `ltl` block, a claim, or an accept or progress label"));
        }
        Ok(all)
    }

    /// The properties that are checked.
    pub fn property_names(&self) -> impl Iterator<Item = &str> {
        self.properties.iter().map(|it| it.name(self))
    }

    /// Whether a formula or a never claim is checked. SPIN then passes over invalid end states.
    pub fn has_claim(&self) -> bool {
        self.properties.iter().any(|it| matches!(it, Property::Formula(_) | Property::Claim(_)))
    }
}
