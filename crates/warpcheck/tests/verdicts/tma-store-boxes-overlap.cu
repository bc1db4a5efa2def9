// not-holds --arch sm_90 --block 128 --grid 4 --box m=512
#include <cuda.h>
__global__ void put(const __grid_constant__ CUtensorMap m) {
  __shared__ __align__(128) float t[128];
  t[threadIdx.x] = blockIdx.x;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0) {
    int x = blockIdx.x;  // forgot * 128: the boxes are 128 elements long and one element apart
    asm volatile("cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%0, {%1}], [%2];"
                 ::"l"(&m), "r"(x), "r"((unsigned)__cvta_generic_to_shared(t)) : "memory");
    asm volatile("cp.async.bulk.commit_group;");
    asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
  }
}
