package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import warpcheck.TimeLimitException;
import warpcheck.UnsupportedKernelException;
import warpcheck.device.Faults;

/** The start of an image, as {@code Status} in {@code threads.cu} has it: a launch's limits, and how it failed. */
record Status(long address) {
    static final int BYTES = 176;
    private static final int UNCAUGHT = 8;
    private static final int HEAP_FULL = 9;
    private static final int UNSUPPORTED = 10;
    private static final int TIME_UP = 11;
    private static final int SHARED_FULL = 12;
    private static final int KEPT_HOLDS_NEW = 1;
    private static final int KEPT_HOLDS_PASSING = 2;
    private static final int NEW_HOLDS_PASSING = 4;

    void initialize(int launch, int stackBytes, long timeLimit) {
        for (int offset = 0; offset < BYTES; offset += 8) {
            UNSAFE.putLong(address + offset, 0);
        }
        UNSAFE.putInt(address + 20, stackBytes);
        UNSAFE.putLong(address + 80, timeLimit);
        UNSAFE.putLong(address + 88, System.currentTimeMillis());
        UNSAFE.putInt(address + 96, launch);
    }

    void setHeap(long start, long retained, long bytes, long firstChunk) {
        UNSAFE.putLong(address + 48, start + retained);
        UNSAFE.putLong(address + 56, start + Math.max(retained, bytes));
        UNSAFE.putLong(address + 64, firstChunk);
        setRange(0, start, retained);
    }

    /** Says which objects outlive the launch, and which end with it. */
    void setAreas(Area kept, Area image, Area largeArrays) {
        setRange(1, kept.address, kept.bytes);
        setRange(2, image.address, image.bytes);
        setRange(3, largeArrays.address, largeArrays.bytes);
    }

    private void setRange(int number, long start, long bytes) {
        UNSAFE.putLong(address + 104 + 16 * number, start);
        UNSAFE.putLong(address + 112 + 16 * number, bytes);
    }

    /** Whether a kept object has been given one that the kernel made. */
    boolean keptNewObjects() {
        return (UNSAFE.getInt(address + 100) & KEPT_HOLDS_NEW) != 0;
    }

    /** Whether the kept objects may lead to one that was sent for this launch alone. */
    boolean keptPassingObjects() {
        int stores = UNSAFE.getInt(address + 100);
        return (stores & KEPT_HOLDS_PASSING) != 0 || keptNewObjects() && (stores & NEW_HOLDS_PASSING) != 0;
    }

    int failure() {
        return UNSAFE.getInt(address);
    }

    boolean heapIsFull() {
        return failure() == HEAP_FULL;
    }

    /** The end of what was taken from the heap. */
    long heapTop() {
        return Math.min(UNSAFE.getLong(address + 48), UNSAFE.getLong(address + 56));
    }

    /** What the caller of a failed launch gets, with the device's frames on top of its own. */
    Throwable exception(Program program, Plan plan, Binary binary, NewObjects made, Settings settings) {
        Wire in = new Wire(Native.explain(program.handle, binary.code, sites(), failure() <= UNCAUGHT));
        String reason = in.text();
        List<StackTraceElement> frames = new ArrayList<>();
        for (int count = in.number(); count > 0; count--) {
            String type = in.text();
            String method = in.text();
            String file = in.text();
            int line = in.number();
            frames.add(new StackTraceElement(type, method, file.isEmpty() ? null : file, line == 0 ? -1 : line));
        }
        if (failure() == UNSUPPORTED) {
            return new UnsupportedKernelException(describe(reason, frames));
        }
        int first = UNSAFE.getInt(address + 12);
        int second = UNSAFE.getInt(address + 16);
        Throwable exception = switch (failure()) {
            case Faults.CAST -> new ClassCastException("class " + name(plan, first) + " cannot be cast to class " + name(plan, second));
            case Faults.STORE -> new ArrayStoreException(first < 0 ? "arraycopy: type mismatch" : name(plan, first));
            case Faults.STACK -> new StackOverflowError("a thread's stack on the GPU is full; Launcher.stackBytes sets its size");
            case Faults.NULL_POINTER, Faults.BOUNDS, Faults.ZERO, Faults.NEGATIVE -> Faults.create(failure(), first, second);
            case UNCAUGHT -> (Throwable) made.fetch(UNSAFE.getLong(address + 40));
            case HEAP_FULL -> new OutOfMemoryError("the GPU's heap is full; Launcher.heapBytes sets its size");
            case TIME_UP -> new TimeLimitException(settings.timeLimit);
            case SHARED_FULL -> new OutOfMemoryError(
                    "a block's " + binary.sharedBytes + " bytes of shared memory are full; Launcher.sharedBytes sets their number");
            default -> new IllegalStateException(Lane.DIFFERENT_ARRAYS);
        };
        // One that the host made before the launch keeps the trace that it has.
        if (failure() != UNCAUGHT || UNSAFE.getInt(address + 4) != 0) {
            Arrays.stream(new Throwable().getStackTrace()).filter(frame -> !frame.getClassName().startsWith("warpcheck.host.")).forEach(frames::add);
            exception.setStackTrace(frames.toArray(new StackTraceElement[0]));
        }
        return exception;
    }

    private static String name(Plan plan, int type) {
        return plan.types[type].name.replace('/', '.');
    }

    private static String describe(String reason, List<StackTraceElement> frames) {
        StringBuilder text = new StringBuilder(reason.isEmpty() ? "it met a class that it was not compiled for" : reason);
        frames.forEach(frame -> text.append("\n\tat ").append(frame));
        return text.toString();
    }

    /** Innermost first. Zeros stand for nothing. */
    private int[] sites() {
        int[] sites = new int[8];
        sites[0] = UNSAFE.getInt(address + 4);
        for (int index = 0; index < 6; index++) {
            sites[1 + index] = (int) (UNSAFE.getLong(address + 24 + index / 3 * 8) >> 21 * (2 - index % 3)) & (1 << 21) - 1;
        }
        sites[7] = UNSAFE.getInt(address + 8);
        return sites;
    }
}
