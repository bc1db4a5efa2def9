import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.atomic.LongAdder;

/** A graph search: the shortest routes from one town of a road map, by relaxing roads until none helps. */
public class Routes extends Bench {
    record Road(Town to, int length) {}

    static final class Town {
        final List<Road> roads = new ArrayList<>();
        int distance;
    }

    final List<Town> towns = new ArrayList<>();

    public Routes() {
        SplittableRandom random = new SplittableRandom(2);
        int side = (int) Math.sqrt(scaled(360_000));
        for (int at = 0; at < side * side; at++) {
            towns.add(new Town());
            for (int other : new int[] {at % side > 0 ? at - 1 : -1, at - side}) {
                if (other >= 0) {
                    int length = 1 + random.nextInt(100);
                    towns.get(at).roads.add(new Road(towns.get(other), length));
                    towns.get(other).roads.add(new Road(towns.get(at), length));
                }
            }
        }
    }

    @Override
    Object run(Loop loop) {
        towns.forEach(town -> town.distance = Integer.MAX_VALUE / 2);
        towns.get(towns.size() / 2).distance = 0;
        LongAdder shortened = new LongAdder();
        loop.keeping(towns, () -> {
            do {
                loop.forEach(towns.size(), index -> {
                    Town town = towns.get(index);
                    for (Road road : town.roads) {
                        int through = road.to().distance + road.length();
                        if (through < town.distance) {
                            town.distance = through;
                            shortened.increment();
                        }
                    }
                });
            } while (shortened.sumThenReset() > 0);
        });
        return towns.stream().mapToInt(town -> town.distance).toArray();
    }
}
