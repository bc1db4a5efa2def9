package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;

/** The primitive arrays that stay on one device. */
final class Residents {
    /** What lies before a header, so that the elements after it start a 256-byte line. */
    static final int LEAD = 256 - Image.HEADER_BYTES;
    static final String SPOILT = "a launch that failed may have half changed data that is kept on the device; upload it again";
    static final String STALE = "the host has changed data that is kept on the device, where kernels do not see that; upload it after changing it";
    /** How much of the arrays of one call each launch compares with the host's, and in how long runs. */
    private static final int SAMPLE_BYTES = 32 << 10;
    private static final int RUN_BYTES = 64;
    private static final int MOST_RUNS = 64;

    /** The arrays of one call lie together. A second such block has their originals, once a kernel may write one. */
    private record Block(Area current, Area originals) {}

    private static final class Copy {
        final Object array;
        final Block block;
        final long offset;
        final int sampleBytes;
        /** All of the host's copy as it was last seen, or evenly spread runs of it. */
        byte[] sample;
        boolean hasOriginal;
        /** Whether a kernel may have written it since it was last copied, and whether that kernel failed. */
        boolean changed;
        boolean spoilt;
        /** Whether the host is known to have changed it. */
        boolean stale;
        /** Whether a launch has used it after comparing only a part. */
        boolean trusted;

        Copy(Object array, Block block, long offset, int share) {
            this.array = array;
            this.block = block;
            this.offset = offset;
            long bytes = Transfer.bytesOf(array);
            sampleBytes = (int) (bytes <= share ? bytes : Math.min(share / RUN_BYTES, MOST_RUNS) * RUN_BYTES);
        }

        long address() {
            return block.current.address + offset;
        }

        long original() {
            return (hasOriginal ? block.originals : block.current).address + offset + Image.HEADER_BYTES;
        }

        byte[] takeSample() {
            byte[] taken = new byte[sampleBytes];
            long bytes = Transfer.bytesOf(array);
            int run = bytes == sampleBytes ? sampleBytes : RUN_BYTES;
            long base = Kind.arrayBase(Kind.ofArray(array));
            for (int at = 0; at < sampleBytes; at += run) {
                long from = (bytes - run) * at / Math.max(1, sampleBytes - run);
                UNSAFE.copyMemory(array, base + from, taken, Kind.arrayBase(Kind.BYTE) + at, run);
            }
            return taken;
        }

        boolean isStale() {
            stale = stale || !Arrays.equals(sample, takeSample());
            return stale;
        }
    }

    private final long session;
    private final Map<Object, Copy> copies = new IdentityHashMap<>();

    Residents(long session) {
        this.session = session;
    }

    long addressOf(Object array) {
        Copy copy = copies.isEmpty() ? null : copies.get(array);
        return copy == null ? 0 : copy.address();
    }

    void keep(List<Object> arrays) {
        if (arrays.isEmpty()) {
            return;
        }
        if (arrays.stream().anyMatch(copies::containsKey)) {
            throw new IllegalStateException("one of these arrays is on the device already");
        }
        Block block = new Block(new Area(session, false), new Area(session, false));
        block.current.reserve(arrays.stream().mapToLong(Residents::room).sum());
        long offset = LEAD;
        for (Object array : arrays) {
            copies.put(array, new Copy(array, block, offset, Math.max(RUN_BYTES, SAMPLE_BYTES / arrays.size())));
            offset += room(array);
        }
        upload(arrays);
    }

    /** What an array takes where it lies apart from the objects. */
    static long room(Object array) {
        return 256 + (Transfer.bytesOf(array) + 255 & -256);
    }

    private List<Copy> copiesOf(List<Object> arrays) {
        if (!arrays.stream().allMatch(copies::containsKey)) {
            throw new IllegalArgumentException("one of these arrays is not kept on the device");
        }
        return arrays.stream().map(copies::get).toList();
    }

    void upload(List<Object> arrays) {
        Transfer transfer = new Transfer(session, Transfer.Mode.SEND);
        for (Copy copy : copiesOf(arrays)) {
            copy.sample = copy.takeSample();
            copy.hasOriginal = copy.changed = copy.spoilt = copy.stale = copy.trusted = false;
            transfer.add(copy.array, copy.address());
        }
        transfer.finish();
    }

    /** Keeps their release from fetching anything. */
    void discardChanges(List<Object> arrays) {
        copiesOf(arrays).forEach(copy -> copy.changed = false);
    }

    void download(List<Object> arrays) {
        List<Copy> wanted = copiesOf(arrays);
        if (wanted.stream().anyMatch(copy -> copy.spoilt)) {
            throw new IllegalStateException(SPOILT);
        }
        fetch(wanted);
    }

    private void fetch(List<Copy> wanted) {
        List<Copy> changed = wanted.stream().filter(copy -> copy.changed).toList();
        Transfer transfer = new Transfer(session, Transfer.Mode.FETCH_CHANGES);
        for (Copy copy : changed) {
            copy.trusted &= !copy.isStale();
            transfer.add(copy.array, copy.address() + Image.HEADER_BYTES, copy.original());
        }
        transfer.finish();
        for (Copy copy : changed) {
            copy.changed = false;
            copy.sample = copy.takeSample();
        }
    }

    /** Whether the host has made a change that the launches' samples could have missed. */
    boolean missedAChange(List<Object> arrays) {
        Transfer comparison = new Transfer(session, Transfer.Mode.COMPARE);
        for (Copy copy : copiesOf(arrays)) {
            if (copy.trusted && !copy.spoilt && !copy.isStale()) {
                comparison.add(copy.array, copy.original(), 0);
            }
        }
        return !comparison.finish();
    }

    /** Frees the arrays of one call of {@link #keep}, after fetching the changes of those that are not spoilt. */
    void release(List<Object> arrays) {
        List<Copy> released = new ArrayList<>(copiesOf(arrays));
        if (released.isEmpty()) {
            return;
        }
        Block block = released.get(0).block;
        try {
            released.removeIf(copy -> copy.spoilt);
            fetch(released);
        } finally {
            arrays.forEach(copies::remove);
            block.current.free();
            block.originals.free();
        }
    }

    /** Refuses a launch that would use an array that is out of date, and prepares to tell what it changes. */
    void beforeLaunch(Image.Apart used) {
        Copy copy = copies.get(used.array);
        if (copy.spoilt || copy.isStale()) {
            throw new IllegalStateException(copy.spoilt ? SPOILT : STALE);
        }
        long bytes = Transfer.bytesOf(copy.array);
        copy.trusted = copy.sampleBytes < bytes;
        if (used.written && !copy.hasOriginal) {
            copy.block.originals.reserve(copy.block.current.bytes);
            copy.hasOriginal = true;
            Native.copy(session, copy.address(), copy.original() - Image.HEADER_BYTES, Image.HEADER_BYTES + bytes);
        }
    }

    void afterLaunch(Image.Apart used, boolean failed) {
        Copy copy = copies.get(used.array);
        if (used.written) {
            copy.changed = true;
            copy.spoilt = failed;
        } else if (failed) {
            // A thread may have ended inside its monitor.
            new Transfer(session, Transfer.Mode.SEND).addHeader(copy.array, copy.address()).finish();
        }
    }
}
