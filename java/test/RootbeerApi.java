import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.trifort.rootbeer.runtime.Context;
import org.trifort.rootbeer.runtime.Kernel;
import org.trifort.rootbeer.runtime.Rootbeer;
import org.trifort.rootbeer.runtime.RootbeerAtomicInt;
import org.trifort.rootbeer.runtime.RootbeerGpu;

/** Rootbeer's two ways of launching. These also hold on JVM threads. */
public final class RootbeerApi {
    private RootbeerApi() {}

    static final class Squarer implements Kernel {
        int value;

        Squarer(int value) {
            this.value = value;
        }

        @Override
        public void gpuMethod() {
            value = RootbeerGpu.isOnGpu() ? 1000 / value * value : -1;
        }
    }

    public static void aKernelForEachThread() {
        List<Kernel> work = new ArrayList<>(IntStream.range(1, 300).mapToObj(Squarer::new).toList());
        new Rootbeer().run(work);
        Check.equal(List.of(1000, 897), List.of(((Squarer) work.get(0)).value, ((Squarer) work.get(298)).value));
        work.add(new Squarer(0));
        Check.fails(ArithmeticException.class, () -> new Rootbeer().createDefaultContext().runAsync(work).take());
    }

    public static void oneTemplateWithSharedMemory() {
        long[] found = new long[24];
        RootbeerAtomicInt count = new RootbeerAtomicInt();
        try (Context context = new Rootbeer().getDevices().get(0).createContext()) {
            context.setThreadConfig(2, 3, 2, 2, 20);
            context.setKernel(() -> {
                int lane = RootbeerGpu.getThreadId() % 6;
                RootbeerGpu.setSharedLong(10 * lane + 1, RootbeerGpu.getThreadIdxx() + 10L * RootbeerGpu.getBlockIdxx());
                RootbeerGpu.setSharedObject(100 + 4 * lane, count);
                RootbeerGpu.syncthreads();
                found[RootbeerGpu.getThreadId()] = RootbeerGpu.getSharedLong(10 * (lane ^ 1) + 1);
                ((RootbeerAtomicInt) RootbeerGpu.getSharedObject(100)).atomicAdd(2);
            });
            context.buildState();
            context.run();
        }
        Check.equal(new long[] {0, 0, 1, 0, 1, 1, 0, 0, 1, 0, 1, 1, 10, 10, 11, 10, 11, 11, 10, 10, 0, 0, 0, 0}, found);
        Check.equal("40", count.toString());
    }
}
