// A thread's state, exceptions, the end of a failed launch, atomics and monitors.

// Every object starts with this, at a multiple of 16 bytes. Image.java writes the same.
struct Header {
    u16 type;
    u16 entries;  // how often its monitor's owner has entered
    u32 hash;
    u32 owner;
    i32 length;  // also the site that made a Throwable, and the class that a Class stands for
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
};
enum { NULL_POINTER = 1, BOUNDS, ZERO, NEGATIVE, CAST, STORE, STACK, UNCAUGHT, HEAP_FULL, UNSUPPORTED,
       TIME_UP, SHARED_FULL, SHARED_DIFFERS };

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
    u32 delay, shared, ticks, stack_bytes;
};

INLINE Header *header(Ref object) { return (Header *)object; }
template <class T> INLINE T *field(Ref object, u32 offset) { return (T *)(object + offset); }
template <class T> INLINE T *element(Ref array, i64 index) { return (T *)(array + sizeof(Header)) + index; }

#ifndef EMULATED
[[noreturn]] INLINE void leave() { asm volatile("exit;"); __builtin_unreachable(); }
INLINE void rest(u32 nanoseconds) { __nanosleep(nanoseconds); }
INLINE void yield() {}
INLINE u64 now() { u64 time; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time)); return time; }
INLINE bool try_acquire(u32 *owner, u32 me) {
    u32 old;
    asm volatile("atom.acquire.gpu.cas.b32 %0, [%1], 0, %2;" : "=r"(old) : "l"(owner), "r"(me) : "memory");
    return old == 0;
}
INLINE void release(u32 *owner) { asm volatile("st.release.gpu.b32 [%0], 0;" :: "l"(owner) : "memory"); }
template <class T> INLINE T acquire(T *place) {
    u64 bits;
    if (sizeof(T) == 1) asm volatile("ld.acquire.gpu.u8 %0, [%1];" : "=l"(bits) : "l"(place) : "memory");
    if (sizeof(T) == 2) asm volatile("ld.acquire.gpu.u16 %0, [%1];" : "=l"(bits) : "l"(place) : "memory");
    if (sizeof(T) == 4) asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=l"(bits) : "l"(place) : "memory");
    if (sizeof(T) == 8) asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(bits) : "l"(place) : "memory");
    T value;
    memcpy(&value, &bits, sizeof(T));
    return value;
}
INLINE u32 peek(u32 *word) {
    u32 value;
    asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}
INLINE bool is_first_to_want(u32 lanes, u32 *owner) {
    u32 earlier;
    asm("mov.u32 %0, %%lanemask_lt;" : "=r"(earlier));
    return !(__match_any_sync(lanes, (u64)owner) & earlier);
}
// Lets the first of the lanes that expect one value at one place try for all of them. If it makes a
// change, the others come just after it, and fail. Returns whether this lane has its answer in `old`.
template <class T, class F> INLINE bool try_for_warp(T *place, T expected, T value, T &old, F attempt) {
    u64 wanted = 0, found = 0;
    memcpy(&wanted, &expected, sizeof(T));
    u32 lanes = __activemask(), own;
    lanes = __match_any_sync(lanes, (u64)place) & __match_any_sync(lanes, wanted);
    asm("mov.u32 %0, %%laneid;" : "=r"(own));
    const u32 first = __ffs(lanes) - 1;
    __syncwarp(lanes);
    if (own == first) {
        old = attempt();
        memcpy(&found, &old, sizeof(T));
        if (found == wanted) memcpy(&found, &value, sizeof(T));
    }
    __syncwarp(lanes);
    found = __shfl_sync(lanes, found, first);
    if (own != first) memcpy(&old, &found, sizeof(T));
    return own == first || found != wanted;
}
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

// Leaves if the launch has failed or is out of time, so that nobody waits for a thread that is gone.
INLINE void check_launch(Status *status) {
    if (peek(&status->failure)) leave();
    if (!TIMED) return;
    u64 time = now(), started = *(volatile u64 *)&status->started;
    if (!started) atomicCAS(&status->started, 0ull, time);
    else if (time > started && time - started > status->time_limit) fail(status, TIME_UP, 0);
}
INLINE void tick(Thread *t) { if (!(++t->ticks & 1023)) check_launch(t->status); }
INLINE void pause(Thread *t) {
    yield();
    if (!(++t->ticks & 255)) check_launch(t->status);
}

// Bounds on backing off, in nanoseconds. On an H100, a longer rest leaves a contended monitor idle.
const u32 SHORTEST_REST = 64, LONGEST_REST = 1 << 15;

// The monitor. examples/java/monitor.litmus is this protocol; the rest only decides who tries when.
// A sleeping thread holds up its whole warp, so threads sleep only while none in their warp is
// inside a monitor, and only one of those that want the same monitor tries for it.
INLINE u32 *monitors_held() {
    static __shared__ u32 by_warp[(BLOCK_THREADS + 31) / 32];
    return by_warp + number_in_block() / 32;
}
INLINE void hold_no_monitors() {
    *monitors_held() = 0;
    __syncwarp();
}
OUTLINE void wait_for_monitor(Status *status, u32 *owner, u32 me) {
    for (u32 delay = SHORTEST_REST, seed = me / 32 * 2654435761u;;) {
        u32 lanes = __activemask();
        bool won = is_first_to_want(lanes, owner) && peek(owner) == 0 && try_acquire(owner, me);
        bool is_busy = __any_sync(lanes, won);
        if (won) return;
        seed = seed * 1664525u + 1013904223u;
        if (!(seed >> 28)) check_launch(status);
        if (is_busy || peek(monitors_held())) delay = SHORTEST_REST;
        else rest(delay / 2 + (seed >> 8) % delay);
        delay = least(delay * 2, LONGEST_REST);
        yield();
    }
}
INLINE void monitor_enter(Thread *t, Ref object) {
    u32 *owner = &header(object)->owner, me = thread_number() + 1u, seen = peek(owner);
    if (seen == me) {
        header(object)->entries++;
        return;
    }
    if (seen != 0 || !is_first_to_want(__activemask(), owner) || !try_acquire(owner, me))
        wait_for_monitor(t->status, owner, me);
    atomicAdd(monitors_held(), 1u);
    header(object)->entries = 1;
}
INLINE void monitor_exit(Thread *, Ref object) {
    if (--header(object)->entries) return;
    release(&header(object)->owner);
    atomicAdd(monitors_held(), ~0u);
}

// Volatile accesses are sequentially consistent: a full fence comes before each, and a read acquires.
// examples/java/volatile.litmus is this. Only other threads could tell, so private objects need neither.
template <class T> INLINE T load_volatile(bool is_shared, T *place) {
    if (!is_shared) return *place;
    __threadfence();
    return acquire(place);
}
template <class T, class V> INLINE void store_volatile(bool is_shared, T *place, V value) {
    if (is_shared) __threadfence();
    *(volatile T *)place = (T)value;
}
template <class T, class F> INLINE T update_volatile(bool is_shared, T *place, F relaxed_update) {
    if (is_shared) __threadfence();
    T old = relaxed_update();
    if (is_shared) acquire(place);
    return old;
}

template <int BYTES> struct Word { typedef u32 Type; };
template <> struct Word<8> { typedef u64 Type; };

// Replaces a value of any size atomically, through the word that holds it, and returns the old one.
template <class T, class F> INLINE T update(T *place, F change) {
    typedef typename Word<sizeof(T)>::Type W;
    u32 offset = (u64)place % sizeof(W);
    W *word = (W *)((char *)place - offset), mask = (W)-1 >> 8 * (sizeof(W) - sizeof(T));
    for (W seen = *(volatile W *)word;;) {
        W bits = seen >> 8 * offset & mask;
        T old;
        memcpy(&old, &bits, sizeof(T));
        T fresh = change(old);
        memcpy(&bits, &fresh, sizeof(T));
        W wanted = (seen & ~(mask << 8 * offset)) | bits << 8 * offset;
        if (wanted == seen) return old;
        W found = atomicCAS(word, seen, wanted);
        if (found == seen) return old;
        seen = found;
    }
}
template <class T> INLINE bool identical(T a, T b) { return a == b; }
INLINE bool identical(float a, float b) { return same_bits(a, b); }
INLINE bool identical(double a, double b) { return same_bits(a, b); }
template <class T> INLINE T atomic_CompareAndSwap(T *place, T expected, T value) {
    return update(place, [=](T old) { return identical(old, expected) ? value : old; });
}
// A warp that keeps failing at one place backs off, or a retry loop would take quadratic time.
template <class T> INLINE T compare_and_set(Thread *t, bool is_shared, T *place, T expected, T value) {
    if (!is_shared) {
        T old = *place;
        if (identical(old, expected)) *place = value;
        return old;
    }
    auto attempt = [=] { return atomic_CompareAndSwap(place, expected, value); };
    T old = update_volatile(true, place, [=] {
        T old;
        return try_for_warp(place, expected, value, old, attempt) ? old : attempt();
    });
    bool is_stuck = !__any_sync(__activemask(), identical(old, expected));
    t->delay = is_stuck && t->contended == place ? least(2 * t->delay + SHORTEST_REST, LONGEST_REST) : 0;
    t->contended = is_stuck ? place : nullptr;
    if (t->delay) rest(t->delay / 2 + (u32)now() * 2654435761u % t->delay);
    return old;
}
#define UPDATE(name, fresh) \
    template <class T> INLINE T atomic_##name(T *place, T value) { \
        return update(place, [=](T old) { return (T)(fresh); }); \
    }
#define BUILT_IN(name, function, T32, T64) \
    INLINE i32 atomic_##name(i32 *place, i32 value) { return function((T32 *)place, (T32)value); } \
    INLINE i64 atomic_##name(i64 *place, i64 value) { return function((T64 *)place, (T64)value); }
UPDATE(Swap, value) BUILT_IN(Swap, atomicExch, u32, u64)
UPDATE(Add, old + value) BUILT_IN(Add, atomicAdd, u32, u64)
UPDATE(And, old & value) BUILT_IN(And, atomicAnd, u32, u64)
UPDATE(Or, old | value) BUILT_IN(Or, atomicOr, u32, u64)
UPDATE(Xor, old ^ value) BUILT_IN(Xor, atomicXor, u32, u64)
UPDATE(Min, least(old, value)) BUILT_IN(Min, atomicMin, i32, i64)
UPDATE(Max, greatest(old, value)) BUILT_IN(Max, atomicMax, i32, i64)
#ifndef EMULATED
INLINE double atomic_Add(double *place, double value) { return atomicAdd(place, value); }
// The card's own addition flushes subnormal floats, which only a tiny addend can notice.
INLINE float atomic_Add(float *place, float value) {
    return fabsf(value) >= 0x1p-100f ? atomicAdd(place, value) : atomic_Add<float>(place, value);
}
#endif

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
