package warpcheck.host;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLongArray;

/** The memory that kernels allocate from. The host fetches it by the page, since most of it is usually garbage. */
final class Heap {
    static final int PAGE_BYTES = 2 << 20;
    /** How many of the host's pages stay for later launches. */
    private static final int SPARE_PAGES = 512;

    final Area device;
    /** How much of its start kept objects may refer to, and so outlives a launch. */
    long retained;
    private final long session;
    private final List<Area> pages = new ArrayList<>();
    private int pagesUsed;
    private AtomicLongArray fetched;
    private long top;

    Heap(long session) {
        this.session = session;
        device = new Area(session, false);
    }

    /** Forgets what was fetched. The objects on the device lie below {@code end}. */
    void open(long end) {
        top = end;
        pagesUsed = 0;
        fetched = new AtomicLongArray((int) (used() / PAGE_BYTES + 1));
        while (pages.size() > SPARE_PAGES) {
            pages.remove(pages.size() - 1).free();
        }
    }

    long used() {
        return Math.max(0, top - device.address);
    }

    boolean holds(long address) {
        return address >= device.address && address < top;
    }

    /** How many bytes from an address on are in its page. */
    long restOfPage(long address) {
        return PAGE_BYTES - (address - device.address) % PAGE_BYTES;
    }

    /** Where the host has its copy of an address. */
    long onHost(long address) {
        long offset = address - device.address;
        int number = (int) (offset / PAGE_BYTES);
        long page = fetched.get(number);
        return (page != 0 ? page : fetch(number)) + offset % PAGE_BYTES;
    }

    private synchronized long fetch(int number) {
        if (fetched.get(number) == 0) {
            if (pagesUsed == pages.size()) {
                pages.add(new Area(session, true));
            }
            Area page = pages.get(pagesUsed++);
            page.reserve(PAGE_BYTES);
            long start = device.address + (long) number * PAGE_BYTES;
            Native.copy(session, start, page.address, Math.min(PAGE_BYTES, top - start));
            fetched.set(number, page.address);
        }
        return fetched.get(number);
    }
}
