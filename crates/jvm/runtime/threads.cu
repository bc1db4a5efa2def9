// A thread's state, exceptions, the end of a failed launch, and shared memory.

// Every object starts with this, at a multiple of 16 bytes. Image.java writes the same.
struct Header {
    u16 type;
    u16 entries;  // how often its monitor's owner has entered
    u32 hash;
    u32 owner;
    i32 length;  // also the site that made a Throwable, the class that a Class stands for, and the launch that owns a box
};

struct Range {
    u64 start, bytes;
    __device__ bool holds(Ref object) const { return (u64)object - start < bytes; }
};

// The start of the image, before the static fields. Status.java reads the same.
struct Status {
    u32 failure;  // a Fault's number, or one of those below
    u32 origin, outermost;
    i32 first, second;
    u32 stack_bytes;
    u64 near, far;
    Ref thrown;
    u64 heap_top, heap_end, first_chunk;
    u64 started, time_limit;
    i64 milliseconds;  // the host's clock at the launch
    i32 launch;  // its number, from 1
    u32 stores;  // see note_store
    Range retained_heap, kept, image, large_arrays;
};
enum { NULL_POINTER = 1, BOUNDS, ZERO, NEGATIVE, CAST, STORE, STACK, UNCAUGHT, HEAP_FULL, UNSUPPORTED,
       TIME_UP, SHARED_FULL, SHARED_DIFFERS };

// Updates of one place that a thread has combined, and not yet made. See combining.cu.
struct Deferred { void *place; i64 value; };

struct Thread {
    Status *status;
    Ref thrown;  // the pending exception, or a Fault's number in place of one
    Ref caught;
    u32 origin;  // the site that made it
    u64 near, far;  // six of the calls that it has left, 21 bits each
    i32 first, second;  // what a fault's message needs
    Ref pinned, top, limit;  // see heap.cu
    u64 chunk;
    void *contended;  // where its last compare-and-set failed
    u32 delay, shared, ticks, stack_bytes, stores;
    Deferred deferred[DEFERRED + 1];
};

INLINE Header *header(Ref object) { return (Header *)object; }
template <class T> INLINE T *field(Ref object, u32 offset) { return (T *)(object + offset); }
template <class T> INLINE T *element(Ref array, i64 index) { return (T *)(array + sizeof(Header)) + index; }

#ifndef EMULATED
[[noreturn]] INLINE void leave() { asm volatile("exit;"); __builtin_unreachable(); }
INLINE void rest(u32 nanoseconds) { __nanosleep(nanoseconds); }
INLINE void yield() {}
INLINE u64 now() { u64 time; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)); return time; }
INLINE u32 peek(u32 *word) {
    u32 value;
    asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}
INLINE void release_fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
INLINE u32 lane_number() { u32 own; asm("mov.u32 %0, %%laneid;" : "=r"(own)); return own; }
extern __shared__ __align__(16) char shared_memory[];
#endif

// The mask changes nothing, but lets the compiler drop bounds checks on shared arrays.
template <u32 SIZE> INLINE u32 below(u32 index) { return SIZE & (SIZE - 1) ? index : index & (SIZE - 1); }
INLINE i32 position(i32 which) {
    switch (which) {
    case 0: return below<BLOCK_X>(threadIdx.x);
    case 1: return below<BLOCK_Y>(threadIdx.y);
    case 2: return below<BLOCK_Z>(threadIdx.z);
    case 3: return BLOCK_X;
    case 4: return BLOCK_Y;
    case 5: return BLOCK_Z;
    case 6: return blockIdx.x;
    case 7: return blockIdx.y;
    case 8: return blockIdx.z;
    case 9: return gridDim.x;
    case 10: return gridDim.y;
    default: return gridDim.z;
    }
}
const u32 BLOCK_THREADS = BLOCK_X * BLOCK_Y * BLOCK_Z;
INLINE u32 number_in_block() { return (position(2) * BLOCK_Y + position(1)) * BLOCK_X + position(0); }
INLINE i32 thread_number() {
    return ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x) * BLOCK_THREADS + number_in_block();
}
INLINE void barrier(Thread *) { __barrier_sync(0); }
// Ends one index of a forEach. Lanes that have waited for a lock, or called different methods, would
// otherwise stay apart for all their later indexes, and each would run alone.
INLINE void rejoin_warp(u32 index, u32 count) {
    const u32 lanes = count - (index & ~31u);
    __syncwarp(lanes < 32 ? (1u << lanes) - 1 : ~0u);
}
INLINE void fence(Thread *) { __threadfence(); }
INLINE i64 nano_time(Thread *) { return now(); }

// Ends this thread, and the launch with it. The first failure is the one reported.
[[noreturn]] INLINE void fail(Status *status, u32 failure, u32 origin, i32 first = 0, i32 second = 0) {
    if (atomicCAS(&status->failure, 0u, failure) == 0) {
        status->origin = origin;
        status->first = first;
        status->second = second;
    }
    leave();
}

// A fault's code is its site times eight, plus its number.
INLINE void raise(Thread *t, u32 code, i32 first, i32 second) {
    t->thrown = (Ref)(u64)(code & 7);
    t->origin = code >> 3;
    t->near = t->far = 0;
    t->first = first;
    t->second = second;
    t->caught = 0;
}
INLINE void trace(Thread *t, u32 site) {
    if (!(t->near >> 42)) t->near = t->near << 21 | site;
    else if (!(t->far >> 42)) t->far = t->far << 21 | site;
}
// Throwing again what was just caught keeps its trace. `site` is 0 where it was made on the spot.
INLINE void throw_object(Thread *t, Ref exception, u32 site) {
    t->thrown = exception;
    if (exception == t->caught) return;
    t->origin = header(exception)->length;
    t->near = site;
    t->far = 0;
}
INLINE Ref take_thrown(Thread *t) {
    t->caught = t->thrown;
    t->thrown = 0;
    return t->caught;
}
INLINE bool is_fault(Ref thrown) { return (u64)thrown < UNCAUGHT; }
INLINE i32 pending_fault(Thread *t) { return is_fault(t->thrown) ? (i32)(u64)take_thrown(t) : 0; }
INLINE i32 fault_operand(Thread *t, i32 which) { return which ? t->second : t->first; }
INLINE void adopt_fault(Thread *t, Ref exception) {
    header(exception)->length = t->origin;
    t->caught = exception;
}
[[noreturn]] INLINE void fail_uncaught(Thread *t, u32 site) {
    Status *status = t->status;
    if (atomicCAS(&status->failure, 0u, is_fault(t->thrown) ? (u32)(u64)t->thrown : (u32)UNCAUGHT) == 0) {
        status->origin = t->origin;
        status->outermost = site;
        status->first = t->first;
        status->second = t->second;
        status->near = t->near;
        status->far = t->far;
        status->thrown = t->thrown;
    }
    leave();
}
// The thread's state is in the kernel's own frame, at the top of the stack.
INLINE bool stack_has_room(Thread *t) {
    volatile char here;
    return (i64)((u64)t - (u64)&here) < (i64)t->stack_bytes;
}

INLINE u64 elapsed(Status *status) {
    u64 time = now(), started = *(volatile u64 *)&status->started;
    if (!started) atomicCAS(&status->started, 0ull, time);
    return started && time > started ? time - started : 0;
}
INLINE i64 current_milliseconds(Thread *t) { return t->status->milliseconds + elapsed(t->status) / 1000000; }

// Leaves if the launch has failed or is out of time, so that nobody waits for a thread that is gone.
INLINE void check_launch(Status *status) {
    if (peek(&status->failure)) leave();
    if (TIMED && elapsed(status) > status->time_limit) fail(status, TIME_UP, 0);
}
INLINE void tick(Thread *t) { if (!(++t->ticks & 1023)) check_launch(t->status); }
INLINE void pause(Thread *t) {
    yield();
    if (!(++t->ticks & 255)) check_launch(t->status);
}

// Bounds on backing off, in nanoseconds. On an H100, a longer rest leaves a contended monitor idle.
const u32 SHORTEST_REST = 64, LONGEST_REST = 1 << 15;

INLINE i32 identity_hash(Thread *t, Ref object) {
    if (!object) return 0;
    u32 hash = peek(&header(object)->hash);
    if (hash) return hash;
    u64 mixed = ((u64)object + ++t->ticks * 0x9e3779b97f4a7c15ull) * 0xbf58476d1ce4e5b9ull;
    u32 fresh = greatest((u32)(mixed >> 33), 1u), old = atomicCAS(&header(object)->hash, 0u, fresh);
    return old ? old : fresh;
}

// Shared memory holds Rootbeer's scratch bytes, if they are used, and then the shared arrays.
INLINE void clear_shared_arrays(Thread *t) {
    for (u32 at = SCRATCH_BYTES + 16 * number_in_block(); at < SHARED_BYTES; at += 16 * BLOCK_THREADS)
        *(uint4 *)(shared_memory + at) = uint4{};
    t->shared = SCRATCH_BYTES;
    barrier(t);
}
// Each thread of a block works out the same place, unless they ask for different arrays.
INLINE Ref shared_array(Thread *t, u32 type, i32 length, u32 element_bytes, u32 site) {
    u64 bytes = (sizeof(Header) + (u64)length * element_bytes + 15) & ~15ull;
    if (t->shared + bytes > SHARED_BYTES) fail(t->status, SHARED_FULL, site);
    Ref array = shared_memory + t->shared;
    t->shared += bytes;
    u32 *hash = &header(array)->hash, claim = type << 24 | length, seen = *(volatile u32 *)hash;
    if (!seen) seen = atomicCAS(hash, 0u, claim);
    if (seen && seen != claim) fail(t->status, SHARED_DIFFERS, site);
    header(array)->type = type;
    header(array)->length = length;
    return array;
}
INLINE i64 read_scratch(Thread *, i32 offset, i32 bytes) {
    if (bytes == 4 && offset % 4 == 0) return *(u32 *)(shared_memory + offset);
    if (bytes == 8 && offset % 8 == 0) return *(i64 *)(shared_memory + offset);
    u64 bits = 0;
    for (i32 at = 0; at < bytes; at++) bits |= (u64)(u8)shared_memory[offset + at] << 8 * at;
    return bits;
}
INLINE void write_scratch(Thread *, i32 offset, i32 bytes, i64 bits) {
    if (bytes == 4 && offset % 4 == 0) *(u32 *)(shared_memory + offset) = bits;
    else if (bytes == 8 && offset % 8 == 0) *(i64 *)(shared_memory + offset) = bits;
    else for (i32 at = 0; at < bytes; at++) shared_memory[offset + at] = bits >> 8 * at;
}
