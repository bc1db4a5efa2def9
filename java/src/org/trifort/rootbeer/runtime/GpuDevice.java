package org.trifort.rootbeer.runtime;

import warpcheck.Gpu;
import warpcheck.host.Target;

/** A GPU, or the JVM's threads where there is none. */
public class GpuDevice {
    public static final int DEVICE_TYPE_CUDA = 1;
    public static final int DEVICE_TYPE_OPENCL = 2;
    public static final int DEVICE_TYPE_NEMU = 3;
    public static final int DEVICE_TYPE_JAVA = 4;

    private final int ordinal;

    GpuDevice(int ordinal) {
        this.ordinal = ordinal;
    }

    /** One of the driver's attributes, or what stands for it where there is no GPU. */
    private int attribute(int number, int otherwise) {
        Target target = Target.of(ordinal);
        return target.capability() > 0 ? target.attribute(number) : otherwise;
    }

    public Context createContext() {
        return new DeviceContext(this);
    }

    /** Memory is sized for each launch, so the size has no effect. */
    public Context createContext(int bytes) {
        return createContext();
    }

    public int getDeviceType() {
        return Gpu.isAvailable() ? DEVICE_TYPE_CUDA : DEVICE_TYPE_JAVA;
    }

    public int getDeviceId() {
        return ordinal;
    }

    public String getDeviceName() {
        return Target.of(ordinal).name();
    }

    public int getMajorVersion() {
        return Target.of(ordinal).capability() / 10;
    }

    public int getMinorVersion() {
        return Target.of(ordinal).capability() % 10;
    }

    public int getPatchVersion() {
        return 0;
    }

    public long getFreeGlobalMemoryBytes() {
        return Target.of(ordinal).memory(false);
    }

    public long getTotalGlobalMemoryBytes() {
        return Target.of(ordinal).memory(true);
    }

    public boolean getIntegrated() {
        return attribute(18, 1) != 0;
    }

    public int getMaxThreadsPerBlock() {
        return attribute(1, 1024);
    }

    public int getMaxBlockDimX() {
        return attribute(2, 1024);
    }

    public int getMaxBlockDimY() {
        return attribute(3, 1024);
    }

    public int getMaxBlockDimZ() {
        return attribute(4, 64);
    }

    public int getMaxGridDimX() {
        return attribute(5, Integer.MAX_VALUE);
    }

    public int getMaxGridDimY() {
        return attribute(6, 65535);
    }

    public int getMaxGridDimZ() {
        return attribute(7, 65535);
    }

    public int getMaxSharedMemoryPerBlock() {
        return attribute(8, 48 << 10);
    }

    public int getTotalConstantMemoryBytes() {
        return attribute(9, 0);
    }

    public int getWarpSize() {
        return attribute(10, 32);
    }

    public int getMaxPitch() {
        return attribute(11, Integer.MAX_VALUE);
    }

    public int getMaxRegistersPerBlock() {
        return attribute(12, 0);
    }

    public int getMultiProcessorCount() {
        return attribute(16, Runtime.getRuntime().availableProcessors());
    }

    public int getMaxThreadsPerMultiprocessor() {
        return attribute(39, 1024);
    }

    /** In kilohertz, as the driver gives it and as Rootbeer did. */
    public int getClockRateHz() {
        return attribute(13, 0);
    }

    /** In kilohertz too. */
    public int getMemoryClockRateHz() {
        return attribute(36, 0);
    }
}
