package warpcheck.device;

import static warpcheck.device.Doubles.magnitude;
import static warpcheck.device.Doubles.power;

import java.math.BigInteger;

/** An angle as a number of quarter turns and the rest, which has a tail for precision. */
final class Angle {
    private static final int LIMB = 0xffffff;
    private static final double HALF_PI_1 = 0x1.921fb544p0;

    /** The binary digits of 2/pi, 24 at a time. */
    private static final int[] TWO_OVER_PI = twoOverPi(66);

    final int quarters;
    final double value;
    final double tail;

    Angle(double x) {
        double size = Math.abs(x);
        int word = magnitude(x);
        int turns;
        double rest;
        double error;
        if (word > 0x413921fb) {
            double[] reduced = word >= Doubles.INFINITE ? new double[] {0, x - x, x - x} : reduceLarge(size);
            turns = (int) reduced[0];
            rest = reduced[1];
            error = reduced[2];
        } else {
            // Half of pi comes in three parts. The later ones are needed only where digits cancel.
            boolean first = word < 0x4002d97c;
            turns = first ? 1 : (int) (size * 0x1.45f306dc9c883p-1 + 0.5);
            double high = size - turns * HALF_PI_1;
            double low = turns * 0x1.0b4611a626331p-34;
            if (word == 0x3ff921fb) {
                high -= 0x1.0b4611a6p-34;
                low = 0x1.3198a2e037073p-69;
            }
            boolean close = !first && (turns >= 32 || word == magnitude(turns * HALF_PI_1));
            for (int round = 0; close && round < 2 && (word >> 20) - (magnitude(high - low) >> 20) > 16 + 33 * round; round++) {
                double part = turns * (round == 0 ? 0x1.0b4611a6p-34 : 0x1.3198a2ep-69);
                double before = high;
                high -= part;
                low = turns * (round == 0 ? 0x1.3198a2e037073p-69 : 0x1.b839a252049c1p-104) - (before - high - part);
            }
            rest = high - low;
            error = high - rest - low;
        }
        quarters = x < 0 ? -turns : turns;
        value = x < 0 ? -rest : rest;
        tail = x < 0 ? -error : error;
    }

    /** Payne and Hanek's reduction. Returns the quarter turns, the rest and its tail. */
    private static double[] reduceLarge(double x) {
        int exponent = (magnitude(x) >> 20) - 1046;
        int skipped = Math.max(0, (exponent - 3) / 24);
        long digits = Double.doubleToRawLongBits(x) & (1L << 52) - 1 | 1L << 52;
        int[] limbs = new int[24];
        for (int terms = 4; ; ) {
            // The product with 2/pi, least significant limb first, has its point at this bit.
            int point = 24 * (terms + skipped + 1) - exponent;
            long carry = 0;
            for (int index = 0; index < limbs.length; index++) {
                if (index <= terms) {
                    int at = skipped + terms - index;
                    carry += (digits >> 29) * digit(at) + (digits >> 5 & LIMB) * digit(at - 1) + (digits << 19 & LIMB) * digit(at - 2);
                }
                limbs[index] = (int) carry & LIMB;
                carry >>= 24;
            }
            long window = (long) limbs[(point - 1) / 24 + 1] << 24 | limbs[(point - 1) / 24];
            int halves = (int) (window >> (point - 1) % 24);
            boolean past = (halves & 1) != 0;
            int top = -1;
            for (int index = 0, borrow = 0; 24 * index < point; index++) {
                int limb = past ? -limbs[index] - borrow : limbs[index];
                borrow = limb < 0 ? 1 : 0;
                limbs[index] = limb & (1 << Math.min(24, point - 24 * index)) - 1;
                top = limbs[index] != 0 ? index : top;
            }
            if (top < 4) {
                terms += 4 - top;
                continue;
            }
            double[] products = new double[24];
            double rest = 0;
            for (int index = 0; index <= top; index++) {
                for (int part = 0; part <= Math.min(4, top - index); part++) {
                    products[index] += halfPiPart(part) * (power(24 * (index + part) - point) * limbs[index + part]);
                }
                rest += products[index];
            }
            double error = products[top] - rest;
            for (int index = top - 1; index >= 0; index--) {
                error += products[index];
            }
            return new double[] {halves + 1 >> 1 & 7, past ? -rest : rest, past ? -error : error};
        }
    }

    private static long digit(int index) {
        return index < 0 ? 0 : TWO_OVER_PI[index];
    }

    private static double halfPiPart(int part) {
        return switch (part) {
            case 0 -> 0x1.921fb4p0;
            case 1 -> 0x1.4442dp-24;
            case 2 -> 0x1.846988p-48;
            case 3 -> 0x1.8cc516p-72;
            default -> 0x1.01b838p-96;
        };
    }

    /** Runs once, on the host, by Machin's formula. */
    private static int[] twoOverPi(int count) {
        int bits = 24 * count + 64;
        BigInteger pi = arcCotangent(5, bits).shiftLeft(4).subtract(arcCotangent(239, bits).shiftLeft(2));
        BigInteger quotient = BigInteger.TWO.shiftLeft(bits + 24 * count).divide(pi);
        int[] limbs = new int[count];
        for (int index = 0; index < count; index++) {
            limbs[index] = quotient.shiftRight(24 * (count - 1 - index)).intValue() & LIMB;
        }
        return limbs;
    }

    private static BigInteger arcCotangent(int x, int bits) {
        BigInteger sum = BigInteger.ZERO;
        BigInteger term = BigInteger.ONE.shiftLeft(bits).divide(BigInteger.valueOf(x));
        for (int odd = 1; term.signum() != 0; odd += 2) {
            sum = sum.add(term.divide(BigInteger.valueOf(odd)));
            term = term.divide(BigInteger.valueOf(-x * x));
        }
        return sum;
    }
}
