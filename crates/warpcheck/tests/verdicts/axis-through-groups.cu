// violated
#include <cooperative_groups.h>
__global__ void k(float *a) {
    dim3 t = cooperative_groups::this_thread_block().thread_index();
    a[t.y / 2 * 1024 + t.x] = t.y;
}
