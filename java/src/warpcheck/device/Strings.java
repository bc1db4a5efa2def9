package warpcheck.device;

/** Stands in for {@code String.split} on one character. */
final class Strings {
    private Strings() {}

    static String[] split(String text, String pattern) {
        return split(text, pattern, 0);
    }

    static String[] split(String text, String pattern, int limit) {
        char separator = pattern.charAt(pattern.length() - 1);
        int count = 1;
        for (int at = 0; at < text.length() && count != limit; at++) {
            count += text.charAt(at) == separator ? 1 : 0;
        }
        if (count == 1) {
            return new String[] {text};
        }
        String[] parts = new String[count];
        for (int part = 0, start = 0; part < count; part++) {
            int end = part == count - 1 ? text.length() : text.indexOf(separator, start);
            parts[part] = text.substring(start, end);
            start = end + 1;
        }
        while (limit == 0 && count > 0 && parts[count - 1].isEmpty()) {
            count--;
        }
        String[] kept = new String[count];
        System.arraycopy(parts, 0, kept, 0, count);
        return kept;
    }
}
