package warpcheck.device;

import java.io.PrintStream;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.ArrayDeque;
import java.util.Locale;

/** Stands in for {@code PrintStream}. What a kernel prints goes on a list, which the host prints when the launch ends. */
public final class Console {
    private static final VarHandle LAST;
    /** Never set in the JVM: the host takes the list from the device's copy. */
    private static volatile Printed last;

    static {
        try {
            LAST = MethodHandles.lookup().findStaticVarHandle(Console.class, "last", Printed.class);
        } catch (ReflectiveOperationException impossible) {
            throw new AssertionError(impossible);
        }
    }

    private static final class Printed {
        PrintStream stream;
        /** A string, or a box that the host turns into text. */
        Object value;
        boolean endsLine;
        Printed earlier;
    }

    private Console() {}

    /** On the host, prints a list that has come from the device. */
    public static void replay(Object list) {
        ArrayDeque<Printed> all = new ArrayDeque<>();
        for (Printed printed = (Printed) list; printed != null; printed = printed.earlier) {
            all.push(printed);
        }
        for (Printed printed : all) {
            if (printed.endsLine) {
                printed.stream.println(printed.value);
            } else {
                printed.stream.print(printed.value);
            }
        }
    }

    private static void record(PrintStream stream, Object value, boolean endsLine) {
        Printed printed = new Printed();
        printed.stream = stream;
        printed.value = value;
        printed.endsLine = endsLine;
        printed.earlier = (Printed) LAST.getAndSet(printed);
    }

    // The compiler takes the first overload that fits, so those of Object come last.
    static void print(PrintStream stream, boolean value) {
        record(stream, value, false);
    }

    static void print(PrintStream stream, char value) {
        record(stream, value, false);
    }

    static void print(PrintStream stream, int value) {
        record(stream, value, false);
    }

    static void print(PrintStream stream, long value) {
        record(stream, value, false);
    }

    static void print(PrintStream stream, float value) {
        record(stream, value, false);
    }

    static void print(PrintStream stream, double value) {
        record(stream, value, false);
    }

    static void print(PrintStream stream, String value) {
        record(stream, value, false);
    }

    static void print(PrintStream stream, char[] value) {
        record(stream, String.valueOf(value), false);
    }

    static void print(PrintStream stream, Object value) {
        record(stream, String.valueOf(value), false);
    }

    static void println(PrintStream stream, boolean value) {
        record(stream, value, true);
    }

    static void println(PrintStream stream, char value) {
        record(stream, value, true);
    }

    static void println(PrintStream stream, int value) {
        record(stream, value, true);
    }

    static void println(PrintStream stream, long value) {
        record(stream, value, true);
    }

    static void println(PrintStream stream, float value) {
        record(stream, value, true);
    }

    static void println(PrintStream stream, double value) {
        record(stream, value, true);
    }

    static void println(PrintStream stream, String value) {
        record(stream, value, true);
    }

    static void println(PrintStream stream, char[] value) {
        record(stream, String.valueOf(value), true);
    }

    static void println(PrintStream stream, Object value) {
        record(stream, String.valueOf(value), true);
    }

    static void println(PrintStream stream) {
        record(stream, "", true);
    }

    static PrintStream format(PrintStream stream, String format, Object[] arguments) {
        record(stream, Formats.format(format, arguments), false);
        return stream;
    }

    static PrintStream format(PrintStream stream, Locale locale, String format, Object[] arguments) {
        record(stream, Formats.format(locale, format, arguments), false);
        return stream;
    }

    static PrintStream printf(PrintStream stream, String format, Object[] arguments) {
        return format(stream, format, arguments);
    }

    static PrintStream printf(PrintStream stream, Locale locale, String format, Object[] arguments) {
        return format(stream, locale, format, arguments);
    }

    static void flush(PrintStream stream) {}
}
