// launch: --axis x --block 128 --grid 8192 --arg n=200
kernel void collatz(global uint *steps, int n) {
    ulong value = get_global_id(0) + 1;
    int count = 0;
    while (value != 1) {
        if (count == n) return;
        value = value & 1 ? 3 * value + 1 : value / 2;
        count++;
    }
    steps[get_global_id(0)] = count;
}
