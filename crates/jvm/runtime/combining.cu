// Atomic updates whose results are not used, which threads can therefore combine before making them.

#define COMBINING(name, combined, neutral) \
    struct name { \
        template <class T> INLINE T of(T a, T b) { return combined; } \
        template <class T> INLINE T identity() { return neutral; } \
        template <class T> INLINE void apply(T *place, T value) { atomic_##name(place, value); } \
    };
template <class T> INLINE T total(T a, T b) { return (u64)a + (u64)b; }
INLINE double total(double a, double b) { return a + b; }
template <class T> INLINE T largest() { return ~0ull >> (65 - 8 * sizeof(T)); }
COMBINING(Add, total(a, b), 0)
COMBINING(Min, least(a, b), largest<T>())
COMBINING(Max, greatest(a, b), ~largest<T>())
// Their identities are -0.0 and the two infinities.
COMBINING(AddDouble, double_bits(bits_double(a) + bits_double(b)), 1ull << 63)
COMBINING(MinDouble, double_bits(least(bits_double(a), bits_double(b))), 0x7ffull << 52)
COMBINING(MaxDouble, double_bits(greatest(bits_double(a), bits_double(b))), 0xfffull << 52)

// The lanes that name one place form a list, which pointer jumping sums into its first lane.
template <class Operator, class T, class F> INLINE T combine_in_warp(T *place, T value, F apply) {
    const u32 lanes = __activemask(), own = lane_number(), alike = __match_any_sync(lanes, (u64)place);
    for (i32 next = __ffs(alike & ~1u << own) - 1; __any_sync(lanes, next >= 0);) {
        const T theirs = __shfl_sync(lanes, value, next & 31);
        const i32 after = __shfl_sync(lanes, next, next & 31);
        if (next >= 0) value = Operator::of(value, theirs), next = after;
    }
    __syncwarp(lanes);
    if (own == __ffs(alike) - 1) apply(value);
    __syncwarp(lanes);
    return value;
}
template <class Operator, class T> INLINE T combine_in_warp(T *place, T value) {
    return combine_in_warp<Operator>(place, value, [=](T combined) { Operator::apply(place, combined); });
}

// Where nothing in the kernel can look at a field, a thread keeps its updates until it turns to another place.
template <class Operator, class T> INLINE void flush(Deferred deferred) {
    if (deferred.place) combine_in_warp<Operator>((T *)deferred.place, (T)deferred.value);
}
template <class Operator, class T> INLINE void defer(Deferred &deferred, bool is_shared, T *place, T value) {
    if (!is_shared) {
        *place = Operator::of(*place, value);
    } else if (deferred.place == place) {
        deferred.value = Operator::of((T)deferred.value, value);
    } else {
        flush<Operator, T>(deferred);
        deferred = {place, value};
    }
}

// At their end, the threads of a block pool their updates of the first place that any of them names.
// The last one to end makes the update, so none waits for another.
struct Pool {
    u64 place;
    i64 value;
    u32 ended;
};
template <class Operator, class T> INLINE void open_pool(Pool &pool) {
    if (threadIdx.x != 0) return;
    pool = {};
    *(T *)&pool.value = Operator::template identity<T>();
}
template <class Operator, class T> INLINE void flush(Deferred deferred, Pool &pool) {
    T *place = (T *)deferred.place, *pooled = (T *)&pool.value;
    if (place) combine_in_warp<Operator>(place, (T)deferred.value, [&](T combined) {
        const u64 first = atomicCAS(&pool.place, 0ull, (u64)place);
        Operator::apply(!first || first == (u64)place ? pooled : place, combined);
    });
    __threadfence_block();
    if (atomicAdd(&pool.ended, 1u) + 1 < blockDim.x) return;
    __threadfence_block();
    if (T *chosen = (T *)*(volatile u64 *)&pool.place) Operator::apply(chosen, (T)*(volatile T *)pooled);
}

// A box that a map's merges total in place, as Maps.java explains. It is theirs for one launch.
INLINE void open_box(Thread *t, Ref box) { header(box)->length = t->status->launch; }
INLINE i32 is_open_box(Thread *t, Ref box) { return header(box)->length == t->status->launch; }
template <class T> INLINE void combine_box(Thread *, Ref box, i32 which, T value) {
    T *place = field<T>(box, sizeof(Header));
    if (which == 0) combine_in_warp<Add>(place, value);
    else if (which == 1) combine_in_warp<Min>(place, value);
    else combine_in_warp<Max>(place, value);
}

// For combining by a function that is written in Java.
INLINE i32 lanes_with(Thread *, Ref object) { return __match_any_sync(__activemask(), (u64)object); }
INLINE i32 own_lane(Thread *) { return lane_number(); }
INLINE void await_lanes(Thread *, i32 lanes) { __syncwarp(lanes); }
INLINE i64 value_of_lane(Thread *, i32 lanes, i64 value, i32 lane) { return __shfl_sync(lanes, value, lane); }
