import java.io.Serializable;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.IntBinaryOperator;
import java.util.function.IntFunction;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import java.util.function.ToDoubleFunction;

/** Objects, calls, arrays, records, enums, lambdas and switches. */
public final class Language {
    private Language() {}

    interface Named {
        default String name() {
            return "named " + secret();
        }

        private int secret() {
            return 7;
        }
    }

    interface Loud extends Named {
        @Override
        default String name() {
            return Named.super.name().concat("!");
        }
    }

    abstract static class Shape implements Named, Cloneable {
        int sides = count();
        byte small = -3;
        char letter = '\uffee';

        abstract int count();

        Number area() {
            return 0;
        }

        @Override
        public Shape clone() throws CloneNotSupportedException {
            return (Shape) super.clone();
        }
    }

    static class Square extends Shape {
        int sides = 40;

        @Override
        int count() {
            return 4 + sides;
        }

        @Override
        Integer area() {
            return super.area().intValue() + sides + super.sides;
        }
    }

    static final class Circle extends Shape implements Loud {
        @Override
        int count() {
            return 1;
        }
    }

    record Point(int x, double y, String label, boolean on, char mark, long big, float part) {
        Point {
            x = Math.abs(x);
        }
    }

    record Empty() {}

    enum Op implements IntBinaryOperator {
        ADD {
            @Override
            public int applyAsInt(int a, int b) {
                return a + b;
            }
        },
        TIMES {
            @Override
            public int applyAsInt(int a, int b) {
                return a * b;
            }
        }
    }

    public static void dispatch() throws Exception {
        Check.agree(6, index -> {
            Shape shape = index % 3 == 0 ? new Square() : index % 3 == 1 ? new Circle() : new Square() {
                @Override
                public String name() {
                    return "anonymous " + index;
                }
            };
            Shape copy = shape.clone();
            shape.small++;
            Object any = index < 3 ? shape : new Shape[index][1];
            return new Object[] {
                shape.name(), shape.sides, shape.area(), copy.small, copy.letter, copy == shape, copy.getClass(), any instanceof Loud,
                any instanceof Named[][], any instanceof Cloneable, any instanceof Serializable, any.getClass().getName(),
                Square.class.isInstance(any), Named.class.isAssignableFrom(shape.getClass()), shape.getClass().getSimpleName()
            };
        });
    }

    public static void recordsAndEnums() throws Exception {
        Check.agree(8, index -> {
            Point point = new Point(-index, index * 0.1, index == 0 ? null : "é€" + index, index > 2, 'q', 1L << 40, index / 3f);
            Point other = new Point(3, 3 * 0.1, "é€3", true, 'q', 1L << 40, 1);
            Op op = Op.values()[index % 2];
            int chosen = switch (op) {
                case ADD -> 10;
                case TIMES -> 20;
            };
            return new Object[] {
                point, point.toString(), point.hashCode(), point.equals(other), point.equals(null), new Empty().toString(), op, op.name(),
                op.applyAsInt(index, 5), chosen, Op.valueOf(index < 4 ? "ADD" : "TIMES"), op.compareTo(Op.ADD), op.getDeclaringClass(),
                op.hashCode()
            };
        });
    }

    private static int fibonacci(int n) {
        return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    }

    private static boolean isEven(int n) {
        return n == 0 || isOdd(n - 1);
    }

    private static boolean isOdd(int n) {
        return n != 0 && isEven(n - 1);
    }

    @SuppressWarnings("fallthrough")
    public static void controlAndArrays() throws Exception {
        Check.agree(12, index -> {
            int sum = 0;
            switch (index) {
                case 1: sum += 1;
                case 2: sum += 2; break;
                case 3: case 4: sum = 9; break;
                default: sum = -1;
            }
            sum += switch (index * 1000) { case 0 -> 5; case 7000 -> 6; case Integer.MIN_VALUE -> 7; default -> 8; };
            sum += switch (index % 2 == 0 ? "Aa" : "BB") { case "Aa" -> 100; case "BB" -> 200; default -> 300; };
            long[][][] cube = new long[2][index % 3][3];
            int[][] ragged = new int[3][];
            outer:
            for (int row = 0; row < 3; row++) {
                ragged[row] = new int[row + index];
                for (int column = ragged[row].length - 1; column >= 0; column -= 2) {
                    if (column == 5) {
                        continue outer;
                    }
                    ragged[row][column] += row++ < 0 ? 0 : row-- * column;
                }
            }
            int[] copy = ragged[2].clone();
            System.arraycopy(copy, 0, copy, 1, copy.length - 1);
            int a = 1;
            int b = 2;
            for (int turn = 0; turn < index; turn++) {
                int old = a;
                a = b;
                b = old;
            }
            short[] shorts = {1, -1};
            shorts[index & 1] *= 40_000;
            return new Object[] {sum, cube, ragged, copy, a, b, shorts, fibonacci(index + 5), isEven(index * 30)};
        });
    }

    public static void lambdas() throws Exception {
        Function<Integer, Double> root = Math::sqrt;
        Function<Double, Double> otherRoot = Math::sqrt;
        Function<Integer, Integer> composed = ((Function<Integer, Integer>) x -> x + 1).andThen(x -> x * 3);
        Supplier<String> bound = "bound"::toUpperCase;
        LongSupplier widened = "four"::length;
        Check.agree(5, index -> {
            IntFunction<int[]> maker = int[]::new;
            BiFunction<String, Integer, Character> at = String::charAt;
            ToDoubleFunction<Integer> unbox = Integer::intValue;
            Supplier<Supplier<Empty>> nested = () -> Empty::new;
            long big = index * 10_000_000_000L;
            Function<Double, String> capture = x -> big + ":" + index + ":" + x.longValue();
            return new Object[] {
                root.apply(index), otherRoot.apply(2.0), composed.apply(index), bound.get(), widened.getAsLong(), maker.apply(index),
                at.apply("hello", index), unbox.applyAsDouble(index), nested.get().get(), capture.apply(4.5),
                Integer.valueOf(index * 60) == Integer.valueOf(index * 60)
            };
        });
    }
}
