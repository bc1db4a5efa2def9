package warpcheck.device;

import warpcheck.GridKernel;
import warpcheck.IndexKernel;

/** Where a device thread starts. */
final class Entries {
    /** Never set in the JVM: each launch puts its kernel in the device's copy. */
    static Object kernel;

    private Entries() {}

    static void each(int index) {
        ((IndexKernel) kernel).run(index);
    }

    static void grid() {
        ((GridKernel) kernel).run();
    }
}
