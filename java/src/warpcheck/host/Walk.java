package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.lang.reflect.Array;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.regex.Pattern;

/** One pass over the objects that writes them into an image. It takes every core once it has found enough to do. */
final class Walk {
    static final long LARGE_ARRAY_BYTES = 128 << 10;
    /** References are looked up so many at a time, so that their cache misses overlap. */
    private static final int BATCH = 128;
    /** A long array's elements are shared out in pieces of this length. */
    private static final int PIECE = 2048;
    /** How many references one thread follows before it calls the others, and how large the table must be for them. */
    private static final int ALONE = 8192;
    private static final int LARGEST_EXTENT = 64 << 10;
    /** The numbers of a task: a place, and for an array of references a shape. */
    private static final int TASK = 2;

    /** Elements that are still to be followed from {@code next} on. Roots have no address to be written to. */
    private static final class LongArray {
        final Object[] elements;
        final Plan.Holder holder;
        final long staged;
        final AtomicLong next = new AtomicLong();

        LongArray(Object[] elements, Plan.Holder holder, long staged) {
            this.elements = elements;
            this.holder = holder;
            this.staged = staged;
        }
    }

    private final Program program;
    private final Image image;
    private final ObjectTable table;
    private final Plan plan;
    private final int mostObjects;
    private final AtomicLong top;
    private final AtomicInteger count = new AtomicInteger();
    /** Arrays that were met again under another shape, whose elements are then seen under that too. */
    private final Set<Long> revisited = ConcurrentHashMap.newKeySet();
    /** Their elements come before all else, since the objects that a long array holds tend to lie in its order. */
    private final Queue<LongArray> longArrays = new ConcurrentLinkedQueue<>();
    private final ArrayDeque<int[]> offered = new ArrayDeque<>();
    /** How many threads have tasks, or have yet to ask for some. */
    private int busy = 1;
    private volatile int idle;
    private volatile boolean stopped;

    Walk(Program program, Image image, int mostObjects) {
        this.program = program;
        this.image = image;
        this.mostObjects = mostObjects;
        table = image.table;
        plan = image.plan;
        top = new AtomicLong(plan.staticsEnd + Image.PAGE_BYTES & -Image.PAGE_BYTES);
    }

    long end() {
        return top.get();
    }

    int count() {
        return count.get();
    }

    /** Whether it stopped early, for want of room in the image or in its table. */
    boolean isFull() {
        return stopped;
    }

    void run(Consumer<Worker> roots) {
        Worker first = new Worker(plan.staticsEnd, top.get());
        roots.accept(first);
        while (!stopped && first.step()) {
            if (first.followed > ALONE && (first.size > 64 * TASK || !longArrays.isEmpty()) && Cores.COUNT > 1) {
                // Each thread may add a batch past the limit, for which the last quarter of the table must have room.
                int threads = Math.min(Cores.COUNT, Math.max(1, mostObjects / 3 / BATCH - 1));
                Cores.run(threads, number -> (number == 0 ? first : join()).runWithOthers());
                return;
            }
        }
        if (!stopped) {
            top.set(first.next);
        }
    }

    private synchronized void offer(int[] tasks) {
        offered.add(tasks);
        notify();
    }

    /** Waits for another thread's spare tasks. Returns null when nobody has any left. */
    private synchronized int[] take() {
        boolean interrupted = false;
        busy--;
        while (offered.isEmpty() && longArrays.isEmpty() && busy > 0 && !stopped) {
            idle++;
            try {
                wait();
            } catch (InterruptedException deferred) {
                interrupted = true;
            }
            idle--;
        }
        if (interrupted) {
            Thread.currentThread().interrupt();
        }
        int[] tasks = stopped ? null : offered.isEmpty() && !longArrays.isEmpty() ? new int[0] : offered.poll();
        if (tasks == null) {
            notifyAll();
        } else {
            busy++;
        }
        return tasks;
    }

    private synchronized Worker join() {
        busy++;
        return new Worker(0, 0);
    }

    private synchronized void wakeAll() {
        notifyAll();
    }

    private synchronized void stop() {
        stopped = true;
        notifyAll();
    }

    /** One thread's part. */
    final class Worker {
        /** The references that wait to be looked up, and where each one's address goes, unless it is a root. */
        private final Object[] objects = new Object[BATCH];
        private final Plan.Holder[] holders = new Plan.Holder[BATCH];
        private final long[] targets = new long[BATCH];
        private final int[] hashes = new int[BATCH];
        private final int[] guesses = new int[BATCH];
        private int waiting;
        private long followed;
        private int added;
        /** A stack of the objects that have a place, and are still to be written. */
        private int[] tasks = new int[16 * TASK];
        private int size;
        /** The free part of the pages that it has taken. */
        private long next;
        private long limit;
        private int extent = Image.PAGE_BYTES;

        private Worker(long next, long limit) {
            this.next = next;
            this.limit = limit;
        }

        /** Starts from the constants and the static fields, one of which is the kernel. */
        void addStatics(Object kernel) {
            for (Plan.Constant constant : plan.constants) {
                if (!stopped) {
                    place(constant.value(), System.identityHashCode(constant.value()), 0, constant.shape(), image.sent.address + constant.offset());
                }
                if (added >= BATCH / 2) {
                    flush();
                }
            }
            for (Plan.Slot slot : plan.statics) {
                image.changes |= slot.changed && !slot.isLog;
                if (slot.isRoot) {
                    follow(kernel, slot, image.sent.address + slot.offset);
                } else {
                    writeField(slot.base, slot, image.sent.address);
                }
            }
        }

        /** Starts from some objects, whose classes a holder has all seen. */
        void addAll(List<Object> roots, Plan.Holder holder) {
            longArrays.add(new LongArray(roots.toArray(), holder, 0));
        }

        private void runWithOthers() {
            try {
                do {
                    while (!stopped && step()) {
                        if (idle > 0 && size >= 2 * TASK && followed > PIECE) {
                            offerHalf();
                        }
                    }
                    tasks = take();
                    size = tasks == null ? 0 : tasks.length;
                } while (tasks != null);
            } catch (RuntimeException | Error failure) {
                stop();
                throw failure;
            }
        }

        private void offerHalf() {
            int half = size / TASK / 2 * TASK;
            offer(Arrays.copyOf(tasks, half));
            size -= half;
            System.arraycopy(tasks, half, tasks, 0, size);
            followed = 0;
        }

        /** Says whether there was anything to do. */
        private boolean step() {
            LongArray array = longArrays.peek();
            if (array != null) {
                long start = array.next.getAndAdd(PIECE);
                if (start < array.elements.length) {
                    writeElements(array.elements, array.holder, array.staged, (int) start, (int) Math.min(array.elements.length, start + PIECE));
                } else {
                    longArrays.remove(array);
                }
                return true;
            }
            if (size == 0) {
                flush();
                return size > 0 || !longArrays.isEmpty();
            }
            size -= TASK;
            int place = tasks[size];
            if (tasks[size + 1] == 0) {
                write(table.object(place), image.staged(place));
            } else {
                Object[] elements = (Object[]) table.object(place);
                writeElements(elements, plan.shapes[tasks[size + 1]], image.staged(place), 0, elements.length);
            }
            return true;
        }

        private void push(int place, int shape) {
            if (size == tasks.length) {
                tasks = Arrays.copyOf(tasks, 2 * size + TASK);
            }
            tasks[size] = place;
            tasks[size + 1] = shape;
            size += TASK;
        }

        private void pushElements(Object[] elements, int place, Plan.Shape shape) {
            if (elements.length > PIECE) {
                longArrays.add(new LongArray(elements, shape, image.staged(place)));
                wakeAll();
            } else {
                push(place, shape.number);
            }
        }

        private void write(Object object, long at) {
            if (object instanceof Pattern pattern) {
                // One that was deserialized is compiled at its first use, which a kernel leaves out.
                pattern.matcher("");
            }
            for (Plan.Slot slot : image.typeAt(at).slots) {
                writeField(object, slot, at);
            }
        }

        private void writeField(Object holder, Plan.Slot slot, long at) {
            if (slot.kind != Kind.REFERENCE) {
                Kind.write(slot.kind, null, at + slot.offset, slot.bits(holder));
            } else if (slot.read) {
                follow(slot.reference(holder), slot, at + slot.offset);
            } else {
                UNSAFE.putLong(at + slot.offset, Image.UNSENT);
            }
        }

        private void writeElements(Object[] elements, Plan.Holder holder, long staged, int start, int end) {
            for (int index = start; index < end; index++) {
                follow(elements[index], holder, staged == 0 ? 0 : staged + Image.HEADER_BYTES + 8L * index);
            }
        }

        private void follow(Object object, Plan.Holder holder, long target) {
            if (object == null) {
                UNSAFE.putLong(target, 0);
                return;
            }
            objects[waiting] = object;
            holders[waiting] = holder;
            targets[waiting] = target;
            if (++waiting == BATCH) {
                flush();
            }
        }

        /** Each loop but the last makes one miss for each reference, and no miss depends on another. */
        private void flush() {
            ObjectTable likeliest = image.kept == null ? table : image.kept.table;
            for (int at = 0; at < waiting; at++) {
                hashes[at] = System.identityHashCode(objects[at]);
            }
            for (int at = 0; at < waiting; at++) {
                guesses[at] = likeliest.guess(hashes[at]);
            }
            for (int at = 0; at < waiting; at++) {
                guesses[at] = guesses[at] != 0 && likeliest.object(guesses[at]) == objects[at] ? guesses[at] : 0;
            }
            for (int at = 0; at < waiting && !stopped; at++) {
                Plan.Shape shape = program.shapeIn(holders[at], objects[at]);
                if (shape != null) {
                    place(objects[at], hashes[at], guesses[at], shape, targets[at]);
                }
            }
            followed += waiting;
            waiting = 0;
            if (added > 0 && count.addAndGet(added) > mostObjects) {
                stop();
            }
            added = 0;
        }

        /** {@code known} is the object's place among the kept objects, or in this image if none are kept; or zero. */
        private void place(Object object, int hash, int known, Plan.Shape shape, long target) {
            if (image.kept != null) {
                known = known != 0 ? known : image.kept.table.find(object, hash);
                if (known != 0) {
                    UNSAFE.putLong(target, image.kept.address(known));
                    if (!image.usesKept) {
                        image.usesKept = true;
                    }
                    return;
                }
            }
            Plan.Type type = shape.type;
            boolean isPrimitive = type.element != Kind.NONE && type.element != Kind.REFERENCE;
            int length = type.element == Kind.NONE ? 0 : Array.getLength(object);
            long bytes = type.element == Kind.NONE ? type.bytes : Image.HEADER_BYTES + (long) length * Kind.bytes(type.element) + 15 & -16;
            if (isPrimitive && (bytes > LARGE_ARRAY_BYTES || image.residents.addressOf(object) != 0)) {
                placeApart(object, shape, target);
                return;
            }
            int place = known != 0 ? known : table.find(object, hash);
            place = place != 0 ? place : insert(object, hash, shape, length, bytes);
            if (shape.written || type.changes) {
                table.markChanging(place);
                if (!image.changes) {
                    image.changes = true;
                }
            }
            if (target != 0) {
                UNSAFE.putLong(target, image.address(place));
            }
            if (place != 0 && shape.read && table.shape(place) != shape.number && revisited.add((long) place << 32 | shape.number)) {
                pushElements((Object[]) object, place, shape);
            }
        }

        private void placeApart(Object array, Plan.Shape shape, long target) {
            synchronized (image.apart) {
                Image.Apart apart = image.apart.computeIfAbsent(array, Image.Apart::new);
                apart.written |= shape.written;
                if (target != 0) {
                    apart.uses.add(target);
                }
            }
        }

        /** Returns the object's place, which another thread may have given it meanwhile, or zero if the image is full. */
        private int insert(Object object, int hash, Plan.Shape shape, int length, long bytes) {
            if (bytes > limit - next) {
                long taken = Math.max(extent, bytes + Image.PAGE_BYTES - 1 & -Image.PAGE_BYTES);
                extent = Math.min(2 * extent, LARGEST_EXTENT);
                next = top.getAndAdd(taken);
                limit = next + taken;
            }
            if (limit > image.sent.bytes) {
                stop();
                return 0;
            }
            Plan.Type type = shape.type;
            int place = (int) (next / Image.HEADER_BYTES);
            long at = image.staged(place);
            table.put(place, object);
            if (type.element == Kind.REFERENCE) {
                table.putShape(place, shape.number);
                // Another thread may write the elements under another shape as soon as it finds the array.
                for (int index = 0; !shape.read && index < length; index++) {
                    UNSAFE.putLong(at + Image.HEADER_BYTES + 8L * index, Image.UNSENT);
                }
            }
            int found = table.findOrAdd(object, hash, place);
            if (found != place) {
                table.put(place, null);
                return found;
            }
            next += bytes;
            added++;
            UNSAFE.putLong(at, Image.headerStart(type.number, hash));
            UNSAFE.putLong(at + 8, (long) (object instanceof Class<?> mirror ? program.numberOf(mirror) : length) << 32);
            if (shape.read) {
                pushElements((Object[]) object, place, shape);
            } else if (type.leadsOn) {
                push(place, 0);
            } else if (type.element == Kind.NONE) {
                write(object, at);
            } else if (type.element != Kind.REFERENCE) {
                UNSAFE.copyMemory(object, Kind.arrayBase(type.element), null, at + Image.HEADER_BYTES, (long) length * Kind.bytes(type.element));
            }
            return place;
        }
    }
}
