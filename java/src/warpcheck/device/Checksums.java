package warpcheck.device;

import java.util.Arrays;

/** Stands in for the natives of {@code CRC32} and {@code Adler32}. */
final class Checksums {
    private Checksums() {}

    static final class Crc {
        private static final int[] REMAINDERS = new int[256];

        static {
            Arrays.setAll(REMAINDERS, remainder -> {
                for (int bit = 0; bit < 8; bit++) {
                    remainder = remainder >>> 1 ^ -(remainder & 1) & 0xedb88320;
                }
                return remainder;
            });
        }

        private Crc() {}

        static int update(int sum, int octet) {
            return ~(~sum >>> 8 ^ REMAINDERS[(~sum ^ octet) & 0xff]);
        }

        static int updateBytes0(int sum, byte[] bytes, int start, int length) {
            for (int at = start; at < start + length; at++) {
                sum = update(sum, bytes[at]);
            }
            return sum;
        }
    }

    static final class Adler {
        private static final int MODULUS = 65521;

        private Adler() {}

        static int update(int sum, int octet) {
            int low = ((sum & 0xffff) + (octet & 0xff)) % MODULUS;
            return ((sum >>> 16) + low) % MODULUS << 16 | low;
        }

        static int updateBytes(int sum, byte[] bytes, int start, int length) {
            for (int at = start; at < start + length; at++) {
                sum = update(sum, bytes[at]);
            }
            return sum;
        }
    }
}
