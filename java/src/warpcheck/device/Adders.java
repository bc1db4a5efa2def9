package warpcheck.device;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/** Stands in for the updates of the JDK's adders and accumulators. They all go to the base, after threads have combined them. */
final class Adders {
    private static final VarHandle BASE;

    static {
        try {
            BASE = MethodHandles.lookup().findVarHandle(Shadows.Striped.class, "base", long.class);
        } catch (ReflectiveOperationException impossible) {
            throw new AssertionError(impossible);
        }
    }

    private Adders() {}

    static void add(Object adder, long value) {
        Device.addLong(adder, value);
    }

    static void add(Object adder, double value) {
        Device.addDouble(adder, Double.doubleToRawLongBits(value));
    }

    static void accumulate(Shadows.LongAccumulator accumulator, long value) {
        Object function = accumulator.function;
        Device.checkNotNull(function);
        if (!Device.isOperator(function)) {
            accumulateByFunction(accumulator, value);
        } else if (function instanceof Operator.Add) {
            Device.addLong(accumulator, value);
        } else if (function instanceof Operator.Min) {
            Device.minLong(accumulator, value);
        } else {
            Device.maxLong(accumulator, value);
        }
    }

    static void accumulate(Shadows.DoubleAccumulator accumulator, double value) {
        Object function = accumulator.function;
        long bits = Double.doubleToRawLongBits(value);
        Device.checkNotNull(function);
        if (!Device.isOperator(function)) {
            accumulateByFunction(accumulator, bits);
        } else if (function instanceof Operator.Add) {
            Device.addDouble(accumulator, bits);
        } else if (function instanceof Operator.Min) {
            Device.minDouble(accumulator, bits);
        } else {
            Device.maxDouble(accumulator, bits);
        }
    }

    private static long apply(Shadows.Striped accumulator, long total, long bits) {
        if (accumulator instanceof Shadows.DoubleAccumulator doubles) {
            return Double.doubleToRawLongBits(doubles.function.applyAsDouble(Double.longBitsToDouble(total), Double.longBitsToDouble(bits)));
        }
        return ((Shadows.LongAccumulator) accumulator).function.applyAsLong(total, bits);
    }

    /** The first of the lanes that want one accumulator applies all their values. It gathers them first, since the function may throw. */
    private static void accumulateByFunction(Shadows.Striped accumulator, long bits) {
        long total = (long) BASE.getAcquire(accumulator);
        if (apply(accumulator, total, bits) == total) {
            return;
        }
        int lanes = Device.lanesWith(accumulator);
        long[] values = new long[32];
        int count = 0;
        for (int rest = lanes; rest != 0; rest &= rest - 1) {
            values[count++] = Device.valueOfLane(lanes, bits, Integer.numberOfTrailingZeros(rest));
        }
        try {
            for (boolean done = Device.ownLane() != Integer.numberOfTrailingZeros(lanes); !done; ) {
                long old = (long) BASE.getAcquire(accumulator);
                total = old;
                for (int at = 0; at < count; at++) {
                    total = apply(accumulator, total, values[at]);
                }
                done = total == old || BASE.compareAndSet(accumulator, old, total);
            }
        } finally {
            // The others must not go on before their values are in.
            Device.awaitLanes(lanes);
        }
    }
}
