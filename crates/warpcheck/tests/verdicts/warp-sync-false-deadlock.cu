// holds --block 96 --grid 1 --warp-sync
__global__ void k(float* o) {
  if (threadIdx.x < 64) {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    o[threadIdx.x] = 1;
  }
}
