import java.util.concurrent.atomic.AtomicLong;

/** A backtracker: counts the placings of queens, with a task for each way to fill the first rows. */
public class Queens extends Bench {
    static final int SIZE = SCALE < 1 ? 7 : 15;
    static final int GIVEN = SCALE < 1 ? 2 : 6;

    static final class Board {
        final boolean[] columns = new boolean[SIZE];
        final boolean[] rising = new boolean[2 * SIZE];
        final boolean[] falling = new boolean[2 * SIZE];

        boolean isFree(int row, int column) {
            return !columns[column] && !rising[row + column] && !falling[row - column + SIZE];
        }

        void set(int row, int column, boolean taken) {
            columns[column] = rising[row + column] = falling[row - column + SIZE] = taken;
        }

        long completions(int row) {
            if (row == SIZE) {
                return 1;
            }
            long count = 0;
            for (int column = 0; column < SIZE; column++) {
                if (isFree(row, column)) {
                    set(row, column, true);
                    count += completions(row + 1);
                    set(row, column, false);
                }
            }
            return count;
        }
    }

    public Queens() {}

    @Override
    Object run(Loop loop) {
        AtomicLong total = new AtomicLong();
        loop.forEach((int) Math.pow(SIZE, GIVEN), task -> {
            Board board = new Board();
            for (int row = 0, rest = task; row < GIVEN; row++, rest /= SIZE) {
                if (!board.isFree(row, rest % SIZE)) {
                    return;
                }
                board.set(row, rest % SIZE, true);
            }
            total.addAndGet(board.completions(GIVEN));
        });
        return total.get();
    }
}
