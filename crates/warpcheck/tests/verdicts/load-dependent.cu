// holds --block 256 --grid 4
#define T threadIdx.x
#define G (blockIdx.x*blockDim.x+threadIdx.x)
#define K extern "C" __global__ void
K bitonic_step(float* a,int j,int k){ unsigned i=G,x=i^j; if(x>i){ if(((i&k)==0)==(a[i]>a[x])){ float t=a[i];a[i]=a[x];a[x]=t; } } }
