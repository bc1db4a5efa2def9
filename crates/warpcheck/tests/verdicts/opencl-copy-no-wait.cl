// not-holds --block 256 --grid 4
kernel void k(global int *out) {
    local int s[256];
    s[get_local_id(0)] = 1;
    barrier(CLK_LOCAL_MEM_FENCE);
    async_work_group_copy(out + get_group_id(0) * 256, s, 256, 0);
}
