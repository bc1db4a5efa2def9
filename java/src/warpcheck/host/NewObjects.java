package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.lang.reflect.Array;
import java.util.Arrays;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import warpcheck.GpuException;

/** Makes the host's versions of the objects on the device's heap, on several threads at once. */
final class NewObjects {
    private static final int CHUNK = 1024;
    private static final int ELEMENTS_AT_ONCE = 1024;
    /** The word of a fetched header that has the monitor's owner. Once the object is made, it has the complement of its number. */
    private static final int OWNER = 8;

    private final long session;
    private final Image image;
    private final Heap heap;
    private final AtomicInteger chunks = new AtomicInteger();
    private final Maker[] makers = new Maker[Cores.COUNT];
    /** The addresses of long arrays of references that are still empty, such as a new map's table. */
    private final Queue<Long> longArrays = new ConcurrentLinkedQueue<>();
    private volatile Object[][] made;

    NewObjects(long session, Image image, Heap heap) {
        this.session = session;
        this.image = image;
        this.heap = heap;
    }

    boolean isEmpty() {
        return chunks.get() == 0;
    }

    /** The maker for one of the threads of {@link Cores}. */
    Maker maker(int thread) {
        if (makers[thread] == null) {
            makers[thread] = new Maker();
        }
        return makers[thread];
    }

    /** The host's version of an object, with all that it refers to. */
    Object fetch(long address) {
        Object object = maker(0).resolve(address);
        maker(0).fillAll();
        fillLongArrays();
        return object;
    }

    /** Fills the arrays that the makers have left, each on all cores. */
    void fillLongArrays() {
        while (!longArrays.isEmpty()) {
            long address = longArrays.remove();
            Object[] elements = (Object[]) maker(0).resolve(address);
            Cores.split(elements.length, ELEMENTS_AT_ONCE, (thread, start, end) -> {
                maker(thread).fillElements(elements, address, start, end);
                maker(thread).fillAll();
            });
        }
    }

    private synchronized int addChunk(Object[] chunk) {
        if (made == null) {
            made = new Object[(int) (heap.used() / Image.HEADER_BYTES / CHUNK) + Cores.COUNT + 1][];
        }
        made[chunks.get()] = chunk;
        return chunks.getAndIncrement() * CHUNK;
    }

    final class Maker {
        private Object[] chunk;
        private int number;
        /** The addresses of the objects that are still empty. */
        private long[] empty = new long[16];
        private int emptyCount;

        /** The object for an address. A new one is empty until {@link #fillAll}. */
        Object resolve(long address) {
            if (!heap.holds(address)) {
                Object object = image.objectAt(address);
                if (object == null && address != 0) {
                    throw new GpuException("the kernel left a shared array in an object, but a shared array ends with its block");
                }
                return object;
            }
            long header = heap.onHost(address);
            int owner = UNSAFE.getIntVolatile(null, header + OWNER);
            if (owner < 0) {
                return made[~owner / CHUNK][~owner % CHUNK];
            }
            if (chunk == null) {
                chunk = new Object[CHUNK];
                number = addChunk(chunk);
            }
            Plan.Type type = image.typeAt(header);
            Object box = type.element == Kind.NONE && UNSAFE.getInt(header + 12) != 0 ? boxOf(type, address) : null;
            Object object = box != null ? box : allocate(type, header);
            chunk[number % CHUNK] = object;
            if (!UNSAFE.compareAndSetInt(null, header + OWNER, owner, ~number)) {
                return resolve(address);
            }
            chunk = ++number % CHUNK == 0 ? null : chunk;
            if (box == null) {
                if (emptyCount == empty.length) {
                    empty = Arrays.copyOf(empty, 2 * emptyCount);
                }
                empty[emptyCount++] = address;
            }
            return object;
        }

        /** A total that a map has kept in place becomes what boxing it gives. */
        private Object boxOf(Plan.Type type, long address) {
            Class<?> host = image.plan.bind(type);
            if (host == Integer.class) {
                return (int) read(Kind.INT, address + Image.HEADER_BYTES);
            }
            return host == Long.class ? read(Kind.LONG, address + Image.HEADER_BYTES) : null;
        }

        private Object allocate(Plan.Type type, long header) {
            Class<?> host = image.plan.bind(type);
            Object object;
            try {
                object = type.element == Kind.NONE ? UNSAFE.allocateInstance(host) : Array.newInstance(host.getComponentType(), UNSAFE.getInt(header + 12));
            } catch (InstantiationException cause) {
                throw Internals.unexpected(cause);
            }
            if (UNSAFE.getInt(header + 4) != 0) {
                Internals.setIdentityHash(object, UNSAFE.getInt(header + 4));
            }
            return object;
        }

        /** Fills the empty objects, but for those that it leaves to {@link #fillLongArrays}. */
        void fillAll() {
            while (emptyCount > 0) {
                long address = empty[--emptyCount];
                Object object = resolve(address);
                Plan.Type type = image.typeAt(heap.onHost(address));
                if (type.element == Kind.NONE) {
                    for (Plan.Slot slot : type.slots) {
                        store(object, slot, read(slot.kind, address + slot.offset));
                    }
                } else if (!(object instanceof Object[] elements)) {
                    fillPrimitives(object, type.element, address);
                } else if (elements.length > 4 * ELEMENTS_AT_ONCE) {
                    longArrays.add(address);
                } else {
                    fillElements(elements, address, 0, elements.length);
                }
            }
        }

        private void fillElements(Object[] elements, long address, int start, int end) {
            for (int index = start; index < end; index++) {
                elements[index] = resolve(read(Kind.REFERENCE, address + Image.HEADER_BYTES + 8L * index));
            }
        }

        void store(Object holder, Plan.Slot slot, long bits) {
            if (slot.kind == Kind.REFERENCE) {
                UNSAFE.putReference(holder, slot.hostOffset, resolve(bits));
            } else {
                Kind.write(slot.kind, holder, slot.hostOffset, bits);
            }
        }
    }

    private void fillPrimitives(Object array, int kind, long address) {
        long bytes = (long) Array.getLength(array) * Kind.bytes(kind);
        if (bytes > Heap.PAGE_BYTES) {
            new Transfer(session, Transfer.Mode.FETCH).add(array, address).finish();
            return;
        }
        long start = address + Image.HEADER_BYTES;
        for (long done = 0, piece; done < bytes; done += piece) {
            piece = Math.min(bytes - done, heap.restOfPage(start + done));
            UNSAFE.copyMemory(null, heap.onHost(start + done), array, Kind.arrayBase(kind) + done, piece);
        }
    }

    private long read(int kind, long address) {
        return Kind.read(kind, null, heap.onHost(address));
    }
}
