import warpcheck.Gpu;

/** Kernels for {@code warpcheck verify}. A name ends in its verdict, or in {@code Unchecked} if it holds but for some bounds. */
final class Bounds {
    private static final int[] BINS = new int[256];

    private Bounds() {}

    static void eachHolds(double[] values, double factor) {
        Gpu.forEach(values.length, index -> values[index] *= factor);
    }

    static void oneTooManyViolated(int[] values, int fill) {
        Gpu.forEach(values.length + 1, index -> values[index] = fill);
    }

    static float[] nextViolated(float[] in) {
        float[] out = new float[in.length];
        Gpu.forEach(in.length, index -> out[index] = in[index + 1] - in[index]);
        return out;
    }

    static float[] previousViolated(float[] in) {
        float[] out = new float[in.length];
        Gpu.forEach(out.length, index -> out[index] = in[index - 1]);
        return out;
    }

    static float[] differencesHolds(float[] in) {
        float[] out = new float[in.length - 1];
        Gpu.forEach(out.length, index -> out[index] = in[index + 1] - in[index]);
        return out;
    }

    static long[] madeHolds(int size) {
        long[] squares = new long[size];
        Gpu.forEach(size, index -> squares[index] = (long) index * index);
        return squares;
    }

    static byte[] pixelsViolated(int width, int height) {
        byte[] colours = new byte[width * height];
        Gpu.forEach(width * height, index -> colours[3 * index] = 1);
        return colours;
    }

    static void maskHolds(int[] values) {
        Gpu.forEach(values.length, index -> Gpu.atomicAdd(BINS, values[index] & 255, 1));
    }

    static void tableViolated() {
        Gpu.forEach(257, index -> BINS[index] = 0);
    }

    static void dataUnchecked(int[] values) {
        Gpu.forEach(values.length, index -> Gpu.atomicAdd(BINS, values[index], 1));
    }

    static void otherLengthUnchecked(float[] x, float[] y) {
        Gpu.forEach(y.length, index -> y[index] += x[index]);
    }

    static void oddLengthUnchecked(int[] values) {
        Gpu.forEach(values.length, index -> values[index ^ 1] = index);
    }

    static void shiftUnchecked(int[] values, int start) {
        Gpu.forEach(values.length - start, index -> values[start + index] = 0);
    }

    static void guardedHolds(int[] values, int count) {
        Gpu.forEach(count, index -> {
            if (index < values.length) {
                values[index] = 0;
            }
        });
    }
}
