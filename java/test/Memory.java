import java.util.ArrayList;
import java.util.List;
import warpcheck.Gpu;
import warpcheck.Launcher;

/** Temporaries, which must fit a heap far smaller than their total, and full heaps and stacks. */
public final class Memory {
    private static final Launcher SMALL = Gpu.launcher().heapBytes(1 << 20);

    private Memory() {}

    record Complex(double re, double im) {
        static final Complex ZERO = new Complex(0, 0);

        Complex step(Complex c) {
            return new Complex(re * re - im * im + c.re, 2 * re * im + c.im);
        }
    }

    static final class Link {
        Link next;
        int[] data;
    }

    private static void fitsAndAgrees(Check.Case work) throws Exception {
        Object[] results = new Object[3];
        SMALL.forEach(results.length, index -> {
            try {
                results[index] = work.run(index);
            } catch (Exception unexpected) {
                throw new AssertionError(unexpected);
            }
        });
        Check.equal(new Object[] {work.run(0), work.run(1), work.run(2)}, results);
    }

    public static void valuesCarriedRoundALoop() throws Exception {
        fitsAndAgrees(index -> {
            Complex dissolved = new Complex(0, 0);
            Complex returned = Complex.ZERO;
            for (int turn = 0; turn < 100_000; turn++) {
                dissolved = dissolved.step(new Complex(-0.1 * index, 0.2));
                returned = returned.step(new Complex(0.1, dissolved.im / 4));
            }
            return returned;
        });
    }

    interface Surface {
        Complex reflect(Complex ray);
    }

    record Mirror(double gain) implements Surface {
        @Override
        public Complex reflect(Complex ray) {
            return new Complex(ray.im * gain, ray.re + 1);
        }
    }

    record Sink(Complex rest) implements Surface {
        @Override
        public Complex reflect(Complex ray) {
            return ray.re > 1 ? null : rest;
        }
    }

    private static double bounce(Surface[] surfaces, int index) {
        Complex ray = Complex.ZERO;
        double sum = 0;
        for (int turn = 0; turn < 1000; turn++) {
            Complex next = surfaces[(int) Check.mix(turn + index) & 3].reflect(new Complex(ray.re + 0.5, ray.im));
            ray = next == null ? Complex.ZERO : next;
            sum += ray.im;
        }
        return sum;
    }

    /** With a heap too small for one object: through polymorphic calls, and among nulls and the host's objects. */
    public static void objectsThatNeverReachTheHeap() {
        Surface[] surfaces = {new Mirror(0.5), new Sink(new Complex(0.1, 3)), new Mirror(-2), new Mirror(1)};
        double[] sums = new double[2];
        Gpu.launcher().heapBytes(1).forEach(sums.length, index -> sums[index] = bounce(surfaces, index));
        Check.equal(new double[] {bounce(surfaces, 0), bounce(surfaces, 1)}, sums);
    }

    /** The heap has room for two results, and for nothing else. */
    public static void onlyWhatALoopEndsWithIsMade() {
        Complex[] results = new Complex[6];
        Gpu.launcher().heapBytes(64).forEach(1, index -> {
            for (int turns = 0; turns < 3; turns++) {
                Complex z = Complex.ZERO;
                for (int turn = 0; turn < 500 * turns; turn++) {
                    z = z.step(new Complex(0.25, 0));
                }
                results[turns] = results[turns + 3] = z;
            }
        });
        Check.that(results[0] == Complex.ZERO && results[1] == results[4] && results[1].re < results[2].re && results[2].re < 0.5, "identity");
    }

    public static void stringsListsAndExceptions() throws Exception {
        fitsAndAgrees(index -> {
            String carried = "";
            long sum = 0;
            for (int turn = 0; turn < 8000; turn++) {
                List<Integer> list = new ArrayList<>();
                for (int count = 0; count < turn % 23; count++) {
                    list.add(count * 1000 + index);
                }
                try {
                    sum += list.get(11);
                } catch (IndexOutOfBoundsException tooShort) {
                    carried = carried.substring(carried.length() / 2) + turn;
                }
            }
            return carried + sum;
        });
    }

    /** Survivors move, while an older object, a held lock and identity hashes refer to them. */
    public static void aQueueThatIsFilledAndDrained() throws Exception {
        fitsAndAgrees(index -> {
            Link head = new Link();
            Link tail = head;
            long sum = 0;
            int hash = tail.hashCode();
            for (int turn = 0; turn < 30_000; turn++) {
                synchronized (tail) {
                    sum += tail.hashCode() == hash ? 0 : 1L << 50;
                    tail = tail.next = new Link();
                    for (int size = 0; size < 3; size++) {
                        tail.data = new int[] {turn, index, size};
                    }
                }
                hash = tail.hashCode();
                if (turn > 50) {
                    sum += head.next.data[0];
                    head.next = head.next.next;
                }
            }
            return sum;
        });
    }

    public static void eachIndexFreesWhatItMade() {
        int[] lengths = new int[60_000];
        Gpu.launcher().heapBytes(Check.onCard() ? 64 << 20 : 1 << 20).forEach(lengths.length, index -> lengths[index] = ("n" + index).length());
        Check.equal(6, lengths[59_999]);
    }

    public static void fewerIndexesRunAtOnceIfTheyMust() {
        int[] counts = new int[2000];
        Gpu.launcher().heapBytes(2 << 20).forEach(counts.length, index -> {
            int[] scratch = new int[4000 + index % 2];
            Thread.yield();
            counts[index] += scratch.length + scratch[index];
        });
        Check.equal(8_001_000, java.util.Arrays.stream(counts).sum());
    }

    public static void aFullHeapChangesNothing() {
        Link[] heads = new Link[1];
        Check.fails(OutOfMemoryError.class, () -> SMALL.forEach(1, index -> {
            while (true) {
                Link link = new Link();
                link.next = heads[0];
                heads[0] = link;
            }
        }));
        Check.equal(null, heads[0]);
    }

    private static int depth(int left) {
        return left == 0 ? 0 : 1 + depth(left - 1);
    }

    public static void aFullStack() {
        int[] out = new int[2];
        Check.fails(StackOverflowError.class, () -> Gpu.forEach(300, index -> out[0] = depth(index - 1)));
        Gpu.forEach(1, index -> {
            try {
                depth(-1);
            } catch (StackOverflowError full) {
                out[1] = depth(1000);
            }
        });
        Check.equal(new int[] {0, 1000}, out);
    }
}
