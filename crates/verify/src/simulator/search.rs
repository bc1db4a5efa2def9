//! Follows every way that the decisions can go, until each ends or repeats.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::induction::Anchor;
use super::rounds::Pause;
use super::snapshot::Snapshot;
use super::thread::{Status, Thread};
use super::words::Word;
use super::{Simulator, Stop};
use logic::{Effort, Node, Range, Role, Term};

/// The laps in one place before a state is generalised, in each attempt.
const PATIENCE: [usize; 3] = [0, 8, 36];
/// After this many laps in one place, addresses are given up to make a loop repeat; and then the loop.
const MOST_LAPS: [usize; 2] = [60, 120];
/// A loop that has not repeated in this many laps is run to each of its ends, if it has only so many.
const FEW_ENDS: (usize, i128) = (18, 8);
/// So many decisions may rest on data that differs between threads.
const MOST_GUESSES: u32 = 64;
/// A loop of known length is looked at for a period for this many laps, once it has taken this many steps.
const LONG_LOOP: (u32, u64) = (18, 400_000);

/// An earlier lap on the way to a state.
pub struct Lap {
    snapshot: Snapshot,
    shape: Rc<[u32]>,
    is_anchor: bool,
    previous: History,
}

pub type History = Option<Rc<Lap>>;

/// What is left to do, and what stands for what has been done.
#[derive(Default)]
pub struct Search {
    pending: Vec<Snapshot>,
    anchors: Vec<Anchor>,
    guesses: u32,
    patience: usize,
    /// For each place in a loop of known length: the laps that were looked at, and the steps before its first.
    counts: FxHashMap<Vec<u32>, (u32, u64)>,
}

fn laps(history: &History) -> impl Iterator<Item = &Rc<Lap>> {
    std::iter::successors(history.as_ref(), |lap| lap.previous.as_ref())
}

impl Simulator<'_, '_> {
    /// A fault that only an anchor leads to may come from generalising before a loop has settled
    /// down, so the search then starts again with more patience.
    pub fn search(&mut self) -> Result<(), Stop> {
        for patience in PATIENCE {
            self.found = Default::default();
            self.start();
            if self.search_with(Search { patience, ..Search::default() })? {
                break;
            }
        }
        Ok(())
    }

    /// Returns whether it came to its end.
    fn search_with(&mut self, mut search: Search) -> Result<bool, Stop> {
        let mut is_faulty = search.patience == PATIENCE[PATIENCE.len() - 1];
        loop {
            let (suspects, outcome) = (self.found.mark(), self.advance());
            let troubled = outcome.is_err() || self.found.mark() != suspects;
            let path = self.state.path.clone();
            let goes_on = match outcome {
                Err(Stop::Limit(cause)) => return Err(Stop::Limit(cause)),
                _ if troubled
                    && !path.is_empty()
                    && self.is_impossible(&path, Effort::Moderate) =>
                {
                    self.found.restore(suspects);
                    false
                }
                _ if !is_faulty
                    && (outcome.is_err()
                        || self.found.has_races_since(suspects, self.plan.kernel))
                    && {
                        is_faulty = true;
                        laps(&self.state.history).any(|lap| lap.is_anchor)
                            || self.has_decided_on_data && search.patience == 0
                    } =>
                {
                    return Ok(false);
                }
                Err(stop) => return Err(stop),
                Ok(Pause::Over) => {
                    self.boxes.iter_mut().for_each(|boxes| boxes.finish(&self.state));
                    false
                }
                Ok(Pause::Undecided(formula)) => self.decide(formula, &mut search)?,
                Ok(Pause::Lap) => self.lap(&mut search)?,
            };
            if !goes_on && !std::iter::from_fn(|| search.pending.pop()).any(|next| self.thaw(next))
            {
                return Ok(true);
            }
            self.resume(|status| matches!(status, Status::Undecided(_)));
        }
    }

    pub fn is_impossible(&mut self, literals: &[Term], effort: Effort) -> bool {
        let formula = self.prover.terms.and(&[literals, &[self.inputs.assumed]].concat());
        self.steps += 10_000;
        // The scope holds only what follows from the path, which is among the literals.
        self.prover.refutes(formula, effort)
    }

    /// Queues both cases of a condition, the one that leaves a loop last, so that it comes first.
    fn decide(&mut self, formula: Term, search: &mut Search) -> Result<bool, Stop> {
        let terms = &mut self.prover.terms;
        let curved = |term: &Term| {
            !matches!(terms[*term], Node::Sum(..) | Node::Apply(..)) && !terms[*term].is_formula()
        };
        let plain = !terms.subterms(&[formula]).iter().any(curved)
            && !matches!(terms[formula], Node::And(_));
        let mut cases = vec![formula, terms.not(formula)];
        let (flow, thread) = (
            &self.plan.uniformity.flow,
            self.state.threads.iter().find(|thread| thread.status == Status::Undecided(formula)),
        );
        if let Some(block) = thread.map(|thread| thread.block)
            && let kernel::Exit::Branch(_, yes, _) = self.plan.blocks[block.index()].exit
            && flow.loop_of(block).is_some_and(|id| !flow[id].contains(yes))
        {
            cases.reverse();
        }
        let is_data = |term: &Term| self.prover.terms.role(*term) == Some(Role::Unknown);
        if let Some(block) = thread
            .map(|thread| thread.block)
            .filter(|&block| !self.plan.is_uniform(self.plan.uniformity.branch(block)))
            && let kernel::Exit::Branch(condition, ..) = self.plan.blocks[block.index()].exit
            && self.prover.terms.subterms(&[formula]).iter().any(is_data)
        {
            // One thread asks for the whole cluster, so these cannot multiply.
            let op = self.plan.kernel[condition].op;
            let is_cancellation =
                matches!(op, kernel::Op::Arbitrary(kernel::Source::Cancellation, _));
            search.guesses += u32::from(!is_cancellation);
            self.has_decided_on_data = true;
            if search.guesses > MOST_GUESSES {
                return Err(Stop::Unmodelled(
                    condition,
                    "synchronisation that depends on each thread's data",
                ));
            }
        }
        let path = self.state.path.clone();
        cases.retain(|&case| {
            plain || !self.is_impossible(&[&path[..], &[case]].concat(), Effort::Brief)
        });
        if let [only] = cases[..] {
            self.state.path.push(only);
            self.words.results.clear();
            return Ok(self.prover.terms.assume(only));
        }
        let snapshot = self.freeze();
        for case in cases {
            let mut next = snapshot.clone();
            next.state.path.push(case);
            search.pending.push(next);
        }
        self.check_budget().map(|()| false)
    }

    /// Returns whether the state is new, and then lets its threads start their iterations.
    fn lap(&mut self, search: &mut Search) -> Result<bool, Stop> {
        let flow = &self.plan.uniformity.flow;
        let lapping = self.state.threads.iter().filter(|thread| thread.status == Status::Lap);
        let header = lapping.clone().next().map(|thread| thread.block).unwrap_or_default();
        let open =
            lapping.filter_map(|thread| flow.loop_of(thread.block)).any(|id| self.open[id.index()]);
        let (open, places) =
            ((open || self.has_decided_on_data) && !self.state.knows_ends, self.state.places());
        let mut lapping = self.state.threads.iter().filter(|thread| thread.status == Status::Lap);
        if lapping.all(|thread| thread.is_in_first_iteration()) {
            search.counts.remove(&places);
        }
        let (count, since) = search.counts.entry(places.clone()).or_insert((0, self.steps));
        *count += u32::from(self.steps - *since >= LONG_LOOP.1);
        let long = (2..LONG_LOOP.0).contains(count);
        if open && search.patience == 0 {
            self.forget_data_decisions();
        }
        if open || long {
            let mut snapshot = self.freeze();
            let shape: Rc<[u32]> = snapshot.state.shape().into();
            self.steps += shape.len() as u64 / 2;
            let history = snapshot.state.history.take();
            let mut anchor = None;
            if open {
                let visits = laps(&history).filter(|lap| lap.shape.starts_with(&places)).count();
                if visits > MOST_LAPS[1] {
                    let inst = self.plan.kernel[header].insts.first().copied().unwrap_or_default();
                    return Err(Stop::Unmodelled(
                        inst,
                        "a loop whose synchronisation never repeats itself",
                    ));
                }
                if visits >= FEW_ENDS.0
                    && !laps(&history).any(|lap| lap.is_anchor)
                    && let Some(ends) = self.ends()
                {
                    for end in ends {
                        let mut next = snapshot.clone();
                        next.state.path.push(end);
                        (next.state.knows_ends, next.state.history) = (true, None);
                        search.pending.push(next);
                    }
                    return Ok(false);
                }
                if search
                    .anchors
                    .iter()
                    .rev()
                    .any(|anchor| anchor.shape == shape && self.covers(anchor, &snapshot))
                {
                    search.guesses = 0;
                    return Ok(false);
                }
                let mut alike =
                    laps(&history).filter(|lap| lap.shape == shape && visits >= search.patience);
                anchor = alike.find_map(|lap| {
                    self.generalise(&lap.snapshot, &snapshot, shape.clone(), visits > MOST_LAPS[0])
                });
                if anchor.is_none() && search.patience == 0 && self.has_decided_on_data {
                    snapshot.state.shadow.forget_values();
                    search.anchors.push(Anchor::exact(snapshot.clone(), shape.clone()));
                }
                snapshot =
                    anchor.as_ref().map_or(snapshot, |anchor: &Anchor| anchor.snapshot.clone());
            } else if let Some(later) =
                self.leap(&snapshot, &shape, laps(&history).map(|lap| (&lap.snapshot, &lap.shape)))?
            {
                search.counts.remove(&places);
                snapshot = later;
            }
            self.trace(&snapshot, header, anchor.is_some());
            let lap = Lap {
                snapshot: snapshot.clone(),
                shape,
                is_anchor: anchor.is_some(),
                previous: history,
            };
            search.anchors.extend(anchor);
            snapshot.state.history = Some(Rc::new(lap));
            if !self.thaw(snapshot) {
                return Ok(false);
            }
        }
        self.resume(|status| status == Status::Lap);
        Ok(true)
    }

    /// Once all threads are between two iterations, what they decided about data in the last is seldom
    /// needed again. Without it, the ways through a loop that skips some items meet again.
    fn forget_data_decisions(&mut self) {
        let is_between = |thread: &Thread| matches!(thread.status, Status::Lap | Status::Ended);
        if !self.has_decided_on_data || !self.state.threads.iter().all(is_between) {
            return;
        }
        let (terms, mut path) = (&self.prover.terms, std::mem::take(&mut self.state.path));
        let is_data = |part: &Term| terms.role(*part) == Some(Role::Unknown);
        path.retain(|&literal| !terms.subterms(&[literal]).iter().any(is_data));
        self.enter_path(&path);
        self.state.path = path;
    }

    /// Conditions of which one holds, and each of which fixes where a loop ends. A persistent kernel's
    /// blocks have one tile more or fewer, and its position within a tile goes round too slowly.
    fn ends(&mut self) -> Option<Vec<Term>> {
        let terms = &mut self.prover.terms;
        self.limits.iter().find_map(|&limit| {
            let count = terms.form(limit).0?;
            let Range { low, high } = terms.range(count);
            (low < high && high - low < FEW_ENDS.1)
                .then(|| (low..=high).map(|end| terms.inside(count, Range::exactly(end))).collect())
        })
    }

    fn trace(&self, snapshot: &Snapshot, header: kernel::BlockId, general: bool) {
        if std::env::var_os("WARPCHECK_TRACE").is_some() {
            let terms = &self.prover.terms;
            let show = |word| {
                if let Word::Term(term) = word { terms.show(term) } else { format!("{word:?}") }
            };
            let mut seen = rustc_hash::FxHashSet::default();
            let roots =
                snapshot.roots.iter().map(|root| root.word).filter(|&word| seen.insert(word));
            let roots: Vec<String> = roots.take(12).map(show).collect();
            let path: Vec<String> =
                snapshot.state.path.iter().map(|&literal| terms.show(literal)).collect();
            eprintln!("{} {header}: {roots:?} if {path:?}", if general { "anchor" } else { "lap" });
        }
    }
}
