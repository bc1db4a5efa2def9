package warpcheck;

/**
 * Where the time of one launch went, in nanoseconds, and how much it moved.
 *
 * @param prepare compiling, if that was needed, and laying the objects out
 * @param upload copying large arrays to the device
 * @param kernel the kernel itself, by the device's clock
 * @param download copying results back, and into their objects
 * @param total all of it, by the host's clock
 * @param bytes what the kernel's objects took on the device
 */
public record Timing(long prepare, long upload, long kernel, long download, long total, long bytes) {}
