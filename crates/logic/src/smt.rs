//! Formulas as SMT-LIB, over integers or over bit-vectors.

use std::fmt::Write;

use kernel::Binary;
use rustc_hash::FxHashMap;

use super::range::{INFINITY, Range, WORD};
use super::term::{Node, Term, Terms};

/// How a formula is put to the solver. Each admits every true solution, so `unsat` is a proof.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Theory {
    /// Products and bit operations are unknowns.
    Linear,
    /// The same, for Z3's older engine, which is quick where the newer one stalls.
    Preprocessed,
    /// Products are exact.
    Polynomial,
    /// Everything is exact, in vectors wide enough for each term's range.
    BitVectors,
}

impl Theory {
    pub fn command(self) -> &'static str {
        match self {
            Theory::Linear => "(check-sat)",
            Theory::Preprocessed => {
                "(check-sat-using (then simplify propagate-values solve-eqs (using-params smt :arith.solver 2)))"
            }
            Theory::Polynomial => {
                "(check-sat-using (then simplify propagate-values solve-eqs smt))"
            }
            Theory::BitVectors => "(check-sat-using qfbv)",
        }
    }

    /// The steps that one unit of Z3's count of work is worth, which differs between its engines.
    pub fn steps_per_unit(self) -> u64 {
        match self {
            Theory::Linear => 50,
            Theory::Preprocessed => 50,
            Theory::Polynomial => 50,
            Theory::BitVectors => 25,
        }
    }
}

pub fn name(term: Term) -> String {
    format!("t{}", term.0)
}

fn number(value: i128) -> String {
    if value < 0 { format!("(- {})", -value) } else { value.to_string() }
}

fn list(operator: &str, parts: impl Iterator<Item = String>) -> String {
    format!("({operator} {})", parts.collect::<Vec<_>>().join(" "))
}

fn connective(node: &Node) -> Option<String> {
    Some(match node {
        Node::Truth(truth) => truth.to_string(),
        Node::Not(inner) => format!("(not {})", name(*inner)),
        Node::And(parts) => list("and", parts.iter().copied().map(name)),
        _ => return None,
    })
}

/// Declares `all`, which is in order and holds each term's children.
pub fn integers(terms: &Terms, all: &[Term], theory: Theory) -> String {
    let mut text = String::new();
    for &term in all {
        let (node, own) = (&terms[term], name(term));
        let call = |operator| Some(list(operator, node.children().into_iter().map(name)));
        let definition = match *node {
            Node::Sum(ref parts, constant) if parts.is_empty() => Some(number(constant)),
            Node::Sum(ref parts, constant) => {
                let parts =
                    parts.iter().map(|&(part, by)| format!("(* {} {})", number(by), name(part)));
                Some(list("+", parts.chain([number(constant)])))
            }
            Node::Product(_) if theory == Theory::Polynomial => call("*"),
            Node::Div(_, by) if terms.constant(by) > Some(0) => call("div"),
            Node::Mod(_, by) if terms.constant(by) > Some(0) => call("mod"),
            Node::Group(inner) => Some(name(inner)),
            Node::Min(a, b) => Some(format!("(ite (< {0} {1}) {0} {1})", name(a), name(b))),
            Node::Ite(..) => call("ite"),
            Node::NonNegative(_) => call("<= 0"),
            Node::Zero(_) => call("= 0"),
            _ => connective(node),
        };
        let Range { low, high } = terms.fixed_range(term);
        let _ = match definition {
            Some(body) => writeln!(
                text,
                "(define-const {own} {} {body})",
                if node.is_formula() { "Bool" } else { "Int" }
            ),
            None if low == -INFINITY || high == INFINITY => {
                writeln!(text, "(declare-const {own} Int)")
            }
            None => writeln!(
                text,
                "(declare-const {own} Int)(assert (<= {} {own} {}))",
                number(low),
                number(high)
            ),
        };
    }
    text
}

/// The bits that hold a range in two's complement.
pub fn bits_for(range: Range) -> u32 {
    129 - range.high.max(!range.low).max(0).leading_zeros()
}

/// The same as bit-vectors, given ranges that hold in every solution. Fails on an unbounded term.
pub fn bit_vectors(terms: &Terms, all: &[Term], ranges: &FxHashMap<Term, Range>) -> Option<String> {
    let width_of = |term: Term| bits_for(ranges[&term]);
    let at = |term: Term, width: u32| match width_of(term) {
        own if own < width => format!("((_ sign_extend {}) {})", width - own, name(term)),
        own if own > width => format!("((_ extract {} 0) {})", width - 1, name(term)),
        _ => name(term),
    };
    let literal = |value: i128, width: u32| {
        format!("(_ bv{} {width})", value as u128 & u128::MAX >> (128 - width))
    };
    let mut text = String::new();
    for &term in all {
        let (node, own, width, range) = (&terms[term], name(term), width_of(term), ranges[&term]);
        (range.magnitude() < INFINITY).then_some(())?;
        let wide = node.children().into_iter().map(width_of).fold(width, u32::max) + 1;
        let narrowed = |body: String| format!("((_ extract {} 0) {body})", width - 1);
        let call = |operator: &str, width| {
            list(operator, node.children().into_iter().map(|child| at(child, width)))
        };
        let body = match *node {
            Node::Apply(..) => {
                let (low, high) = (literal(range.low, width), literal(range.high, width));
                let _ = writeln!(
                    text,
                    "(declare-const {own} (_ BitVec {width}))(assert (and (bvsle {low} {own}) (bvsle {own} {high})))"
                );
                continue;
            }
            Node::Sum(ref parts, constant) => {
                parts.iter().fold(literal(constant, width), |sum, &(part, by)| {
                    let operator = if by < 0 { "bvsub" } else { "bvadd" };
                    format!(
                        "({operator} {sum} (bvmul {} {}))",
                        literal(by.abs(), width),
                        at(part, width)
                    )
                })
            }
            Node::Product(_) => call("bvmul", width),
            Node::Group(inner) => at(inner, width),
            Node::Div(a, b) | Node::Mod(a, b) => {
                let power = terms.constant(b).filter(|by| by.count_ones() == 1);
                let (x, y) = (at(a, wide), at(b, wide));
                let exact = narrowed(match (node, power) {
                    (Node::Div(..), Some(by)) => {
                        format!("(bvashr {x} {})", literal(by.ilog2().into(), wide))
                    }
                    (_, Some(by)) => format!("(bvand {x} {})", literal(by - 1, wide)),
                    (Node::Div(..), None) if ranges[&a].low >= 0 => format!("(bvudiv {x} {y})"),
                    (_, None) if ranges[&a].low >= 0 => format!("(bvurem {x} {y})"),
                    (Node::Div(..), None) => format!("(bvsdiv (bvsub {x} (bvsmod {x} {y})) {y})"),
                    (_, None) => format!("(bvsmod {x} {y})"),
                });
                let by_one =
                    if matches!(node, Node::Div(..)) { at(a, width) } else { literal(0, width) };
                format!("(ite (bvsgt {y} {}) {exact} {by_one})", literal(0, wide))
            }
            Node::Min(a, b) => {
                format!("(ite {} {} {})", call("bvslt", wide), at(a, width), at(b, width))
            }
            Node::Bits(op, a, b) => {
                let clamped = |operand: Term| {
                    let (Range { low, high }, mut word) = (ranges[&operand], at(operand, wide));
                    for (test, end, reached) in
                        [("bvslt", 0, low < 0), ("bvsgt", WORD.high, high > WORD.high)]
                    {
                        if reached {
                            word = format!(
                                "(ite ({test} {0} {1}) {1} {word})",
                                at(operand, wide),
                                literal(end, wide)
                            );
                        }
                    }
                    narrowed(word)
                };
                let operator = match op {
                    Binary::And => "bvand",
                    Binary::Or => "bvor",
                    _ => "bvxor",
                };
                format!("({operator} {} {})", clamped(a), clamped(b))
            }
            Node::Ite(condition, a, b) => {
                format!("(ite {} {} {})", name(condition), at(a, width), at(b, width))
            }
            Node::NonNegative(_) => call(&format!("bvsle {}", literal(0, wide)), wide),
            Node::Zero(_) => call(&format!("= {}", literal(0, wide)), wide),
            _ => connective(node)?,
        };
        let sort =
            if node.is_formula() { "Bool".to_owned() } else { format!("(_ BitVec {width})") };
        let _ = writeln!(text, "(define-const {own} {sort} {body})");
    }
    Some(text)
}

/// The values in an answer to `get-value`.
pub fn values(answer: &str) -> FxHashMap<Term, i128> {
    let value = |pair: &str| {
        let (index, text) = pair.split_once(char::is_whitespace)?;
        let digits = text.trim_matches(|c: char| "()-".contains(c) || c.is_whitespace());
        let signed = |digits: &str, bits: usize| {
            let spare = 128u32.checked_sub((digits.len() * bits) as u32)?;
            Some((u128::from_str_radix(digits, 1 << bits).ok()? << spare) as i128 >> spare)
        };
        let value = match digits.split_at_checked(2) {
            Some(("#x", digits)) => signed(digits, 4)?,
            Some(("#b", digits)) => signed(digits, 1)?,
            _ => digits.parse::<i128>().ok()? * if text.contains('-') { -1 } else { 1 },
        };
        Some((Term(index.parse().ok()?), value))
    };
    answer.split("(t").filter_map(value).collect()
}
