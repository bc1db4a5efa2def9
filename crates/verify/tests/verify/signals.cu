// Correct kernels that synchronise through memory, one statement on a line.
#include <cuda/atomic>

#define KERNEL extern "C" __global__ void
#define T threadIdx.x
#define B blockIdx.x
using cuda::memory_order_acq_rel, cuda::memory_order_acquire, cuda::memory_order_relaxed, cuda::memory_order_release;

struct Bucket { int lock, size; };

__device__ int mutex, permits = 1;
__device__ unsigned count, next_ticket;
__device__ volatile unsigned serving, generation;

KERNEL volatile_flag(int *data, int *out, volatile int *flag) {
    if (B == 0 && T == 0) {
        data[0] = 42;
        __threadfence();
        *flag = 1;
    } else {
        while (*flag == 0);
        __threadfence();
        out[B * blockDim.x + T] = data[0];
    }
}

KERNEL flag_for_a_block(int *data, int *out, int *flag) {
    if (B == 0) data[T] = T;
    __syncthreads();
    if (T == 0 && B == 0) {
        __threadfence();
        atomicExch(flag, 1);
    } else if (T == 0) {
        while (atomicAdd(flag, 0) != 1);
        __threadfence();
    }
    __syncthreads();
    out[B * blockDim.x + T] = data[blockDim.x - 1 - T];
}

KERNEL flag_that_is_cleared(int *data, int *out, volatile int *busy) {
    if (B == 0 && T == 0) {
        data[0] = 42;
        __threadfence();
        *busy = 0;
    } else if (T == 0) {
        while (*busy);
        __threadfence();
        out[B] = data[0];
    }
}

KERNEL flag_tried_once(int *data, int *out, int *flag) {
    if (B == 0 && T == 0) {
        data[0] = 42;
        __threadfence();
        atomicExch(flag, 1);
    } else if (T == 0 && atomicOr(flag, 0)) {
        __threadfence();
        out[B] = data[0];
    }
}

KERNEL chained_scan(int *sums, const int *in, volatile int *ready) {
    if (T != 0) return;
    int before = 0;
    if (B > 0) {
        while (!ready[B - 1]);
        __threadfence();
        before = sums[B - 1];
    }
    sums[B] = before + in[B];
    __threadfence();
    ready[B] = 1;
}

KERNEL ptx_flag(int *data, int *out, int *flag) {
    if (B == 0 && T == 0) {
        data[0] = 42;
        asm volatile("st.release.gpu.s32 [%0], 1;" ::"l"(flag) : "memory");
    } else if (T == 0) {
        int seen;
        do asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(seen) : "l"(flag) : "memory");
        while (!seen);
        out[B] = data[0];
    }
}

KERNEL library_flag(int *data, int *out, int *word) {
    cuda::atomic_ref<int, cuda::thread_scope_device> flag(*word);
    if (B == 0 && T == 0) {
        data[0] = 42;
        flag.store(1, memory_order_release);
    } else if (T == 0) {
        while (!flag.load(memory_order_acquire));
        out[B] = data[0];
    }
}

KERNEL stream_of_items(int *items, int *out, volatile int *produced, int n) {
    if (T != 0 || B > 1) return;
    for (int i = 0; i < n; i++) {
        if (B == 0) {
            items[i] = i;
            __threadfence();
            *produced = i + 1;
        } else {
            while (*produced <= i);
            __threadfence();
            out[i] = items[i];
        }
    }
}

KERNEL cas_lock(int *total) {
    while (atomicCAS(&mutex, 0, 1) != 0);
    __threadfence();
    *total += 1;
    __threadfence();
    atomicExch(&mutex, 0);
}

KERNEL exchange_lock_in_a_loop(int *total, int n) {
    for (int i = 0; i < n && T == 0; i++) {
        while (atomicExch(&mutex, 1));
        __threadfence();
        *total += i;
        __threadfence();
        *(volatile int *)&mutex = 0;
    }
}

KERNEL lock_for_old_warps(int *total) {
    bool done = false;
    while (!done) {
        if (atomicCAS(&mutex, 0, 1) == 0) {
            __threadfence();
            *total += 1;
            __threadfence();
            atomicExch(&mutex, 0);
            done = true;
        }
    }
}

KERNEL lock_tested_first(int *total) {
    bool mine = T != 0;
    while (!mine) {
        while (*(volatile int *)&mutex);
        mine = atomicCAS(&mutex, 0, B + 1) == 0;
    }
    if (T != 0) return;
    __threadfence();
    *total += 1;
    __threadfence();
    atomicExch(&mutex, 0);
}

KERNEL lock_for_a_block(int *row) {
    if (T == 0) {
        while (atomicCAS(&mutex, 0, 1) != 0);
        __threadfence();
    }
    __syncthreads();
    row[T] += B;
    __syncthreads();
    if (T == 0) {
        __threadfence();
        atomicExch(&mutex, 0);
    }
}

KERNEL lock_for_each_bucket(Bucket *buckets, const unsigned *keys) {
    Bucket *own = &buckets[keys[B * blockDim.x + T] % 16];
    while (atomicCAS(&own->lock, 0, 1) != 0);
    __threadfence();
    own->size++;
    __threadfence();
    atomicExch(&own->lock, 0);
}

KERNEL lock_in_shared_memory(int *out) {
    __shared__ int lock, total;
    if (T == 0) lock = total = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1) != 0);
    __threadfence_block();
    total += T;
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    out[B * blockDim.x + T] = total;
}

KERNEL library_lock(int *total, cuda::atomic<int, cuda::thread_scope_device> *lock) {
    if (T != 0) return;
    for (int free = 0; !lock->compare_exchange_weak(free, 1, memory_order_acquire, memory_order_relaxed);) free = 0;
    *total += 1;
    lock->store(0, memory_order_release);
}

KERNEL ticket_lock(int *total) {
    if (T != 0) return;
    unsigned mine = atomicAdd(&next_ticket, 1);
    while (serving != mine);
    __threadfence();
    *total += 1;
    __threadfence();
    atomicAdd((unsigned *)&serving, 1);
}

KERNEL blocks_take_turns(int *total) {
    if (T != 0) return;
    while (serving != B);
    __threadfence();
    *total += 1;
    __threadfence();
    serving = serving + 1;
}

KERNEL last_block(int *partial, int *out) {
    __shared__ bool last;
    if (T == 0) {
        partial[B] = B;
        __threadfence();
        last = atomicInc(&count, gridDim.x) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (last) {
        for (unsigned i = T; i < gridDim.x; i += blockDim.x) out[i] = partial[i];
        if (T == 0) count = 0;
    }
}

KERNEL last_block_with_fences_in_every_thread(int *partial, int *out, unsigned *arrived) {
    partial[B * blockDim.x + T] = B;
    __threadfence();
    __syncthreads();
    if (__syncthreads_or(T == 0 && atomicAdd(arrived, 1) == gridDim.x - 1)) {
        __threadfence();
        for (unsigned i = 0; i < gridDim.x; i++) out[T] += partial[i * blockDim.x + T];
    }
}

KERNEL last_of_each_pair(int *partial, int *out, int *arrived) {
    if (T != 0) return;
    partial[B] = B;
    cuda::atomic_ref<int, cuda::thread_scope_device> own(arrived[B / 2]);
    if (own.fetch_add(1, memory_order_acq_rel) == 1) out[B / 2] = partial[B ^ 1];
}

KERNEL counting_barrier(int *now, int *next, int n) {
    unsigned i = B * blockDim.x + T, size = gridDim.x * blockDim.x;
    for (int step = 0; step < n; step++) {
        int *from = step % 2 ? next : now, *to = step % 2 ? now : next;
        to[i] = from[size - 1 - i];
        __syncthreads();
        if (T == 0) {
            __threadfence();
            atomicAdd(&count, 1);
            while (*(volatile unsigned *)&count < (step + 1) * gridDim.x);
            __threadfence();
        }
        __syncthreads();
    }
}

KERNEL generation_barrier(int *now, int *next, int n) {
    unsigned i = B * blockDim.x + T, size = gridDim.x * blockDim.x;
    for (int step = 0; step < n; step++) {
        int *from = step % 2 ? next : now, *to = step % 2 ? now : next;
        to[i] = from[size - 1 - i];
        __syncthreads();
        if (T == 0) {
            unsigned old = generation;
            __threadfence();
            if (atomicAdd(&count, 1) == gridDim.x - 1) {
                atomicExch(&count, 0);
                __threadfence();
                generation = old + 1;
            } else {
                while (generation == old);
                __threadfence();
            }
        }
        __syncthreads();
    }
}

KERNEL barrier_of_flags(int *data, int *out, volatile int *in, volatile int *go) {
    data[B * blockDim.x + T] = T;
    __syncthreads();
    if (T == 0) {
        __threadfence();
        in[B] = 1;
    }
    if (B == 0) {
        if (T < gridDim.x) {
            while (!in[T]);
            __threadfence();
        }
        __syncthreads();
        if (T == 0) {
            __threadfence();
            *go = 1;
        }
    }
    if (T == 0) {
        while (!*go);
        __threadfence();
    }
    __syncthreads();
    out[B * blockDim.x + T] = data[(gridDim.x - 1 - B) * blockDim.x + T];
}

KERNEL lock_with_backoff(int *total) {
    unsigned pause = 8;
    while (atomicCAS(&mutex, 0, 1) == 1) __nanosleep(pause < 256 ? pause *= 2 : pause);
    __threadfence();
    *total += 1;
    __threadfence();
    atomicExch(&mutex, 0);
}

KERNEL list_of_nodes(int *nodes, int *out, int *head) {
    int own = B * blockDim.x + T + 1;
    nodes[own] = own;
    __threadfence();
    int previous = atomicExch(head, own);
    __threadfence();
    if (previous) out[own] = nodes[previous];
}

KERNEL lock_told_to_the_block(int *data) {
    __shared__ int found;
    do {
        __syncthreads();
        if (T == 0) found = atomicCAS(&mutex, 0, 1);
        if (T == 0) __threadfence();
        __syncthreads();
    } while (found != 0);
    data[T] += 1;
    __syncthreads();
    if (T != 0) return;
    __threadfence();
    atomicExch(&mutex, 0);
}

KERNEL readers_and_writers(int *data, int *out) {
    if (T != 0) return;
    if (B <= 1) {
        while (atomicCAS(&mutex, 0, -1) != 0);
        __threadfence();
        data[0] += 1;
        __threadfence();
        atomicExch(&mutex, 0);
    } else {
        int readers;
        do readers = atomicAdd(&mutex, 0); while (readers < 0 || atomicCAS(&mutex, readers, readers + 1) != readers);
        __threadfence();
        out[B] = data[0];
        __threadfence();
        atomicSub(&mutex, 1);
    }
}

KERNEL semaphore_of_one(int *data) {
    if (T != 0) return;
    while (atomicSub(&permits, 1) <= 0) atomicAdd(&permits, 1);
    __threadfence();
    data[0] += 1;
    __threadfence();
    atomicAdd(&permits, 1);
}

KERNEL slices_in_turn(int *data, int *flag) {
    int state = -1;
    while (__syncthreads_and(state != B % 2)) if (T == 0) state = atomicAdd(&flag[B / 2], 0);
    if (T == 0) __threadfence();
    __syncthreads();
    data[B / 2 * blockDim.x + T] += 1;
    __syncthreads();
    if (T != 0 || B % 2 == 1) return;
    __threadfence();
    atomicExch(&flag[B / 2], 1);
}

KERNEL each_signals_each(int *data, int *out, int *flag) {
    data[B * blockDim.x + T] = T;
    __syncthreads();
    if (T < gridDim.x) {
        __threadfence();
        atomicExch(&flag[T * gridDim.x + B], 1);
        while (atomicAdd(&flag[B * gridDim.x + T], 0) != 1);
        __threadfence();
    }
    __syncthreads();
    for (int b = 0; b < gridDim.x; b++) out[B * blockDim.x + T] += data[b * blockDim.x + T];
}

KERNEL turns_that_reset(int *tile, int *word) {
    cuda::atomic_ref<int, cuda::thread_scope_device> turn(*word);
    if (B > 0 && T == 0) while (turn.load(memory_order_acquire) != B);
    __syncthreads();
    tile[T] += B;
    __syncthreads();
    if (T == 0) turn.store(B + 1 == gridDim.x ? 0 : B + 1, memory_order_release);
}

KERNEL turns_of_each_tile(int *tiles, volatile int *turn) {
    if (T != 0) return;
    if (turn[B / 2] < B % 2) while (turn[B / 2] < B % 2) __nanosleep(20);
    __threadfence();
    tiles[B / 2] += 1;
    __threadfence();
    turn[B / 2] = B % 2 + 1;
}

KERNEL turns_that_pass_earlier_work(int *data, int *out) {
    if (T != 0) return;
    data[B] = B;
    while (serving != B);
    __threadfence();
    for (int b = 0; b < B; b++) out[B] += data[b];
    __threadfence();
    serving = B + 1;
}

KERNEL turns_round_after_round(int *total, int n) {
    for (int i = 0; i < n && i < 1000 && T == 0; i++) {
        while (serving != i * gridDim.x + B);
        __threadfence();
        *total += i;
        __threadfence();
        serving = i * gridDim.x + B + 1;
    }
}

KERNEL last_block_by_a_vote(int *partial, int *out) {
    if (T == 0) partial[B] = B;
    __threadfence();
    if (__syncthreads_or(T ? 0 : 1 + atomicInc(&count, gridDim.x - 1) < gridDim.x)) return;
    __threadfence();
    if (T < gridDim.x) out[T] = partial[T];
}

KERNEL barrier_with_a_sense(int *now, int *next, int n) {
    unsigned i = B * blockDim.x + T, size = gridDim.x * blockDim.x, sense = 0;
    for (int step = 0; step < n; step++) {
        int *from = step % 2 ? next : now, *to = step % 2 ? now : next;
        to[i] = from[size - 1 - i];
        sense ^= 1;
        __syncthreads();
        if (T == 0) {
            __threadfence();
            if (atomicInc(&count, gridDim.x - 1) == gridDim.x - 1) {
                __threadfence();
                generation = sense;
            } else {
                while (generation != sense);
                __threadfence();
            }
        }
        __syncthreads();
    }
}

KERNEL barrier_that_tests_first(int *now, int *next, int n) {
    unsigned i = B * blockDim.x + T, size = gridDim.x * blockDim.x;
    for (int step = 0; step < n; step++) {
        int *from = step % 2 ? next : now, *to = step % 2 ? now : next;
        to[i] = from[size - 1 - i];
        __syncthreads();
        if (T == 0) {
            __threadfence();
            unsigned place = atomicAdd(&count, 1), goal = (step + 1) * gridDim.x;
            if (place + 1 != goal) while (*(volatile unsigned *)&count < goal);
            __threadfence();
        }
        __syncthreads();
    }
}
