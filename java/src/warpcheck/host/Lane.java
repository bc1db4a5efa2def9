package warpcheck.host;

import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Phaser;
import warpcheck.Grid;
import warpcheck.GridKernel;

/** One thread of a grid that runs on the JVM. A block's lanes run in turn until one reaches a barrier. */
public final class Lane {
    public static final int SCRATCH_BYTES = 48 << 10;
    static final String DIFFERENT_ARRAYS = "the threads of a block must ask for the same shared arrays, in the same order";
    private static final ThreadLocal<Lane> CURRENT = new ThreadLocal<>();

    private final Block block;
    private final int number;
    private int sharedCount;

    private Lane(Block block, int number) {
        this.block = block;
        this.number = number;
    }

    private static final class Block {
        final JvmThreads.Team team;
        final Grid grid;
        final long number;
        final GridKernel kernel;
        final List<Object> shared = new ArrayList<>();
        byte[] scratch;
        /** Both are made at the first barrier, when the lanes that have not run get threads. */
        Phaser barrier;
        Phaser finish;

        Block(JvmThreads.Team team, Grid grid, long number, GridKernel kernel) {
            this.team = team;
            this.grid = grid;
            this.number = number;
            this.kernel = kernel;
        }
    }

    static void runBlock(JvmThreads.Team team, Grid grid, long number, GridKernel kernel) {
        Block block = new Block(team, grid, number, kernel);
        for (int lane = 0; lane < grid.threads() && block.barrier == null && !team.hasFailed(); lane++) {
            new Lane(block, lane).run();
        }
        if (block.finish != null) {
            block.finish.awaitAdvance(0);
        }
    }

    private void run() {
        CURRENT.set(this);
        try {
            block.kernel.run();
        } catch (Throwable thrown) {
            block.team.fail(thrown);
        } finally {
            CURRENT.set(null);
            if (block.barrier != null) {
                block.barrier.arriveAndDeregister();
                block.finish.arrive();
            }
        }
    }

    public static boolean isRunning() {
        return CURRENT.get() != null;
    }

    public static Lane current() {
        Lane lane = CURRENT.get();
        if (lane == null) {
            throw new IllegalStateException("positions, barriers and shared memory belong to the kernels of Gpu.launch");
        }
        return lane;
    }

    public int position(int which) {
        Grid grid = block.grid;
        return switch (which) {
            case 0 -> number % grid.threadsX();
            case 1 -> number / grid.threadsX() % grid.threadsY();
            case 2 -> number / grid.threadsX() / grid.threadsY();
            case 3 -> grid.threadsX();
            case 4 -> grid.threadsY();
            case 5 -> grid.threadsZ();
            case 6 -> (int) (block.number % grid.blocksX());
            case 7 -> (int) (block.number / grid.blocksX() % grid.blocksY());
            case 8 -> (int) (block.number / grid.blocksX() / grid.blocksY());
            case 9 -> grid.blocksX();
            case 10 -> grid.blocksY();
            default -> grid.blocksZ();
        };
    }

    public void barrier() {
        if (block.barrier == null) {
            block.barrier = new Phaser(block.grid.threads() - number);
            block.finish = new Phaser(block.grid.threads() - number);
            for (int lane = number + 1; lane < block.grid.threads(); lane++) {
                block.team.start(new Lane(block, lane)::run);
            }
        }
        block.barrier.arriveAndAwaitAdvance();
    }

    public <T> T shared(Class<T> type, int length) {
        synchronized (block) {
            if (sharedCount == block.shared.size()) {
                block.shared.add(Array.newInstance(type.getComponentType(), length));
            }
            Object array = block.shared.get(sharedCount++);
            if (!type.isInstance(array) || Array.getLength(array) != length) {
                throw new IllegalStateException(DIFFERENT_ARRAYS);
            }
            return type.cast(array);
        }
    }

    public byte[] scratch() {
        synchronized (block) {
            block.scratch = block.scratch == null ? new byte[SCRATCH_BYTES] : block.scratch;
            return block.scratch;
        }
    }

    public static long read(byte[] scratch, int offset, int bytes) {
        long bits = 0;
        for (int index = 0; index < bytes; index++) {
            bits |= (scratch[offset + index] & 0xffL) << 8 * index;
        }
        return bits;
    }

    public static void write(byte[] scratch, int offset, int bytes, long bits) {
        for (int index = 0; index < bytes; index++) {
            scratch[offset + index] = (byte) (bits >> 8 * index);
        }
    }
}
