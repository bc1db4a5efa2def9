//! Final states, and the questions that tests ask about them.

use crate::Test;
use crate::instruction::{Comparison, Type};

/// A part of the final state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Item {
    /// A register.
    Register {
        /// The thread's index.
        thread: usize,
        /// The register's index in it.
        register: usize,
    },
    /// A location, by its index.
    Location(usize),
}

/// The value of each of a test's observed items.
pub type Outcome = Vec<i64>;

/// How a condition is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantifier {
    /// Some execution satisfies it: `exists`, `permit` or `check`.
    Exists,
    /// None does: `~exists`.
    NotExists,
    /// All do: `forall` or `assert`.
    Forall,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Term {
    Item(Item),
    Constant(i64),
}

#[derive(Clone, Debug)]
pub(crate) enum Proposition {
    /// Both terms are read in this type.
    Compare(Comparison, Type, [Term; 2]),
    Not(Box<Proposition>),
    All(Vec<Proposition>),
    Any(Vec<Proposition>),
}

impl Proposition {
    pub const TRUE: Proposition = Proposition::All(Vec::new());

    pub fn equals(item: Item, value: i64) -> Proposition {
        Proposition::Compare(
            Comparison::Equal,
            Type::Untyped,
            [Term::Item(item), Term::Constant(value)],
        )
    }

    /// The truth, if the items that are known already settle it.
    pub fn evaluate(&self, value: &impl Fn(Item) -> Option<i64>) -> Option<bool> {
        let settle = |parts: &[Proposition], decisive: bool| {
            let mut truth = Some(!decisive);
            for part in parts {
                match part.evaluate(value) {
                    Some(found) if found == decisive => return Some(decisive),
                    Some(_) => {}
                    None => truth = None,
                }
            }
            truth
        };
        match self {
            Proposition::Compare(comparison, ty, terms) => {
                let [a, b] = terms.map(|term| match term {
                    Term::Item(item) => value(item),
                    Term::Constant(constant) => Some(constant),
                });
                Some(comparison.holds(*ty, a?, b?))
            }
            Proposition::Not(inner) => inner.evaluate(value).map(|truth| !truth),
            Proposition::All(parts) => settle(parts, false),
            Proposition::Any(parts) => settle(parts, true),
        }
    }

    /// Propositions of which one must be true for this to be.
    pub fn alternatives(&self) -> Vec<Proposition> {
        let negated = |part: &Proposition| Proposition::Not(Box::new(part.clone())).alternatives();
        match self {
            Proposition::Any(parts) => parts.iter().flat_map(Proposition::alternatives).collect(),
            Proposition::Not(inner) => match &**inner {
                Proposition::All(parts) => parts.iter().flat_map(negated).collect(),
                Proposition::Not(twice) => twice.alternatives(),
                _ => vec![self.clone()],
            },
            _ => vec![self.clone()],
        }
    }

    pub fn terms(&self) -> Vec<Term> {
        match self {
            Proposition::Compare(.., terms) => terms.to_vec(),
            Proposition::Not(inner) => inner.terms(),
            Proposition::All(parts) | Proposition::Any(parts) => {
                parts.iter().flat_map(Proposition::terms).collect()
            }
        }
    }

    pub fn items(&self) -> impl Iterator<Item = Item> + use<> {
        self.terms().into_iter().filter_map(|term| match term {
            Term::Item(item) => Some(item),
            Term::Constant(_) => None,
        })
    }
}

impl Test {
    /// The states that decide the condition by existing: those that satisfy an `exists` or a
    /// `~exists`, and those that break a `forall`.
    pub(crate) fn target(&self) -> Proposition {
        match self.quantifier {
            Quantifier::Forall => Proposition::Not(Box::new(self.condition.clone())),
            Quantifier::Exists | Quantifier::NotExists => self.condition.clone(),
        }
    }

    /// Whether an outcome satisfies the condition, leaving its quantifier aside.
    pub fn satisfies(&self, outcome: &[i64]) -> bool {
        let value = |item| Some(outcome[self.observed.iter().position(|&each| each == item)?]);
        self.condition.evaluate(&value) == Some(true)
    }

    /// Whether an outcome is one that the test is about: see [`Test::satisfies`], negated for `forall`.
    pub fn is_target(&self, outcome: &[i64]) -> bool {
        self.satisfies(outcome) != (self.quantifier == Quantifier::Forall)
    }

    /// The observed items, then those that only the filter needs.
    pub(crate) fn final_items(&self) -> Vec<Item> {
        let mut items = self.observed.clone();
        for item in self.filter.items() {
            if !items.contains(&item) {
                items.push(item);
            }
        }
        items
    }

    /// `1:r0` or `x`.
    pub fn item_name(&self, item: Item) -> String {
        match item {
            Item::Register { thread, register } => {
                let thread = &self.threads[thread];
                format!("{}:{}", thread.number, thread.registers[register].name)
            }
            Item::Location(location) => self.location_name(location).to_owned(),
        }
    }

    /// `1:r0=1; x=2;`, as litmus7 and herd print it.
    pub fn outcome_text(&self, outcome: &[i64]) -> String {
        let pairs = self.observed.iter().zip(outcome);
        let spell =
            |(&item, &value)| format!("{}={};", self.item_name(item), self.value_text(value));
        pairs.map(spell).collect::<Vec<_>>().join(" ")
    }

    /// The condition with its quantifier, in litmus7's spelling.
    pub fn condition_text(&self) -> String {
        let quantifier = ["exists", "~exists", "forall"][self.quantifier as usize];
        format!("{quantifier} ({})", self.proposition_text(&self.condition))
    }

    fn proposition_text(&self, proposition: &Proposition) -> String {
        let join = |parts: &[Proposition], sign: &str| {
            let spell = |part: &Proposition| match part {
                Proposition::All(_) | Proposition::Any(_) => {
                    format!("({})", self.proposition_text(part))
                }
                _ => self.proposition_text(part),
            };
            parts.iter().map(spell).collect::<Vec<_>>().join(sign)
        };
        match proposition {
            Proposition::Compare(comparison, _, terms) => {
                let [a, b] = terms.map(|term| match term {
                    Term::Item(item) => self.item_name(item),
                    Term::Constant(value) => self.value_text(value),
                });
                format!("{a}{}{b}", comparison.sign().replace("==", "="))
            }
            Proposition::Not(inner) => format!("not ({})", self.proposition_text(inner)),
            Proposition::All(parts) if parts.is_empty() => "true".to_owned(),
            Proposition::Any(parts) if parts.is_empty() => "false".to_owned(),
            Proposition::All(parts) => join(parts, " /\\ "),
            Proposition::Any(parts) => join(parts, " \\/ "),
        }
    }
}
