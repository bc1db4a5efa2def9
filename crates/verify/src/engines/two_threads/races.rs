//! Asks of each pair of accesses whether two threads can make them at once.

use std::rc::Rc;

use kernel::*;
use logic::{Answer, Effort, FALSE, Range, Role, Substitution, TRUE, Term, gcd};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::epochs::Side;
use super::{Checker, all_of, by_inst, coverage};
use crate::context::Alarm;
use crate::engines::{Engine, Lemma, Race};
use crate::findings::FindingKind;
use crate::ledger::Rule;
use crate::obligation::{Entry, Obligation};
use crate::summary::{Channel, Epoch, Event, Intervals, Point};

/// Formulas about the two threads that every pair needs.
struct Threads {
    distinct: Term,
    /// That they are just so far apart, for each [`Distance`].
    apart: [Term; 3],
    /// When `__syncwarp` cannot be relied on to order them; `None` if the kernel has none.
    unsynced: Option<Term>,
    has_early_exits: bool,
    warps_agree: bool,
}

/// Executions of accesses that no question of this engine tells apart.
struct Class<'e> {
    event: &'e Event,
    sides: [Side; 2],
    /// Whether it has executions of several instructions.
    is_shared: bool,
}

/// All that a class's executions have in common.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    op: Op,
    line: Location,
    order: Option<usize>,
    /// The path, and the facts that hold there.
    guard: (Term, Option<usize>),
    place: (Option<Term>, Term, u8),
    stored: Option<Term>,
    epochs: [Epoch; 3],
}

/// The accesses to one array.
struct Classes<'e> {
    region: RegionId,
    events: &'e FxHashMap<Value, Vec<&'e Event>>,
    exits: Option<Channel>,
    all: Vec<Class<'e>>,
    keys: FxHashMap<Key, usize>,
    members: FxHashMap<Value, Rc<[usize]>>,
    /// What was found, with no lemma, for pairs that other instructions have too.
    known: FxHashMap<(usize, usize, Distance), Option<Rule>>,
}

/// Two executions of accesses, one by each thread.
#[derive(Clone, Copy)]
struct Pair<'p> {
    events: [&'p Event; 2],
    sides: [&'p Side; 2],
    /// The instructions that are in question, for which others of their classes may stand.
    accesses: [Value; 2],
}

impl Checker<'_, '_, '_> {
    pub(super) fn check_races(&mut self, has_early_exits: bool, peers: &mut [&mut dyn Engine]) {
        let (kernel, summary) = (self.cx.kernel, self.summary.clone());
        // An offset does not say in which block's shared memory it lies, and a descriptor has none.
        let has_remote = kernel.reaches_other_blocks();
        let is_shared = |&region: &RegionId| kernel[region].space == Space::Shared;
        let is_placed = |inst: Value| {
            kernel[inst].op.access().is_some()
                && !(has_remote && kernel.targets(inst).iter().any(is_shared))
        };
        let placed = coverage(kernel, &summary, is_placed, None);
        let (events, mut rename) =
            (by_inst(&summary.events, |event| event.point.inst), self.cx.second_thread());
        let (obligations, threads) = (self.ledger.obligations(), self.threads(has_early_exits));
        for array in &obligations.arrays {
            let (region, (all, keys, members, known)) = (array.region, Default::default());
            let exits = has_early_exits.then(|| Channel::of(kernel[region].space));
            let mut classes = Classes { region, events: &events, exits, all, keys, members, known };
            for (accesses, mut entries) in array.pairs() {
                entries.retain(|&mut entry| {
                    self.ledger.is_wanted(entry)
                        && !peers.iter_mut().any(|it| it.assist(self.cx, self.ledger, entry, false))
                });
                if entries.is_empty() || !accesses.iter().all(|&inst| placed.covers(inst)) {
                    continue;
                } else if self.cx.should_stop() {
                    return;
                }
                let members = accesses.map(|inst| self.classify(inst, &mut classes, &mut rename));
                for (entry, rule, lemmas) in
                    self.check_accesses(accesses, &members, &entries, &mut classes, &threads, peers)
                {
                    let lemmas = lemmas.iter().map(|lemma| (lemma.rule, &*lemma.coverage));
                    self.ledger.discharge(
                        entry,
                        &lemmas.chain([(rule, &placed)]).collect::<SmallVec<[_; 2]>>(),
                    );
                }
            }
        }
        self.settle(|checker, obligation| {
            let Obligation::Freshness { write, read, region } = obligation else { return None };
            let of = |inst| {
                events.get(&inst).into_iter().flatten().filter(move |event| event.region == region)
            };
            let pairs = of(write).flat_map(|&write| of(read).map(move |&read| [write, read]));
            all_of(pairs.map(|pair| checker.check_freshness(pair, &threads, &mut rename)))
        });
    }

    fn threads(&mut self, has_early_exits: bool) -> Threads {
        let unsynced = self.warp_sync_failure();
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let (same_block, same_cluster) = (inputs.same_block(terms), inputs.same_cluster(terms));
        let (neighbours, same_warp) =
            ([same_cluster, terms.not(same_block)], inputs.same_warp(WARP, terms));
        Threads {
            distinct: inputs.distinct_threads(terms),
            apart: [same_block, terms.and(&neighbours), terms.not(same_cluster)],
            unsynced,
            has_early_exits,
            warps_agree: unsynced == Some(terms.not(same_warp)),
        }
    }

    /// The classes of an instruction's executions.
    fn classify<'e>(
        &mut self,
        inst: Value,
        classes: &mut Classes<'e>,
        rename: &mut Substitution,
    ) -> Rc<[usize]> {
        if let Some(members) = classes.members.get(&inst) {
            return members.clone();
        }
        let (kernel, polling) = (self.cx.kernel, &self.cx.subject.uniformity.polling);
        let op = kernel[inst].op;
        // These rules look at the order of execution, or at the instruction itself.
        let is_ordered = self.cx.subject.options.lockstep.is_some()
            || !kernel.handed_over.is_empty()
            || op.queue().is_some()
            || polling.is_signal(kernel, inst)
            || self.summary.has_copies;
        let ([line, _], mut members) = (self.cx.lines([inst; 2]), Vec::new());
        for &event in classes
            .events
            .get(&inst)
            .into_iter()
            .flatten()
            .filter(|event| event.region == classes.region)
        {
            let Event {
                point: Point { path, facts, order, .. }, cell, offset, bytes, stored, ..
            } = *event;
            let (order, guard, place) =
                (is_ordered.then_some(order), (path, facts), (cell, offset, bytes));
            let key = Key {
                op,
                line: line.clone(),
                order,
                guard,
                place,
                stored,
                epochs: event.epochs.clone(),
            };
            let class = *classes.keys.entry(key).or_insert_with(|| {
                let sides = Side::both(
                    event,
                    classes.exits,
                    &self.summary,
                    rename,
                    &mut self.cx.prover.terms,
                );
                classes.all.push(Class { event, sides, is_shared: false });
                classes.all.len() - 1
            });
            classes.all[class].is_shared |= classes.all[class].event.point.inst != inst;
            members.push(class);
        }
        members.sort_unstable();
        members.dedup();
        classes.members.entry(inst).or_insert(members.into()).clone()
    }

    /// The obligations of two instructions for which every pair of their executions is ruled out.
    fn check_accesses(
        &mut self,
        accesses: [Value; 2],
        [firsts, seconds]: &[Rc<[usize]>; 2],
        entries: &[Entry],
        classes: &mut Classes<'_>,
        threads: &Threads,
        peers: &mut [&mut dyn Engine],
    ) -> SmallVec<[(Entry, Rule, Vec<Lemma>); 3]> {
        let mut states: SmallVec<[_; 3]> =
            entries.iter().map(|&entry| (entry, Some(Rule::Unreachable), Vec::new())).collect();
        let pairs = seconds.iter().flat_map(|&j| firsts.iter().rev().map(move |&i| (i, j)));
        for (i, j) in pairs.filter(|(i, j)| accesses[0] != accesses[1] || i <= j) {
            if self.cx.should_stop() {
                return SmallVec::new();
            }
            let [a, b] = [&classes.all[i], &classes.all[j]];
            let (pair, mut meeting) = (
                Pair { events: [a.event, b.event], sides: [&a.sides[0], &b.sides[1]], accesses },
                None,
            );
            for (entry, rule, lemmas) in &mut states {
                let Obligation::Race { distance, .. } = entry.obligation() else {
                    return SmallVec::new();
                };
                let (key, count) = ((i.min(j), i.max(j), distance), lemmas.len());
                let found = classes.known.get(&key).copied().unwrap_or_else(|| {
                    let mut consult = |checker: &mut Self, formula| {
                        checker.narrow(pair, (distance, formula), threads, peers, lemmas)
                    };
                    self.check_pair(pair, distance, threads, &mut meeting, &mut consult)
                });
                let is_general = lemmas.len() == count && found != Some(Rule::HarmlessRead);
                if (a.is_shared || b.is_shared) && (is_general || found.is_none()) {
                    classes.known.insert(key, found);
                }
                *rule = all_of([*rule, found]);
            }
        }
        states
            .into_iter()
            .filter_map(|(entry, rule, lemmas)| Some((entry, rule?, lemmas)))
            .collect()
    }

    /// That two byte ranges meet, as an equation.
    fn overlap(&mut self, Pair { events, sides: [a, b], .. }: Pair<'_>) -> Term {
        let (terms, bytes) =
            (&mut self.cx.prover.terms, events.map(|event| i128::from(event.bytes)));
        let gap = terms.sub(a.offset, b.offset);
        let (parts, constant) = terms.parts(gap);
        let unit = parts.iter().fold(gcd(constant, 128), |unit, part| gcd(unit, part.1));
        let slack = Range::new(1 - bytes[0], bytes[1] - 1).unscaled(unit);
        let symbol = self.cx.inputs.symbol(
            Role::Counter,
            (slack.high * 256 - slack.low) as u32,
            slack,
            terms,
        );
        let slack = terms.apply(symbol, &[]);
        let gap = terms.combine(&[(gap, 1), (slack, -unit)], 0);
        let both = [terms.zero(gap), terms.all_equal(a.cell.as_slice(), b.cell.as_slice())];
        terms.and(&both)
    }

    /// That both accesses happen, to one byte, and can conflict if nothing orders them. It is
    /// `FALSE` if algebra rules that out.
    fn meeting(
        &mut self,
        pair @ Pair { events, sides: [a, b], .. }: Pair<'_>,
        threads: &Threads,
    ) -> Term {
        let kernel = self.cx.kernel;
        let ops = events.map(|event| kernel[event.point.inst].op);
        let strengths = ops.map(|op| op.access().map(|access| access.strength));
        let (overlap, terms) = (self.overlap(pair), &mut self.cx.prover.terms);
        let deferred = ops.iter().any(|op| op.queue().is_some());
        // A copy runs beside the thread that started it, too.
        let distinct = if deferred && events[0].point.order == events[1].point.order {
            let same = terms.all_equal(&a.counters, &b.counters);
            terms.implies(same, threads.distinct)
        } else if strengths == [Some(Strength::Collective); 2] {
            let together = self.cx.inputs.same_warp(WARP, terms);
            terms.not(together)
        } else if deferred || strengths.contains(&Some(Strength::Asynchronous)) {
            TRUE
        } else {
            threads.distinct
        };
        let is_global = kernel[events[0].region].space == Space::Global;
        let scope = if is_global && self.cx.subject.options.checks.between_blocks {
            TRUE
        } else {
            threads.apart[0]
        };
        let unguarded = terms.and(&[overlap, distinct, scope]);
        if self.cx.refutes(unguarded, Effort::Algebra) {
            return FALSE;
        }
        let meeting = self.cx.prover.terms.and(&[unguarded, a.guard, b.guard]);
        if self.cx.refutes(meeting, Effort::Algebra) { FALSE } else { meeting }
    }

    /// Rules out that two threads at some distance race in two executions. `meeting` is kept for the
    /// other distances, and `consult` narrows a formula by what other engines know.
    fn check_pair(
        &mut self,
        pair @ Pair { events, sides: [a, b], .. }: Pair<'_>,
        distance: Distance,
        threads: &Threads,
        meeting: &mut Option<Term>,
        consult: &mut dyn FnMut(&mut Self, Term) -> Term,
    ) -> Option<Rule> {
        let (kernel, insts) = (self.cx.kernel, events.map(|event| event.point.inst));
        let (ops, apart) = (insts.map(|inst| kernel[inst].op), threads.apart[distance as usize]);
        let copying = ops
            .map(|op| op.access().is_some_and(|access| access.strength == Strength::Asynchronous));
        // Only a simulation knows how long such an access lasts.
        let deferred = ops.iter().any(|op| op.queue().is_some());
        let near = distance == Distance::Block;
        let channel = if near { 0 } else { 2 };
        let is_unbounded = deferred || near && (copying != [false; 2] || threads.has_early_exits);
        if self.cx.subject.uniformity.polling.tolerates(kernel, insts, distance) {
            return Some(Rule::Atomic);
        } else if !is_unbounded && !a.epochs[channel].may_share_a_site(&b.epochs[channel]) {
            return Some(Rule::Epochs);
        } else if apart == FALSE {
            return Some(Rule::Refuted);
        }
        let meeting = *meeting.get_or_insert_with(|| self.meeting(pair, threads));
        let ways = match near {
            _ if meeting == FALSE => Vec::new(),
            _ if deferred => vec![TRUE],
            true if copying != [false; 2] => vec![self.during_copy(events, pair.sides, copying)],
            true => [
                self.in_one_epoch(events, pair.sides, threads.unsynced),
                self.after_exit(pair.sides),
            ]
            .concat(),
            false => a.epochs[2].coincidences(&b.epochs[2], &mut self.cx.prover.terms),
        };
        let rules = ways.into_iter().map(|way| {
            (!self.cx.has_enough(FindingKind::Race, insts)).then_some(())?;
            let formula = self.cx.prover.terms.and(&[meeting, way, apart]);
            let formula = consult(self, formula);
            self.judge(pair, formula)
        });
        all_of(rules).map(|rule| rule.max(Rule::Refuted))
    }

    /// Adds the peers' lemmas to a race's formula, one by one, until it is refuted.
    fn narrow(
        &mut self,
        pair: Pair<'_>,
        (distance, mut formula): (Distance, Term),
        threads: &Threads,
        peers: &mut [&mut dyn Engine],
        lemmas: &mut Vec<Lemma>,
    ) -> Term {
        // A lemma is about the instructions themselves, for which others of their class may stand here.
        let events = [0, 1].map(|side| {
            let event = pair.events[side];
            Event {
                point: Point { inst: pair.accesses[side], ..event.point.clone() },
                ..event.clone()
            }
        });
        let (blocks_agree, warps_agree) = (
            !threads.has_early_exits && self.summary.intervals == Intervals::BySite,
            threads.warps_agree,
        );
        for peer in peers {
            if self.cx.refutes(formula, Effort::Brief) {
                return FALSE;
            }
            let race =
                Race { events: events.each_ref(), distance, formula, blocks_agree, warps_agree };
            if let Some(lemma) = peer.lemma(self.cx, &race).filter(|lemma| lemma.formula != TRUE) {
                formula = self.cx.prover.terms.and(&[formula, lemma.formula]);
                lemmas.push(lemma);
            }
        }
        formula
    }

    /// Refutes a race, or shows that both threads write the same value.
    fn judge(
        &mut self,
        Pair { events, sides: [a, b], accesses }: Pair<'_>,
        formula: Term,
    ) -> Option<Rule> {
        let (kernel, insts) = (self.cx.kernel, events.map(|event| event.point.inst));
        if self.cx.refutes(formula, Effort::Brief) {
            return Some(Rule::Refuted);
        } else if let Some(&ghost) = insts.iter().find(|&&inst| kernel[inst].op.is_ghost_access()) {
            // A claim about an element means nothing while another thread may be writing it.
            return self.refute(Alarm::new(FindingKind::Assertion, ghost, formula));
        }
        let (region, offsets) =
            (Some(events[0].region), vec![(a.offset, a.guard), (b.offset, b.guard)]);
        let alarm = |kind, formula| Alarm {
            insts,
            region,
            offsets: offsets.clone(),
            ..Alarm::new(kind, insts[0], formula)
        };
        if self.is_harmless(accesses, formula) {
            return self
                .refute(alarm(FindingKind::HarmlessRead, formula))
                .or(Some(Rule::HarmlessRead));
        }
        let (terms, polling) = (&mut self.cx.prover.terms, &self.cx.subject.uniformity.polling);
        let comparable = events[0].bytes == events[1].bytes
            && !insts.iter().any(|&inst| polling.is_update(inst));
        let harmful = a.stored.zip(b.stored).filter(|_| comparable).map_or(formula, |(x, y)| {
            let same = [
                terms.equal(a.offset, b.offset),
                terms.compare(Compare::Equal, x, y, events[0].bytes * 8),
            ];
            let same = terms.and(&same);
            let differs = terms.not(same);
            terms.and(&[formula, differs])
        });
        if harmful != formula && self.cx.refutes(harmful, Effort::Moderate) {
            return self
                .refute(alarm(FindingKind::SameValueWrites, formula))
                .or(Some(Rule::SameValue));
        } else if self.cx.refutes(formula, Effort::Moderate) {
            return Some(Rule::Refuted);
        } else if let Answer::Possible(_) = self.cx.solve(harmful, Effort::Moderate) {
            self.cx.raise(alarm(FindingKind::Race, harmful));
            return None;
        }
        self.refute(alarm(FindingKind::Race, formula))
    }

    /// Whether a race is of a read that the write cannot harm.
    fn is_harmless(&mut self, accesses: [Value; 2], formula: Term) -> bool {
        let kernel = self.cx.kernel;
        if !kernel.orders_by_shuffle(accesses) {
            return kernel.discards_either(accesses);
        }
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let together = [inputs.same_block(terms), inputs.same_warp(WARP, terms)];
        let together = terms.and(&together);
        let apart = [formula, terms.not(together)];
        let apart = terms.and(&apart);
        self.cx.refutes(apart, Effort::Moderate)
    }

    /// Rules out that a write comes before a load of its bytes through the read-only cache. If
    /// nothing orders the two they race, which is an obligation of its own.
    fn check_freshness(
        &mut self,
        events @ [write, read]: [&Event; 2],
        threads: &Threads,
        rename: &mut Substitution,
    ) -> Option<Rule> {
        let terms = &mut self.cx.prover.terms;
        let [[a, _], [_, b]] =
            events.map(|event| Side::both(event, None, &self.summary, rename, terms));
        let earlier = write.point.precedes(&a.counters, &read.point, &b.counters, terms);
        // Only barriers that all threads pass keep one thread's place in the code before another's.
        let is_in_step = self.summary.intervals == Intervals::BySite
            && !self.cx.kernel.has_partial_barriers()
            && self.cx.kernel.handed_over.is_empty()
            && threads.unsynced.is_none_or(|_| threads.warps_agree);
        let earlier = if is_in_step { earlier } else { terms.or(&[earlier, threads.distinct]) };
        let accesses = events.map(|event| event.point.inst);
        let parts =
            [self.overlap(Pair { events, sides: [&a, &b], accesses }), a.guard, b.guard, earlier];
        let alarm =
            Alarm::new(FindingKind::StaleRead, read.point.inst, self.cx.prover.terms.and(&parts));
        let (insts, offsets) =
            (events.map(|event| event.point.inst), vec![(a.offset, a.guard), (b.offset, b.guard)]);
        self.refute(Alarm { insts, region: Some(read.region), offsets, ..alarm })
    }
}
