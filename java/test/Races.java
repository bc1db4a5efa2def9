import java.util.function.LongToIntFunction;
import warpcheck.Gpu;
import warpcheck.Grid;

/** Kernels for {@code warpcheck verify}, whose test names their lines. */
final class Races {
    static int total;

    private Races() {}

    static void field(int[] values) {
        Gpu.forEach(values.length, index -> total += values[index]);
    }

    static void pixels(byte[] colours) {
        Gpu.forEach(colours.length / 3, index -> colours[3 * index] = (byte) (Math.sqrt(colours[3 * index + 1]) + index / total));
    }

    static void rows(double[][] matrix) {
        Gpu.forEach(matrix.length, row -> matrix[row][matrix[row].length - 1] += row);
    }

    static void transposed(double[][] matrix) {
        Gpu.forEach(matrix.length, row -> matrix[row][1] = matrix[2][row] + row);
    }

    static void locked(int[] values) {
        Gpu.forEach(values.length, index -> {
            int[] lock = values;
            synchronized (lock) {
                values[0]++;
            }
        });
    }

    static void unknownFunction(int[] values, LongToIntFunction place) {
        Gpu.forEach(values.length, index -> values[place.applyAsInt(index)] = index);
    }

    /** Free of races only because the block is 8 wide. */
    static void tile() {
        Gpu.launch(Grid.of(1, 1, 8, 4), () -> Gpu.sharedInts(32)[8 * Gpu.threadY() + Gpu.threadX()] = Gpu.threadX());
    }
}
