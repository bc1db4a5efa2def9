//! Gives a test's barriers the card's named barriers, if they cannot hang it.

use memory_model::Set;

use super::Refusal;
use super::plan::{Role, unsupported};
use crate::Test;
use crate::flow::{Flow, Point};
use crate::instruction::{Barrier, ClusterStep, Instruction, Op};

/// The card has 16, and the harness takes number 0.
const NAMED_BARRIERS: usize = 15;

/// One thread's part in one meeting.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    pub instruction: usize,
    pub waits: bool,
    /// The card's barrier.
    pub barrier: usize,
    /// The threads that meet there. A quorum becomes all of them, which is one way to meet it.
    pub parties: usize,
}

/// For each thread, its arrivals in the order in which it makes them.
pub(super) type Meetings = Vec<Vec<Arrival>>;

pub(super) fn plan(test: &Test, flow: &Flow, roles: &[Role]) -> Result<Meetings, Refusal> {
    let (mut keys, mut meetings) = (Vec::new(), Meetings::new());
    for (thread, points) in test.threads.iter().zip(&flow.0) {
        let mut barriers: Vec<_> = thread
            .code
            .iter()
            .enumerate()
            .filter_map(|(at, instruction)| match instruction.op {
                Op::Barrier(barrier) if barrier.cluster.is_none() => {
                    Some((at, instruction, barrier))
                }
                _ => None,
            })
            .collect();
        barriers.sort_by_key(|&(at, ..)| std::cmp::Reverse(points[at].ahead.iter().count()));
        let (mut arrivals, mut met) = (Vec::new(), Vec::new());
        for (at, instruction, barrier) in barriers {
            let refuse = |what| Err(unsupported(test, instruction, what));
            if !runs_once(&thread.code, points, at) {
                return refuse("a barrier in a loop or under a branch, which could hang the card");
            } else if barrier.id.is_some() && points[at].fixed_id.is_none() {
                return refuse("a barrier whose id varies, which could hang the card");
            } else if roles.iter().any(|role| role.threads.len() > 1) {
                return refuse("barriers together with threads that share a warp");
            }
            let name = (thread.place, barrier.instance, points[at].fixed_id);
            let key = (name, met.iter().filter(|&&earlier| earlier == name).count());
            met.push(name);
            keys.extend((!keys.contains(&key)).then_some(key));
            if keys.len() > NAMED_BARRIERS {
                return refuse("more than 15 meetings at barriers");
            }
            let number = keys.iter().position(|&known| known == key).unwrap_or(0) + 1;
            arrivals.push(Arrival {
                instruction: at,
                waits: barrier.waits,
                barrier: number,
                parties: 0,
            });
        }
        meetings.push(arrivals);
    }
    let all: Vec<usize> = meetings.iter().flatten().map(|arrival| arrival.barrier).collect();
    for arrival in meetings.iter_mut().flatten() {
        arrival.parties = all.iter().filter(|&&barrier| barrier == arrival.barrier).count();
    }
    // A thread that names a barrier is waited for in every round of it.
    let expected = |arrival: &Arrival, instruction: &Instruction| match instruction.op {
        Op::Barrier(barrier) if barrier.quorum.is_some() => barrier.quorum.unwrap_or(0),
        _ => {
            let first_round = keys.iter().position(|&key| key == (keys[arrival.barrier - 1].0, 0));
            all.iter().filter(|&&barrier| Some(barrier - 1) == first_round).count()
        }
    };
    let mut passed = vec![0; meetings.len()];
    loop {
        let arrived = |barrier| {
            meetings
                .iter()
                .zip(&passed)
                .filter(|(own, n)| own.iter().take(*n + 1).any(|a| a.barrier == barrier))
                .count()
        };
        let mut next = passed.iter().enumerate().filter_map(|(thread, &n)| {
            let arrival: &Arrival = meetings[thread].get(n)?;
            Some((thread, arrival, &test.threads[thread].code[arrival.instruction]))
        });
        let open = next
            .clone()
            .find(|(_, a, i)| !a.waits || arrived(a.barrier) >= a.parties.max(expected(a, i)));
        match (open, next.next()) {
            (Some((thread, ..)), _) => passed[thread] += 1,
            (None, Some((.., stuck))) => {
                return Err(unsupported(test, stuck, "a barrier that never completes"));
            }
            (None, None) => return Ok(meetings),
        }
    }
}

/// The most phases of the cluster's barrier that a thread takes part in. On the card all threads must, so
/// each makes up at its end for those that it has missed.
pub(super) fn cluster_phases(test: &Test, flow: &Flow, roles: &[Role]) -> Result<usize, Refusal> {
    let has_named =
        test.instructions().any(|it| matches!(it.op, Op::Barrier(Barrier { cluster: None, .. })));
    let mut phases = 0;
    for (thread, points) in test.threads.iter().zip(&flow.0) {
        let step = |(at, instruction): (usize, &Instruction)| match instruction.op {
            Op::Barrier(Barrier { cluster: Some(step), .. }) => Some((at, step)),
            _ => None,
        };
        let mut steps: Vec<_> = thread.code.iter().enumerate().filter_map(step).collect();
        steps.sort_by_key(|&(at, _)| std::cmp::Reverse(points[at].ahead.iter().count()));
        for (index, &(at, step)) in steps.iter().enumerate() {
            let refuse = |what| Err(unsupported(test, &thread.code[at], what));
            if !runs_once(&thread.code, points, at)
                || (step == ClusterStep::Wait) != (index % 2 == 1)
            {
                return refuse(
                    "a cluster's barrier in a loop, under a branch or out of turn, which could hang the card",
                );
            } else if has_named || roles.iter().any(|role| role.threads.len() > 1) {
                return refuse(
                    "a cluster's barrier together with a block's, or with threads that share a warp",
                );
            }
        }
        phases = phases.max(steps.len().div_ceil(2));
    }
    Ok(phases)
}

/// Whether every path through a thread runs an instruction exactly once.
pub(super) fn runs_once(code: &[Instruction], points: &[Point], at: usize) -> bool {
    points[at].reached
        && code[at].guard.is_none()
        && !points[at + 1].ahead.contains(at)
        && !can_skip(code, at)
}

/// Whether the thread can end without passing instruction `avoided`.
fn can_skip(code: &[Instruction], avoided: usize) -> bool {
    let (mut seen, mut pending) = (Set::from_iter([avoided]), vec![0]);
    while let Some(at) = pending.pop() {
        if !seen.contains(at) {
            seen.insert(at);
            pending.extend(
                code.get(at).into_iter().flat_map(|instruction| instruction.successors(at)),
            );
        }
    }
    seen.contains(code.len())
}
