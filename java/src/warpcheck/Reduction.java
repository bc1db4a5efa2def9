package warpcheck;

import java.util.function.BinaryOperator;
import java.util.function.DoubleBinaryOperator;
import java.util.function.IntFunction;
import java.util.function.IntToDoubleFunction;
import java.util.function.IntToLongFunction;
import java.util.function.LongBinaryOperator;
import warpcheck.host.Target;

/**
 * Combines a number for each index. Which numbers meet in which order follows from the count alone, so
 * the result is the same in every run and on every device. Doubles go as their bits.
 */
abstract class Reduction implements GridKernel {
    private static final long serialVersionUID = 1;
    private static final int THREADS = 256;
    private static final int MOST_BLOCKS = 2048;
    private static final int FEWEST_STEPS = 4;
    private static final int MOST_OBJECTS = 1 << 14;

    private final int count;
    private final long identity;
    /** Whether the operator needs its operands in the order of their indexes. Otherwise neighbouring threads take neighbouring ones. */
    private final boolean ordered;
    /** How many indexes each thread takes. */
    private final int steps;
    private final long[] totals;

    private Reduction(int count, long identity, boolean ordered) {
        this.count = Launcher.requireCount(count);
        this.identity = identity;
        this.ordered = ordered;
        steps = Math.max(FEWEST_STEPS, share(count, THREADS * MOST_BLOCKS));
        totals = new long[share(count, THREADS * steps)];
    }

    private static int share(int count, int parts) {
        return (int) ((count + parts - 1L) / parts);
    }

    abstract long term(int index);

    abstract long combine(long left, long right);

    private long totalOfThread(int block, int thread) {
        long total = identity;
        int start = block * THREADS * steps;
        int left = count - start;
        if (ordered) {
            int first = thread * steps;
            for (int step = 0, own = Math.min(steps, left - first); step < own; step++) {
                total = combine(total, term(start + first + step));
            }
        } else {
            for (int step = 0, own = left <= thread ? 0 : Math.min(steps, (left - thread - 1) / THREADS + 1); step < own; step++) {
                total = combine(total, term(start + thread + step * THREADS));
            }
        }
        return total;
    }

    /** One thread's part in one level of a tree, in which neighbours meet. */
    private void join(long[] parts, int thread, int apart) {
        int left = 2 * apart * thread;
        if (left < THREADS) {
            parts[left] = combine(parts[left], parts[left + apart]);
        }
    }

    @Override
    public final void run() {
        long[] parts = Gpu.sharedLongs(THREADS);
        int thread = Gpu.threadX();
        parts[thread] = totalOfThread(Gpu.blockX(), thread);
        for (int apart = 1; apart < THREADS; apart *= 2) {
            Gpu.barrier();
            join(parts, thread, apart);
        }
        if (thread == 0) {
            totals[Gpu.blockX()] = parts[0];
        }
    }

    /** What a block does, on one JVM thread, where barriers are slow. */
    private void runInTurn(int block) {
        long[] parts = new long[THREADS];
        for (int thread = 0; thread < THREADS; thread++) {
            parts[thread] = totalOfThread(block, thread);
        }
        for (int apart = 1; apart < THREADS; apart *= 2) {
            for (int thread = 0; thread < THREADS / 2 / apart; thread++) {
                join(parts, thread, apart);
            }
        }
        totals[block] = parts[0];
    }

    final long on(Launcher launcher) {
        if (Target.isCompiled()) {
            launcher.launch(Grid.of(totals.length, THREADS), this);
        } else {
            launcher.forEach(totals.length, this::runInTurn);
        }
        long total = identity;
        for (long part : totals) {
            total = combine(total, part);
        }
        return total;
    }

    static final class OfLongs extends Reduction {
        private static final long serialVersionUID = 1;
        private final transient IntToLongFunction terms;
        private final transient LongBinaryOperator operator;

        OfLongs(int count, long identity, IntToLongFunction terms, LongBinaryOperator operator, boolean ordered) {
            super(count, identity, ordered);
            this.terms = terms;
            this.operator = operator;
        }

        @Override
        long term(int index) {
            return terms.applyAsLong(index);
        }

        @Override
        long combine(long left, long right) {
            return operator.applyAsLong(left, right);
        }
    }

    static final class OfDoubles extends Reduction {
        private static final long serialVersionUID = 1;
        private final transient IntToDoubleFunction terms;
        private final transient DoubleBinaryOperator operator;

        OfDoubles(int count, double identity, IntToDoubleFunction terms, DoubleBinaryOperator operator, boolean ordered) {
            super(count, Double.doubleToRawLongBits(identity), ordered);
            this.terms = terms;
            this.operator = operator;
        }

        @Override
        long term(int index) {
            return Double.doubleToRawLongBits(terms.applyAsDouble(index));
        }

        @Override
        long combine(long left, long right) {
            return Double.doubleToRawLongBits(operator.applyAsDouble(Double.longBitsToDouble(left), Double.longBitsToDouble(right)));
        }
    }

    /** Each thread takes a run of indexes, and the host combines the threads' objects. */
    static <T> T ofObjects(Launcher launcher, int count, T identity, IntFunction<? extends T> terms, BinaryOperator<T> operator) {
        int steps = Math.max(1, share(Launcher.requireCount(count), MOST_OBJECTS));
        @SuppressWarnings("unchecked")
        T[] parts = (T[]) new Object[share(count, steps)];
        launcher.forEach(parts.length, part -> {
            int start = part * steps;
            T total = terms.apply(start);
            for (int step = 1, own = Math.min(steps, count - start); step < own; step++) {
                total = operator.apply(total, terms.apply(start + step));
            }
            parts[part] = total;
        });
        T total = identity;
        for (T part : parts) {
            total = operator.apply(total, part);
        }
        return total;
    }
}
