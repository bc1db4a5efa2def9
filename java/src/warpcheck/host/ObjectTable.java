package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Arrays;
import java.util.Objects;

/**
 * The objects of an image, by their place in it and by identity. Several threads may add to it at once.
 * A place is an offset in units of 16 bytes, and zero is none.
 */
final class ObjectTable {
    /** How many places a page has. Objects lie in small new arrays, since the collector makes each store into a large or old one slow. */
    static final int PAGE = 256;
    static final int SMALLEST = 1024;
    private static final long FIRST = Internals.arrayBase(Object[].class);
    private static final long STRIDE = UNSAFE.arrayIndexScale(Object[].class);
    private static final VarHandle BUCKETS = MethodHandles.arrayElementVarHandle(long[].class);

    private Object[][] objects = {};
    /** The shape under which each array of references was first met. */
    private int[][] shapes = {};
    /** Whether an object that the kernel may change starts in each page. */
    private boolean[] changing = {};
    /** An identity hash in the high half, and a place in the low. Only those up to {@link #mask} are used. */
    private long[] buckets = {};
    private int mask;

    /** Makes room in a table that has {@linkplain #forget forgotten} its objects. */
    void reset(int pages, int capacity) {
        if (pages > objects.length) {
            objects = new Object[pages][];
            changing = new boolean[pages];
            shapes = Arrays.copyOf(shapes, pages);
        }
        mask = capacity - 1;
        if (capacity > buckets.length) {
            buckets = new long[capacity];
        } else {
            Cores.split(capacity, 1 << 17, (thread, start, end) -> Arrays.fill(buckets, start, end, 0));
        }
    }

    /** Lets go of the objects, which lie in so many pages. */
    void forget(int pages) {
        Arrays.fill(objects, 0, Math.min(pages, objects.length), null);
        Arrays.fill(changing, 0, Math.min(pages, changing.length), false);
    }

    /** The objects that start in a page, by place, or null if none does. */
    Object[] page(int number) {
        return objects[number];
    }

    /** The same, if the kernel may change any of them. */
    Object[] changingPage(int number) {
        return changing[number] ? objects[number] : null;
    }

    void markChanging(int place) {
        // Threads that only read the mark keep its line in all their caches.
        if (!changing[place / PAGE]) {
            changing[place / PAGE] = true;
        }
    }

    Object object(int place) {
        // Checking the index would cost a second cache miss, for the page's length.
        return UNSAFE.getReference(Objects.requireNonNull(objects[place / PAGE]), FIRST + STRIDE * (place & PAGE - 1));
    }

    int shape(int place) {
        return shapes[place / PAGE][place % PAGE];
    }

    /** Only the thread that has taken a page may fill it. */
    void put(int place, Object object) {
        if (objects[place / PAGE] == null) {
            objects[place / PAGE] = new Object[PAGE];
        }
        objects[place / PAGE][place % PAGE] = object;
    }

    void putShape(int place, int shape) {
        if (shapes[place / PAGE] == null) {
            shapes[place / PAGE] = new int[PAGE];
        }
        shapes[place / PAGE][place % PAGE] = shape;
    }

    /** The place of the first object with this hash, if it is in its own bucket. */
    int guess(int hash) {
        long entry = (long) BUCKETS.getAcquire(buckets, hash & mask);
        return (int) (entry >> 32) == hash ? (int) entry : 0;
    }

    int find(Object object, int hash) {
        return findOrAdd(object, hash, 0);
    }

    /** The place of an object. If it has none it gets {@code place}, where it must have been {@linkplain #put put}. */
    int findOrAdd(Object object, int hash, int place) {
        for (int bucket = hash & mask; ; bucket = bucket + 1 & mask) {
            long entry = (long) BUCKETS.getAcquire(buckets, bucket);
            if (entry == 0 && place != 0) {
                entry = (long) BUCKETS.compareAndExchange(buckets, bucket, 0L, (long) hash << 32 | place);
            }
            if (entry == 0) {
                return place;
            }
            if ((int) (entry >> 32) == hash && object((int) entry) == object) {
                return (int) entry;
            }
        }
    }
}
