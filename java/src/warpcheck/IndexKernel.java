package warpcheck;

import java.io.Serializable;

/** What {@link Gpu#forEach} runs for each index. */
@FunctionalInterface
public interface IndexKernel extends Serializable {
    /** Does the work of one index. */
    void run(int index);
}
