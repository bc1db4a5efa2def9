package warpcheck.host;

import java.lang.invoke.CallSite;
import java.lang.invoke.LambdaMetafactory;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandleInfo;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.List;
import java.util.StringJoiner;
import jdk.internal.access.SharedSecrets;
import jdk.internal.reflect.ConstantPool;

/** Lambdas, whose classes have no bytes to read, on their way to the device and back. */
final class Lambdas {
    private Lambdas() {}

    static boolean isLambda(Class<?> hidden) {
        return hidden.getName().contains("$$Lambda");
    }

    /** The compiler's name for a lambda's class. */
    static String identify(long program, Class<?> type) {
        int mark = type.getName().lastIndexOf("$$Lambda");
        StringBuilder descriptor = new StringBuilder("(");
        Field captured;
        for (int index = 1; (captured = Internals.field(type, "arg$".concat(Integer.toString(index)))) != null; index++) {
            descriptor.append(captured.getType().descriptorString());
        }
        descriptor.append(')').append(type.getInterfaces()[0].descriptorString());
        StringJoiner interfaces = new StringJoiner("\n");
        for (Class<?> implemented : type.getInterfaces()) {
            interfaces.add(Classes.nameOf(implemented));
        }
        String owner = type.getName().substring(0, mark).replace('.', '/');
        return Native.identify(program, owner, descriptor.toString(), interfaces.toString(), mentions(type));
    }

    private static String mentions(Class<?> type) {
        ConstantPool pool = SharedSecrets.getJavaLangAccess().getConstantPool(type);
        StringJoiner mentions = new StringJoiner("\n");
        for (int index = 1; index < pool.getSize(); index++) {
            ConstantPool.Tag tag = pool.getTagAt(index);
            if (tag == ConstantPool.Tag.UTF8) {
                mentions.add(pool.getUTF8At(index));
            } else if (tag == ConstantPool.Tag.METHODREF || tag == ConstantPool.Tag.INTERFACEMETHODREF) {
                String[] method = pool.getMemberRefInfoAt(index);
                mentions.add(method[0].concat(".").concat(method[1]).concat(method[2]));
            }
        }
        return mentions.toString();
    }

    /** The site that makes a lambda, from which the JVM can make a class for it. */
    record Recipe(String owner, String name, String descriptor, String instantiated, int kind, String targetOwner,
            String targetName, String targetDescriptor, String[] erased, String[] interfaces) {
        Recipe(Wire in) {
            this(in.text(), in.text(), in.text(), in.text(), in.number(), in.text(), in.text(), in.text(), in.texts(), in.texts());
        }

        Class<?> makeClass(Classes classes) {
            Class<?> caller = classes.find(owner);
            MethodType factory = type(descriptor, classes);
            try {
                MethodHandles.Lookup lookup = Internals.lookupIn(caller);
                List<Object> arguments = new ArrayList<>(
                        List.of(type(erased[0], classes), target(lookup, classes), type(instantiated, classes)));
                boolean serializable = List.of(interfaces).contains("java/io/Serializable");
                arguments.add(LambdaMetafactory.FLAG_MARKERS | LambdaMetafactory.FLAG_BRIDGES
                        | (serializable ? LambdaMetafactory.FLAG_SERIALIZABLE : 0));
                arguments.add(interfaces.length - 1);
                List.of(interfaces).subList(1, interfaces.length).forEach(marker -> arguments.add(classes.find(marker)));
                arguments.add(erased.length - 1);
                List.of(erased).subList(1, erased.length).forEach(bridge -> arguments.add(type(bridge, classes)));
                CallSite site = LambdaMetafactory.altMetafactory(lookup, name, factory, arguments.toArray());
                Object[] zeros = factory.parameterList().stream().map(held -> Array.get(Array.newInstance(held, 1), 0)).toArray();
                return site.getTarget().invokeWithArguments(zeros).getClass();
            } catch (Throwable cause) {
                throw Internals.unexpected(cause);
            }
        }

        private MethodHandle target(MethodHandles.Lookup lookup, Classes classes) throws ReflectiveOperationException {
            Class<?> holder = classes.find(targetOwner);
            MethodType type = type(targetDescriptor, classes);
            return switch (kind) {
                case MethodHandleInfo.REF_invokeStatic -> lookup.findStatic(holder, targetName, type);
                case MethodHandleInfo.REF_invokeSpecial -> lookup.findSpecial(holder, targetName, type, lookup.lookupClass());
                case MethodHandleInfo.REF_newInvokeSpecial -> lookup.findConstructor(holder, type);
                default -> lookup.findVirtual(holder, targetName, type);
            };
        }

        private static MethodType type(String descriptor, Classes classes) {
            return MethodType.fromMethodDescriptorString(descriptor, classes.loader());
        }
    }
}
