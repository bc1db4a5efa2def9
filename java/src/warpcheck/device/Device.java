package warpcheck.device;

import warpcheck.host.Lane;

/** What the compiler turns into instructions. A method with a body also runs on JVM threads. */
public final class Device {
    private Device() {}

    public static boolean isCompiled() {
        return false;
    }

    /** The thread's index, the block's size, the block's index and the grid's size, each as x, y, z. */
    public static int position(int which) {
        return Lane.current().position(which);
    }

    public static void checkIndex(int index, int length) {
        if (index < 0 || index >= length) {
            throw new ArrayIndexOutOfBoundsException("Index " + index + " out of bounds for length " + length);
        }
    }

    /** Little-endian bytes of the block's scratch memory, at an offset that has been checked. */
    public static long readScratch(int offset, int bytes) {
        return Lane.read(Lane.current().scratch(), offset, bytes);
    }

    public static void writeScratch(int offset, int bytes, long bits) {
        Lane.write(Lane.current().scratch(), offset, bytes, bits);
    }

    /** On the device, the constructor of {@code String} that takes over its bytes and their encoding. */
    static String latin1(byte[] bytes, byte coder) {
        return new String(bytes, java.nio.charset.StandardCharsets.ISO_8859_1);
    }

    static native int threadNumber();

    static native Object copyOf(Object original);

    static native Object newArray(Class<?> component, int length);

    static native boolean isSubtype(Class<?> type, Class<?> of);

    static native Class<?> comparableClass(Class<?> type);

    static native Object[] enumConstants(Class<?> type);

    /** Takes the pending fault and returns its number, or returns 0 if an object is pending. */
    static native int pendingFault();

    static native int faultOperand(int which);

    static native void adoptFault(Throwable exception);

    static native Throwable takeThrown();

    /** Ends the launch. The reason must be a literal. */
    static native void unsupported(String reason);
}
