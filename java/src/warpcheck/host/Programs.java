package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.lang.reflect.Field;
import java.lang.reflect.Modifier;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * The program for each kernel. A program grows to cover every class that it has met, so a helper that
 * launches many functions through one lambda gets a program for each, told apart by what it captured.
 */
final class Programs {
    /** The offsets of the fields of a class that are declared as interfaces. */
    private static final ClassValue<long[]> FUNCTIONS = new ClassValue<>() {
        @Override
        protected long[] computeValue(Class<?> type) {
            long[] offsets = {};
            try {
                for (Field field : type.getDeclaredFields()) {
                    if (field.getType().isInterface() && !Modifier.isStatic(field.getModifiers())) {
                        offsets = Arrays.copyOf(offsets, offsets.length + 1);
                        offsets[offsets.length - 1] = UNSAFE.objectFieldOffset(field);
                    }
                }
            } catch (LinkageError fieldOfMissingClass) {
                return new long[0];
            }
            return offsets;
        }
    };

    private final Map<List<Object>, Program> programs = new HashMap<>();

    /** The program of a kernel alone; or, given the classes of some kept objects, the one that starts with it and takes in their other kernels. */
    Program of(Job job, List<Class<?>> kept) {
        List<Object> key = new ArrayList<>(kept);
        key.add(job.grid() == null);
        key.add(job.kernel().getClass());
        for (long offset : FUNCTIONS.get(job.kernel().getClass())) {
            Object function = UNSAFE.getReference(job.kernel(), offset);
            key.add(function == null ? null : function.getClass());
        }
        Program program = programs.get(key);
        if (program == null) {
            program = new Program(new Classes(innermostLoader(Programs.class.getClassLoader(), key), true), !kept.isEmpty());
            programs.put(key, program);
        }
        return program;
    }

    /** Whether a program's loader has the kernel's class, as it must for the kernel to join it. */
    static boolean canTake(Program program, Job job) {
        return innermostLoader(program.classes.loader(), List.of(job.kernel().getClass())) == program.classes.loader();
    }

    /** A kernel of a library's may hold a function of the program's, whose loader sees them both. */
    private static ClassLoader innermostLoader(ClassLoader outermost, List<Object> key) {
        ClassLoader innermost = outermost;
        for (Object part : key) {
            ClassLoader loader = part instanceof Class<?> type ? type.getClassLoader() : null;
            boolean isAbove = loader == null;
            for (ClassLoader above = innermost; above != null; above = above.getParent()) {
                isAbove |= above == loader;
            }
            innermost = isAbove ? innermost : loader;
        }
        return innermost;
    }
}
