import java.util.List;

/** What Java 21 added to bytecode. These run where the JDK is new enough to compile them. */
public final class Patterns {
    private Patterns() {}

    sealed interface Term permits Number, Sum, Sign {}

    record Number(int value) implements Term {}

    record Sum(Term left, Term right) implements Term {}

    enum Sign implements Term { PLUS, MINUS }

    private static int value(Term term) {
        return switch (term) {
            case Number(int value) when value < 0 -> 0;
            case Number(int value) -> value;
            case Sum(Sign sign, Term right) when sign == Sign.MINUS -> -value(right);
            case Sum(Term left, Term right) -> value(left) + value(right);
            case Sign.PLUS -> 1;
            case Sign.MINUS -> -1;
        };
    }

    public static void switches() throws Exception {
        Object[] things = {null, "a", "bb", 7, 8, 'c', Sign.PLUS, new int[2], List.of(1)};
        Check.agree(things.length, index -> new Object[] {
            value(new Sum(Sign.values()[index % 2], new Sum(new Number(index - 2), Sign.MINUS))),
            switch (things[index]) {
                case null -> "null";
                case String text when text.length() > 1 -> "long";
                case Integer number -> switch (number) { case 7 -> "seven"; case Integer other -> "n" + other; };
                case int[] array -> "array " + array.length;
                case List<?> list -> "last " + list.getLast();
                default -> "other";
            },
            switch (Sign.values()[index % 2]) { case PLUS -> 1; case Sign sign when index > 4 -> 2; case Sign sign -> 3; },
            switch ("x" + index) { case "x1" -> 1; case String text -> text.length(); }
        });
    }
}
