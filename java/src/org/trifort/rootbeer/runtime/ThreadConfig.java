package org.trifort.rootbeer.runtime;

import warpcheck.Grid;

/** The shape of a launch. Threads whose id is {@code numThreads} or more do not run. */
public class ThreadConfig {
    private static final int LIST_BLOCK = 256;

    private final int threadsX;
    private final int threadsY;
    private final int threadsZ;
    private final int blocksX;
    private final int blocksY;
    private final int numThreads;

    public ThreadConfig(int threadsX, int threadsY, int threadsZ, int blocksX, int blocksY, int numThreads) {
        this.threadsX = threadsX;
        this.threadsY = threadsY;
        this.threadsZ = threadsZ;
        this.blocksX = blocksX;
        this.blocksY = blocksY;
        this.numThreads = numThreads;
    }

    static ThreadConfig forCount(int count) {
        return new ThreadConfig(LIST_BLOCK, 1, 1, (count + LIST_BLOCK - 1) / LIST_BLOCK, 1, count);
    }

    Grid grid() {
        return new Grid(blocksX, blocksY, 1, threadsX, threadsY, threadsZ);
    }

    public int getThreadCountX() {
        return threadsX;
    }

    public int getThreadCountY() {
        return threadsY;
    }

    public int getThreadCountZ() {
        return threadsZ;
    }

    public int getBlockCountX() {
        return blocksX;
    }

    public int getBlockCountY() {
        return blocksY;
    }

    public int getNumThreads() {
        return numThreads;
    }
}
