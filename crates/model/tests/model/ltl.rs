//! The automaton of a random formula against the formula's meaning, on random lassos.

use model::{BinaryOp, Expr, ExprId, Model, Temporal};
use petgraph::graph::{DiGraph, NodeIndex};
use rand::prelude::*;
use report::Source;

/// A random formula's text, and its truth at each position of a lasso whose last position is
/// followed by the one at `back`.
fn formula(
    random: &mut SmallRng,
    letters: &[u8],
    back: usize,
    depth: usize,
) -> (String, Vec<bool>) {
    let length = letters.len();
    let next = |position: usize| if position + 1 == length { back } else { position + 1 };
    let each = |truth: &dyn Fn(usize) -> bool| (0..length).map(truth).collect::<Vec<_>>();
    // The least or the greatest solution of `now || (keep && next)`.
    let solve = |keep: &[bool], now: &[bool], start: bool| {
        (0..=length)
            .fold(vec![start; length], |old, _| each(&|at| now[at] || keep[at] && old[next(at)]))
    };
    if depth == 0 {
        let bit = random.random_range(0..3);
        return (format!("(w >> {bit} & 1)"), each(&|at| letters[at] >> bit & 1 == 1));
    }
    let (left, a) = formula(random, letters, back, depth - 1);
    let shallower = random.random_range(0..depth);
    let (right, b) = formula(random, letters, back, shallower);
    let (always, never) = (vec![true; length], vec![false; length]);
    let prefix = |op: &str| format!("({op} {left})");
    let infix = |op: &str| format!("({left} {op} {right})");
    match random.random_range(0..11) {
        0 => (prefix("!"), each(&|at| !a[at])),
        1 => (prefix("X"), each(&|at| a[next(at)])),
        2 => (prefix(["F", "<>"].choose(random).unwrap()), solve(&always, &a, false)),
        3 => (prefix(["G", "[]"].choose(random).unwrap()), solve(&a, &never, true)),
        4 => (infix("U"), solve(&a, &b, false)),
        5 => (infix("W"), solve(&a, &b, true)),
        6 => (infix("R"), solve(&b, &each(&|at| a[at] && b[at]), true)),
        7 => (infix("&&"), each(&|at| a[at] && b[at])),
        8 => (infix("||"), each(&|at| a[at] || b[at])),
        9 => (infix("->"), each(&|at| !a[at] || b[at])),
        _ => (infix("<->"), each(&|at| a[at] == b[at])),
    }
}

fn has_accepting_cycle(model: &Model) -> bool {
    let (states, _) = crate::reach(model);
    let mut graph = DiGraph::<(), ()>::new();
    states.iter().for_each(|_| _ = graph.add_node(()));
    for (from, state) in states.iter().enumerate() {
        for step in model.successors(state).unwrap() {
            let to = states.iter().position(|known| *known == step.state).unwrap();
            graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
        }
    }
    let accepts = |node: &NodeIndex| {
        model.evaluate(model.observer.as_ref().unwrap().accepting, &states[node.index()]) != Ok(0)
    };
    let components = petgraph::algo::kosaraju_scc(&graph);
    components.iter().any(|nodes| {
        (nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0])) && nodes.iter().any(accepts)
    })
}

#[test]
fn the_automaton_accepts_exactly_the_runs_that_break_the_formula() {
    let mut random = SmallRng::seed_from_u64(4);
    for _ in 0..4000 {
        let letters: Vec<u8> =
            (0..random.random_range(1..6)).map(|_| random.random_range(0..8)).collect();
        let (back, depth) = (random.random_range(0..letters.len()), random.random_range(1..5));
        let (text, truth) = formula(&mut random, &letters, back, depth);
        let system = format!(
            "const byte word[{length}] = {{{}}}; byte at, w = word[0];
             process P {{ state s; init s; trans s -> s {{ effect at = at + 1, at = at - (at == {length}) * {}, w = word[at]; }}; }}
             system async;",
            letters.iter().map(u8::to_string).collect::<Vec<_>>().join(", "),
            letters.len() - back,
            length = letters.len(),
        );
        let mut model = Model::from_dve(&Source::new("lasso", system)).unwrap();
        model.add_ltl(&Source::new("formula", &text)).unwrap();
        assert_eq!(has_accepting_cycle(&model), !truth[0], "{text} on {letters:?} back to {back}");
    }
}

fn temporal(random: &mut SmallRng, atoms: &[ExprId], depth: usize) -> Temporal<ExprId> {
    if depth == 0 {
        return Temporal::Atom(*atoms.choose(random).unwrap());
    }
    let [a, b] = [depth - 1, random.random_range(0..depth)].map(|it| temporal(random, atoms, it));
    match random.random_range(0..7) {
        0 => Temporal::Not(Box::new(a)),
        1 => Temporal::Next(Box::new(a)),
        2 => Temporal::Always(Box::new(a)),
        3 => Temporal::Eventually(Box::new(a)),
        4 => Temporal::And(Box::new([a, b])),
        5 => Temporal::Or(Box::new([a, b])),
        _ => Temporal::Until(Box::new([a, b])),
    }
}

#[test]
fn simplifying_or_pruning_an_automaton_keeps_the_verdict_and_relaxing_it_keeps_a_violation() {
    let (mut random, [mut emptied, mut kept, mut proved]) = (SmallRng::seed_from_u64(5), [0; 3]);
    for _ in 0..4000 {
        let step = |number| {
            let (from, to) = (number % 4, random.random_range(0..4));
            format!("s -> s {{ guard n == {from}; effect n = {to}; }}")
        };
        let steps = Vec::from_iter((0..6).map(step)).join(", ");
        let text = format!("byte n; process P {{ state s; init s; trans {steps}; }} system async;");
        let mut model = Model::from_dve(&Source::new("graph", &text)).unwrap();
        let cell = (0..model.initial.len()).find(|&it| model.cell_name(it) == "n").unwrap();
        let (n, (states, _)) = (model.exprs.add(Expr::Cell(cell)), crate::reach(&model));
        let atoms = Vec::from_iter((0..5).map(|it| model.exprs.with_constant(BinaryOp::Eq, n, it)));
        let formula = temporal(&mut random, &atoms, 4);
        let whole = model.automaton(&formula).unwrap();
        let is_impossible = |&guard: &_| states.iter().all(|it| model.evaluate(guard, it) == Ok(0));
        let pruned = whole.clone().without(&Vec::from_iter(whole.guards().filter(is_impossible)));
        let recurring = vec![true; model.transitions.len()];
        let relaxed = pruned.relaxed(&mut model, &[], &recurring);
        let [before, after] = [&whole, &pruned].map(|it| it.guards().count());
        let [whole, pruned, relaxed] = [whole, pruned, relaxed].map(|automaton| {
            let mut model = model.clone();
            model.add_automaton(automaton, String::new());
            has_accepting_cycle(&model)
        });
        model.add_formula(&formula, String::new()).unwrap();
        assert_eq!(whole, has_accepting_cycle(&model), "{formula:?} of {text}");
        assert!(pruned == whole && relaxed >= whole, "{formula:?} of {text}");
        emptied += usize::from(before > 0 && after == 0);
        kept += usize::from(after < before && pruned);
        proved += usize::from(after > 0 && !relaxed);
    }
    assert!(emptied > 20 && kept > 20 && proved > 20, "{emptied} {kept} {proved}");
}

#[test]
fn an_arrow_is_an_implication_unless_it_names_a_variable() {
    let text =
        "byte G, v; process P { byte v = 1; state s; init s; trans s -> s {}; } system async;";
    for (formula, holds) in [
        ("G P->v == 1", false),
        ("G (P->v == 1)", true),
        ("P.s -> v", false),
        ("GF (G == 0)", true),
    ] {
        let mut model = Model::from_dve(&Source::new("m", text)).unwrap();
        let added = model.add_ltl(&Source::new("formula", formula));
        assert_eq!(added.is_ok() && !has_accepting_cycle(&model), holds, "{formula}");
    }
}
