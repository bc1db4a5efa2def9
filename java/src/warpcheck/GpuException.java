package warpcheck;

/** A launch could not run, or could not finish, for a reason that is not the kernel's own exception. */
public class GpuException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** With a message that names the cause. */
    public GpuException(String message) {
        super(message);
    }
}
