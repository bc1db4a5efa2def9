import java.util.Arrays;
import java.util.Locale;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import warpcheck.Gpu;
import warpcheck.IndexKernel;
import warpcheck.Launcher;

/** Runs the named programs on parallel streams and on the GPU, and compares. -Dscale shrinks them, and -DgpuOnly times only the GPU. */
public abstract class Bench {
    static final double SCALE = Double.parseDouble(System.getProperty("scale", "1"));
    private static final int RUNS = Integer.getInteger("runs", 3);

    /** How a program runs its loops. */
    interface Loop {
        void forEach(int count, IndexKernel kernel);

        /** Runs some work, on the GPU inside a {@code keep} of the data. */
        default void keeping(Object data, Runnable work) {
            work.run();
        }
    }

    private record OnGpu(Launcher gpu) implements Loop {
        @Override
        public void forEach(int count, IndexKernel kernel) {
            gpu.forEach(count, kernel);
        }

        @Override
        @SuppressWarnings("try")
        public void keeping(Object data, Runnable work) {
            try (var kept = gpu.keep(data)) {
                work.run();
            }
        }
    }

    Bench() {}

    static int scaled(long size) {
        return (int) Math.max(1, size * SCALE);
    }

    abstract Object run(Loop loop);

    Object onGpu(Launcher gpu) {
        return run(new OnGpu(gpu));
    }

    Object onJvm() {
        return run((count, kernel) -> IntStream.range(0, count).parallel().forEach(kernel::run));
    }

    /** The least time of some runs that follow a first, whose results must all be the one expected. */
    private static double seconds(Supplier<Object> program, Object expected) {
        double least = Double.POSITIVE_INFINITY;
        for (int run = 0; run < RUNS; run++) {
            long start = System.nanoTime();
            Object result = program.get();
            least = Math.min(least, (System.nanoTime() - start) / 1e9);
            if (!Objects.deepEquals(expected, result)) {
                throw new AssertionError("the results differ");
            }
        }
        return least;
    }

    public static void main(String[] names) throws ReflectiveOperationException {
        for (String name : names) {
            Bench bench = (Bench) Class.forName(name).getDeclaredConstructor().newInstance();
            Object expected = bench.onJvm();
            double streams = Boolean.getBoolean("gpuOnly") ? Double.NaN : seconds(bench::onJvm, expected);
            long[] parts = new long[4];
            Launcher gpu = Gpu.launcher().onTiming(timing -> {
                long[] times = {timing.prepare(), timing.upload(), timing.kernel(), timing.download()};
                Arrays.setAll(parts, part -> parts[part] + times[part]);
            });
            bench.onGpu(gpu);
            double warm = seconds(() -> {
                Arrays.fill(parts, 0);
                return bench.onGpu(gpu);
            }, expected);
            System.out.printf(Locale.ROOT, "%-24s streams %6.3f s  GPU %6.3f s  %5.1fx  (prepare %.3f, upload %.3f, kernels %.3f, download %.3f)%n",
                    name, streams, warm, streams / warm, parts[0] / 1e9, parts[1] / 1e9, parts[2] / 1e9, parts[3] / 1e9);
        }
    }
}
