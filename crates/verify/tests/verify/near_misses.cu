// Protocols and scans that look right, in 4 blocks of 8 threads. Each kernel has a race.

#define KERNEL extern "C" __global__ void
#define T threadIdx.x
#define B blockIdx.x
#define F __threadfence()

__device__ int mutex;
__device__ unsigned count;
__device__ volatile unsigned serving, generation;

KERNEL turn_reset_early(int *d) {
    if (T) return;
    while (serving != B % 2);
    F;
    *d += 1;
    F;
    serving = (B + 1) % 2;
}

KERNEL two_skip_wait(int *d) {
    if (T) return;
    if (B > 1) while (serving != B);
    F;
    *d += 1;
    F;
    serving = B + 1;
}

KERNEL wait_ge_too_low(int *d) {
    if (T) return;
    while (serving + 1 < B);
    F;
    *d += 1;
    F;
    serving = B + 1;
}

KERNEL add_before(int *d) {
    if (T) return;
    while (serving != B);
    F;
    atomicAdd((unsigned*)&serving, 1);
    *d += 1;
    F;
}

KERNEL twice_add(int *d) {
    if (T) return;
    while (serving < B);
    F;
    *d += 1;
    F;
    atomicAdd((unsigned*)&serving, 2);
}

KERNEL no_relay(int *d, int *o) {
    if (T) return;
    if (B == 0) {
        *d = 1;
        F;
        serving = 1;
    } else {
        while (serving != B);
        if (B == 2) {
            F;
            *o = *d;
        }
        serving = B + 1;
    }
}

KERNEL last_reads_late(int *d, int *o) {
    if (T) return;
    F;
    bool l = atomicAdd(&count, 1) == gridDim.x - 1;
    d[B] = 1;
    F;
    if (l) *o = d[0];
}

KERNEL two_arrive_twice(int *d, int *o) {
    if (T) return;
    if (B == 0) atomicAdd(&count, 1);
    d[B] = 1;
    F;
    bool l = atomicAdd(&count, 1) == gridDim.x - 1;
    F;
    if (l) *o = d[0] + d[1] + d[2] + d[3];
}

KERNEL reset_nonzero(int *d, int *o) {
    if (T) return;
    if (B == 0) atomicExch(&count, 2);
    d[B] = 1;
    F;
    bool l = atomicAdd(&count, 1) == gridDim.x - 1;
    F;
    if (l) o[B] = d[1] + d[2] + d[3];
}

KERNEL inc_wraps_early(int *d, int *o) {
    if (T) return;
    d[B] = 1;
    F;
    bool l = atomicInc(&count, 1) == 1;
    F;
    if (l) o[B] = d[0] + d[1] + d[2] + d[3];
}

KERNEL stranger_unlocks(int *d) {
    if (T) return;
    if (B == 3) {
        atomicExch(&mutex, 0);
        return;
    }
    while (atomicCAS(&mutex, 0, 1));
    F;
    *d += 1;
    F;
    atomicExch(&mutex, 0);
}

KERNEL failed_try_unlocks(int *d) {
    if (T) return;
    if (!atomicCAS(&mutex, 0, 1)) {
        F;
        *d += 1;
        F;
    }
    atomicExch(&mutex, 0);
}

KERNEL lock_writes_free(int *d) {
    if (T) return;
    while (atomicExch(&mutex, B));
    F;
    *d += 1;
    F;
    atomicExch(&mutex, 0);
}

KERNEL sem_two(int *d) {
    if (T) return;
    while (atomicAdd(&mutex, 1) > 1) atomicSub(&mutex, 1);
    F;
    *d += 1;
    F;
    atomicSub(&mutex, 1);
}

KERNEL sem_store(int *d) {
    if (T) return;
    while (atomicAdd(&mutex, 1) > 0) atomicSub(&mutex, 1);
    F;
    *d += 1;
    F;
    atomicExch(&mutex, 0);
}

KERNEL other_lock(int *d, int *l) {
    if (T) return;
    while (atomicCAS(l + B % 2, 0, 1));
    F;
    *d += 1;
    F;
    atomicExch(l + B % 2, 0);
}

KERNEL release_other(int *d, int *l) {
    if (T) return;
    while (atomicCAS(l + B % 2, 0, 1));
    F;
    d[B % 2] += 1;
    F;
    atomicExch(l + (B + 1) % 2, 0);
}

KERNEL sense_wrong_start(int *d, int *o) {
    if (T) return;
    for (int s = 0; s < 2; s++) {
        d[s * 4 + B] = s;
        F;
        if (atomicInc(&count, 3) == 3) {
            F;
            generation = s % 2;
        } else while (generation != s % 2);
        F;
        o[B] = d[s * 4 + (B + 1) % 4];
    }
}

KERNEL counting_same_goal(int *d, int *o) {
    if (T) return;
    for (int s = 0; s < 3; s++) {
        d[s * 4 + B] = s;
        F;
        atomicAdd(&count, 1);
        while (*(volatile unsigned*)&count < 4 + s);
        F;
        o[B] = d[s * 4 + (B + 1) % 4];
    }
}

KERNEL counting_skip_wait(int *d, int *o) {
    if (T) return;
    for (int s = 0; s < 3; s++) {
        d[s * 4 + B] = s;
        F;
        atomicAdd(&count, 1);
        if (B) {
            while (*(volatile unsigned*)&count < 4 * (s + 1));
            F;
            o[B] = d[s * 4 + 1 + B % 3];
        }
    }
}

KERNEL vote_wrong(int *d, int *o) {
    if (T == 0) d[B] = 1;
    F;
    if (__syncthreads_and(T ? 0 : 1 + atomicInc(&count, 3) < 4)) return;
    F;
    if (T < 4) o[B * 4 + T] = d[T];
}

KERNEL vote_leader_left(int *d, int *o) {
    __shared__ unsigned s;
    if (T == 0) {
        d[B] = 1;
        F;
        s = atomicInc(&count, 3);
    }
    __syncthreads();
    if (T == 0) return;
    if (__syncthreads_or(T == 0 && s < 3)) return;
    F;
    if (T < 4) o[B * 4 + T] = d[T];
}

KERNEL scan_overflow(const int *c, char *o) {
    int own = c[T] & 0x7fffffff;
    unsigned sum = own;
    for (int d = 1; d < 8; d *= 2) {
        unsigned b = __shfl_up_sync(0xff, sum, d);
        if (T >= d) sum += b;
    }
    if (own && !B) o[sum - own] = T;
}

KERNEL scan_other_count(const int *c, int *o) {
    int own = c[T] & 3, sum = own;
    for (int d = 1; d < 8; d *= 2) {
        int b = __shfl_up_sync(0xff, sum, d);
        if (T >= d) sum += b;
    }
    for (int i = 0; i < (c[T + 1] & 3); i++) o[B * 64 + sum - own + i] = T;
}

KERNEL scan_changed(const int *c, int *o) {
    __shared__ int s[9];
    if (!T) {
        s[0] = 0;
        for (int e = 0; e < 8; e++) s[e + 1] = s[e] + (c[e] & 3);
        if (c[9] == 12345) s[4] = 0;
    }
    __syncthreads();
    for (int i = s[T]; i < s[T + 1]; i++) o[B * 64 + i] = T;
}

KERNEL scan_wide(const int *c, int *o) {
    __shared__ int s[9];
    if (!T) {
        s[0] = 0;
        for (int e = 0; e < 8; e++) s[e + 1] = s[e] + (c[e] & 3);
    }
    __syncthreads();
    for (int i = s[T]; i < s[T + 1]; i++) {
        o[B * 64 + i] = T;
        if (c[20] == 999) o[B * 64 + i + 1] = 99 + T;
    }
}
