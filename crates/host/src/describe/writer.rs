//! Puts a launch's definitions and conditions into words.

use kernel::{Binary, Compare, Sign};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Definition;
use super::inputs::{inputs, is_onto, is_plain, provenance, rounded_up};
use super::spell::Speller;
use crate::value::{Node, Provenance, Value};
use crate::{Amount, Description, Outside};

pub struct Writer<'w> {
    pub speller: Speller<'w>,
    /// In how many definitions and conditions each input is.
    pub uses: FxHashMap<Value, usize>,
    /// The inputs that size the grid or a block.
    pub launch_sizes: FxHashSet<Value>,
    /// The inputs of conditions that could not be written.
    pub doubted: FxHashSet<Value>,
    /// The values that a condition says are multiples of others, each with that other.
    pub multiples: Vec<[Value; 2]>,
    /// The input that stands for each number of bytes.
    pub amounts: FxHashMap<Value, usize>,
    /// Whether some equation could not be written.
    pub is_inexact: bool,
    pub description: Description,
}

impl Writer<'_> {
    pub fn write(&mut self, definitions: &[Definition], conditions: &[Value]) {
        let values = self.speller.values;
        let is_size = |definition: &Definition| {
            definition.name.starts_with("gridDim.") || definition.name.starts_with("blockDim.")
        };
        let mut open = Vec::new();
        // An input that is passed as it is goes by the parameter's name.
        for definition in definitions {
            let is_input =
                matches!(values[definition.value], Node::Input(..)) && !is_size(definition);
            if is_input && !self.speller.parameters.contains_key(&definition.value) {
                self.speller
                    .parameters
                    .insert(definition.value, (definition.name.clone(), definition.sign));
                self.speller.number(definition.value, definition.sign);
            } else {
                open.push(definition);
            }
        }
        // One that is passed in fewer bits does too, once the convention says that it fits.
        let is_narrowed = |definition: &mut &Definition| match values[definition.value] {
            Node::Extract(whole, 0) => {
                !is_size(definition) && matches!(values[whole], Node::Input(..))
            }
            _ => false,
        };
        for definition in open.extract_if(.., is_narrowed).collect::<Vec<_>>() {
            self.define(definition);
            self.speller.rename(
                definition.value,
                &definition.name,
                definition.sign,
                &self.description.facts,
            );
        }
        for &condition in conditions {
            if let Node::Compare(Compare::Equal, rest, zero) = values[condition]
                && let Node::Binary(Binary::Rem(_), whole, by) = values[rest]
            {
                self.multiples.extend((values.bits(zero) == Some(0)).then_some([whole, by]));
            }
            // A test against overflow, such as `a <= MAX / b`, would only slow the solver.
            let divides_limit = |part: &Value| matches!(values[*part], Node::Binary(Binary::Div(_), most, _) if values.bits(most) >= Some(i32::MAX as u64));
            let is_wanted = !values.closure([condition]).iter().any(divides_limit);
            let before = self.speller.mark();
            match is_wanted.then(|| self.speller.truth(condition)).flatten() {
                Some(spelt) => self.description.facts.push(spelt.text),
                None => {
                    self.speller.restore(before);
                    self.doubted.extend(inputs(values, condition));
                }
            }
        }
        conditions.iter().for_each(|&condition| _ = self.state_multiple(condition));
        for definition in open {
            self.define(definition);
        }
        definitions.iter().for_each(|definition| self.classify(&definition.name, definition.value));
    }

    /// Says that `n == 64 * d` where `n / d == 64` and `d` divides `n`, which algebra can use at once.
    fn state_multiple(&mut self, condition: Value) -> Option<()> {
        let values = self.speller.values;
        let Node::Compare(Compare::Equal, quotient, times) = values[condition] else { return None };
        let Node::Binary(Binary::Div(sign), whole, by) = values[quotient] else { return None };
        (values.bits(times).is_some() && self.multiples.contains(&[whole, by])).then_some(())?;
        let [whole, times, by] = [whole, times, by].map(|part| self.speller.number(part, sign));
        let fact = format!("{} == {} * ({})", whole?.side(), times?.text, by?.text);
        self.description.facts.push(fact);
        Some(())
    }

    fn define(&mut self, Definition { name, sign, value }: &Definition) {
        let values = self.speller.values;
        let is_alone = |input: &Value| {
            self.uses[input] == 1
                && values
                    .origin(*input)
                    .is_some_and(|origin| origin.range.is_none() && !origin.is_power)
        };
        let all = inputs(values, *value);
        // An equation with inputs that nothing else mentions says next to nothing.
        if is_onto(values, *value, &is_alone) {
            self.description.uncertain.extend((!all.iter().all(is_alone)).then(|| name.clone()));
            return;
        }
        let is_vague = all
            .iter()
            .any(|input| is_alone(input) && provenance(values, *input) == Provenance::Lost);
        let before = self.speller.mark();
        let (spelt, (low, high)) =
            (self.speller.number(*value, *sign), sign.limits(values.width(*value)));
        if let Some(spelt) = spelt.as_ref().filter(|_| !is_vague) {
            return self.description.facts.push(format!("{name} == {}", spelt.side()));
        }
        // Its range may rest on the conventions that were just made, which name inputs that are gone.
        let is_certain = !self.speller.restore(before);
        if let Some(spelt) = spelt.filter(|_| is_certain) {
            self.description.facts.extend(
                (spelt.low > low / 2 && spelt.low > low)
                    .then(|| format!("{name} >= {}", spelt.low)),
            );
            self.description
                .facts
                .extend((spelt.high < high / 1024).then(|| format!("{name} <= {}", spelt.high)));
        }
        self.description.uncertain.push(name.clone());
        self.is_inexact = true;
    }

    /// Says how far a value can be trusted, and what conventions may say of it.
    fn classify(&mut self, name: &str, value: Value) {
        let (values, all) = (self.speller.values, inputs(self.speller.values, value));
        let Some(worst) = all.iter().map(|&input| provenance(values, input)).max() else { return };
        if worst != Provenance::Free || all.iter().any(|input| self.doubted.contains(input)) {
            self.description.uncertain.push(name.to_owned());
        }
        // The code in view may give a value that was not followed any small size.
        let is_plain = worst != Provenance::Lost && is_plain(values, value);
        let is_independent = all.iter().any(|input| !self.launch_sizes.contains(input));
        let rounds =
            |part| rounded_up(values, part).is_some_and(|at| !self.multiples.contains(&at));
        let (name, is_rounded) = (name.to_owned(), values.closure([value]).into_iter().any(rounds));
        self.description.outside.push(Outside { name, is_plain, is_rounded, is_independent });
    }

    /// A number of bytes, as a constant or as an input of its own.
    pub fn amount(&mut self, value: Value, wish: &str, sign: Sign) -> Option<Amount> {
        if let Some(bits) = self.speller.values.bits(value) {
            return Some(Amount::Constant(bits as i64));
        }
        if let Some(&known) = self.amounts.get(&value) {
            return Some(Amount::Input(known));
        }
        self.amounts.insert(value, self.speller.inputs.len());
        let (index, name) = (self.speller.inputs.len(), self.speller.declare(wish, 8, true));
        let spelt = self.speller.number(value, sign);
        match spelt {
            Some(spelt) => self.description.facts.push(format!("{name} == {}", spelt.side())),
            None => {
                self.description.uncertain.push(name.clone());
                self.is_inexact = true;
            }
        }
        self.classify(&name, value);
        Some(Amount::Input(index))
    }

    pub fn finish(mut self) -> Description {
        for (value, name) in std::mem::take(&mut self.speller.meanings) {
            self.classify(&name, value);
        }
        let Speller { inputs, mut facts, conventions, .. } = self.speller;
        facts.append(&mut self.description.facts);
        facts.retain(|fact| !fact.is_empty());
        self.description.uncertain.sort();
        self.description.uncertain.dedup();
        Description { inputs, facts, conventions, ..self.description }
    }
}
