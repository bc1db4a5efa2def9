import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.ReentrantLock;
import java.util.stream.IntStream;
import warpcheck.Gpu;
import warpcheck.Grid;

/** Maps that grow, queues and locks, with every thread at them. These also hold on JVM threads. */
public final class Contention {
    private static final int COUNT = Check.onCard() ? 200_000 : 3000;

    private Contention() {}

    /** A few keys come often, and many once. */
    private static int key(int index) {
        long bits = Check.mix(index);
        return (int) (bits >>> 44 + (bits & 15));
    }

    private static Map<Integer, Integer> counts(int times) {
        Map<Integer, Integer> counts = new HashMap<>();
        IntStream.range(0, COUNT).forEach(index -> counts.merge(key(index), times, Integer::sum));
        return counts;
    }

    /** Both ways round, since one goes through the table and the other looks keys up in it. */
    private static void same(Map<?, ?> expected, Map<?, ?> found) {
        Check.that(expected.equals(found) && found.equals(expected) && expected.equals(new HashMap<>(found)), "the maps differ");
    }

    public static void mergesInPlaceLeaveOtherBoxesAlone() {
        Map<Integer, Integer> counts = new ConcurrentHashMap<>();
        Map<Boolean, Double> largest = new ConcurrentHashMap<>();
        Integer given = 1000;
        for (int round = 1; round <= 2; round++) {
            List<Integer> before = new ArrayList<>(counts.values());
            Gpu.forEach(COUNT, index -> {
                counts.merge(key(index), given, (a, b) -> a + b);
                largest.merge(index % 2 == 0, -1.0 * index, Math::max);
            });
            same(counts(1000 * round), counts);
            Check.equal(1000L * COUNT * (round - 1), before.stream().mapToLong(count -> count).sum());
        }
        Check.equal(List.of(1000, Map.of(true, -0.0, false, -1.0)), List.of(given, largest));
    }

    public static void mergesWhoseResultsAreSeen() {
        Map<Integer, Integer> counts = new ConcurrentHashMap<>();
        AtomicInteger firsts = new AtomicInteger();
        Gpu.forEach(COUNT, index -> firsts.addAndGet(counts.merge(key(index), 1, Integer::sum) == 1 ? 1 : 0));
        same(counts(1), counts);
        Check.equal(counts.size(), firsts.get());
    }

    /** Keys with few hashes make trees, which growing must move too. */
    record Clash(int number) {
        @Override
        public int hashCode() {
            return number % 5 == 0 ? 7 : number;
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof Clash clash && clash.number == number;
        }
    }

    public static void eachValueIsComputedOnceWhileTheMapGrows() {
        Map<Clash, LongAdder> adders = new ConcurrentHashMap<>();
        AtomicInteger made = new AtomicInteger();
        Gpu.forEach(COUNT, index -> {
            adders.computeIfAbsent(new Clash(index % 300), key -> {
                made.incrementAndGet();
                return new LongAdder();
            }).increment();
            adders.put(new Clash(-1 - 5 * index), new LongAdder());
            if (index % 2 == 0) {
                adders.remove(new Clash(-1 - 5 * index));
            }
        });
        long total = adders.values().stream().mapToLong(LongAdder::sum).sum();
        Check.equal(List.of(300, 300 + COUNT / 2, (long) COUNT), List.of(made.get(), adders.size(), total));
        Check.that(adders.keySet().stream().filter(adders::containsKey).count() == adders.size(), "a key is in the wrong bin");
    }

    public static void aQueueWhoseTailLags() {
        for (int held = 0; held < 4; held++) {
            Queue<Integer> queue = new ConcurrentLinkedQueue<>();
            IntStream.range(-held - 1, 0).forEach(queue::add);
            queue.poll();
            Gpu.forEach(COUNT, index -> queue.add(index));
            Check.equal(IntStream.range(-held, COUNT).toArray(), queue.stream().mapToInt(item -> item).sorted().toArray());
        }
    }

    /** A contended lock leaves a warp's lanes far apart, and the barrier must still wait for each. */
    public static void aBarrierAfterAContendedMap() {
        Map<Integer, Integer> counts = new ConcurrentHashMap<>();
        int blocks = Check.onCard() ? 300 : 4;
        int[] missed = new int[1];
        Gpu.launch(Grid.of(blocks, 128), () -> {
            int[] seen = Gpu.sharedInts(128);
            int own = Gpu.threadX();
            for (int round = 1; round <= 3; round++) {
                seen[own] = counts.merge(key(Gpu.globalX() * round), 1, Integer::sum) > 0 ? round : 0;
                Gpu.barrier();
                Gpu.atomicAdd(missed, 0, seen[own ^ 1] == round && seen[127 - own] == round ? 0 : 1);
                Gpu.barrier();
            }
        });
        Check.equal(0, missed[0]);
    }

    public static void reentrantLocks() {
        ReentrantLock lock = new ReentrantLock();
        int[] counts = new int[2];
        Gpu.forEach(COUNT, index -> {
            lock.lock();
            try {
                counts[0] += lock.tryLock(1, TimeUnit.SECONDS) && lock.isLocked() ? lock.getHoldCount() : 0;
                lock.unlock();
            } catch (InterruptedException impossible) {
                throw new AssertionError();
            } finally {
                lock.unlock();
            }
            ReentrantLock own = new ReentrantLock(true);
            try {
                own.unlock();
            } catch (IllegalMonitorStateException notHeld) {
                Gpu.atomicAdd(counts, 1, own.tryLock() && !lock.isHeldByCurrentThread() ? 1 : 0);
            }
        });
        Check.equal(new int[] {2 * COUNT, COUNT}, counts);
    }
}
