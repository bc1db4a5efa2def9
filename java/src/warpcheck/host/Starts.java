package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Where the walk over kept objects starts. Kernels may be given the parts of what is kept and never read
 * the whole, so it starts from a root's fields too, and from the contents of the collections there that
 * the kernels' own reads do not lead into. An object of a class that no kernel has met stays behind.
 */
final class Starts {
    final List<Object> objects = new ArrayList<>();
    /** Has seen the class of each of them. */
    final Plan.Holder holder = new Plan.Holder(false, -1);
    private final Program program;
    private final Map<Class<?>, Plan.Shape> shapes;
    private final Set<Object> opened = Collections.newSetFromMap(new IdentityHashMap<>());
    private final ArrayDeque<Object> containers = new ArrayDeque<>();

    Starts(Program program) {
        this.program = program;
        shapes = program.shapesByClass();
    }

    void addRoot(Object root) {
        add(root);
        for (Class<?> type = root.getClass(); !type.isArray() && program.classes.jdkModule(Classes.nameOf(type)) == null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (!field.getType().isPrimitive() && !Modifier.isStatic(field.getModifiers()) && !field.isSynthetic()) {
                    add(UNSAFE.getReference(root, UNSAFE.objectFieldOffset(field)));
                }
            }
        }
        while (!containers.isEmpty()) {
            Object container = containers.pop();
            if (container instanceof Map<?, ?> map) {
                map.forEach((key, value) -> {
                    add(key);
                    add(value);
                });
            } else {
                (container instanceof Object[] array ? Arrays.asList(array) : (Collection<?>) container).forEach(this::add);
            }
        }
    }

    private void add(Object object) {
        Plan.Shape shape = object == null ? null : shapes.get(object.getClass());
        if (shape != null) {
            objects.add(object);
            if (holder.seen(object.getClass()) == null) {
                holder.seen = new Plan.Seen(object.getClass(), shape, holder.seen);
            }
        }
        if (!leadsOn(shape) && (object instanceof Object[] || object instanceof Collection || object instanceof Map) && opened.add(object)) {
            containers.push(object);
        }
    }

    private static boolean leadsOn(Plan.Shape shape) {
        return shape != null && (shape.read || shape.type.leadsOn);
    }
}
