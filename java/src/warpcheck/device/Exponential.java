package warpcheck.device;

import static warpcheck.device.Doubles.INFINITE;
import static warpcheck.device.Doubles.ONE;
import static warpcheck.device.Doubles.magnitude;
import static warpcheck.device.Doubles.power;
import static warpcheck.device.Doubles.withHighWord;

/** Stands in for {@code StrictMath}'s logarithms, hyperbolic functions and remainder. */
final class Exponential {
    private static final double LN2 = 0x1.62e42feep-1;
    private static final double LN2_TAIL = 0x1.a39ef35793c76p-33;
    private static final int FRACTION = 0xfffff;

    // The series for log((1 + s) / (1 - s)).
    private static final double L1 = 0x1.5555555555593p-1;
    private static final double L2 = 0x1.999999997fa04p-2;
    private static final double L3 = 0x1.2492494229359p-2;
    private static final double L4 = 0x1.c71c51d8e78afp-3;
    private static final double L5 = 0x1.7466496cb03dep-3;
    private static final double L6 = 0x1.39a09d078c69fp-3;
    private static final double L7 = 0x1.2f112df3e5244p-3;

    private Exponential() {}

    /** The logarithm of what is not a positive finite number. */
    private static double edgeLogarithm(double x) {
        return x == 0 ? Double.NEGATIVE_INFINITY : x < 0 ? Double.NaN : x;
    }

    private static double normalized(double x) {
        return x < Double.MIN_NORMAL ? x * 0x1p54 : x;
    }

    private static int exponent(double x) {
        return (magnitude(normalized(x)) >> 20) - (x < Double.MIN_NORMAL ? 1077 : 1023);
    }

    static double log(double x) {
        if (!(x > 0 && x <= Double.MAX_VALUE)) {
            return edgeLogarithm(x);
        }
        int fraction = magnitude(normalized(x)) & FRACTION;
        int halved = fraction >= 0x6a09c ? 1 : 0;
        double k = exponent(x) + halved;
        double f = withHighWord(normalized(x), fraction | ONE - (halved << 20)) - 1;
        double s = f / (2 + f);
        double z = s * s;
        double w = z * z;
        double series = z * (L1 + w * (L3 + w * (L5 + w * L7))) + w * (L2 + w * (L4 + w * L6));
        double half = 0.5 * f * f;
        double deficit;
        if ((fraction + 2 & FRACTION) < 3) {
            deficit = f * f * (0.5 - 1.0 / 3 * f) - k * LN2_TAIL;
        } else if (fraction >= 0x6147a && fraction <= 0x6b851) {
            deficit = half - (s * (half + series) + k * LN2_TAIL);
        } else {
            deficit = s * (f - series) - k * LN2_TAIL;
        }
        return k * LN2 - (deficit - f);
    }

    static double log10(double x) {
        if (!(x > 0 && x <= Double.MAX_VALUE)) {
            return edgeLogarithm(x);
        }
        int halved = exponent(x) < 0 ? 1 : 0;
        double k = exponent(x) + halved;
        double rest = withHighWord(normalized(x), magnitude(normalized(x)) & FRACTION | ONE - (halved << 20));
        return k * 0x1.9fef311f12b36p-42 + 0x1.bcb7b1526e50ep-2 * log(rest) + k * 0x1.34413509f6p-2;
    }

    static double log1p(double x) {
        int size = magnitude(x);
        if (x <= -1 || size >= INFINITE) {
            return edgeLogarithm(x + 1);
        }
        if (size < 0x3e200000) {
            return size < 0x3c900000 ? x : x - x * x * 0.5;
        }
        int k = 0;
        double f = x;
        double lost = 0;
        boolean nearPower = false;
        if (x > 0 ? size >= 0x3fda827a : size > 0x3fd2bec3) {
            double sum = x < 0x1p53 ? 1 + x : x;
            k = exponent(sum);
            lost = x < 0x1p53 ? (k > 0 ? 1 - (sum - x) : x - (sum - 1)) / sum : 0;
            int fraction = magnitude(sum) & FRACTION;
            int halved = fraction >= 0x6a09e ? 1 : 0;
            k += halved;
            f = withHighWord(sum, fraction | ONE - (halved << 20)) - 1;
            nearPower = fraction == 0 || fraction > FRACTION - 3;
        }
        double half = 0.5 * f * f;
        double s = f / (2 + f);
        double z = s * s;
        double series = z * (L1 + z * (L2 + z * (L3 + z * (L4 + z * (L5 + z * (L6 + z * L7))))));
        double small = k == 0 ? 0 : k * LN2_TAIL + lost;
        double deficit = nearPower ? half * (1 - 2.0 / 3 * f) - small : half - (s * (half + series) + small);
        return k * LN2 - (deficit - f);
    }

    static double expm1(double x) {
        int size = magnitude(x);
        if (Double.isNaN(x) || size < 0x3c900000) {
            return x;
        } else if (x > 0x1.62e42fefa39efp9) {
            return Double.POSITIVE_INFINITY;
        } else if (x < 0 && size >= 0x4043687a) {
            return -1;
        }
        int sign = x < 0 ? -1 : 1;
        int k = size <= 0x3fd62e42 ? 0 : size < 0x3ff0a2b2 ? sign : (int) (0x1.71547652b82fep0 * x + 0.5 * sign);
        double high = x - k * LN2;
        double r = high - k * LN2_TAIL;
        double lost = high - r - k * LN2_TAIL;
        double z = r * (0.5 * r);
        double series = 1 + z * (-0x1.11111111110f4p-5 + z * (0x1.a01a019fe5585p-10 + z * (-0x1.4ce199eaadbb7p-14
                + z * (0x1.0cfca86e65239p-18 + z * -0x1.afdb76e09c32dp-23))));
        double t = 3 - series * (0.5 * r);
        double e = r * (z * ((series - t) / (6 - r * t)) - lost) - lost - z;
        if (k == 0) {
            return r - e;
        } else if (k == -1) {
            return 0.5 * (r - e) - 0.5;
        } else if (k == 1) {
            return r < -0.25 ? -2 * (e - (r + 0.5)) : 1 + 2 * (r - e);
        } else if (k < 0 || k > 56) {
            return (1 - (e - r)) * 2 * power(k - 1) - 1;
        }
        return (k < 20 ? 1 - power(-k) - (e - r) : r - (e + power(-k)) + 1) * power(k);
    }

    /** Half of e to the power of a large number, which may be finite though the whole is not. */
    private static double halfExp(double size) {
        boolean fits = magnitude(size) < 0x40862e42;
        double power = StrictMath.exp(fits ? size : 0.5 * size);
        return fits ? 0.5 * power : 0.5 * power * power;
    }

    static double sinh(double x) {
        double size = Math.abs(x);
        if (!(size >= 0x1p-28)) {
            return x;
        }
        double t = expm1(size);
        return Math.copySign(size >= 22 ? halfExp(size) : 0.5 * (size < 1 ? 2 * t - t * t / (t + 1) : t + t / (t + 1)), x);
    }

    static double cosh(double x) {
        double size = Math.abs(x);
        if (magnitude(x) < 0x3fd62e43) {
            double t = expm1(size);
            return 1 + t * t / (2 * (1 + t));
        }
        double half = halfExp(size);
        return size < 22 ? half + 0.25 / half : half;
    }

    static double tanh(double x) {
        double size = Math.abs(x);
        if (!(size >= 0x1p-55)) {
            return x;
        }
        double t = expm1(size >= 1 ? 2 * size : -2 * size);
        return Math.copySign(size >= 22 ? 1 : size >= 1 ? 1 - 2 / (t + 2) : -t / (t + 2), x);
    }

    static double IEEEremainder(double x, double divisor) {
        double unit = Math.abs(divisor);
        // Each subtraction is exact, and doubling the rest is exact or overflows in the right direction.
        double rest = Math.abs(x % (2 * unit));
        if (2 * rest > unit) {
            rest -= unit;
            rest -= 2 * rest >= unit ? unit : 0;
        }
        return Double.doubleToRawLongBits(x) < 0 ? -rest : rest;
    }
}
