//! Looks for inputs with which an alarm really happens.

mod blame;
mod evidence;
mod run;
mod sanitizer;
mod unwritten;
mod watcher;

pub use blame::Made;
pub use evidence::{Evidence, Incident};
use kernel::interpret::Fill;
use kernel::*;
use run::Setting;
pub use sanitizer::Breach;

use crate::context::{Alarm, Context};
use crate::findings::FindingKind;
use logic::{Answer, Effort, Model, Range, Role, Term};

/// Instructions for one block in the first search, and in a replay.
const STEPS: [u64; 2] = [60_000, 6_000_000];
/// A last replay takes this share of a kernel's steps, in instructions, up to a limit: a fault that
/// follows a long loop needs them.
const LONG_STEPS: (u64, u64) = (20, 120_000_000);

/// A launch whose tables are known is run whole if it has at most so many blocks, which share so many
/// instructions.
const WHOLE_RUN: (i128, u64) = (1 << 14, 40_000_000);

/// A formula of more terms than this may take the solver long.
const LARGE_FORMULA: usize = 200;

/// No more alarms are replayed once this many have shown nothing.
const MOST_FAILURES: usize = 6;

/// At most this many of the faults that a proof left out are looked for.
const MOST_LEADS: usize = 6;

/// The limits on inputs, and on blocks and iterations, within which a solution is sought in turn.
const SMALL: [(i128, i128); 3] = [(64, 4), (2048, 64), (1 << 20, 4096)];

fn steers_by_memory(kernel: &Kernel, steering: &[bool], value: Value) -> bool {
    steering[value.index()] && matches!(kernel[value].op, Op::Load(_) | Op::Atomic(..))
}

/// The instructions whose fault ends an alarm's replay.
fn wanted(alarm: &Alarm) -> [Value; 2] {
    let pair = matches!(
        alarm.kind,
        FindingKind::Race | FindingKind::MissingProxyFence | FindingKind::StaleRead
    );
    if pair { alarm.insts } else { [alarm.insts[0], Value(u32::MAX)] }
}

/// The condition that an alarm is about, if it is one of those that a run must watch for.
fn condition(kernel: &Kernel, alarm: &Alarm) -> Option<(Safety, Value)> {
    let check = match alarm.kind {
        FindingKind::Misaligned => Safety::Alignment,
        FindingKind::DivisionByZero => Safety::Division,
        FindingKind::IndexOverflow => Safety::Overflow,
        FindingKind::OutOfBounds if kernel.member(alarm.insts[0]).is_some() => Safety::Member,
        _ => return None,
    };
    Some((check, alarm.insts[0]))
}

/// Runs the interpreter on solutions of one proof's formulas.
pub struct Replayer<'c, 's, 'k> {
    cx: &'c mut Context<'s, 'k>,
    /// For each launch, the accesses that runs with well-formed tables have made with no fault.
    clean_runs: rustc_hash::FxHashMap<String, Made>,
}

impl<'c, 's, 'k> Replayer<'c, 's, 'k> {
    pub fn new(cx: &'c mut Context<'s, 'k>) -> Self {
        Replayer { cx, clean_runs: Default::default() }
    }

    /// Replays each alarm that no evidence shows yet, until a few have failed.
    pub fn replay_all(&mut self, evidence: &mut Vec<Evidence>) {
        self.replay_each(self.cx.faults().cloned().collect(), evidence);
    }

    /// The same for the alarms that need no solver.
    pub fn replay_witnessed(&mut self, evidence: &mut Vec<Evidence>) {
        let witnessed = self.cx.faults().filter(|alarm| alarm.is_witnessed);
        self.replay_each(witnessed.cloned().collect(), evidence);
    }

    fn replay_each(&mut self, alarms: Vec<Alarm>, evidence: &mut Vec<Evidence>) {
        let mut failures = 0;
        for alarm in alarms {
            if failures < MOST_FAILURES && !self.is_shown(&alarm, evidence) {
                evidence.extend(self.replay(&alarm));
                failures += usize::from(!self.is_shown(&alarm, evidence));
            }
        }
    }

    /// Runs the first few of the faults that a proof left out, until one shows.
    pub fn follow_leads(&mut self) -> Option<Evidence> {
        let mut leads = std::mem::take(&mut self.cx.hints.leads);
        let mut seen = rustc_hash::FxHashSet::default();
        leads.retain(|lead| {
            let is_whole = lead.kind == FindingKind::UnwrittenRead;
            seen.insert((lead.kind, lead.region, (!is_whole).then(|| self.cx.lines(lead.insts))))
        });
        leads.iter().take(MOST_LEADS).find_map(|lead| {
            if lead.kind == FindingKind::UnwrittenRead {
                return self.replay_unwritten(lead);
            }
            let (model, condition) = (self.brief_solution(lead)?, condition(self.cx.kernel, lead));
            let run = self
                .run_model(&model, Setting { condition, ..Setting::new(Fill::Indices, STEPS[1]) });
            run.evidence.into_iter().find(|seen| matches!(seen.incident, Incident::Breach(_)))
        })
    }

    /// A solution that costs little to find, and a small one if there is any.
    fn brief_solution(&mut self, alarm: &Alarm) -> Option<Model> {
        let small = self.small(alarm.formula, SMALL[1].0, SMALL[0].1);
        [small, alarm.formula].into_iter().find_map(|formula| {
            match self.cx.prover.solve(formula, Effort::Moderate) {
                Answer::Possible(model) => Some(model),
                _ => None,
            }
        })
    }

    fn is_shown(&self, alarm: &Alarm, evidence: &[Evidence]) -> bool {
        evidence.iter().any(|Evidence { incident, .. }| {
            let array = alarm.region.is_none()
                || incident.region().is_none_or(|region| Some(region) == alarm.region);
            incident.kind() == alarm.kind
                && self.cx.lines(incident.insts()) == self.cx.lines(alarm.insts)
                && array
        })
    }

    /// A short run of two blocks, where the launch and all that steers it are already fixed.
    pub fn quick_search(&mut self) -> Vec<Evidence> {
        let (steering, terms) = (self.cx.kernel.steering(), &mut self.cx.prover.terms);
        let read = |argument: &&crate::inputs::Argument| {
            let names = |&leaf: &Value| matches!(self.cx.kernel[leaf].op, Op::Parameter(index, _) if index == argument.field.parameter);
            self.cx.kernel[BlockId(0)].insts.iter().filter(|leaf| steering[leaf.index()]).any(names)
        };
        let integers = self
            .cx
            .inputs
            .arguments
            .iter()
            .filter(read)
            .filter(|argument| matches!(argument.field.ty.kind, Kind::Signed | Kind::Unsigned));
        let fixed = integers
            .map(|argument| argument.term)
            .chain(self.cx.inputs.block)
            .map(|term| Some((term, terms.range(term).single()?)));
        let Some(mut model) = fixed.collect::<Option<Model>>() else { return Vec::new() };
        for (axis, &size) in self.cx.inputs.grid.iter().enumerate() {
            let blocks = terms.range(size).nearest(if axis == 0 { 2 } else { 1 });
            model.extend([
                (size, blocks),
                (self.cx.inputs.other[3 + axis], (axis == 0 && blocks > 1).into()),
            ]);
        }
        let loads_steer =
            self.cx.kernel.values().any(|value| steers_by_memory(self.cx.kernel, &steering, value));
        // Only some blocks read the elements that are at fault, and the solver does not know which.
        let is_known = |region: &Region| {
            matches!(region.origin, Origin::Argument(..))
                && region.bytes.is_some()
                && region.initial.is_some()
        };
        let blocks =
            self.cx.inputs.grid.iter().map(|&size| terms.range(size).high).product::<i128>();
        let is_whole = blocks <= WHOLE_RUN.0 && self.cx.kernel.regions.iter().any(is_known);
        if loads_steer && !is_whole
            || !self.cx.inputs.quantified.is_empty()
            || terms.evaluate(self.cx.inputs.assumed, &mut model) != Some(1)
        {
            return Vec::new();
        }
        let steps = if is_whole { STEPS[1].min(WHOLE_RUN.1 / blocks as u64) } else { STEPS[0] };
        self.run_model(&model, Setting { is_whole, ..Setting::new(Fill::Indices, steps) }).evidence
    }

    /// Runs a small launch for a race whose formula is too large to be solved quickly, as after a scan.
    pub fn search_blindly(&mut self) -> Vec<Evidence> {
        let terms = &self.cx.prover.terms;
        let is_hard = |alarm: &&Alarm| {
            alarm.kind == FindingKind::Race
                && terms.subterms(&[alarm.formula]).len() > LARGE_FORMULA
        };
        let hard =
            self.cx.alarms.iter().find(is_hard).filter(|_| self.cx.inputs.quantified.is_empty());
        let Some(alarm) = hard.cloned() else { return Vec::new() };
        let any = Alarm { formula: self.cx.inputs.assumed, model: None, ..alarm };
        let Some(model) = self.small_solution(&any) else { return Vec::new() };
        let setting =
            Setting { wanted: Some(wanted(&any)), ..Setting::new(Fill::Indices, STEPS[1] / 10) };
        let seen = self.run_model(&model, setting).evidence;
        let mut seen = self.judged(&model, seen);
        seen.retain(|evidence| evidence.witness.tables.is_empty());
        seen
    }

    /// Looks for a small solution of an alarm, and runs it.
    pub fn replay(&mut self, alarm: &Alarm) -> Vec<Evidence> {
        let Some(model) = self.small_solution(alarm) else { return Vec::new() };
        let seen = self.replay_model(alarm, &model);
        let mut seen = self.judged(&model, seen);
        if !self.is_shown(alarm, &seen) {
            let more = self.replay_alone(alarm, &model);
            seen.extend(self.judged(&model, more));
        }
        // The few elements that a solution has may be out of order with those around them.
        if seen.is_empty()
            && !self.cx.inputs.sorted.is_empty()
            && self.cx.inputs.quantified.is_empty()
            && let Some(model) = self.whole_solution(alarm)
        {
            let more = self.replay_model(alarm, &model);
            seen = self.judged(&model, more);
        }
        if seen.iter().any(|evidence| !evidence.witness.tables.is_empty())
            && let Some(narrower) = self.with_shared_starts(alarm)
            && let Some(model) = self.small_solution(&narrower)
        {
            let more = self.replay_model(&narrower, &model);
            seen.extend(self.judged(&model, more).into_iter().filter(Evidence::is_violation));
        }
        seen
    }

    /// Runs only the thread that is at fault, if no other has a say in its course. That reaches the
    /// last iteration of a loop which a whole block would take too long for.
    fn replay_alone(&self, alarm: &Alarm, model: &Model) -> Vec<Evidence> {
        let (kernel, condition) = (self.cx.kernel, condition(self.cx.kernel, alarm));
        let (steering, written) = (kernel.steering(), kernel.written());
        let is_shared =
            |region: &RegionId| written[region.index()] && kernel[*region].space != Space::Private;
        let is_from_others = |value: Value| {
            let Effects { reads, party, .. } = kernel[value].op.effects();
            party.is_some() || reads && kernel.targets(value).iter().any(is_shared)
        };
        let mut steers = kernel.values().filter(|value| steering[value.index()]);
        if alarm.kind != FindingKind::OutOfBounds && condition.is_none()
            || kernel.protocol().is_some()
            || steers.any(is_from_others)
        {
            return Vec::new();
        }
        let setting =
            Setting { is_alone: true, condition, ..Setting::new(Fill::Indices, 4 * STEPS[1]) };
        let mut seen = self.run_model(model, setting).evidence;
        seen.retain(|evidence| evidence.incident.kind() == alarm.kind);
        seen
    }

    fn judged(&mut self, model: &Model, mut seen: Vec<Evidence>) -> Vec<Evidence> {
        if !self.cx.subject.options.strict && !seen.is_empty() {
            self.blame_tables(model, &mut seen);
        }
        seen
    }

    /// Runs a solution in a few ways until the alarm's fault shows.
    fn replay_model(&self, alarm: &Alarm, model: &Model) -> Vec<Evidence> {
        let mut seen: Vec<Evidence> = Vec::new();
        let (wanted, steering) = (wanted(alarm), self.cx.kernel.steering());
        let contents_steer = self.cx.kernel.values().any(|value| {
            steers_by_memory(self.cx.kernel, &steering, value)
                || steering[value.index()] && matches!(self.cx.kernel[value].op, Op::Pure(_))
        });
        for (fill, swapped) in [
            (Fill::Indices, false),
            (Fill::Random(1), true),
            (Fill::Zeros, false),
            (Fill::Random(2), false),
            (Fill::Indices, true),
        ]
        .into_iter()
        .take(if self.cx.subject.uniformity.polling.any() { 5 } else { 4 })
        {
            if self.cx.prover.exhaustion().is_some() {
                break;
            }
            let condition = condition(self.cx.kernel, alarm);
            let setting = Setting {
                swapped,
                wanted: Some(wanted),
                condition,
                ..Setting::new(fill, STEPS[1])
            };
            let run = self.run_model(model, setting);
            seen.extend(run.evidence);
            let lines = self.cx.lines(alarm.insts);
            // Other contents cannot shorten a run that they do not steer.
            let too_long = run.stuck
                && !contents_steer
                && seen.iter().all(|evidence| self.cx.lines(evidence.incident.insts()) != lines);
            let shows = |evidence: &Evidence| {
                evidence.incident.kind() == alarm.kind
                    && (self.cx.lines(evidence.incident.insts()) == lines || alarm.region.is_none())
            };
            if seen.iter().any(shows) || alarm.kind == FindingKind::Unsupported || too_long {
                break;
            }
        }
        seen
    }

    /// Runs an alarm's solution once, for many steps.
    pub fn replay_at_length(&mut self, alarm: &Alarm) -> Vec<Evidence> {
        let steps = (self.cx.subject.options.steps() / LONG_STEPS.0).min(LONG_STEPS.1);
        match self.small_solution(alarm).filter(|_| steps > STEPS[1]) {
            Some(model) => {
                let setting = Setting::new(Fill::Random(1), steps);
                let run =
                    self.run_model(&model, Setting { wanted: Some(wanted(alarm)), ..setting });
                self.judged(&model, run.evidence)
            }
            None => Vec::new(),
        }
    }

    fn whole_solution(&mut self, alarm: &Alarm) -> Option<Model> {
        SMALL.into_iter().find_map(|(size, count)| {
            let formula = self.small(alarm.formula, size, count);
            self.cx.quantifiers().with_whole_arrays(formula)
        })
    }

    fn small_solution(&mut self, alarm: &Alarm) -> Option<Model> {
        if alarm.is_witnessed {
            return alarm.model.clone();
        } else if !self.cx.inputs.quantified.is_empty() {
            return self.whole_solution(alarm);
        }
        let small = SMALL.into_iter().find_map(|(size, count)| {
            let formula = self.small(alarm.formula, size, count);
            if let Answer::Possible(model) = self.cx.prover.solve(formula, Effort::Moderate) {
                Some(model)
            } else {
                None
            }
        });
        small.or(alarm.model.clone())
    }

    /// Whether an alarm stands for small inputs.
    pub fn has_small_solution(&mut self, alarm: &Alarm) -> bool {
        let formula = self.small(alarm.formula, 128, 64);
        matches!(self.cx.prover.solve(formula, Effort::Moderate), Answer::Possible(_))
    }

    /// The formula, with inputs of at most `size`, and blocks and iterations of at most `count`.
    fn small(&mut self, formula: Term, size: i128, count: i128) -> Term {
        let (inputs, terms) = (&self.cx.inputs, &mut self.cx.prover.terms);
        let mut parts = vec![formula];
        for term in terms.subterms(&[formula]) {
            let counts = inputs.grid.contains(&term)
                || inputs.thread[3..].contains(&term)
                || inputs.other[3..].contains(&term);
            let limit = match terms.role(term) {
                Some(Role::Counter) => count,
                Some(Role::Input | Role::Coordinate) if counts => count,
                Some(Role::Input) => size,
                Some(role)
                    if let Some((region, _)) = role.contents()
                        && !matches!(self.cx.kernel[region].element().kind, Kind::Float) =>
                {
                    size
                }
                _ => continue,
            };
            let range = terms.range(term);
            let least = if size == 64 { 0 } else { -limit };
            parts.push(terms.inside(term, Range::new(range.nearest(least), range.nearest(limit))));
        }
        if size == 64
            && terms.constant(inputs.block[0]).is_none()
            && terms.range(inputs.block[0]).nearest(32) == 32
        {
            let ragged = terms.mod_by(
                inputs.block[0],
                if terms.constant(inputs.block[1]).is_some() { 32 } else { 2 },
            );
            parts.push(terms.zero(ragged));
        }
        terms.and(&parts)
    }
}
