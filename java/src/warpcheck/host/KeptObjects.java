package warpcheck.host;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Predicate;

/**
 * The object graphs that stay on one device. The kernels that run meanwhile share a program, and so a
 * layout. The objects go over at the first launch, and again whenever that layout grows.
 */
final class KeptObjects {
    final Image image;
    private final long session;
    private final Heap heap;
    private final Residents residents;
    private final Staleness staleness;
    /** What each open call of {@code keep} was given. */
    private final List<List<Object>> groups = new ArrayList<>();
    /** The large arrays among the objects, which are resident for as long as the image is. */
    private List<Object> largeArrays = List.of();
    private Program program;
    private boolean isSent;
    /** Whether a kernel may have written the image since it was last fetched, and whether that kernel failed. */
    private boolean changed;
    private boolean spoilt;
    /** Whether a launch has used the image after comparing only a part with the host's objects. */
    private boolean trusted;

    KeptObjects(long session, Residents residents, Heap heap) {
        this.session = session;
        this.residents = residents;
        this.heap = heap;
        image = new Image(session, residents);
        staleness = new Staleness(image);
    }

    boolean isEmpty() {
        return groups.isEmpty();
    }

    /** Takes the objects off the device if it has one of these arrays among them. */
    void letGoOf(List<Object> arrays) {
        if (isSent && arrays.stream().anyMatch(array -> image.apart.containsKey(array) || image.table.find(array, System.identityHashCode(array)) != 0)) {
            bringHome();
        }
    }

    void add(List<Object> roots) {
        bringHome();
        groups.add(roots);
    }

    void remove(List<Object> roots) {
        try {
            bringHome();
        } finally {
            groups.removeIf(group -> group == roots);
            spoilt &= !groups.isEmpty();
            program = groups.isEmpty() ? null : program;
        }
    }

    Program programFor(Job job, Programs programs) {
        if (spoilt) {
            throw new IllegalStateException(Residents.SPOILT);
        }
        if (program == null || !Programs.canTake(program, job)) {
            bringHome();
            program = programs.of(job, groups.stream().<Class<?>>map(roots -> roots.get(0).getClass()).toList());
        }
        return program;
    }

    /** Makes sure that the device has the objects as a plan lays them out, unless the walk finds news for the compiler. */
    void send(Plan plan) {
        if (isSent && image.plan == plan) {
            return;
        }
        bringHome();
        Starts starts = new Starts(program);
        groups.forEach(roots -> roots.forEach(starts::addRoot));
        image.build(program, plan, program.keptDemand, walk -> walk.addAll(starts.objects, starts.holder));
        if (program.hasNews()) {
            return;
        }
        List<Object> adopted = image.apart.keySet().stream().filter(array -> residents.addressOf(array) == 0).toList();
        residents.keep(adopted);
        largeArrays = adopted;
        for (Image.Apart array : image.apart.values()) {
            array.isResident = true;
            image.locate(array, residents.addressOf(array.array));
        }
        Native.copy(session, image.sent.address, image.device.address, image.end);
        isSent = true;
    }

    void beforeLaunch() {
        if (staleness.showsInSample()) {
            throw new IllegalStateException(Residents.STALE);
        }
        trusted = staleness.samples();
        image.apart.values().forEach(residents::beforeLaunch);
    }

    void afterLaunch(boolean failed) {
        image.apart.values().forEach(array -> residents.afterLaunch(array, failed));
        changed |= image.changes;
        spoilt = failed && mayBeWritten();
    }

    boolean mayBeWritten() {
        return image.changes || image.apart.values().stream().anyMatch(array -> array.written);
    }

    /** Whether the host has made a change that the launches' samples could have missed. */
    boolean missedAChange() {
        return !spoilt && (trusted && !staleness.showsInSample() && staleness.showsAnywhere() || residents.missedAChange(largeArrays));
    }

    void download() {
        if (spoilt) {
            throw new IllegalStateException(Residents.SPOILT);
        }
        NewObjects made = openHeap();
        fetch(made, object -> true);
        residents.download(largeArrays);
        if (!made.isEmpty()) {
            drop();
        }
    }

    /** Has the next launch take these objects, and all that they reach, as the host has them. */
    void upload(List<Object> some, boolean isWhole) {
        if (spoilt && !isWhole) {
            throw new IllegalStateException(Residents.SPOILT + ", all of it");
        }
        if (spoilt || isWhole && groups.size() == 1) {
            residents.discardChanges(largeArrays);
        } else if (isSent) {
            Set<Object> overwritten = reachedFrom(some);
            fetch(openHeap(), object -> !overwritten.contains(object));
            residents.discardChanges(largeArrays.stream().filter(overwritten::contains).toList());
        }
        drop();
        spoilt = false;
    }

    /** Follows the host's references, through objects that are new to the image too. */
    private Set<Object> reachedFrom(List<Object> some) {
        Map<Class<?>, Plan.Shape> shapes = program.shapesByClass();
        Set<Object> reached = Collections.newSetFromMap(new IdentityHashMap<>());
        reached.addAll(some);
        for (ArrayDeque<Object> work = new ArrayDeque<>(reached); !work.isEmpty(); ) {
            Object object = work.pop();
            Plan.Shape shape = shapes.get(object.getClass());
            List<Object> held = new ArrayList<>();
            if (object instanceof Object[] elements) {
                Collections.addAll(held, elements);
            } else if (shape != null) {
                Arrays.stream(shape.type.slots).filter(slot -> slot.kind == Kind.REFERENCE).forEach(slot -> held.add(slot.reference(object)));
            }
            held.stream().filter(part -> part != null && reached.add(part)).forEach(work::push);
        }
        return reached;
    }

    private NewObjects openHeap() {
        heap.open(heap.device.address + heap.retained);
        return new NewObjects(session, image, heap);
    }

    /** Writes the kernels' changes to the host's objects, unless they are spoilt, and takes the objects off the device. */
    void bringHome() {
        bringHome(openHeap());
    }

    /** The same in the course of a launch, with the new objects that its other results refer to. */
    void bringHome(NewObjects made) {
        try {
            if (!spoilt) {
                fetch(made, object -> true);
            }
        } finally {
            drop();
        }
    }

    private void fetch(NewObjects made, Predicate<Object> isWanted) {
        if (changed) {
            image.received.reserve(image.sent.bytes);
            Native.copy(session, image.device.address, image.received.address, image.end);
            Results results = new Results(image, made, isWanted);
            if (heap.used() > 0) {
                results.prepare(false);
            }
            results.apply(false);
            changed = false;
        }
    }

    private void drop() {
        List<Object> released = largeArrays;
        largeArrays = List.of();
        isSent = changed = trusted = false;
        heap.retained = 0;
        image.clear();
        if (spoilt) {
            residents.discardChanges(released);
        }
        residents.release(released);
    }
}
