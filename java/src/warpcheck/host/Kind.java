package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

/** The types of fields and elements, numbered as the compiler's {@code Ty}, and access to memory by them. */
final class Kind {
    static final int NONE = -1;
    static final int BOOLEAN = 0;
    static final int BYTE = 1;
    static final int CHAR = 2;
    static final int SHORT = 3;
    static final int INT = 4;
    static final int LONG = 5;
    static final int FLOAT = 6;
    static final int DOUBLE = 7;
    static final int REFERENCE = 8;

    private static final Class<?>[] ARRAYS = {
        boolean[].class, byte[].class, char[].class, short[].class, int[].class, long[].class, float[].class, double[].class
    };
    private static final long[] BASES = new long[ARRAYS.length];

    static {
        for (int kind = 0; kind < ARRAYS.length; kind++) {
            BASES[kind] = Internals.arrayBase(ARRAYS[kind]);
        }
    }

    private Kind() {}

    static int ofArray(Object array) {
        return java.util.Arrays.asList(ARRAYS).indexOf(array.getClass());
    }

    /** The number that every kernel has for the class of these arrays: after Object and the primitives. */
    static int arrayType(int kind) {
        return 1 + ARRAYS.length + kind;
    }

    static long arrayBase(int kind) {
        return BASES[kind];
    }

    /** The size on the device. */
    static int bytes(int kind) {
        return switch (kind) {
            case BOOLEAN, BYTE -> 1;
            case CHAR, SHORT -> 2;
            case INT, FLOAT -> 4;
            default -> 8;
        };
    }

    /** A value's bits, widened as the JVM widens. A null holder makes the offset an address. */
    static long read(int kind, Object holder, long offset) {
        return switch (kind) {
            case BOOLEAN, BYTE -> UNSAFE.getByte(holder, offset);
            case CHAR -> UNSAFE.getChar(holder, offset);
            case SHORT -> UNSAFE.getShort(holder, offset);
            case INT, FLOAT -> UNSAFE.getInt(holder, offset);
            default -> UNSAFE.getLong(holder, offset);
        };
    }

    static void write(int kind, Object holder, long offset, long bits) {
        switch (kind) {
            case BOOLEAN, BYTE -> UNSAFE.putByte(holder, offset, (byte) bits);
            case CHAR, SHORT -> UNSAFE.putShort(holder, offset, (short) bits);
            case INT, FLOAT -> UNSAFE.putInt(holder, offset, (int) bits);
            default -> UNSAFE.putLong(holder, offset, bits);
        }
    }
}
