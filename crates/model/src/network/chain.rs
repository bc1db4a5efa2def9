//! A run of LOTOS's binary parallel operators, composed in time near linear in its length.

use rustc_hash::{FxHashMap, FxHashSet};

use super::pattern::{Pattern, split_gate};
use super::{EXIT, INTERNAL, Rule, combine};

/// The rules of the operands so far. An operator touches only those whose label it shares.
#[derive(Default)]
pub struct Chain {
    /// In order. All the rules of a label that has been shared stand in its first slot.
    slots: Vec<Vec<Rule>>,
    count: usize,
    /// The slots of each visible label that can still fire.
    places: FxHashMap<String, Vec<usize>>,
    /// Each label as it came to have a place, and for each gate the positions in that list.
    arrivals: Vec<String>,
    by_gate: FxHashMap<String, Vec<usize>>,
    /// For each pattern, how many of its candidates it has been tried on, and those that matched.
    matched: FxHashMap<String, (usize, Vec<usize>)>,
}

impl Chain {
    pub fn new(rules: Vec<Rule>) -> Chain {
        let mut chain = Chain::default();
        rules.into_iter().for_each(|rule| chain.push(rule));
        chain
    }

    pub fn into_rules(self) -> Vec<Rule> {
        self.slots.into_iter().flatten().collect()
    }

    /// Adds an operand that shares these gates, or all. `None` if that makes too many rules.
    pub fn join(&mut self, gates: Option<&[Pattern]>, operand: Vec<Rule>) -> Option<()> {
        let shares = |label: &str| {
            label == EXIT
                || label != INTERNAL
                    && gates.is_none_or(|gates| gates.iter().any(|gate| gate.matches(label)))
        };
        let (joint, alone): (Vec<_>, Vec<_>) =
            operand.into_iter().partition(|rule| shares(&rule.label));
        let mut partners = FxHashMap::<_, Vec<_>>::default();
        joint.iter().for_each(|rule| partners.entry(&rule.label).or_default().push(rule));
        for label in self.shared_labels(gates) {
            let Some(mut places) = self.places.remove(&label) else { continue };
            let take = |&place: &usize| std::mem::take(&mut self.slots[place]);
            let taken: Vec<Rule> = places.iter().flat_map(take).collect();
            self.count -= taken.len();
            if let Some(partners) = partners.get(&label) {
                self.slots[places[0]] = combine(taken, partners, self.count)?;
                self.count += self.slots[places[0]].len();
                places.truncate(1);
                self.places.insert(label, places);
            }
        }
        alone.into_iter().for_each(|rule| self.push(rule));
        Some(())
    }

    fn shared_labels(&mut self, gates: Option<&[Pattern]>) -> FxHashSet<String> {
        let Some(gates) = gates else { return self.places.keys().cloned().collect() };
        let mut labels = FxHashSet::from_iter([EXIT.to_owned()]);
        for gate in gates {
            let (tried, matched) = self.matched.entry(gate.text().to_owned()).or_default();
            let fresh: Vec<usize> = match gate.name() {
                Some(name) => self.by_gate.get(name).map_or(&[][..], |all| &all[*tried..]).into(),
                None => (*tried..self.arrivals.len()).collect(),
            };
            *tried += fresh.len();
            matched.extend(fresh.into_iter().filter(|&at| gate.matches(&self.arrivals[at])));
            matched.retain(|&at| self.places.contains_key(&self.arrivals[at]));
            labels.extend(matched.iter().map(|&at| self.arrivals[at].clone()));
        }
        labels
    }

    fn push(&mut self, rule: Rule) {
        if rule.label != INTERNAL {
            let places = self.places.entry(rule.label.clone()).or_insert_with(|| {
                let gate = split_gate(&rule.label).0.to_owned();
                self.by_gate.entry(gate).or_default().push(self.arrivals.len());
                self.arrivals.push(rule.label.clone());
                Vec::new()
            });
            places.push(self.slots.len());
        }
        self.slots.push(vec![rule]);
        self.count += 1;
    }
}
