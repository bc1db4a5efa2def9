// holds --block 32 --grid 1
#include <ostream>
bool is_batch_invariant() { return false; }
__global__ void k(float* o) { o[threadIdx.x] = 1; }
