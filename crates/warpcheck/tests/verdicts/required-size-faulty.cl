// violated --grid 4
// The kernel states its own group size, so no --block should be needed.
kernel __attribute__((reqd_work_group_size(128, 1, 1))) void flip(global float *data) {
    local float row[128];
    size_t me = get_local_id(0);
    row[me] = data[get_global_id(0)];
    barrier(0);
    data[get_global_id(0)] = row[127 - me];
}
