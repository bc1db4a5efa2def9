package warpcheck.host;

import java.lang.invoke.MethodHandles;
import java.lang.reflect.Field;
import jdk.internal.misc.Unsafe;
import warpcheck.GpuException;

/** What the JVM does not offer through its public API. The native library must be loaded first. */
public final class Internals {
    static final Unsafe UNSAFE = Unsafe.getUnsafe();

    private Internals() {}

    /** Where an array's elements begin. The method's result type differs between JDKs. */
    public static long arrayBase(Class<?> type) {
        try {
            return ((Number) Unsafe.class.getMethod("arrayBaseOffset", Class.class).invoke(UNSAFE, type)).longValue();
        } catch (ReflectiveOperationException cause) {
            throw unexpected(cause);
        }
    }

    public static boolean hasCompactStrings() {
        return UNSAFE.getBoolean(String.class, UNSAFE.objectFieldOffset(String.class, "COMPACT_STRINGS"));
    }

    /** A lookup with the access that a class's own code has. */
    static MethodHandles.Lookup lookupIn(Class<?> type) {
        try {
            return MethodHandles.privateLookupIn(type, trusted());
        } catch (IllegalAccessException cause) {
            throw unexpected(cause);
        }
    }

    static MethodHandles.Lookup trusted() {
        Class<?> holder = MethodHandles.lookup().getClass();
        return (MethodHandles.Lookup) UNSAFE.getReference(holder, UNSAFE.objectFieldOffset(holder, "IMPL_LOOKUP"));
    }

    /** A field, even one that reflection hides. */
    static Field field(Class<?> owner, String name) {
        try {
            return owner.getDeclaredField(name);
        } catch (NoSuchFieldException | LinkageError hidden) {
            return null;
        }
    }

    /** Gives an object that nothing has seen yet the identity hash that it had on the device. */
    static void setIdentityHash(Object object, int hash) {
        UNSAFE.putLong(object, 0L, UNSAFE.getLong(object, 0L) | (long) hash << HashBits.SHIFT);
        if (System.identityHashCode(object) != hash) {
            throw new GpuException("this JVM cannot keep the identity hash of an object that a kernel made");
        }
    }

    static GpuException unexpected(Throwable cause) {
        GpuException exception = new GpuException("this JVM lacks something that Warpcheck relies on: " + cause);
        exception.initCause(cause);
        return exception;
    }

    /** Where HotSpot keeps the hash in an object's first word, found by watching it appear. */
    private static final class HashBits {
        static final int SHIFT = find();

        private static int find() {
            Object probe = new Object();
            long hash = System.identityHashCode(probe);
            for (int shift = 0; shift <= 33; shift++) {
                if ((UNSAFE.getLong(probe, 0L) >>> shift & Integer.MAX_VALUE) == hash) {
                    return shift;
                }
            }
            throw new GpuException("this JVM cannot keep the identity hash of an object that a kernel made");
        }
    }
}
