//! Linear temporal logic, translated to an [`Observer`] of the runs that break a formula.

mod buchi;
mod formula;
mod tableau;

use report::{Diagnostic, Source};

use crate::names::Resolver;
use crate::{Edge, Model, Observer, Result};

impl Model {
    /// Makes a formula the model's liveness property.
    pub fn add_ltl(&mut self, source: &Source) -> Result<()> {
        if self.observer.is_some() {
            return Err(Diagnostic::error("the model already has a property process")
                .help("check one liveness property at a time"));
        }
        let (ast, root) = self.parse_property(source)?;
        let mut formulas = formula::Formulas::default();
        let negation = formulas.read(&mut Resolver::for_check(self, source, &ast), root)?.negative;
        let automaton =
            tableau::expand(&formulas, negation).and_then(|general| buchi::Buchi::new(&general));
        let automaton = automaton.ok_or_else(|| {
            let message = format!(
                "the formula's automaton is over the limit of {} edges",
                tableau::MAX_EDGES
            );
            source.error(0..source.text().len(), message).help("check its conjuncts one at a time")
        })?;
        let process = self.add_process("ltl", automaton.accepting.len(), 0);
        let mut edges = Vec::new();
        for (&(from, to), cubes) in &automaton.edges {
            let cubes: Vec<_> =
                cubes.iter().map(|cube| formulas.guard(&mut self.exprs, *cube)).collect();
            edges.push(Edge { from: from as i32, to: to as i32, guard: self.exprs.any(&cubes) });
        }
        let here = self.location(process);
        let accepting =
            self.lookup(automaton.accepting.iter().map(|&is| is.into()).collect(), here);
        let stutter_invariant = !formulas.counts_steps;
        self.observer =
            Some(Observer { process, edges, accepting, fairness: None, stutter_invariant });
        self.additions.push(format!("ltl {}", source.text()));
        Ok(())
    }
}
