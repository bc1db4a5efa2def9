import java.util.Arrays;
import java.util.Random;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;
import java.util.stream.IntStream;
import warpcheck.Gpu;
import warpcheck.Grid;
import warpcheck.IndexKernel;
import warpcheck.Launcher;
import warpcheck.Resident;
import warpcheck.Timing;

/**
 * Times five kernels, which plain.cu has in CUDA, and the costs round a launch. Each result is
 * compared with that of parallel streams. The argument divides the sizes, for a quick trial.
 */
public final class Benchmarks {
    private static final int TILE = 16;
    private static final int BINS = 256;
    private static final int ITERATIONS = 1000;
    private static final int RUNS = 9;
    private static final Random RANDOM = new Random(1);

    private Benchmarks() {}

    public static void main(String[] arguments) {
        int shrink = arguments.length > 0 ? Integer.parseInt(arguments[0]) : 1;
        launches(20_000 / shrink);
        objects(10_000_000 / shrink / shrink);
        sum((1 << 27) / shrink / shrink, 4096 / shrink);
        saxpy((1 << 26) / shrink / shrink);
        product(4096 / shrink);
        bodies(65_536 / shrink);
        mandelbrot(4096 / shrink);
        histogram((1 << 26) / shrink / shrink);
    }

    private static float[] floats(int count) {
        float[] values = new float[count];
        for (int index = 0; index < count; index++) {
            values[index] = index < 4099 ? RANDOM.nextFloat() : values[index - 4099];
        }
        return values;
    }

    private static Timing[] repeat(Consumer<Launcher> launch) {
        Timing[] timings = new Timing[RUNS];
        for (int run = 0; run < RUNS; run++) {
            int slot = run;
            launch.accept(Gpu.launcher().onTiming(timing -> timings[slot] = timing));
        }
        return timings;
    }

    private static double median(Timing[] timings, ToLongFunction<Timing> part) {
        return Arrays.stream(timings).mapToLong(part).sorted().toArray()[timings.length / 2] / 1e6;
    }

    /** The better of two runs, the first of which warms the JIT. */
    private static double streams(int count, IndexKernel work) {
        double best = Double.MAX_VALUE;
        for (int run = 0; run < 2; run++) {
            long start = System.nanoTime();
            IntStream.range(0, count).parallel().forEach(work::run);
            best = Math.min(best, (System.nanoTime() - start) / 1e6);
        }
        return best;
    }

    /** Times a launch with its transfers, then its kernel alone with the arrays resident. */
    private static Timing[] report(String name, Consumer<Launcher> launch, double streams, Object expected, Object... arrays) {
        Timing[] whole = repeat(launch);
        boolean agrees = expected == null || java.util.Objects.deepEquals(expected, arrays[0]);
        try (Resident kept = Gpu.keep(arrays)) {
            double kernel = median(repeat(launch), Timing::kernel);
            double total = median(whole, Timing::total);
            kept.download(arrays[0]);
            System.out.printf("%-18s kernel %9.3f ms  with transfers %8.2f ms  streams %8.1f ms (%.1fx)%s%n",
                    name, kernel, total, streams, streams / total, agrees ? "" : "  RESULTS DIFFER");
        }
        return whole;
    }

    private static void launches(int count) {
        int[] values = new int[256];
        long[] times = new long[count];
        for (int run = 0; run < times.length; run++) {
            long start = System.nanoTime();
            Gpu.forEach(values.length, index -> values[index] += index);
            times[run] = System.nanoTime() - start;
        }
        long first = times[0];
        Arrays.sort(times);
        System.out.printf("first launch %.0f ms, warm launch %.1f us%n", first / 1e6, times[times.length / 2] / 1e3);
    }

    static final class Particle {
        double position;
        double speed = RANDOM.nextDouble();
        int steps;
    }

    private static void objects(int count) {
        Particle[] particles = new Particle[count];
        Consumer<Launcher> launch = gpu -> gpu.forEach(count, index -> {
            particles[index].position += particles[index].speed;
            particles[index].steps++;
        });
        // New objects for each launch, which have no identity hash yet.
        Timing[] fresh = repeat(gpu -> {
            Arrays.setAll(particles, index -> new Particle());
            launch.accept(gpu);
        });
        System.out.printf("%d objects there and back: %.1f ms when new, %.1f ms again%s%n", count, median(fresh, Timing::total),
                median(repeat(launch), Timing::total), particles[count - 1].steps == RUNS + 1 ? "" : "  RESULTS DIFFER");
    }

    @SuppressWarnings("try")
    private static void sum(int count, int warmUps) {
        double[] values = new double[count];
        Arrays.parallelSetAll(values, index -> index % 1000);
        double expected = Arrays.stream(values).parallel().sum();
        boolean[] agrees = {true};
        try (Resident kept = Gpu.keep(values)) {
            Consumer<Launcher> launch = gpu -> agrees[0] &= gpu.sum(count, index -> values[index]) == expected;
            // A launch is so short that the host's part matters until the JIT has compiled it.
            for (int run = 0; run < warmUps; run++) {
                launch.accept(Gpu.launcher());
            }
            Timing[] timings = repeat(launch);
            System.out.printf("a sum over %d resident doubles: %.0f GB/s in its kernel, %.0f GB/s in the launch%s%n", count,
                    8e-6 * count / median(timings, Timing::kernel), 8e-6 * count / median(timings, Timing::total), agrees[0] ? "" : "  RESULTS DIFFER");
        }
    }

    private static void saxpy(int count) {
        float[] x = floats(count);
        float[] y = floats(count);
        float[] expected = y.clone();
        float a = 1.5f;
        double streams = streams(count, index -> expected[index] += a * x[index]);
        for (int run = 2; run < RUNS; run++) {
            IntStream.range(0, count).parallel().forEach(index -> expected[index] += a * x[index]);
        }
        Timing[] timings = report("saxpy", gpu -> gpu.forEach(count, index -> y[index] += a * x[index]), streams, expected, y, x);
        System.out.printf("arrays move at %.1f GB/s to the device and %.1f GB/s back%n",
                8e-6 * count / median(timings, Timing::upload), 4e-6 * count / median(timings, Timing::download));
    }

    private static void product(int n) {
        float[] a = floats(n * n);
        float[] b = floats(n * n);
        float[] c = new float[n * n];
        float[][] rows = IntStream.range(0, n).mapToObj(row -> Arrays.copyOfRange(b, row * n, row * n + n)).toArray(float[][]::new);
        float[] expected = new float[n * n];
        // Row by row, which the JIT vectorises.
        double streams = streams(n, row -> {
            float[] sums = new float[n];
            for (int k = 0; k < n; k++) {
                float factor = a[row * n + k];
                float[] other = rows[k];
                for (int column = 0; column < n; column++) {
                    sums[column] += factor * other[column];
                }
            }
            System.arraycopy(sums, 0, expected, row * n, n);
        });
        report("tiled product", gpu -> gpu.launch(Grid.of(n / TILE, n / TILE, TILE, TILE), () -> {
            float[] left = Gpu.sharedFloats(TILE * TILE);
            float[] right = Gpu.sharedFloats(TILE * TILE);
            int x = Gpu.threadX();
            int y = Gpu.threadY();
            float sum = 0;
            for (int start = 0; start < n; start += TILE) {
                left[y * TILE + x] = a[Gpu.globalY() * n + start + x];
                right[y * TILE + x] = b[(start + y) * n + Gpu.globalX()];
                Gpu.barrier();
                for (int k = 0; k < TILE; k++) {
                    sum += left[y * TILE + k] * right[k * TILE + x];
                }
                Gpu.barrier();
            }
            c[Gpu.globalY() * n + Gpu.globalX()] = sum;
        }), streams, expected, c, a, b);
    }

    private static IndexKernel forces(float[] x, float[] y, float[] z, float[] mass, float[] out) {
        return body -> {
            float ax = 0;
            float ay = 0;
            float az = 0;
            for (int other = 0; other < mass.length; other++) {
                float dx = x[other] - x[body];
                float dy = y[other] - y[body];
                float dz = z[other] - z[body];
                float square = dx * dx + dy * dy + dz * dz + 0.01f;
                float pull = mass[other] / (square * (float) Math.sqrt(square));
                ax += dx * pull;
                ay += dy * pull;
                az += dz * pull;
            }
            out[3 * body] = ax;
            out[3 * body + 1] = ay;
            out[3 * body + 2] = az;
        };
    }

    private static void bodies(int count) {
        float[][] in = {floats(count), floats(count), floats(count), floats(count)};
        float[] out = new float[3 * count];
        float[] expected = new float[3 * count];
        double streams = streams(count, forces(in[0], in[1], in[2], in[3], expected));
        report("n-body", gpu -> gpu.forEach(count, forces(in[0], in[1], in[2], in[3], out)), streams, expected, out, in);
    }

    record Complex(double re, double im) {
        Complex squared() {
            return new Complex(re * re - im * im, 2 * re * im);
        }

        Complex plus(Complex other) {
            return new Complex(re + other.re, im + other.im);
        }
    }

    private static IndexKernel escapeTimes(int side, int[] out) {
        return pixel -> {
            double cx = pixel % side * 3.0 / side - 2;
            double cy = pixel / side * 3.0 / side - 1.5;
            double x = 0;
            double y = 0;
            int count = 0;
            for (; count < ITERATIONS && x * x + y * y <= 4; count++) {
                double next = x * x - y * y + cx;
                y = 2 * x * y + cy;
                x = next;
            }
            out[pixel] = count;
        };
    }

    private static void mandelbrot(int side) {
        int[] out = new int[side * side];
        int[] expected = new int[side * side];
        double streams = streams(out.length, escapeTimes(side, expected));
        report("Mandelbrot", gpu -> gpu.forEach(out.length, escapeTimes(side, out)), streams, expected, (Object) out);
        Arrays.fill(out, 0);
        report("  with records", gpu -> gpu.forEach(out.length, pixel -> {
            Complex c = new Complex(pixel % side * 3.0 / side - 2, pixel / side * 3.0 / side - 1.5);
            Complex z = new Complex(0, 0);
            int count = 0;
            for (; count < ITERATIONS && z.re() * z.re() + z.im() * z.im() <= 4; count++) {
                z = z.squared().plus(c);
            }
            out[pixel] = count;
        }), streams, expected, (Object) out);
    }

    private static void histogram(int count) {
        int[] values = RANDOM.ints(count, 0, BINS).toArray();
        int[] bins = new int[BINS];
        int[][] parts = new int[64][];
        double streams = streams(parts.length, part -> {
            parts[part] = new int[BINS];
            for (int index = count / parts.length * part; index < count / parts.length * (part + 1); index++) {
                parts[part][values[index]]++;
            }
        });
        int[] expected = IntStream.range(0, BINS).map(bin -> RUNS * Arrays.stream(parts).mapToInt(part -> part[bin]).sum()).toArray();
        report("histogram", gpu -> gpu.launch(Grid.of(Math.max(1, count >> 14), BINS), () -> {
            int[] local = Gpu.sharedInts(BINS);
            for (int index = Gpu.globalX(); index < count; index += Gpu.gridSizeX() * BINS) {
                Gpu.atomicAdd(local, values[index], 1);
            }
            Gpu.barrier();
            Gpu.atomicAdd(bins, Gpu.threadX(), local[Gpu.threadX()]);
        }), streams, expected, bins, values);
    }
}
