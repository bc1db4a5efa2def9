//! Executes a loop: some iterations one by one, and then an arbitrary one for all the rest.

use kernel::*;

use super::blocks::Ends;
use super::safety::Round;
use super::trial::Trial;
use super::{Channel, Edge, Epoch, Executor, Finish, Intervals, Level};
use logic::{FALSE, Range, Role, Symbol, Term};

/// No loop is unrolled once this many instructions have been executed.
const UNROLLING_BUDGET: usize = 400_000;

impl Executor<'_, '_> {
    pub(super) fn run_loop(&mut self, id: LoopId, mut entry: Edge) -> Vec<(BlockId, Edge)> {
        let start = entry.path.clone();
        let mut trial = self.try_iteration(id, &entry);
        let limit = self.iterations_to_unroll(id, &entry, &trial);
        let (mut exits, mut conditions, mut snapshots) = (Vec::new(), Vec::new(), Vec::new());
        self.unrolled.extend((limit > 0).then_some(id));
        for iteration in 0..=limit {
            let ends = if iteration < limit && (iteration == 0 || self.executed < UNROLLING_BUDGET)
            {
                self.run_blocks(Some(id), entry)
            } else {
                if iteration > 0 {
                    trial = self.try_iteration(id, &entry);
                }
                Ends { exits: self.summarise(id, entry, &trial), ..Ends::default() }
            };
            if !ends.exits.is_empty() {
                let paths: Vec<Term> = ends
                    .exits
                    .iter()
                    .map(|exit| self.prover.terms.and(&exit.1.path[start.len()..]))
                    .collect();
                conditions.push(self.terms().or(&paths));
                snapshots.push(
                    self.shape.escaping[id.index()]
                        .iter()
                        .map(|&value| self.value(value))
                        .collect::<Vec<_>>(),
                );
                exits.extend(ends.exits);
            }
            match ends.latch {
                Some(latch) if self.enter(&latch.path) => entry = latch,
                _ => break,
            }
        }
        self.unrolled.retain(|&outer| outer != id);
        self.enter(&start);
        for (index, value) in self.shape.escaping[id.index()]
            .clone()
            .into_iter()
            .enumerate()
            .filter(|_| !snapshots.is_empty())
        {
            self.values[value.index()] = self
                .choose(&conditions, &snapshots.iter().map(|all| all[index]).collect::<Vec<_>>());
        }
        exits
    }

    /// Executes the iteration that `counter` names. Returns the site that stands for the header.
    pub(super) fn run_iteration(
        &mut self,
        id: LoopId,
        entry: &Edge,
        phis: Vec<Term>,
        reached: Term,
        (counter, repeats, proved): (Term, Option<Term>, Vec<Value>),
    ) -> (Ends, usize) {
        let (position, number) = (entry.path.len(), self.summary.repeats.len());
        self.levels.push(Level { id, counter, position, number, repeats, proved });
        self.summary.repeats.push(FALSE);
        let (site, advanced) = (self.new_site(), self.advanced_channels(id));
        let counters = if self.intervals == Intervals::ByCount {
            vec![self.terms().int(0)]
        } else {
            self.counters()
        };
        let stand_in = Epoch::at(site, counters);
        let epochs = std::array::from_fn(|channel| {
            if advanced[channel] { &stand_in } else { &entry.epochs[channel] }.clone()
        });
        self.here = Edge { path: [&entry.path[..], &[reached]].concat(), epochs, phis };
        self.clobber_loop(id, [!advanced[0], !advanced[1]]);
        if let Some((fact, variables)) = self.inherited.take() {
            variables.into_iter().for_each(|variable| self.learn(fact, Some(variable)));
        }
        let start = self.here.clone();
        let before = self.contents_claimed(id, &start);
        let mut ends = self.run_blocks(Some(id), start);
        if let Some(latch) = &ends.latch {
            self.summary.repeats[number] = self.terms().and(&latch.path[position + 1..]);
            ends.contents = before.into_iter().zip(self.contents_claimed(id, latch)).collect();
        }
        if !self.probing {
            let (entered, repeats) = (self.terms().and(&entry.path), self.summary.repeats[number]);
            self.summary.rounds.insert(counter, Round { entered, reached, repeats });
        }
        self.levels.pop();
        self.enter(&entry.path);
        (ends, site)
    }

    /// The user's invariants about memory, for a thread that comes to the header by an edge.
    pub(super) fn contents_claimed(&mut self, id: LoopId, edge: &Edge) -> Vec<Term> {
        let claims = self.claims.about_contents[id.index()].clone();
        if claims.is_empty() || !self.enter(&edge.path) {
            return Vec::new();
        }
        self.here = edge.clone();
        self.glance(id, &claims, &edge.phis)
    }

    /// Executes an arbitrary iteration, and then leaves the loop from its last one.
    fn summarise(&mut self, id: LoopId, entry: Edge, trial: &Trial) -> Vec<(BlockId, Edge)> {
        let counter = trial.counter;
        let iteration = self.describe_iteration(id, &entry, trial);
        let (events, assertions, facts, writes) = (
            self.summary.events.len(),
            self.summary.assertions.len(),
            self.facts,
            self.writes.len(),
        );
        let (ends, site) = self.run_iteration(
            id,
            &entry,
            iteration.phis.clone(),
            iteration.reached,
            (counter, iteration.repeats, iteration.proved.clone()),
        );

        let (inner_facts, advanced) =
            (std::mem::replace(&mut self.facts, facts), self.advanced_channels(id));
        let inner: Vec<(Term, Option<Symbol>)> =
            std::iter::successors(inner_facts, |&index| self.summary.facts[index].previous)
                .take_while(|&index| Some(index) != facts)
                .map(|index| (self.summary.facts[index].formula, self.summary.facts[index].about))
                .collect();
        let meanings: [Option<Epoch>; 4] = std::array::from_fn(|channel| {
            let latch = ends.latch.as_ref().map(|latch| &latch.epochs[channel]);
            advanced[channel].then(|| {
                self.header_epoch(id, &entry.epochs[channel], latch, site, counter, &inner)
            })
        });
        let (terms, intervals) = (&mut self.prover.terms, self.intervals);
        let mut expand = |epoch: &mut Epoch, channel: usize| {
            if let Some(meaning) = &meanings[channel] {
                *epoch = epoch.expand(site, meaning, intervals, terms);
            }
        };
        for event in &mut self.summary.events[events..] {
            expand(&mut event.epochs[0], Channel::of(self.kernel[event.region].space) as usize);
            expand(&mut event.epochs[1], Channel::Warp as usize);
            expand(&mut event.epochs[2], Channel::Grid as usize);
        }
        let mut exits = ends.exits;
        let assertions =
            self.summary.assertions[assertions..].iter_mut().map(|assertion| &mut assertion.epochs);
        for epochs in assertions.chain(exits.iter_mut().map(|exit| &mut exit.1.epochs)) {
            epochs.iter_mut().enumerate().for_each(|(channel, epoch)| expand(epoch, channel));
        }

        let (depth, first_phis) = (entry.path.len(), entry.phis.clone());
        self.here = entry;
        let last = match iteration.last.filter(|_| exits.len() == 1) {
            Some(last) => last,
            None => self.fresh(
                Role::Counter,
                Range::of_type(Sign::Unsigned, 64),
                self.uniformity.trip_count(id),
            ),
        };
        let terms = &mut self.prover.terms;
        let mut at_last = terms.substitution([(counter, last)]);
        let (mut ways, single) = (Vec::new(), exits.len() == 1);
        for (_, edge) in &mut exits {
            let way = terms.and(&edge.path.split_off(depth)[1..]);
            ways.push(terms.substitute(way, &mut at_last));
            edge.path.extend(ways.last().filter(|_| !single));
            edge.phis.iter_mut().for_each(|phi| *phi = terms.substitute(*phi, &mut at_last));
            edge.epochs.iter_mut().for_each(|epoch| *epoch = epoch.substitute(&mut at_last, terms));
        }
        for value in &self.shape.escaping[id.index()] {
            self.values[value.index()] = terms.substitute(self.values[value.index()], &mut at_last);
        }
        let latch_facts: Vec<Term> =
            inner.iter().filter(|fact| fact.1.is_some()).map(|fact| fact.0).collect();
        let inner: Vec<_> = inner
            .into_iter()
            .rev()
            .filter(|fact| fact.1.is_some())
            .map(|(fact, about)| (terms.substitute(fact, &mut at_last), about))
            .collect();
        let ended = [terms.substitute(iteration.reached, &mut at_last), terms.or(&ways)];
        let ended = terms.and(&ended);
        let counts = terms.role(last) == Some(Role::Counter);
        if self.uniformity.polling.any() {
            let edges = [Some(&first_phis[..]), ends.latch.as_ref().map(|latch| &latch.phis[..])];
            let repeats =
                ends.latch.as_ref().map_or(FALSE, |latch| self.prover.terms.and(&latch.path));
            // What ended the loop may have been told to this thread by another that polled.
            let told = inner.iter().map(|fact| fact.0).filter(|_| advanced[0]);
            let ended = self.prover.terms.and(&told.chain([ended]).collect::<Vec<_>>());
            let finish = Finish { id, entered: self.path(), last, ended, repeats };
            self.record_finish(finish, counter, &iteration.phis, edges, &latch_facts);
        }
        if counts {
            self.learn(ended, Some(last));
        }
        for &unknown in &iteration.unknowns {
            let unknown = self.terms().substitute(unknown, &mut at_last);
            self.learn(ended, Some(unknown));
        }
        inner.into_iter().for_each(|(fact, about)| self.add_fact(fact, about));
        self.writes.truncate(writes);
        for (_, edge) in &exits {
            self.here.epochs = edge.epochs.clone();
            self.clobber_loop(id, [true; 2]);
        }
        if single && self.ends_at_once(id) {
            let phis: Vec<Term> = iteration
                .phis
                .iter()
                .map(|&phi| self.prover.terms.substitute(phi, &mut at_last))
                .collect();
            for condition in self.glance(id, &iteration.proved, &phis) {
                self.learn(condition, None);
            }
        }
        exits
    }

    /// Notes how a loop ends, and how the variables that steer it pass from each iteration to the next.
    fn record_finish(
        &mut self,
        mut finish: Finish,
        counter: Term,
        phis: &[Term],
        [entry, latch]: [Option<&[Term]>; 2],
        facts: &[Term],
    ) {
        let (kernel, terms) = (self.kernel, &mut self.prover.terms);
        let header = self.uniformity.flow[finish.id].header;
        let passed = |values: Option<&[Term]>, iteration: Term, terms: &mut logic::Terms| {
            let mut links = Vec::new();
            for ((phi, &form), &value) in
                kernel.phis(header).zip(phis).zip(values.unwrap_or_default())
            {
                let open = terms.subterms(&[form]).iter().any(|&part| {
                    terms.role(part) == Some(Role::Unknown) && !terms.predates(part, counter)
                });
                if open && self.shape.steering[phi.index()] {
                    let form = terms.replace(form, &[(counter, iteration)]);
                    links.push(terms.compare(Compare::Equal, form, value, kernel[phi].width));
                }
            }
            terms.and(&links)
        };
        let (zero, next) = (terms.int(0), terms.offset(counter, 1));
        let ended = [finish.ended, passed(entry, zero, terms)];
        let ended = terms.and(&ended);
        finish.ended = terms.implies(finish.entered, ended);
        let repeats = [finish.repeats, passed(latch, next, terms), terms.and(facts)];
        finish.repeats = terms.and(&repeats);
        self.summary.finishes.insert(counter, finish);
    }

    /// Whether a loop's last iteration leaves memory and the interval as it found them.
    fn ends_at_once(&self, id: LoopId) -> bool {
        let (kernel, natural) = (self.kernel, &self.uniformity.flow[id]);
        let leaves = |block: &BlockId| {
            kernel[*block].exit.successors().iter().any(|&to| !natural.contains(to))
        };
        let last = natural.blocks().filter(leaves).last();
        let mut insts =
            natural.blocks().filter(|&block| Some(block) <= last).flat_map(|b| &kernel[b].insts);
        insts.all(|&inst| {
            let op = kernel[inst].op;
            op.is_pure() || matches!(op, Op::Phi | Op::Load(_) | Op::Ghost(_) | Op::Assert(_))
        })
    }
}
