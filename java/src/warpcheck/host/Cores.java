package warpcheck.host;

import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntConsumer;

/**
 * Spreads the host's work over its cores. The common pool would not do: a thread that waits for it runs
 * other tasks meanwhile, which may launch kernels in the middle of this launch.
 */
final class Cores {
    static final int COUNT = Runtime.getRuntime().availableProcessors();

    private Cores() {}

    /** Runs work on so many threads, this one among them, and throws the first thing that any of them threw. */
    static void run(int threads, IntConsumer work) {
        if (threads <= 1) {
            work.accept(0);
            return;
        }
        JvmThreads.Team team = new JvmThreads.Team();
        for (int number = 1; number < threads; number++) {
            int own = number;
            team.start(() -> work.accept(own));
        }
        try {
            work.accept(0);
        } catch (Throwable thrown) {
            team.fail(thrown);
        }
        team.await(null);
    }

    /** What is done with the numbers from {@code start} up to {@code end}, by the thread with a number below {@link #COUNT}. */
    interface Range {
        void run(int thread, int start, int end);
    }

    /** Shares out the numbers below {@code count}, a batch at a time. A thread is worth waking for two batches. */
    static void split(int count, int batch, Range work) {
        AtomicInteger next = new AtomicInteger();
        run(Math.min(COUNT, count / batch / 2), thread -> {
            for (long start; (start = (long) next.getAndIncrement() * batch) < count; ) {
                work.run(thread, (int) start, (int) Math.min(count, start + batch));
            }
        });
    }
}
