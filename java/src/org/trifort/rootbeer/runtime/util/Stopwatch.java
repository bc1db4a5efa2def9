package org.trifort.rootbeer.runtime.util;

/** Measures the time from the last start to the last stop. */
public class Stopwatch {
    private long started;
    private long stopped;

    public void start() {
        started = System.nanoTime();
    }

    public void stop() {
        stopped = System.nanoTime();
    }

    public long elapsedTimeMillis() {
        return (stopped - started) / 1_000_000;
    }
}
