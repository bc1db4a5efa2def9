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

    /** These six update the base of an adder or an accumulator atomically, and order nothing else. A double goes as its bits. */
    static native void addLong(Object striped, long value);

    static native void minLong(Object striped, long value);

    static native void maxLong(Object striped, long value);

    static native void addDouble(Object striped, long bits);

    static native void minDouble(Object striped, long bits);

    static native void maxDouble(Object striped, long bits);

    /** The lanes of the warp that are here with the same object, as a mask. */
    static native int lanesWith(Object object);

    static native int ownLane();

    /** All the lanes must call these two. */
    static native long valueOfLane(int lanes, long own, int lane);

    static native void awaitLanes(int lanes);

    /** Whether all that the kernel does with any {@code ConcurrentHashMap} is to merge by an {@link Operator} and drop the result. */
    static native boolean onlyMerges();

    /** Whether all that the kernel does with any {@code ConcurrentLinkedQueue} is to add to it. */
    static native boolean onlyOffers();

    static native void checkNotNull(Object object);

    /** Null passes too, so that the analysis, to which any field may be null, can rule out other functions. */
    static native boolean isOperator(Object function);

    /** Links made in this way lie in about the order of their list, which the host can then follow quickly. */
    static native Shadows.Link newLink();

    static native void openBox(Object box);

    static native boolean isOpenBox(Object box);

    /** The operator is 0 to add, 1 for the lesser and 2 for the greater. */
    static native void combineBox(Object box, int operator, int value);

    static native void combineBox(Object box, int operator, long value);

    static native void combineBox(Object box, int operator, double value);

    static native void lock(Object monitor);

    static native boolean tryLock(Object monitor);

    static native void unlock(Object monitor);

    /** How often this thread has entered a monitor. */
    static native int entries(Object monitor);

    static native boolean isLocked(Object monitor);

    static native void backOff(int tries);

    /** Ends the launch. The reason must be a literal. */
    static native void unsupported(String reason);
}
