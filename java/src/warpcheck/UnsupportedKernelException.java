package warpcheck;

/** A kernel does something that cannot run on the GPU. The message says what, and through which calls. */
public final class UnsupportedKernelException extends GpuException {
    private static final long serialVersionUID = 1;

    /** With the reason and, line by line, the calls that lead to it. */
    public UnsupportedKernelException(String message) {
        super("this kernel cannot run on the GPU: " + message);
    }
}
