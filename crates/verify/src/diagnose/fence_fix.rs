//! Looks for the fewest fences and wider scopes that make a kernel hold.

use kernel::*;
use memory_model::{Order, Scope};
use uniformity::Uniformity;

use crate::assumption::Assumption;
use crate::context::Subject;
use crate::findings::Fix;
use crate::proof::Proof;
use logic::Effort;

/// More changes than this are not tried.
const MOST_CHANGES: usize = 16;

/// What to do at a source line, in the order in which they are given up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Remedy {
    FenceAfter,
    FenceAfterLoop,
    FenceBefore,
    Widen,
}

/// A remedy, for each instruction that a line has become.
#[derive(Clone)]
struct Change {
    remedy: Remedy,
    location: Location,
    insts: Vec<Value>,
    /// Whether a fence is only for the block.
    local: bool,
}

/// The loop that does nothing but wait for a poll, if there is one.
fn waiting_loop(uniformity: &Uniformity<'_>, poll: Value) -> Option<LoopId> {
    let (kernel, flow) = (uniformity.kernel, &uniformity.flow);
    let innermost = Polling::spins(kernel, flow, poll)?;
    let only_waits = |id: &LoopId| {
        let mut insts = flow[*id].blocks().flat_map(|block| &kernel[block].insts);
        insts.all(|&inst| !kernel.is_effect(inst) || uniformity.polling.polls(inst))
    };
    flow.loops_of(flow[innermost].header).take_while(only_waits).last()
}

fn candidates(uniformity: &Uniformity<'_>) -> Vec<Change> {
    let (kernel, polling, mut changes) =
        (uniformity.kernel, &uniformity.polling, Vec::<Change>::new());
    for inst in kernel.values() {
        let (ordering, signal) = (kernel.ordering(inst), polling.is_signal(kernel, inst));
        let local =
            kernel.targets(inst).iter().all(|&region| kernel[region].space == Space::Shared);
        let is_fence = matches!(kernel[inst].op, Op::Fence(_));
        let waits = polling.polls(inst) && waiting_loop(uniformity, inst).is_some();
        let remedies = [
            (Remedy::FenceBefore, signal && kernel[inst].op.writes() && !waits),
            (if waits { Remedy::FenceAfterLoop } else { Remedy::FenceAfter }, polling.polls(inst)),
            (
                Remedy::Widen,
                ordering.is_strong() && ordering.scope < Scope::Gpu && (is_fence || !local),
            ),
        ];
        let location = Location { column: 0, ..kernel.places.locate(kernel[inst].place) };
        for (remedy, _) in remedies.into_iter().filter(|remedy| remedy.1) {
            match changes
                .iter_mut()
                .find(|known| (known.remedy, &known.location) == (remedy, &location))
            {
                Some(known) => {
                    known.insts.push(inst);
                    known.local &= local;
                }
                None => changes.push(Change {
                    remedy,
                    location: location.clone(),
                    insts: vec![inst],
                    local,
                }),
            }
        }
    }
    changes
}

fn apply(uniformity: &Uniformity<'_>, changes: &[Change]) -> Kernel {
    let (kernel, homes) = (uniformity.kernel, uniformity.kernel.homes());
    let mut mended = kernel.clone();
    for (change, &inst) in
        changes.iter().flat_map(|change| change.insts.iter().map(move |inst| (change, inst)))
    {
        let home = homes[inst.index()];
        let position = mended[home].insts.iter().position(|&value| value == inst).unwrap_or(0);
        let places = match (change.remedy, waiting_loop(uniformity, inst)) {
            (Remedy::Widen, _) => {
                match &mut mended.insts[inst.index()].op {
                    Op::Load(access) | Op::Store(access) | Op::Atomic(access, _) => {
                        (access.strength, access.ordering.scope) = (Strength::Atomic, Scope::Gpu)
                    }
                    Op::Fence(fence) => fence.ordering.scope = Scope::Gpu,
                    _ => {}
                }
                continue;
            }
            (Remedy::FenceAfterLoop, Some(id)) => {
                let natural = &uniformity.flow[id];
                let next = natural.blocks().flat_map(|block| kernel[block].exit.successors());
                next.filter(|&to| !natural.contains(to))
                    .map(|to| (to, kernel.phis(to).count()))
                    .collect()
            }
            (remedy, _) => vec![(home, position + usize::from(remedy != Remedy::FenceBefore))],
        };
        let ordering = Ordering {
            order: Order::Sc,
            scope: if change.local { Scope::Cta } else { Scope::Gpu },
        };
        let op = Op::Fence(Fence {
            kind: FenceKind::Memory,
            ordering,
            spaces: Fences::ALL,
            opcode: Name(0),
        });
        for (block, position) in places {
            mended.insert(
                block,
                position,
                Inst { op, args: Arguments::new(), width: 0, place: kernel[inst].place },
            );
        }
    }
    mended
}

impl Change {
    fn fix(&self, kernel: &Kernel) -> Fix {
        let fence = match (kernel.opencl, self.local) {
            (true, _) => "`mem_fence()`",
            (_, true) => "`__threadfence_block()`",
            _ => "`__threadfence()`",
        };
        let change = match self.remedy {
            Remedy::FenceBefore => format!("{fence} before"),
            Remedy::FenceAfter => format!("{fence} after"),
            Remedy::FenceAfterLoop => format!("{fence} after the loop at"),
            Remedy::Widen => "device scope at".to_owned(),
        };
        let after = matches!(self.remedy, Remedy::FenceAfter | Remedy::FenceAfterLoop);
        Fix { location: self.location.clone(), after, change, also: Vec::new() }
    }
}

/// Changes that mend a kernel, of which none can be left out. Each set is checked by proving the
/// mended kernel. Those at the `suspects` are tried first.
pub fn find_fences(
    subject: Subject<'_, '_>,
    assumptions: &[Assumption],
    suspects: &[Value],
) -> Option<Fix> {
    let (uniformity, Subject { options, budget, .. }) = (subject.uniformity, subject);
    let mends = |changes: &[Change]| {
        let mended = apply(uniformity, changes);
        let uniformity = &Uniformity::new(&mended);
        Proof::succeeds(Subject { uniformity, options, budget }, assumptions, Effort::Moderate)
    };
    let all = candidates(uniformity);
    let suspect = |change: &Change| change.insts.iter().any(|inst| suspects.contains(inst));
    let near: Vec<Change> = all.iter().filter(|change| suspect(change)).cloned().collect();
    let sets = if near.len() < all.len() { vec![near, all] } else { vec![all] };
    let mut changes =
        sets.into_iter().find(|set| (1..=MOST_CHANGES).contains(&set.len()) && mends(set))?;
    changes.sort_by_key(|change| (change.remedy == Remedy::Widen, suspect(change), change.remedy));
    for _ in 0..changes.len() {
        let change = changes.remove(0);
        if changes.is_empty() || !mends(&changes) {
            changes.push(change);
        }
    }
    changes.sort_by_key(|change| change.insts[0]);
    let mut fixes = changes.iter().map(|change| change.fix(uniformity.kernel));
    Some(Fix { also: fixes.clone().skip(1).collect(), ..fixes.next()? })
}
