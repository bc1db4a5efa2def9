//! Models whose steps are relations between two states, as those of TLA+ are.
//!
//! Their expressions share parts heavily, so whatever walks them must visit each node once. The
//! reference interpreter does not run them: the reader that makes one replays its traces.

use crate::{Domain, Effect, Expr, ExprId, Exprs, Model, Move, Role, Transition};

/// A step whose stores all read the state before it.
#[derive(Clone, Debug)]
pub struct Rule {
    /// Conditions that must all be 1. Rules that start alike should stand together.
    pub guard: Vec<ExprId>,
    /// Cells, and their new values. Those are in range unless `fault` is 1.
    pub stores: Vec<(usize, ExprId)>,
    /// Whether taking the step is a violation.
    pub fault: ExprId,
}

/// Where a symmetry takes a cell.
#[derive(Clone, Debug)]
pub struct Image {
    /// The cell that gets its value.
    pub cell: usize,
    /// What each value becomes, unless all stay as they are.
    pub values: Option<Vec<i32>>,
}

/// Which states count as one, for a caller that searches by itself. The engines ignore it.
#[derive(Clone, Debug)]
pub struct View {
    /// The cells that do not tell states apart.
    pub hidden: Vec<usize>,
    /// As [`Rules::symmetries`]. They leave the hidden cells alone.
    pub symmetries: Vec<Vec<Image>>,
}

/// What such a model has besides its expressions, tables and assertions. No expression can fault.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// The greatest value of each cell. The least is 0.
    pub highest: Vec<i32>,
    /// The initial states, at least one.
    pub initial: Vec<Vec<i32>>,
    /// One for each of the model's transitions.
    pub rules: Vec<Rule>,
    /// A step for which this is 0 leads nowhere, though it does keep its state from being a deadlock.
    pub constraint: Option<ExprId>,
    /// Where the first is 1 of a step, the second must be.
    pub step_assertions: Vec<(ExprId, ExprId)>,
    /// A group without its identity. Of the states that it relates, one stands for all.
    pub symmetries: Vec<Vec<Image>>,
    /// Conditions on states, and conditions on steps, that a caller can ask about.
    pub observations: [Vec<ExprId>; 2],
    /// A view that a caller can ask for.
    pub view: Option<View>,
}

impl Model {
    /// The model of these rules, with one process that takes part in them all.
    pub fn of_rules(exprs: Exprs, tables: Vec<Vec<i32>>, mut rules: Rules) -> Model {
        let mut model = Model::default();
        (model.exprs, model.tables) = (exprs, tables);
        model.add_variable("cells".into(), Domain::INT, Role::Array, &rules.initial[0]);
        let process = model.add_process("rules", 1, 0);
        let [zero, one] = [0, 1].map(|value| model.exprs.constant(value));
        for rule in &rules.rules {
            let guard = model.exprs.all(&rule.guard);
            let store =
                |&(cell, value)| Effect { target: model.exprs.add(Expr::Cell(cell)), value };
            let effects = rule.stores.iter().map(store).collect();
            let moves = vec![Move { process, test: one, edges: None }];
            model.transitions.push(Transition { moves, guard, choices: one, effects, label: zero });
        }
        rules.highest.push(0);
        model.rules = Some(rules);
        model
    }

    /// Each initial state. The cells that one leaves out are 0.
    pub fn initial_states(&self) -> &[Vec<i32>] {
        self.rules.as_ref().map_or(std::slice::from_ref(&self.initial), |rules| &rules.initial)
    }
}

impl Rules {
    /// Whether a step is no more than its rule, so that rules which share no cell commute.
    pub fn are_plain(&self) -> bool {
        self.constraint.is_none() && self.step_assertions.is_empty() && self.symmetries.is_empty()
    }
}
