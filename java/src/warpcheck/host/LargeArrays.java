package warpcheck.host;

/** The arrays of one launch that are too large to stage, and are not resident. */
final class LargeArrays {
    /** The arrays, and after them a copy of each that the kernel may write, against which its changes show. */
    final Area area;
    /** How many bytes the arrays themselves take. */
    long end;
    private final long session;
    private final Image image;

    LargeArrays(long session, Image image) {
        this.session = session;
        this.image = image;
        area = new Area(session, false);
    }

    /** Gives each array that lies apart from the image its address. Those that may be written come first. */
    void place() {
        long written = 0;
        end = 0;
        for (Image.Apart array : image.apart.values()) {
            array.isResident = image.residents.addressOf(array.array) != 0;
            long room = array.isResident ? 0 : Residents.room(array.array);
            written += array.written ? room : 0;
            end += room;
        }
        area.reserve(end + written);
        long[] next = {area.address + Residents.LEAD, area.address + Residents.LEAD + written};
        for (Image.Apart array : image.apart.values()) {
            int part = array.written ? 0 : 1;
            image.locate(array, array.isResident ? image.residents.addressOf(array.array) : next[part]);
            next[part] += array.isResident ? 0 : Residents.room(array.array);
        }
    }

    void send() {
        Transfer transfer = new Transfer(session, Transfer.Mode.SEND);
        long written = 0;
        for (Image.Apart array : image.apart.values()) {
            if (!array.isResident) {
                transfer.add(array.array, array.address);
                written += array.written ? Residents.room(array.array) : 0;
            }
        }
        transfer.finish();
        if (written > 0) {
            Native.copy(session, area.address, area.address + end, written);
        }
    }

    void fetchChanges() {
        Transfer transfer = new Transfer(session, Transfer.Mode.FETCH_CHANGES);
        for (Image.Apart array : image.apart.values()) {
            if (!array.isResident && array.written) {
                transfer.add(array.array, array.address + Image.HEADER_BYTES, array.address + Image.HEADER_BYTES + end);
            }
        }
        transfer.finish();
    }
}
