//! What to say about each breach of a protocol.

use kernel::order::Misuse;

use crate::findings::FindingKind;

/// A finding's kind and message, and what its one or two threads do.
pub struct Words {
    pub kind: FindingKind,
    pub message: &'static str,
    pub own: &'static str,
    pub other: &'static str,
}

pub fn words(misuse: Misuse) -> Words {
    use FindingKind::*;
    let (kind, message, own, other) = match misuse {
        Misuse::Deadlock => (Deadlock, "deadlock", "waits here for ever", ""),
        Misuse::EarlyArrival => (
            BarrierMisuse,
            "an arrival may count towards an earlier phase",
            "comes here without knowing that the last phase is over",
            "ends that phase here",
        ),
        Misuse::MissedPhase => (
            BarrierMisuse,
            "a barrier may go on to its next phase too early",
            "may not have come here yet",
            "ends the next phase here",
        ),
        Misuse::Miscount => {
            (BarrierMisuse, "the arrivals do not fit a barrier's count", "comes here", "")
        }
        Misuse::UnfinishedProduct => (
            MissingWait,
            "accumulators are used before `wgmma.wait_group`",
            "uses them",
            "may still be writing them",
        ),
        Misuse::OverwrittenOperand => (
            MissingWait,
            "an operand's register is written before `wgmma.wait_group`",
            "writes it",
            "may still be reading it",
        ),
        Misuse::SplitWarpgroup => (
            AbsentLane,
            "a warpgroup does not execute a `wgmma` instruction together",
            "comes here without another of its warps",
            "comes here instead",
        ),
        Misuse::UnreleasedBarrier => (
            BarrierMisuse,
            "an `mbarrier` needs `fence.mbarrier_init` before a relaxed arrival",
            "uses it, and need not see it initialised",
            "initialises it",
        ),
        Misuse::ForeignBarrier => (
            BarrierMisuse,
            "a copy's `mbarrier` is not in the block that it writes to",
            "starts the copy",
            "",
        ),
        Misuse::BlockNotStarted => (
            BlockNotRunning,
            "access to a block that may not have started",
            "comes here before any barrier of the cluster",
            "",
        ),
        Misuse::BlockEnded => (
            BlockNotRunning,
            "access to a block that may have ended",
            "accesses it, and nothing keeps that block from returning first",
            "",
        ),
        Misuse::AbandonedCopy => (
            MissingWait,
            "a block ends while a bulk copy may still use its shared memory",
            "starts the copy, and no thread of its block waits for it",
            "",
        ),
        Misuse::BadAllocation => (
            TensorMemoryMisuse,
            "columns of tensor memory are allocated or freed against the rules",
            "needs a power of two from 32 to 512, no more than before, a permit, and to free what it allocated",
            "",
        ),
        Misuse::LeakedColumns => {
            (TensorMemoryMisuse, "tensor memory is never freed", "allocates it", "")
        }
        Misuse::UnallocatedColumns => {
            (TensorMemoryMisuse, "access to tensor memory that is not allocated", "accesses it", "")
        }
        Misuse::ForeignLanes => (
            TensorMemoryMisuse,
            "a warp names another's lanes of tensor memory",
            "can reach only its own 32",
            "",
        ),
        Misuse::MixedProducts => (
            MissingWait,
            "accumulators of different places or shapes overlap",
            "starts a product",
            "may still be writing there",
        ),
        Misuse::AbsentLane => {
            (AbsentLane, "a lane is named but absent", "names it here", "waits here")
        }
        Misuse::UnnamedLane => {
            (AbsentLane, "a lane is not in its own mask", "takes part without being named", "")
        }
        Misuse::ExitedSource => {
            (AbsentLane, "a shuffle reads a lane that has returned", "reads it here", "")
        }
        Misuse::ExitedFromMatrix => {
            (AbsentLane, "a matrix instruction needs a lane that has returned", "comes here", "")
        }
        Misuse::ExitedThread => (
            ExitedThread,
            "a thread returns before a barrier, and counts as arrived",
            "waits here",
            "",
        ),
        Misuse::AbsentSource => (
            AbsentLane,
            "a value that was shuffled from outside the mask or the block is used",
            "uses it here",
            "",
        ),
        Misuse::UnawaitedCopy => (
            MissingWait,
            "the kernel ends with an asynchronous copy under way",
            "never waits for this copy",
            "",
        ),
        Misuse::ExitedLane => {
            (ExitedLane, "a mask names a lane that has returned", "names it here", "")
        }
    };
    Words { kind, message, own, other }
}
