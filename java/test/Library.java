import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.math.RoundingMode;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.Comparator;
import java.util.EnumMap;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.PriorityQueue;
import java.util.Random;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** The JDK's own classes, compiled from their bytecode, with the substitutes that they need. */
public final class Library {
    private Library() {}

    record Colliding(int value) implements Comparable<Colliding> {
        @Override
        public int hashCode() {
            return value % 2;
        }

        @Override
        public int compareTo(Colliding other) {
            return Integer.compare(value, other.value);
        }
    }

    public static void strings() throws Exception {
        String[] texts = {"", " a,b,,c,, ", "Grüße, \u4e16\u754c \ud83d\ude00", ",x", "12345", "lone \ud800 \0 \u0001"};
        Check.agree(texts.length, index -> {
            String text = texts[index];
            StringBuilder builder = new StringBuilder(text).append(index).append('\u0002').append(true).insert(0, -5L).reverse();
            return new Object[] {
                text + index + 'c' + null + (byte) -1 + "\u0001\ud800", builder.toString(), text.split(","), text.split(",", -1),
                text.split("\\.", 2), text.split(",", 3), text.trim(), text.strip(), text.hashCode(), text.indexOf("b"),
                text.compareTo("12"), text.replace(",", "--"), text.toUpperCase(), text.toCharArray(), text.repeat(2),
                String.join("|", text, "z"), text.equals("12345"), text == "12345", text.codePointCount(0, text.length()),
                Long.toString(Check.mix(index)), Integer.toHexString(-index), Integer.parseInt("-12" + index), Character.isLetter('é'),
                text.getBytes(java.nio.charset.StandardCharsets.UTF_8), text.equalsIgnoreCase(",X")
            };
        });
    }

    public static void numbersAsText() throws Exception {
        Check.agree(300, index -> {
            double value = index < Arithmetic.DOUBLES.length ? Arithmetic.DOUBLES[index] : Double.longBitsToDouble(Check.mix(index));
            return new Object[] {"" + value, Float.toString((float) index / 7), Double.parseDouble(Double.toString(value))};
        });
    }

    public static void format() throws Exception {
        Check.agree(Integer.getInteger("samples", 2000), index -> {
            long bits = Check.mix(index);
            double value = index < Arithmetic.DOUBLES.length ? Arithmetic.DOUBLES[index]
                    : (bits >> 20 + index % 44) * StrictMath.pow(10, (bits & 15) - 11);
            return new Object[] {
                String.format("%f %.0f %.2f %,.1f %010.3f %-+12.5f| %e %.0e % .12e", value, value, value, value, value, (float) value, value,
                        value, value),
                String.format("%d %,d %05d %x %X %o %2$d%%%n", (int) bits, bits, (byte) bits, (short) bits, bits, index),
                "%s %5.2s|%-6s|%c %b %b".formatted(null, "text", index, 'é', null, index > 3)
            };
        });
    }

    public static void lists() throws Exception {
        Check.agree(4, index -> {
            List<Integer> list = new ArrayList<>();
            LinkedList<String> linked = new LinkedList<>();
            ArrayDeque<Integer> deque = new ArrayDeque<>();
            PriorityQueue<Integer> heap = new PriorityQueue<>(Comparator.reverseOrder());
            Random random = new Random(index);
            for (int count = 0; count < 50 * index + 1; count++) {
                list.add(random.nextInt(1000));
                linked.addFirst("n" + count % 7);
                deque.push(count);
                heap.add(list.get(count));
            }
            list.removeIf(value -> value % 5 == 0);
            Collections.shuffle(list, random);
            List<Integer> sorted = new ArrayList<>(list);
            sorted.sort(Comparator.<Integer>comparingInt(value -> value % 10).thenComparing(Comparator.naturalOrder()));
            int[] numbers = new int[300 * index];
            Arrays.setAll(numbers, at -> random.nextInt());
            Arrays.sort(numbers);
            return new Object[] {
                list, sorted.toString(), linked, linked.toArray(new String[0]), deque.pollLast(), heap.poll(), numbers, list.hashCode(),
                Arrays.equals(numbers, numbers.clone()), List.of(1, 2, index).contains(3), random.nextGaussian(),
                new SplittableRandom(index).nextDouble(), Optional.of(index).filter(value -> value > 1).map(value -> value * 2)
            };
        });
    }

    public static void splittingAtClasses() throws Exception {
        String[] texts = {"", " ", "a", " a  b\tc ", ",a;;b,,", "é,\ud83d\ude00x+y++", "a\u3000b\u3001c"};
        Check.agree(4 * texts.length, index -> {
            String text = texts[index / 4];
            int limit = index % 4 - 1;
            return new Object[] {
                text.split("\\s+", limit), text.split("[,;]", limit), text.split("\\W", limit), text.split("[^a-c\\d]+", limit),
                text.split("\\+", limit), text.split("\\++", limit), text.split("\u3001"), text.split(" ")
            };
        });
    }

    public static void maps() throws Exception {
        Map<Colliding, Integer> crowded = new HashMap<>();
        IntStream.range(0, 200).forEach(value -> crowded.put(new Colliding(value), value));
        Set<String> constants = Set.of("a", "b", "c");
        Check.agree(3, index -> {
            Map<Colliding, Integer> own = new HashMap<>(crowded);
            Map<String, Integer> counts = new LinkedHashMap<>();
            TreeMap<Long, String> tree = new TreeMap<>();
            for (int count = 0; count < 100; count++) {
                own.remove(new Colliding(count * (index + 1)));
                counts.merge("k" + Check.mix(count + index) % 9, 1, Integer::sum);
                tree.computeIfAbsent(Check.mix(count) % 50, key -> "v" + key);
            }
            EnumMap<TimeUnit, Integer> units = new EnumMap<>(TimeUnit.class);
            units.put(TimeUnit.DAYS, index);
            BitSet bits = new BitSet();
            bits.set(index, 130);
            return new Object[] {
                own, new ArrayList<>(own.values()), crowded.get(new Colliding(77 + index)), counts.toString(), tree, tree.floorKey(7L),
                new HashSet<>(tree.headMap(0L).values()), units, EnumSet.range(TimeUnit.SECONDS, TimeUnit.DAYS), bits, constants.contains("b")
            };
        });
    }

    public static void bigNumbers() throws Exception {
        Check.agree(3, index -> {
            BigInteger product = BigInteger.ONE;
            for (int factor = 2; factor < 30 + 20 * index; factor++) {
                product = product.multiply(BigInteger.valueOf(factor));
            }
            BigDecimal third = new BigDecimal(product).divide(BigDecimal.valueOf(7001, 2), 5, RoundingMode.HALF_EVEN);
            return new Object[] {product, product.toString(), product.mod(BigInteger.valueOf(1_000_003)), third.toString()};
        });
    }

    public static void longNumbers() throws Exception {
        BigInteger large = BigInteger.valueOf(7).pow(3500);
        BigInteger divisor = BigInteger.valueOf(3).pow(2000);
        Check.agree(1, index -> {
            BigInteger product = large.multiply(large.add(BigInteger.ONE)).add(large.multiply(large));
            return new Object[] {product, product.divide(divisor), product.divideAndRemainder(large), divisor.remainder(product)};
        });
    }

    public static void patternsFromTheHost() throws Exception {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        new ObjectOutputStream(bytes).writeObject(Pattern.compile("(a|b)+(\\d)"));
        Pattern thawed = (Pattern) new ObjectInputStream(new ByteArrayInputStream(bytes.toByteArray())).readObject();
        Pattern[] patterns = {thawed, Pattern.compile("")};
        Check.agree(2, index -> patterns[index].matcher("xab7y").replaceAll("<$0>"));
        Check.agree(2, index -> {
            String text = "é1, b22," + index;
            return new Object[] {
                text.matches(".*[^0]"), text.replaceAll("(\\d)+", "$1"), text.replaceFirst("é|()", "/"), text.split(", *", 2),
                Pattern.compile("\\d$").matcher(text).find()
            };
        });
    }

    public static void patternsMadeOnTheDevice() throws Exception {
        Check.agree(2, index -> {
            try {
                return index == 0 ? "a0".matches("[a-z]" + index) : "a".matches("(");
            } catch (IllegalArgumentException malformed) {
                return malformed.getClass().getName();
            }
        });
    }

    public static void buffersAndPatterns() throws Exception {
        Check.agree(2, index -> {
            ByteBuffer buffer = ByteBuffer.allocate(32).putInt(index + 5).putDouble(2.5).put((byte) 3).putShort((short) -2).putChar('é');
            return new Object[] {
                buffer.array(), buffer.getInt(1), buffer.getShort(13), buffer.getChar(15), buffer.get(12),
                buffer.order(ByteOrder.LITTLE_ENDIAN).getLong(5), ("a1b22 " + index).split("[0-9]+")
            };
        });
    }

    public static void streams() throws Exception {
        Check.agree(3, index -> new Object[] {
            IntStream.range(0, 20 + index).filter(value -> value % 3 == 0).map(value -> value * value).sum(),
            List.of("b", "a", "cc").stream().sorted().map(text -> text + index).collect(Collectors.joining("+")),
            IntStream.range(0, 9).boxed().collect(Collectors.groupingBy(value -> value % 3)).values().stream().toList()
        });
    }
}
