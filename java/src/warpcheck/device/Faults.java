package warpcheck.device;

/** The exceptions that the JVM itself throws, which get an object only when one is needed. */
public final class Faults {
    public static final int NULL_POINTER = 1;
    public static final int BOUNDS = 2;
    public static final int ZERO = 3;
    public static final int NEGATIVE = 4;
    public static final int CAST = 5;
    public static final int STORE = 6;
    public static final int STACK = 7;

    private Faults() {}

    /** Takes the pending exception, as a handler begins. */
    static Throwable caught() {
        int fault = Device.pendingFault();
        if (fault == 0) {
            return Device.takeThrown();
        }
        Throwable exception = create(fault, Device.faultOperand(0), Device.faultOperand(1));
        Device.adoptFault(exception);
        return exception;
    }

    public static Throwable create(int fault, int first, int second) {
        return switch (fault) {
            case NULL_POINTER -> new NullPointerException();
            case BOUNDS -> new ArrayIndexOutOfBoundsException(
                    second < 0 ? "arraycopy: range out of bounds" : Messages.outOfBounds(first, second));
            case ZERO -> new ArithmeticException("/ by zero");
            case NEGATIVE -> new NegativeArraySizeException(Messages.number(first));
            case CAST -> new ClassCastException();
            case STORE -> new ArrayStoreException();
            default -> new StackOverflowError();
        };
    }
}
