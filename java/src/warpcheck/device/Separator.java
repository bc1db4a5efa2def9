package warpcheck.device;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Stands in for {@code String.split} at one character, a class of them, or a run of either. The host asks the pattern which they are. */
public final class Separator {
    /** The last entry stands for all later characters too. */
    private final boolean[] separates;
    private final boolean takesRuns;

    public Separator(Pattern pattern) {
        separates = new boolean[Math.max(127, pattern.pattern().chars().max().orElse(0)) + 2];
        Matcher matcher = pattern.matcher("");
        boolean repeats = false;
        for (int character = 0; character < separates.length; character++) {
            String text = Character.toString(character);
            separates[character] = matcher.reset(text).matches();
            repeats |= separates[character] && matcher.reset(text + text).matches();
        }
        takesRuns = repeats;
    }

    private boolean isAt(String text, int at) {
        return separates[Math.min(text.charAt(at), separates.length - 1)];
    }

    /** Where the next separator starts, or the text's length. */
    private int start(String text, int from) {
        while (from < text.length() && !isAt(text, from)) {
            from++;
        }
        return from;
    }

    private int end(String text, int start) {
        int end = start + Character.charCount(text.codePointAt(start));
        while (takesRuns && end < text.length() && isAt(text, end)) {
            end++;
        }
        return end;
    }

    static String[] split(String text, Object separator) {
        return split(text, separator, 0);
    }

    static String[] split(String text, Object compiled, int limit) {
        Separator separator = (Separator) compiled;
        int count = 1;
        int upToLastFull = 0;
        for (int from = 0; ; count++) {
            int end = count == limit ? text.length() : separator.start(text, from);
            upToLastFull = end > from ? count : upToLastFull;
            if (end == text.length()) {
                break;
            }
            from = separator.end(text, end);
        }
        if (count == 1) {
            return new String[] {text};
        }
        String[] parts = new String[limit == 0 ? upToLastFull : count];
        for (int part = 0, from = 0; part < parts.length; part++) {
            int end = part == count - 1 ? text.length() : separator.start(text, from);
            parts[part] = text.substring(from, end);
            from = end == text.length() ? end : separator.end(text, end);
        }
        return parts;
    }
}
