package warpcheck.device;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import warpcheck.device.Shadows.Forwarding;
import warpcheck.device.Shadows.Map;
import warpcheck.device.Shadows.Node;

/**
 * Stands in for how {@code ConcurrentHashMap} counts and grows. The JDK deals a table out to as many threads as
 * the host has cores, and one of them then checks every bin. Here any thread takes a bin, and a count ends the move.
 */
final class MapGrowth {
    private static final int FACTOR = 4;
    private static final int LARGEST = 1 << 30;
    /** In {@code sizeCtl}, where the JDK takes anything below -1 to mean that the table is growing. */
    private static final int GROWING = Integer.MIN_VALUE;
    /** The hash of the node that stands in a bin while its first value is computed. */
    private static final int RESERVED = -3;
    private static final VarHandle COUNT;
    private static final VarHandle THRESHOLD;
    private static final VarHandle NEXT_TABLE;
    private static final VarHandle CLAIMED;
    private static final VarHandle MOVED;
    private static final VarHandle BINS = MethodHandles.arrayElementVarHandle(Node[].class);

    static {
        try {
            MethodHandles.Lookup lookup = MethodHandles.lookup();
            COUNT = lookup.findVarHandle(Map.class, "baseCount", long.class);
            THRESHOLD = lookup.findVarHandle(Map.class, "sizeCtl", int.class);
            NEXT_TABLE = lookup.findVarHandle(Map.class, "nextTable", Node[].class);
            CLAIMED = lookup.findVarHandle(Move.class, "claimed", int.class);
            MOVED = lookup.findVarHandle(Move.class, "moved", int.class);
        } catch (ReflectiveOperationException impossible) {
            throw new AssertionError(impossible);
        }
    }

    /** The progress of one growth. It is the key of the forwarding node, which {@code nextTable} holds meanwhile. */
    static final class Move {
        Node[] from;
        int claimed;
        int moved;
    }

    private MapGrowth() {}

    static void addCount(Map map, long change, int check) {
        COUNT.getAndAdd(map, change);
        int threshold = map.sizeCtl;
        if (check >= 0 && threshold >= 0 && map.sumCount() >= threshold) {
            Node[] table = map.table;
            if (table != null && table.length < LARGEST && THRESHOLD.compareAndSet(map, threshold, GROWING)) {
                transfer(map, table, null);
            }
        }
    }

    /** Starts to grow a table, once the caller has claimed that in {@code sizeCtl}. */
    static void transfer(Map map, Node[] table, Node[] unused) {
        Move move = new Move();
        move.from = table;
        Forwarding forwarding = new Forwarding(new Node[(int) Math.min(LARGEST, (long) FACTOR * table.length)]);
        forwarding.key = move;
        map.nextTable = new Node[] {forwarding};
        help(map, forwarding);
    }

    static Node[] helpTransfer(Map map, Node[] table, Node node) {
        if (node instanceof Forwarding forwarding) {
            help(map, forwarding);
            return forwarding.nextTable;
        }
        return map.table;
    }

    static boolean helpIfGrowing(Map map) {
        Node[] holder = (Node[]) NEXT_TABLE.getAcquire(map);
        if (holder != null) {
            help(map, (Forwarding) holder[0]);
        }
        return holder != null;
    }

    private static void help(Map map, Forwarding forwarding) {
        Move move = (Move) forwarding.key;
        int bins = move.from.length;
        for (int bin; (int) CLAIMED.getAcquire(move) < bins && (bin = (int) CLAIMED.getAndAdd(move, 1)) < bins; ) {
            moveBin(move.from, bin, forwarding);
            if ((int) MOVED.getAndAdd(move, 1) == bins - 1) {
                int length = forwarding.nextTable.length;
                map.table = forwarding.nextTable;
                map.nextTable = null;
                map.sizeCtl = length - (length >>> 2);
            }
        }
    }

    /** Readers may still be in the old nodes, so the new bins get copies. A tree becomes lists, until an insertion finds one long. */
    private static void moveBin(Node[] from, int bin, Forwarding forwarding) {
        Node[] to = forwarding.nextTable;
        for (boolean done = false; !done; ) {
            Node head = (Node) BINS.getAcquire(from, bin);
            if (head == null) {
                done = BINS.compareAndSet(from, bin, (Node) null, (Node) forwarding);
                continue;
            }
            synchronized (head) {
                done = (Node) BINS.getAcquire(from, bin) == head;
                if (done && head.hash == RESERVED) {
                    throw new IllegalStateException("Recursive update");
                } else if (done) {
                    for (Node node = head instanceof Shadows.TreeBin tree ? tree.first : head; node != null; node = node.next) {
                        int target = node.hash & to.length - 1;
                        to[target] = new Node(node.hash, node.key, node.val, to[target]);
                    }
                    BINS.setRelease(from, bin, (Node) forwarding);
                }
            }
        }
    }
}
