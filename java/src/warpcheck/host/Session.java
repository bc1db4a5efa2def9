package warpcheck.host;

import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import warpcheck.Grid;
import warpcheck.Timing;
import warpcheck.device.Console;

/** One GPU, or the emulator. It runs one launch at a time. */
final class Session extends Target {
    static final int FOR_EACH_THREADS = 256;
    private static final int WARP = 32;
    private static final long SMALL_HEAP = 2L << 30;
    private static final long LARGE_HEAP = 16L << 30;
    private static final int MANY_TASKS = 1024;
    private static final int LARGE_COUNT = 1 << 20;
    /** The blocks on a multiprocessor for a kernel with many temporaries. On an H100 more are slower. */
    private static final int UNCROWDED_BLOCKS = 2;
    private static final int NARROWING = 16;
    /** A launch that takes longer to fill the heap is not tried again, since fewer threads would take longer still. */
    private static final long QUICK_FAILURE_NANOS = 500_000_000;
    /** What the threads' first chunks of heap may take together. */
    private static final long FIRST_CHUNKS = 256 << 20;
    /** Room below the last check of the stack, for the frames that are not checked. */
    private static final int STACK_MARGIN = 8 << 10;
    private static final int MULTIPROCESSORS = 16;
    private static final int THREADS_PER_MULTIPROCESSOR = 39;

    private final long handle;
    /** Zero in the emulator. */
    private final int multiprocessors;
    private final Residents residents;
    private final Image image;
    private final LargeArrays large;
    private final Heap heap;
    private final KeptObjects kept;
    private final Programs programs = new Programs();
    private long spareBytes;
    private int defaultStackBytes;
    private int stackBytes;
    private int launches;

    Session(long handle) {
        this.handle = handle;
        multiprocessors = Native.attribute(handle, MULTIPROCESSORS);
        residents = new Residents(handle);
        image = new Image(handle, residents);
        large = new LargeArrays(handle, image);
        heap = new Heap(handle);
        kept = new KeptObjects(handle, residents, heap);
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
        try {
            long heapBytes = heapBytes(job);
            if (heap.retained > 0 && (heap.retained > heapBytes / 4 || heapBytes > heap.device.bytes)) {
                // Laying the kept objects out again is what collects their garbage.
                kept.bringHome();
            }
            Program program = layOut(job);
            Binary binary = program.binary(handle, variant(grid, job.count(), settings, image.kernelType()));
            beforeLaunch();
            long prepared = System.nanoTime();
            long uploaded;
            long kernelTime;
            // Indexes that fill the heap together may fit when fewer run at once, and a failure has changed nothing.
            for (int width = Integer.MAX_VALUE; ; ) {
                Shape shape = shape(job, binary, width);
                long[] request = request(job, binary, shape, binary.allocates ? heapBytes : 0);
                large.send();
                uploaded = System.nanoTime();
                kernelTime = Native.run(handle, binary.kernel, binary.code, request, image.arguments(binary, job.count()));
                width = (int) (shape.threads / NARROWING);
                boolean mayFit = grid == null && width >= WARP && System.nanoTime() - uploaded < QUICK_FAILURE_NANOS;
                if (!new Status(image.received.address).heapIsFull() || !mayFit || writesResidents()) {
                    break;
                }
            }
            long ran = System.nanoTime();
            finish(program, binary, settings);
            long end = System.nanoTime();
            return new Timing(prepared - start, uploaded - prepared, kernelTime, end - ran, end - start, image.end + large.end);
        } finally {
            image.clear();
        }
    }

    /** Walks the objects until the compiler has seen all their classes. */
    private Program layOut(Job job) {
        Program program = (kept.isEmpty() ? programs.of(job, List.of()) : kept.programFor(job, programs)).enter(job.grid() == null);
        do {
            // Planning runs static initializers, which may launch kernels of their own.
            Plan plan = program.plan();
            image.kept = kept.isEmpty() ? null : kept.image;
            if (image.kept != null) {
                kept.send(plan);
            }
            image.build(program, plan, program.launchDemand, roots -> roots.addStatics(job.kernel()));
        } while (program.hasNews());
        large.place();
        return program;
    }

    private void beforeLaunch() {
        if (image.usesKept) {
            kept.beforeLaunch();
        }
        for (Image.Apart array : image.apart.values()) {
            if (array.isResident) {
                residents.beforeLaunch(array);
            }
        }
    }

    private boolean writesResidents() {
        return image.usesKept && kept.mayBeWritten() || image.apart.values().stream().anyMatch(array -> array.isResident && array.written);
    }

    /** What {@code compiler.rs} takes. {@code kernelType} picks one of a program's kernels, or is negative if it has but one. */
    static int[] variant(Grid grid, int count, Settings settings, int kernelType) {
        int timed = settings.timeLimit == null ? 0 : 1;
        return grid == null
                ? new int[] {FOR_EACH_THREADS, 1, 1, 0, timed, 1, count >= LARGE_COUNT ? 1 : 0, kernelType}
                : new int[] {grid.threadsX(), grid.threadsY(), grid.threadsZ(), settings.sharedBytes, timed, 0, 0, kernelType};
    }

    /** A launch's blocks along x, their threads along x, and how many threads have work. */
    private record Shape(long blocksX, int threadsX, long threads) {}

    /** A {@code forEach} whose threads take indexes in turn gets no more threads than {@code width}, nor than run at once. */
    private Shape shape(Job job, Binary binary, int width) {
        Grid grid = job.grid();
        if (grid != null) {
            return new Shape(grid.blocksX(), grid.threadsX(), grid.blocks() * grid.threads());
        }
        boolean takesTurns = binary.takesTurns || multiprocessors == 0;
        int uncrowded = multiprocessors * UNCROWDED_BLOCKS;
        boolean spreads = binary.hasManyTemporaries && uncrowded > 0 && job.count() / 4 >= uncrowded * FOR_EACH_THREADS;
        int blocks = spreads ? Math.min(uncrowded, binary.residentBlocks) : binary.residentBlocks;
        int threads = takesTurns ? Math.min(Math.min(job.count(), width), blocks * FOR_EACH_THREADS) : job.count();
        // Few threads go in narrow blocks, so that they spread over the whole card.
        int threadsX = FOR_EACH_THREADS;
        while (threadsX > WARP && threads / threadsX < Math.max(1, multiprocessors)) {
            threadsX /= 2;
        }
        return new Shape((threads + threadsX - 1L) / threadsX, threadsX, threads);
    }

    /** Makes the heap and the stack ready, writes the status, and returns what {@code Native.run} takes. */
    private long[] request(Job job, Binary binary, Shape shape, long heapBytes) {
        Grid grid = job.grid();
        Settings settings = job.settings();
        int stack = binary.recursive ? reserveStack(settings) - STACK_MARGIN : 0;
        heap.device.reserve(heapBytes);
        // Small chunks keep the objects that come back close together.
        long firstChunk = Math.max(64, Math.min(binary.reclaims ? 64 << 10 : 128, Math.min(FIRST_CHUNKS, heapBytes / 8) / shape.threads)) & -32;
        long timeLimit = settings.timeLimit == null ? 0 : settings.timeLimit.toNanos();
        Status status = new Status(image.sent.address);
        launches = launches % Integer.MAX_VALUE + 1;
        status.initialize(launches, stack, timeLimit);
        status.setHeap(heap.device.address, heap.retained, heapBytes, firstChunk);
        status.setAreas(kept.image.device, image.device, large.area);
        long wanted = image.changes ? image.end : image.plan.staticsEnd;
        if (wanted > image.received.bytes) {
            image.received.reserve(image.changes ? image.sent.bytes : wanted);
        }
        return new long[] {
            shape.blocksX, grid == null ? 1 : grid.blocksY(), grid == null ? 1 : grid.blocksZ(), shape.threadsX,
            image.sent.address, image.end, image.received.address, wanted, settings.listener == null ? 0 : 1
        };
    }

    /** A few threads get less by default, since they would take minutes to find a large heap full. */
    private long heapBytes(Job job) {
        if (spareBytes == 0) {
            spareBytes = memory(false) / 4;
        }
        long tasks = job.grid() == null ? job.count() : job.grid().blocks() * job.grid().threads();
        long byDefault = Math.min(spareBytes, tasks < MANY_TASKS && heap.retained < SMALL_HEAP / 4 ? SMALL_HEAP : LARGE_HEAP);
        return (job.settings().heapBytes > 0 ? job.settings().heapBytes : byDefault) + 15 & -16;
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

    private void finish(Program program, Binary binary, Settings settings) {
        Status status = new Status(image.received.address);
        boolean failed = status.failure() != 0;
        for (Image.Apart array : image.apart.values()) {
            if (array.isResident) {
                residents.afterLaunch(array, failed);
            }
        }
        if (image.usesKept) {
            kept.afterLaunch(failed);
        }
        heap.open(binary.allocates ? status.heapTop() : heap.device.address + heap.retained);
        NewObjects made = new NewObjects(handle, image, heap);
        print(made);
        if (failed) {
            Throwable failure = status.exception(program, image.plan, binary, made, settings);
            if (image.usesKept) {
                // A thread may have ended inside a monitor.
                kept.bringHome(made);
            }
            throw Target.<RuntimeException>rethrow(failure);
        }
        Results results = new Results(image, made, object -> true);
        if (image.changes && (heap.used() > 0 || binary.sharedBytes > 0)) {
            results.prepare(true);
        }
        large.fetchChanges();
        if (image.changes) {
            results.apply(true);
        }
        // The heap can stay behind for the kept objects unless it, or they, are tied to what ends with this launch.
        boolean retains = status.keptNewObjects();
        if (status.keptPassingObjects() || (retains || heap.retained > 0) && !made.isEmpty()) {
            kept.bringHome(made);
        } else if (retains) {
            heap.retained = heap.used();
        }
    }

    private void print(NewObjects made) {
        for (Plan.Slot slot : image.plan.statics) {
            if (slot.isLog) {
                Console.replay(made.fetch(Kind.read(Kind.REFERENCE, null, image.received.address + slot.offset)));
            }
        }
    }

    @Override
    public synchronized void keep(Kept data) {
        kept.letGoOf(data.arrays());
        residents.keep(data.arrays());
        if (!data.objects().isEmpty()) {
            kept.add(data.objects());
        }
    }

    /** Those of some arrays that were kept in their own right. The others are among the kept objects, if there are any. */
    private static List<Object> ownArrays(Kept data, Kept some) {
        if (data.objects().isEmpty() && !some.objects().isEmpty()) {
            throw new IllegalArgumentException("one of these objects is not kept on the device");
        }
        return some == data || data.objects().isEmpty() ? some.arrays() : some.arrays().stream().filter(data.arrays()::contains).toList();
    }

    @Override
    public synchronized void upload(Kept data, Kept some) {
        List<Object> arrays = ownArrays(data, some);
        residents.upload(arrays);
        if (!some.objects().isEmpty() || arrays.size() < some.arrays().size()) {
            boolean isWhole = some.objects().size() == data.objects().size()
                    && IntStream.range(0, some.objects().size()).allMatch(at -> some.objects().get(at) == data.objects().get(at));
            kept.upload(Stream.concat(some.objects().stream(), some.arrays().stream()).toList(), isWhole);
        }
    }

    @Override
    public synchronized void download(Kept data, Kept some) {
        List<Object> arrays = ownArrays(data, some);
        residents.download(arrays);
        if (!some.objects().isEmpty() || arrays.size() < some.arrays().size()) {
            kept.download();
        }
    }

    @Override
    public synchronized void release(Kept data) {
        boolean missed = residents.missedAChange(data.arrays()) || !data.objects().isEmpty() && kept.missedAChange();
        try {
            kept.letGoOf(data.arrays());
            if (!data.objects().isEmpty()) {
                kept.remove(data.objects());
            }
        } finally {
            residents.release(data.arrays());
        }
        if (missed) {
            throw new IllegalStateException(Residents.STALE);
        }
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
