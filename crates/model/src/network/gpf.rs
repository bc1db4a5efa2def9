//! GPUexplore 2.0's input: a network as packed arrays, one integer to a line.

use std::ops::Range;
use std::sync::Arc;

use report::{Diagnostic, Source};
use rustc_hash::FxHashMap;

use super::{Lts, LtsEdge, Network, Rule};
use crate::Result;

/// The file's integers, and a position among them.
struct Words<'a> {
    source: &'a Source,
    values: Vec<u32>,
    position: usize,
}

/// A process's label for each action, and for whether that synchronises.
type Labels = FxHashMap<(u32, bool), i32>;

/// Offsets of one width, packed into words from the lowest bits up.
struct Packed {
    words: Range<usize>,
    width: u32,
}

impl<'a> Words<'a> {
    fn new(source: &'a Source) -> Result<Words<'a>> {
        let mut words = Words { source, values: Vec::new(), position: 0 };
        for text in source.text().split_ascii_whitespace() {
            let value =
                text.parse::<u32>().or_else(|_| text.parse::<i32>().map(|signed| signed as u32));
            let value =
                value.map_err(|_| words.error(words.values.len(), "expected a 32-bit integer"))?;
            words.values.push(value);
        }
        Ok(words)
    }

    fn error(&self, index: usize, message: impl Into<String>) -> Diagnostic {
        let text = self.source.text();
        let end = text.trim_end().len();
        let span = text.split_ascii_whitespace().nth(index).map_or(end..end, |word| {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            start..start + word.len()
        });
        self.source.error(span, message)
    }

    fn take(&mut self, count: usize, what: &str) -> Result<Range<usize>> {
        if count > self.values.len() - self.position {
            return Err(self.error(self.values.len(), format!("the file ends within {what}")));
        }
        self.position += count;
        Ok(self.position - count..self.position)
    }

    fn number(&mut self, what: &str, allowed: Range<u32>) -> Result<u32> {
        let index = self.take(1, what)?.start;
        if !allowed.contains(&self.values[index]) {
            let (least, most) = (allowed.start, allowed.end - 1);
            return Err(self.error(index, format!("{what} must be from {least} to {most}")));
        }
        Ok(self.values[index])
    }

    fn array(&mut self, what: &str) -> Result<Range<usize>> {
        let length = self.number(&format!("the length of {what}"), 0..u32::MAX)?;
        self.take(length as usize, what)
    }

    /// The part of `array` that `owner` owns, or `None` past the last offset.
    fn owned(
        &self,
        offsets: &Packed,
        owner: usize,
        array: &Range<usize>,
    ) -> Result<Option<Range<usize>>> {
        let per_word = (32 / offsets.width) as usize;
        let Some(place) = offsets.words.clone().nth((owner + 1) / per_word) else {
            return Ok(None);
        };
        let [start, end] = [owner, owner + 1].map(|field| {
            let word = u64::from(self.values[offsets.words.start + field / per_word]);
            (word >> ((field % per_word) as u32 * offsets.width) & ((1 << offsets.width) - 1))
                as usize
        });
        if end == 0 && start > 0 {
            return Ok(None);
        }
        if start > end || end > array.len() {
            return Err(
                self.error(place, format!("the offsets {start} to {end} do not fit their array"))
            );
        }
        Ok(Some(array.start + start..array.start + end))
    }
}

impl Network {
    pub fn from_gpf(source: &Source) -> Result<Network> {
        let mut words = Words::new(source)?;
        if words.number("the kind of property", 0..2)? == 1 {
            return Err(words
                .error(0, "this file is marked as liveness, and how it encodes acceptance is not published")
                .help("give the network as .exp, or set this line to 0, and state the property with --ltl"));
        }
        let processes = words.number("the number of processes", 1..33)? as usize;
        let action_bits = words.number("the bits in an action", 0..31)?;
        words.take(processes + 3, "the layout of the state vector")?;
        let target_bits =
            (0..processes).map(|_| words.number("the bits in a target", 1..32 - action_bits));
        let target_bits = target_bits.collect::<Result<Vec<_>>>()?;
        let offset_bits = words.number("the bits in an offset", 1..33)?;
        words.take(1, "the header")?;
        let mut starts = vec![words.number("the first process's start", 0..1)?];
        for _ in 0..processes {
            starts.push(words.number("a process's start", starts[starts.len() - 1] + 1..u32::MAX)?);
        }
        let offsets = words.take(starts[processes] as usize, "the offsets")?.start;
        let entries = words.array("the transitions")?;
        let rule_bits = words.number("the bits in a rule offset", 0..33)?.max(1);
        let rule_offsets = Packed { words: words.array("the rule offsets")?, width: rule_bits };
        let masks = words.array("the rules")?;
        if words.position < words.values.len() {
            return Err(words.error(words.position, "the network ends before this line"));
        }

        let mut network = Network::default();
        let mut labels = Vec::new();
        for process in 0..processes {
            let span = offsets + starts[process] as usize..offsets + starts[process + 1] as usize;
            let span = Packed { words: span, width: offset_bits };
            let (lts, numbers) =
                read_lts(&words, &span, &entries, action_bits, target_bits[process])?;
            network.leaves.push((format!("p{process}"), Arc::new(lts)));
            labels.push(numbers);
        }
        let mut actions: Vec<(u32, bool)> =
            labels.iter().flat_map(|numbers| numbers.keys().copied()).collect();
        actions.sort_unstable();
        actions.dedup();
        for (action, synchronises) in actions {
            let mut parties: Vec<u64> = (0..processes).map(|process| 1 << process).collect();
            if synchronises {
                let span = words.owned(&rule_offsets, action as usize, &masks)?;
                let missing = || {
                    words.error(
                        rule_offsets.words.start - 1,
                        format!("action {action} has no rule offset"),
                    )
                };
                let split = |&word| {
                    (0..32 / processes)
                        .map(move |at| u64::from(word) >> (at * processes) & ((1 << processes) - 1))
                };
                parties = words.values[span.ok_or_else(missing)?].iter().flat_map(split).collect();
            }
            for mask in parties.into_iter().filter(|&mask| mask != 0) {
                let members = (0..processes).filter(|process| mask >> process & 1 == 1);
                let parts = members
                    .map(|process| Some((process, *labels[process].get(&(action, synchronises))?)));
                let label = format!("a{action}");
                network
                    .rules
                    .extend(parts.collect::<Option<_>>().map(|parts| Rule { parts, label }));
            }
        }
        Ok(network)
    }
}

/// One process and its labels.
///
/// The file does not say how many states there are, so only those that an entry leads to are read.
fn read_lts(
    words: &Words,
    offsets: &Packed,
    entries: &Range<usize>,
    action_bits: u32,
    target_bits: u32,
) -> Result<(Lts, Labels)> {
    let (mut lts, mut numbers) = (Lts { states: 1, ..Lts::default() }, FxHashMap::default());
    let (mut from, mut blamed) = (0, offsets.words.start);
    while from < lts.states {
        let Some(span) = words.owned(offsets, from, entries)? else {
            return Err(words.error(blamed, format!("state {} has no offset", lts.states - 1)));
        };
        for index in span {
            let entry = words.values[index];
            let action = entry >> 1 & ((1 << action_bits) - 1);
            let label = *numbers.entry((action, entry & 1 == 1)).or_insert_with(|| {
                lts.labels.push(format!("a{action}"));
                lts.labels.len() as i32 - 1
            });
            let fields = (0..(31 - action_bits) / target_bits).map(|field| {
                entry >> (1 + action_bits + field * target_bits) & (u32::MAX >> (32 - target_bits))
            });
            for field in fields.take_while(|&field| field != 0) {
                if field as usize > lts.states {
                    (lts.states, blamed) = (field as usize, index);
                }
                lts.edges.push(LtsEdge { from: from as i32, label, to: field as i32 - 1 });
            }
        }
        from += 1;
    }
    // A monitor's state 1 exists even when nothing leads there.
    lts.states = lts.states.max(2);
    lts.edges.sort_unstable();
    lts.edges.dedup();
    Ok((lts, numbers))
}
