package warpcheck.host;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import warpcheck.UnsupportedKernelException;

/** One kernel class, what the compiler has been told of its objects, and its code. */
final class Program {
    final long handle;
    final Classes classes;
    private final Map<Class<?>, String> names = new HashMap<>();
    private final Map<String, Class<?>> lambdaClasses = new HashMap<>();
    /** The shape that each class has in each holder. A list of the three is the key. */
    private final Map<List<Object>, Integer> observed = new HashMap<>();
    private final Map<Class<?>, Integer> mirrorNumbers = new HashMap<>();
    private final List<Binary> binaries = new ArrayList<>();
    private Plan plan;
    private boolean hasNews;

    Program(Classes classes, boolean indexed) {
        this.classes = classes;
        handle = Native.newProgram(classes, indexed);
    }

    /** The plan for all that has been observed. */
    Plan plan() {
        if (plan == null || hasNews) {
            plan = null;
            mirrorNumbers.clear();
            while (!binaries.isEmpty()) {
                binaries.remove(0).close();
            }
            plan = new Plan(this, new Wire(Native.plan(handle)));
            hasNews = false;
        }
        return plan;
    }

    /** Whether something has been observed since the plan was made. */
    boolean hasNews() {
        return hasNews;
    }

    /** The shape of an object in a holder, or null if that is news to the compiler. */
    Plan.Shape shapeIn(Plan.Holder holder, Object object) {
        boolean isMirror = object instanceof Class;
        Class<?> type = isMirror ? (Class<?>) object : object.getClass();
        List<Object> key = List.of(holder.isArray ? ~holder.number : holder.number, type, isMirror);
        Integer number = observed.get(key);
        if (number == null) {
            observed.put(key, observe(holder, nameOf(type), isMirror));
        }
        Plan.Shape shape = number == null || number >= plan.shapes.length ? null : plan.shapes[number];
        if (shape != null) {
            plan.bind(shape.type);
        }
        if (!isMirror) {
            holder.lastClass = type;
            holder.lastShape = shape;
        }
        return shape;
    }

    int observe(Plan.Holder holder, String type, boolean isMirror) {
        int shape = Native.observe(handle, holder.isArray, holder.number, type, isMirror);
        hasNews = true;
        return shape;
    }

    private String nameOf(Class<?> type) {
        String name = names.get(type);
        if (name == null) {
            name = type.isHidden() ? Lambdas.identify(handle, type) : Classes.nameOf(type);
            if (type.isHidden()) {
                lambdaClasses.putIfAbsent(name, type);
            } else if (!isVisible(name, type)) {
                throw new UnsupportedKernelException("it reaches a " + type.getName() + ", a class that the kernel's own class loader does not have");
            }
            names.put(type, name);
        }
        return name;
    }

    private boolean isVisible(String name, Class<?> type) {
        try {
            return classes.find(name) == type;
        } catch (NoClassDefFoundError missing) {
            return false;
        }
    }

    Class<?> hostClass(Plan.Type type) {
        if (type.recipe == null) {
            return classes.find(type.name);
        }
        if (!lambdaClasses.containsKey(type.name)) {
            Class<?> made = type.recipe.makeClass(classes);
            lambdaClasses.put(type.name, made);
            names.put(made, type.name);
        }
        return lambdaClasses.get(type.name);
    }

    /** The number of the class that a {@code Class} object stands for. */
    int numberOf(Class<?> mirrored) {
        Integer number = mirrorNumbers.get(mirrored);
        for (int index = 0; number == null; index++) {
            if (plan.types[index].name.equals(nameOf(mirrored))) {
                number = index;
                mirrorNumbers.put(mirrored, number);
            }
        }
        return number;
    }

    /** The code for the current plan, compiled and loaded if it has not been. */
    Binary binary(long session, int[] variant) {
        for (Binary binary : binaries) {
            if (java.util.Arrays.equals(binary.variant, variant)) {
                return binary;
            }
        }
        binaries.add(new Binary(session, Native.compile(handle, variant), variant, plan));
        return binaries.get(binaries.size() - 1);
    }
}
