package warpcheck.host;

import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/** The arrays that stay on one device. */
final class Residents {
    /** What lies before a header, so that the elements after it start a 256-byte line. */
    static final int LEAD = 256 - Image.HEADER_BYTES;

    private static final class Copy {
        long address;
        /** Whether a kernel may have written it since it was last copied. */
        boolean changed;
        /** Whether that kernel failed. */
        boolean spoilt;
    }

    private final long session;
    private final Map<Object, Copy> copies = new IdentityHashMap<>();

    Residents(long session) {
        this.session = session;
    }

    long addressOf(Object array) {
        Copy copy = copies.isEmpty() ? null : copies.get(array);
        return copy == null ? 0 : copy.address;
    }

    void keep(List<Object> arrays) {
        if (arrays.isEmpty()) {
            return;
        }
        long bytes = 0;
        for (Object array : arrays) {
            if (copies.containsKey(array)) {
                throw new IllegalStateException("one of these arrays is on the device already");
            }
            bytes += room(array);
        }
        long address = Native.allocate(session, bytes, false) + LEAD;
        for (Object array : arrays) {
            Copy copy = new Copy();
            copy.address = address;
            copies.put(array, copy);
            address += room(array);
        }
        copy(arrays, true);
    }

    private static long room(Object array) {
        return 256 + (Transfer.bytesOf(array) + 255 & -256);
    }

    void copy(List<Object> arrays, boolean toDevice) {
        for (Object array : arrays) {
            if (!copies.containsKey(array)) {
                throw new IllegalArgumentException("one of these arrays is not kept on the device");
            }
            if (!toDevice) {
                requireSound(copies.get(array));
            }
        }
        Transfer transfer = new Transfer(session, toDevice);
        for (Object array : arrays) {
            Copy copy = copies.get(array);
            transfer.add(array, copy.address);
            copy.changed = false;
            copy.spoilt = false;
        }
        transfer.finish();
    }

    void release(List<Object> arrays) {
        if (arrays.isEmpty()) {
            return;
        }
        long start = addressOf(arrays.get(0)) - LEAD;
        try {
            copy(arrays.stream().filter(array -> copies.get(array).changed && !copies.get(array).spoilt).toList(), false);
        } finally {
            arrays.forEach(copies::remove);
            Native.free(session, start);
        }
    }

    /** Refuses a launch that would use what a failed one has left half done. */
    void requireSound(ObjectTable used) {
        for (int index = 0; index < used.count; index++) {
            requireSound(copies.get(used.object(index)));
        }
    }

    private static void requireSound(Copy copy) {
        if (copy != null && copy.spoilt) {
            throw new IllegalStateException("a launch that failed may have half changed an array on the device; upload it again");
        }
    }

    boolean anyWritten(ObjectTable used) {
        return IntStream.range(0, used.count).anyMatch(index -> used.shapes[index] < 0 && copies.containsKey(used.object(index)));
    }

    void afterLaunch(ObjectTable used, boolean failed) {
        for (int index = 0; index < used.count; index++) {
            Copy copy = copies.get(used.object(index));
            if (copy != null && used.shapes[index] < 0) {
                copy.changed = true;
                copy.spoilt = failed;
            } else if (copy != null && failed) {
                // A thread may have ended inside its monitor.
                Transfer header = new Transfer(session, true);
                header.addHeader(used.object(index), copy.address);
                header.finish();
            }
        }
    }
}
