// The kernels' parameters. They mirror engine.rs and geometry.rs, where each field is described.

typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

struct Geometry {
    u64 buckets;
    u32 slot_bits, low_bits, high_bits, hash_bits, remainder_bits, padding;
};

struct Table {
    u64 address;
    Geometry geometry;
};

struct Node {
    u64 *entries;
    u32 *index;
    u32 index_mask, limit;
};

struct Control {
    u64 head, remaining, next, states, transitions, earlier_transitions, levels, halt, witness;
};

// What all blocks add to during one slice.
struct Tally {
    u64 appended, transitions, halt;
};

// Apart from the control, it starts each launch at 0.
struct Board {
    Control control;
    u64 arrivals;
    // Used in turn, so that one can be cleared while the blocks read the last and fill the next.
    Tally tallies[3];
    // Over all launches: the transitions that have been taken, and each measure's peak.
    u64 notes[SET_WORDS + MEASURES];
};

struct Form {
    u32 is_key, is_tagged;
};

struct Job {
    u64 task;
    Table table, old_table;
    u32 *node_counts, *marks;
    u64 *filter, filter_words;
    u64 *keys;
    u16 *tags;
    u64 queue_capacity, queue_room, table_room, slice, run_on;
    Form form;
    // A tag leaves the states in these two aligned only for 16 bits.
    const u16 *inbox;
    u16 *outbox;
    u64 *bin_counts;
    u64 bin_capacity, bins, rank, is_partial, first, count, argument;
    // What the GPU engine appends.
    Board *board;
    const u32 *ints;
    const u64 *words;
#if IS_WIDE
    const Node *nodes;
#else
    Node nodes[NODES + 1];
#endif
};

static_assert(sizeof(Job) == JOB_BYTES + 24 + sizeof(Job::nodes), "Job differs from the host's");
static_assert(sizeof(Control) == CONTROL_BYTES, "Control differs from the host's");
