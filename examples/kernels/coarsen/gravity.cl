// launch: --axis x --block 256 --grid 2048 --arg n=512
kernel void gravity(global const float4 *bodies, global float4 *pulls, int n) {
    float4 own = bodies[get_global_id(0)], pull = 0;
    for (int k = 0; k < n; k++) {
        float4 other = bodies[k], gap = other - own;
        float near = rsqrt(dot(gap, gap) + 1);
        pull += gap * (native_exp(-fabs(other.w)) * near);
    }
    pulls[get_global_id(0)] = pull;
}
