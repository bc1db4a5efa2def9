import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.DoubleStream;

/** A simulation over objects: each bird steers by those that it watches, and its vectors are immutable. */
public class Flock extends Bench {
    record Vec(double x, double y) {
        Vec plus(Vec other) {
            return new Vec(x + other.x, y + other.y);
        }

        Vec times(double factor) {
            return new Vec(x * factor, y * factor);
        }

        double length() {
            return Math.sqrt(x * x + y * y);
        }
    }

    static final class Bird {
        final List<Bird> watched = new ArrayList<>();
        Vec position;
        Vec velocity;

        void steer() {
            Vec pull = new Vec(0, 0);
            for (Bird other : watched) {
                Vec towards = other.position.plus(position.times(-1));
                double distance = towards.length() + 0.01;
                pull = pull.plus(towards.times((distance - 2) / (distance * distance)));
            }
            velocity = velocity.times(0.9).plus(pull.times(0.05));
        }

        void fly() {
            position = position.plus(velocity);
        }
    }

    final List<Bird> birds = new ArrayList<>();

    public Flock() {
        SplittableRandom random = new SplittableRandom(4);
        for (int count = scaled(200_000); count > 0; count--) {
            birds.add(new Bird());
        }
        for (int at = 0; at < birds.size(); at++) {
            for (int count = 0; count < 16; count++) {
                birds.get(at).watched.add(birds.get((at + 1 + random.nextInt(500)) % birds.size()));
            }
        }
    }

    @Override
    Object run(Loop loop) {
        SplittableRandom random = new SplittableRandom(6);
        for (Bird bird : birds) {
            bird.position = new Vec(random.nextDouble(100), random.nextDouble(100));
            bird.velocity = new Vec(0, 0);
        }
        loop.keeping(birds, () -> {
            for (int step = 0; step < 200; step++) {
                loop.forEach(birds.size(), index -> birds.get(index).steer());
                loop.forEach(birds.size(), index -> birds.get(index).fly());
            }
        });
        return birds.stream().flatMapToDouble(bird -> DoubleStream.of(bird.position.x(), bird.position.y())).toArray();
    }
}
