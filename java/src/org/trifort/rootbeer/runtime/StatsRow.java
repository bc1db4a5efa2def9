package org.trifort.rootbeer.runtime;

import warpcheck.Timing;

/** The times of a context's last run, in milliseconds. */
public class StatsRow {
    private static final long MILLISECOND = 1_000_000;

    private final Timing timing;

    StatsRow(Timing timing) {
        this.timing = timing;
    }

    public long getSerializationTime() {
        return timing.prepare() / MILLISECOND;
    }

    public long getDriverMemcopyToDeviceTime() {
        return timing.upload() / MILLISECOND;
    }

    public long getDriverExecTime() {
        return timing.kernel() / MILLISECOND;
    }

    public long getDriverMemcopyFromDeviceTime() {
        return (timing.total() - timing.prepare() - timing.upload() - timing.kernel() - timing.download()) / MILLISECOND;
    }

    public long getTotalDriverExecutionTime() {
        return (timing.total() - timing.prepare() - timing.download()) / MILLISECOND;
    }

    public long getDeserializationTime() {
        return timing.download() / MILLISECOND;
    }

    public long getOverallTime() {
        return timing.total() / MILLISECOND;
    }

    public long getExecutionTime() {
        return getTotalDriverExecutionTime();
    }
}
