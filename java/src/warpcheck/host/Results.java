package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;

/**
 * Brings back what kernels have changed in an image. Each field and element that differs from what was
 * sent is stored, and nothing else, since other host threads may be writing the rest.
 */
final class Results {
    private static final int PAGES_AT_ONCE = 32;
    private static final int ELEMENTS_AT_ONCE = 8192;

    private final Image image;
    private final NewObjects made;
    private final Predicate<Object> isWanted;
    /** From an address in what was sent to the same in what was received. */
    private final long shift;
    private boolean applies;

    Results(Image image, NewObjects made, Predicate<Object> isWanted) {
        this.image = image;
        this.made = made;
        this.isWanted = isWanted;
        shift = image.received.address - image.sent.address;
    }

    /** Makes the new objects. That can fail, so it comes before anything of the host's is changed. */
    void prepare(boolean withStatics) {
        compare(withStatics);
    }

    /** Changes the host's objects, and the record of what was sent with them. */
    void apply(boolean withStatics) {
        applies = true;
        compare(withStatics);
    }

    private void compare(boolean withStatics) {
        for (Plan.Slot slot : withStatics ? image.plan.statics : List.<Plan.Slot>of()) {
            if (!slot.isLog) {
                compareField(made.maker(0), slot.base, slot, image.sent.address);
            }
        }
        made.maker(0).fillAll();
        List<Integer> longArrays = new ArrayList<>();
        Cores.split(image.pages(), PAGES_AT_ONCE, (thread, start, end) -> {
            NewObjects.Maker maker = made.maker(thread);
            for (int page = start; page < end; page++) {
                Object[] objects = image.table.changingPage(page);
                for (int at = 0; objects != null && at < objects.length; at++) {
                    if (objects[at] != null) {
                        compareObject(maker, objects[at], page * ObjectTable.PAGE + at, longArrays);
                    }
                }
                maker.fillAll();
            }
        });
        for (int place : longArrays) {
            Object[] elements = (Object[]) image.table.object(place);
            Cores.split(elements.length, ELEMENTS_AT_ONCE, (thread, start, end) -> {
                compareElements(made.maker(thread), elements, image.staged(place), start, end);
                made.maker(thread).fillAll();
            });
        }
        made.fillLongArrays();
    }

    private void compareObject(NewObjects.Maker maker, Object object, int place, List<Integer> longArrays) {
        long sent = image.staged(place);
        Plan.Type type = image.typeAt(sent);
        if (!type.changes && !type.hasWrittenShape || !isWanted.test(object)) {
            return;
        }
        if (type.element == Kind.NONE) {
            for (Plan.Slot slot : type.slots) {
                compareField(maker, object, slot, sent);
            }
        } else if (type.element != Kind.REFERENCE) {
            comparePrimitives(object, type.element, sent + Image.HEADER_BYTES);
        } else if (Array.getLength(object) <= ELEMENTS_AT_ONCE) {
            compareElements(maker, (Object[]) object, sent, 0, Array.getLength(object));
        } else {
            synchronized (longArrays) {
                longArrays.add(place);
            }
        }
    }

    private void compareField(NewObjects.Maker maker, Object holder, Plan.Slot slot, long sent) {
        if (!slot.changed) {
            return;
        }
        long at = sent + slot.offset;
        long bits = Kind.read(slot.kind, null, at + shift);
        if (bits == Kind.read(slot.kind, null, at)) {
            return;
        }
        if (applies) {
            maker.store(holder, slot, bits);
            Kind.write(slot.kind, null, at, bits);
        } else if (slot.kind == Kind.REFERENCE) {
            maker.resolve(bits);
        }
    }

    private void compareElements(NewObjects.Maker maker, Object[] elements, long sent, int start, int end) {
        for (int index = start; index < end; index++) {
            long at = sent + Image.HEADER_BYTES + 8L * index;
            long address = UNSAFE.getLong(at + shift);
            if (address != UNSAFE.getLong(at)) {
                Object element = maker.resolve(address);
                if (applies) {
                    elements[index] = element;
                    UNSAFE.putLong(at, address);
                }
            }
        }
    }

    /** Goes by words, and by elements only within a word that differs. */
    private void comparePrimitives(Object array, int kind, long sent) {
        int size = Kind.bytes(kind);
        long bytes = applies ? (long) Array.getLength(array) * size : 0;
        long base = Kind.arrayBase(kind);
        for (long word = 0; word < bytes; word += 8) {
            long now = UNSAFE.getLong(sent + word + shift);
            long differing = now ^ UNSAFE.getLong(sent + word);
            if (differing != 0) {
                UNSAFE.putLong(sent + word, now);
                for (int at = 0; at < 8 && word + at < bytes; at += size) {
                    if (differing >>> 8 * at << 64 - 8 * size != 0) {
                        Kind.write(kind, array, base + word + at, now >>> 8 * at);
                    }
                }
            }
        }
    }
}
