// What the kernels of one launch agree on. `Parameters` in launch.rs has the same layout.

typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

// Where the instances keep one location: neighbours stay together in pieces of 2^run words, the
// pieces are permuted within a tile, and each takes 2^pitch words.
struct Layout {
    u32 run, pitch, tile_mask, multiplier;
};

// How the warps of one role behave before the test.
struct Manner {
    u32 delay, preload, shuffle, stress;
};

enum { LAYOUTS = 3, MANNERS = 4, ZEROS = 17 };
enum { SURFACE_WIDTH = 8192 };
enum { STRESS_STORES, STRESS_LOADS, STRESS_ATOMICS };

struct Parameters {
    char *memory;    // each global location has a region here
    char *results;   // each column has one word for each instance here
    u32 *counters;   // one start barrier for each team of warps
    u32 *scratch;    // for memory stress
    u64 texture, surface, surface_texture;
    u64 region_bytes;
    u32 instances, rounds, slots, salt;
    u32 shift;       // from the cluster that plays one of an instance's clusters to the next
    u32 start_interval;  // the rounds from one start barrier to the next, or 0 for none
    u32 jitter_mask;
    u32 stress_kind, stress_mask;
    u32 lane_pitch, slot_pitch, shared_words;
    u32 counter_count;
    Layout layouts[LAYOUTS];
    Manner manners[MANNERS];
    u32 zeros[ZEROS];  // the compiler cannot know that they are
};

__device__ __forceinline__ char *locate(const Parameters &p, u32 region, u32 bytes, u32 instance) {
    const Layout &layout = p.layouts[region % LAYOUTS];
    u32 piece = instance >> layout.run;
    piece = (piece & ~layout.tile_mask) | (piece * layout.multiplier & layout.tile_mask);
    u32 word = piece << layout.pitch | (instance & ((1 << layout.run) - 1));
    return p.memory + region * p.region_bytes + (u64)word * bytes;
}

// A surface stands in for `memory`, word for word. These take the address that the word would have there.
__device__ __forceinline__ u32 texel(const Parameters &p, u64 address) { return (address - (u64)p.memory) / 4; }
__device__ __forceinline__ u32 surface_x(const Parameters &p, u64 address) { return texel(p, address) % SURFACE_WIDTH; }
__device__ __forceinline__ u32 surface_y(const Parameters &p, u64 address) { return texel(p, address) / SURFACE_WIDTH; }
