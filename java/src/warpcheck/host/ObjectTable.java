package warpcheck.host;

import java.util.Arrays;

/** The objects of one launch, in the order met, and an index by identity. */
final class ObjectTable {
    static final int WRITTEN = Integer.MIN_VALUE;
    private static final int SMALLEST = 64;
    private static final int CHUNK = 1 << 8;

    /** Each object's shape number, with {@link #WRITTEN} if the kernel may change it. */
    int[] shapes;
    long[] addresses;
    int count;
    /** In small new arrays, since the collector makes each store into a large or old one slow. */
    private Object[][] objects;
    /** An identity hash in the high half, and one more than the object's index in the low. */
    private long[] buckets;

    ObjectTable() {
        shrink();
    }

    private void shrink() {
        objects = new Object[1][];
        shapes = new int[SMALLEST];
        addresses = new long[SMALLEST];
        buckets = new long[2 * SMALLEST];
    }

    Object object(int index) {
        return objects[index / CHUNK][index % CHUNK];
    }

    /** Reads where a hash belongs. Many such reads overlap their cache misses, which look-ups cannot. */
    long touch(int hash) {
        return buckets[hash & buckets.length - 1];
    }

    /** The index of an object, or the complement of the bucket that it would go in. */
    int find(Object object, int hash) {
        int mask = buckets.length - 1;
        for (int bucket = hash & mask; ; bucket = bucket + 1 & mask) {
            long entry = buckets[bucket];
            if (entry == 0) {
                return ~bucket;
            }
            if ((int) (entry >> 32) == hash && object((int) entry - 1) == object) {
                return (int) entry - 1;
            }
        }
    }

    void add(int bucket, Object object, int hash, int shape, long address) {
        if (count % CHUNK == 0) {
            objects[count / CHUNK] = new Object[CHUNK];
        }
        objects[count / CHUNK][count % CHUNK] = object;
        shapes[count] = shape;
        addresses[count] = address;
        buckets[bucket] = (long) hash << 32 | ++count;
        if (count == shapes.length) {
            grow();
        }
    }

    private void grow() {
        if (count == 1 << 29) {
            throw new OutOfMemoryError("a launch can take at most 2^29 objects to the device");
        }
        objects = Arrays.copyOf(objects, 2 * count / CHUNK + 1);
        shapes = Arrays.copyOf(shapes, 2 * count);
        addresses = Arrays.copyOf(addresses, 2 * count);
        long[] grown = new long[4 * count];
        for (long entry : buckets) {
            int bucket = (int) (entry >> 32) & grown.length - 1;
            while (entry != 0 && grown[bucket] != 0) {
                bucket = bucket + 1 & grown.length - 1;
            }
            grown[bucket] |= entry;
        }
        buckets = grown;
    }

    /** Forgets every object. The room stays if the next launch, being like this one, would need it. */
    void clear() {
        if (count > 0 && shapes.length > 8 * Math.max(count, SMALLEST)) {
            shrink();
        } else if (count > 0) {
            Arrays.fill(objects, null);
            Arrays.fill(buckets, 0);
        }
        count = 0;
    }
}
