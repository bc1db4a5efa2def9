package org.trifort.rootbeer.runtime;

import java.util.HashMap;
import java.util.Map;
import warpcheck.Gpu;
import warpcheck.device.Device;
import warpcheck.host.Lane;

/**
 * What a kernel can ask of the device. Called outside a launch, as when a program runs its kernel by
 * itself to compare, these use the positions that the setters gave and one scratch memory.
 */
public final class RootbeerGpu {
    /** In the order of {@link Device#position}. */
    private static final int[] POSITION = new int[12];
    private static final byte[] SCRATCH = new byte[Lane.SCRATCH_BYTES];
    /** By block and offset. */
    private static final Map<Long, Object> SHARED_OBJECTS = new HashMap<>();
    private static boolean pretendsToBeOnGpu;

    private RootbeerGpu() {}

    private static boolean isLaunched() {
        return Device.isCompiled() || Lane.isRunning();
    }

    private static int position(int which) {
        return isLaunched() ? Device.position(which) : POSITION[which];
    }

    private static long read(int offset, int bytes) {
        Device.checkIndex(offset, Lane.SCRATCH_BYTES + 1 - bytes);
        return isLaunched() ? Device.readScratch(offset, bytes) : Lane.read(SCRATCH, offset, bytes);
    }

    private static void write(int offset, int bytes, long bits) {
        Device.checkIndex(offset, Lane.SCRATCH_BYTES + 1 - bytes);
        if (isLaunched()) {
            Device.writeScratch(offset, bytes, bits);
        } else {
            Lane.write(SCRATCH, offset, bytes, bits);
        }
    }

    private static Long key(int offset) {
        return ((long) getBlockIdxx() * position(10) + getBlockIdxy()) * Lane.SCRATCH_BYTES + offset;
    }

    static void forgetSharedObjects() {
        synchronized (SHARED_OBJECTS) {
            SHARED_OBJECTS.clear();
        }
    }

    /** Whether this is a thread of a launch, wherever that runs. */
    public static boolean isOnGpu() {
        return isLaunched() || pretendsToBeOnGpu;
    }

    public static void setIsOnGpu(boolean value) {
        pretendsToBeOnGpu = value;
    }

    /** Counts with x as the slowest axis and z as the fastest. */
    public static int getThreadId() {
        int block = getBlockIdxx() * position(10) + getBlockIdxy();
        return ((block * getBlockDimx() + getThreadIdxx()) * getBlockDimy() + getThreadIdxy()) * getBlockDimz() + getThreadIdxz();
    }

    public static int getThreadIdxx() {
        return position(0);
    }

    public static void setThreadIdxx(int value) {
        POSITION[0] = value;
    }

    public static int getThreadIdxy() {
        return position(1);
    }

    public static void setThreadIdxy(int value) {
        POSITION[1] = value;
    }

    public static int getThreadIdxz() {
        return position(2);
    }

    public static void setThreadIdxz(int value) {
        POSITION[2] = value;
    }

    public static int getBlockDimx() {
        return position(3);
    }

    public static void setBlockDimx(int value) {
        POSITION[3] = value;
    }

    public static int getBlockDimy() {
        return position(4);
    }

    public static void setBlockDimy(int value) {
        POSITION[4] = value;
    }

    public static int getBlockDimz() {
        return position(5);
    }

    public static void setBlockDimz(int value) {
        POSITION[5] = value;
    }

    public static int getBlockIdxx() {
        return position(6);
    }

    public static void setBlockIdxx(int value) {
        POSITION[6] = value;
    }

    public static int getBlockIdxy() {
        return position(7);
    }

    public static void setBlockIdxy(int value) {
        POSITION[7] = value;
    }

    public static long getGridDimx() {
        return position(9);
    }

    public static void setGridDimx(long value) {
        POSITION[9] = (int) value;
    }

    public static long getGridDimy() {
        return position(10);
    }

    public static void setGridDimy(long value) {
        POSITION[10] = (int) value;
    }

    public static void syncthreads() {
        if (isLaunched()) {
            Gpu.barrier();
        }
    }

    public static void threadfence() {
        Gpu.fence();
    }

    public static void threadfenceBlock() {
        Gpu.fence();
    }

    public static void threadfenceSystem() {
        Gpu.fence();
    }

    /** The object's identity hash, since it has no address that lasts. */
    public static long getRef(Object object) {
        return System.identityHashCode(object);
    }

    public static double sin(double angle) {
        return Math.sin(angle);
    }

    public static boolean getSharedBoolean(int offset) {
        return read(offset, 1) == 1;
    }

    public static void setSharedBoolean(int offset, boolean value) {
        write(offset, 1, value ? 1 : 0);
    }

    public static byte getSharedByte(int offset) {
        return (byte) read(offset, 1);
    }

    public static void setSharedByte(int offset, byte value) {
        write(offset, 1, value);
    }

    public static char getSharedChar(int offset) {
        return (char) read(offset, 2);
    }

    public static void setSharedChar(int offset, char value) {
        write(offset, 2, value);
    }

    public static short getSharedShort(int offset) {
        return (short) read(offset, 2);
    }

    public static void setSharedShort(int offset, short value) {
        write(offset, 2, value);
    }

    public static int getSharedInteger(int offset) {
        return (int) read(offset, 4);
    }

    public static void setSharedInteger(int offset, int value) {
        write(offset, 4, value);
    }

    public static long getSharedLong(int offset) {
        return read(offset, 8);
    }

    public static void setSharedLong(int offset, long value) {
        write(offset, 8, value);
    }

    public static float getSharedFloat(int offset) {
        return Float.intBitsToFloat(getSharedInteger(offset));
    }

    public static void setSharedFloat(int offset, float value) {
        write(offset, 4, Float.floatToRawIntBits(value));
    }

    public static double getSharedDouble(int offset) {
        return Double.longBitsToDouble(getSharedLong(offset));
    }

    public static void setSharedDouble(int offset, double value) {
        write(offset, 8, Double.doubleToRawLongBits(value));
    }

    public static Object getSharedObject(int offset) {
        synchronized (SHARED_OBJECTS) {
            return SHARED_OBJECTS.get(key(offset));
        }
    }

    public static void setSharedObject(int offset, Object value) {
        synchronized (SHARED_OBJECTS) {
            SHARED_OBJECTS.put(key(offset), value);
        }
    }

    public static void atomicAddGlobal(int[] array, int index, int value) {
        Gpu.atomicAdd(array, index, value);
    }

    public static void atomicAddGlobal(long[] array, int index, long value) {
        Gpu.atomicAdd(array, index, value);
    }

    public static void atomicAddGlobal(float[] array, int index, float value) {
        Gpu.atomicAdd(array, index, value);
    }

    public static double atomicAddGlobal(double[] array, int index, double value) {
        return Gpu.atomicAdd(array, index, value);
    }

    public static int atomicSubGlobal(int[] array, int index, int value) {
        return Gpu.atomicAdd(array, index, -value);
    }

    public static int atomicExchGlobal(int[] array, int index, int value) {
        return Gpu.atomicExchange(array, index, value);
    }

    public static long atomicExchGlobal(long[] array, int index, long value) {
        return Gpu.atomicExchange(array, index, value);
    }

    public static float atomicExchGlobal(float[] array, int index, float value) {
        return Gpu.atomicExchange(array, index, value);
    }

    public static int atomicMinGlobal(int[] array, int index, int value) {
        return Gpu.atomicMin(array, index, value);
    }

    public static int atomicMaxGlobal(int[] array, int index, int value) {
        return Gpu.atomicMax(array, index, value);
    }

    public static int atomicAndGlobal(int[] array, int index, int value) {
        return Gpu.atomicAnd(array, index, value);
    }

    public static int atomicOrGlobal(int[] array, int index, int value) {
        return Gpu.atomicOr(array, index, value);
    }

    public static int atomicXorGlobal(int[] array, int index, int value) {
        return Gpu.atomicXor(array, index, value);
    }

    public static int atomicCASGlobal(int[] array, int index, int expected, int value) {
        return Gpu.atomicCompareAndExchange(array, index, expected, value);
    }
}
