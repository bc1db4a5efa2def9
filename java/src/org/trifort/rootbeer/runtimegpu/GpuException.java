package org.trifort.rootbeer.runtimegpu;

/** A name that Rootbeer's programs import. Nothing makes one: a kernel's exceptions arrive as their own classes. */
public final class GpuException {
    private GpuException() {}
}
