package warpcheck.host;

import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.trifort.rootbeer.runtime.Kernel;

/**
 * Makes up the classes of a kernel's data, where there is no launch to look at. A field is taken to
 * hold its declared class, the program's classes and lambdas below that, and the usual collection.
 */
final class Assumptions {
    private static final String TEMPLATE = "org/trifort/rootbeer/runtime/DeviceContext$Template";
    private static final List<Class<?>> COLLECTIONS = List.of(ArrayList.class, HashMap.class, HashSet.class, ArrayDeque.class, TreeMap.class);

    private final Program program;
    private final List<Class<?>> ownClasses;
    private final String kernel;
    private final boolean rootbeer;
    private final Set<List<Object>> done = new HashSet<>();
    /** The holders that need a class, with what they are declared as, and those that have one. */
    private final Map<List<Object>, String> wanted = new LinkedHashMap<>();
    private final Set<List<Object>> filled = new HashSet<>();
    /** The classes that are taken to have instances, and the shapes that are taken to be arrays of objects. */
    private final Set<String> assumed = new HashSet<>();
    private final Map<Integer, Class<?>> arrays = new TreeMap<>();
    /** The type arguments of the program's fields, which are what a collection's Object stands for. */
    private final Set<Class<?>> typeArguments = new LinkedHashSet<>();

    Assumptions(Program program, List<Class<?>> ownClasses, String kernel, boolean rootbeer) {
        this.program = program;
        this.ownClasses = ownClasses;
        this.kernel = kernel;
        this.rootbeer = rootbeer;
    }

    /** The lambdas in a class: the compiler's name for each, and the name of the method that it runs. */
    static List<String[]> lambdas(long program, Class<?> owner, Class<?> implemented) {
        return Native.lambdas(program, Classes.nameOf(owner), Classes.nameOf(implemented)).lines().map(line -> line.split("\t")).toList();
    }

    /** Returns null, or a description of data that the kernel reads and that no class was found for. */
    String settle() {
        long memory = Native.openEmulator(0);
        Image image = new Image(memory, new Residents(memory));
        do {
            // The JDK's static fields are real, and are walked as for a launch.
            Plan plan = program.plan();
            image.build(program, plan, program.launchDemand, roots -> roots.addStatics(null));
            for (Plan.Slot slot : new TreeMap<>(plan.slots).values()) {
                if (slot.kind == Kind.REFERENCE && slot.read) {
                    assumeField(slot, plan.types[slot.owner].name);
                }
            }
            for (Map.Entry<Integer, Class<?>> array : new TreeMap<>(arrays).entrySet()) {
                if (array.getKey() < plan.shapes.length && plan.shapes[array.getKey()].read) {
                    assumeAny(plan.shapes[array.getKey()], array.getValue().getComponentType());
                }
            }
        } while (program.hasNews());
        wanted.keySet().removeAll(filled);
        return wanted.values().stream().findFirst().orElse(null);
    }

    private void assumeField(Plan.Slot slot, String owner) {
        if (slot.isRoot) {
            assume(slot, rootbeer ? TEMPLATE : kernel, null);
        } else if (slot.isStatic ? slot.base == null && !slot.isLog : assumed.contains(owner)) {
            Class<?> declared = MethodType.fromMethodDescriptorString("()" + slot.descriptor, program.classes.loader()).returnType();
            if (declared == Kernel.class) {
                assume(slot, kernel, null);
                return;
            }
            Field field = owner.contains(".") || program.classes.jdkModule(owner) != null ? null : Internals.field(program.classes.find(owner), slot.name);
            addTypeArguments(field == null ? null : field.getGenericType());
            assumeAny(slot, declared);
        }
    }

    private void addTypeArguments(Type type) {
        if (type instanceof ParameterizedType generic) {
            for (Type argument : generic.getActualTypeArguments()) {
                Type raw = argument instanceof ParameterizedType nested ? nested.getRawType() : argument;
                if (raw instanceof Class<?> plain && plain != Object.class) {
                    typeArguments.add(plain);
                }
                addTypeArguments(argument);
            }
        }
    }

    private void assumeAny(Plan.Holder holder, Class<?> declared) {
        String what = holder instanceof Plan.Slot slot ? "the field " + slot.name : "an array's elements";
        wanted.putIfAbsent(List.of(holder.isArray, holder.number), what + ", of type " + declared.getTypeName());
        if (declared == Object.class) {
            List.copyOf(typeArguments).forEach(argument -> assumeAny(holder, argument));
            return;
        }
        List<Class<?>> candidates = new ArrayList<>(ownClasses);
        candidates.add(declared);
        COLLECTIONS.stream().filter(declared::isAssignableFrom).findFirst().ifPresent(candidates::add);
        for (Class<?> type : candidates) {
            boolean isConcrete = type.isArray() || !Modifier.isAbstract(type.getModifiers());
            if (declared.isAssignableFrom(type) && isConcrete && type != Class.class) {
                assume(holder, Classes.nameOf(type), type);
            }
        }
        if (declared.isInterface() && done.add(List.of(holder.isArray, holder.number, declared))) {
            ownClasses.forEach(owner -> lambdas(program.handle, owner, declared).forEach(lambda -> assume(holder, lambda[0], null)));
        }
    }

    private void assume(Plan.Holder holder, String name, Class<?> known) {
        if (!done.add(List.of(holder.isArray, holder.number, name))) {
            return;
        }
        filled.add(List.of(holder.isArray, holder.number));
        int shape = program.observe(holder, name);
        assumed.add(name);
        Class<?> type = known != null || name.contains(".") ? known : program.classes.find(name);
        if (type != null && type.isArray()) {
            arrays.put(shape, type);
        }
        for (; type != null; type = type.getSuperclass()) {
            assumed.add(Classes.nameOf(type));
        }
    }
}
