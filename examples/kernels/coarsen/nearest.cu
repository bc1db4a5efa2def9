// launch: --axis x --block 256 --grid 4096 --arg n=256
// The nearest of n centres to each point.
extern "C" __global__ void nearest(const float4 *points, const float4 *centres, int *labels, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 point = points[i];
    float best = 1e30f;
    int label = 0;
    for (int k = 0; k < n; k++) {
        float4 centre = centres[k];
        float scale = 1 / sqrtf(1 + centre.w * centre.w);
        float x = point.x - centre.x, y = point.y - centre.y, z = point.z - centre.z;
        float distance = (x * x + y * y + z * z) * scale;
        if (distance < best) best = distance, label = k;
    }
    labels[i] = label;
}
