// Monitors. examples/java/monitor.litmus is the protocol, and handover.litmus its short cut within a warp.
// The rest only decides who tries when.
//
// Of the lanes that want one monitor, only one tries for it. The others queue in shared memory, and the
// monitor goes from each to the next before the rest of the card can have it. A sleeping thread holds up
// its whole warp, so threads sleep only while none in their warp is inside a monitor.

#ifndef EMULATED
INLINE bool try_acquire(u32 *owner, u32 me) {
    u32 old;
    asm volatile("atom.acquire.gpu.cas.b32 %0, [%1], 0, %2;" : "=r"(old) : "l"(owner), "r"(me) : "memory");
    return old == 0;
}
INLINE void release(u32 *owner) { asm volatile("st.release.gpu.b32 [%0], 0;" :: "l"(owner) : "memory"); }
INLINE u32 acquire_in_block(u32 *word) {
    u32 value;
    asm volatile("ld.acquire.cta.b32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}
INLINE void release_in_block(u32 *word, u32 value) {
    asm volatile("st.release.cta.b32 [%0], %1;" :: "l"(word), "r"(value) : "memory");
}
#endif

struct Warp {
    u32 monitors_held;
    u32 queue;  // the lanes that wait for their turn
    u64 queue_for;  // the owner word of the monitor that they wait for
};
INLINE Warp *own_warp() {
    static __shared__ Warp all[(BLOCK_THREADS + 31) / 32];
    return all + number_in_block() / 32;
}
INLINE void hold_no_monitors() {
    *own_warp() = {};
    __syncwarp();
}
INLINE bool may_sleep() { return !*(volatile u32 *)&own_warp()->monitors_held; }
INLINE bool is_first_of(u32 lanes) { return lane_number() == __ffs(lanes) - 1; }

OUTLINE void wait_for_monitor(Status *status, u32 *owner, u32 me) {
    Warp *warp = own_warp();
    const u32 own = 1u << lane_number();
    for (u32 delay = SHORTEST_REST, seed = me / 32 * 2654435761u;;) {
        const u32 lanes = __activemask(), rivals = __match_any_sync(lanes, (u64)owner);
        const bool won = is_first_of(rivals) && peek(owner) == 0 && try_acquire(owner, me);
        const bool leads = won && rivals != own && atomicCAS(&warp->queue_for, 0ull, (u64)owner) == 0;
        if (leads) *(volatile u32 *)&warp->queue = rivals & ~own;
        __syncwarp(lanes);
        const bool is_busy = __any_sync(lanes, won), is_queued = __ballot_sync(lanes, leads) & rivals;
        if (won) return;
        if (is_queued) break;
        seed = seed * 1664525u + 1013904223u;
        if (!(seed >> 28)) check_launch(status);
        if (is_busy || !may_sleep()) delay = SHORTEST_REST;
        else rest(delay / 2 + (seed >> 8) % delay);
        delay = least(delay * 2, LONGEST_REST);
        yield();
    }
    for (u32 spins = 1; acquire_in_block(&warp->queue) & own; spins++)
        if (!(spins & 4095)) check_launch(status);
}

INLINE i32 monitor_entries(Thread *, Ref object) {
    return peek(&header(object)->owner) == thread_number() + 1u ? header(object)->entries : 0;
}
INLINE i32 monitor_is_taken(Thread *, Ref object) { return load_volatile(true, &header(object)->owner) != 0; }
template <bool WAITS> INLINE bool take_monitor(Thread *t, Ref object) {
    u32 *owner = &header(object)->owner, me = thread_number() + 1u, seen = peek(owner);
    if (seen == me) {
        header(object)->entries++;
        return true;
    }
    if (seen != 0 || !is_first_of(__match_any_sync(__activemask(), (u64)owner)) || !try_acquire(owner, me)) {
        if (!WAITS) return false;
        wait_for_monitor(t->status, owner, me);
    }
    atomicAdd(&own_warp()->monitors_held, 1u);
    header(object)->entries = 1;
    return true;
}
INLINE void monitor_enter(Thread *t, Ref object) { take_monitor<true>(t, object); }
INLINE i32 monitor_try(Thread *t, Ref object) { return take_monitor<false>(t, object); }

INLINE void monitor_exit(Thread *, Ref object) {
    if (--header(object)->entries) return;
    u32 *owner = &header(object)->owner;
    Warp *warp = own_warp();
    const bool has_queue = *(volatile u64 *)&warp->queue_for == (u64)owner;
    if (const u32 queue = has_queue ? *(volatile u32 *)&warp->queue : 0) {
        *(volatile u32 *)owner = thread_number() - lane_number() + __ffs(queue);
        release_in_block(&warp->queue, queue & queue - 1);
    } else {
        if (has_queue) *(volatile u64 *)&warp->queue_for = 0;
        release(owner);
    }
    atomicAdd(&warp->monitors_held, ~0u);
}

// For a loop in Java that polls, after so many tries.
INLINE void back_off(Thread *t, i32 tries) {
    if (may_sleep()) rest(4 * SHORTEST_REST << least(tries, 5));
    pause(t);
}
