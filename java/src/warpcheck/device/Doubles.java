package warpcheck.device;

/**
 * The words of a double. {@code StrictMath} is specified to give the results of fdlibm 5.3, so its
 * substitutes use that library's coefficients, thresholds and order of operations.
 */
final class Doubles {
    /** The high words of 1 and of infinity. */
    static final int ONE = 0x3ff00000;
    static final int INFINITE = 0x7ff00000;

    private Doubles() {}

    /** The high word of the absolute value, by which ranges are told apart. */
    static int magnitude(double x) {
        return (int) (Double.doubleToRawLongBits(x) >> 32) & Integer.MAX_VALUE;
    }

    static double withHighWord(double x, int word) {
        return Double.longBitsToDouble((long) word << 32 | Double.doubleToRawLongBits(x) & 0xffffffffL);
    }

    /** The value without its low word, so that products of two such are exact. */
    static double head(double x) {
        return Double.longBitsToDouble(Double.doubleToRawLongBits(x) & ~0xffffffffL);
    }

    /** Two to the power of an exponent in the normal range. */
    static double power(int exponent) {
        return withHighWord(0, exponent + 1023 << 20);
    }
}
