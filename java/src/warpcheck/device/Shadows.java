package warpcheck.device;

import java.util.function.BiFunction;
import java.util.function.DoubleBinaryOperator;
import java.util.function.Function;
import java.util.function.LongBinaryOperator;

/**
 * Lets the stand-ins name what the JDK keeps private. Wherever they name one of these classes, the compiler
 * reads the JDK's class that {@code shadows.rs} pairs it with, which must have these members.
 */
final class Shadows {
    private Shadows() {}

    static class Striped {
        volatile long base;
    }

    static final class LongAccumulator extends Striped {
        LongBinaryOperator function;
    }

    static final class DoubleAccumulator extends Striped {
        DoubleBinaryOperator function;
    }

    static final class Map {
        volatile Node[] table;
        volatile Node[] nextTable;
        volatile long baseCount;
        volatile int sizeCtl;

        native long sumCount();

        native Object putVal(Object key, Object value, boolean onlyIfAbsent);

        native Object computeIfAbsent(Object key, Function<Object, Object> function);

        native Object merge(Object key, Object value, BiFunction<Object, Object, Object> function);
    }

    static class Node {
        int hash;
        Object key;
        volatile Object val;
        volatile Node next;

        Node(int hash, Object key, Object value, Node next) {}

        native Node find(int hash, Object key);
    }

    static final class Forwarding extends Node {
        Node[] nextTable;

        Forwarding(Node[] table) {
            super(0, null, null, null);
        }
    }

    abstract static class TreeBin extends Node {
        volatile TreeNode first;
        volatile int lockState;

        TreeBin() {
            super(0, null, null, null);
        }
    }

    abstract static class TreeNode extends Node {
        TreeNode() {
            super(0, null, null, null);
        }
    }

    static final class Queue {
        volatile Link head;
        volatile Link tail;

        native boolean offer(Object item);
    }

    static final class Link {
        volatile Object item;
        volatile Link next;
    }

    static final class Lock {
        Sync sync;
    }

    static final class Sync {}
}
