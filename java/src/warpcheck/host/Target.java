package warpcheck.host;

import java.util.List;
import warpcheck.GpuException;

/** What kernels run on. The property {@code warpcheck.device} chooses: auto, gpu, jvm or emulator. */
public abstract class Target {
    private static Target[] targets;

    Target() {}

    public static synchronized Target of(int ordinal) {
        if (ordinal >= count()) {
            throw new IndexOutOfBoundsException("there is no device " + ordinal);
        }
        if (targets[ordinal] == null) {
            targets[ordinal] = new Session(Native.openCard(ordinal));
        }
        return targets[ordinal];
    }

    public static synchronized int count() {
        if (targets == null) {
            targets = choose(System.getProperty("warpcheck.device", "auto"));
        }
        return targets.length;
    }

    public static synchronized boolean isCompiled() {
        return count() > 1 || !(targets[0] instanceof JvmThreads);
    }

    private static Target[] choose(String choice) {
        if (choice.equals("jvm")) {
            return new Target[] {new JvmThreads(null)};
        }
        if (!List.of("auto", "gpu", "emulator").contains(choice)) {
            throw new GpuException("warpcheck.device is auto, gpu, jvm or emulator, not " + choice);
        }
        String obstacle = Native.load();
        if (obstacle == null && choice.equals("emulator")) {
            return new Target[] {new Session(Native.openEmulator(Integer.getInteger("warpcheck.emulator.arch", 0)))};
        }
        obstacle = obstacle == null ? Native.whyNoCard() : obstacle;
        if (obstacle == null) {
            return new Target[Native.cardCount()];
        }
        if (choice.equals("auto")) {
            return new Target[] {new JvmThreads(obstacle)};
        }
        throw new GpuException("there is no GPU to run on: " + obstacle);
    }

    public abstract void run(Job job);

    /** Only a device with memory of its own has anything to do for these four. */
    public void keep(Kept kept) {}

    public void upload(Kept kept, Kept some) {}

    public void download(Kept kept, Kept some) {}

    public void release(Kept kept) {}

    public abstract String name();

    /** One of the driver's device attributes, by its number, or 0 if this is no GPU. */
    public abstract int attribute(int number);

    /** The compute capability, times ten. */
    public abstract int capability();

    public abstract long memory(boolean total);

    /** Throws anything, checked or not, as the kernel did. */
    @SuppressWarnings("unchecked")
    public static <T extends Throwable> RuntimeException rethrow(Throwable thrown) throws T {
        throw (T) thrown;
    }
}
