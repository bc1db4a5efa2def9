package warpcheck.host;

import static warpcheck.host.Internals.UNSAFE;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import warpcheck.device.Separator;

/** What the compiler wants sent to the device, and where each thing goes. */
final class Plan {
    /** A class that has been met in a holder, with its shape there if the compiler knew of it, and those met before. */
    record Seen(Class<?> type, Shape shape, Seen earlier) {}

    /** A field, or the elements of arrays of one shape. */
    static class Holder {
        final boolean isArray;
        final int number;
        /** Threads read it without a lock, which its final fields make safe. */
        Seen seen;

        Holder(boolean isArray, int number) {
            this.isArray = isArray;
            this.number = number;
        }

        Seen seen(Class<?> type) {
            Seen found = seen;
            while (found != null && found.type != type) {
                found = found.earlier;
            }
            return found;
        }
    }

    /** A field that the kernel uses. */
    static final class Slot extends Holder {
        final int owner;
        final int kind;
        final int offset;
        final boolean isStatic;
        final boolean read;
        final boolean changed;
        final String name;
        final String descriptor;
        /** Whether it is the answer to a question about a class, which {@link ClassFacts} gives. */
        final boolean isFact;
        /** Whether the JDK fills it when an object is only looked at, so that a change to it is no change of the object. */
        boolean isCache;
        boolean isRoot;
        /** Whether it is the list of what the kernel has printed. */
        boolean isLog;
        /** For a static field, its class, unless its value is not to be looked at. */
        Object base;
        long hostOffset;

        Slot(Wire in) {
            super(false, in.number());
            owner = in.number();
            kind = in.number();
            offset = in.number();
            isStatic = in.flag();
            read = in.flag();
            changed = in.flag();
            name = in.text();
            descriptor = in.text();
            isFact = name.endsWith("()");
        }

        /** A primitive field's value on the host. */
        long bits(Object holder) {
            if (isFact) {
                return (Boolean) ClassFacts.answer((Class<?>) holder, name) ? 1 : 0;
            }
            return holder == null ? 0 : Kind.read(kind, holder, hostOffset);
        }

        Object reference(Object holder) {
            if (isFact) {
                return ClassFacts.answer((Class<?>) holder, name);
            }
            return holder == null ? null : UNSAFE.getReference(holder, hostOffset);
        }
    }

    /** A class, as the device lays it out. */
    static final class Type {
        final int number;
        final String name;
        final int bytes;
        /** For an array, the kind of its elements. */
        final int element;
        final Slot[] slots;
        final Lambdas.Recipe recipe;
        /** Whether the kernel may write the fields, or the elements, of some that are the host's. */
        boolean changes;
        boolean hasWrittenShape;
        /** Whether the kernel reads a reference from it. */
        boolean leadsOn;
        /** Set when the first instance is met, as are the host offsets of the slots. */
        volatile Class<?> host;

        Type(int number, Wire in, Map<Integer, Slot> all) {
            this.number = number;
            name = in.text();
            bytes = in.number();
            element = in.number();
            slots = new Slot[in.number()];
            for (int index = 0; index < slots.length; index++) {
                slots[index] = all.get(in.number());
                leadsOn |= slots[index].read && slots[index].kind == Kind.REFERENCE;
            }
            recipe = in.flag() ? new Lambdas.Recipe(in) : null;
        }
    }

    /** Objects of one class that the analysis does not tell apart. */
    static final class Shape extends Holder {
        final Type type;
        final boolean read;
        final boolean written;

        Shape(int number, Type type, boolean read, boolean written) {
            super(true, number);
            this.type = type;
            this.read = read;
            this.written = written;
            type.hasWrittenShape |= written;
        }
    }

    /** A string or a {@code Class} that the code names. */
    record Constant(int offset, Shape shape, Object value) {}

    /** Holds what a regular expression compiles to, in place of a static field. */
    private record Literal(Object value) {}

    /** The fields in which the JDK's strings, numbers and maps remember their hashes, sizes and views. */
    private static final Set<String> CACHES = Set.of("hash", "hashIsZero", "keySet", "values", "entrySet", "navigableKeySet", "descendingMap",
            "stringCache", "precision", "bitCountPlusOne", "bitLengthPlusOne", "lowestSetBitPlusTwo", "firstNonzeroIntNumPlusTwo");

    final int staticsEnd;
    final Map<Integer, Slot> slots = new HashMap<>();
    final List<Slot> statics = new ArrayList<>();
    final Type[] types;
    final Shape[] shapes;
    final Constant[] constants;
    private final Program program;

    Plan(Program program, Wire in) {
        this.program = program;
        staticsEnd = in.number();
        for (int count = in.number(); count > 0; count--) {
            Slot slot = new Slot(in);
            slots.put(slot.number, slot);
            if (slot.isStatic) {
                statics.add(slot);
            }
        }
        types = new Type[in.number()];
        for (int number = 0; number < types.length; number++) {
            types[number] = new Type(number, in, slots);
        }
        for (Slot slot : slots.values()) {
            slot.isCache = types[slot.owner].name.startsWith("java/") && CACHES.contains(slot.name);
        }
        for (Type type : types) {
            for (Slot slot : type.slots) {
                // The host can work out a string's hash again, for less than it costs to look for it in every string.
                type.changes |= slot.changed && !(slot.isCache && slot.kind != Kind.REFERENCE);
            }
        }
        for (Slot slot : statics) {
            locateStatic(slot);
        }
        shapes = new Shape[in.number()];
        for (int number = 0; number < shapes.length; number++) {
            shapes[number] = new Shape(number, types[in.number()], in.flag(), in.flag());
        }
        constants = new Constant[in.number()];
        for (int index = 0; index < constants.length; index++) {
            int offset = in.number();
            Shape shape = shapes[in.number()];
            int mirrored = in.number();
            bind(shape.type);
            constants[index] = new Constant(offset, shape, mirrored < 0 ? in.text().intern() : program.hostClass(types[mirrored]));
        }
    }

    private void locateStatic(Slot slot) {
        String owner = types[slot.owner].name;
        slot.isRoot = owner.equals("warpcheck/device/Entries");
        slot.isLog = owner.equals("warpcheck/device/Console") && slot.name.equals("last");
        if (slot.name.startsWith("/")) {
            Pattern pattern = program.classes.pattern(slot.name.substring(1, slot.name.length() - 1));
            slot.base = new Literal(owner.endsWith("/Separator") ? new Separator(pattern) : pattern);
            slot.hostOffset = UNSAFE.objectFieldOffset(Literal.class, "value");
        } else if (!slot.isRoot && !slot.isLog && program.classes.isKnown(owner)) {
            Class<?> type = program.classes.find(owner);
            // HotSpot keeps static fields in the Class object, and finds either kind by name.
            slot.base = type;
            slot.hostOffset = UNSAFE.objectFieldOffset(type, slot.name);
        }
    }

    /** Finds the host's class for a type, and its fields there. */
    Class<?> bind(Type type) {
        if (type.host == null) {
            synchronized (program) {
                for (Slot slot : type.slots) {
                    slot.hostOffset = slot.isFact ? 0 : UNSAFE.objectFieldOffset(program.hostClass(types[slot.owner]), slot.name);
                }
                type.host = program.hostClass(type);
            }
        }
        return type.host;
    }
}
