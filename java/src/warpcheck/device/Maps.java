package warpcheck.device;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Arrays;
import java.util.function.BiFunction;
import java.util.function.Function;
import warpcheck.device.Shadows.Map;
import warpcheck.device.Shadows.Node;

/**
 * Goes before {@code ConcurrentHashMap}'s updates, so that a hundred thousand threads can make them. A call
 * of the same method from here runs the JDK's own code.
 *
 * <p>A thread looks for its key without a lock. If the key is absent, the thread needs its bin's gate before
 * it may insert; while another has that, it keeps looking, and will often find the key without ever locking.
 */
final class Maps {
    private static final VarHandle TABLE;
    private static final VarHandle VALUE;
    private static final VarHandle NEXT;
    private static final VarHandle TREE_LOCK;
    private static final VarHandle BINS = MethodHandles.arrayElementVarHandle(Node[].class);
    private static final Object[] GATES = new Object[2048];
    /** Gates only thin the crowd. Threads that hold one and want another, for nested maps, get by in the end. */
    private static final int MOST_TRIES = 2000;
    private static final Object NO_GATE = new Object();
    /** Bits of a tree's lock, above which its readers are counted. */
    private static final int WRITER = 1;
    private static final int WAITER = 2;

    static {
        try {
            MethodHandles.Lookup lookup = MethodHandles.lookup();
            TABLE = lookup.findVarHandle(Map.class, "table", Node[].class);
            VALUE = lookup.findVarHandle(Node.class, "val", Object.class);
            NEXT = lookup.findVarHandle(Node.class, "next", Node.class);
            TREE_LOCK = lookup.findVarHandle(Shadows.TreeBin.class, "lockState", int.class);
        } catch (ReflectiveOperationException impossible) {
            throw new AssertionError(impossible);
        }
        Arrays.setAll(GATES, index -> new Object());
    }

    private Maps() {}

    private static int hashOf(Object key) {
        int hash = key.hashCode();
        return (hash ^ hash >>> 16) & Integer.MAX_VALUE;
    }

    private static Object valueOf(Map map, Object key, int hash) {
        Node[] table = (Node[]) TABLE.getAcquire(map);
        Node node = table == null ? null : (Node) BINS.getAcquire(table, hash & table.length - 1);
        if (node != null && node.hash < 0) {
            node = node.find(hash, key);
        } else {
            while (node != null && (node.hash != hash || node.key != key && !key.equals(node.key))) {
                node = (Node) NEXT.getAcquire(node);
            }
        }
        return node == null ? null : (Object) VALUE.getAcquire(node);
    }

    /** Returns the gate that the thread has entered, or null if it should look again. */
    private static Object enter(Map map, int hash, int tries) {
        if (tries >= MOST_TRIES) {
            return NO_GATE;
        }
        if (!MapGrowth.helpIfGrowing(map)) {
            Node[] table = (Node[]) TABLE.getAcquire(map);
            int bin = table == null ? 0 : hash & table.length - 1;
            Object gate = GATES[bin + System.identityHashCode(map) & GATES.length - 1];
            if (Device.tryLock(gate)) {
                return gate;
            }
        }
        Device.backOff(tries);
        return null;
    }

    private static void leave(Object gate) {
        if (gate != NO_GATE) {
            Device.unlock(gate);
        }
    }

    /** Returns the gate that the thread has entered, or none as soon as the key is there. */
    private static Object awaitKeyOrGate(Map map, Object key) {
        int hash = hashOf(key);
        Object gate = null;
        for (int tries = 0; gate == null && valueOf(map, key, hash) == null; tries++) {
            gate = enter(map, hash, tries);
        }
        return gate == null ? NO_GATE : gate;
    }

    static Object putVal(Map map, Object key, Object value, boolean onlyIfAbsent) {
        Object present = onlyIfAbsent && value != null ? valueOf(map, key, hashOf(key)) : null;
        if (present != null) {
            return present;
        }
        Object gate = awaitKeyOrGate(map, key);
        try {
            return map.putVal(key, value, onlyIfAbsent);
        } finally {
            leave(gate);
        }
    }

    static Object computeIfAbsent(Map map, Object key, Function<Object, Object> function) {
        int hash = hashOf(key);
        Object gate = function == null ? NO_GATE : null;
        for (int tries = 0; gate == null; tries++) {
            Object present = valueOf(map, key, hash);
            if (present != null) {
                return present;
            }
            gate = enter(map, hash, tries);
        }
        try {
            return map.computeIfAbsent(key, function);
        } finally {
            leave(gate);
        }
    }

    /**
     * If the kernel does nothing with such maps but merge by an {@link Operator} and drop the result, no
     * value can be seen until the launch ends. Each entry then gets a box of its own, which is updated in place.
     */
    static Object merge(Map map, Object key, Object value, BiFunction<Object, Object, Object> function) {
        Device.checkNotNull(function);
        if (!Device.isOperator(function)) {
            return mergeByAnyFunction(map, key, value, function);
        }
        if (!Device.onlyMerges() || !isNumber(value)) {
            return mergeUnderLock(map, key, value, function);
        }
        int hash = hashOf(key);
        Object gate = null;
        for (int tries = 0; gate == null; tries++) {
            if (combine(valueOf(map, key, hash), value, function)) {
                return null;
            }
            gate = enter(map, hash, tries);
        }
        try {
            map.merge(key, opened(value), new InPlace(function));
            return null;
        } finally {
            leave(gate);
        }
    }

    /** The compiler looks for calls of this, which shows a function the values. */
    private static Object mergeByAnyFunction(Map map, Object key, Object value, BiFunction<Object, Object, Object> function) {
        return mergeUnderLock(map, key, value, function);
    }

    private static Object mergeUnderLock(Map map, Object key, Object value, BiFunction<Object, Object, Object> function) {
        Object gate = awaitKeyOrGate(map, key);
        try {
            return map.merge(key, value, function);
        } finally {
            leave(gate);
        }
    }

    private static final class InPlace implements BiFunction<Object, Object, Object> {
        private final BiFunction<Object, Object, Object> function;

        InPlace(BiFunction<Object, Object, Object> function) {
            this.function = function;
        }

        @Override
        public Object apply(Object total, Object value) {
            return combine(total, value, function) ? total : opened(function.apply(total, value));
        }
    }

    /** Polls, where the JDK would park, until a tree's readers have left. New ones go round the tree while a writer waits. */
    static void contendedLock(Shadows.TreeBin tree) {
        TREE_LOCK.getAndBitwiseOr(tree, WAITER);
        for (int tries = 0; !TREE_LOCK.compareAndSet(tree, WAITER, WRITER); tries++) {
            Device.backOff(tries);
        }
    }

    private static boolean isNumber(Object value) {
        return value instanceof Integer || value instanceof Long || value instanceof Double;
    }

    private static Object opened(Object number) {
        Object box = Device.copyOf((Number) number);
        Device.openBox(box);
        return box;
    }

    /** Says whether the total is an open box of the value's kind. */
    private static boolean combine(Object total, Object value, Object function) {
        int operator = function instanceof Operator.Add ? 0 : function instanceof Operator.Min ? 1 : 2;
        if (total instanceof Integer && value instanceof Integer number && Device.isOpenBox(total)) {
            Device.combineBox(total, operator, number.intValue());
        } else if (total instanceof Long && value instanceof Long number && Device.isOpenBox(total)) {
            Device.combineBox(total, operator, number.longValue());
        } else if (total instanceof Double && value instanceof Double number && Device.isOpenBox(total)) {
            Device.combineBox(total, operator, number.doubleValue());
        } else {
            return false;
        }
        return true;
    }
}
