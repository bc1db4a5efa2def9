#define T get_local_id(0)
#define I get_global_id(0)

// wrong_fence: violated, data race on `a`
kernel void wrong_fence(global int *a, global int *b) {
    a[I] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    b[I] = a[I ^ 1];
}

// right_fence: holds
kernel void right_fence(global int *a, global int *b) {
    a[I] = 1;
    barrier(CLK_GLOBAL_MEM_FENCE);
    b[I] = a[I ^ 1];
}

// one_pixel_each: holds
kernel void one_pixel_each(write_only image2d_t image) { write_imagef(image, (int2)(T, get_group_id(0)), (float4)I); }

// one_pixel_for_two: violated
kernel void one_pixel_for_two(write_only image2d_t image) { write_imagef(image, (int2)(I / 2, 0), (float4)I); }

// overlapping_vectors: violated
kernel void overlapping_vectors(global float *a) { vstore4((float4)I, 0, a + 3 * I); }

// invariants: holds, __requires
kernel void invariants(global int *a, int n) {
    __requires(n >= 0 && n < 1000);
    for (int i = 0; __invariant(i >= 0), __invariant(__write_implies(a, __write_offset_bytes(a) / 4 % 256 == I)), i < n; i++)
        a[i * 256 + I] = i;
}

// false_invariant: violated, assertion fails
kernel void false_invariant(global int *a) {
    for (int i = 0; __invariant(i < 5), i < 9; i++) a[I] = i;
}

int twice(int x) {
    __requires(x < 100);
    __ensures(__return_val_int() == 2 * __old_int(x));
    return x + x;
}

// keeps_contract: holds
kernel void keeps_contract(global int *a) { a[I] = twice(T); }

// breaks_contract: violated
kernel void breaks_contract(global int *a) { a[I] = twice(I); }

// other_thread_arrives: holds
kernel void other_thread_arrives(int n) {
    if (n > 0) __assert(__other_bool(__enabled()));
}

// other_thread_passes_by: unknown
kernel void other_thread_passes_by(void) {
    if (T % 2 == 0) __assert(__other_bool(__enabled()));
}

// arrival_is_not_uniform: unknown
kernel void arrival_is_not_uniform(void) {
    if (T < 3) __assert(__uniform_bool(__enabled()));
}

// global_claim_of_all: holds
kernel void global_claim_of_all(void) { __global_assert(T < get_local_size(0)); }

// global_claim_of_some: unknown
kernel void global_claim_of_some(void) {
    if (T % 2 == 0) __global_assert(T % 2 == 0);
}

// global_invariant_of_all: holds
kernel void global_invariant_of_all(void) {
    for (int i = 0; __global_invariant(i >= 0), i < 9; i++);
}

// global_invariant_of_some: unknown
kernel void global_invariant_of_some(void) {
    if (T < 3) for (int i = 0; __global_invariant(T < 3), i < 9; i++);
}

// copies_then_waits: holds
kernel void copies_then_waits(global int *a, global const int *in, int n) {
    local int tile[64];
    for (int i = 0; i < n; i++) {
        event_t done = async_work_group_copy(tile, in + 64 * i, 64, 0);
        wait_group_events(1, &done);
        a[I] += tile[63 - T];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}

// copies_over_readers: violated, data race on `tile`
kernel void copies_over_readers(global int *a, global const int *in, int n) {
    local int tile[64];
    for (int i = 0; i < n; i++) {
        event_t done = async_work_group_copy(tile, in + 64 * i, 64, 0);
        wait_group_events(1, &done);
        a[I] += tile[63 - T];
    }
}

// a_barrier_is_no_wait: violated
kernel void a_barrier_is_no_wait(global int *a, global const int *in) {
    local int tile[64];
    event_t done = async_work_group_copy(tile, in, 64, 0);
    barrier(CLK_LOCAL_MEM_FENCE);
    barrier(CLK_LOCAL_MEM_FENCE);
    a[I] = tile[T];
    wait_group_events(1, &done);
}

// permuted_through_memory: holds
kernel void permuted_through_memory(global int *a) {
    local int order[64];
    order[T] = 63 - T;
    barrier(CLK_LOCAL_MEM_FENCE);
    a[get_group_id(0) * 64 + order[(T + 1) % 64]] = T;
}
