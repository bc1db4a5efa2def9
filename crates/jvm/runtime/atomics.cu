// Volatile and atomic accesses.

#ifndef EMULATED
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
// Lets the first of the lanes that expect one value at one place try for all of them. If it makes a
// change, the others come just after it, and fail. Returns whether this lane has its answer in `old`.
template <class T, class F> INLINE bool try_for_warp(T *place, T expected, T value, T &old, F attempt) {
    u64 wanted = 0, found = 0;
    memcpy(&wanted, &expected, sizeof(T));
    u32 lanes = __activemask(), own = lane_number();
    lanes = __match_any_sync(lanes, (u64)place) & __match_any_sync(lanes, wanted);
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
#endif

// Volatile accesses are sequentially consistent: a full fence comes before each, and a read acquires.
// examples/java/volatile.litmus is this. Only other threads could tell, so private objects need neither.
template <class T> INLINE T load_volatile(bool is_shared, T *place) {
    if (!is_shared) return *place;
    __threadfence();
    return acquire(place);
}
template <class T> INLINE T load_acquire(bool is_shared, T *place) { return is_shared ? acquire(place) : *place; }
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
INLINE Ref atomic_Swap(Ref *place, Ref value) { return (Ref)atomicExch((u64 *)place, (u64)value); }

// The JDK's adders and accumulators keep a double's bits in a long.
#define ON_BITS(name) \
    INLINE i64 atomic_##name##Double(i64 *place, i64 bits) { return double_bits(atomic_##name((double *)place, bits_double(bits))); }
ON_BITS(Add) ON_BITS(Min) ON_BITS(Max)
