// The kernels. `inspect`, `apply` and `accepting` are generated from the model.

constexpr u32 ALL_LANES = ~0u;
constexpr int WARPS = BLOCK_THREADS / 32;
// How many of its transitions a lane offers to the warp at a time.
constexpr int OFFERED = 8;
// The fewest states that a warp takes at a time.
constexpr u32 MIN_BATCH = 8;

struct WarpMemory {
    u64 keys[WARP_QUEUE];
    // A transition, and in the low five bits the lane whose state it leaves.
    u32 steps[32 * OFFERED];
    u16 tags[WARP_QUEUE];
};

// The transitions that the block has taken in this launch.
__shared__ u64 block_fired[NOTES_FIRED ? SET_WORDS : 1];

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

INLINE bool is_ours(const Job &job, const u64 *words) {
    if (job.ranks == 1) return true;
    u64 hash = 0;
#pragma unroll
    for (int word = 0; word < WORDS; word++) hash = scramble(hash ^ words[word]);
    return (hash >> 32) * job.ranks >> 32 == job.rank;
}

// False if the outbox is full.
INLINE bool send(const Job &job, const u64 *words, u16 tag) {
    const u64 place = atomicAdd(&job.board->control.sent, 1ull);
    if (place >= job.outbox_capacity) return false;
#pragma unroll
    for (int word = 0; word < WORDS; word++) job.outbox[place * (WORDS + 1) + word] = words[word];
    job.outbox[place * (WORDS + 1) + WORDS] = tag;
    return true;
}

// Whether the liveness sweep queues the state in this slot.
INLINE bool sweep(const Job &job, u64 slot, u64 parent_key) {
    u32 *mark = job.marks + slot;
    if (job.task == COUNT) return atomicAdd(mark, 1) == 0;
    if (job.task == DISCOUNT) return (atomicSub(mark, 1) & ~SEED_MARK) == 1;
    u64 parent = 0;
    if (*mark == 0) probe(job.table, parent_key, &parent);
    return atomicCAS(mark, 0, (u32)parent + 1) == 0;
}

// Does the job's task to one successor in each lane that has one.
INLINE void visit(const Job &job, Appender &out, bool exists, u64 step, const u64 *words, const State &parent, u64 parent_key, u16 tag) {
    if (job.task == FIND) {
#pragma unroll
        for (int word = 0; word < WORDS; word++) exists &= words[word] == job.inbox[word];
        if (exists) out.report(FOUND, parent_key);
        return;
    }
    const bool searches = !HAS_OBSERVER || job.task == SEARCH;
    if (!searches) exists &= !(step & OFF_CYCLE) || (job.task == LINK && job.argument);
    if (job.ranks > 1) {
        const bool is_theirs = exists && !is_ours(job, words);
        // The slice goes on, so that the host learns how large the outbox must be.
        if (is_theirs && !send(job, words, tag)) atomicOr(&out.tally.halt, OUTBOX_FULL);
        exists &= !is_theirs;
    }
    u64 key = 0;
    const bool fits = !exists || fold<true>(job, words, parent, key);
    if (NODES) out.stop_if(!fits, NODE_FULL);
    if (searches) return out.store(exists && fits, key, tag);
    u64 slot = 0;
    const bool is_stored = exists && fits && probe(job.table, key, &slot) == KNOWN;
    out.stop_if(exists && !is_stored, TABLE_FULL);
    out.push(is_stored && sweep(job, slot, parent_key), key, 0);
}

// Lists some transitions of each lane's set for the whole warp to share. Returns how many.
INLINE u32 offer(u64 *set, u32 &left, u32 *steps) {
    const u32 own = min(left, (u32)OFFERED);
    u32 end = own;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const u32 earlier = __shfl_up_sync(ALL_LANES, end, distance);
        if (lane() >= distance) end += earlier;
    }
    u32 place = end - own;
#pragma unroll
    for (int word = 0; word < SET_WORDS; word++) {
#pragma unroll 1
        for (; set[word] && place < end; set[word] &= set[word] - 1) {
            steps[place++] = (64 * word + __ffsll(set[word]) - 1) << 5 | lane();
        }
    }
    left -= own;
    __syncwarp();
    return __shfl_sync(ALL_LANES, end, 31);
}

// Expands one state in each lane that has one. Returns the lane's share of the transitions.
INLINE u64 expand_states(const Job &job, Appender &out, bool has_state, u64 place) {
    State own = {};
    u64 set[SET_WORDS] = {};
    u64 key = 0, transitions = 0;
    u32 edges = 0, left = 0;
    if (has_state) {
        // Past the first-level cache, since a launch that runs on reuses the ring.
        key = __ldcg(job.keys + place);
        unfold(job, key, own);
        const u64 result = inspect(own.words, set, __ldcg(job.tags + place), 0, 0, job.ints, job.words, job.board->notes);
        if (result & VIOLATION && job.task == SEARCH) out.report(VIOLATION, key);
        transitions = (result & ~VIOLATION) >> SKIPPED_SHIFT;
        edges = result;
#pragma unroll
        for (int word = 0; word < SET_WORDS; word++) left += edges ? __popcll(set[word]) : 0;
#if NOTES_FIRED
#pragma unroll
        for (int word = 0; word < SET_WORDS; word++) {
            if (set[word] & ~block_fired[word]) {
                atomicOr(&block_fired[word], set[word]);
                atomicOr(&job.board->notes[word], set[word]);
            }
        }
#endif
    }
#pragma unroll 1
    while (!out.halt && __any_sync(ALL_LANES, left)) {
        const u32 total = offer(set, left, out.memory.steps);
#pragma unroll 1
        for (u32 first = 0; first < total && !out.halt; first += 32) {
            bool is_active = first + lane() < total;
            const u32 listed = is_active ? out.memory.steps[first + lane()] : 0;
            const u32 source = listed % 32, transition = listed / 32;
            State parent;
#pragma unroll
            for (int word = 0; word < WORDS; word++) parent.words[word] = __shfl_sync(ALL_LANES, own.words[word], source);
#pragma unroll
            for (int node = 0; node < NODES; node++) parent.ids[node] = __shfl_sync(ALL_LANES, own.ids[node], source);
            const u64 parent_key = NODES ? parent.ids[ROOT_LEFT] | (u64)parent.ids[ROOT_RIGHT] << 32 : parent.words[0];
            const u32 parent_edges = HAS_OBSERVER ? __shfl_sync(ALL_LANES, edges, source) : 1;
            u32 choice = 0, edge = 0;
            do {
                u64 words[WORDS], step = BLOCKED;
#pragma unroll
                for (int word = 0; word < WORDS; word++) words[word] = parent.words[word];
                if (is_active) step = apply(parent.words, words, transition, choice, edge, job.ints, job.words);
                const u64 trouble = step & (VIOLATION | MISFIT);
                if (trouble && job.task == SEARCH) out.report(trouble, parent_key);
                const bool exists = !(step & (VIOLATION | MISFIT | BLOCKED));
                transitions += exists;
                visit(job, out, exists, step, words, parent, parent_key, transition + 1);
                if (++choice >= (u32)step) choice = 0, edge++;
                is_active &= edge < parent_edges;
            } while (!out.halt && __any_sync(ALL_LANES, is_active));
        }
        __syncwarp();
    }
    return transitions;
}

INLINE u64 nanoseconds() {
    u64 time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
}

// Not a reason to halt: block 0 tells the others by it that the launch has lasted long enough.
constexpr u64 TIME_IS_UP = 1ull << 32;

// Each block keeps its own copy of the control, and all change it alike. Returns whether to go on.
INLINE bool commit(const Job &job, Control &control, const Tally &tally, u64 length) {
    const u64 appended = __ldcg(&tally.appended), transitions = __ldcg(&tally.transitions), halt = __ldcg(&tally.halt);
    control.next += appended;
    control.halt = halt & ~TIME_IS_UP;
    if (control.halt) return false;
    control.head = queue_place(job, control.head + length);
    control.remaining -= length;
    control.transitions += transitions;
    if (control.remaining == 0 && control.next > 0 && job.run_on) {
        control.states += control.next;
        control.levels += 1;
        control.earlier_transitions = control.transitions;
        control.remaining = control.next;
        control.next = 0;
    }
    return job.run_on && control.remaining > 0 && !halt;
}

// Takes slice after slice, with all blocks meeting between them, so a narrow level costs no launch.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS, MIN_BLOCKS) expand(const __grid_constant__ Job job) {
    __shared__ WarpMemory memory[WARPS];
    __shared__ Control control;
    __shared__ u64 block_transitions, deadline;
    __shared__ bool goes_on;
    if (threadIdx.x == 0) {
        control = job.board->control;
        block_transitions = 0;
        deadline = nanoseconds() + LAUNCH_NANOSECONDS;
    }
    if (NOTES_FIRED) for (u32 word = threadIdx.x; word < SET_WORDS; word += BLOCK_THREADS) block_fired[word] = 0;
    __syncthreads();
    // Numbered across the blocks first, so that a small level spreads over the whole card.
    const u32 warp = threadIdx.x / 32 * gridDim.x + blockIdx.x, warps = WARPS * gridDim.x;
    for (u32 slice = 0;; slice++) {
        Tally &tally = job.board->tallies[slice % 3];
        Appender out(job, control, tally, memory[threadIdx.x / 32]);
        const u32 length = min(control.remaining, job.slice);
        // With few states for each warp, one round of steps is enough, and the level ends sooner.
        const u32 batch = min(max((length + warps - 1) / warps, MIN_BATCH), 32u);
        u64 transitions = 0;
#pragma unroll 1
        for (u32 first = batch * warp; first < length && !out.halt; first += batch * warps) {
            const bool has_state = lane() < batch && first + lane() < length;
            transitions += expand_states(job, out, has_state, queue_place(job, control.head + first + lane()));
        }
        out.finish();
#pragma unroll
        for (int distance = 16; distance > 0; distance /= 2) transitions += __shfl_down_sync(ALL_LANES, transitions, distance);
        if (lane() == 0 && transitions) atomicAdd(&block_transitions, transitions);
        __syncthreads();
        if (threadIdx.x == 0) {
            if (block_transitions) atomicAdd(&tally.transitions, block_transitions);
            block_transitions = 0;
            if (blockIdx.x == 0) {
                job.board->tallies[(slice + 1) % 3] = {};
                if (nanoseconds() > deadline) atomicOr(&tally.halt, TIME_IS_UP);
            }
            __threadfence();
            atomicAdd(&job.board->arrivals, 1ull);
            while (*(volatile u64 *)&job.board->arrivals < (slice + 1ull) * gridDim.x) {}
            __threadfence();
            goes_on = commit(job, control, tally, length);
            if (!goes_on && blockIdx.x == 0) {
                control.witness = __ldcg(&job.board->control.witness);
                control.sent = __ldcg(&job.board->control.sent);
                job.board->control = control;
            }
        }
        __syncthreads();
        if (!goes_on) return;
    }
}

// Whether a task that selects by marks queues the state in this slot.
INLINE bool select(const Job &job, u64 slot, u64 key) {
    const u32 mark = job.marks[slot];
    if (job.task == UNSUPPORTED) return mark == SEED_MARK;
    bool chosen = job.argument || mark & ~SEED_MARK;
    if (chosen) {
        State state;
        unfold(job, key, state);
        chosen = accepting(state.words, nullptr, 0, 0, 0, job.ints, job.words);
    }
    job.marks[slot] = chosen ? SEED_MARK : 0;
    return chosen;
}

// The tasks that need no successors. `job.count` is the number of keys, vectors, slots or entries.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) maintain(const __grid_constant__ Job job) {
    __shared__ WarpMemory memory[WARPS];
    Appender out(job, job.board->control, job.board->tallies[0], memory[threadIdx.x / 32]);
    const Table &scanned = job.task == MIGRATE ? job.old_table : job.table;
    const u64 stride = (u64)gridDim.x * BLOCK_THREADS;
#pragma unroll 1
    for (u64 item = (u64)blockIdx.x * BLOCK_THREADS + threadIdx.x; item - lane() < job.count && !out.halt; item += stride) {
        bool exists = item < job.count;
        if (job.task == REINDEX) {
            const Node &node = job.nodes[job.argument];
            Lookup lookup(node, exists ? entry(node, item) : 0);
            while (exists && atomicCAS(node.index + lookup.position, 0, item + 1 | lookup.check)) {
                lookup.position = lookup.position + 1 & node.index_mask;
            }
        } else if (job.task == ADMIT || job.task == ENQUEUE) {
            const u64 *vector = job.inbox + item * (WORDS + job.argument);
            u64 key = 0;
            const bool fits = !exists || fold<false>(job, vector, State{}, key);
            out.stop_if(!fits, NODE_FULL);
            if (job.task == ENQUEUE) out.push(exists && fits, key, 0);
            else out.store(exists && fits, key, exists && job.argument ? vector[WORDS] : 0);
        } else if (job.task == UNFOLD) {
            if (!exists) break;
            State state;
            unfold(job, job.inbox[item], state);
#pragma unroll
            for (int word = 0; word < WORDS; word++) job.outbox[item * WORDS + word] = state.words[word];
        } else {
            const Geometry &g = scanned.geometry;
            const u64 slot = job.first + item;
            u64 held = 0;
            if (exists && g.slot_bits == 64) held = __ldcs((const u64 *)scanned.address + slot);
            if (exists && g.slot_bits != 64) held = __ldcs((const u32 *)scanned.address + slot);
#pragma unroll 1
            while (__any_sync(ALL_LANES, held != 0)) {
                u64 key = 0;
                if (held) key = g.slot_bits == 1 ? spread(g, 32 * slot + __ffsll(held) - 1) : key_of(g, slot / (g.slot_bits == 64 ? 4 : 8), held);
                if (job.task == MIGRATE) out.stop_if(held && probe(job.table, key) == NO_SLOT, TABLE_FULL);
                else if (HAS_OBSERVER) out.push(held && select(job, slot, key), key, 0);
                held = g.slot_bits == 1 ? held & held - 1 : 0;
            }
        }
    }
    out.finish();
}
