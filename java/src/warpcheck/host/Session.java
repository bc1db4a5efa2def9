package warpcheck.host;

import java.util.List;
import warpcheck.Grid;
import warpcheck.Timing;

/** One GPU, or the emulator. It runs one launch at a time. */
final class Session extends Target {
    static final int FOR_EACH_THREADS = 256;
    private static final int WARP = 32;
    private static final long SMALL_HEAP = 2L << 30;
    private static final long LARGE_HEAP = 16L << 30;
    private static final int MANY_TASKS = 1024;
    private static final int NARROWING = 16;
    /** A launch that takes longer to fill the heap is not tried again, since fewer threads would take longer still. */
    private static final long QUICK_FAILURE_NANOS = 500_000_000;
    /** What the threads' first chunks of heap may take together. */
    private static final long FIRST_CHUNKS = 128 << 20;
    /** Room below the last check of the stack, for the frames that are not checked. */
    private static final int STACK_MARGIN = 8 << 10;
    private static final int MULTIPROCESSORS = 16;
    private static final int THREADS_PER_MULTIPROCESSOR = 39;

    private final long handle;
    /** Zero in the emulator. */
    private final int multiprocessors;
    private final Residents residents;
    private final Image image;
    private final Area received;
    private final Area heap;
    private final Programs programs = new Programs();
    private long spareBytes;
    private int defaultStackBytes;
    private int stackBytes;

    Session(long handle) {
        this.handle = handle;
        multiprocessors = Native.attribute(handle, MULTIPROCESSORS);
        residents = new Residents(handle);
        image = new Image(handle, residents);
        received = new Area(handle, true);
        heap = new Area(handle, false);
    }

    @Override
    public void run(Job job) {
        Timing timing = job.isEmpty() ? null : launch(job);
        if (timing != null && job.settings().listener != null) {
            job.settings().listener.accept(timing);
        }
    }

    private synchronized Timing launch(Job job) {
        long start = System.nanoTime();
        Grid grid = job.grid();
        Settings settings = job.settings();
        Program program = programs.of(job);
        try {
            Plan plan = image.build(program, job.kernel());
            residents.requireSound(image.apart);
            Binary binary = program.binary(handle, variant(grid, settings));
            long prepared = System.nanoTime();
            long uploaded;
            long kernelTime;
            // Indexes that fill the heap together may fit when fewer run at once, and a failure has changed nothing.
            for (int width = Integer.MAX_VALUE; ; ) {
                Shape shape = shape(job, binary, width);
                long[] request = request(job, binary, shape);
                image.copyLarge(new Transfer(handle, true));
                uploaded = System.nanoTime();
                kernelTime = Native.run(handle, binary.kernel, binary.code, request, image.arguments(binary, job.count()));
                width = (int) (shape.threads / NARROWING);
                boolean mayFit = grid == null && width >= WARP && System.nanoTime() - uploaded < QUICK_FAILURE_NANOS;
                if (!new Status(received.address).heapIsFull() || !mayFit || residents.anyWritten(image.apart)) {
                    break;
                }
            }
            long ran = System.nanoTime();
            finish(program, plan, binary, settings);
            long end = System.nanoTime();
            return new Timing(prepared - start, uploaded - prepared, kernelTime, end - ran, end - start, image.end + image.largeEnd);
        } finally {
            image.clear();
        }
    }

    static int[] variant(Grid grid, Settings settings) {
        int timed = settings.timeLimit == null ? 0 : 1;
        return grid == null
                ? new int[] {FOR_EACH_THREADS, 1, 1, 0, timed}
                : new int[] {grid.threadsX(), grid.threadsY(), grid.threadsZ(), settings.sharedBytes, timed};
    }

    /** A launch's blocks along x, their threads along x, and how many threads have work. */
    private record Shape(long blocksX, int threadsX, long threads) {}

    /** A {@code forEach} that allocates gets no more threads than {@code width}, nor than run at once. */
    private Shape shape(Job job, Binary binary, int width) {
        Grid grid = job.grid();
        if (grid != null) {
            return new Shape(grid.blocksX(), grid.threadsX(), grid.blocks() * grid.threads());
        }
        boolean takesTurns = binary.allocates || multiprocessors == 0;
        int threads = takesTurns ? Math.min(Math.min(job.count(), width), binary.residentBlocks * FOR_EACH_THREADS) : job.count();
        // Few threads go in narrow blocks, so that they spread over the whole card.
        int threadsX = FOR_EACH_THREADS;
        while (threadsX > WARP && threads / threadsX < Math.max(1, multiprocessors)) {
            threadsX /= 2;
        }
        return new Shape((threads + threadsX - 1L) / threadsX, threadsX, threads);
    }

    /** Makes the heap and the stack ready, writes the status, and returns what {@code Native.run} takes. */
    private long[] request(Job job, Binary binary, Shape shape) {
        Grid grid = job.grid();
        Settings settings = job.settings();
        int stack = binary.recursive ? reserveStack(settings) - STACK_MARGIN : 0;
        long heapBytes = binary.allocates ? reserveHeap(settings, grid == null ? job.count() : shape.threads) : 0;
        // Small chunks keep the objects that come back close together.
        long firstChunk = Math.max(64, Math.min(binary.reclaims ? 64 << 10 : 128, Math.min(FIRST_CHUNKS, heapBytes / 8) / shape.threads)) & -32;
        long timeLimit = settings.timeLimit == null ? 0 : settings.timeLimit.toNanos();
        new Status(image.sent.address).initialize(heap.address, heapBytes, firstChunk, stack, timeLimit);
        long wanted = image.changes ? image.end : Status.BYTES;
        if (wanted > received.bytes) {
            received.reserve(image.changes ? image.sent.bytes : wanted);
        }
        return new long[] {
            shape.blocksX, grid == null ? 1 : grid.blocksY(), grid == null ? 1 : grid.blocksZ(), shape.threadsX,
            image.sent.address, image.end, received.address, wanted, settings.listener == null ? 0 : 1
        };
    }

    /** A few threads get less by default, since they would take minutes to find a large heap full. */
    private long reserveHeap(Settings settings, long tasks) {
        if (spareBytes == 0) {
            spareBytes = memory(false) / 4;
        }
        long byDefault = Math.min(spareBytes, tasks < MANY_TASKS ? SMALL_HEAP : LARGE_HEAP);
        long bytes = (settings.heapBytes > 0 ? settings.heapBytes : byDefault) + 15 & -16;
        heap.reserve(bytes);
        return bytes;
    }

    /** The driver keeps a stack for every thread that the card can hold, so the default follows its memory. */
    private int reserveStack(Settings settings) {
        if (defaultStackBytes == 0) {
            long threads = Math.max(1, (long) multiprocessors * attribute(THREADS_PER_MULTIPROCESSOR));
            defaultStackBytes = Integer.highestOneBit((int) Math.max(16 << 10, Math.min(256 << 10, memory(false) / 4 / threads)));
        }
        int bytes = settings.stackBytes > 0 ? settings.stackBytes : defaultStackBytes;
        if (bytes > stackBytes) {
            Native.setStackBytes(handle, bytes);
            stackBytes = bytes;
        }
        return bytes;
    }

    private void finish(Program program, Plan plan, Binary binary, Settings settings) {
        Status status = new Status(received.address);
        residents.afterLaunch(image.apart, status.failure() != 0);
        Results results = new Results(handle, image, plan, received.address, heap.address, status.heapTop());
        if (status.failure() != 0) {
            throw Target.<RuntimeException>rethrow(status.exception(program, plan, binary, results, settings));
        }
        if (image.changes && (binary.allocates || binary.sharedBytes > 0)) {
            results.prepare();
        }
        image.copyLarge(new Transfer(handle, false));
        if (image.changes) {
            results.apply();
        }
    }

    @Override
    public synchronized void keep(List<Object> arrays) {
        residents.keep(arrays);
    }

    @Override
    public synchronized void copyKept(List<Object> arrays, boolean toDevice) {
        residents.copy(arrays, toDevice);
    }

    @Override
    public synchronized void release(List<Object> arrays) {
        residents.release(arrays);
    }

    @Override
    public String name() {
        return Native.name(handle);
    }

    @Override
    public int attribute(int number) {
        return Native.attribute(handle, number);
    }

    @Override
    public int capability() {
        return Native.capability(handle);
    }

    @Override
    public long memory(boolean total) {
        return Native.memory(handle, total);
    }
}
