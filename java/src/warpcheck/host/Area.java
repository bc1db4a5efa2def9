package warpcheck.host;

/** Memory that is kept from one launch to the next, and replaced when it is too small. */
final class Area {
    long address;
    long bytes;
    private final long session;
    private final boolean pinned;

    Area(long session, boolean pinned) {
        this.session = session;
        this.pinned = pinned;
    }

    /** Makes sure of this much room. If that takes new memory, the contents are lost. */
    void reserve(long wanted) {
        if (wanted > bytes) {
            free();
            address = Native.allocate(session, wanted, pinned);
            bytes = wanted;
        }
    }

    void free() {
        if (bytes > 0) {
            bytes = 0;
            Native.free(session, address);
        }
    }
}
