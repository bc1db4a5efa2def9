//! LTL formulas whose products are large.
//!
//! One search of the markings finds which conditions of their automata are never true, and without
//! those edges most products are tiny. Of the others, most that hold do so whatever comes before a
//! cycle, which a [relaxed](Automaton::relaxed) automaton shows with fewer states.

use indexmap::IndexSet;
use model::{Automaton, ExprId, Model, Temporal};

use crate::Result;
use crate::formula::deadlock;

pub struct OpenFormulas {
    /// The net's, with the automata's guards among its expressions.
    pub model: Model,
    /// Each with the number of its formula.
    automata: Vec<(usize, Automaton)>,
    /// The conditions that the search of the markings is to look for.
    sought: IndexSet<ExprId>,
    /// Those that it has shown to be never true.
    impossible: Vec<ExprId>,
    recurring: Vec<bool>,
    /// If every run ends in a deadlock, that condition.
    ending: Option<ExprId>,
}

impl OpenFormulas {
    pub fn new(model: &Model, formulas: &[(usize, &Temporal<ExprId>)]) -> Result<OpenFormulas> {
        let (mut model, mut automata, mut sought) = (model.clone(), Vec::new(), IndexSet::new());
        let recurring =
            if formulas.is_empty() { Vec::new() } else { explore::recurring_transitions(&model) };
        let ending =
            (!formulas.is_empty() && !recurring.contains(&true)).then(|| deadlock(&mut model));
        for &(number, formula) in formulas {
            let automaton = model.automaton(formula)?;
            for guard in automaton.guards() {
                sought.insert(guard);
                sought.extend(ending.map(|ending| model.exprs.all(&[ending, guard])));
            }
            automata.push((number, automaton));
        }
        sought.retain(|&it| model.exprs.as_constant(it).is_none());
        Ok(OpenFormulas { model, automata, sought, impossible: Vec::new(), recurring, ending })
    }

    pub fn sought(&self) -> Vec<ExprId> {
        self.sought.iter().copied().collect()
    }

    /// Takes the greatest value that each [sought](OpenFormulas::sought) condition has in any marking.
    pub fn learn(&mut self, peaks: &[u32]) {
        self.impossible
            .extend(self.sought.iter().zip(peaks).filter(|it| *it.1 == 0).map(|it| *it.0));
    }

    /// The relaxed automaton of a formula and its exact one, if it is open.
    pub fn automata(&mut self, number: usize) -> Option<[Automaton; 2]> {
        let (_, automaton) = self.automata.iter().find(|it| it.0 == number)?;
        let exact = automaton.clone().without(&self.impossible);
        let is_transient = |&guard: &ExprId| {
            self.ending
                .is_some_and(|it| self.impossible.contains(&self.model.exprs.all(&[it, guard])))
        };
        let transient = Vec::from_iter(exact.guards().filter(is_transient));
        Some([exact.relaxed(&mut self.model, &transient, &self.recurring), exact])
    }
}
