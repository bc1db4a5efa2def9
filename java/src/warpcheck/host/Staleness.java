package warpcheck.host;

import java.lang.reflect.Array;
import java.util.concurrent.atomic.AtomicBoolean;

/** Finds whether the host has changed objects since they were sent. */
final class Staleness {
    /** An image of up to so many pages is compared whole at each launch. */
    private static final int SMALL_PAGES = 32;
    /** Of a larger one, the first objects of so many pages are, and the first elements of those that are arrays. */
    private static final int SAMPLED_PAGES = 32;
    private static final int SAMPLED = 8;

    private final Image image;

    Staleness(Image image) {
        this.image = image;
    }

    boolean samples() {
        return image.pages() > SMALL_PAGES;
    }

    /** Takes a bounded time, and looks at the same objects each time. */
    boolean showsInSample() {
        if (!samples()) {
            return showsAnywhere();
        }
        for (int sample = 0; sample < SAMPLED_PAGES; sample++) {
            if (differs((int) ((image.pages() - 1L) * sample / (SAMPLED_PAGES - 1)), SAMPLED)) {
                return true;
            }
        }
        return false;
    }

    boolean showsAnywhere() {
        AtomicBoolean found = new AtomicBoolean();
        Cores.split(image.pages(), SMALL_PAGES, (thread, start, end) -> {
            for (int page = start; page < end && !found.get(); page++) {
                if (differs(page, Integer.MAX_VALUE)) {
                    found.set(true);
                }
            }
        });
        return found.get();
    }

    private boolean differs(int page, int most) {
        Object[] objects = image.table.page(page);
        for (int at = 0, count = 0; objects != null && at < objects.length && count < most; at++) {
            if (objects[at] != null) {
                count++;
                if (differs(objects[at], image.staged(page * ObjectTable.PAGE + at), most)) {
                    return true;
                }
            }
        }
        return false;
    }

    private boolean differs(Object object, long sent, int most) {
        Plan.Type type = image.typeAt(sent);
        boolean differs = false;
        for (Plan.Slot slot : type.slots) {
            if (slot.read && !slot.isCache) {
                long bits = Kind.read(slot.kind, null, sent + slot.offset);
                differs |= slot.kind == Kind.REFERENCE ? differs(slot.reference(object), bits) : bits != slot.bits(object);
            }
        }
        int length = type.element == Kind.NONE ? 0 : Math.min(most, Array.getLength(object));
        long size = Kind.bytes(type.element);
        for (int index = 0; index < length; index++) {
            long bits = Kind.read(type.element, null, sent + Image.HEADER_BYTES + size * index);
            differs |= type.element == Kind.REFERENCE
                    ? differs(((Object[]) object)[index], bits)
                    : bits != Kind.read(type.element, object, Kind.arrayBase(type.element) + size * index);
        }
        return differs;
    }

    private boolean differs(Object object, long address) {
        return address != Image.UNSENT && image.objectAt(address) != object;
    }
}
