// Lock-free probes of the visited table and of the nodes.
//
// A slot is written once and never changes, so a stale load can only show it empty, and the
// compare-and-swap that follows then tells the truth. No fence is needed.

#define INLINE __device__ __forceinline__

INLINE u64 low_ones(u32 bits) { return (1ull << bits) - 1; }

INLINE u64 scramble(u64 value) {
    const u64 product = value * MULTIPLIER_0;
    return (product ^ product >> 32) * MULTIPLIER_1;
}

INLINE u64 mix(const Geometry &g, u64 value, u64 first, u64 second) {
    const u64 mask = ~0ull >> 64 - g.hash_bits;
    const u64 product = value * first & mask;
    return (product ^ product >> (g.hash_bits + 1) / 2) * second & mask;
}

INLINE u64 compact(const Geometry &g, u64 key) { return (u32)key | key >> 32 << g.low_bits; }
INLINE u64 spread(const Geometry &g, u64 bits) { return (bits & low_ones(g.low_bits)) | bits >> g.low_bits << 32; }

// The key that a filled slot stands for.
INLINE u64 key_of(const Geometry &g, u64 bucket, u64 slot) {
    const u32 taken = (slot & MAX_STEPS) - 1, travelled = taken / 2 * (taken / 2 + 1);
    bucket ^= taken % 2;
    while (bucket < travelled) bucket += g.buckets;
    const u64 home = bucket - travelled;
    const u32 shift = __ffsll(g.buckets) - 1, scale = g.hash_bits - shift;
    const u64 odd = g.buckets >> shift;
    const u64 first = odd == 1 ? home << scale : (home / odd << scale) + ((home % odd << scale) + odd - 1) / odd;
    const u64 hash = first + (((slot >> STEP_BITS) - first) & low_ones(g.remainder_bits));
    return spread(g, mix(g, hash, INVERSE_1, INVERSE_0));
}

enum Probe { NEW, KNOWN, NO_SLOT };

// With `slot` the key is only looked for, and its place is returned there. Buckets are read with
// ordinary loads, since streaming loads and a cache of keys in shared memory are both slower.
template <class Slot> INLINE Probe probe_hashed(const Table &table, u64 key, u64 *slot) {
    constexpr int N = 32 / sizeof(Slot);
    const Geometry &g = table.geometry;
    const u64 hash = mix(g, compact(g, key), MULTIPLIER_0, MULTIPLIER_1);
    u64 bucket = __umul64hi(hash << (64 - g.hash_bits), g.buckets);
    Slot value = (hash & low_ones(g.remainder_bits)) << STEP_BITS;
#pragma unroll 1
    for (u32 steps = 1; steps <= MAX_STEPS; steps++) {
        value++;
        Slot *slots = (Slot *)table.address + N * bucket;
        union {
            uint4 halves[2];
            Slot held[N];
        } loaded = {{__ldcg((const uint4 *)slots), __ldcg((const uint4 *)slots + 1)}};
        int matching = N, empty = N;
#pragma unroll
        for (int i = N - 1; i >= 0; i--) {
            matching = loaded.held[i] == value ? i : matching;
            empty = loaded.held[i] == 0 ? i : empty;
        }
        if (matching < N) {
            if (slot) *slot = N * bucket + matching;
            return KNOWN;
        }
#pragma unroll 1
        for (; !slot && empty < N; empty++) {
            const Slot held = atomicCAS(slots + empty, (Slot)0, value);
            if (held == 0) return NEW;
            if (held == value) return KNOWN;
        }
        bucket = (bucket ^ 1) + (steps % 2 ? 0 : steps);
        if (bucket >= g.buckets) bucket -= g.buckets;
    }
    return NO_SLOT;
}

INLINE Probe probe(const Table &table, u64 key, u64 *slot = nullptr) {
    if (table.geometry.slot_bits == 32) return probe_hashed<u32>(table, key, slot);
    if (table.geometry.slot_bits == 64) return probe_hashed<u64>(table, key, slot);
    const u64 position = compact(table.geometry, key);
    u32 *word = (u32 *)table.address + position / 32;
    const u32 bit = 1u << position % 32;
    return __ldcg(word) & bit || atomicOr(word, bit) & bit ? KNOWN : NEW;
}

// A node's index is searched from the start of a group of slots. The bits that a slot does not need
// for a number hold some of the value's hash, so that nearly always only the right entry is loaded.
constexpr int GROUP = 8;

struct Lookup {
    u32 position, check;

    INLINE Lookup(const Node &node, u64 value) {
        const u64 hash = scramble(value);
        position = hash >> 32 & node.index_mask & -GROUP;
        check = (u32)hash & ~node.index_mask;
    }
};

// An entry whose number is known, though its store may still be on its way.
INLINE u64 entry(const Node &node, u32 id) {
    u64 held = node.entries[id];
    while (!(held & FILLED)) held = ((volatile u64 *)node.entries)[id];
    return held & ~FILLED;
}

// One more than the number that a value probably has, or 0.
INLINE u32 candidate(const Node &node, u64 value) {
    const Lookup lookup(node, value);
    u32 found = 0;
#pragma unroll
    for (int quad = 0; quad < GROUP / 4; quad++) {
        const uint4 loaded = ((const uint4 *)(node.index + lookup.position))[quad];
        const u32 slots[] = {loaded.x, loaded.y, loaded.z, loaded.w};
#pragma unroll
        for (const u32 held : slots) found = (held ^ lookup.check) - 1 < node.limit ? held ^ lookup.check : found;
    }
    return found;
}

// The number of a value, which is given the next one if it has none. BUSY if the node is full.
__device__ __noinline__ u32 search_or_add(Node node, u32 *count, u64 value) {
    Lookup lookup(node, value);
    for (;;) {
        u32 *slot = node.index + lookup.position;
        u32 held = *slot;
        if (held == 0 || held == BUSY) held = atomicCAS(slot, 0, BUSY);
        if (held == 0) {
            const u32 id = min(*(volatile u32 *)count < node.limit ? atomicAdd(count, 1) : node.limit, node.limit);
            if (id < node.limit) ((volatile u64 *)node.entries)[id] = value | FILLED;
            // Nobody has probed past a busy slot, so it may become empty again.
            atomicExch(slot, id < node.limit ? id + 1 | lookup.check : 0);
            return id < node.limit ? id : BUSY;
        }
        if (held == BUSY) continue;
        const u32 id = (held ^ lookup.check) - 1;
        if (id < node.limit && entry(node, id) == value) return id;
        lookup.position = lookup.position + 1 & node.index_mask;
    }
}

// A wide state is in memory anyway, and unrolling the loops over it would only slow NVRTC.
constexpr int WORD_UNROLLING = IS_WIDE ? 4 : 2 * WORDS;

// A packed state, with the number that each node gives to its part of it.
struct State {
    u64 words[WORDS];
    u32 ids[NODES + 1];
};

#if IS_WIDE
// The children of each pair but the root. A node's number is above those of its children.
#define CHILDREN_OF(node, left, right) {left, right},
__device__ const u16 CHILDREN[][2] = {PAIRS_UPWARD(CHILDREN_OF)};
// The root has the number NODES.
__device__ const u16 PARENTS[] = {PARENT_LIST};

INLINE void unfold(const Job &job, u64 key, State &state) {
    state.ids[ROOT_LEFT] = key;
    state.ids[ROOT_RIGHT] = key >> 32;
#pragma unroll 1
    for (int node = NODES - 1; node >= WORDS; node--) {
        const u64 both = entry(job.nodes[node], state.ids[node]);
        state.ids[CHILDREN[node - WORDS][0]] = both;
        state.ids[CHILDREN[node - WORDS][1]] = both >> 32;
    }
#pragma unroll 4
    for (int word = 0; word < WORDS; word++) state.words[word] = entry(job.nodes[word], state.ids[word]);
}

// Each lane goes through its own changed nodes, so lanes that changed different words work at once.
template <bool has_parent> INLINE bool fold(const Job &job, const u64 *words, const State &parent, u64 &key) {
    u32 ids[NODES];
    u64 changed[NODES / 64 + 1] = {};
    const auto mark = [&](int node) { changed[node / 64] |= 1ull << node % 64; };
    const auto id = [&](int node) { return changed[node / 64] >> node % 64 & 1 ? ids[node] : parent.ids[node]; };
    const auto first_changed = [&](int from) {
        int chunk = from / 64;
        u64 bits = changed[chunk] & ~0ull << from % 64;
        while (!bits) bits = changed[++chunk];
        return 64 * chunk + __ffsll(bits) - 1;
    };
    mark(NODES);
#pragma unroll 4
    for (int word = 0; word < WORDS; word++) {
        if (!has_parent || words[word] != parent.words[word]) mark(word);
    }
#pragma unroll 1
    for (int node = first_changed(0); node < NODES; node = first_changed(node + 1)) {
        const u64 value = node < WORDS ? words[node] : id(CHILDREN[node - WORDS][0]) | (u64)id(CHILDREN[node - WORDS][1]) << 32;
        mark(PARENTS[node]);
        const Node table = job.nodes[node];
        const u32 guess = candidate(table, value);
        const bool is_right = guess && table.entries[guess - 1] == (value | FILLED);
        ids[node] = is_right ? guess - 1 : search_or_add(table, job.node_counts + node, value);
        if (ids[node] == BUSY) return false;
    }
    key = id(ROOT_LEFT) | (u64)id(ROOT_RIGHT) << 32;
    return true;
}
#else
INLINE void unfold(const Job &job, u64 key, State &state) {
    state.words[0] = key;
#if NODES
    state.ids[ROOT_LEFT] = key;
    state.ids[ROOT_RIGHT] = key >> 32;
#define SPLIT(node, left, right) { \
        const u64 both = entry(job.nodes[node], state.ids[node]); \
        state.ids[left] = both; \
        state.ids[right] = both >> 32; \
    }
    PAIRS_DOWNWARD(SPLIT)
#pragma unroll
    for (int word = 0; word < WORDS; word++) state.words[word] = entry(job.nodes[word], state.ids[word]);
#endif
}

// The key of a vector, unless a node is full. Parts that equal the parent's need no probe.
template <bool has_parent> INLINE bool fold(const Job &job, const u64 *words, const State &parent, u64 &key) {
    key = words[0];
    bool fits = true;
#if NODES
    // The words go through each stage together, so that their loads overlap.
    u32 ids[NODES];
    u64 values[NODES], held[NODES];
    bool differs[NODES];
#define GUESS(node, value, is_same) \
    values[node] = value; \
    differs[node] = !(has_parent && (is_same)); \
    ids[node] = differs[node] ? candidate(job.nodes[node], values[node]) : 0;
#define LOAD(node) held[node] = ids[node] ? job.nodes[node].entries[ids[node] - 1] : 0;
#define SETTLE(node) \
    ids[node] = differs[node] ? ids[node] - 1 : parent.ids[node]; \
    if (fits && differs[node] && held[node] != (values[node] | FILLED)) { \
        ids[node] = search_or_add(job.nodes[node], job.node_counts + node, values[node]); \
        fits = ids[node] != BUSY; \
    }
#pragma unroll
    for (int first = 0; first < WORDS; first += 4) {
        const int end = first + 4 < WORDS ? first + 4 : WORDS;
#pragma unroll
        for (int word = first; word < end; word++) { GUESS(word, words[word], words[word] == parent.words[word]) }
#pragma unroll
        for (int word = first; word < end; word++) { LOAD(word) }
#pragma unroll
        for (int word = first; word < end; word++) { SETTLE(word) }
    }
#define JOIN(node, left, right) \
    GUESS(node, ids[left] | (u64)ids[right] << 32, !differs[left] && !differs[right]) LOAD(node) SETTLE(node)
    PAIRS_UPWARD(JOIN)
    key = ids[ROOT_LEFT] | (u64)ids[ROOT_RIGHT] << 32;
#endif
    return fits;
}
#endif
