package warpcheck.host;

import java.time.Duration;
import java.util.function.Consumer;
import warpcheck.Timing;

/** What a launcher has been told. Zero and null mean the default. */
public final class Settings implements Cloneable {
    public int device;
    public Duration timeLimit;
    public long heapBytes = Long.getLong("warpcheck.heap", 0);
    public int stackBytes = Integer.getInteger("warpcheck.stack", 0);
    public int sharedBytes;
    public Consumer<Timing> listener;

    public Settings copy() {
        try {
            return (Settings) clone();
        } catch (CloneNotSupportedException impossible) {
            throw new AssertionError(impossible);
        }
    }
}
