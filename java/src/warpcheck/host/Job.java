package warpcheck.host;

import warpcheck.Grid;

/** One launch: of {@code count} indexes if there is no grid. */
public record Job(Object kernel, int count, Grid grid, Settings settings) {
    boolean isEmpty() {
        return grid == null ? count == 0 : grid.blocks() == 0;
    }
}
