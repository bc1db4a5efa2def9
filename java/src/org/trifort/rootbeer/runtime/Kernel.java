package org.trifort.rootbeer.runtime;

/** The work of one thread. */
public interface Kernel {
    void gpuMethod();
}
