// Runs many instances of one test. The test's constants come before this file, and its threads after.
//
// A test has ROLES warps. Every block holds `slots` warps of each role, and each lane plays one
// thread of one instance. The roles of an instance that lie in different blocks of the test are
// played by different blocks of the grid. Each round uses fresh memory, and nothing here orders the
// test's accesses across blocks, so the waits may time out without harm.

extern __shared__ __align__(128) u64 shared_memory[];

#if CONSTANT_BYTES
// Stands in for `p.memory`, which the host points here, so that stores reach what `ld.const` reads.
__constant__ __align__(128) u32 bank[CONSTANT_BYTES / 4];
#endif

#if PRODUCTS
// A warpgroup's 128 instances of a location, 16 bytes each, are the 64 by 32 bytes of an operand A. The
// operand B picks bytes out of it, so that each thread's accumulators get the four of its own word.
__shared__ __align__(128) unsigned char selector[16 * 32];

__device__ __forceinline__ void fill_selector() {
    for (u32 at = threadIdx.x; at < sizeof selector; at += blockDim.x) {
        const u32 column = at / 256 * 8 + at / 16 % 8, depth = at / 128 % 2 * 16 + at % 16;
        selector[at] = depth == column / 2 % 2 * 16 + column % 2 + column / 8 * 2;
    }
}

// Core matrices lie 128 bytes apart along K and 256 along M or N, with no swizzling.
__device__ __forceinline__ u64 descriptor(u32 address) {
    return (__shfl_sync(~0u, address, 0) & 0x3ffff) >> 4 | 8 << 16 | 16ull << 32;
}

__device__ __forceinline__ u32 own_word(u32 (&d)[8]) {
    asm volatile("" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]), "+r"(d[4]), "+r"(d[5]), "+r"(d[6]), "+r"(d[7])::"memory");
    return threadIdx.x & 2 ? d[2] | d[3] << 8 | d[6] << 16 | d[7] << 24 : d[0] | d[1] << 8 | d[4] << 16 | d[5] << 24;
}
#endif

struct Instance {
    const Parameters &p;
    u32 index;
    u32 shared_word;
    u32 team_rank;  // in its cluster, the block that plays the test's first block

    __device__ u64 global(u32 region, u32 bytes) const { return (u64)locate(p, region, bytes, index); }

    __device__ u32 shared(u32 region, u32 bytes) const {
        u32 start = (u32)__cvta_generic_to_shared(shared_memory);
        return start + region * p.shared_words * SHARED_WORD_BYTES + shared_word * bytes;
    }

#if CLUSTER > 1
    __device__ u32 distributed(u32 region, u32 bytes, u32 home) const {
        u32 address;
        asm("mapa.shared::cluster.u32 %0, %1, %2;"
            : "=r"(address)
            : "r"(shared(region, bytes)), "r"((team_rank + home) % CLUSTER));
        return address;
    }
#endif

    __device__ void report(u32 column, i64 value) const {
        ((Result *)p.results)[(u64)column * p.instances + index] = (Result)value;
    }
};

__device__ __forceinline__ void prepare(int thread, const Instance &it);
__device__ __forceinline__ u32 preload(int thread, const Instance &it, u32 which);
__device__ __forceinline__ void play(int thread, const Instance &it);
__device__ __forceinline__ void drain(int thread, const Instance &it);
__device__ __forceinline__ void collect(int thread, const Instance &it);

__device__ __forceinline__ u32 peek(u64 address) {
    u32 value;
    asm volatile("ld.global.ca.b32 %0, [%1];" : "=r"(value) : "l"(address));
    return value;
}

__device__ __forceinline__ u32 scramble(u32 x) {
    x *= 0x9e3779b1;
    return (x ^ x >> 15) * 0x85ebca6b >> 8;
}

// Fences off the rounds of a test that uses shared memory or barriers.
__device__ __forceinline__ void gather() {
#if GATHERS && CLUSTER > 1
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#elif GATHERS
    asm volatile("barrier.sync 0;" ::: "memory");
#endif
}

// Waits for the other warps of the same instances, and says whether they came.
__device__ __forceinline__ bool meet(u32 *counter, u32 arrivals) {
    if (threadIdx.x % 32 == 0) asm volatile("red.relaxed.gpu.global.add.u32 [%0], 1;" ::"l"(counter));
#pragma unroll 1
    for (int tries = 0; tries < 512; tries++) {
        u32 arrived;
        asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(arrived) : "l"(counter));
        if (arrived >= arrivals) return true;
    }
    return false;
}

__device__ __forceinline__ u32 stress(const Parameters &p, u32 accesses, u32 random) {
    u32 seen = 0;
#pragma unroll 1
    for (u32 n = 0; n < accesses; n++) {
        u32 *word = p.scratch + (scramble(random + n) & p.stress_mask) * 32 + threadIdx.x % 32;
        if (p.stress_kind == STRESS_STORES) asm volatile("st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(word), "r"(n));
        if (p.stress_kind == STRESS_LOADS) asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(word));
        if (p.stress_kind == STRESS_ATOMICS) asm volatile("red.relaxed.gpu.global.add.u32 [%0], 1;" ::"l"(word));
    }
    return seen;
}

extern "C" __global__ void __launch_bounds__(1024)
#if CLUSTER > 1
    __cluster_dims__(CLUSTER, 1, 1)
#endif
        litmus(const __grid_constant__ Parameters p) {
    const u32 warp = threadIdx.x / 32, lane = threadIdx.x % 32, lanes = 32 / MEMBERS;
    // The four warps of a warpgroup must play one role.
    const u32 role = PRODUCTS ? warp / p.slots : warp % ROLES, slot = PRODUCTS ? warp % p.slots : warp / ROLES;
    const u32 clusters = gridDim.x / CLUSTER;
    const int thread = THREAD_OF[role][lane % MEMBERS];
    const Manner manner = p.manners[role % MANNERS];
    const u32 team_rank = (blockIdx.x + CLUSTER - BLOCK_OF[role]) % CLUSTER;
    const u32 team = (blockIdx.x / CLUSTER + CLUSTER_OF[role] * p.shift) % clusters * CLUSTER + team_rank;
    const u32 seats = p.slots * lanes, seat = (slot * lanes + lane / MEMBERS) * manner.shuffle % seats;
    const u32 squad = team * p.slots + slot, each_round = gridDim.x * seats;
    Instance it = {p, team * seats + seat, seat % lanes * p.lane_pitch + seat / lanes * p.slot_pitch, team_rank};
#if PRODUCTS
    it.shared_word = seat / 32 * 32 + seat % 4 * 8 + seat % 32 / 4;
    fill_selector();
#endif

    u32 arrivals = 0, seen = 0;
    bool punctual = p.start_interval != 0;
#pragma unroll 1
    for (u32 round = 0; round < p.rounds; round++, it.index += each_round) {
        asm volatile("pmevent 0;");  // tells the check of the machine code where a round begins
        prepare(thread, it);
#if ASYNC_PROXY
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
        gather();
        u32 preloaded = 0;
        if (manner.preload && round + 1 < p.rounds) {
            preloaded = preload(thread, {p, it.index + each_round}, manner.preload);
        }
        __syncwarp();
        if (punctual && (round & (p.start_interval - 1)) == 0) {
            punctual = __all_sync(~0u, meet(p.counters + squad * 8, arrivals += ROLES));
        }
        const u32 random = scramble((squad * ROLES + role) * 0x10001 + round * 0x2545f491 + p.salt);
        if (const u32 delay = manner.delay + (random & p.jitter_mask)) {
            for (const u32 begun = clock(); (u32)clock() - begun < delay;) {}
        }
        const u32 stressed = stress(p, manner.stress, random);
        play(thread, it);
        if (EXITS) break;
        gather();
#if DRAINS
        // No copy may land in the next round's memory.
        drain(thread, it);
        gather();
#endif
        collect(thread, it);
        seen |= preloaded | stressed;
    }
    if (seen & p.zeros[0]) *p.scratch = seen;
}
