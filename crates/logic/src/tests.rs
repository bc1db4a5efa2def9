//! Random index arithmetic on bytes, against plain evaluation at every input.

use std::time::Duration;

use kernel::{Binary, Compare, Sign};
use rand::prelude::*;

use super::smt::Theory;
use crate::audit::Auditor;
use crate::solver::{Reply, Solver};
use crate::{Answer, Audit, Budget, Effort, Model, Node, Prover, Range, Role, Term, Terms};

const WIDTH: u8 = 8;

/// A term, and the bits that it has at each input.
#[derive(Clone)]
struct Word(Term, Vec<u64>);

fn apply(terms: &mut Terms, op: Binary, a: &Word, b: &Word) -> Word {
    let bits = a.1.iter().zip(&b.1).map(|(&a, &b)| op.apply(a, b, WIDTH).unwrap());
    Word(terms.binary(op, a.0, b.0, WIDTH, None), bits.collect())
}

fn check(seed: u64) {
    let (random, terms) = (&mut StdRng::seed_from_u64(seed), &mut Terms::new());
    let ranges =
        [(1, 4), (1, 3), (1, 9), (0, 11), (-1, 4)].map(|(low, high)| Range::new(low, high));
    let mut inputs: Vec<Model> = vec![Model::default()];
    let variables = [0, 1, 2, 3, 4].map(|index| {
        let range = ranges[index];
        let variable =
            terms.variable(if index < 3 { Role::Input } else { Role::Coordinate }, range);
        let with =
            |input: &Model, value| input.clone().into_iter().chain([(variable, value)]).collect();
        inputs = inputs
            .iter()
            .flat_map(|input| (range.low..=range.high).map(|value| with(input, value)))
            .collect();
        variable
    });
    inputs.shuffle(random);
    inputs.truncate(300);
    let leaf = |term: Term, terms: &Terms| {
        Word(
            term,
            inputs
                .iter()
                .map(|input| terms.evaluate(term, &mut input.clone()).unwrap() as u8 as u64)
                .collect(),
        )
    };
    let mut words: Vec<Word> = variables.iter().map(|&variable| leaf(variable, terms)).collect();
    let mut sizes = words[..3].to_vec();
    sizes.extend([leaf(terms.int(4), terms), apply(terms, Binary::Mul, &words[0], &words[1])]);
    sizes.extend([3, 6].map(|size| leaf(terms.int(size), terms)));
    let steps = [1, 1, 2, 4].map(|step| leaf(terms.int(step), terms));
    let mut alive: Vec<usize> = (0..inputs.len()).collect();
    let mut digits = Vec::new();
    for _ in 0..14 {
        let [a, b] = [(); 2].map(|()| words.choose(random).unwrap().clone());
        let (size, sign) = (
            sizes.choose(random).unwrap(),
            *[Sign::Signed, Sign::Unsigned].choose(random).unwrap(),
        );
        let word = match random.random_range(0..8) {
            0 | 1 => {
                let quotient = apply(terms, Binary::Div(sign), &a, size);
                let multiple = apply(terms, Binary::Mul, &quotient, size);
                let remainder = apply(terms, Binary::Sub, &a, &multiple);
                digits.push([remainder.clone(), multiple]);
                words.push(quotient);
                remainder
            }
            2 if let Some([low, high]) = digits.choose(random) => {
                apply(terms, Binary::Add, low, high)
            }
            3 => apply(terms, Binary::Rem(sign), &a, size),
            4 => {
                let bound = apply(terms, Binary::Mul, size, sizes.choose(random).unwrap());
                let bound = if random.random() { &bound } else { size };
                let a = apply(terms, Binary::Mul, &a, &steps[random.random_range(0..4usize)]);
                let less = |&at: &usize| sign.read(a.1[at], WIDTH) < sign.read(bound.1[at], WIDTH);
                let guard = terms.compare(Compare::Less(sign), a.0, bound.0, WIDTH);
                alive.retain(less);
                assert!(terms.assume(guard) || alive.is_empty(), "seed {seed}");
                continue;
            }
            5 => apply(terms, Binary::Sub, size, &b),
            _ => {
                let row = apply(terms, Binary::Mul, &a, size);
                apply(terms, Binary::Add, &row, &b)
            }
        };
        let gap = terms.sub(b.0, word.0);
        let natural = terms.is_natural(gap);
        let equal = terms.compare(Compare::Equal, word.0, b.0, WIDTH);
        let refuted = terms.refutes_by_cases(equal, &mut 20);
        let (rest, double) = (terms.mod_by(size.0, 2), terms.scale(a.0, 2));
        let pair = [terms.zero(rest), terms.less(double, size.0), equal];
        let pair = terms.and(&pair);
        let is_pair_refuted = terms.refutes_by_cases(pair, &mut 20);
        for &at in &alive {
            let input = &mut inputs[at].clone();
            let same = word.1[at] == b.1[at];
            let mut value = |term| terms.evaluate(term, input).unwrap();
            assert_eq!(value(word.0) as u8 as u64, word.1[at], "seed {seed}");
            assert!(value(equal) == same.into() && !(refuted && same), "seed {seed}");
            assert!(!is_pair_refuted || value(pair) == 0, "seed {seed}");
            assert!(!natural || value(gap) >= 0, "seed {seed}");
        }
        words.push(word);
    }
}

#[test]
fn simplifying_and_refuting_agree_with_evaluation() {
    let count = std::env::var("WARPCHECK_TERMS").map_or(150, |count| count.parse().unwrap());
    (0..count).for_each(check);
}

/// Sizes of at most 4, multiplied at most eight times, are within every limit that a convention sets.
#[test]
fn a_word_that_is_taken_not_to_wrap_fits_for_small_sizes() {
    let mut taken = 0;
    for seed in 0..1000 {
        let (random, terms) = (&mut StdRng::seed_from_u64(seed), &mut Terms::new());
        let int = Range::of_type(Sign::Signed, 32);
        let [rows, width] = [(); 2].map(|()| terms.variable(Role::Input, Range::new(1, int.high)));
        let block = terms.variable(Role::Coordinate, Range::new(0, int.high));
        let [data, index] =
            [int, Range::new(0, int.high)].map(|range| terms.variable(Role::Unknown, range));
        for (variable, size) in [(rows, rows), (width, width), (block, rows)] {
            terms.declare_small(variable, size);
        }
        let guard = terms.less(index, width);
        terms.assume(guard);
        let mut words = vec![rows, width, block, data, index];
        words.extend([3, -256, 1 << 14, 1 << 29].map(|number| terms.int(number)));
        for _ in 0..3 {
            let [a, b] = [(); 2].map(|()| *words[words.len() - 9..].choose(random).unwrap());
            let word = match random.random_range(0..7) {
                0 => terms.div(a, width),
                1 => terms.min(a, b),
                2 => terms.sub(a, b),
                3 => terms.add(a, b),
                _ => terms.mul(a, b),
            };
            let sign = *[Sign::Signed, Sign::Unsigned].choose(random).unwrap();
            let limits = Range::of_type(sign, 32);
            if terms.read(word, 32, sign) == word && !terms.range(word).within(limits) {
                taken += 1;
                for (size, value) in [(1, int.low), (4, int.high), (4, int.low)] {
                    let sizes = [(rows, size), (width, size), (block, size - 1), (index, size - 1)];
                    let mut model = sizes.into_iter().chain([(data, value)]).collect();
                    let value = terms.evaluate(word, &mut model).unwrap();
                    assert_eq!(limits.nearest(value), value, "seed {seed}");
                }
            }
            words.push(word);
        }
    }
    assert!(taken > 100);
}

/// Each encoding must give an operation exactly the value that evaluation does, whatever the signs.
#[test]
fn the_solver_divides_and_masks_as_evaluation_does() {
    let prover = &mut prover(false);
    let terms = &mut prover.terms;
    let [x, y] =
        [(-9, 9), (-2, 5)].map(|(low, high)| terms.variable(Role::Input, Range::new(low, high)));
    let [p, q] = [(x, 9), (y, 2)].map(|(input, by)| terms.offset(input, by));
    let mut results = vec![terms.mul(x, y), terms.min(x, y)];
    results.extend([3, 4].into_iter().flat_map(|by| [terms.div_by(x, by), terms.mod_by(x, by)]));
    for op in [Binary::And, Binary::Or, Binary::Xor] {
        results.extend([terms.bits(op, p, q), terms.intern(Node::Bits(op, x, y))]);
    }
    results.extend([terms.intern(Node::Div(x, y)), terms.intern(Node::Mod(x, y))]);
    let zero = terms.int(0);
    let signed = [Binary::Div(Sign::Signed), Binary::Rem(Sign::Signed)];
    results.extend(signed.map(|op| terms.binary(op, x, y, 8, Some(zero))));
    for (a, b) in [(-9, 3), (-8, 4), (-7, -2), (7, -2), (9, 5), (-1, 0)] {
        let terms = &mut prover.terms;
        let pins =
            [(x, a), (y, b)].map(|(input, value)| terms.inside(input, Range::exactly(value)));
        let mut model = Model::from_iter([(x, a), (y, b)]);
        let mut right = Vec::new();
        for &result in &results {
            let value = terms.evaluate(result, &mut model).unwrap();
            right.push(terms.inside(result, Range::exactly(value)));
        }
        let (pins, right) = (terms.and(&pins), terms.and(&right));
        let wrong = terms.not(right);
        let [right, wrong] = [right, wrong].map(|case| terms.and(&[pins, case]));
        let slice = 60 * crate::SECOND;
        for theory in [Theory::Linear, Theory::Preprocessed, Theory::Polynomial] {
            assert!(!matches!(prover.attempt(right, theory, slice), Answer::Impossible));
        }
        assert!(matches!(prover.attempt(right, Theory::BitVectors, slice), Answer::Possible(_)));
        assert!(matches!(prover.attempt(wrong, Theory::BitVectors, slice), Answer::Impossible));
    }
}

fn prover(audit: bool) -> Prover {
    Prover::new(Budget::new(toolchain::Z3.find().unwrap(), Duration::from_secs(600), audit))
}

/// Terms that were built for natural operands, as a path makes them, and are then asked about with
/// no such premise.
fn off_path_terms(random: &mut StdRng, terms: &mut Terms) -> Vec<Term> {
    let mut all: Vec<Term> =
        (0..3).map(|_| terms.variable(Role::Input, Range::new(-6, 9))).collect();
    for _ in 0..4 {
        let [a, b] = [(); 2].map(|()| *all.choose(random).unwrap());
        let (mark, b) = (terms.mark(), terms.offset(b, random.random_range(-2..2)));
        let guard = [terms.non_negative(a), terms.inside(b, Range::new(1, 200))];
        if guard.into_iter().all(|test| terms.assume(test)) {
            all.push(match random.random_range(0..6) {
                0 => terms.div(a, b),
                1 => terms.modulo(a, b),
                2 => terms.mul(a, b),
                op => terms.bits([Binary::And, Binary::Or, Binary::Xor][op - 3], a, b),
            });
        }
        terms.restore(mark);
    }
    all
}

#[test]
fn the_solver_finds_each_lemma_and_each_declared_range_valid() {
    let mut auditor = Auditor::new(Solver::new(toolchain::Z3.find().unwrap(), None), u64::MAX);
    let mut checked = 0;
    for seed in 0..40 {
        let (random, terms) = (&mut StdRng::seed_from_u64(seed), &mut Terms::new());
        let roots = off_path_terms(random, terms);
        let tests: Vec<Term> = roots.windows(2).map(|pair| terms.less(pair[0], pair[1])).collect();
        let all = terms.subterms(&[&roots[..], &tests].concat());
        let lemmas = [
            terms.product_lemmas(&all),
            terms.division_lemmas(&all),
            terms.division_bounds(&roots),
        ]
        .concat();
        let count = lemmas.iter().filter(|&&lemma| lemma != crate::TRUE).count();
        let valid = terms.and(&lemmas);
        let denied = terms.not(valid);
        match auditor.ask(terms, denied) {
            Reply::Unsatisfiable => checked += count,
            reply => assert!(matches!(reply, Reply::Unknown), "seed {seed}: {}", terms.show(valid)),
        }
        // The encodings take the ranges for granted, so those are checked by evaluation.
        for _ in 0..200 {
            let mut model: Model =
                roots[..3].iter().map(|&input| (input, random.random_range(-6..=9))).collect();
            for &term in &all {
                let value = terms.evaluate(term, &mut model).unwrap();
                assert_eq!(terms.declared_range(term).nearest(value), value, "seed {seed}");
            }
        }
    }
    assert!(checked > 100, "{checked}");
}

#[test]
fn a_bit_operation_keeps_the_inputs_for_which_it_is_never_computed() {
    let prover = &mut prover(false);
    let terms = &mut prover.terms;
    let n = terms.variable(Role::Input, Range::of_type(Sign::Unsigned, 32));
    let (is_zero, mark, below) = (terms.zero(n), terms.mark(), terms.offset(n, -1));
    let positive = terms.not(is_zero);
    terms.assume(positive);
    let rest = terms.binary(Binary::And, n, below, 32, None);
    let single = terms.zero(rest);
    terms.restore(mark);
    let power = terms.and(&[positive, single]);
    let parts = [terms.not(power), terms.inside(n, Range::new(0, 1))];
    let formula = terms.and(&parts);
    assert!([Effort::Brief, Effort::Full].iter().all(|&effort| !prover.refutes(formula, effort)));
}

#[test]
fn axioms_leave_room_for_applications_that_no_path_reaches() {
    let prover = &mut prover(false);
    let terms = &mut prover.terms;
    let wanted = terms.variable(Role::Input, Range::new(1 << 40, 1 << 41));
    let is_made = terms.inside(wanted, Range::exactly(1 << 40));
    let amount = terms.only_if(is_made, wanted);
    let counter =
        terms.symbol(Role::Ticket { step: 0, cell: 1 }, Range::of_type(Sign::Unsigned, 32));
    let bits = terms.symbol(Role::DistinctContents(kernel::RegionId(0), 4), Range::new(0, 1));
    let offsets = [0, 4, 8].map(|offset| terms.int(offset));
    let mut parts = offsets.map(|offset| (terms.apply(bits, &[offset]), 1)).to_vec();
    parts.push((terms.apply(counter, &[offsets[0], amount]), 1));
    let sum = terms.combine(&parts, -5);
    let formula = terms.zero(sum);
    assert!(matches!(prover.solve(formula, Effort::Full), Answer::Possible(_)));
}

#[test]
fn an_audit_confirms_a_true_refutation_and_contradicts_a_false_one() {
    let prover = &mut prover(true);
    let terms = &mut prover.terms;
    let [x, y] = [(); 2].map(|()| terms.variable(Role::Input, Range::new(0, 99)));
    let (ordered, reversed) = (terms.less(x, y), terms.at_most(y, x));
    let gap = terms.combine(&[(x, 1), (y, -1)], -3);
    let far = terms.non_negative(gap);
    terms.assume(ordered);
    assert!(prover.refutes(far, Effort::Algebra));
    prover.terms.restore(0);
    let stands = prover.budget.with_auditor(|auditor| auditor.review(&mut prover.terms, reversed));
    let Audit { confirmed, undecided, contradicted } = prover.budget.audit().unwrap();
    assert_eq!((stands, confirmed, undecided, contradicted), (Some(false), 1, 0, 1));
}

#[test]
fn a_share_of_the_budget_ends_by_its_steps() {
    let budget = prover(false).budget;
    let share = budget.share(10);
    share.spend(10);
    assert_eq!((share.exhaustion(), budget.exhaustion()), (Some(crate::Limit::Steps), None));
    assert!(!budget.timed_out());
}
