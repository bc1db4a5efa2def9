//! Checks that the machine code does what the test says: every access and fence is there, of the
//! right kind and scope, and on every path they come in an order that the test's code allows.

use memory_model::{Action, Mechanism, Order, Proxy, Queue, Restriction, Scope, Set};
use rustc_hash::FxHashSet;

use super::instructions::on_card;
use super::kernel::tag;
use super::plan::Plan;
use super::sass::Machine;
use crate::instruction::{Barrier, ClusterStep, Form, Instruction, Op};
use crate::{Space, Test};

/// The opcode that `harness.cu` puts at the start of each round.
const ROUND_MARK: &str = "PMTRIG";
/// That of a test's `wgmma`, which multiplies integers.
const PRODUCT: &str = "IGMMA";

/// For each thread, the machine instructions of its accesses and fences; or what was changed.
pub(super) fn verify(
    test: &Test,
    plan: &Plan,
    code: &[Machine],
) -> Result<Vec<Vec<String>>, String> {
    let code = &retagged(test, code);
    let check = |thread| Thread { test, plan, thread, code }.verify();
    (0..test.threads.len()).map(check).collect()
}

/// Mends the tags that ptxas's line numbers get wrong.
fn retagged(test: &Test, code: &[Machine]) -> Vec<Machine> {
    let tagged = test.threads.iter().enumerate().flat_map(|(number, thread)| {
        thread
            .code
            .iter()
            .enumerate()
            .map(move |(at, it)| (tag(number, 0), tag(number, at), opcodes(it)))
    });
    let (mut mended, mut earliest) = (code.to_vec(), None);
    for (machine, next) in mended.iter_mut().zip(code.iter().skip(1)) {
        let opcode = machine.words[0].as_str();
        if opcode == PRODUCT || opcode == "WARPGROUP" && machine.words[1] == "DEPBAR" {
            // Products and their waits often take a neighbour's line. Each is the first of its kind
            // from the warpgroup's last instruction on; the harness's own wait follows them all.
            let found = tagged.clone().find(|&(start, at, opcodes)| {
                opcodes == [opcode]
                    && earliest.is_some_and(|earliest| (start..=at).contains(&earliest))
            });
            machine.tag = found.map(|(_, at, _)| at);
            earliest = machine.tag.map(|at| at + 1).or(earliest);
        } else if opcode.starts_with("WARP") {
            earliest = machine.tag.or(earliest);
        } else if opcode == "MEMBAR" && next.words[0] == "MEMBAR" && next.tag == machine.tag {
            // A wide fence may start with one for the block.
            machine.tag = None;
        }
    }
    mended
}

struct Thread<'a> {
    test: &'a Test,
    plan: &'a Plan,
    thread: usize,
    code: &'a [Machine],
}

/// The opcodes that can carry out an instruction; none if it needs no memory operation.
fn opcodes(instruction: &Instruction) -> &'static [&'static str] {
    let (op, proxy) = (&instruction.op, instruction.op.access().map(|access| access.proxy));
    match op {
        _ if instruction.continues && instruction.form != Form::Plain => &[],
        _ if instruction.form == Form::Exit => &[],
        _ if instruction.form == Form::CopyArrival => &["ARRIVES"],
        _ if instruction.form == Form::RemoteStore => &["STAS", "REDAS"],
        _ if op.mechanism() == Some(Mechanism::Group(Queue::Copy)) => &["LDGSTS"],
        _ if op.mechanism() == Some(Mechanism::Group(Queue::Matrix)) => &[PRODUCT],
        _ if op.mechanism().is_some() => &["UBLKCP", "UBLKRED"],
        _ if op.access().is_some_and(|access| access.is_mbarrier) => &["SYNCS"],
        _ if proxy == Some(Proxy::Surface) => &["SULD", "SUST", "SURED"],
        _ if proxy == Some(Proxy::Texture) => &["TLD", "LDG"],
        _ if proxy == Some(Proxy::Constant) => &["LDC"],
        Op::Order(Action::AsyncFence(_) | Action::RestrictedFence(Restriction::ProxyRelease)) => {
            &["FENCE"]
        }
        Op::Order(Action::RestrictedFence(Restriction::Release)) => &["MEMBAR"],
        Op::Order(Action::Commit(Queue::Copy)) => &["LDGDEPBAR"],
        Op::Order(Action::Commit(Queue::Bulk)) => &["UTMACMDFLUSH"],
        Op::Order(Action::Wait { queue: Queue::Matrix, .. }) => &["WARPGROUP"],
        Op::Order(Action::Wait { .. }) => &["DEPBAR"],
        Op::Barrier(Barrier { cluster: Some(ClusterStep::Wait), .. }) => &["UCGABAR_WAIT"],
        Op::Barrier(Barrier { cluster: Some(_), .. }) => &["UCGABAR_ARV"],
        Op::Load { .. } => &["LDG", "LDS", "LD"],
        Op::Store { .. } => &["STG", "STS", "ST"],
        Op::Atomic { .. } => &["ATOMG", "ATOMS", "ATOM", "REDG", "REDS", "RED"],
        Op::Fence(strength) if strength.order != Order::Acquire => &["MEMBAR"],
        // Before sm_90, a barrier in divergent code is a call.
        Op::Barrier(_) => &["BAR", "CALL"],
        _ => &[],
    }
}

fn reaches(machine: &Machine, scope: Scope) -> bool {
    let wide_enough = &["CTA", "SM", "VC", "GPU", "SYS"][[0, 2, 3, 4][scope as usize]..];
    machine.words.iter().any(|word| wide_enough.contains(&word.as_str()))
}

impl Thread<'_> {
    fn instructions(&self) -> &[Instruction] {
        &self.test.threads[self.thread].code
    }

    /// The instruction of this thread that `machine` carries out.
    fn origin(&self, machine: &Machine) -> Option<usize> {
        let at = machine.tag?.checked_sub(tag(self.thread, 0))?;
        // Parameters are constants too, but in another bank.
        let is_parameter = machine.words[0] == "LDC" && machine.text.contains("c[0x0]");
        let real = !machine.text.starts_with("@!PT") && !is_parameter;
        (real && opcodes(self.instructions().get(at)?).contains(&machine.words[0].as_str()))
            .then_some(at)
    }

    fn changed(&self, at: usize, how: &str) -> String {
        let (number, instruction) =
            (self.test.threads[self.thread].number, &self.instructions()[at]);
        format!("ptxas {how} `{}` in P{number}", self.test.spelling(instruction))
    }

    fn verify(&self) -> Result<Vec<String>, String> {
        let points = &self.plan.flow.0[self.thread];
        for (at, instruction) in self.instructions().iter().enumerate() {
            if !points[at].reached || opcodes(instruction).is_empty() {
                continue;
            }
            let found: Vec<&Machine> =
                self.code.iter().filter(|machine| self.origin(machine) == Some(at)).collect();
            if found.is_empty() {
                return Err(self.changed(at, "merged or removed"));
            }
            let strength = on_card(&instruction.op);
            let global = points[at]
                .locations
                .iter()
                .any(|location| self.plan.homes[location].space == Space::Global);
            let scoped = strength.is_strong() && (global || matches!(instruction.op, Op::Fence(_)));
            let kept = |machine: &&Machine| {
                (!scoped || reaches(machine, strength.scope))
                    && (strength.order != Order::Sc
                        || machine.words.iter().any(|word| word == "SC"))
            };
            if !found.iter().all(kept) {
                return Err(self.changed(at, "weakened"));
            }
        }
        self.follow_paths()?;
        Ok(self
            .code
            .iter()
            .filter(|machine| self.origin(machine).is_some())
            .map(|machine| machine.text.clone())
            .collect())
    }

    /// The checked instructions that may come first from `start` on; and the thread's length if it
    /// may end first, as it does when it gives up at a backward branch.
    fn upcoming(&self, start: usize) -> Set {
        let code = self.instructions();
        let (mut found, mut seen, mut pending) = (Set::default(), Set::default(), vec![start]);
        while let Some(at) = pending.pop() {
            if seen.contains(at) {
                continue;
            }
            seen.insert(at);
            let checked = code.get(at).is_none_or(|instruction| !opcodes(instruction).is_empty());
            if checked {
                found.insert(at);
            }
            if let Some(instruction) =
                code.get(at).filter(|instruction| !checked || instruction.guard.is_some())
            {
                pending.extend(
                    instruction
                        .successors(at)
                        .flat_map(|next| [next, if next <= at { code.len() } else { next }]),
                );
            }
        }
        found
    }

    /// Walks every path of the machine code, knowing which instructions the test allows next.
    fn follow_paths(&self) -> Result<(), String> {
        let end = self.instructions().len();
        // Most paths play another thread, and so end without any of this one's instructions.
        let mut fresh = self.upcoming(0);
        fresh.insert(end);
        let (mut pending, mut seen) = (vec![(0, fresh.clone(), None, None)], FxHashSet::default());
        let mut met = Set::default();
        while let Some((at, mut allowed, mut last, mut fenced)) = pending.pop() {
            let Some(machine) =
                self.code.get(at).filter(|_| seen.insert((at, allowed.clone(), last, fenced)))
            else {
                continue;
            };
            // The fence of a release does not always carry its line, so it is known by its place.
            if machine.words[0] == "MEMBAR" {
                fenced = fenced.max(Scope::ALL.into_iter().rfind(|&scope| reaches(machine, scope)));
            }
            if machine.words[0] == ROUND_MARK {
                if let Some(skipped) = allowed.iter().next().filter(|_| !allowed.contains(end)) {
                    return Err(self.changed(skipped, "moved or skipped"));
                }
                (allowed, last, fenced) = (fresh.clone(), None, None);
            } else if let Some(origin) = self.origin(machine) {
                // Some instructions are compiled to a loop, over tries or over lanes, or to a choice.
                let op = &self.instructions()[origin].op;
                let is_mbarrier = op.access().is_some_and(|access| access.is_mbarrier);
                let may_loop =
                    is_mbarrier || op.access().is_some_and(|it| it.proxy == Proxy::Async);
                let repeats = last == Some(origin)
                    && (may_loop || matches!(op, Op::Atomic { .. } | Op::Barrier(_)));
                if !allowed.contains(origin) && !repeats {
                    return Err(self.changed(origin, "reordered or repeated"));
                }
                // A block's `mbarrier`s are in order with its other accesses, and need no fence.
                let needs_fence = on_card(op).order.releases()
                    && !(is_mbarrier && on_card(op).scope == Scope::Cta);
                if needs_fence && fenced < Some(on_card(op).scope) && !repeats {
                    return Err(self.changed(origin, "weakened"));
                }
                fenced = fenced.filter(|_| op.access().is_none());
                met.insert(at);
                allowed = if machine.guarded { allowed } else { Set::default() };
                allowed.add(&self.upcoming(origin + 1));
                last = Some(origin);
            }
            pending.extend(machine.next.iter().map(|&next| (next, allowed.clone(), last, fenced)));
        }
        let unmet = self.code.iter().enumerate().filter(|(at, _)| !met.contains(*at));
        match unmet.filter_map(|(_, machine)| self.origin(machine)).next() {
            Some(origin) => Err(self.changed(origin, "put out of this check's reach")),
            None if self.code.iter().any(|machine| machine.words[0] == ROUND_MARK) => Ok(()),
            None => Err("ptxas removed the mark between rounds".to_owned()),
        }
    }
}
