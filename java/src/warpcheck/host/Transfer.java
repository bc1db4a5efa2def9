package warpcheck.host;

import java.lang.reflect.Array;
import java.util.Arrays;

/** Copies of primitive arrays, gathered so that the native library can overlap them. */
final class Transfer {
    enum Mode { SEND, FETCH, FETCH_CHANGES, COMPARE }

    private static final int BATCH = 512;
    /** How many numbers describe an array, as in {@code session.rs}. */
    private static final int PLACE = 4;

    private final long session;
    private final Mode mode;
    private Object[] arrays;
    private long[] places;
    private int count;
    private boolean equal = true;

    Transfer(long session, Mode mode) {
        this.session = session;
        this.mode = mode;
    }

    static long bytesOf(Object array) {
        return (long) Array.getLength(array) * Kind.bytes(Kind.ofArray(array));
    }

    /** An array whose header is at {@code address}. One that is sent gets its header too. */
    Transfer add(Object array, long address) {
        if (mode == Mode.SEND) {
            addHeader(array, address);
        }
        return add(array, address + Image.HEADER_BYTES, 0);
    }

    Transfer addHeader(Object array, long address) {
        long start = Image.headerStart(Kind.arrayType(Kind.ofArray(array)), System.identityHashCode(array));
        return add(new long[] {start, (long) Array.getLength(array) << 32}, address, 0);
    }

    /** An array's elements on the device, and the copy there against which its changes show. */
    Transfer add(Object array, long elements, long original) {
        if (arrays == null) {
            arrays = new Object[BATCH];
            places = new long[PLACE * BATCH];
        }
        arrays[count] = array;
        places[PLACE * count] = elements;
        places[PLACE * count + 1] = bytesOf(array);
        places[PLACE * count + 2] = original;
        places[PLACE * count + 3] = Kind.bytes(Kind.ofArray(array));
        if (++count == BATCH) {
            finish();
        }
        return this;
    }

    /** Says whether all that was compared is equal. */
    boolean finish() {
        if (count > 0) {
            equal &= Native.transfer(session, Arrays.copyOf(arrays, count), places, mode.ordinal());
            count = 0;
        }
        return equal;
    }
}
