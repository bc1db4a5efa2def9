package warpcheck;

import java.time.Duration;
import java.util.Objects;
import java.util.function.Consumer;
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
        if (count < 0) {
            throw new IllegalArgumentException("the count is negative: " + count);
        }
        Target.of(settings.device).run(new Job(Objects.requireNonNull(kernel), count, null, settings));
    }

    /** As {@link Gpu#launch}. */
    public void launch(Grid grid, GridKernel kernel) {
        Target.of(settings.device).run(new Job(Objects.requireNonNull(kernel), 0, Objects.requireNonNull(grid), settings));
    }

    /** As {@link Gpu#keep}. */
    public Resident keep(Object... arrays) {
        return new Resident(Target.of(settings.device), arrays);
    }

    private Launcher with(Consumer<Settings> edit) {
        Settings edited = settings.copy();
        edit.accept(edited);
        return new Launcher(edited);
    }

    private static void requirePositive(long value) {
        if (value <= 0) {
            throw new IllegalArgumentException("a limit must be positive, not " + value);
        }
    }
}
