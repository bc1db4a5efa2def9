import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.atomic.LongAdder;
import warpcheck.Gpu;
import warpcheck.Grid;

/** Monitors, volatiles, atomics, barriers and shared memory. These also hold on JVM threads. */
public final class Threads {
    private static final int COUNT = Check.onCard() ? 100_000 : 3000;
    private static final int RUNS = Integer.getInteger("runs", Check.onCard() ? 20 : 2);
    private static long total;

    private Threads() {}

    static final class Account {
        long balance;
        int visits;

        synchronized void add(int amount) {
            balance += amount;
            visit();
            if (amount % 3 == 0) {
                throw new IllegalArgumentException();
            }
        }

        synchronized void visit() {
            visits++;
        }
    }

    public static void oneLock() {
        for (int run = 0; run < RUNS; run++) {
            Account account = new Account();
            Gpu.forEach(COUNT, index -> {
                synchronized (account) {
                    account.balance += index;
                    account.visits++;
                }
            });
            Check.equal(List.of(COUNT * (COUNT - 1L) / 2, COUNT), List.of(account.balance, account.visits));
        }
    }

    public static void nestedLocks() {
        for (int run = 0; run < RUNS; run++) {
            Account[] accounts = new Account[16];
            Arrays.setAll(accounts, index -> new Account());
            long[] expected = new long[accounts.length];
            for (int index = 0; index < COUNT; index++) {
                expected[index % 16] -= index;
                expected[index / 7 % 16] += index;
            }
            Gpu.forEach(COUNT, index -> {
                int from = index % 16;
                int to = index / 7 % 16;
                synchronized (accounts[Math.min(from, to)]) {
                    synchronized (accounts[Math.max(from, to)]) {
                        accounts[from].balance -= index;
                        accounts[to].balance += index;
                    }
                }
            });
            Check.equal(expected, Arrays.stream(accounts).mapToLong(account -> account.balance).toArray());
        }
    }

    public static void exceptionsThroughLocks() {
        for (int run = 0; run < RUNS; run++) {
            Account account = new Account();
            int[] caught = new int[1];
            Gpu.forEach(COUNT, index -> {
                try {
                    synchronized (account) {
                        account.add(index);
                        account.balance += 1 / (index % 3 - 1) - 1;
                    }
                } catch (IllegalArgumentException | ArithmeticException expected) {
                    Gpu.atomicAdd(caught, 0, 1);
                }
            });
            Check.equal(List.of(COUNT * (COUNT - 1L) / 2, COUNT, COUNT - COUNT / 3), List.of(account.balance, account.visits, caught[0]));
        }
    }

    private static synchronized void addStatically(int amount) {
        total += amount;
    }

    public static void aStaticMethodLocksItsClass() {
        total = 0;
        List<String> list = new ArrayList<>();
        Gpu.forEach(3000, index -> {
            addStatically(1);
            synchronized (Threads.class) {
                total += 2;
                list.add("n" + index);
            }
        });
        Check.equal(List.of(9000L, 3000L), List.of(total, list.stream().distinct().count()));
    }

    public static void anUncaughtExceptionLeavesNobodyWaiting() {
        Account account = new Account();
        Check.fails(IllegalArgumentException.class, () -> Gpu.forEach(COUNT, index -> account.add(index == 77 ? 3 : 1)));
    }

    static final class Mailbox {
        volatile int turn;
        int plain;
    }

    public static void volatilesPassATokenWithinAWarp() {
        Mailbox box = new Mailbox();
        Gpu.launch(Grid.of(1, 64), () -> {
            Gpu.barrier();
            while (box.turn != 63 - Gpu.threadX()) {
                Thread.yield();
            }
            box.plain = box.plain * 31 + box.turn;
            box.turn++;
        });
        Check.equal(java.util.stream.IntStream.range(0, 64).reduce(0, (hash, turn) -> hash * 31 + turn), box.plain);
    }

    public static void atomics() {
        AtomicInteger count = new AtomicInteger();
        AtomicLong largest = new AtomicLong();
        AtomicBoolean flag = new AtomicBoolean();
        AtomicLongArray bins = new AtomicLongArray(4);
        AtomicReference<String> first = new AtomicReference<>();
        LongAdder adder = new LongAdder();
        int[] ints = {0, 5000, 0, 0, -1, 0};
        long[] longs = new long[2];
        float[] floats = new float[2];
        double[] doubles = new double[1];
        Gpu.forEach(2000, index -> {
            count.addAndGet(flag.compareAndSet(false, true) && first.compareAndSet(null, "one") ? 1001 : 1);
            largest.accumulateAndGet(index, Math::max);
            bins.incrementAndGet(index & 3);
            adder.add(2);
            Gpu.atomicAdd(ints, 0, 1);
            Gpu.atomicMin(ints, 1, index - 7);
            Gpu.atomicOr(ints, 2, index);
            Gpu.atomicXor(ints, 3, index | 1);
            Gpu.atomicAnd(ints, 4, ~index);
            Gpu.atomicCompareAndExchange(ints, 5, 0, 9);
            Gpu.atomicMax(longs, 0, (long) index << 33);
            Gpu.atomicExchange(longs, 1, 4);
            Gpu.atomicAdd(floats, 0, 0.5f);
            Gpu.atomicAdd(floats, 1, Float.MIN_VALUE);
            Gpu.atomicAdd(doubles, 0, 0.25);
        });
        Check.equal("3000 1999 [500, 500, 500, 500] one 4000", count + " " + largest + " " + bins + " " + first + " " + adder);
        Check.equal(
                new Object[] {new int[] {2000, -7, 2047, 0, -2048, 9}, new long[] {1999L << 33, 4}, new float[] {1000, 2000 * Float.MIN_VALUE}, 500.0},
                new Object[] {ints, longs, floats, doubles[0]});
    }

    public static void contendedRetries() {
        java.util.Random shared = new java.util.Random(7);
        AtomicInteger product = new AtomicInteger(1);
        int[] drawn = new int[COUNT];
        Gpu.forEach(COUNT, index -> {
            drawn[index] = shared.nextInt();
            product.updateAndGet(old -> old * (2 * index + 1));
        });
        java.util.Random alone = new java.util.Random(7);
        int[] expected = new int[COUNT];
        int expectedProduct = 1;
        for (int index = 0; index < COUNT; index++) {
            expected[index] = alone.nextInt();
            expectedProduct *= 2 * index + 1;
        }
        Arrays.sort(drawn);
        Arrays.sort(expected);
        Check.equal(new Object[] {expected, expectedProduct}, new Object[] {drawn, product.get()});
    }

    public static void atomicsOfOneThread() throws Exception {
        Check.agree(4, index -> {
            java.util.Random random = new java.util.Random(index);
            AtomicInteger count = new AtomicInteger(index);
            AtomicReference<String> text = new AtomicReference<>("old");
            AtomicBoolean kept = new AtomicBoolean();
            double sum = 0;
            for (int turn = 0; turn < 100; turn++) {
                sum += random.nextDouble() + count.getAndAdd(turn) + (count.compareAndSet(1, 7) ? count.getAndSet(9) : 0);
                sum += kept.compareAndSet(false, turn > index) ? 1 : 0;
            }
            return new Object[] {sum, text.compareAndExchange("other", "new") + text.getAndSet("last") + text.get(), kept.toString()};
        });
    }

    public static void contendedRetryLoops() {
        AtomicLong sum = new AtomicLong();
        java.util.Random random = new java.util.Random(1);
        Gpu.forEach(3000, index -> sum.accumulateAndGet(random.nextInt(), Long::sum));
        Check.equal(new java.util.Random(1).ints(3000).asLongStream().sum(), sum.get());
    }

    public static void concurrentCollections() {
        ConcurrentHashMap<Integer, Integer> counts = new ConcurrentHashMap<>();
        ConcurrentSkipListSet<Integer> sorted = new ConcurrentSkipListSet<>();
        Gpu.forEach(2000, index -> {
            counts.merge(index % 250, 1, Integer::sum);
            sorted.add(index);
        });
        Check.equal(List.of(250, List.of(8), 2000L), List.of(counts.size(), counts.values().stream().distinct().toList(), sorted.stream().distinct().count()));
    }

    public static void blocksShareArraysAndWait() {
        long[] sums = new long[6];
        for (int size : new int[] {64, 40}) {
            Gpu.launch(new Grid(3, 1, 2, 4, 8, 2), () -> {
                int lane = (Gpu.threadZ() * Gpu.blockSizeY() + Gpu.threadY()) * Gpu.blockSizeX() + Gpu.threadX();
                if (lane >= size) {
                    return;
                }
                byte[] unused = Gpu.sharedBytes(3);
                long[] partial = Gpu.sharedLongs(size);
                partial[lane] += lane + 1000L * Gpu.blockX() + unused[2];
                for (int half = 32; half > 0; half /= 2) {
                    Gpu.barrier();
                    if (lane < half && lane + half < size) {
                        partial[lane] += partial[lane + half];
                    }
                }
                if (lane == 0) {
                    sums[Gpu.blockZ() * Gpu.gridSizeX() + Gpu.blockX()] = partial[0];
                }
            });
            for (int block = 0; block < sums.length; block++) {
                Check.equal(size * (size - 1) / 2 + 1000L * size * (block % 3), sums[block]);
            }
        }
        Check.fails(IllegalStateException.class, () -> Gpu.launch(Grid.of(1, 8), () -> Gpu.sharedInts(1 + Gpu.threadX())[0] = 1));
    }
}
