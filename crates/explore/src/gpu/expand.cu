// The kernel that expands states. `inspect`, `apply` and `accepting` are generated from the model.

// The fewest states that a warp takes at a time.
constexpr u32 MIN_BATCH = 8;

// The transitions that the block has taken in this launch.
__shared__ u64 block_fired[NOTES_FIRED ? SET_WORDS : 1];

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
#pragma unroll WORD_UNROLLING
        for (int word = 0; word < WORDS; word++) exists &= words[word] == ((const u64 *)job.inbox)[word];
        if (exists) out.report(FOUND, parent_key);
        return;
    }
    const bool searches = !HAS_OBSERVER || job.task == SEARCH;
    if (!searches) exists &= !(step & OFF_CYCLE) || (job.task == LINK && job.argument);
    // A step that changes nothing leads to a state that is stored. In a tree it costs no lookups anyway.
    if (searches && WORDS == 1) exists &= words[0] != parent.words[0];
#if HAS_RANKS
    const u64 masks[] = {OWNER_MASK_LIST};
    u64 hash = 0;
#pragma unroll WORD_UNROLLING
    for (int word = 0; word < WORDS; word++) hash = scramble(hash ^ words[word] & masks[word]);
    const bool is_theirs = exists && bin_of(job, hash) != job.rank;
    if (__any_sync(ALL_LANES, is_theirs)) send<WORDS>(out, is_theirs, bin_of(job, hash), words, tag);
    exists &= !is_theirs;
#endif
    u64 key = 0;
    const bool fits = !exists || fold<true>(job, words, parent, key);
    if (NODES) out.stop_if(!fits, NODE_FULL);
    if (searches) return out.store(exists && fits, key, tag);
    u64 slot = 0;
    const bool is_stored = exists && fits && probe(job.table, key, &slot) == KNOWN;
    out.stop_if(exists && !is_stored, TABLE_FULL);
    out.push(is_stored && sweep(job, slot, parent_key), key, 0);
}

INLINE void note_fired(const Job &job, int word, u64 bits) {
    if (NOTES_FIRED && bits & ~block_fired[word]) {
        atomicOr(&block_fired[word], bits);
        atomicOr(&job.board->notes[word], bits);
    }
}

INLINE u32 step_of(int word, u64 bits) { return (64 * word + __ffsll(bits) - 1) << 5 | lane(); }

// The transitions that a lane has yet to offer to its warp. `fill` returns how many they are, and
// `take` moves some to a list.
#if IS_SET_SPARSE
// A long set would fill the registers, so the words that are not empty go to a stack in local memory.
struct Pending {
    u64 stack[SET_WORDS];
    u32 numbers[SET_WORDS];
};

struct Cursor {
    u64 bits = 0;
    u32 word = 0, depth = 0;
};

constexpr int SET_UNROLLING = SET_WORDS <= 64 ? SET_WORDS : 4;

INLINE u32 fill(const Job &job, Pending &pending, Cursor &at, const u64 *set) {
#pragma unroll SET_UNROLLING
    for (int word = 0; word < SET_WORDS; word++) {
        if (set[word]) pending.stack[at.depth] = set[word], pending.numbers[at.depth++] = word;
    }
    u32 count = 0;
#pragma unroll 1
    for (u32 i = 0; i < at.depth; i++) {
        count += __popcll(pending.stack[i]);
        note_fired(job, pending.numbers[i], pending.stack[i]);
    }
    return count;
}

INLINE void take(Pending &pending, Cursor &at, u32 *steps, u32 place, u32 end) {
#pragma unroll 1
    for (; place < end; at.bits &= at.bits - 1) {
        if (!at.bits) at.bits = pending.stack[--at.depth], at.word = pending.numbers[at.depth];
        steps[place++] = step_of(at.word, at.bits);
    }
}
#else
struct Pending {
    u64 set[SET_WORDS] = {};
};

struct Cursor {};

INLINE u32 fill(const Job &job, Pending &pending, Cursor &, const u64 *set) {
    u32 count = 0;
#pragma unroll
    for (int word = 0; word < SET_WORDS; word++) {
        count += __popcll(pending.set[word] = set[word]);
        note_fired(job, word, set[word]);
    }
    return count;
}

INLINE void take(Pending &pending, Cursor &, u32 *steps, u32 place, u32 end) {
#pragma unroll
    for (int word = 0; word < SET_WORDS; word++) {
#pragma unroll 1
        for (u64 &bits = pending.set[word]; bits && place < end; bits &= bits - 1) steps[place++] = step_of(word, bits);
    }
}
#endif

// Lists some transitions of each lane for the whole warp to share. Returns how many.
INLINE u32 offer(Pending &pending, Cursor &at, u32 &left, u32 *steps) {
    const u32 own = min(left, (u32)OFFERED);
    u32 end = own;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const u32 earlier = __shfl_up_sync(ALL_LANES, end, distance);
        if (lane() >= distance) end += earlier;
    }
    take(pending, at, steps, end - own, end);
    left -= own;
    __syncwarp();
    return __shfl_sync(ALL_LANES, end, 31);
}

// Expands one state in each lane that has one. Returns the lane's share of the transitions.
INLINE u64 expand_states(const Job &job, Appender &out, bool has_state, u64 place) {
    State own = {};
    Pending pending;
    Cursor at;
    u64 key = 0, transitions = 0;
    u32 edges = 0, left = 0;
    bool is_sought = false;
    if (has_state) {
        // Past the first-level cache, since a launch that runs on reuses the ring.
        key = __ldcg(job.keys + place);
        unfold(job, key, own);
        u64 set[SET_WORDS] = {};
        const u64 result = inspect(own.words, set, __ldcg(job.tags + place), 0, 0, job.ints, job.words, job.board->notes);
        if (result & VIOLATION && job.task == SEARCH) out.report(VIOLATION, key);
        transitions = (result & ~VIOLATION) >> SKIPPED_SHIFT;
        edges = result;
        left = fill(job, pending, at, set);
        if (!edges) left = 0;
        if (HAS_OBSERVER && job.task == SEARCH && job.argument) is_sought = accepting(own.words, nullptr, 0, 0, 0, job.ints, job.words);
        if (is_sought) out.report(FOUND, key);
    }
    if (HAS_OBSERVER) out.stop_if(is_sought, FOUND);
#pragma unroll 1
    while (!out.halt && __any_sync(ALL_LANES, left)) {
        const u32 total = offer(pending, at, left, out.memory.steps);
#pragma unroll 1
        for (u32 first = 0; first < total && !out.halt; first += 32) {
            bool is_active = first + lane() < total;
            const u32 listed = is_active ? out.memory.steps[first + lane()] : 0;
            const u32 source = listed % 32, transition = listed / 32;
            State parent;
#pragma unroll WORD_UNROLLING
            for (int word = 0; word < WORDS; word++) parent.words[word] = __shfl_sync(ALL_LANES, own.words[word], source);
#pragma unroll WORD_UNROLLING
            for (int node = 0; node < NODES; node++) parent.ids[node] = __shfl_sync(ALL_LANES, own.ids[node], source);
            const u64 parent_key = NODES ? parent.ids[ROOT_LEFT] | (u64)parent.ids[ROOT_RIGHT] << 32 : parent.words[0];
            const u32 parent_edges = HAS_OBSERVER ? __shfl_sync(ALL_LANES, edges, source) : 1;
            u32 choice = 0, edge = 0;
            do {
                u64 words[WORDS], step = BLOCKED;
#pragma unroll WORD_UNROLLING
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
                job.board->control = control;
            }
        }
        __syncthreads();
        if (!goes_on) return;
    }
}
