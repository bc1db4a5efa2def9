package warpcheck;

import java.time.Duration;

/** A launch was stopped at its {@linkplain Launcher#timeLimit time limit}. */
public final class TimeLimitException extends GpuException {
    private static final long serialVersionUID = 1;

    /** For a launch that had this limit. */
    public TimeLimitException(Duration limit) {
        super("the kernel was stopped at its time limit of " + limit.toMillis() + " ms");
    }
}
