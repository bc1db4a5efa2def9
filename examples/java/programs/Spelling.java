import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;

/** Text: finds the nearest word of a dictionary, by edit distance, for each of many misspelt ones. */
public class Spelling extends Bench {
    final List<String> dictionary = words(1, Math.max(10, scaled(500)));
    final List<String> typed = words(2, scaled(100_000));

    public Spelling() {}

    private static List<String> words(int seed, int count) {
        SplittableRandom random = new SplittableRandom(seed);
        List<String> words = new ArrayList<>();
        while (words.size() < count) {
            words.add(Long.toString(random.nextLong(1L << 20 + random.nextInt(30)), 36));
        }
        return words;
    }

    static int distance(String from, String to) {
        int[] row = new int[to.length() + 1];
        for (int column = 0; column < row.length; column++) {
            row[column] = column;
        }
        for (int at = 0; at < from.length(); at++) {
            int diagonal = row[0]++;
            for (int column = 1; column < row.length; column++) {
                int replaced = diagonal + (from.charAt(at) == to.charAt(column - 1) ? 0 : 1);
                diagonal = row[column];
                row[column] = Math.min(replaced, Math.min(row[column], row[column - 1]) + 1);
            }
        }
        return row[to.length()];
    }

    @Override
    Object run(Loop loop) {
        String[] nearest = new String[typed.size()];
        loop.forEach(nearest.length, index -> {
            int least = Integer.MAX_VALUE;
            for (String word : dictionary) {
                int distance = distance(typed.get(index), word);
                if (distance < least) {
                    least = distance;
                    nearest[index] = word;
                }
            }
        });
        return nearest;
    }
}
