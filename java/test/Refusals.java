import java.time.Duration;
import java.util.List;
import warpcheck.Gpu;
import warpcheck.Grid;
import warpcheck.IndexKernel;
import warpcheck.TimeLimitException;
import warpcheck.UnsupportedKernelException;

/** What cannot run, and launches that fail. */
public final class Refusals {
    private Refusals() {}

    static final class Broken {
        static int value = Integer.parseInt("broken");
    }

    private static void log(int index) {
        if (index < 0) {
            new java.io.File("log").delete();
        }
    }

    private static native int elsewhere();

    private static void refuses(IndexKernel kernel, String... parts) {
        String message = Check.fails(UnsupportedKernelException.class, () -> Gpu.forEach(1, kernel)).getMessage();
        for (String part : parts) {
            Check.that(message.contains(part), message);
        }
    }

    public static void beforeAnythingRuns() {
        Object lock = new Object();
        refuses(index -> log(index), "new java.io.File does I/O", "at Refusals.log(Refusals.java:19)", "at Refusals.lambda$");
        refuses(index -> new Thread().start(), "new java.lang.Thread uses threads");
        refuses(index -> lock.getClass().getMethods(), "java.lang.Class.getMethods uses reflection");
        refuses(index -> lock.notifyAll(), "waits for or wakes");
        refuses(index -> elsewhere(), "Refusals.elsewhere is native");
        refuses(index -> System.exit(index), "at java.lang.System.exit(", "at Refusals.lambda$");
        refuses(index -> List.of(1).parallelStream().count(), "parallel stream");
        refuses(index -> Broken.value++, "static initializer of Refusals$Broken", "NumberFormatException");
        refuses(index -> Gpu.barrier(), "belong to Gpu.launch");
        refuses(index -> Gpu.forEach(1, inner -> { }), "warpcheck.Gpu.forEach launches a kernel from a kernel");
        refuses(index -> System.getProperty("user.home"), "needs the host's process or its settings", "Refusals.java:");
        refuses(index -> new java.util.concurrent.locks.ReentrantLock().newCondition(), "parks threads", "Refusals.java:");
        Runnable proxy = java.lang.invoke.MethodHandleProxies.asInterfaceInstance(Runnable.class, java.lang.invoke.MethodHandles.zero(void.class));
        refuses(index -> proxy.run(), "Refusals.java:");
        refuses(index -> {
            try {
                lock.wait();
            } catch (InterruptedException ignored) {
                return;
            }
        }, "java.lang.Object.wait");
    }

    private static int formatted(String format) {
        int[] length = new int[1];
        Gpu.forEach(1, index -> length[0] = String.format(format, 255).length());
        return length[0];
    }

    public static void directBuffers() {
        java.nio.ByteBuffer buffer = java.nio.ByteBuffer.allocateDirect(8);
        refuses(index -> buffer.get(index), "direct buffer");
    }

    public static void onlyIfTheJdkGetsThere() {
        Check.equal(2, formatted("%x"));
        String message = Check.fails(UnsupportedKernelException.class, () -> formatted("%#x")).getMessage();
        Check.that(message.contains("String.format takes only") && message.contains("Refusals.java"), message);
    }

    private static String describe(int index) {
        return java.text.MessageFormat.format("{0} is odd", index);
    }

    private static void requireEven(int step) {
        Gpu.forEach(2, index -> {
            if (index * step % 2 == 1) {
                throw new IllegalArgumentException(describe(index) + " in " + Thread.currentThread().getName());
            }
        });
    }

    public static void aMessageIsRefusedOnlyIfItIsBuilt() {
        requireEven(2);
        String message = Check.fails(UnsupportedKernelException.class, () -> requireEven(1)).getMessage();
        Check.that(message.contains("MessageFormat.format") && message.contains("Refusals.describe"), message);
    }

    public static void aFailedLaunchChangesNothing() {
        int[] small = new int[100];
        int[] large = new int[100_000];
        Check.fails(ArrayIndexOutOfBoundsException.class, () -> Gpu.forEach(101, index -> small[index] = large[index] = 1));
        Check.equal(new Object[] {new int[100], new int[100_000]}, new Object[] {small, large});
        Object[] kept = new Object[1];
        Check.fails(warpcheck.GpuException.class, () -> Gpu.launch(Grid.of(1, 1), () -> {
            small[0] = 1;
            kept[0] = Gpu.sharedInts(1);
        }));
        Check.equal(0, small[0]);
    }

    public static void theTimeLimit() {
        long[] state = {1};
        Check.fails(TimeLimitException.class, () -> Gpu.launcher().timeLimit(Duration.ofMillis(50)).forEach(1000, index -> {
            while (state[0] != 0) {
                state[0] = 2 * index + 1;
            }
        }));
        Gpu.launcher().timeLimit(Duration.ofMinutes(1)).forEach(1, index -> state[0]++);
        Check.equal(2L, state[0]);
    }

    public static void impossibleShapes() {
        Check.fails(IllegalArgumentException.class, () -> Grid.of(1, 1025));
        Check.fails(IllegalArgumentException.class, () -> Grid.of(1 << 30, 4));
        Check.fails(IllegalArgumentException.class, () -> Gpu.forEach(-1, index -> { }));
        Check.fails(OutOfMemoryError.class, () -> Gpu.launch(Grid.of(1, 1), () -> Gpu.sharedInts(Gpu.gridSizeX() << 20)[0] = 1));
    }
}
