package warpcheck;

import java.time.Duration;
import java.util.Objects;
import java.util.function.BinaryOperator;
import java.util.function.Consumer;
import java.util.function.DoubleBinaryOperator;
import java.util.function.IntFunction;
import java.util.function.IntToDoubleFunction;
import java.util.function.IntToLongFunction;
import java.util.function.LongBinaryOperator;
import warpcheck.host.Job;
import warpcheck.host.Settings;
import warpcheck.host.Target;

/** Launches kernels with some settings. It is immutable: each setter returns another. */
public final class Launcher {
    private final Settings settings;

    Launcher(Settings settings) {
        this.settings = settings;
    }

    /** Uses another of the {@linkplain Gpu#deviceCount GPUs} than the first. */
    public Launcher device(int ordinal) {
        return with(edited -> edited.device = Objects.checkIndex(ordinal, Gpu.deviceCount()));
    }

    /** Stops a kernel that runs for longer, with a {@link TimeLimitException}. Compiling does not count. */
    public Launcher timeLimit(Duration limit) {
        requirePositive(limit.toNanos());
        return with(edited -> edited.timeLimit = limit);
    }

    /** Sets the size of the heap that kernels allocate from. */
    public Launcher heapBytes(long bytes) {
        requirePositive(bytes);
        return with(edited -> edited.heapBytes = bytes);
    }

    /** Sets each thread's stack in recursive kernels, from 16 KiB to 500 KiB. */
    public Launcher stackBytes(int bytes) {
        if (bytes < 16 << 10 || bytes > 500 << 10) {
            throw new IllegalArgumentException("a stack has 16 KiB to 500 KiB, not " + bytes + " bytes");
        }
        return with(edited -> edited.stackBytes = bytes);
    }

    /** Sets the room for a block's shared arrays, where their lengths are not constants. Each takes 16 bytes more than its elements. */
    public Launcher sharedBytes(int bytes) {
        requirePositive(bytes);
        return with(edited -> edited.sharedBytes = bytes);
    }

    /** Reports the timing of each launch that succeeds. */
    public Launcher onTiming(Consumer<Timing> listener) {
        return with(edited -> edited.listener = Objects.requireNonNull(listener));
    }

    /** As {@link Gpu#forEach}. */
    public void forEach(int count, IndexKernel kernel) {
        Target.of(settings.device).run(new Job(Objects.requireNonNull(kernel), requireCount(count), null, settings));
    }

    /** As {@link Gpu#launch}. */
    public void launch(Grid grid, GridKernel kernel) {
        Target.of(settings.device).run(new Job(Objects.requireNonNull(kernel), 0, Objects.requireNonNull(grid), settings));
    }

    /** As {@link Gpu#sum}. */
    public double sum(int count, IntToDoubleFunction term) {
        return Double.longBitsToDouble(new Reduction.OfDoubles(count, 0, Objects.requireNonNull(term), Double::sum, false).on(this));
    }

    /** As {@link Gpu#min}. */
    public double min(int count, IntToDoubleFunction term) {
        return Double.longBitsToDouble(new Reduction.OfDoubles(count, Double.POSITIVE_INFINITY, Objects.requireNonNull(term), Math::min, false).on(this));
    }

    /** As {@link Gpu#max}. */
    public double max(int count, IntToDoubleFunction term) {
        return Double.longBitsToDouble(new Reduction.OfDoubles(count, Double.NEGATIVE_INFINITY, Objects.requireNonNull(term), Math::max, false).on(this));
    }

    /** As {@link Gpu#reduce(int, double, IntToDoubleFunction, DoubleBinaryOperator)}. */
    public double reduce(int count, double identity, IntToDoubleFunction term, DoubleBinaryOperator operator) {
        return Double.longBitsToDouble(new Reduction.OfDoubles(count, identity, Objects.requireNonNull(term), operator, true).on(this));
    }

    /** As {@link Gpu#sumLong}. */
    public long sumLong(int count, IntToLongFunction term) {
        return new Reduction.OfLongs(count, 0, Objects.requireNonNull(term), Long::sum, false).on(this);
    }

    /** As {@link Gpu#minLong}. */
    public long minLong(int count, IntToLongFunction term) {
        return new Reduction.OfLongs(count, Long.MAX_VALUE, Objects.requireNonNull(term), Math::min, false).on(this);
    }

    /** As {@link Gpu#maxLong}. */
    public long maxLong(int count, IntToLongFunction term) {
        return new Reduction.OfLongs(count, Long.MIN_VALUE, Objects.requireNonNull(term), Math::max, false).on(this);
    }

    /** As {@link Gpu#reduceLong(int, long, IntToLongFunction, LongBinaryOperator)}. */
    public long reduceLong(int count, long identity, IntToLongFunction term, LongBinaryOperator operator) {
        return new Reduction.OfLongs(count, identity, Objects.requireNonNull(term), operator, true).on(this);
    }

    /** As {@link Gpu#reduce(int, Object, IntFunction, BinaryOperator)}. */
    public <T> T reduce(int count, T identity, IntFunction<? extends T> term, BinaryOperator<T> operator) {
        return Reduction.ofObjects(this, count, identity, term, operator);
    }

    /** As {@link Gpu#keep}. */
    public Resident keep(Object... data) {
        return new Resident(Target.of(settings.device), data);
    }

    private Launcher with(Consumer<Settings> edit) {
        Settings edited = settings.copy();
        edit.accept(edited);
        return new Launcher(edited);
    }

    static int requireCount(int count) {
        if (count < 0) {
            throw new IllegalArgumentException("the count is negative: " + count);
        }
        return count;
    }

    private static void requirePositive(long value) {
        if (value <= 0) {
            throw new IllegalArgumentException("a limit must be positive, not " + value);
        }
    }
}
