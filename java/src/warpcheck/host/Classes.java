package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.io.IOException;
import java.io.InputStream;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;
import jdk.internal.access.SharedSecrets;

/** The classes that one kernel can see. The compiler calls this, with names in internal form. */
final class Classes {
    private static final List<Class<?>> PRIMITIVES =
            List.of(boolean.class, byte.class, char.class, short.class, int.class, long.class, float.class, double.class, void.class);
    private static final Map<String, Module> JDK_PACKAGES = jdkPackages();

    private final Map<String, Pattern> patterns = new HashMap<>();
    private final ClassLoader loader;
    private final boolean runsProgram;

    /** Unless {@code runsProgram}, the program's static initializers do not run and its statics are unknown. */
    Classes(ClassLoader loader, boolean runsProgram) {
        this.loader = loader;
        this.runsProgram = runsProgram;
    }

    private static Map<String, Module> jdkPackages() {
        Map<String, Module> packages = new HashMap<>();
        for (Module module : ModuleLayer.boot().modules()) {
            ClassLoader loader = module.getClassLoader();
            if (loader == null || loader == ClassLoader.getPlatformClassLoader()) {
                for (String name : module.getPackages()) {
                    packages.put(name, module);
                }
            }
        }
        return packages;
    }

    static String nameOf(Class<?> type) {
        return type.getName().replace('.', '/');
    }

    Class<?> find(String name) {
        for (Class<?> primitive : PRIMITIVES) {
            if (primitive.getName().equals(name)) {
                return primitive;
            }
        }
        try {
            return Class.forName(name.replace('/', '.'), false, loader);
        } catch (ClassNotFoundException cause) {
            throw new NoClassDefFoundError(name);
        }
    }

    ClassLoader loader() {
        return loader;
    }

    boolean isKnown(String name) {
        return runsProgram || jdkModule(name) != null || name.startsWith("warpcheck/device/");
    }

    Module jdkModule(String name) {
        return JDK_PACKAGES.get(name.substring(0, Math.max(0, name.lastIndexOf('/'))).replace('/', '.'));
    }

    byte[] classFile(String name) {
        Module module = jdkModule(name);
        String path = name.concat(".class");
        try (InputStream in = module == null ? loader.getResourceAsStream(path) : module.getResourceAsStream(path)) {
            return in == null ? null : in.readAllBytes();
        } catch (IOException unreadable) {
            return null;
        }
    }

    /** Returns null, or how the initializer failed. */
    String initialize(String name) {
        try {
            if (isKnown(name)) {
                Class.forName(name.replace('/', '.'), true, loader);
            }
            // The JDK fills these fields at their first use, in ways that a kernel cannot.
            switch (name) {
                case "java/util/Locale" -> Locale.getDefault(Locale.Category.FORMAT);
                case "jdk/internal/access/SharedSecrets" -> SharedSecrets.getJavaUtilCollectionAccess();
                default -> { }
            }
            return null;
        } catch (ClassNotFoundException | LinkageError failure) {
            Throwable cause = failure.getCause() == null ? failure : failure.getCause();
            return "the static initializer of " + name.replace('/', '.') + " failed with " + cause;
        }
    }

    /** Null if the expression is malformed, which the kernel then finds out for itself. */
    Pattern pattern(String text) {
        try {
            return patterns.computeIfAbsent(text, Pattern::compile);
        } catch (PatternSyntaxException malformed) {
            return null;
        }
    }

    /** The bits of a static final number, or null if it is not that or may still be set. */
    Long constant(String owner, String name) {
        Class<?> type = find(owner);
        Field field = Internals.field(type, name);
        if (field == null || !Modifier.isFinal(field.getModifiers()) || !isKnown(owner) || UNSAFE.shouldBeInitialized(type)) {
            return null;
        }
        return Kind.read(PRIMITIVES.indexOf(field.getType()), type, UNSAFE.staticFieldOffset(field));
    }
}
