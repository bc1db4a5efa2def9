package warpcheck.device;

import java.util.concurrent.ThreadLocalRandom;
import warpcheck.Gpu;

/** Stands in for the JDK's shared and thread-local generators, with a counter that no thread has to retry. */
final class Randoms {
    private static final long GAMMA = 0x9e3779b97f4a7c15L;
    private static final long[] SEED = {ThreadLocalRandom.current().nextLong()};

    private Randoms() {}

    /** SplitMix64. */
    static double random() {
        long bits = nextSeed(null);
        bits = (bits ^ bits >>> 30) * 0xbf58476d1ce4e5b9L;
        bits = (bits ^ bits >>> 27) * 0x94d049bb133111ebL;
        return ((bits ^ bits >>> 31) >>> 11) * 0x1p-53;
    }

    static long nextSeed(Object generator) {
        return Gpu.atomicAdd(SEED, 0, GAMMA);
    }

    static int nextSecondarySeed() {
        return (int) (random() * 0x1p32 - 0x1p31);
    }
}
