// Makes a generated kernel a C function that runs one thread up to its next request to the oracle.
// The layout of `Thread` and the order of the constants are those of oracle.rs.

enum { Load, VolatileLoad, Store, VolatileStore, Add, Copy, Commit, Wait, Barrier, WarpBarrier, Fence, Signal, Await, Pin, Tick, Exit, Check };
enum { Alignment, Division, Overflow };
enum { array_s, array_a, array_b, array_in, array_table };

struct Thread {
    long long index, value;
    int kind, array, bytes, line;
    int tid, bid, size, blocks, gid, n;
    unsigned m;
    int i, j, k, l;
    unsigned u;
    short h;
    unsigned char c;
    long long w;
    unsigned long long z;
};

// The oracle leaves its answer in `value`, and the next call goes on after the request.
#define ASK(what, where, at, count, datum)                                                        \
    { self->index = at; self->value = datum; self->kind = what; self->array = where;              \
      self->bytes = count; self->line = __LINE__; return; case __LINE__:; }
#define DO(what) ASK(what, 0, 0, 0, 0)

#define KERNEL(name, threads, words) void name(struct Thread *self) { switch (self->line) { case 0:
#define END } EXIT; }

#define LOAD(to, type, array, index) { ASK(Load, array_##array, index, sizeof(type), 0) to = (type)self->value; }
#define STORE(type, array, index, value) ASK(Store, array_##array, index, sizeof(type), (type)(value))
#define LOAD_VOLATILE(to, array, index) { ASK(VolatileLoad, array_##array, index, 4, 0) to = (int)self->value; }
#define STORE_VOLATILE(array, index, value) ASK(VolatileStore, array_##array, index, 4, (int)(value))
#define LOAD_CACHED(to, array, index) LOAD(to, int, array, index)
// The oracle folds the halves of 16 bytes into 8 with exclusive or, and repeats 8 to fill 16.
#define VECTOR(to, array, index, bytes) { ASK(Load, array_##array, index, bytes, 0) to = (int)(self->value ^ self->value >> 32); }
#define LOAD2(to, array, index) VECTOR(to, array, index, 8)
#define LOAD4(to, array, index) VECTOR(to, array, index, 16)
#define STORE2(array, index, value) ASK(Store, array_##array, index, 8, (unsigned)(value) * 0x100000001ull)
#define STORE4(array, index, value) ASK(Store, array_##array, index, 16, (unsigned)(value) * 0x100000001ull)
#define LOAD_SECOND(to, array, index) LOAD(to, int, array, 2 * (long long)(index) + 1)
#define ATOMIC_ADD(to, array, index, amount) { ASK(Add, array_##array, index, 4, (int)(amount)) to = (int)self->value; }

#define LOAD_AT_BYTE(to, byte) { ASK(Check, Alignment, 0, 0, (byte) % 4 == 0) to = 0; }
#define DIVIDE(to, divisor) { ASK(Check, Division, 0, 0, (divisor) != 0) to = 1000u / (divisor); }
#define LOAD_SCALED(to, row, pitch)                                                               \
    { ASK(Check, Overflow, 0, 0, (long long)(row) * (pitch) == (row) * (pitch)) to = 0; }

#define COPY(bytes, index) ASK(Copy, array_s, index, bytes, 0)
#define COMMIT DO(Commit)
#define WAIT(left) ASK(Wait, 0, left, 0, 0)

#define SYNC DO(Barrier)
#define WARP_SYNC DO(WarpBarrier)
#define FENCE DO(Fence)
#define SIGNAL(atomic) DO(Signal)
#define AWAIT(atomic) DO(Await)
#define EXIT { self->kind = Exit; return; }
#define TICK DO(Tick)

#define WHEN_PINNED(id, variable, miss, also)                                                     \
    ASK(Pin, 0, id, 0, variable + miss) if (variable == (__typeof__(variable))self->value && (also))

#define MIN(x, y) ((x) < (y) ? (x) : (y))
#define MAX(x, y) ((x) > (y) ? (x) : (y))
#define ABS(x) ((x) < 0 ? -(x) : (x))
#define POPC(x) __builtin_popcount(x)
#define CLZ(x) ((x) ? __builtin_clz(x) : 32)
#define FFS(x) __builtin_ffs(x)
#define UMULHI(x, y) ((unsigned)((unsigned long long)(x) * (y) >> 32))
#define MUL24(x, y) (((x) << 8 >> 8) * ((y) << 8 >> 8))
#define FUNNEL(x, y, by) ((unsigned)(((unsigned long long)(y) << 32 | (x)) << ((by) & 31) >> 32))

#define tid self->tid
#define bid self->bid
#define size self->size
#define blocks self->blocks
#define gid self->gid
#define n self->n
#define m self->m
#define i self->i
#define j self->j
#define k self->k
#define l self->l
#define u self->u
#define h self->h
#define c self->c
#define w self->w
#define z self->z
