package org.trifort.rootbeer.runtime;

import java.util.List;
import java.util.Objects;
import warpcheck.Gpu;
import warpcheck.Grid;
import warpcheck.GridKernel;
import warpcheck.Timing;

/** Turns Rootbeer's two ways of launching into grids. */
final class DeviceContext implements Context {
    private final GpuDevice device;
    private Kernel template;
    private ThreadConfig config;
    private volatile Timing timing = new Timing(0, 0, 0, 0, 0, 0);

    DeviceContext(GpuDevice device) {
        this.device = device;
    }

    @SuppressWarnings("serial")
    private record Template(Kernel kernel) implements GridKernel {
        @Override
        public void run() {
            kernel.gpuMethod();
        }
    }

    /** For a grid that has more threads than are to run. */
    @SuppressWarnings("serial")
    private record PartialTemplate(Kernel kernel, int count) implements GridKernel {
        @Override
        public void run() {
            if (RootbeerGpu.getThreadId() < count) {
                kernel.gpuMethod();
            }
        }
    }

    /** Code is kept by the classes in a kernel's own fields, so {@code first} keeps unlike lists apart. */
    @SuppressWarnings("serial")
    private record PerThread(Kernel first, Kernel[] kernels, int count) implements GridKernel {
        @Override
        public void run() {
            int id = RootbeerGpu.getThreadId();
            if (id < count) {
                kernels[id].gpuMethod();
            }
        }
    }

    @Override
    public GpuDevice getDevice() {
        return device;
    }

    @Override
    public void setKernel(Kernel kernel) {
        template = kernel;
    }

    @Override
    public void setThreadConfig(ThreadConfig threads) {
        config = threads;
    }

    @Override
    public void run() {
        Objects.requireNonNull(config, "setThreadConfig must come before run");
        Objects.requireNonNull(template, "setKernel must come before run");
        Grid grid = config.grid();
        boolean isWhole = config.getNumThreads() >= grid.blocks() * grid.threads();
        launch(grid, isWhole ? new Template(template) : new PartialTemplate(template, config.getNumThreads()));
    }

    @Override
    public void run(List<Kernel> work) {
        ThreadConfig threads = config == null ? ThreadConfig.forCount(work.size()) : config;
        if (!work.isEmpty()) {
            launch(threads.grid(), new PerThread(work.get(0), work.toArray(new Kernel[0]), Math.min(work.size(), threads.getNumThreads())));
        }
    }

    private void launch(Grid grid, GridKernel kernel) {
        try {
            Gpu.launcher().device(device.getDeviceId()).onTiming(measured -> timing = measured).launch(grid, kernel);
        } finally {
            RootbeerGpu.forgetSharedObjects();
        }
    }

    @Override
    public long getRequiredMemory() {
        return timing.bytes();
    }

    @Override
    public StatsRow getStats() {
        return new StatsRow(timing);
    }
}
