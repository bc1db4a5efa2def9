package warpcheck.host;

import java.io.IOException;
import java.io.InputStream;
import java.lang.invoke.MethodType;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import warpcheck.GpuException;

/** The native library, which travels in the jar. The crate {@code jvm-native} has these methods. */
final class Native {
    private static boolean loaded;

    private Native() {}

    /** Loads the library. Returns null, or why there is none for this machine. */
    @SuppressWarnings("restricted")
    static synchronized String load() {
        if (loaded) {
            return null;
        }
        String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
        try (InputStream library = Native.class.getResourceAsStream(platform + ".so")) {
            if (library == null) {
                return "this jar has no native library for " + platform;
            }
            Path folder = Files.createTempDirectory("warpcheck");
            Path file = folder.resolve("libwarpcheck_jvm.so");
            try {
                Files.copy(library, file, StandardCopyOption.REPLACE_EXISTING);
                System.load(file.toString());
            } finally {
                Files.deleteIfExists(file);
                Files.delete(folder);
            }
        } catch (IOException | UnsatisfiedLinkError cause) {
            throw new GpuException("cannot load Warpcheck's native library from the folder that java.io.tmpdir names: " + cause);
        }
        openInternals();
        try {
            Runtime.getRuntime().addShutdownHook(new Thread(Native::prepareExit, "warpcheck exit"));
        } catch (IllegalStateException alreadyExiting) {
            // The JVM waits for the shutdown hook that is launching this kernel.
        }
        loaded = true;
        return null;
    }

    /** Moving objects whole takes the JDK's own access to fields, records' and lambdas' among them. */
    static void openInternals() {
        for (String name : List.of("jdk.internal.misc", "jdk.internal.access", "jdk.internal.reflect")) {
            exportInternals(Object.class.getModule(), name, Native.class.getModule());
        }
    }

    /** The descriptor of a native method, for a host that registers these instead of loading them. */
    static String descriptor(String name) {
        for (Method method : Native.class.getDeclaredMethods()) {
            if (Modifier.isNative(method.getModifiers()) && method.getName().equals(name)) {
                return MethodType.methodType(method.getReturnType(), method.getParameterTypes()).toMethodDescriptorString();
            }
        }
        throw new NoSuchMethodError(name);
    }

    private static native void exportInternals(Module module, String name, Module to);

    private static native void prepareExit();

    static native long newProgram(Classes classes, boolean keeps);

    static native void enter(long program, boolean indexed);

    static native int observe(long program, boolean inArray, int number, String type, boolean isMirror);

    static native String identify(long program, String owner, String descriptor, String interfaces, String mentions);

    static native String lambdas(long program, String owner, String implemented);

    static native byte[] plan(long program);

    static native long compile(long program, int[] variant);

    /** Throws the refusal of an object that a holder has, with the calls that lead to where it is read. */
    static native void refuse(long program, boolean inArray, int number, String reason);

    /** With no variant, writes the race views of a kernel's class for its launches in the host's classes, unless {@code unknown} names data whose class is not known. */
    static native String inspect(long program, String name, boolean indexed, boolean rootbeer, int[] variant, String unknown, String kernel, String host);

    static native byte[] describeCode(long code);

    static native String cuda(long code);

    static native byte[] explain(long program, long code, int[] sites, boolean whole);

    static native void freeCode(long code);

    static native String whyNoCard();

    static native int cardCount();

    static native long openCard(int ordinal);

    static native long openEmulator(int alsoFor);

    static native String name(long session);

    static native int attribute(long session, int number);

    static native int capability(long session);

    static native long memory(long session, boolean total);

    static native long allocate(long session, long bytes, boolean pinned);

    static native void free(long session, long address);

    static native void setStackBytes(long session, int bytes);

    static native int load(long session, long code);

    static native void unload(long session, int kernel);

    static native int residentBlocks(long session, int kernel, int threads);

    static native boolean transfer(long session, Object[] arrays, long[] places, int mode);

    /** Copies between areas, of which at most one is pinned. */
    static native void copy(long session, long from, long to, long bytes);

    static native long run(long session, int kernel, long code, long[] request, long[] arguments);
}
