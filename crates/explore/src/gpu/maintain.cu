// The kernel for the tasks that need no successors. `accepting` is generated from the model.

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

// The word of the filter that stands for a key, and the bits in it.
INLINE u64 *filter_word(const Job &job, u64 key, u64 &bits) {
    const u64 hash = scramble(key);
    bits = 0;
#pragma unroll
    for (int at = 0; at < FILTER_BITS; at++) bits |= 1ull << (hash >> 8 + 6 * at & 63);
    return job.filter + __umul64hi(hash, job.filter_words);
}

INLINE bool is_in_filter(const Job &job, u64 key) {
    u64 bits;
    const u64 held = __ldcg(filter_word(job, key, bits));
    return (held & bits) == bits;
}

INLINE void add_to_filter(const Job &job, u64 key) {
    u64 bits;
    u64 *word = filter_word(job, key, bits);
    atomicOr(word, bits);
}

// Sends a state to the bin of its hash, in the job's form. All lanes call it together.
INLINE void unload(Appender &out, bool exists, u64 key, u16 tag) {
    if (WORDS == 1 || out.job.form.is_key) return send<1>(out, exists, bin_of(out.job, scramble(key)), &key, tag);
    State state = {};
    if (exists) unfold(out.job, key, state);
    u64 hash = 0;
#pragma unroll WORD_UNROLLING
    for (int word = 0; word < WORDS; word++) hash = scramble(hash ^ state.words[word]);
    send<WORDS>(out, exists, bin_of(out.job, hash), state.words, tag);
}

// `job.count` is the number of keys, vectors, slots or entries.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) maintain(const __grid_constant__ Job job) {
    __shared__ WarpMemory memory[WARPS];
    Appender out(job, job.board->control, job.board->tallies[0], memory[threadIdx.x / 32]);
    const Table &scanned = job.task == MIGRATE || job.task == SUMMARISE ? job.old_table : job.table;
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
            const u32 words = job.form.is_key ? 1 : WORDS;
            const u16 *entry = job.inbox + item * (4 * words + job.form.is_tagged);
            u64 key = exists ? read_word(entry) : 0;
            bool fits = true;
            if (exists && words > 1) {
                u64 vector[WORDS];
#pragma unroll WORD_UNROLLING
                for (int word = 0; word < WORDS; word++) vector[word] = read_word(entry + 4 * word);
                fits = fold<false>(job, vector, State{}, key);
            }
            out.stop_if(!fits, NODE_FULL);
            const u16 tag = exists && job.form.is_tagged ? entry[4 * words] : 0;
            if (job.task == ENQUEUE) out.push(exists && fits, key, tag);
            else out.store(exists && fits, key, tag);
        } else if (job.task == UNLOAD || job.task == SCREEN) {
            const u64 place = queue_place(job, job.first + item), key = exists ? job.keys[place] : 0;
            const u16 tag = exists ? job.tags[place] : 0;
            if (job.task == SCREEN) send<1>(out, exists, exists && is_in_filter(job, key), &key, tag);
            else unload(out, exists, key, tag);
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
                if (job.task == SUMMARISE) held ? add_to_filter(job, key) : void();
                else if (job.task == MIGRATE) out.stop_if(held && probe(job.table, key) == NO_SLOT, TABLE_FULL);
                else if (job.task == DUMP) unload(out, held != 0, key, 0);
                else if (HAS_OBSERVER) out.push(held && select(job, slot, key), key, 0);
                held = g.slot_bits == 1 ? held & held - 1 : 0;
            }
        }
    }
    out.finish();
}
