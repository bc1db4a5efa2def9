// launch: --axis x --block 128 --grid 16384
// An insertion sort in each thread's own array, with loops that diverge.
extern "C" __global__ void median(const short *in, short *out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    short window[7];
    for (int k = 0; k < 7; k++) {
        short value = in[i + k];
        int at = k;
        for (; at > 0 && window[at - 1] > value; at--) window[at] = window[at - 1];
        window[at] = value;
    }
    out[i] = window[3];
}
