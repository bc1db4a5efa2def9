package warpcheck.host;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** Kernels that lay objects out in one way: what the compiler has been told of their objects, and their code. */
final class Program {
    /** How many buckets the last walk from some roots needed, which the next is likely to need too. */
    static final class Demand {
        int buckets = ObjectTable.SMALLEST;

        void fit(long objects) {
            if (objects >= 1 << 29) {
                throw new OutOfMemoryError("a launch can take at most 2^29 objects to the device");
            }
            buckets = Math.max(ObjectTable.SMALLEST, 4 * Integer.highestOneBit((int) objects));
        }
    }

    /** An object of a class, or the {@code Class} object for it, in a holder. */
    private record Sighting(boolean inArray, int holder, Class<?> type, boolean isMirror) {
        // A record's own methods are linked at their first use, which slows the first launch.
        @Override
        public boolean equals(Object other) {
            return other instanceof Sighting that && inArray == that.inArray && holder == that.holder && type == that.type && isMirror == that.isMirror;
        }

        @Override
        public int hashCode() {
            return 31 * holder + type.hashCode();
        }
    }

    final long handle;
    final Classes classes;
    final Demand launchDemand = new Demand();
    final Demand keptDemand = new Demand();
    private final Map<Class<?>, String> names = new HashMap<>();
    private final Map<String, Class<?>> lambdaClasses = new HashMap<>();
    private final Map<Sighting, Integer> shapeNumbers = new HashMap<>();
    private final Set<Sighting> unreported = new HashSet<>();
    private final Map<Class<?>, Integer> mirrorNumbers = new HashMap<>();
    private final List<Binary> binaries = new ArrayList<>();
    private final boolean[] entered = new boolean[2];
    private Plan plan;
    private boolean hasNews;

    /** One that {@code keeps} objects on the device is shared by all the kernels that use them. */
    Program(Classes classes, boolean keeps) {
        this.classes = classes;
        handle = Native.newProgram(classes, keeps);
    }

    /** Makes it ready for kernels that take an index, or for those that run in a grid. */
    Program enter(boolean indexed) {
        if (!entered[indexed ? 1 : 0]) {
            Native.enter(handle, indexed);
            entered[indexed ? 1 : 0] = hasNews = true;
        }
        return this;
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
        Plan.Seen seen = holder.seen(object.getClass());
        return seen != null ? seen.shape() : lookUp(holder, object);
    }

    private synchronized Plan.Shape lookUp(Plan.Holder holder, Object object) {
        boolean isMirror = object instanceof Class;
        Sighting sighting = new Sighting(holder.isArray, holder.number, isMirror ? (Class<?>) object : object.getClass(), isMirror);
        Integer number = shapeNumbers.get(sighting);
        Plan.Shape shape = number == null || number >= plan.shapes.length ? null : plan.shapes[number];
        if (shape != null) {
            plan.bind(shape.type);
        } else if (number == null) {
            unreported.add(sighting);
        }
        if (!isMirror) {
            holder.seen = new Plan.Seen(sighting.type, shape, holder.seen);
        }
        return shape;
    }

    /** Tells the compiler what a walk has found, in an order that does not depend on its threads, so that the code is the same each time. */
    void reportNews() {
        if (unreported.isEmpty()) {
            return;
        }
        List<Sighting> news = new ArrayList<>(unreported);
        unreported.clear();
        hasNews = true;
        news.sort(Comparator.comparing(it -> it.type.getName() + ' ' + it.holder + it.inArray + it.isMirror));
        for (Sighting it : news) {
            String obstacle = obstacleTo(it.type);
            if (obstacle != null) {
                Native.refuse(handle, it.inArray, it.holder, obstacle);
            }
            shapeNumbers.put(it, Native.observe(handle, it.inArray, it.holder, nameOf(it.type), it.isMirror));
        }
    }

    int observe(Plan.Holder holder, String type) {
        hasNews = true;
        return Native.observe(handle, holder.isArray, holder.number, type, false);
    }

    private String obstacleTo(Class<?> type) {
        if (type.isHidden()) {
            return Lambdas.isLambda(type) ? null : "it reaches an object of the hidden class " + type.getName() + ", which has no class file";
        }
        boolean isVisible = isVisible(Classes.nameOf(type), type);
        return isVisible ? null : "it reaches a " + type.getName() + ", a class that the kernel's own class loader does not have";
    }

    private String nameOf(Class<?> type) {
        String name = names.get(type);
        if (name == null) {
            name = type.isHidden() ? Lambdas.identify(handle, type) : Classes.nameOf(type);
            if (type.isHidden()) {
                lambdaClasses.putIfAbsent(name, type);
            }
            names.put(type, name);
        }
        return name;
    }

    /** The one shape of each class that has been met on the host, in a program that keeps objects. */
    Map<Class<?>, Plan.Shape> shapesByClass() {
        Map<Class<?>, Plan.Shape> shapes = new HashMap<>();
        shapeNumbers.forEach((sighting, number) -> {
            if (!sighting.isMirror && number < plan.shapes.length) {
                plan.bind(plan.shapes[number].type);
                shapes.put(sighting.type, plan.shapes[number]);
            }
        });
        return shapes;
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
    synchronized int numberOf(Class<?> mirrored) {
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
