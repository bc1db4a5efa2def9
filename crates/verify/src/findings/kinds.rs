//! What each kind of finding means, for readers of an alert who have no manual at hand.

use crate::findings::FindingKind;

pub struct Description {
    pub title: &'static str,
    pub meaning: &'static str,
    pub remedy: &'static str,
}

pub fn describe(kind: FindingKind) -> Description {
    use FindingKind::*;
    let (title, meaning, remedy) = match kind {
        Race => (
            "Data race",
            "Two threads access one byte, at least one of them writes, and nothing orders the two accesses.",
            "Put a barrier between the accesses, give each thread its own element, or make both accesses atomic.",
        ),
        SameValueWrites => (
            "Threads write the same value",
            "Several threads write one place with nothing to order them, and all write the same value.",
            "Let one thread write, unless the repeated writes are meant.",
        ),
        HarmlessRead => (
            "Harmless race of a read",
            "A read races with a write, but its value is never used, or the write depends on it through a shuffle and so comes after it.",
            "Guard a loop's last prefetch, or put `__syncwarp()` before the write.",
        ),
        MissingSyncwarp => (
            "Missing `__syncwarp`",
            "Two accesses would be ordered if a shuffle, a vote or a matrix instruction between them ordered memory. The lanes pass it together, but PTX promises no order.",
            "Put `__syncwarp()` between the accesses, or accept the risk with `allow` in `warpcheck.toml`.",
        ),
        MissingTensorFence => (
            "Missing `tcgen05.fence`",
            "A barrier lies between two accesses to tensor memory, without the fences that tie `tcgen05` instructions to it.",
            "Put `tcgen05.fence::before_thread_sync` before the arrival, and `tcgen05.fence::after_thread_sync` after the wait.",
        ),
        BarrierDivergence => (
            "Barrier divergence",
            "Some threads of a block wait at a barrier while others go past it or wait at another.",
            "Move the barrier out of the branch or loop, or give that a condition that is the same for the whole block.",
        ),
        SplitBarrier => (
            "Warps meet at different barriers",
            "Whole warps of a block pass different barrier instructions, equally often. The hardware pairs them, but CUDA does not promise it.",
            "Let all warps pass one barrier, or use a named barrier.",
        ),
        Assertion => (
            "False assertion",
            "An assertion, a function's contract or a loop invariant is false for some thread.",
            "Mend the code or the claim, or say with `--assume` which inputs the kernel is given.",
        ),
        OutOfBounds => (
            "Index out of bounds",
            "An access falls outside an array whose size is known.",
            "Guard the access, or enlarge the array.",
        ),
        Deadlock => (
            "Deadlock",
            "A thread waits for ever at a named barrier, an `mbarrier` or a `setmaxnreg`.",
            "Make the arrivals, and the bytes that copies bring, add up to what the barrier expects. Ask for no more registers than other warps give back.",
        ),
        BarrierMisuse => (
            "Misused barrier",
            "Arrivals do not fit a barrier's count, may count towards the wrong phase, or come before its initialisation is published.",
            "Wait for each phase before arriving for the next, and synchronise after initialising the barrier.",
        ),
        AbsentLane => (
            "Absent lane",
            "A warp operation names a lane that does not take part, or a value is used that a shuffle took from such a lane.",
            "Let every named lane reach the operation, or narrow the mask and the shuffle's sources.",
        ),
        ExitedLane => (
            "A mask names a returned lane",
            "A warp operation names a lane that has returned, and reads nothing from it. PTX allows that.",
            "Compute the mask with `__ballot_sync` before lanes return.",
        ),
        MissingFence => (
            "Missing fence",
            "A flag, a lock or a counter passes between two accesses, but does not release the first or is not acquired before the second.",
            "Put a fence before the signal and one after the poll, or use release and acquire orders.",
        ),
        NarrowScope => (
            "Scope too narrow",
            "An atomic operation or a fence has a scope that leaves out the other thread.",
            "Use device scope.",
        ),
        MissingProxyFence => (
            "Missing proxy fence",
            "An ordinary access and an asynchronous one are ordered, but not across proxies.",
            "Put `fence.proxy.async` after the ordinary access, before the barrier.",
        ),
        TensorMemoryMisuse => (
            "Misused tensor memory",
            "Columns are used without an allocation, are allocated or freed wrongly, or are never freed; or a warp names the lanes of another.",
            "Allocate a power of two from 32 to 512 columns, use the address that the allocation gives, and free the same columns before the block ends.",
        ),
        MissingWait => (
            "Missing wait",
            "The registers or the memory of an asynchronous operation are used or given up before it is waited for.",
            "Wait for the operation's group first.",
        ),
        BlockNotRunning => (
            "Block not running",
            "A block accesses the shared memory of another in its cluster, which may not have started or may have ended.",
            "Synchronise the cluster before the first such access and after the last.",
        ),
        ExitedThread => (
            "Return before a barrier",
            "A thread returns while others go on to a barrier. From sm_70 on it counts as arrived.",
            "Guard the thread's work instead of returning, if the code must be portable.",
        ),
        StaleRead => (
            "Stale cached read",
            "A load through the read-only cache, or from a surface, follows the kernel's own write to those bytes, and need not see it.",
            "Use an ordinary load for memory that the kernel writes.",
        ),
        Misaligned => (
            "Misaligned access",
            "A load, a store, an atomic operation or a copy does not start at a multiple of its size. The card ends the launch.",
            "Pad rows to a multiple of the vector's size, or use narrower accesses.",
        ),
        DivisionByZero => (
            "Division by zero",
            "An integer is divided by zero, which gives any result.",
            "Guard the division.",
        ),
        IndexOverflow => (
            "Index overflow",
            "A sum or a product wraps in 32 bits, and its result is part of an address in global memory.",
            "Convert one operand to a signed type of 64 bits before the arithmetic.",
        ),
        KernelRace => (
            "Race between kernels",
            "Two kernels that may run at the same time access one byte, and at least one of them writes.",
            "Order the two streams with an event. In a dependent launch, call `cudaGridDependencySynchronize()` before the access.",
        ),
        UnwrittenRead => (
            "Read of unwritten memory",
            "Shared or local memory is read before anything writes it, and what it held reaches a store, an address or a branch.",
            "Write every element that is read, such as zeros for the tail of a tile.",
        ),
        RefusedLaunch => (
            "Refused launch",
            "The host code launches the kernel with sizes that CUDA refuses.",
            "Keep the block, the grid and the dynamic shared memory within the device's limits.",
        ),
        UnreadHost => (
            "Host code not read",
            "Host code that may launch the kernel could not be read, so any launch is checked.",
            "Give the include paths and macros that the file is built with.",
        ),
        Unsupported => (
            "Not modelled",
            "The kernel may reach something whose meaning Warpcheck does not know, so it is not proved.",
            "Give the function a body, or exclude that path with `--assume`.",
        ),
        Limit => (
            "Proof not complete",
            "The proof reached a limit, or needs a fact that only the host knows.",
            "Fix the launch and the sizes with `--block`, `--grid` and `--arg`, or raise `--timeout`.",
        ),
    };
    Description { title, meaning, remedy }
}
