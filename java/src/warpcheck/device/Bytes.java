package warpcheck.device;

import warpcheck.host.Internals;

/** Stands in for the JDK's raw access to byte arrays, in strings and heap buffers. */
final class Bytes {
    private static final long FIRST = Internals.arrayBase(byte[].class);

    private Bytes() {}

    private static byte[] array(Object base) {
        if (!(base instanceof byte[])) {
            Device.unsupported("it uses a direct buffer, or other raw memory");
        }
        return (byte[]) base;
    }

    private static long get(Object base, long offset, int count, boolean bigEndian) {
        long bits = 0;
        for (int at = 0; at < count; at++) {
            bits |= (array(base)[(int) (offset - FIRST) + at] & 0xffL) << 8 * (bigEndian ? count - 1 - at : at);
        }
        return bits;
    }

    private static void put(Object base, long offset, int count, long bits, boolean bigEndian) {
        for (int at = 0; at < count; at++) {
            array(base)[(int) (offset - FIRST) + at] = (byte) (bits >> 8 * (bigEndian ? count - 1 - at : at));
        }
    }

    static byte getByte(Object unsafe, Object base, long offset) {
        return (byte) get(base, offset, 1, false);
    }

    static void putByte(Object unsafe, Object base, long offset, byte value) {
        put(base, offset, 1, value, false);
    }

    static short getShortUnaligned(Object unsafe, Object base, long offset, boolean bigEndian) {
        return (short) get(base, offset, 2, bigEndian);
    }

    static void putShortUnaligned(Object unsafe, Object base, long offset, short value, boolean bigEndian) {
        put(base, offset, 2, value, bigEndian);
    }

    static char getCharUnaligned(Object unsafe, Object base, long offset, boolean bigEndian) {
        return (char) get(base, offset, 2, bigEndian);
    }

    static void putCharUnaligned(Object unsafe, Object base, long offset, char value, boolean bigEndian) {
        put(base, offset, 2, value, bigEndian);
    }

    static int getIntUnaligned(Object unsafe, Object base, long offset, boolean bigEndian) {
        return (int) get(base, offset, 4, bigEndian);
    }

    static void putIntUnaligned(Object unsafe, Object base, long offset, int value, boolean bigEndian) {
        put(base, offset, 4, value, bigEndian);
    }

    static long getLongUnaligned(Object unsafe, Object base, long offset, boolean bigEndian) {
        return get(base, offset, 8, bigEndian);
    }

    static void putLongUnaligned(Object unsafe, Object base, long offset, long value, boolean bigEndian) {
        put(base, offset, 8, value, bigEndian);
    }

    static void putCharUnaligned(Object unsafe, Object base, long offset, char value) {
        put(base, offset, 2, value, false);
    }
}
