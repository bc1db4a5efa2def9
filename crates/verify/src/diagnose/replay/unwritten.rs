//! Shows that a kernel depends on unwritten memory, by two runs that differ only in what that holds.

use kernel::interpret::{Event, Fill, ThreadId, UnwrittenRead};
use kernel::*;
use logic::Model;
use rustc_hash::FxHashMap;

use super::run::{Run, Setting};
use super::sanitizer::Breach;
use super::{Evidence, Incident, Replayer};
use crate::context::Alarm;

/// The bytes that unwritten memory is filled with. As floats they are huge, hugely negative and not a
/// number, so that one of them gets through a sum, a maximum, a minimum or a product with zero.
const GARBAGE: [u8; 3] = [0x7e, 0xfe, 0xff];
/// The instructions for one block, until something unwritten is read and from then on.
const STEPS: [u64; 2] = [2_000_000, 40_000_000];
/// A thread's own array is seldom read for nothing, and as an accumulator it shows only at the end.
const PRIVATE_STEPS: u64 = 240_000_000;
/// So many reads are tried one by one, to find the one that matters.
const MOST_SUSPECTS: usize = 4;

/// A digest of where each thread's instructions went, and of what they wrote to global memory.
#[derive(Default)]
pub struct Behaviour {
    /// For each, when it first ran, how often, and a hash.
    digests: FxHashMap<(ThreadId, Value), (usize, u64, u64)>,
}

/// Whether a byte of a type is part of some member, and not padding.
fn is_data(ty: &Type, byte: u64) -> bool {
    match &ty.kind {
        Kind::Struct(members) if !members.is_empty() => members.iter().any(|member| {
            let within = byte.checked_sub(member.offset).filter(|&within| within < member.ty.bytes);
            within.is_some_and(|within| is_data(&member.ty, within))
        }),
        Kind::Struct(_) => false,
        Kind::Array(element, _) => is_data(element, byte % element.bytes.max(1)),
        _ => true,
    }
}

impl Behaviour {
    pub fn event(&mut self, kernel: &Kernel, event: Event) {
        let (region, mut bits) = (&kernel[event.region], event.bits.to_le_bytes());
        let is_output = region.space == Space::Global && kernel[event.inst].op.writes();
        let element = region.element();
        for (at, byte) in (0..).zip(&mut bits) {
            let place = event.offset.wrapping_add(at).rem_euclid(element.bytes.max(1) as i64);
            if !is_output || at >= event.bytes.into() || !is_data(element, place as u64) {
                *byte = 0;
            }
        }
        let order = self.digests.len();
        let (_, count, hash) =
            self.digests.entry((event.thread, event.inst)).or_insert((order, 0, 0));
        let all = (*hash, event.region, event.offset, bits);
        (*count, *hash) =
            (*count + 1, std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, all));
    }

    /// The first access that goes elsewhere in another run or writes another output. Of one that is
    /// made more or less often, `counts` says whether that matters.
    fn difference(
        &self,
        other: &Behaviour,
        counts: impl Fn(Value) -> bool + Copy,
    ) -> Option<(ThreadId, Value)> {
        let differs =
            |key: &(ThreadId, Value), (_, count, hash): (usize, u64, u64), theirs: &Behaviour| {
                match theirs.digests.get(key) {
                    Some(known) if known.1 == count => known.2 != hash,
                    _ => counts(key.1),
                }
            };
        let sides = [(self, other), (other, self)].into_iter();
        let all = sides.flat_map(|(ours, theirs)| {
            ours.digests.iter().filter(move |(key, digest)| differs(key, **digest, theirs))
        });
        all.min_by_key(|(key, digest)| (digest.0, key.1)).map(|(key, _)| *key)
    }
}

/// The reads that may count against a kernel. What the host puts in memory, and the modes that it
/// uses, may keep others from ever finding anything unwritten.
fn accountable_reads(kernel: &Kernel, flow: &Flow, region: Option<RegionId>) -> Vec<Value> {
    let is_data = |value: Value| match kernel[value].op {
        Op::Arbitrary(..) => true,
        _ if kernel.function_kind(value) == Some(FunctionKind::Texture) => true,
        op => {
            let is_input = |region: &RegionId| {
                !matches!(kernel[*region].space, Space::Shared | Space::Private)
                    && (kernel[*region].initial.is_none() || op.writes())
            };
            op.effects().reads && kernel.targets(value).iter().any(is_input)
        }
    };
    let data = Influence::new(kernel, is_data, |_| true);
    let is_index = |value: Value| {
        matches!(
            kernel[value].op,
            Op::Phi | Op::Special(Special::Thread(_) | Special::Block(_) | Special::Lane)
        )
    };
    let indices = Influence::new(kernel, is_index, |_| true);
    let is_doubtful = |test: Value| data.feeds(test) || !indices.feeds(test);
    let doubts = |block: BlockId| kernel.branch_condition(block).is_some_and(is_doubtful);
    let Some(region) = region else {
        let homes = kernel.homes();
        let is_doubtful_choice = |value: Value| match kernel[value].op {
            Op::Select => is_doubtful(kernel[value].args[0]),
            Op::Phi => {
                let home = homes[value.index()];
                match flow.loop_of(home).filter(|&id| flow[id].header == home) {
                    Some(id) => flow[id].blocks().any(|block| {
                        doubts(block)
                            && kernel[block]
                                .exit
                                .successors()
                                .iter()
                                .any(|&to| !flow[id].contains(to))
                    }),
                    None => (flow.dominators.parent(home).unwrap_or(home).0..home.0)
                        .map(BlockId)
                        .any(doubts),
                }
            }
            _ => false,
        };
        // Arithmetic on an unset variable is a fault whatever follows, so only choices are followed.
        let users = kernel.users();
        let is_accountable = |&variable: &Value| {
            let (mut pending, mut seen) = (vec![variable], rustc_hash::FxHashSet::default());
            while let Some(value) = pending.pop() {
                for &user in users[value.index()].iter().filter(|&&user| seen.insert(user)) {
                    if is_doubtful_choice(user) {
                        return false;
                    }
                    pending.extend(matches!(kernel[user].op, Op::Phi | Op::Select).then_some(user));
                }
            }
            true
        };
        return kernel
            .values()
            .filter(|&value| kernel.is_unset_variable(value))
            .filter(is_accountable)
            .collect();
    };
    let branches: Vec<Value> =
        kernel.block_ids().filter_map(|block| kernel.branch_condition(block)).collect();
    let modes =
        Influence::new(kernel, |test| !indices.feeds(test) && branches.contains(&test), |_| true);
    let accesses = || {
        kernel.values().filter(|&inst| {
            kernel[inst].op.access().is_some() && kernel.targets(inst).contains(&region)
        })
    };
    // An update, as in `if (x > most[i]) most[i] = x`, is never the first access to its element.
    let homes = kernel.homes();
    let position =
        |inst: Value| kernel[homes[inst.index()]].insts.iter().position(|&at| at == inst);
    let precedes = |read: Value, write: Value| match [read, write].map(|inst| homes[inst.index()]) {
        [a, b] if a == b => position(read) < position(write),
        [a, b] => flow.dominators.dominates(a, b),
    };
    let updates = |write: Value| {
        let mut loads = accesses().filter(|&read| matches!(kernel[read].op, Op::Load(_)));
        loads.any(|read| kernel[read].args[0] == kernel[write].args[0] && precedes(read, write))
    };
    let is_uncertain = |write: Value| {
        kernel[write].op.writes()
            && !updates(write)
            && !kernel[write].op.effects().reads
            && (data.steers(kernel, write) || modes.guards(write))
    };
    let is_read =
        |&inst: &Value| matches!(kernel[inst].op, Op::Load(_)) && !data.feeds(kernel[inst].args[0]);
    if accesses().any(is_uncertain) {
        Vec::new()
    } else {
        accesses().filter(is_read).filter(|&read| !data.guards(read)).collect()
    }
}

impl Replayer<'_, '_, '_> {
    /// Looks for a use of an array's unwritten bytes, or of unset variables.
    pub(super) fn replay_unwritten(&mut self, lead: &Alarm) -> Option<Evidence> {
        let reads =
            accountable_reads(self.cx.kernel, &self.cx.subject.uniformity.flow, lead.region);
        (!reads.is_empty()).then_some(())?;
        let model = self.brief_solution(lead).or_else(|| {
            // A run shows which thread reads, so the inputs are all that must be found.
            let terms = &mut self.cx.prover.terms;
            let mut about_inputs = terms.conjuncts(lead.formula);
            about_inputs.retain(|&part| terms.ends_by(part, self.cx.inputs.horizon));
            let formula = terms.and(&about_inputs);
            self.brief_solution(&Alarm { formula, ..lead.clone() })
        })?;
        let all = |byte: u8| reads.iter().map(|&read| (read, byte)).collect();
        (!self.run_with(&model, all(GARBAGE[0]), STEPS[0]).unwritten.is_empty()).then_some(())?;
        let is_private = lead.region.is_some_and(|at| self.cx.kernel[at].space == Space::Private);
        let steps = if is_private { PRIVATE_STEPS } else { STEPS[1] };
        let first = self.run_with(&model, all(GARBAGE[0]), steps);
        let differs = |bytes| {
            let run = self.run_with(&model, bytes, steps);
            run.witness.as_ref()?;
            // Runs that were cut short need not have come equally far.
            let (kernel, are_whole) = (self.cx.kernel, first.finished && run.finished);
            let counts =
                |inst| are_whole && kernel.is_global_access(inst) && kernel[inst].op.writes();
            first.behaviour.difference(&run.behaviour, counts)
        };
        let (byte, user) =
            GARBAGE[1..].iter().find_map(|&byte| Some((byte, differs(all(byte))?)))?;
        let alone = |read: &UnwrittenRead| {
            let mut bytes: FxHashMap<Value, u8> = all(GARBAGE[0]);
            bytes.insert(read.inst, byte);
            Some((*read, differs(bytes)?))
        };
        let suspects =
            first.unwritten.iter().take(MOST_SUSPECTS).filter(|_| first.unwritten.len() > 1);
        let (read, user) =
            suspects.filter_map(alone).next().unwrap_or((*first.unwritten.first()?, user));
        let UnwrittenRead { thread, inst, at } = read;
        let breach =
            Breach { check: Safety::Initialisation, thread, inst, at, user: Some(user), exact: 0 };
        let witness = first.witness?;
        Some(Evidence {
            incident: Incident::Breach(breach),
            arguments: witness.inputs.clone(),
            witness,
            chain: None,
        })
    }

    fn run_with(&self, model: &Model, bytes: FxHashMap<Value, u8>, steps: u64) -> Run {
        self.run_model(
            model,
            Setting { garbage: Some(&bytes), ..Setting::new(Fill::Random(1), steps) },
        )
    }
}
