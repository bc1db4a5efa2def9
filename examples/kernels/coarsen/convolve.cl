// launch: --axis y --block 32,16 --grid 64,128 --arg n=2048
kernel void convolve(global const float *in, constant float *weights, global float *out, int n) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int down = -2; down <= 2; down++)
        for (int across = -2; across <= 2; across++)
            sum += weights[(down + 2) * 5 + across + 2] * in[clamp(y + down, 0, n - 1) * n + clamp(x + across, 0, n - 1)];
    out[y * n + x] = sum;
}
