package warpcheck.host;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Set;

/**
 * What one call of {@code keep} or of a resident's methods names: primitive arrays, which have the same
 * layout in every kernel, and other objects.
 */
public record Kept(List<Object> arrays, List<Object> objects) {
    /** More rows than this move faster packed together, as objects do. */
    private static final int MOST_ARRAYS = 4096;

    /** An array of arrays stands for its rows, unless they are many. */
    public static Kept of(Object[] roots) {
        Kept kept = new Kept(new ArrayList<>(), new ArrayList<>());
        // An array of objects that is passed alone arrives in place of the list of arguments.
        for (Object root : roots.getClass() == Object[].class && roots.length <= MOST_ARRAYS ? roots : new Object[] {roots}) {
            List<Object> rows = new ArrayList<>();
            if (addRows(root, rows)) {
                kept.arrays.addAll(rows);
            } else {
                kept.objects.add(root);
            }
        }
        Set<Object> seen = Collections.newSetFromMap(new IdentityHashMap<>());
        kept.arrays.removeIf(array -> !seen.add(array));
        return kept;
    }

    /** Says whether the root is made of a few primitive arrays and nothing else. */
    private static boolean addRows(Object root, List<Object> rows) {
        if (root instanceof Object[] parts) {
            return holdsOnlyRows(parts) && Arrays.stream(parts).allMatch(part -> addRows(part, rows));
        }
        return root == null || isPrimitiveArray(root.getClass()) && rows.add(root) && rows.size() <= MOST_ARRAYS;
    }

    private static boolean holdsOnlyRows(Object[] rows) {
        if (isPrimitiveArray(rows.getClass())) {
            return true;
        }
        for (Object row : rows) {
            if (row != null && !isPrimitiveArray(row.getClass())) {
                return false;
            }
        }
        return rows.getClass() == Object[].class;
    }

    /** Of any number of dimensions. */
    private static boolean isPrimitiveArray(Class<?> type) {
        return type.isArray() && (type.getComponentType().isPrimitive() || isPrimitiveArray(type.getComponentType()));
    }
}
