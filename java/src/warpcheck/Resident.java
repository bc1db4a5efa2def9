package warpcheck;

import java.util.ArrayList;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;
import warpcheck.host.Target;

/**
 * Primitive arrays that stay on the device between launches. Kernels use them as before, but see and
 * change the device's copies, which reach the host at {@link #download} and {@link #close}.
 */
public final class Resident implements AutoCloseable {
    private final Target target;
    private final List<Object> arrays;
    private boolean closed;

    Resident(Target target, Object[] roots) {
        this.target = target;
        arrays = leaves(roots);
        target.keep(arrays);
    }

    /** Copies the host's contents to the device: of these arrays, or of all if none is named. */
    public synchronized void upload(Object... some) {
        target.copyKept(chosen(some), true);
    }

    /** Copies the device's contents to the host: of these arrays, or of all if none is named. */
    public synchronized void download(Object... some) {
        target.copyKept(chosen(some), false);
    }

    /** Downloads what kernels have changed, unless a failed launch has spoilt it, and frees the device's copies. */
    @Override
    public synchronized void close() {
        if (!closed) {
            closed = true;
            target.release(arrays);
        }
    }

    private List<Object> chosen(Object[] some) {
        if (closed) {
            throw new IllegalStateException("these arrays are no longer on the device");
        }
        return some.length == 0 ? arrays : leaves(some);
    }

    private static List<Object> leaves(Object[] roots) {
        List<Object> found = new ArrayList<>();
        collect(roots, Collections.newSetFromMap(new IdentityHashMap<>()), found);
        return found;
    }

    private static void collect(Object array, Set<Object> seen, List<Object> found) {
        if (array == null || !seen.add(array)) {
            return;
        }
        if (array instanceof Object[] rows) {
            for (Object row : rows) {
                collect(row, seen, found);
            }
        } else if (array.getClass().isArray()) {
            found.add(array);
        } else {
            throw new IllegalArgumentException("only primitive arrays can stay on the device, not a " + array.getClass().getName());
        }
    }
}
