import warpcheck.Gpu;

/** Exits with status 7 while NVRTC is still compiling its first launch. */
public final class Impatient {
    private Impatient() {}

    public static void main(String[] arguments) throws InterruptedException {
        boolean[] found = new boolean[1];
        new Thread(() -> Gpu.forEach(1, index -> found[index] = ("ab" + index).matches("[a-c]+\\d*7"))).start();
        Thread.sleep(3000);
        System.exit(7);
    }
}
