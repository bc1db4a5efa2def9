package warpcheck.device;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.List;

/** Stands in for what arrays and collections do through reflection and raw memory. */
final class Containers {
    private static final VarHandle SLOTS = MethodHandles.arrayElementVarHandle(Object[].class);

    private Containers() {}

    static int checkIndex(int index, int length) {
        if (index < 0 || index >= length) {
            throw new IndexOutOfBoundsException(Messages.outOfBounds(index, length));
        }
        return index;
    }

    static String outOfBoundsMessage(String check, List<? extends Number> operands) {
        long[] numbers = {operands.get(0).longValue(), operands.get(1).longValue(), operands.get(operands.size() - 1).longValue()};
        if (operands.size() == 2) {
            return Messages.outOfBounds(numbers[0], numbers[1]);
        }
        return Messages.fill(check.length() == "checkFromIndexSize".length() ? Messages.SIZED_RANGE : Messages.RANGE, numbers);
    }

    /** Says that every element is still to be compared, which the caller then does. */
    static int vectorizedMismatch(Object a, long aOffset, Object b, long bOffset, int length, int log2Scale) {
        return ~length;
    }

    static Class<?> comparableClassFor(Object key) {
        return key instanceof Comparable ? Device.comparableClass(key.getClass()) : null;
    }

    static Object tabAt(Object table, int index) {
        return (Object) SLOTS.getAcquire((Object[]) table, index);
    }

    static boolean casTabAt(Object table, int index, Object expected, Object node) {
        return SLOTS.compareAndSet((Object[]) table, index, expected, node);
    }

    static void setTabAt(Object table, int index, Object node) {
        SLOTS.setVolatile((Object[]) table, index, node);
    }

    static Object allocateUninitializedArray(Object unsafe, Class<?> component, int length) {
        return component == byte.class ? new byte[length] : Lang.newInstance(component, length);
    }
}
