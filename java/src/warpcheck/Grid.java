package warpcheck;

/** The shape of a launch: so many blocks, of so many threads each. */
public record Grid(int blocksX, int blocksY, int blocksZ, int threadsX, int threadsY, int threadsZ) {
    /** Refuses a shape that no GPU can run, whatever this launch runs on. */
    public Grid {
        double threads = (double) threadsX * threadsY * threadsZ;
        if (Math.min(Math.min(threadsX, threadsY), threadsZ) < 1 || threads > 1024 || threadsZ > 64) {
            throw new IllegalArgumentException("a block has 1 to 1024 threads, at most 64 along z, not "
                    + threadsX + " x " + threadsY + " x " + threadsZ);
        }
        if ((blocksX | blocksY | blocksZ) < 0 || blocksY > 65535 || blocksZ > 65535
                || threads * blocksX * blocksY * blocksZ > 0x1p31) {
            throw new IllegalArgumentException("a grid has at most 2^31 threads, and at most 65535 blocks along y and z, not "
                    + blocksX + " x " + blocksY + " x " + blocksZ + " blocks of " + (int) threads);
        }
    }

    /** A row of blocks. */
    public static Grid of(int blocks, int threads) {
        return new Grid(blocks, 1, 1, threads, 1, 1);
    }

    /** A rectangle of rectangular blocks. */
    public static Grid of(int blocksX, int blocksY, int threadsX, int threadsY) {
        return new Grid(blocksX, blocksY, 1, threadsX, threadsY, 1);
    }

    /** The number of blocks. */
    public long blocks() {
        return (long) blocksX * blocksY * blocksZ;
    }

    /** The number of threads in one block. */
    public int threads() {
        return threadsX * threadsY * threadsZ;
    }
}
