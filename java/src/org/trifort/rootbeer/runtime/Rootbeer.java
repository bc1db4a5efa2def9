package org.trifort.rootbeer.runtime;

import java.util.ArrayList;
import java.util.List;
import warpcheck.Gpu;

/** The way in. With no GPU there is one device, which runs kernels on JVM threads. */
public class Rootbeer {
    public List<GpuDevice> getDevices() {
        List<GpuDevice> devices = new ArrayList<>();
        for (int ordinal = 0; ordinal < Gpu.deviceCount(); ordinal++) {
            devices.add(new GpuDevice(ordinal));
        }
        return devices;
    }

    public Context createDefaultContext() {
        return new GpuDevice(0).createContext();
    }

    public ThreadConfig getThreadConfig(List<Kernel> kernels, GpuDevice device) {
        return ThreadConfig.forCount(kernels.size());
    }

    /** Runs one kernel in each thread. */
    public void run(List<Kernel> work) {
        createDefaultContext().run(work);
    }
}
