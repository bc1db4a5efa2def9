import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Writes the suite {@code Generated}: seeded random programs, each compared with the JVM. Takes a folder, a seed and a count. */
public final class RandomPrograms {
    private static final List<String> TYPES = List.of("int", "long", "float", "double");
    private static final int HELPERS = 4;
    private static final String SUPPORT = """
            static class Cell {
                int count;
                double weight;
                Cell next;
                Cell(int count, double weight) { this.count = count; this.weight = weight; }
                int score(int x) { return count++ + x; }
                Cell plus(Cell other) { return new Cell(count + other.count, weight * other.weight); }
                Cell scaled(Cell other) { return other.count > count ? this : new Cell(other.count, weight); }
            }
            static final class Heavy extends Cell {
                int[] extra = {3};
                Heavy(int count) { super(count, 2); }
                @Override Cell scaled(Cell other) { return new Cell(extra[0] * other.count, other.weight); }
                @Override synchronized int score(int x) { return x / count; }
            }
            static final class State {
                long trace;
                int[] ints = new int[9];
                byte[] bytes = new byte[5];
                double[] doubles = new double[4];
                Cell kept = new Cell(1, 1);
                int note(long bits) { return (int) (trace = trace * 31 + bits); }
            }
            """;

    private final Random random;
    private int names;
    private int callable;
    private String counter = "int0";

    private RandomPrograms(long seed) {
        random = new Random(seed);
    }

    public static void main(String[] arguments) throws IOException {
        StringBuilder source = new StringBuilder("public final class Generated {\n" + SUPPORT);
        for (long seed = Long.parseLong(arguments[1]), left = Long.parseLong(arguments[2]); left > 0; seed++, left--) {
            source.append(new RandomPrograms(Check.mix(seed)).program("seed" + seed));
        }
        Files.writeString(Path.of(arguments[0], "Generated.java"), source.append("}\n"));
    }

    private String program(String name) {
        StringBuilder text = new StringBuilder("static final class Of" + name + " {\n");
        for (; callable < HELPERS; callable++) {
            text.append("static int f" + callable + "(State s, int int0, Cell cell0) {\n")
                    .append("int int1 = int0 * 7, local[] = new int[4]; long long0 = Check.mix(int0), long1 = -3;\n")
                    .append("float float0 = int0, float1 = 0.3f; double double0 = long0, double1 = -0.0;\n")
                    .append("Cell cell1 = new Cell(int0, 1), cell2 = new Cell(2, 3);\n")
                    .append(IntStream.range(0, 5).mapToObj(turn -> guarded(statement(3))).collect(Collectors.joining()))
                    .append("cell1 = cell1 == null ? cell0 : cell1; cell2 = cell2 == null ? cell0 : cell2;\n")
                    .append("s.note(long0 ^ long1 ^ Double.doubleToLongBits(double0 + double1 + cell1.weight + cell2.weight));\n")
                    .append("return s.note(int0 + int1 + local[1] + cell1.count + cell2.count + Float.floatToIntBits(float0 - float1));\n}\n");
        }
        return text + "}\npublic static void " + name + "() throws Exception { Check.agree(24, index -> {\nState s = new State();\n"
                + IntStream.range(0, HELPERS).mapToObj(f -> guarded("Of" + name + ".f" + f + "(s, index - 4, s.kept);")).collect(Collectors.joining())
                + "return new Object[] {s.trace, s.ints, s.bytes, s.doubles, s.kept.count, s.kept.weight};\n}); }\n";
    }

    private String guarded(String statement) {
        String thrown = "e" + names++;
        return "try { " + statement + " } catch (RuntimeException " + thrown + ") { s.note(" + thrown + ".getClass().getName().length()); }\n";
    }

    private String pick(String... choices) {
        return choices[random.nextInt(choices.length)];
    }

    private String block(int depth) {
        return IntStream.range(0, 1 + random.nextInt(3)).mapToObj(turn -> statement(depth - 1)).collect(Collectors.joining(" ", "{ ", " }"));
    }

    private String cell() {
        return pick("cell0", "cell1", "cell1", "cell2", "cell2", "cell2", "s.kept");
    }

    private String index() {
        return pick(counter, counter, counter + " + 1", "2 * " + counter, "3 - " + counter, "int1 & 3", "(" + number("int", 1) + ") & 3");
    }

    private String statement(int depth) {
        String type = TYPES.get(random.nextInt(4));
        return switch (random.nextInt(depth > 0 ? 16 : 8)) {
            case 0, 1 -> type + random.nextInt(2) + pick(" = ", " += ", " -= ", " *= ") + number(type, 3) + ";";
            case 2 -> pick("s.ints", "s.bytes", "s.doubles", "local") + "[" + index() + "] " + pick("+= ", "*= ", "-= ") + number(type, 2) + ";";
            case 3 -> cell() + pick(".count += ", ".weight -= ") + number(type, 2) + ";";
            case 4 -> pick("cell1", "cell2", "cell2") + " = " + pick("cell2.plus(cell2)", "cell1.plus(cell2)", "new Cell(int1, double0)",
                    "cell2.plus(cell0)", "int0 % 3 == 0 ? s.kept : cell2", "int1 % 5 == 0 ? null : cell2", "cell0.scaled(cell2)") + ";";
            case 5 -> pick("cell0 = new Heavy(int0 & 3);", "cell0.next = cell1;", "cell1 = cell0.next == null ? cell0 : cell0.next;",
                    "s.kept = cell0.plus(cell1);", "cell0 = s.kept;", "cell1 = cell0.scaled(new Cell(int0, 2));", "int1 += ((Heavy) cell0).count;");
            case 6 -> random.nextBoolean() ? "s.note(" + number("long", 2) + ");" : accumulation();
            case 7 -> "if (" + condition(1) + " && (int0 & 7) == 1) " + pick("throw new IllegalStateException();", "return int1;");
            case 8, 9 -> "if (" + condition(2) + ") " + block(depth) + " else " + block(depth);
            case 10, 11, 12 -> loop(depth);
            case 13 -> "switch (" + number("int", 1) + " & 7) { case 0: " + block(depth) + " case 2: " + block(depth) + " break; default: " + block(depth) + " }";
            case 14 -> pick(guarded(block(depth)), "try " + block(depth) + " finally " + block(1));
            default -> "synchronized (" + cell() + ") " + block(depth);
        };
    }

    /** A loop that replaces an object, and then lets the last one go, perhaps twice. */
    private String accumulation() {
        String text = "{ Cell a# = " + pick("new Cell(int0, 1)", "s.kept") + ", b# = a#; for (int i# = int1 & 3; i# > 0; i#--) { "
                + pick("", "b# = a#; ") + "a# = " + pick("a#.plus(b#)", "new Cell(a#.count + i#, 2)", "i# == 2 ? a# : a#.plus(a#)") + "; } s.kept = a#; "
                + pick("", "", "s.kept.count++; s.note(a#.count);", "cell0 = b#; s.note(cell0 == s.kept ? 1 : 0);", "if (int0 > 0) cell0.next = a#;") + " }";
        return text.replace("#", Integer.toString(names++));
    }

    private String loop(int depth) {
        String outer = counter;
        String own = counter = "i" + names++;
        String head = pick("int # = 0; # < 4; #++", "int # = int0 & 3; # <= 6; # += 2", "int # = 5; # > 0; #--", "int # = 0; # < s.ints.length; ++#");
        String leave = random.nextInt(3) == 0 ? "if (" + condition(1) + ") " + pick("break; ", "continue; ") : "";
        String body = block(depth);
        counter = outer;
        return "for (" + head.replace("#", own) + ") { " + leave + body + " }";
    }

    private String condition(int depth) {
        String type = TYPES.get(random.nextInt(4));
        return switch (random.nextInt(depth > 0 ? 8 : 5)) {
            case 0 -> pick("cell0 == cell1", "cell0 instanceof Heavy", "cell1.next != null", "(int0 & 1) == 0");
            case 5 -> "!(" + condition(depth - 1) + ")";
            case 6, 7 -> "(" + condition(depth - 1) + pick(" && ", " || ", " ^ ") + condition(depth - 1) + ")";
            default -> type + random.nextInt(2) + pick(" < ", " <= ", " > ", " >= ", " == ", " != ") + number(type, depth);
        };
    }

    private String number(String type, int depth) {
        boolean integral = TYPES.indexOf(type) < 2;
        String text = switch (random.nextInt(depth > 0 ? 12 : 4)) {
            case 0 -> pick("0", "1", "-1", "3", "33", "0x80000000", "0x7fffffffffffffffL", "0.1", "1e30f");
            case 1, 2 -> TYPES.get(random.nextInt(4)) + random.nextInt(2);
            case 3 -> pick(counter, cell() + ".count", cell() + ".weight", "int1++", "--long1");
            case 4 -> pick("s.ints", "s.bytes", "s.doubles", "local") + "[" + index() + "]";
            case 5 -> condition(depth - 1) + " ? " + number(type, depth - 1) + " : " + number(type, depth - 1);
            case 6 -> pick("(byte) ", "(char) ", "(short) ", "-", "Math.abs") + "(" + number(TYPES.get(random.nextInt(4)), depth - 1) + ")";
            case 7 -> callable > 0 && random.nextInt(4) == 0 ? "f" + random.nextInt(Math.min(2, callable)) + "(s, int1, cell0)" : "cell0.score(int1)";
            default -> number(type, depth - 1)
                    + (integral && random.nextBoolean() ? pick(" << ", " >> ", " >>> ", " & ", " | ", " ^ ") : pick(" + ", " - ", " * ", " * ", " / ", " % "))
                    + number(type, depth - 1);
        };
        return "((" + type + ") (" + text + "))";
    }
}
