package warpcheck.host;

import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.util.HashMap;
import java.util.Map;

/** What kernels ask of {@code Class} objects. The host answers before the launch, and sends the answers as fields. */
final class ClassFacts {
    /** Kept, so that asking twice gives the same object. */
    private static final ClassValue<Map<String, Object>> ANSWERS = new ClassValue<>() {
        @Override
        protected Map<String, Object> computeValue(Class<?> type) {
            return new HashMap<>();
        }
    };

    private ClassFacts() {}

    static Object answer(Class<?> type, String question) {
        Map<String, Object> answers = ANSWERS.get(type);
        synchronized (answers) {
            if (!answers.containsKey(question)) {
                answers.put(question, compute(type, question));
            }
            return answers.get(question);
        }
    }

    private static Object compute(Class<?> type, String question) {
        return switch (question) {
            case "getName()" -> type.getName();
            case "getSimpleName()" -> type.getSimpleName();
            case "getTypeName()" -> type.getTypeName();
            case "getCanonicalName()" -> type.getCanonicalName();
            case "toString()" -> type.toString();
            case "isArray()" -> type.isArray();
            case "isInterface()" -> type.isInterface();
            case "isPrimitive()" -> type.isPrimitive();
            case "isEnum()" -> type.isEnum();
            case "isRecord()" -> type.isRecord();
            case "desiredAssertionStatus()" -> type.desiredAssertionStatus();
            case "getComponentType()", "componentType()" -> type.getComponentType();
            case "getSuperclass()" -> type.getSuperclass();
            case "getEnumConstantsShared()", "enumConstants()" -> type.getEnumConstants();
            case "enumConstantDirectory()" -> constantsByName(type);
            case "comparableClass()" -> comparesToItself(type) ? type : null;
            default -> throw new AssertionError(question);
        };
    }

    private static Map<String, Object> constantsByName(Class<?> type) {
        Map<String, Object> constants = new HashMap<>();
        for (Object constant : type.isEnum() ? type.getEnumConstants() : new Object[0]) {
            constants.put(((Enum<?>) constant).name(), constant);
        }
        return constants;
    }

    /** The test by which a hash map orders the keys of a crowded bucket. */
    private static boolean comparesToItself(Class<?> type) {
        for (Type implemented : type.getGenericInterfaces()) {
            if (implemented instanceof ParameterizedType generic && generic.getRawType() == Comparable.class) {
                return generic.getActualTypeArguments()[0] == type;
            }
        }
        return false;
    }
}
