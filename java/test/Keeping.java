import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import warpcheck.Gpu;
import warpcheck.Grid;
import warpcheck.Resident;

/** Data that stays on the device, and what the host does meanwhile. */
@SuppressWarnings("try")
public final class Keeping {
    private static final int MANY = Check.onCard() ? 1_000_000 : 30_000;

    private Keeping() {}

    record Point(int x) {}

    static final class Cell {
        final List<Cell> neighbours = new ArrayList<>();
        int value;
        int next;
        Point point = new Point(0);
        int[] samples = new int[2];
    }

    private static List<Cell> ring(int count) {
        List<Cell> cells = new ArrayList<>();
        IntStream.range(0, count).forEach(index -> cells.add(new Cell()));
        for (int index = 0; index < count; index++) {
            cells.get(index).value = index;
            cells.get(index).neighbours.addAll(List.of(cells.get((index + 1) % count), cells.get((int) (index * 7919L % count))));
        }
        return cells;
    }

    private static int[] values(List<Cell> cells) {
        return cells.stream().mapToInt(cell -> cell.value + cell.point.x() + cell.samples[1]).toArray();
    }

    private static void gather(Cell cell) {
        for (Cell other : cell.neighbours) {
            cell.next += other.value + other.point.x();
        }
    }

    private static void advance(Cell cell) {
        cell.value = cell.next;
        cell.samples[1]++;
        cell.point = new Point(cell.point.x() + 1);
    }

    private static long step(List<Cell> cells) {
        long[] bytes = new long[1];
        Gpu.launcher().onTiming(timing -> bytes[0] = timing.bytes()).forEach(cells.size(), index -> gather(cells.get(index)));
        Gpu.launch(Grid.of(2, 32), () -> {
            for (int index = Gpu.globalX(); index < cells.size(); index += 64) {
                advance(cells.get(index));
            }
        });
        return bytes[0];
    }

    private static void stepOnHost(List<Cell> cells) {
        cells.forEach(Keeping::gather);
        cells.forEach(Keeping::advance);
    }

    public static void kernelsShareAGraphAndAddToIt() {
        for (int count : new int[] {5, MANY}) {
            List<Cell> cells = ring(count);
            List<Cell> expected = ring(count);
            try (Resident kept = Gpu.keep(cells)) {
                for (int round = 0; round < 4; round++) {
                    Check.that(step(cells) < 10_000, "the graph was sent again");
                    stepOnHost(expected);
                    if (round == 1) {
                        kept.download();
                        Check.equal(values(expected), values(cells));
                    }
                }
            }
            Check.equal(values(expected), values(cells));
        }
    }

    public static void theHostsChangesMustBeUploaded() {
        List<Cell> cells = ring(5);
        List<Cell> expected = ring(5);
        try (Resident kept = Gpu.keep(cells)) {
            step(cells);
            step(cells);
            kept.download();
            step(cells);
            cells.get(3).samples[1] = 50;
            Check.fails(IllegalStateException.class, () -> step(cells));
            kept.upload(cells.get(3).samples);
            step(cells);
        }
        IntStream.range(0, 3).forEach(round -> stepOnHost(expected));
        expected.get(3).samples[1] = 50;
        stepOnHost(expected);
        Check.equal(values(expected), values(cells));

        List<Cell> many = ring(MANY);
        Resident kept = Gpu.keep(many);
        step(many);
        step(many);
        many.get(MANY / 3).value = -1;
        Check.fails(IllegalStateException.class, () -> {
            try (kept) {
                step(many);
            }
        });
    }

    private static void increment(int[] values, int count) {
        Gpu.forEach(count, index -> values[index]++);
    }

    public static void staleArraysAreRefused() {
        for (int length : new int[] {40, 1_000_000}) {
            int[] values = new int[length];
            Check.fails(IllegalStateException.class, () -> {
                try (Resident kept = Gpu.keep(values)) {
                    increment(values, 4);
                    values[length / 3] = 50;
                    increment(values, 4);
                }
            });
            Check.equal(50, values[length / 3]);
        }
    }

    public static void aKeptArraysOtherHalfIsTheHosts() {
        for (int length : new int[] {100, 1_000_000}) {
            int[] values = new int[length];
            try (Resident kept = Gpu.keep(values)) {
                increment(values, length / 2);
                Arrays.fill(values, length / 2, length, 1);
            }
            Check.equal(length, Arrays.stream(values).sum());
        }
    }

    /** The host's thread counts in every other element, so that an old value which comes back shows as a lost count. */
    public static void noWriteOfAnotherHostThreadIsLost() throws InterruptedException {
        for (int length : new int[] {2001, 300_001}) {
            byte[] bytes = new byte[length];
            char[] chars = new char[length];
            float[] floats = new float[length];
            long[] longs = new long[length];
            int[] laps = new int[1];
            Thread host = new Thread(() -> {
                for (; !Thread.interrupted(); laps[0]++) {
                    for (int index = 1; index < length; index += 2) {
                        bytes[index]++;
                        chars[index]++;
                        floats[index]++;
                        longs[index]++;
                    }
                }
            });
            host.start();
            for (int round = 0; round < 3; round++) {
                Gpu.forEach(length / 2 + 1, half -> {
                    bytes[2 * half]++;
                    chars[2 * half]++;
                    floats[2 * half]++;
                    longs[2 * half]++;
                });
            }
            host.interrupt();
            host.join();
            for (int index = 0; index < length; index++) {
                int count = index % 2 == 0 ? 3 : laps[0];
                Check.that(bytes[index] == (byte) count && chars[index] == (char) count && floats[index] == count && longs[index] == count, index);
            }
        }
    }

    static final class Box {
        Object held;
        int[] large = new int[100_000];
    }

    /** Objects that end with a launch, and new ones that the host gets as well, must keep their identity. */
    public static void keptObjectsTakeInOthers() {
        Map<String, Box> boxes = new HashMap<>(Map.of("first", new Box(), "second", new Box()));
        Box first = boxes.get("first");
        Box second = boxes.get("second");
        Point passing = new Point(7);
        Object[] out = new Object[2];
        try (Resident kept = Gpu.keep(boxes)) {
            for (int round = 0; round < 3; round++) {
                Gpu.forEach(1, index -> first.held = new Object[] {passing});
                Gpu.forEach(1, index -> second.held = new Point(second.large[5]++));
                Gpu.forEach(2, index -> out[index] = index == 0 ? ((Object[]) first.held)[0] : second.held);
            }
        }
        Check.that(out[0] == passing && ((Object[]) first.held)[0] == passing && out[1] == second.held, "identity");
        Check.equal(List.of(new Point(2), 3), List.of(second.held, second.large[5]));
    }

    private static void divide(List<Cell> cells, int by) {
        Gpu.forEach(cells.size(), index -> cells.get(index).value /= by);
    }

    public static void aFailedLaunchSpoilsWhatItMayWrite() {
        List<Cell> cells = ring(9);
        try (Resident kept = Gpu.keep(cells)) {
            Check.fails(ArithmeticException.class, () -> divide(cells, 0));
            Check.fails(IllegalStateException.class, () -> divide(cells, 1));
            Check.fails(IllegalStateException.class, kept::download);
            kept.upload();
            divide(cells, 2);
            kept.download();
            divide(cells, 2);
            Check.fails(ArithmeticException.class, () -> divide(cells, 0));
        }
        Check.equal(4, cells.get(8).value);
    }

    public static void manyRowsAndTheirGarbage() {
        int[][] rows = new int[5000][3];
        List<Cell> cells = ring(100);
        try (Resident some = Gpu.keep((Object[]) rows); Resident others = Gpu.keep(cells)) {
            for (int round = 0; round < 40; round++) {
                Gpu.launcher().heapBytes(1 << 20).forEach(100, index -> {
                    advance(cells.get(index));
                    rows[50 * index][1]++;
                });
            }
        }
        Check.equal(List.of(new Point(40), 4000), List.of(cells.get(99).point, Arrays.stream(rows).mapToInt(row -> row[1]).sum()));
    }
}
