//! A formula as an automaton over the letters that occur, with a condition on what recurs.
//!
//! Conjuncts that speak only of the limit, as all fairness does, need no states: they become part
//! of the condition. The rest is unwound a step at a time, and a state is what is still owed.

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use itertools::Itertools;

use crate::search::Graph;
use crate::temporal::Formula;

/// The most entries in the table of moves.
const MAX_MOVES: usize = 1 << 24;

/// What must be true of the marks that a run sees infinitely often.
pub enum Condition {
    Recurs(usize),
    Ends(usize),
    And(Vec<Condition>),
    Or(Vec<Condition>),
}

impl Condition {
    /// Adds the marks that no accepted cycle has.
    pub fn add_forbidden(&self, marks: &mut FixedBitSet) {
        match self {
            Condition::Ends(mark) => marks.insert(*mark),
            Condition::And(parts) => parts.iter().for_each(|part| part.add_forbidden(marks)),
            Condition::Recurs(_) | Condition::Or(_) => {}
        }
    }

    /// `seen` are the marks that recur, and `ends` says which others may be taken not to.
    pub fn holds(&self, seen: &FixedBitSet, ends: &impl Fn(usize) -> bool) -> bool {
        match self {
            Condition::Recurs(mark) => seen[*mark],
            Condition::Ends(mark) => !seen[*mark] || ends(*mark),
            Condition::And(parts) => parts.iter().all(|part| part.holds(seen, ends)),
            Condition::Or(parts) => parts.iter().any(|part| part.holds(seen, ends)),
        }
    }
}

/// It starts in state 0. A step has the marks of its letter and of the state that it enters.
pub struct Automaton {
    /// By state and then by letter.
    pub moves: Vec<Vec<Vec<u32>>>,
    pub letter_marks: Vec<FixedBitSet>,
    pub state_marks: Vec<FixedBitSet>,
    /// By state: whether it owes an eventuality that cannot arise again, and so is on no accepted cycle.
    pub is_transient: Vec<bool>,
    pub condition: Condition,
    /// The marks that the condition would have end.
    pub unwanted: FixedBitSet,
    pub marks: usize,
}

type Owed<'a> = Vec<&'a Formula>;

impl Automaton {
    /// `None` if it is too large.
    pub fn new(formula: &Formula, graph: &Graph) -> Option<Automaton> {
        let conjuncts = if let Formula::And(parts) = formula {
            &parts[..]
        } else {
            std::slice::from_ref(formula)
        };
        let (mut tests, mut conditions, mut first) = (Vec::new(), Vec::new(), Vec::new());
        for conjunct in conjuncts {
            match in_the_limit(conjunct, &mut tests) {
                Some(condition) => conditions.push(condition),
                None => first.push(conjunct),
            }
        }
        let (mut states, mut moves) = (IndexSet::from([first]), Vec::new());
        while let Some(owed) = states.get_index(moves.len()).cloned() {
            let row = graph.letters.iter().map(|letter| {
                let ways = all_of(owed.iter().copied(), letter).into_iter();
                ways.map(|way| states.insert_full(way).0 as u32).collect()
            });
            moves.push(row.collect());
            if states.len() * graph.letters.len() > MAX_MOVES {
                return None;
            }
        }
        // An eventuality must not be owed for ever.
        let promises = states
            .iter()
            .flatten()
            .filter(|it| matches!(it, Formula::Eventually(_)))
            .unique()
            .collect_vec();
        let marks = tests.len() + promises.len();
        conditions.extend((tests.len()..marks).map(Condition::Recurs));
        let set = |members: &mut dyn Iterator<Item = usize>| {
            let mut set = FixedBitSet::with_capacity(marks);
            set.extend(members);
            set
        };
        let of_letter = |letter: &[u8]| {
            set(&mut tests.iter().positions(|(test, _)| test.holds(&[letter], 0, 0)))
        };
        let of_state = |owed: &Owed| {
            set(&mut promises.iter().positions(|it| !owed.contains(it)).map(|at| tests.len() + at))
        };
        let arises_once = |owed: &&Formula| {
            matches!(owed, Formula::Eventually(_)) && !has_under_always(formula, owed, false)
        };
        Some(Automaton {
            is_transient: states.iter().map(|owed| owed.iter().any(arises_once)).collect(),
            moves,
            letter_marks: graph.letters.iter().map(|letter| of_letter(letter)).collect(),
            state_marks: states.iter().map(of_state).collect(),
            condition: Condition::And(conditions),
            unwanted: set(&mut tests.iter().positions(|&(_, is_unwanted)| is_unwanted)),
            marks,
        })
    }
}

fn has_under_always(formula: &Formula, part: &Formula, is_under: bool) -> bool {
    is_under && formula == part
        || match formula {
            Formula::Atom(..) => false,
            Formula::And(parts) | Formula::Or(parts) => {
                parts.iter().any(|it| has_under_always(it, part, is_under))
            }
            Formula::Always(inner) => has_under_always(inner, part, true),
            Formula::Eventually(inner) => has_under_always(inner, part, is_under),
        }
}

/// The condition for a combination of `[]<>p` and `<>[]p`. Each gets a test on letters as its mark.
fn in_the_limit(formula: &Formula, tests: &mut Vec<(Formula, bool)>) -> Option<Condition> {
    let mut each = |parts: &[Formula]| {
        parts.iter().map(|part| in_the_limit(part, tests)).collect::<Option<_>>()
    };
    match formula {
        Formula::And(parts) => each(parts).map(Condition::And),
        Formula::Or(parts) => each(parts).map(Condition::Or),
        Formula::Always(inner)
            if let Formula::Eventually(test) = &**inner
                && !test.is_temporal() =>
        {
            tests.push(((**test).clone(), false));
            Some(Condition::Recurs(tests.len() - 1))
        }
        Formula::Eventually(inner)
            if let Formula::Always(test) = &**inner
                && !test.is_temporal() =>
        {
            tests.push((test.negated(), true));
            Some(Condition::Ends(tests.len() - 1))
        }
        _ => None,
    }
}

/// The ways in which a formula can hold at a step, each with what it leaves owed after it.
fn unwind<'a>(formula: &'a Formula, letter: &[u8]) -> Vec<Owed<'a>> {
    match formula {
        Formula::Atom(..) => Vec::from_iter(formula.holds(&[letter], 0, 0).then(Vec::new)),
        Formula::And(parts) => all_of(parts, letter),
        Formula::Or(parts) => least(parts.iter().flat_map(|part| unwind(part, letter))),
        Formula::Always(inner) => {
            least(unwind(inner, letter).into_iter().map(|way| [way, vec![formula]].concat()))
        }
        Formula::Eventually(inner) => {
            least(unwind(inner, letter).into_iter().chain([vec![formula]]))
        }
    }
}

fn all_of<'a>(formulas: impl IntoIterator<Item = &'a Formula>, letter: &[u8]) -> Vec<Owed<'a>> {
    formulas.into_iter().fold(vec![Vec::new()], |ways, formula| {
        least(
            ways.iter()
                .cartesian_product(&unwind(formula, letter))
                .map(|(a, b)| [&a[..], b].concat()),
        )
    })
}

/// Drops each way that owes all that another does.
fn least<'a>(ways: impl Iterator<Item = Owed<'a>>) -> Vec<Owed<'a>> {
    let mut kept: Vec<Owed> = Vec::new();
    for way in
        ways.map(|way| way.into_iter().sorted().dedup().collect_vec()).sorted_by_key(Vec::len)
    {
        if !kept.iter().any(|less| less.iter().all(|owed| way.contains(owed))) {
            kept.push(way);
        }
    }
    kept
}
