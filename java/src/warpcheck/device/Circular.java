package warpcheck.device;

import static warpcheck.device.Doubles.head;
import static warpcheck.device.Doubles.magnitude;

/** Stands in for {@code StrictMath}'s sine, cosine and tangent. */
final class Circular {
    private static final int QUARTER_PI = 0x3fe921fb;

    private Circular() {}

    static double sin(double x) {
        if (magnitude(x) > QUARTER_PI) {
            return shiftedSine(x, 0);
        }
        double square = x * x;
        return magnitude(x) < 0x3e400000 ? x : x + square * x * (-0x1.5555555555549p-3 + square * sineSeries(square));
    }

    static double cos(double x) {
        return magnitude(x) > QUARTER_PI ? shiftedSine(x, 1) : cosine(x, 0);
    }

    static double tan(double x) {
        if (magnitude(x) <= QUARTER_PI) {
            return tangent(x, 0, false);
        }
        Angle angle = new Angle(x);
        return tangent(angle.value, angle.tail, (angle.quarters & 1) != 0);
    }

    private static double shiftedSine(double x, int quarters) {
        Angle angle = new Angle(x);
        int quadrant = angle.quarters + quarters;
        double result = (quadrant & 1) == 0 ? sine(angle.value, angle.tail) : cosine(angle.value, angle.tail);
        return (quadrant & 2) == 0 ? result : -result;
    }

    private static double sineSeries(double z) {
        return 0x1.111111110f8a6p-7 + z * (-0x1.a01a019c161d5p-13 + z * (0x1.71de357b1fe7dp-19
                + z * (-0x1.ae5e68a2b9cebp-26 + z * 0x1.5d93a5acfd57cp-33)));
    }

    private static double sine(double x, double tail) {
        double square = x * x;
        double cube = square * x;
        double correction = square * (0.5 * tail - cube * sineSeries(square)) - tail;
        return magnitude(x) < 0x3e400000 ? x : x - (correction + cube * 0x1.5555555555549p-3);
    }

    private static double cosine(double x, double tail) {
        int size = magnitude(x);
        double z = x * x;
        double series = z * (0x1.555555555554cp-5 + z * (-0x1.6c16c16c15177p-10 + z * (0x1.a01a019cb159p-16
                + z * (-0x1.27e4f809c52adp-22 + z * (0x1.1ee9ebdb4b1c4p-29 + z * -0x1.8fae9be8838d4p-37)))));
        double exact = size < 0x3fd33333 ? 0 : size > 0x3fe90000 ? 0.28125 : head(Math.abs(x)) * 0.25;
        return size < 0x3e400000 ? 1 : 1 - exact - (0.5 * z - exact - (z * series - x * tail));
    }

    /** The tangent of {@code x + tail}, or of that angle a quarter turn on. */
    private static double tangent(double x, double tail, boolean turned) {
        if (magnitude(x) < 0x3e300000) {
            return turned ? negativeReciprocal(x, tail) : x;
        }
        double sign = x < 0 ? -1 : 1;
        boolean reflected = magnitude(x) >= 0x3fe59428;
        if (reflected) {
            x = 0x1.921fb54442d18p-1 - sign * x + (0x1.1a62633145c07p-55 - sign * tail);
            tail = 0;
        }
        double z = x * x;
        double w = z * z;
        double odd = 0x1.111111110fe7ap-3 + w * (0x1.664f48406d637p-6 + w * (0x1.d6d22c9560328p-9
                + w * (0x1.344d8f2f26501p-11 + w * (0x1.47e88a03792a6p-14 + w * -0x1.375cbdb605373p-16))));
        double even = z * (0x1.ba1ba1bb341fep-5 + w * (0x1.226e3e96e8493p-7 + w * (0x1.7dbc8fee08315p-10
                + w * (0x1.026f71a8d1068p-12 + w * (0x1.2b80f32f0a7e9p-14 + w * 0x1.b2a7074bf7ad4p-16)))));
        double cube = z * x;
        double rest = tail + z * (cube * (odd + even) + tail) + 0x1.5555555555563p-2 * cube;
        double sum = x + rest;
        if (reflected) {
            double unit = turned ? -1 : 1;
            return sign * (unit - 2 * (x - (sum * sum / (sum + unit) - rest)));
        }
        return turned ? negativeReciprocal(x, rest) : sum;
    }

    private static double negativeReciprocal(double x, double tail) {
        double sum = x + tail;
        double estimate = -1 / sum;
        double high = head(estimate);
        return high + estimate * (1 + high * head(sum) + high * (tail - (head(sum) - x)));
    }
}
