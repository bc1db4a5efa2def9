#include <cuda/atomic>

__device__ int lock;

// The kernel of lock.cu, with a compare-and-swap that acquires.
__global__ void accumulate(const int *sums, int *total) {
    if (threadIdx.x != 0) return;
    cuda::atomic_ref<int, cuda::thread_scope_device> word(lock);
    for (int free = 0; !word.compare_exchange_weak(free, 1, cuda::memory_order_acquire);) free = 0;
    *total += sums[blockIdx.x];
    __threadfence();
    atomicExch(&lock, 0);
}
