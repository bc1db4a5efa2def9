package warpcheck.host;

import java.time.Duration;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import warpcheck.GridKernel;
import warpcheck.IndexKernel;
import warpcheck.TimeLimitException;
import warpcheck.Timing;

/** Runs kernels as the Java that they are, where there is no GPU. */
final class JvmThreads extends Target {
    private static final ExecutorService POOL = Executors.newCachedThreadPool(task -> {
        Thread thread = new Thread(task, "warpcheck");
        thread.setDaemon(true);
        return thread;
    });

    private final String reason;
    private final AtomicBoolean announced = new AtomicBoolean();

    /** With why there is no GPU, or null if this was asked for. */
    JvmThreads(String reason) {
        this.reason = reason;
    }

    /** The threads of one launch, and the first thing that any of them threw. */
    static final class Team {
        private volatile Throwable failure;
        private int running;

        void start(Runnable work) {
            synchronized (this) {
                running++;
            }
            POOL.execute(() -> {
                try {
                    work.run();
                } catch (Throwable thrown) {
                    fail(thrown);
                } finally {
                    leave();
                }
            });
        }

        boolean hasFailed() {
            return failure != null;
        }

        synchronized void fail(Throwable thrown) {
            failure = failure == null ? thrown : failure;
        }

        private synchronized void leave() {
            running--;
            notifyAll();
        }

        /** A JVM thread cannot be stopped, so at the limit those inside the kernel are left to finish it. */
        synchronized void await(Duration limit) {
            long start = System.nanoTime();
            boolean interrupted = false;
            while (running > 0) {
                long left = limit == null ? Long.MAX_VALUE : limit.toNanos() - (System.nanoTime() - start);
                if (left <= 0) {
                    fail(new TimeLimitException(limit));
                    break;
                }
                try {
                    wait(left / 1_000_000 + 1);
                } catch (InterruptedException deferred) {
                    interrupted = true;
                }
            }
            if (interrupted) {
                Thread.currentThread().interrupt();
            }
            if (failure != null) {
                throw Target.<RuntimeException>rethrow(failure);
            }
        }
    }

    @Override
    public void run(Job job) {
        if (reason != null && !announced.getAndSet(true)) {
            System.err.println("warpcheck: kernels run on JVM threads, because " + reason);
        }
        long start = System.nanoTime();
        long count = job.grid() == null ? job.count() : job.grid().blocks();
        int cores = Runtime.getRuntime().availableProcessors();
        long batch = job.grid() == null ? Math.max(1, count / (16 * cores)) : 1;
        AtomicLong next = new AtomicLong();
        Team team = new Team();
        for (int worker = 0; worker < Math.min(cores, count); worker++) {
            team.start(() -> {
                for (long first; !team.hasFailed() && (first = next.getAndAdd(batch)) < count; ) {
                    if (job.grid() == null) {
                        runIndexes((IndexKernel) job.kernel(), (int) first, (int) Math.min(count, first + batch), team);
                    } else {
                        Lane.runBlock(team, job.grid(), first, (GridKernel) job.kernel());
                    }
                }
            });
        }
        team.await(job.settings().timeLimit);
        long time = System.nanoTime() - start;
        if (job.settings().listener != null && !job.isEmpty()) {
            job.settings().listener.accept(new Timing(0, 0, time, 0, time, 0));
        }
    }

    private static void runIndexes(IndexKernel kernel, int first, int end, Team team) {
        for (int index = first; index < end && !team.hasFailed(); index++) {
            kernel.run(index);
        }
    }

    @Override
    public String name() {
        return "JVM threads";
    }

    @Override
    public int attribute(int number) {
        return 0;
    }

    @Override
    public int capability() {
        return 0;
    }

    @Override
    public long memory(boolean total) {
        Runtime runtime = Runtime.getRuntime();
        return runtime.maxMemory() - (total ? 0 : runtime.totalMemory() - runtime.freeMemory());
    }
}
