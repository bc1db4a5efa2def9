import java.util.List;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.DoubleAccumulator;
import java.util.concurrent.atomic.DoubleAdder;
import java.util.concurrent.atomic.LongAccumulator;
import java.util.concurrent.atomic.LongAdder;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import warpcheck.Gpu;
import warpcheck.Grid;

/** Reductions, adders and accumulators. These also hold on JVM threads. */
public final class Reductions {
    private static final int COUNT = Check.onCard() ? 3_000_001 : 3001;

    private Reductions() {}

    private static LongStream mixed(int count) {
        return LongStream.range(0, count).map(Check::mix);
    }

    public static void ofNumbers() {
        for (int count : new int[] {0, 1, 255, 1025, COUNT}) {
            Check.equal(mixed(count).sum(), Gpu.sumLong(count, index -> Check.mix(index)));
            Check.equal(mixed(count).min().orElse(Long.MAX_VALUE), Gpu.minLong(count, index -> Check.mix(index)));
            Check.equal(count == 0 ? Double.NEGATIVE_INFINITY : count > 9 ? Double.NaN : 0, Gpu.max(count, index -> Math.sqrt(index % 9 == 8 ? -1 : 0)));
        }
        Check.fails(IllegalArgumentException.class, () -> Gpu.sum(-1, index -> index));
    }

    /** Rounding makes the sum depend on the order, which is the same on every device. */
    public static void aSumHasTheSameBitsEverywhere() {
        Check.equal(4780733164983870596L, Double.doubleToRawLongBits(Gpu.sum(5000, index -> Check.mix(index) * 1e-9)));
    }

    public static void operandsKeepTheirOrder() {
        Check.equal(COUNT - 1L, Gpu.reduceLong(COUNT, -1, index -> index, (left, right) -> right < 0 ? left : left < right ? right : COUNT));
        int count = 20_000;
        String digits = IntStream.range(0, count).mapToObj(index -> index % 2 == 0 ? "a" : "bc").collect(Collectors.joining());
        Check.equal(digits, Gpu.reduce(count, "", index -> index % 2 == 0 ? "a" : "bc", String::concat));
    }

    public static void addersThatNothingReads() {
        LongAdder[] counts = {new LongAdder(), new LongAdder(), new LongAdder()};
        DoubleAdder halves = new DoubleAdder();
        AtomicInteger visits = new AtomicInteger(5);
        DoubleAccumulator least = new DoubleAccumulator(Math::min, 1);
        LongAccumulator most = new LongAccumulator((a, b) -> Math.max(b, a), Long.MIN_VALUE);
        Gpu.forEach(COUNT, index -> {
            counts[index % 7 % 3].add(index);
            halves.add(0.5);
            visits.incrementAndGet();
            least.accumulate(index == 77 ? -0.0 : index);
            most.accumulate(Check.mix(index));
        });
        Gpu.launch(Grid.of(3, 50), () -> {
            visits.addAndGet(2);
            Gpu.barrier();
        });
        long first = LongStream.range(0, COUNT).filter(index -> index % 7 % 3 == 1).sum();
        Check.equal(List.of(first, COUNT / 2.0, COUNT + 305, -0.0, mixed(COUNT).max().orElseThrow()),
                List.of(counts[1].sum(), halves.sum(), visits.get(), least.get(), most.get()));
    }

    public static void aThreadSeesItsOwnUpdates() {
        LongAdder adder = new LongAdder();
        AtomicLong counter = new AtomicLong();
        LongAccumulator parity = new LongAccumulator((a, b) -> a ^ b, 0);
        boolean[] wrong = new boolean[1];
        int count = Math.min(COUNT, 100_000);
        Gpu.forEach(count, index -> {
            LongAdder own = new LongAdder();
            own.add(index);
            adder.increment();
            counter.addAndGet(2);
            parity.accumulate(Check.mix(index));
            if (adder.sum() == 0 || counter.get() == 0 || own.sum() != index) {
                wrong[0] = true;
            }
        });
        Check.equal(List.of(false, 3L * count, mixed(count).reduce(0, (a, b) -> a ^ b)), List.of(wrong[0], adder.sum() + counter.get(), parity.get()));
    }
}
