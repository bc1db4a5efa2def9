package warpcheck;

import warpcheck.host.Kept;
import warpcheck.host.Target;

/**
 * Arrays and objects that stay on the device between launches. Kernels use them as before, but see and
 * change the device's copies. Those changes have reached the host after {@link #download} and {@link #close}.
 * The host's own changes must be {@linkplain #upload uploaded}, or a launch is refused.
 */
public final class Resident implements AutoCloseable {
    private final Target target;
    private final Kept kept;
    private boolean closed;

    Resident(Target target, Object[] roots) {
        this.target = target;
        kept = Kept.of(roots);
        target.keep(kept);
    }

    /** Replaces the device's copies with the host's: of these and what they reach, or of all if none is named. */
    public synchronized void upload(Object... some) {
        target.upload(kept, chosen(some));
    }

    /** Gives the host what kernels have changed: at least in these, or in all if none is named. */
    public synchronized void download(Object... some) {
        target.download(kept, chosen(some));
    }

    /**
     * Downloads what kernels have changed, unless a failed launch has spoilt it, and frees the device's copies.
     *
     * @throws IllegalStateException if the host has made a change that a launch may have missed
     */
    @Override
    public synchronized void close() {
        if (!closed) {
            closed = true;
            target.release(kept);
        }
    }

    private Kept chosen(Object[] some) {
        if (closed) {
            throw new IllegalStateException("this data is no longer on the device");
        }
        return some.length == 0 ? kept : Kept.of(some);
    }
}
