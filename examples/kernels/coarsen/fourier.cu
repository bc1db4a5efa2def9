// launch: --axis x --block 256 --grid 4096 --arg n=128
// Every thread weighs its own signal with the same costly window.
extern "C" __global__ void fourier(const float *signal, const float *phase, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float value = signal[i], sum = 0;
    for (int k = 0; k < n; k++) sum += (value + k) * sinf(phase[k]) / (1 + phase[k] * phase[k]);
    out[i] = sum;
}
