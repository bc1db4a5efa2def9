//! Loops: iteration by iteration while that tells something, and then all the rest at once.

use std::rc::Rc;

use kernel::{Binary, BlockId, Loop, Sign};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Edge, Frame, Machine};
use crate::memory::Contents;
use crate::value::{Node, Provenance, Unknown, Value, Values};

/// The most iterations that are run one by one.
const MOST_ITERATIONS: usize = 70;
/// A loop is summarised once it has taken so many steps, and two iterations, with no new launch.
const PATIENCE: u64 = 4000;

/// A loop whose end is not known is tried for so many iterations, if each takes at most so many
/// steps: `while (size < n && size < 1024) size *= 2` ends by then whatever `n` is.
const TRIAL: (usize, u64) = (12, 120);

/// How far a frame had come, so that what follows can be taken back.
struct Checkpoint {
    waiting: Vec<usize>,
    returned: usize,
    launches: usize,
}

/// Whether a value is twice another, or half of it.
fn is_step(values: &Values, from: Value, to: Value) -> bool {
    match (values.bits(from), values.bits(to), &values[to]) {
        (Some(from), Some(to), _) => {
            from.is_power_of_two() && (from.wrapping_mul(2) == to || from / 2 == to)
        }
        (.., &(Node::Binary(op, inner, by) | Node::Exact(op, inner, by))) if inner == from => {
            matches!(
                (op, values.bits(by)),
                (Binary::Mul | Binary::Div(Sign::Unsigned), Some(2))
                    | (Binary::Shl | Binary::Shr(Sign::Unsigned), Some(1))
            )
        }
        _ => false,
    }
}

/// Whether a value is, on some path, what the program's user has given since a mark.
fn is_chosen(values: &Values, value: Value, mark: Value, depth: u32) -> bool {
    match values[value] {
        Node::Input(..) => {
            value >= mark && values.origin(value).is_some_and(|origin| origin.is_parsed)
        }
        Node::Extract(inner, 0) => is_chosen(values, inner, mark, depth),
        Node::Select(_, yes, no) if depth > 0 => {
            [yes, no].iter().any(|&arm| is_chosen(values, arm, mark, depth - 1))
        }
        _ => false,
    }
}

/// What an iteration has added to a word, if that is older than a mark.
fn increment(values: &mut Values, before: Value, after: Value, mark: Value) -> Option<Value> {
    let split = |value: Value| match values[value] {
        Node::Constant(bits) => (None, bits),
        Node::Binary(Binary::Add, rest, last) if let Some(bits) = values.bits(last) => {
            (Some(rest), bits)
        }
        _ => (Some(value), 0),
    };
    match (split(before), split(after), &values[after]) {
        (from, to, _) if from.0 == to.0 => {
            Some(values.constant(to.1.wrapping_sub(from.1), values.width(before)))
        }
        (.., &Node::Binary(Binary::Add, from, step)) if from == before && step < mark => Some(step),
        _ => None,
    }
}

/// The values that stand for whatever a loop leaves in a variable.
#[derive(Default)]
struct Widening {
    made: FxHashSet<Value>,
    /// The values that they replace.
    dropped: Vec<Value>,
    changed: bool,
    /// The values from this one on were made in the loop.
    start: Value,
    /// The number of iterations so far, while variables may still be guessed to follow it.
    count: Option<Value>,
    /// Those guesses, each with what the next iteration must make of it.
    counters: FxHashMap<Value, Value>,
}

impl Widening {
    /// Guesses that every iteration adds as much to a variable as the first has.
    fn counter(&mut self, values: &mut Values, before: Value, after: Value) -> Option<Value> {
        let (count, width) = (self.count?, values.width(before));
        ([32, 64].contains(&width) && values.width(after) == width).then_some(())?;
        (!is_step(values, before, after)).then_some(())?;
        let step = increment(values, before, after, self.start)?;
        let (counter, next) = if width == 64 {
            let count = values.extend(Sign::Signed, count, 64);
            let all = values.binary(Binary::Mul, count, step);
            let counter = values.binary(Binary::Add, before, all);
            (counter, values.binary(Binary::Add, counter, step))
        } else {
            // An `int` that rises from zero or more does not overflow, and so neither does its rise.
            let is_natural = |value| values.bits(value).is_some_and(|bits| bits < 1 << 31);
            (is_natural(before) && is_natural(step)).then_some(())?;
            let all = values.exact(Binary::Mul, count, step);
            let counter = values.exact(Binary::Add, all, before);
            (counter, values.exact(Binary::Add, counter, step))
        };
        self.counters.insert(counter, next);
        self.changed = true;
        Some(counter)
    }

    /// A value that stands for one before an iteration and for one after it.
    fn widen(&mut self, values: &mut Values, before: Value, after: Value) -> Value {
        if self.counters.get(&before) == Some(&after) {
            return before;
        } else if let Some(counter) = self.counter(values, before, after) {
            return counter;
        }
        let base = values.base(before).filter(|&base| values.is_object(base));
        let same_object = base.filter(|&base| values.base(after) == Some(base));
        self.dropped.extend([before, after].into_iter().filter(|_| same_object.is_none()));
        let mut whole = before;
        while let Node::Suffix(inner, _) | Node::Extract(inner, _) | Node::Input(inner, _) =
            values[whole]
            && !self.made.contains(&whole)
        {
            whole = inner;
        }
        let (doubles, was_power) = (
            is_step(values, before, after),
            values.origin(whole).is_some_and(|origin| origin.is_power),
        );
        if self.made.contains(&whole) && base == same_object && (doubles || !was_power) {
            return before;
        }
        let known = if values[before] == Node::Uninitialised { after } else { before };
        let width = values.width(known);
        let anything = if doubles && values.bits(before).is_some() {
            let power = Unknown { is_power: true, ..Unknown::new(Provenance::Lost, None) };
            values.fresh(power, width)
        } else if width >= 32 && is_chosen(values, after, self.start, 8) {
            values.fresh(Unknown::parsed(), width)
        } else {
            values.lost(width)
        };
        let wider = same_object.map_or(anything, |base| values.binary(Binary::Add, base, anything));
        self.made.insert(wider);
        self.changed = true;
        wider
    }
}

impl Machine<'_, '_> {
    pub(super) fn repeat(&mut self, frame: &mut Frame, cycle: &Loop, mut edge: Edge) {
        let procedure = frame.procedure.clone();
        let leaves = |&block: &BlockId| {
            cycle.contains(block)
                && procedure.code[block].exit.successors().iter().any(|&next| !cycle.contains(next))
        };
        let (mut launches, mut progress) = (self.launches.len(), (0, self.steps));
        let (mut ended, earlier) = (false, launches);
        for iteration in 1..=MOST_ITERATIONS {
            let decided = frame.decided.len();
            match self.iterate(frame, cycle, edge.clone()) {
                Some(next) => edge = next,
                None => {
                    ended = true;
                    break;
                }
            }
            if self.launches.len() > launches {
                (launches, progress) = (self.launches.len(), (iteration, self.steps));
            }
            let is_idle = iteration >= progress.0 + 2 && self.steps > progress.1 + PATIENCE;
            if !frame.decided[decided..].iter().any(leaves) || is_idle || self.spent() > self.limit
            {
                break;
            }
        }
        if !ended && !self.try_to_end(frame, cycle, edge.clone()) {
            self.summarise(frame, cycle, edge, self.launches.len() > earlier);
        }
        // What follows may come from any iteration.
        for inst in cycle.blocks().flat_map(|block| &procedure.code[block].insts) {
            frame.registers[inst.index()] = None;
        }
    }

    /// Runs a short loop to its end, or else not at all.
    fn try_to_end(&mut self, frame: &mut Frame, cycle: &Loop, mut edge: Edge) -> bool {
        let checkpoint = self.checkpoint(frame);
        let is_short =
            cycle.blocks().map(|block| frame.procedure.code[block].insts.len() as u64).sum::<u64>()
                <= TRIAL.1;
        for _ in (0..TRIAL.0).filter(|_| is_short) {
            let steps = self.steps;
            let Some(next) = self.iterate(frame, cycle, edge) else { return true };
            edge = next;
            if self.steps > steps + TRIAL.1 {
                break;
            }
        }
        self.restore(frame, checkpoint);
        false
    }

    fn checkpoint(&self, frame: &Frame) -> Checkpoint {
        let waiting = frame.waiting.iter().map(Vec::len).collect();
        Checkpoint { waiting, returned: frame.returned.len(), launches: self.launches.len() }
    }

    fn restore(
        &mut self,
        frame: &mut Frame,
        Checkpoint { waiting, returned, launches }: Checkpoint,
    ) {
        frame.waiting.iter_mut().zip(waiting).for_each(|(edges, count)| edges.truncate(count));
        frame.returned.truncate(returned);
        self.launches.drain(launches..).for_each(|launch| _ = self.seen.remove(&launch));
    }

    /// Runs one iteration, and returns the path into the next.
    fn iterate(&mut self, frame: &mut Frame, cycle: &Loop, edge: Edge) -> Option<Edge> {
        self.block(frame, cycle.header, edge);
        self.blocks(frame, BlockId(cycle.header.0 + 1), BlockId(cycle.latch.0 + 1));
        self.join(std::mem::take(&mut frame.waiting[cycle.header.index()]))
    }

    /// Forgets what iterations change, until one changes nothing else. Only that one counts. In a
    /// loop that launches, a variable that grows evenly is kept as a multiple of the iterations.
    fn summarise(&mut self, frame: &mut Frame, cycle: &Loop, mut edge: Edge, launches: bool) {
        let iterations = Unknown {
            is_count: true,
            ..Unknown::new(Provenance::Lost, Some((0, i32::MAX.into())))
        };
        let count = launches.then(|| self.values.fresh(iterations, 32));
        self.names.extend(count.map(|count| (count, "iterations".to_owned())));
        let mut widening = Widening { start: self.values.mark(), count, ..Widening::default() };
        for round in 0.. {
            let checkpoint = self.checkpoint(frame);
            let (mark, escapes, steps) = (self.values.mark(), self.objects.escapes(), self.steps);
            let Some(next) = self.iterate(frame, cycle, edge.clone()) else { return };
            // The first round may be the first to name an older object, which the second names again.
            let unnamed = next.path.memory.keys().any(|&base| base >= mark);
            widening.changed = round == 0 && unnamed;
            // Each round may load new pointers. What lies behind those of an earlier round is
            // unknown anyway, and following it would never end.
            let is_stale = |base: Value| {
                base >= widening.start
                    && matches!(self.values[base], Node::Input(..))
                    && self.objects.last_use.get(&base).is_none_or(|&used| used < steps)
            };
            let mut bases: Vec<Value> = next.path.memory.keys().copied().collect();
            bases.retain(|&base| base < mark && !is_stale(base));
            bases.sort_unstable();
            for base in bases {
                let (before, after) = (self.contents(&edge.path, base), &next.path.memory[&base]);
                if !Rc::ptr_eq(&before, after) {
                    let wider: Contents =
                        before.combine(after, &mut self.values, |values, a, b| {
                            widening.widen(values, a, b)
                        });
                    edge.path.memory.insert(base, wider.into());
                }
            }
            for (phi, after) in edge.phis.iter_mut().zip(next.phis).filter(|pair| *pair.0 != pair.1)
            {
                *phi = widening.widen(&mut self.values, *phi, after);
            }
            widening.changed |= self.widen_pending(&mut edge.path, &next.path, widening.start);
            widening.count = None;
            widening.dropped.drain(..).for_each(|value| self.escape(value));
            if !widening.changed && !self.objects.has_escaped_since(escapes, mark) {
                return;
            }
            self.restore(frame, checkpoint);
        }
    }
}
