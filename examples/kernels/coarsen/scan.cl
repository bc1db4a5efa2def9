// launch: --axis x --block 256 --grid 16384 --shared-size 1024
kernel void scan(global const int *in, global int *out, local int *sums) {
    uint own = get_local_id(0);
    sums[own] = in[get_global_id(0)];
    for (uint distance = 1; distance < get_local_size(0); distance *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int before = own >= distance ? sums[own - distance] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[own] += before;
    }
    out[get_global_id(0)] = sums[own];
}
