package warpcheck.device;

import java.nio.charset.StandardCharsets;
import warpcheck.host.Internals;

/**
 * The messages of failed checks. Nearly every kernel that catches or uses a list can reach these, and
 * with {@code StringBuilder} they would be most of its code.
 */
final class Messages {
    /** In a pattern, a digit stands for the number with that index. */
    static final byte[] RANGE = pattern("Range [0, 1) out of bounds for length 2");
    static final byte[] SIZED_RANGE = pattern("Range [0, 0 + 1) out of bounds for length 2");
    private static final byte[] INDEX = pattern("Index 0 out of bounds for length 1");
    private static final byte[] NUMBER = pattern("0");
    private static final boolean COMPACT = Internals.hasCompactStrings();

    private Messages() {}

    private static byte[] pattern(String text) {
        return text.getBytes(StandardCharsets.ISO_8859_1);
    }

    static String outOfBounds(long index, long length) {
        return fill(INDEX, new long[] {index, length});
    }

    static String number(long value) {
        return fill(NUMBER, new long[] {value});
    }

    static String fill(byte[] pattern, long[] numbers) {
        byte[] text = new byte[pattern.length + 80];
        int start = text.length;
        for (int at = pattern.length - 1; at >= 0; at--) {
            if (pattern[at] < '0' || pattern[at] > '9') {
                text[--start] = pattern[at];
                continue;
            }
            long number = numbers[pattern[at] - '0'];
            long rest = number;
            do {
                text[--start] = (byte) ('0' + Math.abs(rest % 10));
                rest /= 10;
            } while (rest != 0);
            if (number < 0) {
                text[--start] = '-';
            }
        }
        byte[] exact = new byte[text.length - start];
        System.arraycopy(text, start, exact, 0, exact.length);
        return COMPACT ? Device.latin1(exact, (byte) 0) : new String(exact, StandardCharsets.ISO_8859_1);
    }
}
