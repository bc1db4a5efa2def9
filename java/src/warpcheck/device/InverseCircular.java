package warpcheck.device;

import static warpcheck.device.Doubles.head;
import static warpcheck.device.Doubles.magnitude;

/** Stands in for {@code StrictMath}'s arc sine, arc cosine and arc tangents. */
final class InverseCircular {
    private static final double HALF_PI = Math.PI / 2;
    private static final double HALF_PI_TAIL = 0x1.1a62633145c07p-54;

    private InverseCircular() {}

    /** (asin(x) - x) / x, given x squared. */
    private static double arcRatio(double z) {
        double above = z * (0x1.5555555555555p-3 + z * (-0x1.4d61203eb6f7dp-2 + z * (0x1.9c1550e884455p-3
                + z * (-0x1.48228b5688f3bp-5 + z * (0x1.9efe07501b288p-11 + z * 0x1.23de10dfdf709p-15)))));
        return above / (1 + z * (-0x1.33a271c8a2d4bp1 + z * (0x1.02ae59c598ac8p1
                + z * (-0x1.6066c1b8d0159p-1 + z * 0x1.3b8c5b12e9282p-4))));
    }

    /** What the head of a square root lacks. */
    private static double rootTail(double square, double root) {
        return (square - head(root) * head(root)) / (root + head(root));
    }

    static double asin(double x) {
        double size = Math.abs(x);
        if (!(size < 1)) {
            return size == 1 ? x * HALF_PI : Double.NaN;
        }
        if (size < 0.5) {
            return size < 0x1p-27 ? x : x + x * arcRatio(x * x);
        }
        double square = (1 - size) * 0.5;
        double root = Math.sqrt(square);
        double ratio = arcRatio(square);
        double angle = magnitude(x) >= 0x3fef3333
                ? HALF_PI - (2 * (root + root * ratio) - HALF_PI_TAIL)
                : HALF_PI / 2 - (2 * root * ratio - (HALF_PI_TAIL - 2 * rootTail(square, root)) - (HALF_PI / 2 - 2 * head(root)));
        return x < 0 ? -angle : angle;
    }

    static double acos(double x) {
        double size = Math.abs(x);
        if (!(size < 1)) {
            return x == 1 ? 0 : x == -1 ? Math.PI : Double.NaN;
        }
        if (size < 0.5) {
            return HALF_PI - (x - (HALF_PI_TAIL - x * arcRatio(x * x)));
        }
        double square = (1 - size) * 0.5;
        double root = Math.sqrt(square);
        double excess = arcRatio(square) * root;
        return x < 0 ? Math.PI - 2 * (root + (excess - HALF_PI_TAIL)) : 2 * (head(root) + (excess + rootTail(square, root)));
    }

    static double atan(double x) {
        double size = Math.abs(x);
        double angle;
        if (size < 0x1.cp-2) {
            return size < 0x1p-29 ? x : x - tangentExcess(x);
        } else if (size < 0x1.6p-1) {
            angle = beyond(0x1.dac670561bb4fp-2, 0x1.a2b7f222f65e2p-56, (2 * size - 1) / (2 + size));
        } else if (size < 0x1.3p0) {
            angle = beyond(HALF_PI / 2, HALF_PI_TAIL / 2, (size - 1) / (size + 1));
        } else if (size < 0x1.38p1) {
            angle = beyond(0x1.f730bd281f69bp-1, 0x1.007887af0cbbdp-56, (size - 1.5) / (1 + 1.5 * size));
        } else {
            angle = beyond(HALF_PI, HALF_PI_TAIL, -1 / size);
        }
        return x < 0 ? -angle : angle;
    }

    /** A known angle, with its tail, plus the arc tangent of a small {@code x}. */
    private static double beyond(double angle, double tail, double x) {
        return angle - (tangentExcess(x) - tail - x);
    }

    private static double tangentExcess(double x) {
        double z = x * x;
        double w = z * z;
        double even = z * (0x1.555555555550dp-2 + w * (0x1.24924920083ffp-3 + w * (0x1.745cdc54c206ep-4
                + w * (0x1.10d66a0d03d51p-4 + w * (0x1.97b4b24760debp-5 + w * 0x1.0ad3ae322da11p-6)))));
        double odd = w * (-0x1.999999998ebc4p-3 + w * (-0x1.c71c6fe231671p-4 + w * (-0x1.3b0f2af749a6dp-4
                + w * (-0x1.dde2d52defd9ap-5 + w * -0x1.2b4442c6a6c2fp-5))));
        return x * (even + odd);
    }

    static double atan2(double y, double x) {
        if (Double.isNaN(x) || Double.isNaN(y)) {
            return x + y;
        }
        boolean left = Double.doubleToRawLongBits(x) < 0;
        int steepness = magnitude(y) - magnitude(x) >> 20;
        double angle;
        if (y == 0 || Double.isInfinite(x) && !Double.isInfinite(y)) {
            angle = left ? Math.PI : 0;
        } else if (Double.isInfinite(x)) {
            angle = (left ? 3 : 1) * (Math.PI / 4);
        } else if (x == 0 || Double.isInfinite(y)) {
            angle = HALF_PI;
        } else {
            angle = steepness > 60 ? HALF_PI : left && steepness < -60 ? 0 : atan(Math.abs(y / x));
            angle = left ? Math.PI - (angle - 2 * HALF_PI_TAIL) : angle;
        }
        return Math.copySign(angle, y);
    }
}
