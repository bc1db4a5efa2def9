package warpcheck.device;

import java.util.Locale;

/** Stands in for {@code String.format}. What it does not cover ends the launch rather than guess. */
final class Formats {
    private static final Locale ENGLISH_DEFAULT = englishDefault();

    private final StringBuilder out = new StringBuilder();
    private final String format;
    private int at;
    private int flagsStart;
    private int flagsEnd;
    private int width;
    private int precision;

    private Formats(String format) {
        this.format = format;
    }

    private static Locale englishDefault() {
        Locale locale = Locale.getDefault(Locale.Category.FORMAT);
        return String.format(locale, "%,.1f %S", -1234567.5, "i").equals("-1,234,567.5 I") ? locale : Locale.ROOT;
    }

    static String formatted(String format, Object[] arguments) {
        return format(format, arguments);
    }

    static String format(String format, Object[] arguments) {
        return format(Locale.getDefault(Locale.Category.FORMAT), format, arguments);
    }

    static String format(Locale locale, String format, Object[] arguments) {
        boolean english = locale == ENGLISH_DEFAULT || locale == Locale.ROOT || locale == Locale.US || locale == Locale.ENGLISH;
        if (!english) {
            Device.unsupported("String.format works only in locales that write numbers as English does");
        }
        return new Formats(format).expand(arguments);
    }

    private static void require(boolean covered) {
        if (!covered) {
            Device.unsupported("String.format takes only %s %d %x %X %o %c %b %f %e %n and %%, with the flags - 0 + , and space");
        }
    }

    private String expand(Object[] arguments) {
        for (int next = 0; at < format.length(); ) {
            char conversion = format.charAt(at++);
            if (conversion != '%') {
                out.append(conversion);
                continue;
            }
            int start = at;
            int position = number();
            if (position < 1 || !skip('$')) {
                at = start;
                position = 0;
            }
            for (flagsStart = at; skip('-') || skip('0') || skip('+') || skip(' ') || skip(','); ) {
                require(format.indexOf(format.charAt(at - 1), flagsStart) == at - 1);
            }
            flagsEnd = at;
            width = number();
            precision = skip('.') ? number() : -1;
            require(at < format.length() && format.charAt(at - 1) != '.');
            conversion = format.charAt(at++);
            if (conversion == '%' || conversion == 'n') {
                require(at == start + 1);
                out.append(conversion == '%' ? "%" : System.lineSeparator());
                continue;
            }
            int index = position > 0 ? position - 1 : next++;
            require(arguments != null && index < arguments.length);
            require(width >= 0 ? !(has('-') && has('0')) : !has('-') && !has('0'));
            convert(conversion, arguments[index]);
        }
        return out.toString();
    }

    private boolean skip(char wanted) {
        boolean found = at < format.length() && format.charAt(at) == wanted;
        at += found ? 1 : 0;
        return found;
    }

    private int number() {
        int value = -1;
        for (; at < format.length() && format.charAt(at) >= '0' && format.charAt(at) <= '9'; at++) {
            require(value < 100_000_000);
            value = Math.max(value, 0) * 10 + format.charAt(at) - '0';
        }
        return value;
    }

    private boolean has(char flag) {
        int found = format.indexOf(flag, flagsStart);
        return found >= 0 && found < flagsEnd;
    }

    private void convert(char conversion, Object value) {
        boolean signed = has('+') || has(' ') || has(',');
        boolean integral = value instanceof Integer || value instanceof Long || value instanceof Short || value instanceof Byte;
        require(!(has('+') && has(' ')));
        if (conversion == 's' || conversion == 'b' || conversion == 'c') {
            require(!signed && !has('0') && !(value instanceof java.util.Formattable));
            require(conversion != 'c' || value instanceof Character && precision < 0);
            String text = conversion != 'b' || value instanceof Boolean ? String.valueOf(value) : String.valueOf(value != null);
            pad("", precision >= 0 && precision < text.length() ? text.substring(0, precision) : text, false);
        } else if (integral && precision < 0) {
            long number = ((Number) value).longValue();
            if (conversion == 'd') {
                pad(sign(number < 0), grouped(Long.toString(number).substring(number < 0 ? 1 : 0)), true);
                return;
            }
            require(!signed && (conversion == 'x' || conversion == 'X' || conversion == 'o'));
            number &= value instanceof Long ? -1 : value instanceof Integer ? 0xffffffffL : value instanceof Short ? 0xffff : 0xff;
            pad("", unsigned(number, conversion == 'o' ? 3 : 4, conversion == 'X' ? 'A' : 'a'), true);
        } else if (value instanceof Double || value instanceof Float) {
            require(conversion == 'f' || conversion == 'e' && !has(','));
            double number = ((Number) value).doubleValue();
            String sign = Double.isNaN(number) ? "" : sign(Double.compare(number, 0.0) < 0);
            String text = Double.toString(Math.abs(number));
            pad(sign, Double.isFinite(number) ? decimal(text, conversion == 'e') : text, Double.isFinite(number));
        } else {
            require(false);
        }
    }

    private String sign(boolean negative) {
        return negative ? "-" : has('+') ? "+" : has(' ') ? " " : "";
    }

    private static String unsigned(long number, int bits, char ten) {
        int digit = (int) number & (1 << bits) - 1;
        String last = String.valueOf((char) (digit < 10 ? '0' + digit : ten + digit - 10));
        return number >>> bits == 0 ? last : unsigned(number >>> bits, bits, ten).concat(last);
    }

    private String grouped(String digits) {
        StringBuilder text = new StringBuilder();
        for (int index = 0; index < digits.length(); index++) {
            text.append(index > 0 && (digits.length() - index) % 3 == 0 && has(',') ? "," : "").append(digits.charAt(index));
        }
        return text.toString();
    }

    /** Rounds the digits that {@code Double.toString} gives, half up, as the JDK does. */
    private String decimal(String shortest, boolean scientific) {
        int places = precision < 0 ? 6 : precision;
        int mark = shortest.indexOf('E');
        int end = mark < 0 ? shortest.length() : mark;
        int dot = shortest.indexOf('.');
        // The leading zero takes a carry. The number is 0.digits times ten to the power of point.
        char[] digits = "0".concat(shortest.substring(0, dot)).concat(shortest.substring(dot + 1, end)).toCharArray();
        int point = dot + 1;
        for (int index = end + 1, exponent = 0; mark >= 0 && index < shortest.length(); index++) {
            exponent = Math.max(0, exponent * 10 + shortest.charAt(index) - '0');
            point = dot + 1 + (shortest.charAt(end + 1) == '-' ? -exponent : exponent);
        }
        int kept = scientific ? firstFigure(digits) + 1 + places : point + places;
        boolean carry = kept >= 0 && kept < digits.length && digits[kept] >= '5';
        for (int index = digits.length - 1; index >= 0; index--) {
            if (index >= kept || carry && digits[index] == '9') {
                digits[index] = '0';
            } else if (carry) {
                digits[index]++;
                carry = false;
            }
        }
        int first = firstFigure(digits);
        int exponent = first == digits.length ? 0 : point - first - 1;
        int units = scientific ? first : point - 1;
        String whole = figures(digits, first == digits.length ? units : Math.min(first, units), units + 1);
        String text = grouped(whole).concat(places > 0 ? "." : "").concat(figures(digits, units + 1, units + 1 + places));
        return scientific ? text + (exponent < 0 ? "e-" : "e+") + (Math.abs(exponent) < 10 ? "0" : "") + Math.abs(exponent) : text;
    }

    private static int firstFigure(char[] digits) {
        int index = 0;
        while (index < digits.length && digits[index] == '0') {
            index++;
        }
        return index;
    }

    private static String figures(char[] digits, int from, int to) {
        StringBuilder text = new StringBuilder();
        for (int index = from; index < to; index++) {
            text.append(index >= 0 && index < digits.length ? digits[index] : '0');
        }
        return text.toString();
    }

    private void pad(String sign, String text, boolean isNumber) {
        String fill = (isNumber && has('0') ? "0" : " ").repeat(Math.max(0, width - sign.length() - text.length()));
        if (has('-')) {
            out.append(sign).append(text).append(fill);
        } else if (isNumber && has('0')) {
            out.append(sign).append(fill).append(text);
        } else {
            out.append(fill).append(sign).append(text);
        }
    }
}
