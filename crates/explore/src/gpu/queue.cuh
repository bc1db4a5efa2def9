// How a warp's states go to the queue and to the outbox.

constexpr u32 ALL_LANES = ~0u;
constexpr int WARPS = BLOCK_THREADS / 32;
// How many of its transitions a lane offers to the warp at a time.
constexpr int OFFERED = 8;

struct WarpMemory {
    u64 keys[WARP_QUEUE];
    // A transition, and in the low five bits the lane whose state it leaves.
    u32 steps[32 * OFFERED];
    u16 tags[WARP_QUEUE];
};

INLINE u32 lane() { return threadIdx.x % 32; }

// A warp's new states, which go to the next level many at a time. All lanes call it together.
struct Appender {
    const Job &job;
    WarpMemory &memory;
    Tally &tally;
    // Where the slice's states go in the ring, and how many of them may.
    u64 tail, limit;
    u32 length = 0;
    // Why the warp must store nothing more. It is the same in all lanes.
    u64 halt = 0;

    INLINE Appender(const Job &job, const Control &control, Tally &tally, WarpMemory &memory) : job(job), memory(memory), tally(tally) {
        tail = control.head + control.remaining + control.next;
        const u64 queued = control.remaining + control.next, stored = control.states + control.next;
        limit = min(job.queue_room - min(queued, job.queue_room), job.table_room - min(stored, job.table_room));
    }

    INLINE void report(u64 reason, u64 key) {
        atomicExch(&job.board->control.witness, key);
        atomicOr(&tally.halt, reason);
    }

    INLINE void stop_if(bool condition, u64 reason) {
        if (__any_sync(ALL_LANES, condition)) halt |= reason;
    }

    INLINE void push(bool is_new, u64 key, u16 tag) {
        const u32 lanes = __ballot_sync(ALL_LANES, is_new);
        if (is_new) {
            const u32 place = length + __popc(lanes & (1u << lane()) - 1);
            memory.keys[place] = key;
            memory.tags[place] = tag;
        }
        length += __popc(lanes);
        if (length > WARP_QUEUE - 32) flush();
    }

    INLINE void store(bool is_wanted, u64 key, u16 tag) {
        const Probe outcome = is_wanted ? probe(job.table, key) : KNOWN;
        stop_if(outcome == NO_SLOT, TABLE_FULL);
        push(outcome == NEW, key, tag);
    }

    INLINE void flush() {
        if (length == 0) return;
        __syncwarp();
        u64 first = 0;
        if (lane() == 0) first = atomicAdd(&tally.appended, (u64)length);
        first = __shfl_sync(ALL_LANES, first, 0);
#pragma unroll 1
        for (u32 i = lane(); i < length; i += 32) {
            u64 place = tail + first + i;
            if (place >= job.queue_capacity) place -= job.queue_capacity;
            __stcs(job.keys + place, memory.keys[i]);
            __stcs(job.tags + place, memory.tags[i]);
        }
        __syncwarp();
        if (first + length > limit) halt |= NO_ROOM;
        length = 0;
    }

    INLINE void finish() {
        flush();
        if (halt && lane() == 0) atomicOr(&tally.halt, halt);
    }
};

INLINE u64 queue_place(const Job &job, u64 position) {
    return position < job.queue_capacity ? position : position - job.queue_capacity;
}

INLINE u32 bin_of(const Job &job, u64 hash) { return (hash >> 32) * job.bins >> 32; }

// Puts a state of LENGTH words in a bin of the outbox. All lanes call it together. The job goes on
// when a bin is full, so that the host learns how large the bins must be.
template <int LENGTH> INLINE void send(Appender &out, bool exists, u32 bin, const u64 *words, u16 tag) {
    const Job &job = out.job;
    const u32 peers = __match_any_sync(ALL_LANES, exists ? bin : ~0u), leader = __ffs(peers) - 1;
    u64 place = 0;
    if (exists && lane() == leader) place = atomicAdd(job.bin_counts + BIN_COUNT_STRIDE * bin, (u64)__popc(peers));
    place = __shfl_sync(ALL_LANES, place, leader) + __popc(peers & (1u << lane()) - 1);
    if (!exists) return;
    if (place >= job.bin_capacity) {
        if (place == job.bin_capacity) atomicOr(&out.tally.halt, OUTBOX_FULL);
        return;
    }
    u16 *entry = job.outbox + (bin * job.bin_capacity + place) * (4 * LENGTH + job.form.is_tagged);
#pragma unroll WORD_UNROLLING
    for (int word = 0; word < LENGTH; word++) {
#pragma unroll
        for (int part = 0; part < 4; part++) entry[4 * word + part] = words[word] >> 16 * part;
    }
    if (job.form.is_tagged) entry[4 * LENGTH] = tag;
}

INLINE u64 read_word(const u16 *parts) { return parts[0] | (u64)parts[1] << 16 | (u64)parts[2] << 32 | (u64)parts[3] << 48; }
