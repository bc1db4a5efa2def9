package warpcheck.host;

import java.io.File;
import java.io.IOException;
import java.lang.reflect.Modifier;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeSet;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.trifort.rootbeer.runtime.Kernel;
import warpcheck.GpuException;
import warpcheck.Grid;
import warpcheck.GridKernel;
import warpcheck.IndexKernel;

/** The JVM's side of {@code warpcheck java}: finds the kernels in a jar, and runs none of its code. */
final class Inspect {
    private static final List<Class<?>> INTERFACES = List.of(IndexKernel.class, GridKernel.class, Kernel.class);

    /** A class that implements one of the interfaces, or else the lambda with that index in it. */
    private record Found(String name, Class<?> owner, Class<?> implemented, int lambda) {}

    private final Classes classes;
    /** Why classes that may have kernels cannot be loaded. */
    private final List<String> missed = new ArrayList<>();
    private final List<Class<?>> program = new ArrayList<>();
    private final Map<String, String> texts = new HashMap<>();
    private final List<String> unloadable = new ArrayList<>();

    private Inspect(Path input, String classPath) throws IOException {
        List<URL> urls = new ArrayList<>(List.of(input.toUri().toURL()));
        for (String entry : classPath.split(File.pathSeparator)) {
            if (!entry.isEmpty()) {
                urls.add(Path.of(entry).toUri().toURL());
            }
        }
        classes = new Classes(new URLClassLoader(urls.toArray(new URL[0]), Inspect.class.getClassLoader()), false);
        for (String file : files(input)) {
            boolean isLibrary = file.startsWith("warpcheck/") || file.startsWith("org/trifort/rootbeer/runtime/");
            if (file.endsWith(".class") && !file.contains("-") && !isLibrary) {
                String name = file.substring(0, file.length() - ".class".length());
                try {
                    program.add(classes.find(name));
                } catch (LinkageError | SecurityException cause) {
                    unloadable.add(file + " cannot be loaded: " + cause);
                    if (cause.getClass() == ClassFormatError.class || namesAKernel(classes.classFile(name))) {
                        missed.add(unloadable.get(unloadable.size() - 1));
                    }
                }
            }
        }
    }

    /** Takes what {@code inspect.rs} passes, and writes a line of JSON for each kernel. */
    public static void main(String[] arguments) {
        try {
            Native.openInternals();
            int[] block = Stream.of(arguments).skip(4).limit(3).mapToInt(Integer::parseInt).toArray();
            Grid grid = new Grid(1, 1, 1, block[0], block[1], block[2]);
            Inspect inspect = new Inspect(Path.of(arguments[1]), arguments[2]);
            List<String> lines = new ArrayList<>();
            for (Found kernel : inspect.choose(arguments[1], arguments[3])) {
                lines.add(inspect.compile(kernel, grid, Boolean.parseBoolean(arguments[7])));
            }
            Files.write(Path.of(arguments[0]), lines);
        } catch (IOException cause) {
            fail("cannot read " + arguments[1] + " as a jar or a class folder: " + cause);
        } catch (GpuException | IllegalArgumentException cause) {
            fail(cause.getMessage());
        }
    }

    private static boolean namesAKernel(byte[] classFile) {
        return INTERFACES.stream().map(Classes::nameOf).anyMatch(textOf(classFile)::contains);
    }

    /** Enough of a decoding to search for names in. */
    private static String textOf(byte[] classFile) {
        return classFile == null ? "" : new String(classFile, StandardCharsets.UTF_8);
    }

    private static void fail(String message) {
        System.err.println(message);
        System.exit(2);
    }

    private static List<String> files(Path input) throws IOException {
        if (Files.isDirectory(input)) {
            try (Stream<Path> paths = Files.walk(input.toRealPath())) {
                Path root = input.toRealPath();
                return paths.map(path -> root.relativize(path).toString()).sorted().toList();
            }
        }
        try (ZipFile jar = new ZipFile(input.toFile())) {
            return jar.stream().map(ZipEntry::getName).sorted().toList();
        }
    }

    private List<Found> choose(String input, String wanted) {
        if (wanted.isEmpty() && !missed.isEmpty()) {
            throw new GpuException(missed.get(0) + "\nIt may have a kernel; mend that, or name the others with --kernel");
        }
        List<Found> all = kernels();
        List<Found> chosen = all.stream().filter(kernel -> wanted.isEmpty() || matches(kernel, wanted)).toList();
        if (!chosen.isEmpty()) {
            return chosen;
        }
        String others = all.isEmpty()
                ? ": no class or lambda in it is an IndexKernel, a GridKernel or a Rootbeer Kernel"
                : "; it has " + String.join(", ", all.stream().map(Found::name).toList());
        String hint = unloadable.isEmpty() ? "" : "\n" + unloadable.get(0);
        throw new GpuException(input + " has no kernel" + (wanted.isEmpty() ? "" : " " + wanted) + others + hint);
    }

    /** A name may leave out the package, and have a dot before a nested class. */
    private static boolean matches(Found kernel, String wanted) {
        String ending = "." + wanted.replace('$', '.');
        return Stream.of(kernel.name, kernel.name.replaceAll("#.*", ""), kernel.owner.getName())
                .anyMatch(name -> ("." + name.replace('$', '.')).endsWith(ending));
    }

    private List<Found> kernels() {
        long scanner = new Program(classes, false).handle;
        List<Found> found = new ArrayList<>();
        Map<String, Integer> counts = new HashMap<>();
        for (Class<?> type : program) {
            for (Class<?> implemented : INTERFACES) {
                if (implemented.isAssignableFrom(type) && !Modifier.isAbstract(type.getModifiers())) {
                    found.add(new Found(type.getName(), type, implemented, -1));
                }
                List<String[]> lambdas = Assumptions.lambdas(scanner, type, implemented);
                for (int index = 0; index < lambdas.size(); index++) {
                    String name = type.getName() + "." + lambdas.get(index)[1].replaceAll("^lambda\\$([^$]*).*", "$1");
                    int count = counts.merge(name, 1, Integer::sum);
                    found.add(new Found(count == 1 ? name : name + "#" + count, type, implemented, index));
                }
            }
        }
        return found;
    }

    private String compile(Found kernel, Grid grid, boolean forRaces) {
        boolean indexed = kernel.implemented == IndexKernel.class;
        boolean rootbeer = kernel.implemented == Kernel.class;
        Program compiled = new Program(classes, false).enter(indexed);
        String root = kernel.lambda < 0
                ? Classes.nameOf(kernel.owner)
                : Assumptions.lambdas(compiled.handle, kernel.owner, kernel.implemented).get(kernel.lambda)[0];
        String unknown = new Assumptions(compiled, program, root, rootbeer).settle();
        int[] variant = forRaces ? null : Session.variant(indexed ? null : grid, 0, new Settings(), -1);
        return Native.inspect(compiled.handle, kernel.name, indexed, rootbeer, variant, unknown, root, forRaces ? String.join("\n", users(kernel.owner)) : "");
    }

    /** The classes that name a class, or name one that does: those that may launch its kernels, and their callers. */
    private Set<String> users(Class<?> owner) {
        if (texts.isEmpty()) {
            program.forEach(type -> texts.put(Classes.nameOf(type), textOf(classes.classFile(Classes.nameOf(type)))));
        }
        Set<String> users = new TreeSet<>(Set.of(Classes.nameOf(owner)));
        for (int level = 0; level < 2; level++) {
            List<String> named = List.copyOf(users);
            texts.forEach((name, text) -> {
                if (named.stream().anyMatch(text::contains)) {
                    users.add(name);
                }
            });
        }
        return users;
    }
}
