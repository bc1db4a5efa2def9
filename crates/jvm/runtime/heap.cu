// Allocation and reclamation.
//
// A thread takes chunks from the launch's heap, each twice the last, and fills the newest from
// `top` to `limit`. What lies from `pinned` to `top` is private: nothing outside that range points
// into it. Storing a private object anywhere else pins all that the thread has made so far.
// At the head of a loop, the private objects made since the loop began can therefore be reached only
// from the loop's own variables and from older private objects, and are compacted in place.

struct Type {
    u32 bytes;  // of an object, or of one element
    u16 first_reference, references;  // a range of REFERENCE_OFFSETS
    u16 component;  // for an array; otherwise NO_TYPE
    bool holds_references;
};
const u16 NO_TYPE = 0xffff;
INLINE const Type &type_of(Ref object);
INLINE u32 reference_offset(u32 index);
OUTLINE bool is_subtype(u32 type, u32 of);

const u64 LARGEST_CHUNK = 64 << 20;
INLINE u64 rounded(u64 bytes) { return (bytes + 15) & ~15ull; }
INLINE u64 size_of(Ref object) {
    const Type &type = type_of(object);
    return type.component == NO_TYPE ? type.bytes : rounded(sizeof(Header) + (u64)header(object)->length * type.bytes);
}

INLINE Ref take_from_heap(Thread *t, u64 bytes, u32 site) {
    u64 start = atomicAdd(&t->status->heap_top, bytes);
    if (start + bytes > t->status->heap_end) fail(t->status, HEAP_FULL, site);
    return (Ref)start;
}
INLINE Ref initialize(Ref object, u32 type, u64 bytes, i32 length) {
    *(uint4 *)object = uint4{type, 0, 0, (u32)length};
#pragma unroll 1
    for (u64 at = sizeof(Header); at < bytes; at += 16) *(uint4 *)(object + at) = uint4{};
    return object;
}
HELPER void start_chunk(Thread *t, u64 bytes, u32 site) {
    t->chunk = greatest(t->chunk ? least(2 * t->chunk, LARGEST_CHUNK) : t->status->first_chunk, bytes);
    Ref start = take_from_heap(t, t->chunk, site);
    if (t->top != t->pinned) release_fence();
    t->pinned = t->top = start;
    t->limit = t->top + t->chunk;
}
INLINE Ref take_from_chunk(Thread *t, u64 bytes, u32 site) {
    if (bytes > (u64)(t->limit - t->top)) start_chunk(t, bytes, site);
    t->top += bytes;
    return t->top - bytes;
}
HELPER Ref allocate(Thread *t, u32 type, u64 bytes, i32 length, u32 site) {
    return initialize(take_from_chunk(t, bytes, site), type, bytes, length);
}
// With the loop unrolled in line, the compiler drops the zeros that a constructor overwrites.
template <u32 BYTES> INLINE Ref new_object(Thread *t, u32 type, u32 site) {
    if (BULKY) return allocate(t, type, BYTES, 0, site);
    Ref object = initialize(take_from_chunk(t, BYTES, site), type, sizeof(Header), 0);
#pragma unroll 8
    for (u32 at = sizeof(Header); at < BYTES; at += 16) *(uint4 *)(object + at) = uint4{};
    return object;
}
// The caller must publish it by a volatile access.
INLINE Ref allocate_shared(Thread *t, u32 type, u64 bytes, u32 site) {
    return initialize(take_from_heap(t, bytes, site), type, bytes, 0);
}
INLINE Ref new_array(Thread *t, u32 type, u32 element_bytes, i32 length, u32 site) {
    return allocate(t, type, rounded(sizeof(Header) + (u64)length * element_bytes), length, site);
}
INLINE Ref new_throwable(Thread *t, u32 type, u32 bytes, u32 site) {
    t->caught = 0;
    return allocate(t, type, bytes, site, site);
}

INLINE bool is_private(Thread *t, Ref object) { return (u64)object - (u64)t->pinned < (u64)(t->top - t->pinned); }
// Comes before each store of a reference. The fence shows other threads the object before its address.
HELPER void share(Thread *t, Ref holder, Ref object) {
    if (is_private(t, object) && !is_private(t, holder)) {
        t->pinned = t->top;
        release_fence();
    }
}

// While objects are kept, this comes before each store of a reference too. It tells the host whether
// they may now refer to the new heap, or to what was sent for this launch alone.
enum { KEPT_HOLDS_NEW = 1, KEPT_HOLDS_PASSING = 2, NEW_HOLDS_PASSING = 4 };
HELPER void note_store(Thread *t, Ref holder, Ref object) {
    const Status &status = *t->status;
    const u64 floor = status.retained_heap.start + status.retained_heap.bytes;
    const Range heap = {floor, status.heap_end - floor}, shared = {(u64)shared_memory, SHARED_BYTES};
    const bool passes = status.image.holds(object) || status.large_arrays.holds(object) || shared.holds(object);
    const u32 kind = status.kept.holds(holder) || status.retained_heap.holds(holder)
        ? passes ? KEPT_HOLDS_PASSING : heap.holds(object) ? KEPT_HOLDS_NEW : 0
        : passes && heap.holds(holder) ? NEW_HOLDS_PASSING : 0;
    if (kind & ~t->stores) {
        t->stores |= kind;
        if (kind & ~peek(&t->status->stores)) atomicOr(&t->status->stores, kind);
    }
}

template <class F> INLINE void for_each_reference(Ref object, F visit) {
    const Type &type = type_of(object);
    i32 count = type.holds_references ? header(object)->length : type.references;
#pragma unroll 1
    for (i32 at = 0; at < count; at++)
        visit(type.holds_references ? element<Ref>(object, at) : field<Ref>(object, reference_offset(type.first_reference + at)));
}

OUTLINE Ref copy_object(Thread *t, Ref original, u32 site) {
    u64 bytes = size_of(original);
    Ref copy = allocate(t, header(original)->type, bytes, header(original)->length, site);
    for (u64 at = sizeof(Header); at < bytes; at += 16) *(uint4 *)(copy + at) = *(uint4 *)(original + at);
    if (KEEPS) for_each_reference(copy, [=](Ref *slot) { note_store(t, copy, *slot); });
    return copy;
}

INLINE bool may_hold(Ref array, Ref object) {
    return !object || is_subtype(header(object)->type, type_of(array).component);
}
template <class T> INLINE void move_elements(Ref from, i32 start, Ref to, i32 place, i32 count) {
    T *source = element<T>(from, start), *target = element<T>(to, place);
    bool backwards = from == to && start < place;
#pragma unroll 1
    for (i32 done = 0; done < count; done++) {
        i32 at = backwards ? count - 1 - done : done;
        target[at] = source[at];
    }
}
// System.arraycopy. Returns the number of the fault that stops it, or 0.
OUTLINE u32 copy_elements(Thread *t, Ref from, i32 start, Ref to, i32 place, i32 count) {
    if (!from || !to) return NULL_POINTER;
    const Type &source = type_of(from), &target = type_of(to);
    bool same = source.component == target.component;
    if (source.component == NO_TYPE || !(same || (source.holds_references && target.holds_references))) return STORE;
    if ((start | place | count) < 0 || count > header(from)->length - start || count > header(to)->length - place) return BOUNDS;
    i32 allowed = count;
    for (i32 at = 0; source.holds_references && from != to && at < allowed; at++) {
        Ref object = *element<Ref>(from, start + at);
        if (KEEPS) note_store(t, to, object);
        if (same || may_hold(to, object)) share(t, to, object);
        else allowed = at;
    }
    if (source.bytes == 1) move_elements<u8>(from, start, to, place, allowed);
    else if (source.bytes == 2) move_elements<u16>(from, start, to, place, allowed);
    else if (source.bytes == 4) move_elements<u32>(from, start, to, place, allowed);
    else move_elements<u64>(from, start, to, place, allowed);
    return allowed == count ? 0 : STORE;
}

// Compacts the objects from `young` to `top`. A private object's monitor is free or this thread's, so
// its owner word can serve first as a list's link, then as its new place.
struct Compaction {
    static const u16 LIVE = 0x8000;
    Ref pinned, young, top, *roots;
    u32 root_count;

    __device__ bool is_young(Ref object) const { return (u64)object - (u64)young < (u64)(top - young); }
    __device__ Ref new_place(Ref object) const { return young + header(object)->owner * 16ull; }

    template <class F> __device__ void for_each_root(F visit) const {
#pragma unroll 1
        for (u32 at = 0; at < root_count; at++) visit(roots + at);
        for (Ref old = pinned; old < young; old += size_of(old)) for_each_reference(old, visit);
    }

    template <class F> __device__ void for_each_live(F visit) const {
        for (Ref object = young, next; object < top; object = next) {
            next = object + size_of(object);
            if (header(object)->entries & LIVE) visit(object, next - object);
        }
    }
};

// Returns the new top.
OUTLINE Ref compact(Compaction range) {
    u32 unscanned = 0;
    auto mark = [&](Ref *slot) {
        if (!range.is_young(*slot) || header(*slot)->entries & Compaction::LIVE) return;
        header(*slot)->entries |= Compaction::LIVE;
        header(*slot)->owner = unscanned;
        unscanned = (*slot - range.young) / 16 + 1;
    };
    range.for_each_root(mark);
    if (!unscanned) return range.young;
    while (unscanned) {
        Ref object = range.young + (unscanned - 1) * 16ull;
        unscanned = header(object)->owner;
        for_each_reference(object, mark);
    }
    u64 kept = 0;
    range.for_each_live([&](Ref object, u64 bytes) { header(object)->owner = kept / 16; kept += bytes; });
    auto forward = [&](Ref *slot) { if (range.is_young(*slot)) *slot = range.new_place(*slot); };
    range.for_each_root(forward);
    range.for_each_live([&](Ref object, u64) { for_each_reference(object, forward); });
    range.for_each_live([&](Ref object, u64 bytes) {
        Ref place = range.new_place(object);
        header(object)->entries &= ~Compaction::LIVE;
        header(object)->owner = header(object)->entries ? thread_number() + 1u : 0;
#pragma unroll 1
        for (u64 at = 0; at < bytes; at += 16) *(uint4 *)(place + at) = *(uint4 *)(object + at);
    });
    return range.young + kept;
}

// Whether a loop has used half of the room that it had, and enough to pay for scanning what is older.
INLINE bool should_reclaim(Thread *t, Ref since) {
    Ref base = greatest(since, t->pinned);
    return t->top - base > t->limit - t->top && t->top - base > (base - t->pinned) / 4;
}
INLINE Ref reclaim(Thread *t, Ref loop_start, Ref *roots, u32 root_count) {
    return t->top = compact({t->pinned, greatest(loop_start, t->pinned), t->top, roots, root_count});
}
