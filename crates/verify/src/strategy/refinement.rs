//! Other forms of a kernel, for which a proof may go further.

use std::collections::BTreeMap;

use kernel::*;
use uniformity::Uniformity;

use crate::context::{Alarm, Context, Subject};
use crate::error::Error;
use crate::findings::FindingKind;
use crate::obligation::Obligation;
use crate::proof::Proof;
use crate::simulator::infer_box_sizes;

/// The kernel with one more thing fixed that its launch leaves to the host, if there is any.
pub fn before_proof(subject: Subject<'_, '_>) -> Result<Option<Kernel>, Error> {
    let clustered = subject.uniformity.kernel.in_clusters(subject.options.cluster);
    match clustered.or_else(|| with_rivals(subject.uniformity)) {
        Some(kernel) => Ok(Some(kernel)),
        None => with_boxes(subject),
    }
}

/// The kernel in a form that gives a failed proof more to work with, if there is one.
pub fn after_proof(proof: &Proof<'_, '_>) -> Option<Kernel> {
    (!proof.succeeded() && proof.cut_short.is_none()).then_some(())?;
    tracking_shuffles(proof)
        .or_else(|| with_handovers(&proof.cx).filter(|kernel| is_helped_by(&proof.cx, kernel)))
}

/// The kernel with the shape of each box in place: as it is given, or else with the size that makes
/// the bytes which its barriers expect add up.
fn with_boxes(subject: Subject<'_, '_>) -> Result<Option<Kernel>, Error> {
    let (uniformity, maps) = (subject.uniformity, subject.uniformity.kernel.tensor_maps());
    if maps.is_empty() {
        return Ok(None);
    }
    let given = subject.options.boxes.iter().filter(|(map, _)| maps.contains(map));
    let mut shapes: BTreeMap<String, BoxShape> = given.cloned().collect();
    let mut cx = Context::new(subject, &[], &[])?;
    if let Some(block) = cx
        .block_size()
        .filter(|_| shapes.len() < maps.len() && uniformity.flow.irreducible.is_none())
    {
        let mut sizes =
            shapes.iter().map(|(map, shape)| (map.clone(), shape.bytes.into())).collect();
        infer_box_sizes(uniformity, &mut cx.inputs, &mut cx.prover, block, &mut sizes);
        for (map, bytes) in sizes {
            shapes.entry(map).or_insert(BoxShape { bytes: bytes as u32, extents: Vec::new() });
        }
    }
    Ok(Some(uniformity.kernel.with_boxes(&shapes)))
}

/// The kernel with checks on the uses of each shuffle that may read an absent lane.
fn tracking_shuffles(proof: &Proof<'_, '_>) -> Option<Kernel> {
    let obligations = proof.ledger.obligations();
    let open = obligations.singles().filter(|&entry| proof.ledger.is_open(entry));
    let shuffle =
        |obligation| if let Obligation::SourceLane(inst) = obligation { Some(inst) } else { None };
    let shuffles: Vec<Value> = open.filter_map(|entry| shuffle(entry.obligation())).collect();
    (!shuffles.is_empty()).then(|| proof.cx.kernel.tracking_shuffles(&shuffles))
}

/// The kernel with the regions that may race marked as ones that signals may hand over. Less is
/// known of what loads from those return.
fn with_handovers(cx: &Context<'_, '_>) -> Option<Kernel> {
    // Blocks tell their threads what a poll saw through shared memory, so a note must not blur it.
    let noted = |alarm: &Alarm| {
        let shared = alarm.region.is_some_and(|region| cx.kernel[region].space == Space::Shared);
        alarm.kind == FindingKind::SameValueWrites && (cx.subject.options.strict || !shared)
    };
    let racing = cx.alarms.iter().filter(|alarm| alarm.kind == FindingKind::Race || noted(alarm));
    let mut regions: Vec<RegionId> = racing.filter_map(|alarm| alarm.region).collect();
    regions.retain(|region| !cx.kernel.handed_over.contains(region));
    regions.sort_unstable();
    regions.dedup();
    (cx.subject.uniformity.polling.any() && !regions.is_empty()).then(|| Kernel {
        handed_over: [&cx.kernel.handed_over[..], &regions].concat(),
        ..cx.kernel.clone()
    })
}

/// Whether following signals is worth its steps. With no fence, it is only if it settles something.
fn is_helped_by(cx: &Context<'_, '_>, signalling: &Kernel) -> bool {
    if signalling.has_fences() {
        return true;
    }
    let (uniformity, options) = (&Uniformity::new(signalling), cx.subject.options);
    let budget = &cx.subject.budget.share(options.steps() / 5);
    Proof::new(Subject { uniformity, options, budget }, &[]).is_ok_and(|mut trial| {
        trial.run();
        let fewer = trial.cut_short.is_none() && trial.cx.alarms.len() < cx.alarms.len();
        fewer || !trial.cx.hints.unfenced.is_empty()
    })
}

/// The kernel again, as if it asked for the coordinates that its rivals differ in. One that takes a
/// lock in global memory is meant for many blocks, whether or not it reads `blockIdx`.
fn with_rivals(uniformity: &Uniformity<'_>) -> Option<Kernel> {
    let (kernel, polling) = (uniformity.kernel, &uniformity.polling);
    let fenced = polling.any() && kernel.has_fences();
    // A loop that retries `atomicCAS` with what it found is only an update.
    let updates = |poll: Value| {
        kernel[poll].args.get(1).is_some_and(|&operand| kernel.constant(operand).is_none())
    };
    let waits = |&poll: &Value| {
        polling.polls(poll)
            && (fenced
                || !updates(poll) && Polling::spins(kernel, &uniformity.flow, poll).is_some())
    };
    let polls: Vec<Value> = kernel.values().filter(waits).collect();
    let global = |&poll: &Value| {
        kernel.targets(poll).iter().any(|&region| kernel[region].space == Space::Global)
    };
    let asks_block =
        kernel.asked.iter().any(|asked| matches!(asked, Special::Block(_) | Special::GridSize(_)));
    let mut more = Vec::new();
    more.extend((!polls.is_empty() && kernel.asked.is_empty()).then_some(Special::Thread(0)));
    more.extend((polls.iter().any(global) && !asks_block).then_some(Special::Block(0)));
    (!more.is_empty())
        .then(|| Kernel { asked: [&kernel.asked[..], &more].concat(), ..kernel.clone() })
}
