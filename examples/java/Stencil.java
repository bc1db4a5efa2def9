import warpcheck.Gpu;
import warpcheck.Grid;
import warpcheck.IndexKernel;

/** Kernels for {@code warpcheck verify}: two that are free of races, and two that are not. */
public final class Stencil {
    private Stencil() {}

    record Smooth(float[] in, float[] out) implements IndexKernel {
        @Override
        public void run(int index) {
            out[index + 1] = (in[index] + in[index + 1] + in[index + 2]) / 3;
        }
    }

    record SmoothInPlace(float[] values) implements IndexKernel {
        @Override
        public void run(int index) {
            values[index + 1] = (values[index] + values[index + 1] + values[index + 2]) / 3;
        }
    }

    static void reverse(int[] values) {
        Gpu.launch(Grid.of(values.length / 256, 256), () -> {
            int[] tile = Gpu.sharedInts(256);
            tile[Gpu.threadX()] = values[Gpu.globalX()];
            Gpu.barrier();
            values[Gpu.globalX()] = tile[255 - Gpu.threadX()];
        });
    }

    static void reverseWithoutBarrier(int[] values) {
        Gpu.launch(Grid.of(values.length / 256, 256), () -> {
            int[] tile = Gpu.sharedInts(256);
            tile[Gpu.threadX()] = values[Gpu.globalX()];
            values[Gpu.globalX()] = tile[255 - Gpu.threadX()];
        });
    }
}
