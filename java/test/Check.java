import java.io.Serializable;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Comparator;
import java.util.Objects;
import warpcheck.Gpu;

/** Runs suites, named as {@code Class} or {@code Class.method}. A suite's tests are its public static methods. */
public final class Check {
    private Check() {}

    public interface Case extends Serializable {
        Object run(int index) throws Exception;
    }

    public static void main(String[] names) throws ReflectiveOperationException {
        int failures = 0;
        for (String name : names) {
            String[] parts = name.split("\\.");
            Method[] tests = Class.forName(parts[0]).getDeclaredMethods();
            Arrays.sort(tests, Comparator.comparing(Method::getName));
            for (Method test : tests) {
                boolean isTest = Modifier.isPublic(test.getModifiers()) && Modifier.isStatic(test.getModifiers());
                if (isTest && (parts.length == 1 || parts[1].equals(test.getName()))) {
                    failures += passes(test) ? 0 : 1;
                }
            }
        }
        System.exit(failures == 0 ? 0 : 1);
    }

    private static boolean passes(Method test) throws IllegalAccessException {
        String name = test.getDeclaringClass().getName() + "." + test.getName();
        long start = System.nanoTime();
        try {
            test.invoke(null);
            System.out.println("ok " + name + " " + (System.nanoTime() - start) / 1_000_000 + " ms");
            return true;
        } catch (InvocationTargetException failure) {
            System.out.println("FAILED " + name);
            failure.getCause().printStackTrace(System.out);
            return false;
        }
    }

    /** Whether this is a real GPU, on which tests can afford their full size. */
    static boolean onCard() {
        return System.getProperty("warpcheck.device", "").equals("gpu");
    }

    /** Runs a case for each index on the device and on the JVM, and compares the results bit for bit. */
    public static void agree(int count, Case work) throws Exception {
        Object[] results = new Object[count];
        Gpu.forEach(count, index -> {
            try {
                results[index] = work.run(index);
            } catch (Exception checked) {
                throw new AssertionError(checked);
            }
        });
        for (int index = 0; index < count; index++) {
            equal(work.run(index), results[index], "index " + index);
        }
    }

    static void equal(Object expected, Object actual) {
        equal(expected, actual, "value");
    }

    private static void equal(Object expected, Object actual, String where) {
        if (expected instanceof Object[] wanted && actual instanceof Object[] found && wanted.length == found.length) {
            equal(wanted.getClass(), found.getClass(), where);
            for (int index = 0; index < wanted.length; index++) {
                equal(wanted[index], found[index], where + "[" + index + "]");
            }
        } else if (!Objects.deepEquals(expected, actual)) {
            throw new AssertionError(where + ": expected " + show(expected) + " but found " + show(actual));
        }
    }

    private static String show(Object value) {
        String text = Arrays.deepToString(new Object[] {value});
        return text.substring(1, Math.min(2000, text.length() - 1));
    }

    static void that(boolean condition, Object what) {
        if (!condition) {
            throw new AssertionError(what);
        }
    }

    static <T extends Throwable> T fails(Class<T> type, Runnable work) {
        try {
            work.run();
        } catch (Throwable thrown) {
            if (thrown.getClass() == type) {
                return type.cast(thrown);
            }
            throw new AssertionError("expected " + type.getName(), thrown);
        }
        throw new AssertionError("expected " + type.getName() + ", but nothing was thrown");
    }

    /** Well-mixed bits, the same on the device and on the JVM. */
    public static long mix(long seed) {
        long bits = (seed + 1) * 0x9e3779b97f4a7c15L;
        bits = (bits ^ bits >>> 30) * 0xbf58476d1ce4e5b9L;
        return bits ^ bits >>> 27;
    }
}
