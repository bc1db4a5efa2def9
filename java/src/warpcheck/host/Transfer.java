package warpcheck.host;

import java.lang.reflect.Array;
import java.util.Arrays;

/** Copies of primitive arrays, gathered so that the native library can overlap them. */
final class Transfer {
    private static final int BATCH = 512;

    final boolean toDevice;
    private final long session;
    private Object[] arrays;
    private long[] places;
    private int count;

    Transfer(long session, boolean toDevice) {
        this.session = session;
        this.toDevice = toDevice;
    }

    static long bytesOf(Object array) {
        return (long) Array.getLength(array) * Kind.bytes(Kind.ofArray(array));
    }

    /** An array whose header is at {@code address}. The header goes to the device with it. */
    void add(Object array, long address) {
        if (toDevice) {
            addHeader(array, address);
        }
        addContents(array, address + Image.HEADER_BYTES);
    }

    void addHeader(Object array, long address) {
        long start = Image.headerStart(Kind.arrayType(Kind.ofArray(array)), array);
        addContents(new long[] {start, (long) Array.getLength(array) << 32}, address);
    }

    void addContents(Object array, long address) {
        if (arrays == null) {
            arrays = new Object[BATCH];
            places = new long[2 * BATCH];
        }
        arrays[count] = array;
        places[2 * count] = address;
        places[2 * count + 1] = bytesOf(array);
        if (++count == BATCH) {
            finish();
        }
    }

    void finish() {
        if (count > 0) {
            Native.copy(session, Arrays.copyOf(arrays, count), places, toDevice);
            count = 0;
        }
    }
}
