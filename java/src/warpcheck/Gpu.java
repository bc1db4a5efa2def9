package warpcheck;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.function.BinaryOperator;
import java.util.function.DoubleBinaryOperator;
import java.util.function.IntFunction;
import java.util.function.IntToDoubleFunction;
import java.util.function.IntToLongFunction;
import java.util.function.LongBinaryOperator;
import warpcheck.device.Device;
import warpcheck.host.Lane;
import warpcheck.host.Settings;
import warpcheck.host.Target;

/**
 * Runs ordinary Java on the GPU.
 *
 * <pre>{@code
 * Gpu.forEach(y.length, i -> y[i] += a * x[i]);
 * }</pre>
 *
 * A launch returns when every thread has ended and the objects that the kernel changed are changed
 * in the JVM. If it throws, none of them is. With no GPU, kernels run on JVM threads.
 *
 * <p>The atomic methods return the old value. They order no other access: {@link #fence} does.
 */
public final class Gpu {
    private static final Launcher DEFAULT = new Launcher(new Settings());
    private static final VarHandle INTS = MethodHandles.arrayElementVarHandle(int[].class);
    private static final VarHandle LONGS = MethodHandles.arrayElementVarHandle(long[].class);
    private static final VarHandle FLOATS = MethodHandles.arrayElementVarHandle(float[].class);
    private static final VarHandle DOUBLES = MethodHandles.arrayElementVarHandle(double[].class);

    private Gpu() {}

    /** Runs a kernel for each index from 0 up to {@code count}, in parallel and in no order. */
    public static void forEach(int count, IndexKernel kernel) {
        DEFAULT.forEach(count, kernel);
    }

    /** Runs a kernel in each thread of a grid. The threads of a block can share arrays and wait for each other. */
    public static void launch(Grid grid, GridKernel kernel) {
        DEFAULT.launch(grid, kernel);
    }

    /** The sum of a term for each index from 0 up to {@code count}, the same in every run and on every device. */
    public static double sum(int count, IntToDoubleFunction term) {
        return DEFAULT.sum(count, term);
    }

    /** The least of a term for each index, or {@code Double.POSITIVE_INFINITY} if there is none. */
    public static double min(int count, IntToDoubleFunction term) {
        return DEFAULT.min(count, term);
    }

    /** The greatest of a term for each index, or {@code Double.NEGATIVE_INFINITY} if there is none. */
    public static double max(int count, IntToDoubleFunction term) {
        return DEFAULT.max(count, term);
    }

    /** Combines a term for each index, in their order, by an associative operator. The grouping depends on the count alone. */
    public static double reduce(int count, double identity, IntToDoubleFunction term, DoubleBinaryOperator operator) {
        return DEFAULT.reduce(count, identity, term, operator);
    }

    /** The sum of a term for each index from 0 up to {@code count}, the same in every run and on every device. */
    public static long sumLong(int count, IntToLongFunction term) {
        return DEFAULT.sumLong(count, term);
    }

    /** The least of a term for each index, or {@code Long.MAX_VALUE} if there is none. */
    public static long minLong(int count, IntToLongFunction term) {
        return DEFAULT.minLong(count, term);
    }

    /** The greatest of a term for each index, or {@code Long.MIN_VALUE} if there is none. */
    public static long maxLong(int count, IntToLongFunction term) {
        return DEFAULT.maxLong(count, term);
    }

    /** Combines a term for each index, in their order, by an associative operator. The grouping depends on the count alone. */
    public static long reduceLong(int count, long identity, IntToLongFunction term, LongBinaryOperator operator) {
        return DEFAULT.reduceLong(count, identity, term, operator);
    }

    /** Combines an object for each index, in their order, by an associative operator that changes neither operand. */
    public static <T> T reduce(int count, T identity, IntFunction<? extends T> term, BinaryOperator<T> operator) {
        return DEFAULT.reduce(count, identity, term, operator);
    }

    /** Keeps arrays and objects, with all that kernels reach through them, on the device until the result is closed. */
    public static Resident keep(Object... data) {
        return DEFAULT.keep(data);
    }

    /** The default settings, from which to make others. */
    public static Launcher launcher() {
        return DEFAULT;
    }

    /** Whether kernels run on a GPU, and not on JVM threads. */
    public static boolean isAvailable() {
        return Target.isCompiled();
    }

    /** How many devices a {@link Launcher} can choose from: the GPUs, or 1. */
    public static int deviceCount() {
        return Target.count();
    }

    /** This thread's index in its block, along x. */
    public static int threadX() {
        return Device.position(0);
    }

    /** This thread's index in its block, along y. */
    public static int threadY() {
        return Device.position(1);
    }

    /** This thread's index in its block, along z. */
    public static int threadZ() {
        return Device.position(2);
    }

    /** The number of threads in a block, along x. */
    public static int blockSizeX() {
        return Device.position(3);
    }

    /** The number of threads in a block, along y. */
    public static int blockSizeY() {
        return Device.position(4);
    }

    /** The number of threads in a block, along z. */
    public static int blockSizeZ() {
        return Device.position(5);
    }

    /** This block's index in the grid, along x. */
    public static int blockX() {
        return Device.position(6);
    }

    /** This block's index in the grid, along y. */
    public static int blockY() {
        return Device.position(7);
    }

    /** This block's index in the grid, along z. */
    public static int blockZ() {
        return Device.position(8);
    }

    /** The number of blocks, along x. */
    public static int gridSizeX() {
        return Device.position(9);
    }

    /** The number of blocks, along y. */
    public static int gridSizeY() {
        return Device.position(10);
    }

    /** The number of blocks, along z. */
    public static int gridSizeZ() {
        return Device.position(11);
    }

    /** This thread's index in the whole grid, along x. */
    public static int globalX() {
        return blockX() * blockSizeX() + threadX();
    }

    /** This thread's index in the whole grid, along y. */
    public static int globalY() {
        return blockY() * blockSizeY() + threadY();
    }

    /** This thread's index in the whole grid, along z. */
    public static int globalZ() {
        return blockZ() * blockSizeZ() + threadZ();
    }

    /** Waits for the block's other threads that have not ended, and sees what they wrote before. */
    public static void barrier() {
        Lane.current().barrier();
    }

    /** Orders this thread's earlier accesses before its later ones, for every thread. */
    public static void fence() {
        VarHandle.fullFence();
    }

    /**
     * An array of zeros in the block's shared memory, which lasts as long as the block. The first
     * such call of every thread in a block gives the same array, and so does the second.
     */
    public static int[] sharedInts(int length) {
        return Lane.current().shared(int[].class, length);
    }

    /** As {@link #sharedInts}. */
    public static long[] sharedLongs(int length) {
        return Lane.current().shared(long[].class, length);
    }

    /** As {@link #sharedInts}. */
    public static float[] sharedFloats(int length) {
        return Lane.current().shared(float[].class, length);
    }

    /** As {@link #sharedInts}. */
    public static double[] sharedDoubles(int length) {
        return Lane.current().shared(double[].class, length);
    }

    /** As {@link #sharedInts}. */
    public static byte[] sharedBytes(int length) {
        return Lane.current().shared(byte[].class, length);
    }

    /** As {@link #sharedInts}. */
    public static short[] sharedShorts(int length) {
        return Lane.current().shared(short[].class, length);
    }

    /** As {@link #sharedInts}. */
    public static char[] sharedChars(int length) {
        return Lane.current().shared(char[].class, length);
    }

    /** Adds to an element atomically. */
    public static int atomicAdd(int[] array, int index, int value) {
        return (int) INTS.getAndAdd(array, index, value);
    }

    /** Adds to an element atomically. */
    public static long atomicAdd(long[] array, int index, long value) {
        return (long) LONGS.getAndAdd(array, index, value);
    }

    /** Adds to an element atomically. */
    public static float atomicAdd(float[] array, int index, float value) {
        return (float) FLOATS.getAndAdd(array, index, value);
    }

    /** Adds to an element atomically. */
    public static double atomicAdd(double[] array, int index, double value) {
        return (double) DOUBLES.getAndAdd(array, index, value);
    }

    /** Replaces an element atomically. */
    public static int atomicExchange(int[] array, int index, int value) {
        return (int) INTS.getAndSet(array, index, value);
    }

    /** Replaces an element atomically. */
    public static long atomicExchange(long[] array, int index, long value) {
        return (long) LONGS.getAndSet(array, index, value);
    }

    /** Replaces an element atomically. */
    public static float atomicExchange(float[] array, int index, float value) {
        return (float) FLOATS.getAndSet(array, index, value);
    }

    /** Replaces an element atomically. */
    public static double atomicExchange(double[] array, int index, double value) {
        return (double) DOUBLES.getAndSet(array, index, value);
    }

    /** Clears bits of an element atomically. */
    public static int atomicAnd(int[] array, int index, int value) {
        return (int) INTS.getAndBitwiseAnd(array, index, value);
    }

    /** Clears bits of an element atomically. */
    public static long atomicAnd(long[] array, int index, long value) {
        return (long) LONGS.getAndBitwiseAnd(array, index, value);
    }

    /** Sets bits of an element atomically. */
    public static int atomicOr(int[] array, int index, int value) {
        return (int) INTS.getAndBitwiseOr(array, index, value);
    }

    /** Sets bits of an element atomically. */
    public static long atomicOr(long[] array, int index, long value) {
        return (long) LONGS.getAndBitwiseOr(array, index, value);
    }

    /** Flips bits of an element atomically. */
    public static int atomicXor(int[] array, int index, int value) {
        return (int) INTS.getAndBitwiseXor(array, index, value);
    }

    /** Flips bits of an element atomically. */
    public static long atomicXor(long[] array, int index, long value) {
        return (long) LONGS.getAndBitwiseXor(array, index, value);
    }

    /** Replaces an element atomically if it is the one expected. */
    public static int atomicCompareAndExchange(int[] array, int index, int expected, int value) {
        return (int) INTS.compareAndExchange(array, index, expected, value);
    }

    /** Replaces an element atomically if it is the one expected. */
    public static long atomicCompareAndExchange(long[] array, int index, long expected, long value) {
        return (long) LONGS.compareAndExchange(array, index, expected, value);
    }

    /** Lowers an element to {@code value} atomically. */
    public static int atomicMin(int[] array, int index, int value) {
        int old;
        do {
            old = (int) INTS.getVolatile(array, index);
        } while (value < old && !INTS.compareAndSet(array, index, old, value));
        return old;
    }

    /** Lowers an element to {@code value} atomically. */
    public static long atomicMin(long[] array, int index, long value) {
        long old;
        do {
            old = (long) LONGS.getVolatile(array, index);
        } while (value < old && !LONGS.compareAndSet(array, index, old, value));
        return old;
    }

    /** Raises an element to {@code value} atomically. */
    public static int atomicMax(int[] array, int index, int value) {
        int old;
        do {
            old = (int) INTS.getVolatile(array, index);
        } while (value > old && !INTS.compareAndSet(array, index, old, value));
        return old;
    }

    /** Raises an element to {@code value} atomically. */
    public static long atomicMax(long[] array, int index, long value) {
        long old;
        do {
            old = (long) LONGS.getVolatile(array, index);
        } while (value > old && !LONGS.compareAndSet(array, index, old, value));
        return old;
    }
}
