package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import warpcheck.GpuException;

/** Brings back what a kernel did: the objects that it made and that are still reachable, and what it changed. */
final class Results {
    /** The heap is fetched by the page, since most of it is usually garbage. */
    private static final int PAGE_BYTES = 256 << 10;
    private static final long PAGE_START = Kind.arrayBase(Kind.BYTE);
    /** In a fetched header's count of entries, says that its owner word is now an index of {@link #made}. */
    private static final char MADE = 0xffff;

    private final long session;
    private final Image image;
    private final Plan plan;
    private final long received;
    private final long heapStart;
    private final long heapEnd;
    private final byte[][] pages;
    private final List<Object> made = new ArrayList<>();
    private long[] madeAt = new long[16];
    private int filled;

    Results(long session, Image image, Plan plan, long received, long heapStart, long heapEnd) {
        this.session = session;
        this.image = image;
        this.plan = plan;
        this.received = received;
        this.heapStart = heapStart;
        this.heapEnd = heapEnd;
        pages = new byte[(int) ((heapEnd - heapStart) / PAGE_BYTES + 1)][];
    }

    /** The host's version of an object, with all that it refers to. */
    Object fetch(long address) {
        Object object = resolve(address);
        fillAll();
        return object;
    }

    /** Makes the new objects. That can fail, so it comes before anything of the host's is changed. */
    void prepare() {
        compare(false);
        fillAll();
    }

    /** Writes each field and element that differs from what was sent, and nothing else. */
    void apply() {
        compare(true);
    }

    private void compare(boolean apply) {
        for (Plan.Slot slot : plan.statics) {
            compareField(slot.base, slot, image.sent.address, apply);
        }
        ObjectTable table = image.inside;
        for (int index = 0; index < table.count; index++) {
            if (table.shapes[index] < 0) {
                compareObject(table.object(index), image.shape(index).type, image.staged(index), apply);
            }
        }
    }

    private void compareObject(Object object, Plan.Type type, long sent, boolean apply) {
        long shift = received - image.sent.address;
        if (type.element == Kind.NONE) {
            for (Plan.Slot slot : type.slots) {
                compareField(object, slot, sent, apply);
            }
        } else if (type.element == Kind.REFERENCE) {
            Object[] elements = (Object[]) object;
            for (int index = 0; index < elements.length; index++) {
                long at = sent + Image.HEADER_BYTES + 8L * index;
                if (UNSAFE.getLong(at) != UNSAFE.getLong(at + shift)) {
                    Object element = resolve(UNSAFE.getLong(at + shift));
                    if (apply) {
                        elements[index] = element;
                    }
                }
            }
        } else if (apply) {
            long bytes = (long) Array.getLength(object) * Kind.bytes(type.element);
            UNSAFE.copyMemory(null, sent + shift + Image.HEADER_BYTES, object, Kind.arrayBase(type.element), bytes);
        }
    }

    private void compareField(Object holder, Plan.Slot slot, long sent, boolean apply) {
        if (!slot.changed) {
            return;
        }
        long bits = Kind.read(slot.kind, null, sent + slot.offset + received - image.sent.address);
        if (bits == Kind.read(slot.kind, null, sent + slot.offset)) {
            return;
        }
        if (apply) {
            store(holder, slot, bits);
        } else if (slot.kind == Kind.REFERENCE) {
            resolve(bits);
        }
    }

    private void store(Object holder, Plan.Slot slot, long bits) {
        if (slot.kind == Kind.REFERENCE) {
            UNSAFE.putReference(holder, slot.hostOffset, resolve(bits));
        } else {
            Kind.write(slot.kind, holder, slot.hostOffset, bits);
        }
    }

    /** The object for an address. A new one is still empty. */
    private Object resolve(long address) {
        if (address < heapStart || address >= heapEnd) {
            Object object = image.objectAt(address);
            if (object == null && address != 0) {
                throw new GpuException("the kernel left a shared array in an object, but a shared array ends with its block");
            }
            return object;
        }
        byte[] page = page(address);
        long header = within(address);
        if (UNSAFE.getChar(page, header + 2) == MADE) {
            return made.get(UNSAFE.getInt(page, header + 8));
        }
        Object object = allocate(typeAt(address), UNSAFE.getInt(page, header + 12));
        if (UNSAFE.getInt(page, header + 4) != 0) {
            Internals.setIdentityHash(object, UNSAFE.getInt(page, header + 4));
        }
        UNSAFE.putChar(page, header + 2, MADE);
        UNSAFE.putInt(page, header + 8, made.size());
        if (made.size() == madeAt.length) {
            madeAt = Arrays.copyOf(madeAt, 2 * made.size());
        }
        madeAt[made.size()] = address;
        made.add(object);
        return object;
    }

    private Object allocate(Plan.Type type, int length) {
        Class<?> host = plan.bind(type);
        try {
            return type.element == Kind.NONE ? UNSAFE.allocateInstance(host) : Array.newInstance(host.getComponentType(), length);
        } catch (InstantiationException cause) {
            throw Internals.unexpected(cause);
        }
    }

    private void fillAll() {
        for (; filled < made.size(); filled++) {
            Object object = made.get(filled);
            long address = madeAt[filled];
            Plan.Type type = typeAt(address);
            if (type.element == Kind.NONE) {
                for (Plan.Slot slot : type.slots) {
                    store(object, slot, read(slot.kind, address + slot.offset));
                }
            } else if (object instanceof Object[] elements) {
                for (int index = 0; index < elements.length; index++) {
                    elements[index] = resolve(read(Kind.REFERENCE, address + Image.HEADER_BYTES + 8L * index));
                }
            } else {
                fillPrimitives(object, type.element, address + Image.HEADER_BYTES);
            }
        }
    }

    private void fillPrimitives(Object array, int kind, long start) {
        long bytes = (long) Array.getLength(array) * Kind.bytes(kind);
        if (bytes > PAGE_BYTES) {
            download(array, start);
            return;
        }
        for (long done = 0, piece; done < bytes; done += piece) {
            piece = Math.min(bytes - done, PAGE_START + PAGE_BYTES - within(start + done));
            UNSAFE.copyMemory(page(start + done), within(start + done), array, Kind.arrayBase(kind) + done, piece);
        }
    }

    private Plan.Type typeAt(long address) {
        return plan.types[(int) read(Kind.CHAR, address)];
    }

    private long read(int kind, long address) {
        return Kind.read(kind, page(address), within(address));
    }

    private long within(long address) {
        return PAGE_START + (address - heapStart) % PAGE_BYTES;
    }

    private byte[] page(long address) {
        int number = (int) ((address - heapStart) / PAGE_BYTES);
        if (pages[number] == null) {
            long start = heapStart + (long) number * PAGE_BYTES;
            pages[number] = new byte[(int) Math.min(PAGE_BYTES, heapEnd - start)];
            download(pages[number], start);
        }
        return pages[number];
    }

    private void download(Object array, long address) {
        Native.copy(session, new Object[] {array}, new long[] {address, Transfer.bytesOf(array)}, false);
    }
}
