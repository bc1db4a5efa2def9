import warpcheck.Gpu;
import warpcheck.IndexKernel;

/** Kernels whose verdicts depend on the code that launches them. Each name ends in its verdict. */
final class Launches {
    private static final float[] FIRST = new float[101];
    private static final float[] SECOND = FIRST;
    private float[] cells;

    private Launches() {}

    static void transposeHolds(float[] in, float[] out, int width, int height) {
        Gpu.forEach(width * height, index -> out[index % width * height + index / width] = in[index]);
    }

    static void oneRowTooManyViolated(float[] in, float[] out, int width, int height) {
        Gpu.forEach(width * (height + 1), index -> out[index % width * height + index / width] = in[index]);
    }

    static void reverseHolds(int[] values) {
        int last = values.length - 1;
        Gpu.forEach(values.length / 2, index -> {
            int first = values[index];
            values[index] = values[last - index];
            values[last - index] = first;
        });
    }

    static void alsoLaunchedLongerViolated(int[] values) {
        IndexKernel kernel = index -> values[index % 4]++;
        Gpu.forEach(4, kernel);
        Gpu.forEach(5, kernel);
    }

    static void inPlaceViolated(float[] in) {
        float[] out = in;
        Gpu.forEach(in.length - 1, index -> out[index + 1] = in[index]);
    }

    static void sometimesInPlaceViolated(float[] in, float[] spare) {
        float[] out = spare == null ? in : spare;
        Gpu.forEach(in.length - 1, index -> out[index + 1] = in[index]);
    }

    void throughAFieldViolated() {
        float[] out = cells;
        Gpu.forEach(100, index -> out[index + 1] = cells[index]);
    }

    static void byItsCallerViolated(float[] in, float[] out) {
        Gpu.forEach(100, index -> out[index + 1] = in[index]);
    }

    static void caller(float[] values) {
        System.out.println("from " + Thread.currentThread());
        byItsCallerViolated(values, values);
        Gpu.forEach(100, new ShiftViolated(values, values));
    }

    record ShiftViolated(float[] in, float[] out) implements IndexKernel {
        @Override
        public void run(int index) {
            out[index + 1] = in[index];
        }
    }

    static void copiedIfSameHolds(float[] given, float[] out) {
        float[] in = given == out ? given.clone() : given;
        Gpu.forEach(100, index -> out[index + 1] = in[index]);
    }

    static void refusedIfSameHolds(float[] in, float[] out) {
        if (in == out) {
            throw new IllegalArgumentException();
        }
        Gpu.forEach(100, index -> out[index + 1] = in[index]);
    }

    static void toldIfSameHolds(float[] in, float[] out, boolean inPlace) {
        if (!inPlace) {
            Gpu.forEach(100, index -> out[index + 1] = in[index]);
        }
    }

    static void carefulCaller(float[] values) {
        copiedIfSameHolds(values, values);
        refusedIfSameHolds(values, values);
        toldIfSameHolds(values, values, true);
    }

    record Image(float[] pixels) {}

    static void throughAGetterViolated(Image image) {
        float[] in = image.pixels();
        float[] out = image.pixels();
        Gpu.forEach(100, index -> out[index + 1] = in[index]);
    }

    static void ofTwoImagesHolds(Image from, Image to) {
        float[] in = from.pixels();
        float[] out = to.pixels();
        Gpu.forEach(100, index -> out[index + 1] = in[index]);
    }

    static void oneRowViolated(float[][] rows, int row) {
        float[] in = rows[row];
        float[] out = rows[row];
        Gpu.forEach(100, index -> out[index + 1] = in[index]);
    }

    static void twoStaticsViolated() {
        Gpu.forEach(100, index -> SECOND[index + 1] = FIRST[index]);
    }

    static final class Buffers {
        final float[] from;
        final float[] to;
        float[] front = new float[101];
        float[] back = new float[101];

        Buffers(float[] values) {
            from = values;
            to = values;
        }

        void byTheConstructorViolated() {
            Gpu.forEach(100, index -> to[index + 1] = from[index]);
        }

        void flippedHolds() {
            Gpu.forEach(100, index -> back[index + 1] = front[index]);
            float[] shown = back;
            back = front;
            front = shown;
        }
    }

    static void swappedHolds(float[] one, float[] other) {
        for (int step = 0; step < 9; step++) {
            float[] in = one;
            float[] out = other;
            Gpu.forEach(100, index -> out[index + 1] = in[index]);
            one = out;
            other = in;
        }
    }

    static void chosenByTurnsHolds(float[] one, float[] other) {
        for (int step = 0; step < 9; step++) {
            float[] in = step % 2 == 0 ? one : other;
            float[] out = step % 2 == 0 ? other : one;
            Gpu.forEach(100, index -> out[index + 1] = in[index]);
        }
    }

    static void chosenByTwoTestsUnknown(float[] one, float[] other, boolean forwards, boolean backwards) {
        float[] in = forwards ? one : other;
        float[] out = backwards ? one : other;
        Gpu.forEach(100, index -> out[index + 1] = in[index]);
    }

    static void freshEachTimeHolds(float[] last) {
        for (int step = 0; step < 9; step++) {
            float[] in = last;
            float[] out = new float[101];
            Gpu.forEach(100, index -> out[index + 1] = in[index]);
            last = out;
        }
    }

    static void neverSwappedBackViolated(float[] last, float[] out) {
        for (int step = 0; step < 9; step++) {
            float[] in = last;
            Gpu.forEach(100, index -> out[index + 1] = in[index]);
            last = out;
        }
    }
}
