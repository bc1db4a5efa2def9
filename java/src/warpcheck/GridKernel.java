package warpcheck;

import java.io.Serializable;

/** What {@link Gpu#launch} runs in each thread of a grid. */
@FunctionalInterface
public interface GridKernel extends Serializable {
    /** Does the work of one thread, which {@link Gpu#threadX} and its kin identify. */
    void run();
}
