//! Looks for one barrier that makes a racy kernel hold.

use kernel::*;
use uniformity::{Uniformity, Variance};

use super::replay::Incident;
use crate::assumption::Assumption;
use crate::context::Subject;
use crate::findings::Fix;
use crate::proof::Proof;

const MOST_PLACES: usize = 8;

/// A place where a barrier mends the kernel, which is checked by proving the mended kernel.
pub fn find_barrier(
    subject: Subject<'_, '_>,
    assumptions: &[Assumption],
    race: &Incident,
) -> Option<Fix> {
    let Incident::Collision(collision) = race else { return None };
    let (uniformity, kernel) = (subject.uniformity, subject.uniformity.kernel);
    let [first, last] = [
        collision.first.inst.min(collision.second.inst),
        collision.first.inst.max(collision.second.inst),
    ];
    (collision.first.thread.block == collision.second.thread.block).then_some(())?;
    let homes = kernel.homes();
    let around = uniformity
        .flow
        .loops_of(homes[last.index()])
        .filter(|&id| uniformity.flow[id].contains(homes[first.index()]))
        .last();
    // The start of each line that all threads of a block run.
    let (mut places, mut previous) = (Vec::new(), Location::default());
    for block in kernel.block_ids() {
        for (position, &inst) in
            kernel[block].insts.iter().enumerate().skip(kernel.phis(block).count())
        {
            let location = Location { column: 0, ..kernel.places.locate(kernel[inst].place) };
            let useful = first < inst && inst <= last
                || around.is_some_and(|id| uniformity.flow[id].contains(block));
            if location != previous
                && useful
                && uniformity.control(block).possible & Variance::THREADS == 0
            {
                // Going back to an earlier line is the step of a `for`, so the place is its body's end.
                let after = location.file == previous.file && location.line < previous.line;
                places.push((
                    block,
                    position,
                    inst,
                    Fix {
                        location: if after { previous.clone() } else { location.clone() },
                        after,
                        change: format!("a barrier {}", if after { "after" } else { "before" }),
                        also: Vec::new(),
                    },
                ));
            }
            previous = location;
        }
    }
    places.sort_by_key(|&(_, _, inst, _)| (inst <= first || inst > last, inst.0.abs_diff(last.0)));
    places.into_iter().take(MOST_PLACES).find_map(|(block, position, inst, fix)| {
        let mut mended = kernel.clone();
        mended.insert(
            block,
            position,
            Inst {
                op: Op::Barrier(Fences::ALL, None),
                args: Arguments::new(),
                width: 0,
                place: kernel[inst].place,
            },
        );
        let (uniformity, Subject { options, budget, .. }) = (&Uniformity::new(&mended), subject);
        Proof::succeeds(Subject { uniformity, options, budget }, assumptions, logic::Effort::Brief)
            .then_some(fix)
    })
}
