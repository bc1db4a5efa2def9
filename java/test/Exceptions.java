import java.util.ArrayList;
import java.util.List;
import warpcheck.Gpu;

/** Throwing, catching, and what reaches the caller. */
public final class Exceptions {
    private Exceptions() {}

    static final class Refused extends Exception {
        private static final long serialVersionUID = 1;
        final int code;

        Refused(int code, Throwable cause) {
            super("refused " + code, cause);
            this.code = code;
        }
    }

    record Resource(StringBuilder log, boolean breaks) implements AutoCloseable {
        @Override
        public void close() {
            log.append(" closed");
            if (breaks) {
                throw new IllegalStateException("closing");
            }
        }
    }

    private static int provoke(int kind) throws Refused {
        int[] numbers = kind == 0 ? null : new int[3];
        Object[] strings = new String[1];
        switch (kind) {
            case 0, 1 -> numbers[kind * 3] = 1;
            case 2 -> numbers[0] = 1 / (kind - 2);
            case 3 -> numbers[0] = (int) (1L % (kind - 3));
            case 4 -> numbers = (new int[2][-kind])[1].clone();
            case 5 -> numbers = (int[]) (Object) strings;
            case 6 -> strings[0] = kind;
            case 7 -> throw new Refused(kind, new ArithmeticException("cause"));
            case 8 -> new ArrayList<>(List.of(1)).get(kind);
            case 9 -> "text".charAt(kind);
            case 10 -> Integer.parseInt("x1");
            case 11 -> Math.addExact(Integer.MAX_VALUE, kind);
            case 12 -> System.arraycopy(numbers, 2, numbers, 0, 2);
            case 13 -> System.arraycopy(new Object[] {kind}, 0, strings, 0, 1);
            case 14 -> java.util.Objects.checkFromToIndex(kind, 3, 5);
            case 15 -> throw null;
            default -> { }
        }
        return numbers.length;
    }

    public static void implicitAndExplicit() throws Exception {
        Check.agree(17, index -> {
            try {
                return provoke(index);
            } catch (NullPointerException | ClassCastException | ArrayStoreException unspecifiedMessage) {
                return unspecifiedMessage.getClass();
            } catch (Refused refused) {
                return refused.code + refused.toString() + refused.getCause();
            } catch (RuntimeException other) {
                return index == 12 ? other.getClass() : other.toString();
            }
        });
    }

    @SuppressWarnings("finally")
    private static int overridden(int index, StringBuilder log) {
        for (int turn = 0; ; turn++) {
            try {
                try {
                    log.append(10 / (index - turn));
                    if (turn > 2) {
                        return turn;
                    }
                } finally {
                    log.append('f');
                    if (turn == 1) {
                        continue;
                    }
                }
            } catch (ArithmeticException zero) {
                return -turn;
            }
        }
    }

    public static void finallyAndResources() throws Exception {
        Check.agree(8, index -> {
            StringBuilder log = new StringBuilder();
            int result = overridden(index, log);
            try (Resource resource = new Resource(log, index % 2 == 0)) {
                result += 100 / (index / 4) + resource.log().toString().length();
            } catch (RuntimeException thrown) {
                log.append(thrown.getMessage()).append(thrown.getSuppressed().length);
            }
            return result + " " + log;
        });
    }

    /** An inner loop's checks move in front of it, which must not move the exception. */
    public static void loopsStopAtTheRightIndex() throws Exception {
        int[] starts = {0, 5, -1, Integer.MAX_VALUE - 3, Integer.MIN_VALUE, 1 << 30};
        Check.agree(starts.length * 40, index -> {
            int[] data = new int[20 + index % 3];
            int[] maybe = index % 5 == 0 ? null : data;
            int start = starts[index / 40];
            int length = index % 40;
            int done = 0;
            try {
                for (int at = start; at <= start + length % 8; at++) {
                    data[4 * (at - start) + (at & 0) + start * 4] += ++done;
                }
                for (int at = length; at > 0; at -= 3) {
                    data[at - 1] += at < 9 ? maybe[0] : done++;
                }
            } catch (ArrayIndexOutOfBoundsException | NullPointerException stopped) {
                done = -done;
            }
            return new Object[] {data, done};
        });
    }

    @SuppressWarnings("unchecked")
    private static <T extends Throwable> void sneak(Throwable thrown) throws T {
        throw (T) thrown;
    }

    public static void uncaughtOnesKeepClassMessageAndLine() {
        for (int kind = 0; kind < 16; kind++) {
            int chosen = kind;
            Runnable work = () -> {
                try {
                    provoke(chosen);
                } catch (Refused refused) {
                    Exceptions.<RuntimeException>sneak(refused);
                }
            };
            Throwable expected = null;
            try {
                work.run();
            } catch (Throwable thrown) {
                expected = thrown;
            }
            Throwable found = Check.fails(expected.getClass(), () -> Gpu.forEach(1, index -> work.run()));
            Check.equal(frameIn(expected, "provoke"), frameIn(found, "provoke"));
            Check.that(frameIn(found, "uncaughtOnesKeepClassMessageAndLine") != null, "the caller's frames follow");
            if (!List.of(0, 5, 12, 13, 15).contains(kind)) {
                Check.equal(expected.getMessage(), found.getMessage());
            }
        }
    }

    private static String frameIn(Throwable thrown, String method) {
        for (StackTraceElement frame : thrown.getStackTrace()) {
            if (frame.getMethodName().equals(method)) {
                return frame.getFileName() + ":" + frame.getLineNumber();
            }
        }
        return null;
    }
}
