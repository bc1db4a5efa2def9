package org.trifort.rootbeer.runtime;

import java.io.Closeable;
import java.util.List;

/** A kernel, its threads and a device. What only tuned Rootbeer's own serializer is accepted and has no effect. */
public interface Context extends Closeable {
    GpuDevice getDevice();

    void setKernel(Kernel template);

    void setThreadConfig(ThreadConfig config);

    default void setThreadConfig(int threadsX, int blocksX, int numThreads) {
        setThreadConfig(threadsX, 1, 1, blocksX, 1, numThreads);
    }

    default void setThreadConfig(int threadsX, int threadsY, int blocksX, int blocksY, int numThreads) {
        setThreadConfig(threadsX, threadsY, 1, blocksX, blocksY, numThreads);
    }

    default void setThreadConfig(int threadsX, int threadsY, int threadsZ, int blocksX, int blocksY, int numThreads) {
        setThreadConfig(new ThreadConfig(threadsX, threadsY, threadsZ, blocksX, blocksY, numThreads));
    }

    /** Runs the template in every thread. */
    void run();

    /** Runs one kernel in each thread. */
    void run(List<Kernel> work);

    default GpuFuture runAsync() {
        return new GpuFuture(this::run);
    }

    default GpuFuture runAsync(List<Kernel> work) {
        return new GpuFuture(() -> run(work));
    }

    /** What the last run's objects took on the device. */
    long getRequiredMemory();

    StatsRow getStats();

    default void setUsingHandles(boolean value) {}

    default void setMemorySize(long bytes) {}

    default void setCacheConfig(CacheConfig config) {}

    default void useCheckedMemory() {}

    default void buildState() {}

    @Override
    default void close() {}
}
