package warpcheck.host;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import warpcheck.GpuException;

/** A kernel that is compiled and loaded. */
final class Binary {
    /** What it was compiled for, as {@link Session#variant} gives it. */
    final int[] variant;
    final long code;
    final int kernel;
    final boolean allocates;
    final boolean takesTurns;
    final boolean reclaims;
    final boolean hasManyTemporaries;
    final boolean recursive;
    final int sharedBytes;
    final int residentBlocks;
    /** For each parameter, the earlier one that holds it, or -1 if it is static. */
    final int[] holders;
    /** For each parameter, its field, or null if it is its holder's length. */
    final Plan.Slot[] slots;
    private final long session;

    Binary(long session, long code, int[] variant, Plan plan) {
        this.session = session;
        this.code = code;
        this.variant = variant;
        Wire in = new Wire(Native.describeCode(code));
        allocates = in.flag();
        takesTurns = in.flag();
        reclaims = in.flag();
        hasManyTemporaries = in.flag();
        recursive = in.flag();
        sharedBytes = in.number();
        holders = new int[in.number()];
        slots = new Plan.Slot[holders.length];
        for (int index = 0; index < holders.length; index++) {
            holders[index] = in.number();
            slots[index] = plan.slots.get(in.number());
        }
        try {
            dump(code);
            kernel = Native.load(session, code);
        } catch (RuntimeException | Error failure) {
            Native.freeCode(code);
            throw failure;
        }
        residentBlocks = Math.max(1, Native.residentBlocks(session, kernel, variant[0] * variant[1] * variant[2]));
    }

    private static void dump(long code) {
        String folder = System.getProperty("warpcheck.dump");
        try {
            if (folder != null) {
                Files.writeString(Files.createTempFile(Files.createDirectories(Path.of(folder)), "kernel", ".cu"), Native.cuda(code));
            }
        } catch (IOException cause) {
            throw new GpuException("cannot write to the folder that warpcheck.dump names: " + cause);
        }
    }

    void close() {
        Native.unload(session, kernel);
        Native.freeCode(code);
    }
}
