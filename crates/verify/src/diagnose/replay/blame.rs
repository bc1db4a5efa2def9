//! Tells a fault of the kernel from a fault of the [tables](crate::tables) that it was given.

use kernel::interpret::{Fault, Fill, Series, ThreadId};
use kernel::*;
use rustc_hash::FxHashSet;

use super::{Evidence, Incident, Replayer, STEPS, Setting};
use crate::context::Alarm;
use crate::diagnose::tables::{Tables, Use};
use logic::{Model, Term};

/// The distances between starts that are tried: room for anything, and no displacement at all.
const START_STEPS: [i64; 2] = [1 << 16, 0];
/// The lengths of segments that a kernel must cope with, and those that may give each thread work.
const SEGMENTS: ([i64; 2], [i64; 3]) = ([0, 1], [64, 128, 1024]);

/// Tables with which nothing should go wrong.
pub struct WellFormed {
    pub series: Vec<(RegionId, Series)>,
    /// The kernel, with arithmetic in place of the textures that are tables.
    pub kernel: Kernel,
    /// The accesses whose threads are noted.
    pub watched: FxHashSet<Value>,
}

/// Accesses, each with a thread that made it.
pub type Made = FxHashSet<(Value, ThreadId)>;

fn accesses(incident: &Incident) -> Vec<(Value, ThreadId)> {
    let events = match *incident {
        Incident::Collision(collision) if !collision.unfenced => {
            vec![collision.first, collision.second]
        }
        Incident::Fault(Fault::Bounds(event)) => vec![event],
        _ => Vec::new(),
    };
    events.into_iter().map(|event| (event.inst, event.thread)).collect()
}

impl Replayer<'_, '_, '_> {
    /// The tables that place both sides of a race, or that feed the index of one access. There are
    /// none if the user has said what one of them holds.
    fn suspects(&self, tables: &Tables<'_, '_>, insts: &[Value]) -> Vec<(Value, Use)> {
        let mut all = Vec::new();
        for &inst in insts {
            let mut sources = tables.sources(inst);
            sources.retain(|source| insts.len() == 1 || source.1 != Use::Index);
            if sources.is_empty() {
                return Vec::new();
            }
            all.extend(sources);
        }
        let described = |source: &(Value, Use)| {
            self.cx.kernel.targets(source.0).iter().any(|r| self.cx.described.contains(r))
        };
        if all.iter().any(described) { Vec::new() } else { all }
    }

    fn suspects_of(&self, tables: &Tables<'_, '_>, incident: &Incident) -> Vec<(Value, Use)> {
        let insts: Vec<Value> = accesses(incident).into_iter().map(|access| access.0).collect();
        if incident.kind().is_note() { Vec::new() } else { self.suspects(tables, &insts) }
    }

    /// Marks the faults of a solution that go away when its tables are well formed.
    pub(super) fn blame_tables(&mut self, model: &Model, seen: &mut [Evidence]) {
        let tables = Tables::new(self.cx.subject.uniformity);
        for evidence in seen {
            let suspects = self.suspects_of(&tables, &evidence.incident);
            let wanted = accesses(&evidence.incident);
            if !suspects.is_empty() && self.is_cleared(&tables, model, evidence, &wanted) {
                evidence.witness.tables = names(&tables, &suspects);
            }
        }
    }

    /// Shows a race between placed accesses. If the kernel is `proved` with well-formed tables, no
    /// run needs to show that the race goes away.
    pub fn replay_with_bad_tables(&mut self, proved: bool) -> Vec<Evidence> {
        let tables = Tables::new(self.cx.subject.uniformity);
        let placed = |alarm: &&Alarm| {
            alarm.kind == crate::findings::FindingKind::Race
                && !self.suspects(&tables, &alarm.insts).is_empty()
        };
        let Some(alarm) = self.cx.alarms.iter().find(placed).cloned() else { return Vec::new() };
        let Some(model) = self.small_solution(&alarm) else { return Vec::new() };
        let mut seen = self.replay_model(&alarm, &model);
        if proved {
            for evidence in &mut seen {
                evidence.witness.tables =
                    names(&tables, &self.suspects_of(&tables, &evidence.incident));
            }
        } else {
            self.blame_tables(&model, &mut seen);
        }
        seen.retain(|evidence| !evidence.witness.tables.is_empty());
        seen
    }

    /// The alarm for two threads that read the same elements, whose contents then cannot matter.
    pub(super) fn with_shared_starts(&mut self, alarm: &Alarm) -> Option<Alarm> {
        let ([(own, _), (theirs, _)], mut rename) =
            (alarm.offsets[..].try_into().ok()?, self.cx.second_thread());
        let terms = &mut self.cx.prover.terms;
        let (others, mut same): (_, Vec<Term>) = (terms.elements(&[theirs]), vec![alarm.formula]);
        for (element, offset) in terms.elements(&[own]) {
            let twin = terms.substitute(element, &mut rename);
            let twin = others.iter().find(|other| other.0 == twin)?;
            same.push(terms.equal(offset, twin.1));
        }
        let formula = Some(terms.and(&same)).filter(|&formula| formula != alarm.formula)?;
        Some(Alarm { formula, model: None, ..alarm.clone() })
    }

    /// Whether the same launch has no fault with well-formed tables, though it makes some accesses.
    fn is_cleared(
        &mut self,
        tables: &Tables<'_, '_>,
        model: &Model,
        evidence: &Evidence,
        wanted: &[(Value, ThreadId)],
    ) -> bool {
        let kernel = self.cx.kernel;
        let launch =
            format!("{:?}", (evidence.witness.block, evidence.witness.grid, &evidence.arguments));
        let covers = |made: &Made| wanted.iter().all(|access| made.contains(access));
        if self.clean_runs.get(&launch).is_some_and(covers) {
            return true;
        }
        let (mut sources, mut watched, written) =
            (Vec::new(), FxHashSet::default(), kernel.written());
        for inst in kernel.values().filter(|&inst| kernel[inst].op.access().is_some()) {
            let targets = kernel.targets(inst);
            let sized = targets.iter().any(|&region| kernel[region].bytes.is_some());
            if sized || targets.iter().any(|region| written[region.index()]) {
                let own = tables.sources(inst);
                watched.extend((!own.is_empty()).then_some(inst));
                sources.extend(own.into_iter().filter(|source| sized || source.1 != Use::Index));
            }
        }
        sources.retain(|source| {
            kernel.targets(source.0).iter().all(|r| !self.cx.described.contains(r))
        });
        sources.sort_unstable_by_key(|&(load, used)| (std::cmp::Reverse(used), load));
        let has = |wanted: Use| sources.iter().any(|source| source.1 == wanted);
        let starts = &START_STEPS[..if has(Use::Start) { 2 } else { 1 }];
        for (&start, fill) in
            starts.iter().flat_map(|step| [(step, Fill::Zeros), (step, Fill::Indices)])
        {
            let run = |segment: i64| {
                let tables = well_formed(kernel, tables, &sources, [0, start, segment], &watched);
                let setting = Setting { tables: Some(&tables), ..Setting::new(fill, 4 * STEPS[1]) };
                let outcome = self.run_model(model, setting);
                let clean = outcome.evidence.iter().all(|seen| seen.incident.kind().is_note());
                // What the time limit keeps from being cleared is not called a violation.
                let late = clean && self.cx.prover.exhaustion().is_some();
                (clean && outcome.finished || late)
                    .then(|| if late { wanted.iter().copied().collect() } else { outcome.made })
            };
            let needed = &SEGMENTS.0[..if has(Use::Ascending) { 2 } else { 1 }];
            let Some(runs) = needed.iter().map(|&step| run(step)).collect::<Option<Vec<Made>>>()
            else {
                continue;
            };
            let more = SEGMENTS.1.iter().filter(|_| has(Use::Ascending));
            if let Some(made) =
                runs.into_iter().chain(more.filter_map(|&step| run(step))).find(covers)
            {
                self.clean_runs.entry(launch).or_default().extend(made);
                return true;
            }
        }
        false
    }
}

fn names(tables: &Tables<'_, '_>, suspects: &[(Value, Use)]) -> Vec<String> {
    let mut names: Vec<String> = suspects.iter().map(|suspect| tables.name(suspect.0)).collect();
    names.sort();
    names.dedup();
    names
}

/// Tables that rise by the step for their [`Use`].
fn well_formed(
    kernel: &Kernel,
    tables: &Tables<'_, '_>,
    sources: &[(Value, Use)],
    steps: [i64; 3],
    watched: &FxHashSet<Value>,
) -> WellFormed {
    let (mut series, mut changed) = (Vec::new(), kernel.clone());
    for &(load, used) in sources {
        let (step, Inst { op, width, ref args, place }) =
            (steps[used as usize], changed[load].clone());
        // Two sorted arrays interleave, and have equal keys at different indices.
        let shifted = |(region, series): (RegionId, Series)| {
            let shift = if used == Use::Ascending && step == 1 { region.0.into() } else { 0 };
            (region, Series { first: shift, ..series })
        };
        series.extend(tables.series(load, step).map(shifted));
        if let (Op::Pure(_), Some(&coordinate)) = (op, args.last())
            && kernel[coordinate].width == width
        {
            let args = [coordinate, Value(changed.insts.len() as u32)][..].into();
            let by = Inst { op: Op::Const(step as u64), args: Arguments::new(), width, place };
            changed.insert(BlockId(0), 0, by);
            changed.insts[load.index()] = Inst { op: Op::Binary(Binary::Mul), args, width, place };
        }
    }
    WellFormed { series, kernel: changed, watched: watched.clone() }
}
