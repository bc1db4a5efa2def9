import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeSet;
import java.util.function.IntUnaryOperator;
import warpcheck.Gpu;
import warpcheck.Resident;

/** Objects going to the device and coming back. */
public final class Graphs {
    static long counter;
    static String note;

    private Graphs() {}

    static class Node {
        Node next;
        Object payload;
        int value;
        Thread neverSent = Thread.currentThread();
    }

    static final class Fresh {
        Object link;
    }

    public static void longNewArraysWithinEachOther() {
        Fresh holder = new Fresh();
        Gpu.forEach(1, index -> {
            Object[] outer = new Object[9000];
            Fresh[] inner = new Fresh[outer.length];
            for (int at = 0; at < outer.length; at++) {
                outer[at] = inner[inner.length - 1 - at] = new Fresh();
                inner[inner.length - 1 - at].link = at % 2 == 0 ? inner : outer;
            }
            holder.link = outer;
        });
        Object[] outer = (Object[]) holder.link;
        Fresh[] inner = (Fresh[]) ((Fresh) outer[0]).link;
        for (int at = 0; at < outer.length; at++) {
            Fresh made = inner[inner.length - 1 - at];
            Check.that(made == outer[at] && made.link == (at % 2 == 0 ? inner : outer), at);
        }
    }

    public static void identityCyclesAndStatics() {
        Node first = new Node();
        Node second = new Node();
        first.next = second;
        second.next = first;
        second.payload = "cleared";
        int[] hashes = new int[2];
        counter = 5;
        Gpu.forEach(1, index -> {
            Fresh made = new Fresh();
            made.link = new Object[] {made, first};
            first.next.next.value = 7;
            first.payload = made;
            second.payload = null;
            hashes[0] = second.hashCode();
            hashes[1] = made.hashCode();
            counter += 1L << 40;
            note = "set " + counter;
        });
        Fresh made = (Fresh) first.payload;
        Check.equal(new int[] {second.hashCode(), made.hashCode()}, hashes);
        Check.that(((Object[]) made.link)[0] == made && ((Object[]) made.link)[1] == first, "the cycle is kept");
        Check.that(first.value == 7 && first.next == second && second.payload == null && first.neverSent != null, "fields");
        Check.equal("set 1099511627781", note);
    }

    public static void mapsKeyedByIdentity() {
        Object key = new Object();
        Map<Object, String> hashed = new HashMap<>(Map.of(key, "host"));
        Map<Object, String> identical = new IdentityHashMap<>(hashed);
        List<Object> made = new ArrayList<>();
        Gpu.forEach(1, index -> {
            for (int count = 0; count < 40; count++) {
                made.add(count % 2 == 0 ? new Object() : new int[1]);
                hashed.put(made.get(count), hashed.get(key) + count);
                identical.put(made.get(count), identical.get(key) + count);
            }
        });
        for (int count = 0; count < 40; count++) {
            Check.equal(List.of("host" + count, "host" + count), List.of(hashed.get(made.get(count)), identical.get(made.get(count))));
        }
    }

    public static void lambdasMadeOnTheDevice() {
        Object[] made = new Object[2];
        Gpu.forEach(1, index -> {
            made[0] = (IntUnaryOperator) value -> value + index + 3;
            made[1] = new TreeSet<String>(Comparator.comparing(String::length));
        });
        Check.equal(7, ((IntUnaryOperator) made[0]).applyAsInt(4));
        @SuppressWarnings("unchecked")
        TreeSet<String> set = (TreeSet<String>) made[1];
        set.addAll(List.of("ccc", "a", "b"));
        Check.equal("[a, ccc]", set.toString());
    }

    private static void describe(Object[] items, int[] out) {
        Gpu.forEach(items.length, index -> out[index] = items[index] == null ? -1 : items[index].hashCode());
    }

    public static void laterLaunchesMayBringNewClasses() {
        int[] out = new int[2];
        describe(new Object[2], out);
        Check.equal(new int[] {-1, -1}, out);
        describe(new Object[] {7, "a"}, out);
        Check.equal(new int[] {7, 97}, out);
        describe(new Long[] {9L, null}, out);
        Check.equal(new int[] {9, -1}, out);
    }

    private static void shift(int[][] from, int[][] to) {
        Gpu.forEach(from[0].length / 2, index -> to[0][2 * index] = from[0][2 * index + 1] + 1);
    }

    public static void arraysSmallLargeAndAliased() {
        for (int length : new int[] {10, 3_000_001, 40_000}) {
            int[][] from = {new int[length]};
            int[][] to = {new int[length]};
            from[0][length / 2 * 2 - 1] = 41;
            shift(from, to);
            Check.equal(42, to[0][length / 2 * 2 - 2]);
            shift(from, from);
            Check.equal(42, from[0][length / 2 * 2 - 2]);
        }
        double[][] made = new double[2][];
        Gpu.forEach(2, index -> {
            made[index] = new double[30_000 + 70_000 * index];
            java.util.Arrays.fill(made[index], 1.5);
        });
        Check.equal(195_000.0, java.util.Arrays.stream(made).flatMapToDouble(java.util.Arrays::stream).sum());
    }

    /** Its initializer launches a kernel, while a kernel that uses it is being compiled. */
    static final class Squares {
        static final int[] TABLE = new int[8];
        static final int LAST;

        static {
            fill(TABLE);
            LAST = TABLE[7];
        }
    }

    private static void fill(int[] table) {
        Gpu.forEach(table.length, index -> table[index] = index * index);
    }

    public static void launchesFromInitializersAndManyThreads() {
        int[][] rows = new int[6][8];
        Gpu.forEach(8, index -> rows[0][index] = Squares.TABLE[index] + Squares.LAST);
        Check.equal(49 + 9, rows[0][3]);
        java.util.Arrays.stream(rows).parallel().forEach(Graphs::fill);
        Check.equal(6 * 140, java.util.Arrays.stream(rows).flatMapToInt(java.util.Arrays::stream).sum());
    }

    public static void largeRowsChangePlaces() {
        long[][] rows = {new long[50_000], new long[60_000]};
        long[] first = rows[0];
        Gpu.forEach(1, index -> {
            long[] old = rows[0];
            rows[0] = rows[1];
            rows[1] = old;
            old[49_999] = 3;
        });
        Check.that(rows[1] == first && first[49_999] == 3 && rows[0].length == 60_000, "the same arrays");
    }

    private static void divide(int[] values, int by) {
        Gpu.forEach(values.length, index -> values[index] /= by);
    }

    public static void residentArrays() {
        int[] values = {64, 128};
        try (Resident kept = Gpu.keep((Object) new int[][] {values})) {
            divide(values, 2);
            divide(values, 2);
            Check.equal(new int[] {64, 128}, values);
            kept.download();
            Check.equal(new int[] {16, 32}, values);
            Check.fails(ArithmeticException.class, () -> divide(values, 0));
            Check.fails(IllegalStateException.class, () -> divide(values, 1));
            Check.fails(IllegalStateException.class, () -> Gpu.keep((Object) values));
            values[0] = 6;
            kept.upload((Object) values);
            divide(values, 2);
        }
        Check.equal(new int[] {3, 16}, values);
    }
}
