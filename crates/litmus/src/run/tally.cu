// The kernels around a test's: one resets memory before it, and one counts its outcomes after it.

// A global location, or a column of the outcome.
struct Field {
    u32 region;  // NO_REGION for a column that the test's kernel reports
    u32 stride, offset, bytes;
    u64 in_surface;
    u64 initial;
};

enum : u32 { NO_REGION = ~0u, BLOCK_SLOTS = 512, BLOCK_PROBES = 8 };

extern "C" __global__ void reset(const __grid_constant__ Parameters p, const Field *locations, u32 count) {
    const u32 first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
    for (u32 at = first; at < p.counter_count; at += step) p.counters[at * 8] = 0;
    for (u32 index = 0; index < count; index++) {
        const Field location = locations[index];
        const Layout &layout = p.layouts[location.region % LAYOUTS];
        const u64 pieces = (((p.instances - 1) >> layout.run) | layout.tile_mask) + 1;
        if (location.stride != location.bytes || location.in_surface) {
            for (u32 at = first; at < pieces << layout.pitch; at += step) {
                char *word = p.memory + location.region * p.region_bytes + (u64)at * location.stride + location.offset;
                if (location.in_surface) {
                    asm volatile("sust.b.2d.b32.trap [%0, {%1, %2}], {%3};" ::"l"(p.surface), "r"(4 * surface_x(p, (u64)word)),
                                 "r"(surface_y(p, (u64)word)), "r"((u32)location.initial));
                } else if (location.bytes == 8) {
                    *(u64 *)word = location.initial;
                } else {
                    *(u32 *)word = location.initial;
                }
            }
            continue;
        }
        const u64 pair = location.bytes == 8 ? location.initial : (u32)location.initial * 0x100000001ull;
        ulonglong2 *words = (ulonglong2 *)(p.memory + location.region * p.region_bytes);
        for (u32 at = first; at < (pieces << layout.pitch) * location.bytes / 16; at += step) words[at] = {pair, pair};
    }
}

// A table of outcomes: a count of those that found no room, then for each slot a key, a count and
// the outcome's values. Outcomes are told apart by their keys, which are 64-bit hashes.
struct Tally {
    const Parameters &p;
    const Field *columns;
    u32 column_count;
    u64 *table;
    u32 slots;

    __device__ u64 value(u32 column, u32 instance) const {
        const Field field = columns[column];
        const char *word = field.region == NO_REGION ? p.results + ((u64)column * p.instances + instance) * field.bytes
                                                     : locate(p, field.region, field.stride, instance) + field.offset;
        if (field.in_surface) {
            u32 value;
            asm("suld.b.2d.b32.trap {%0}, [%1, {%2, %3}];" : "=r"(value) : "l"(p.surface), "r"(4 * surface_x(p, (u64)word)), "r"(surface_y(p, (u64)word)));
            return value;
        }
        return field.bytes == 8 ? *(const u64 *)word : *(const u32 *)word;
    }

    __device__ u64 key(u32 instance) const {
        u64 key = 1;
#pragma unroll 4
        for (u32 column = 0; column < column_count; column++) {
            key = (key ^ key >> 29 ^ value(column, instance) << 7 ^ value(column, instance) >> 57) * 0x9e3779b97f4a7c15ull;
        }
        return key ? key : 1;
    }

    __device__ void add(u64 key, u32 instance, u64 count) const {
        for (u32 probe = 0; probe < min(slots, 256); probe++) {
            u64 *slot = table + 1 + (((key >> 40) + probe) & (slots - 1)) * (u64)(2 + column_count);
            const u64 owner = atomicCAS(slot, 0, key);
            if (owner == 0) {
                for (u32 column = 0; column < column_count; column++) slot[2 + column] = value(column, instance);
            }
            if (owner == 0 || owner == key) {
                atomicAdd(slot + 1, count);
                return;
            }
        }
        atomicAdd(table, count);
    }
};

// Counts the first `limit` instances: within each warp, then each block, then in the table.
extern "C" __global__ void __launch_bounds__(1024) tally(const __grid_constant__ Parameters p, const Field *columns,
                                                         u32 column_count, u64 *table, u32 slots, u32 limit) {
    __shared__ u64 keys[BLOCK_SLOTS];
    __shared__ u32 counts[BLOCK_SLOTS], examples[BLOCK_SLOTS];
    const Tally all = {p, columns, column_count, table, slots};
    for (u32 slot = threadIdx.x; slot < BLOCK_SLOTS; slot += blockDim.x) keys[slot] = counts[slot] = 0;
    __syncthreads();
    const u32 lane = threadIdx.x % 32;
    for (u32 instance = blockIdx.x * blockDim.x + threadIdx.x; instance - lane < limit; instance += gridDim.x * blockDim.x) {
        const u64 key = instance < limit ? all.key(instance) : 0;
        const u32 alike = __match_any_sync(~0u, key);
        if (key == 0 || lane != __ffs(alike) - 1) continue;
        u32 probe = 0;
        for (; probe < BLOCK_PROBES; probe++) {
            const u32 slot = ((key >> 40) + probe) % BLOCK_SLOTS;
            u64 owner = *(volatile u64 *)&keys[slot];
            if (owner == 0 && (owner = atomicCAS(&keys[slot], 0, key)) == 0) examples[slot] = instance;
            if (owner == 0 || owner == key) {
                atomicAdd(&counts[slot], __popc(alike));
                break;
            }
        }
        if (probe == BLOCK_PROBES) all.add(key, instance, __popc(alike));
    }
    __syncthreads();
    for (u32 slot = threadIdx.x; slot < BLOCK_SLOTS; slot += blockDim.x) {
        if (counts[slot]) all.add(keys[slot], examples[slot], counts[slot]);
    }
}
