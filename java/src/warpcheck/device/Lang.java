package warpcheck.device;

/** Stands in for natives of {@code Object}, {@code Class} and {@code Array}, and tests a switch's labels. */
final class Lang {
    private Lang() {}

    static Object clone(Object original) throws CloneNotSupportedException {
        if (original instanceof Cloneable) {
            return Device.copyOf(original);
        }
        throw new CloneNotSupportedException(original.getClass().getName());
    }

    static boolean isInstance(Class<?> type, Object object) {
        return object != null && Device.isSubtype(object.getClass(), type);
    }

    static boolean isAssignableFrom(Class<?> type, Class<?> other) {
        return Device.isSubtype(java.util.Objects.requireNonNull(other), type);
    }

    static Object cast(Class<?> type, Object object) {
        if (object != null && !isInstance(type, object)) {
            throw new ClassCastException("Cannot cast " + object.getClass().getName() + " to " + type.getName());
        }
        return object;
    }

    static Object[] getEnumConstants(Class<?> type) {
        Object[] constants = Device.enumConstants(type);
        return constants == null ? null : constants.clone();
    }

    static Object newInstance(Class<?> component, int length) {
        if (length < 0) {
            throw new NegativeArraySizeException(Messages.number(length));
        }
        return Device.newArray(java.util.Objects.requireNonNull(component), length);
    }

    static boolean matches(Object selector, Enum<?> label) {
        return selector == label;
    }

    static boolean matches(Object selector, String label) {
        return label.equals(selector);
    }

    static boolean matches(Object selector, int label) {
        return selector instanceof Number number
                ? number.intValue() == label
                : selector instanceof Character character && character == label;
    }
}
