package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * Objects as the device holds them: the status and the static fields, then the objects. Large and
 * resident arrays lie apart, and are copied straight from the JVM's heap.
 */
final class Image {
    static final int HEADER_BYTES = 16;
    static final int PAGE_BYTES = HEADER_BYTES * ObjectTable.PAGE;
    /** In place of a reference that the kernel never reads, so that a store of null shows. */
    static final long UNSENT = 1;
    private static final long MOST_BYTES = (1L << 35) - PAGE_BYTES;

    /** A primitive array that lies outside the image. */
    static final class Apart {
        final Object array;
        /** Where the staged image refers to it. */
        final List<Long> uses = new ArrayList<>();
        boolean written;
        boolean isResident;
        long address;

        Apart(Object array) {
            this.array = array;
        }
    }

    final Area device;
    /** What was sent, and what has come back, on the host. */
    final Area sent;
    final Area received;
    final ObjectTable table = new ObjectTable();
    final Residents residents;
    final Map<Object, Apart> apart = new IdentityHashMap<>();
    /** The image of the kept objects, to which this one refers rather than hold them again; or null. */
    Image kept;
    Plan plan;
    long end;
    /** Whether the kernel may change anything in the image, and whether that refers to a kept object. */
    boolean changes;
    boolean usesKept;
    private final Map<Long, Object> apartByAddress = new HashMap<>();

    Image(long session, Residents residents) {
        this.residents = residents;
        device = new Area(session, false);
        sent = new Area(session, true);
        received = new Area(session, true);
    }

    /** Lays out all that some roots reach, as far as the compiler has seen its classes. It is told of the others. */
    void build(Program program, Plan current, Program.Demand demand, Consumer<Walk.Worker> roots) {
        plan = current;
        reserve(Math.max(2L * plan.staticsEnd, 64 << 10));
        while (true) {
            clear();
            table.reset((int) (sent.bytes / PAGE_BYTES), demand.buckets);
            Walk walk = new Walk(program, this, demand.buckets / 4 * 3);
            try {
                walk.run(roots);
            } finally {
                end = walk.end();
            }
            if (end > sent.bytes) {
                reserve(Math.max(end, Math.min(MOST_BYTES, 2 * sent.bytes)));
            } else if (walk.isFull()) {
                demand.fit(3L * demand.buckets / 2);
            } else {
                demand.fit(walk.count());
                program.reportNews();
                return;
            }
        }
    }

    private void reserve(long bytes) {
        if (bytes > MOST_BYTES) {
            throw new OutOfMemoryError("a launch can take at most 32 GiB of objects to the device");
        }
        device.reserve(bytes + PAGE_BYTES - 1 & -PAGE_BYTES);
        sent.reserve(device.bytes);
    }

    void clear() {
        table.forget(pages());
        if (!apart.isEmpty()) {
            apart.clear();
            apartByAddress.clear();
        }
        end = 0;
        changes = usesKept = false;
    }

    int pages() {
        return (int) ((end + PAGE_BYTES - 1) / PAGE_BYTES);
    }

    /** Tells the image where an array that lies apart is. */
    void locate(Apart array, long address) {
        array.address = address;
        array.uses.forEach(use -> UNSAFE.putLong(use, address));
        apartByAddress.put(address, array.array);
    }

    /** The first half of a header. The second has the length in its high word. */
    static long headerStart(int type, int hash) {
        return (long) hash << 32 | type;
    }

    long address(int place) {
        return device.address + (long) HEADER_BYTES * place;
    }

    /** Where on the host an object's part of the image is. */
    long staged(int place) {
        return sent.address + (long) HEADER_BYTES * place;
    }

    Plan.Type typeAt(long staged) {
        return plan.types[UNSAFE.getChar(staged)];
    }

    private boolean holds(long address) {
        return address >= device.address && address < device.address + end;
    }

    /** The host's object at a device address, or null. */
    Object objectAt(long address) {
        if (holds(address)) {
            return table.object((int) ((address - device.address) / HEADER_BYTES));
        }
        Object object = kept == null ? null : kept.objectAt(address);
        return object != null || address == 0 ? object : apartByAddress.get(address);
    }

    /** The number of the kernel's class, if other kernels share its program; else -1. */
    int kernelType() {
        for (Plan.Slot slot : plan.statics) {
            if (slot.isRoot && kept != null) {
                long address = UNSAFE.getLong(sent.address + slot.offset);
                return typeAt(stagedAt(address)).number;
            }
        }
        return -1;
    }

    /** Where on the host the object at a device address was staged, or zero. */
    private long stagedAt(long address) {
        return holds(address) ? address - device.address + sent.address : kept == null ? 0 : kept.stagedAt(address);
    }

    /** The kernel's parameters, read from the image. One whose holder is null or of another class is zero. */
    long[] arguments(Binary binary, int count) {
        long[] words = new long[2 + binary.slots.length];
        words[0] = device.address;
        words[1] = count;
        for (int index = 0; index < binary.slots.length; index++) {
            Plan.Slot slot = binary.slots[index];
            long holder = binary.holders[index] < 0 ? device.address : words[2 + binary.holders[index]];
            long staged = stagedAt(holder);
            if (slot == null) {
                Object array = objectAt(holder);
                words[2 + index] = array != null && array.getClass().isArray() ? Array.getLength(array) : 0;
            } else if (staged != 0 && (slot.isStatic || Arrays.asList(typeAt(staged).slots).contains(slot))) {
                words[2 + index] = Kind.read(slot.kind, null, staged + slot.offset);
            }
        }
        return words;
    }
}
