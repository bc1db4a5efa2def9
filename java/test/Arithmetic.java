/** Every operator and conversion at the edges of its type, and the substitutes for {@code Math}. */
public final class Arithmetic {
    static final long[] LONGS = {
        0, 1, -1, 2, 7, -13, 31, 32, 63, 64, 255, 65535, Integer.MAX_VALUE, Integer.MIN_VALUE, 1L << 32, (1L << 53) + 1,
        0x7fffff4000000001L, Long.MAX_VALUE, Long.MIN_VALUE
    };
    static final double[] DOUBLES = {
        0.0, -0.0, 1, -1, 0.5, -2.5, 3.5, 0.1, 1e-40, -1e-310, Double.MIN_VALUE, Float.MIN_VALUE, 0x1p31, -0x1p31 - 1, 0x1p63, 1e19,
        3e38, Double.MAX_VALUE, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY, Double.NaN, 0.49999999999999994, 710.2, Math.PI / 2
    };

    private Arithmetic() {}

    public static void integers() throws Exception {
        Check.agree(LONGS.length * LONGS.length, index -> {
            long p = LONGS[index / LONGS.length];
            long q = LONGS[index % LONGS.length];
            int a = (int) p;
            int b = (int) q;
            byte narrow = (byte) a;
            narrow >>>= 1;
            return new long[] {
                a + b, a - b, a * b, b == 0 ? 0 : a / b, b == 0 ? 0 : a % b, a << b, a >> b, a >>> b, a & b, a | b, a ^ b, -a, ~a,
                p + q, p - q, p * q, q == 0 ? 0 : p / q, q == 0 ? 0 : p % q, p << b, p >> b, p >>> b, -p, Long.compare(p, q),
                (byte) a, (short) a, (char) a, narrow, a + 1 > a ? 1 : 0, Float.floatToIntBits(a), Float.floatToIntBits(p),
                Double.doubleToLongBits(p), Math.abs(a), Math.abs(p), Math.min(a, b), Math.max(p, q), Math.multiplyHigh(p, q),
                Integer.bitCount(a), Long.bitCount(p), Integer.numberOfLeadingZeros(a), Long.numberOfLeadingZeros(p),
                Long.numberOfTrailingZeros(p), Integer.reverse(a), Long.rotateLeft(p, b), q == 0 ? 0 : Math.floorMod(p, q),
                q == 0 ? 0 : Long.divideUnsigned(p, q), b == 0 ? 0 : Integer.remainderUnsigned(a, b)
            };
        });
    }

    public static void floatingPoint() throws Exception {
        Check.agree(DOUBLES.length * DOUBLES.length, index -> {
            double x = DOUBLES[index / DOUBLES.length];
            double y = DOUBLES[index % DOUBLES.length];
            float f = (float) x;
            float g = (float) y;
            boolean[] tests = {x < y, x <= y, x > y, x >= y, x == y, x != y, !(f < g), !(f <= g), !(f > g), !(f >= g), f == g, f != g};
            return new Object[] {
                tests,
                new long[] {(int) x, (long) x, (int) f, (long) f, (byte) x, (char) f, Math.round(x), Math.round(f), Double.compare(x, y)},
                new float[] {f + g, f - g, f * g, f / g, f % g, -f, f * g + f, (float) Math.sqrt(f), Math.min(f, g), Math.max(f, g),
                    Math.abs(f), Math.fma(f, g, 0.1f), Math.signum(f), Math.ulp(f)},
                new double[] {x + y, x - y, x * y, x / y, x % y, -x, x * y + x, Math.sqrt(x), Math.min(x, y), Math.max(x, y), Math.abs(x),
                    Math.fma(x, y, 0.1), Math.floor(x), Math.ceil(x), Math.rint(x), Math.nextUp(x), Math.scalb(x, index - 300)}
            };
        });
    }

    private static double[] functions(double x, double y) {
        return new double[] {
            StrictMath.sin(x), StrictMath.cos(x), StrictMath.tan(x), StrictMath.asin(x), StrictMath.acos(x), StrictMath.atan(x),
            StrictMath.atan2(x, y), StrictMath.log(x), StrictMath.log10(x), StrictMath.log1p(x), StrictMath.expm1(x), StrictMath.sinh(x),
            StrictMath.cosh(x), StrictMath.tanh(x), StrictMath.IEEEremainder(x, y), StrictMath.exp(x), StrictMath.pow(x, y),
            StrictMath.cbrt(x), StrictMath.hypot(x, y)
        };
    }

    /** Any bits; values near 1 in size; near powers of two; and near multiples of a quarter turn. */
    private static double sample(long seed) {
        long bits = Check.mix(seed);
        double unit = (bits >> 11) * 0x1p-52;
        return switch ((int) bits & 7) {
            case 0 -> Double.longBitsToDouble(bits);
            case 1 -> Math.scalb(1 + Math.scalb(unit, -((int) bits >> 3 & 31) - 12), ((int) bits >> 8 & 7) - 3) - ((int) bits >> 11 & 1);
            case 2 -> (bits >> 32 + ((int) bits >> 3 & 31)) * (Math.PI / 2) + Math.scalb(unit, -((int) bits >> 8 & 63));
            case 3 -> Math.scalb(unit, ((int) bits >> 3 & 127) - 64);
            case 4 -> unit * 720;
            default -> Math.scalb(unit, (int) bits >> 3 & 3);
        };
    }

    public static void strictMath() throws Exception {
        int edges = DOUBLES.length;
        Check.agree(Integer.getInteger("samples", 60_000), index -> index < edges * edges
                ? functions(DOUBLES[index / edges], DOUBLES[index % edges])
                : functions(index == 999 ? 0x1.6ac5b262ca1ffp849 : sample(index), sample(~index)));
    }

    public static void randomNumbers() {
        double[] shared = new double[4000];
        int[] local = new int[shared.length];
        warpcheck.Gpu.forEach(shared.length, index -> {
            shared[index] = Math.random();
            local[index] = java.util.concurrent.ThreadLocalRandom.current().nextInt(100);
        });
        java.util.DoubleSummaryStatistics numbers = java.util.Arrays.stream(shared).distinct().summaryStatistics();
        Check.that(numbers.getCount() == shared.length && numbers.getMin() >= 0 && numbers.getMax() < 1, numbers);
        Check.that(Math.abs(numbers.getAverage() - 0.5) < 0.05, numbers);
        Check.equal(100L, java.util.Arrays.stream(local).distinct().count());
    }
}
