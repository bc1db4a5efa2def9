import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.List;
import java.util.zip.Adler32;
import java.util.zip.CRC32;
import warpcheck.Gpu;

/** Printing, the clock and checksums. */
public final class Debugging {
    private Debugging() {}

    private static String printed(Runnable work) {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        PrintStream out = System.out;
        System.setOut(new PrintStream(bytes, true) {
            @Override
            public void println(Object value) {
                synchronized (Thread.currentThread()) {
                    super.println(value);
                }
            }
        });
        try {
            work.run();
        } finally {
            System.setOut(out);
        }
        return bytes.toString();
    }

    private static void chatter(int index) {
        StringBuilder text = new StringBuilder("at ");
        System.out.print(text);
        text.append('!');
        System.out.print(index);
        System.out.print('c');
        System.out.println(0.1f);
        System.out.printf("%03d%n", 7).println((String) null);
        List.of(text).forEach(System.out::println);
        System.out.println();
    }

    public static void aKernelPrintsAsTheJvmDoes() {
        Check.equal(printed(() -> chatter(0)), printed(() -> Gpu.forEach(1, Debugging::chatter)));
    }

    public static void whatAFailedLaunchPrintedIsNotLost() {
        String text = printed(() -> Check.fails(ArithmeticException.class, () -> Gpu.forEach(100, index -> {
            System.out.println(index);
            System.out.print(index == 99 ? String.valueOf(1 / (index - 99)) : "");
        })));
        Check.that(text.lines().anyMatch("99"::equals) && text.lines().distinct().count() == text.lines().count(), text);
    }

    public static void theClockIsTheHosts() {
        long[] time = new long[1];
        long before = System.currentTimeMillis();
        Gpu.forEach(1, index -> time[0] = System.currentTimeMillis());
        Check.that(before <= time[0] && time[0] <= System.currentTimeMillis() + 1, time[0]);
    }

    public static void checksumsAndVoid() throws Exception {
        Check.agree(3, index -> {
            byte[] bytes = {1, -2, (byte) index, 100};
            CRC32 crc = new CRC32();
            Adler32 adler = new Adler32();
            crc.update(bytes);
            crc.update(-index);
            adler.update(bytes, 1, 3);
            adler.update(-index);
            return new Object[] {crc.getValue(), adler.getValue(), void.class.isPrimitive(), void.class};
        });
    }
}
