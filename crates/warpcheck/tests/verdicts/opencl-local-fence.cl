// not-holds --block 256 --grid 4
kernel void k(global int *lock, global int *data) {
    if (get_local_id(0) == 0) {
        while (atomic_cmpxchg(lock, 0, 1));
        mem_fence(CLK_LOCAL_MEM_FENCE); data[0]++; mem_fence(CLK_LOCAL_MEM_FENCE);
        atomic_xchg(lock, 0);
    }
}
