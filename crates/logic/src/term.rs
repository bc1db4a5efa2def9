//! The store of shared terms, with truth values, substitution and evaluation.

use std::rc::Rc;

use kernel::{Binary, RegionId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::meter::Meter;
use super::range::{Range, Scope, WORD};
use super::sizes::Small;

/// An integer or a formula. Equal terms have equal handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(pub(super) u32);

/// The formula that is never true.
pub const FALSE: Term = Term(0);
/// The formula that is always true.
pub const TRUE: Term = Term(1);

/// An unknown function; a variable is one with no arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol(u32);

/// What a symbol stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A launch size or a parameter.
    Input,
    /// One of a thread's coordinates.
    Coordinate,
    /// A loop's iteration, or the one at which it ends.
    Counter,
    /// A region's address.
    Base(RegionId),
    /// This many bytes of a region, at the offset that is the last argument.
    Contents(RegionId, u8),
    /// The same, where no two elements are equal.
    DistinctContents(RegionId, u8),
    /// The same, where no element is less than an earlier one; and whether they are distinct too.
    SortedContents(RegionId, u8, bool),
    /// A result of atomically adding this step to a counter. The first `cell` arguments say which
    /// counter, and the rest which call. The last is how many places that call reserves, or 0.
    /// That must be 0 wherever the call is not made, which [`Terms::only_if`] sees to.
    Ticket {
        /// The step, or 0 if the calls differ in it.
        step: u32,
        /// How many arguments name the counter.
        cell: u8,
    },
    /// How many bits of a mask lie below a lane.
    Rank,
    /// Anything else.
    Unknown,
}

impl Role {
    /// The region and the size, for any kind of contents.
    pub fn contents(self) -> Option<(RegionId, u8)> {
        match self {
            Role::Contents(region, bytes)
            | Role::DistinctContents(region, bytes)
            | Role::SortedContents(region, bytes, _) => Some((region, bytes)),
            _ => None,
        }
    }
}

/// The outermost operation of a term.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    /// True or false.
    Truth(bool),
    /// A symbol with its arguments.
    Apply(Symbol, Rc<[Term]>),
    /// Monomials in order with their coefficients, and a constant.
    Sum(Rc<[(Term, i128)]>, i128),
    /// Factors, in order.
    Product(Rc<[Term]>),
    /// A term that is not multiplied out.
    Group(Term),
    /// Rounds down. A divisor below 1 counts as 1.
    Div(Term, Term),
    /// The remainder of [`Node::Div`].
    Mod(Term, Term),
    /// The lesser of two.
    Min(Term, Term),
    /// `And`, `Or` or `Xor` of the nearest numbers from 0 to 2^64 - 1.
    Bits(Binary, Term, Term),
    /// The second if the first is true, else the third.
    Ite(Term, Term, Term),
    /// That a number is at least 0.
    NonNegative(Term),
    /// That a number is 0.
    Zero(Term),
    /// A negation.
    Not(Term),
    /// A conjunction, in order.
    And(Rc<[Term]>),
}

struct Entry {
    node: Node,
    /// True in every context.
    range: Range,
    /// The greatest serial number among its symbols.
    newest: u32,
    depth: u32,
}

struct Declaration {
    role: Role,
    range: Range,
    serial: u32,
}

/// All terms of one proof.
pub struct Terms {
    entries: Vec<Entry>,
    handles: FxHashMap<Node, Term>,
    symbols: Vec<Declaration>,
    pub(super) scope: Scope,
    /// Whether a coefficient ever outgrew 128 bits, after which nothing can be trusted.
    pub overflowed: bool,
    pub(super) meter: Meter,
    pub(super) small: FxHashMap<Term, Small>,
}

/// Replaces some terms with others, remembering its results.
#[derive(Clone)]
pub struct Substitution {
    done: FxHashMap<Term, Term>,
    /// Terms whose symbols are all older than this cannot change.
    oldest: u32,
    /// Whether to rebuild terms in which nothing was replaced, for what the scope now says of them.
    thorough: bool,
}

impl Node {
    /// Its operands.
    pub fn children(&self) -> Vec<Term> {
        match self {
            Node::Truth(_) => Vec::new(),
            Node::Apply(_, parts) | Node::Product(parts) | Node::And(parts) => parts.to_vec(),
            Node::Sum(parts, _) => parts.iter().map(|part| part.0).collect(),
            &(Node::Group(a) | Node::NonNegative(a) | Node::Zero(a) | Node::Not(a)) => vec![a],
            &(Node::Div(a, b) | Node::Mod(a, b) | Node::Min(a, b) | Node::Bits(_, a, b)) => {
                vec![a, b]
            }
            &Node::Ite(c, a, b) => vec![c, a, b],
        }
    }

    /// Whether it is true or false, and no number.
    pub fn is_formula(&self) -> bool {
        matches!(
            self,
            Node::Truth(_) | Node::NonNegative(_) | Node::Zero(_) | Node::Not(_) | Node::And(_)
        )
    }
}

impl std::ops::Index<Term> for Terms {
    type Output = Node;
    fn index(&self, term: Term) -> &Node {
        &self.entries[term.0 as usize].node
    }
}

impl Default for Terms {
    fn default() -> Terms {
        Terms::new()
    }
}

impl Terms {
    /// A store with only the two truth values.
    pub fn new() -> Terms {
        let (entries, handles, symbols, scope, meter, small) = Default::default();
        let mut terms = Terms { entries, handles, symbols, scope, overflowed: false, meter, small };
        terms.intern(Node::Truth(false));
        terms.intern(Node::Truth(true));
        terms
    }

    /// How many terms there are.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn intern(&mut self, node: Node) -> Term {
        self.meter.step();
        if let Some(&term) = self.handles.get(&node) {
            return term;
        }
        let (mut newest, mut depth) = (0, 0);
        let children = node.children();
        self.meter.store(children.len());
        for child in children {
            newest = newest.max(self.newest(child));
            depth = depth.max(self.depth(child) + 1);
        }
        let range = match node {
            Node::Apply(symbol, _) => {
                newest = newest.max(self.symbols[symbol.0 as usize].serial);
                self.symbols[symbol.0 as usize].range
            }
            _ => Range::of(&node, |child| self.fixed_range(child)),
        };
        let term = Term(self.entries.len() as u32);
        self.entries.push(Entry { node: node.clone(), range, newest, depth });
        self.handles.insert(node, term);
        term
    }

    pub(super) fn fixed_range(&self, term: Term) -> Range {
        self.entries[term.0 as usize].range
    }

    /// The values that a term can take whatever the scope says.
    pub fn declared_range(&self, term: Term) -> Range {
        self.fixed_range(term)
    }

    fn newest(&self, term: Term) -> u32 {
        self.entries[term.0 as usize].newest
    }

    /// The longest chain of operands within a term.
    pub fn depth(&self, term: Term) -> u32 {
        self.entries[term.0 as usize].depth
    }

    /// A symbol that is newer than all before it.
    pub fn symbol(&mut self, role: Role, range: Range) -> Symbol {
        self.symbols.push(Declaration { role, range, serial: self.symbols.len() as u32 + 1 });
        Symbol(self.symbols.len() as u32 - 1)
    }

    /// A symbol that counts as having always been there.
    pub fn timeless_symbol(&mut self, role: Role, range: Range) -> Symbol {
        self.symbols.push(Declaration { role, range, serial: 0 });
        Symbol(self.symbols.len() as u32 - 1)
    }

    /// A new symbol with no arguments.
    pub fn variable(&mut self, role: Role, range: Range) -> Term {
        let symbol = self.symbol(role, range);
        self.intern(Node::Apply(symbol, [].into()))
    }

    /// A symbol's value at some arguments.
    pub fn apply(&mut self, symbol: Symbol, args: &[Term]) -> Term {
        self.settle(Node::Apply(symbol, args.into()))
    }

    /// The role of the symbol that a term applies.
    pub fn role(&self, term: Term) -> Option<Role> {
        let Node::Apply(symbol, _) = self[term] else { return None };
        Some(self.symbols[symbol.0 as usize].role)
    }

    /// Whether every symbol in `term` is older than the variable `mark`.
    pub fn predates(&self, term: Term, mark: Term) -> bool {
        self.newest(term) < self.newest(mark)
    }

    /// Whether no symbol in `term` is newer than the variable `mark`.
    pub fn ends_by(&self, term: Term, mark: Term) -> bool {
        self.newest(term) <= self.newest(mark)
    }

    /// The negation of a formula.
    pub fn not(&mut self, formula: Term) -> Term {
        match self[formula] {
            Node::Truth(truth) => {
                if truth {
                    FALSE
                } else {
                    TRUE
                }
            }
            Node::Not(inner) => inner,
            Node::NonNegative(sum) => {
                let opposite = self.combine(&[(sum, -1)], -1);
                self.intern(Node::NonNegative(opposite))
            }
            _ => self.intern(Node::Not(formula)),
        }
    }

    /// The parts of a conjunction, or else the formula itself.
    pub fn conjuncts(&self, formula: Term) -> Vec<Term> {
        match &self[formula] {
            Node::And(parts) => parts.to_vec(),
            Node::Truth(true) => Vec::new(),
            _ => vec![formula],
        }
    }

    /// A conjunction. It never consults the scope, so that it keeps the facts that built it.
    pub fn and(&mut self, formulas: &[Term]) -> Term {
        let mut parts: Vec<Term> = formulas.iter().flat_map(|&one| self.conjuncts(one)).collect();
        parts.sort_unstable();
        parts.dedup();
        match parts[..] {
            [] => TRUE,
            [only] | [only @ FALSE, ..] => only,
            _ => {
                for &part in &parts {
                    let opposite = self.not(part);
                    if self.conjuncts(opposite).iter().all(|one| parts.binary_search(one).is_ok()) {
                        return FALSE;
                    }
                }
                self.intern(Node::And(parts.into()))
            }
        }
    }

    /// A disjunction, with what all its cases share factored out.
    pub fn or(&mut self, formulas: &[Term]) -> Term {
        let cases: Vec<Vec<Term>> =
            formulas.iter().filter(|&&f| f != FALSE).map(|&f| self.conjuncts(f)).collect();
        let Some(mut shared) = cases.first().cloned() else { return FALSE };
        shared.retain(|part| cases.iter().all(|case| case.contains(part)));
        let mut denials = Vec::new();
        for mut case in cases {
            case.retain(|part| !shared.contains(part));
            let rest = self.and(&case);
            denials.push(self.not(rest));
        }
        let none = self.and(&denials);
        shared.push(self.not(none));
        self.and(&shared)
    }

    /// An implication.
    pub fn implies(&mut self, premise: Term, conclusion: Term) -> Term {
        let denied = self.not(conclusion);
        let counter = self.and(&[premise, denied]);
        self.not(counter)
    }

    /// A choice between two integers or two formulas.
    pub fn ite(&mut self, condition: Term, yes: Term, no: Term) -> Term {
        let condition = self.decide(condition);
        if condition == TRUE || yes == no {
            return yes;
        } else if condition == FALSE {
            return no;
        } else if self[yes].is_formula() {
            let otherwise = self.not(condition);
            let cases = [self.and(&[condition, yes]), self.and(&[otherwise, no])];
            return match (yes, no) {
                (TRUE, _) => self.or(&[condition, no]),
                (_, TRUE) => self.or(&[otherwise, yes]),
                _ => self.or(&cases),
            };
        }
        // What both sides share stays outside, where algebra can see it.
        let (mut shared, _) = self.parts(yes);
        let (others, _) = self.parts(no);
        if let Node::NonNegative(_) = self[condition] {
            let difference = self.sub(yes, no);
            for (sign, slack) in [(1, 0), (1, -1), (-1, 0), (-1, -1)] {
                let gap = self.combine(&[(difference, sign)], slack);
                if self.inequality(gap) == condition {
                    return if sign == 1 { self.max(yes, no) } else { self.min(yes, no) };
                }
            }
        }
        shared.retain(|part| others.contains(part));
        let shared = self.combine(&shared, 0);
        let (yes, no) = (self.sub(yes, shared), self.sub(no, shared));
        let choice = self.settle(Node::Ite(condition, yes, no));
        self.add(shared, choice)
    }

    /// A number where a condition holds and else 0, even if the scope knows the condition.
    pub fn only_if(&mut self, condition: Term, number: Term) -> Term {
        let zero = self.int(0);
        if condition == TRUE { number } else { self.intern(Node::Ite(condition, number, zero)) }
    }

    /// Every term within the roots, children first.
    pub fn subterms(&self, roots: &[Term]) -> Vec<Term> {
        let (mut seen, mut pending) = (FxHashSet::default(), roots.to_vec());
        while let Some(term) = pending.pop() {
            if seen.insert(term) {
                pending.extend(self[term].children());
            }
        }
        let mut all: Vec<Term> = seen.into_iter().collect();
        all.sort_unstable();
        all
    }

    /// What replaces the first of each pair with the second.
    pub fn substitution(&self, pairs: impl IntoIterator<Item = (Term, Term)>) -> Substitution {
        let done: FxHashMap<Term, Term> = pairs.into_iter().collect();
        Substitution {
            oldest: done.keys().map(|&key| self.newest(key)).min().unwrap_or(u32::MAX),
            done,
            thorough: false,
        }
    }

    /// Rebuilds a term after replacing, simplifying it under the current scope.
    pub fn substitute(&mut self, term: Term, with: &mut Substitution) -> Term {
        if self.newest(term) < with.oldest {
            return term;
        } else if let Some(&done) = with.done.get(&term) {
            return done;
        }
        let node = self[term].clone();
        let old = node.children();
        let new: Vec<Term> = old.iter().map(|&child| self.substitute(child, with)).collect();
        let rebuilt = match node {
            _ if new == old && !with.thorough => term,
            Node::Truth(_) => term,
            Node::Apply(symbol, _) => self.apply(symbol, &new),
            Node::Sum(parts, constant) => {
                let parts: Vec<_> = new.into_iter().zip(parts.iter().map(|part| part.1)).collect();
                self.combine(&parts, constant)
            }
            Node::Product(_) => {
                new[1..].iter().fold(new[0], |product, &factor| self.mul(product, factor))
            }
            Node::Group(_) => self.group(new[0]),
            Node::Div(..) => self.div(new[0], new[1]),
            Node::Mod(..) => self.modulo(new[0], new[1]),
            Node::Min(..) => self.min(new[0], new[1]),
            Node::Bits(op, ..) => self.bits(op, new[0], new[1]),
            Node::Ite(..) => self.ite(new[0], new[1], new[2]),
            Node::NonNegative(_) => self.non_negative(new[0]),
            Node::Zero(_) => self.zero(new[0]),
            Node::Not(_) => self.not(new[0]),
            Node::And(_) => {
                let all = self.and(&new);
                if with.thorough { self.decide(all) } else { all }
            }
        };
        with.done.insert(term, rebuilt);
        rebuilt
    }

    /// A substitution that only simplifies.
    pub(super) fn simplification(&self) -> Substitution {
        Substitution { done: FxHashMap::default(), oldest: 0, thorough: true }
    }

    /// [`Terms::substitute`] for one term.
    pub fn replace(&mut self, term: Term, pairs: &[(Term, Term)]) -> Term {
        let mut with = self.substitution(pairs.iter().copied());
        self.substitute(term, &mut with)
    }

    /// The value of a term, 1 or 0 for a formula, given those of the applications in it.
    pub fn evaluate(&self, root: Term, values: &mut FxHashMap<Term, i128>) -> Option<i128> {
        for term in self.subterms(&[root]) {
            let of = |child: &Term| values[child];
            let value = match &self[term] {
                Node::Apply(..) => {
                    values.get(&term).copied().unwrap_or(self.fixed_range(term).nearest(0))
                }
                Node::Truth(truth) => (*truth).into(),
                Node::Sum(parts, constant) => {
                    parts.iter().try_fold(*constant, |sum, (part, by)| {
                        sum.checked_add(of(part).checked_mul(*by)?)
                    })?
                }
                Node::Product(parts) => {
                    parts.iter().try_fold(1i128, |all, part| all.checked_mul(of(part)))?
                }
                Node::Group(a) => of(a),
                Node::Div(a, b) => of(a).div_euclid(of(b).max(1)),
                Node::Mod(a, b) => of(a).rem_euclid(of(b).max(1)),
                Node::Min(a, b) => of(a).min(of(b)),
                Node::Bits(op, a, b) => {
                    op.apply(WORD.nearest(of(a)) as u64, WORD.nearest(of(b)) as u64, 64)?.into()
                }
                Node::Ite(c, a, b) => of(if of(c) == 1 { a } else { b }),
                Node::NonNegative(a) => (of(a) >= 0).into(),
                Node::Zero(a) | Node::Not(a) => (of(a) == 0).into(),
                Node::And(parts) => parts.iter().all(|part| of(part) == 1).into(),
            };
            values.insert(term, value);
        }
        values.get(&root).copied()
    }

    /// A term as text, for debugging proofs.
    pub fn show(&self, term: Term) -> String {
        let list = |parts: Vec<Term>, gap| {
            parts.iter().map(|&part| self.show(part)).collect::<Vec<_>>().join(gap)
        };
        let node = &self[term];
        match node {
            _ if self.depth(term) > 24 => format!("#{}", term.0),
            Node::Truth(truth) => truth.to_string(),
            Node::Apply(symbol, args) if args.is_empty() => format!("s{}", symbol.0),
            Node::Apply(symbol, _) => format!("s{}({})", symbol.0, list(node.children(), ",")),
            Node::Sum(parts, constant) => {
                let parts = parts.iter().map(|&(part, by)| format!("{by}*{} + ", self.show(part)));
                format!("{}{constant}", parts.collect::<String>().replace("+ 1*", "+ "))
            }
            Node::Product(_) => list(node.children(), "*"),
            Node::And(_) => format!("[{}]", list(node.children(), " & ")),
            Node::NonNegative(a) => format!("{} >= 0", self.show(*a)),
            _ => format!(
                "{}({})",
                format!("{node:?}").split('(').next().unwrap_or_default(),
                list(node.children(), ", ")
            ),
        }
    }
}
