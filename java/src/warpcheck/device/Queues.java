package warpcheck.device;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import warpcheck.device.Shadows.Link;
import warpcheck.device.Shadows.Queue;

/** Goes before {@code ConcurrentLinkedQueue.offer}, in which only one thread at a time succeeds. A call from here runs the JDK's own code. */
final class Queues {
    private static final VarHandle TAIL;

    static {
        try {
            TAIL = MethodHandles.lookup().findVarHandle(Queue.class, "tail", Link.class);
        } catch (ReflectiveOperationException impossible) {
            throw new AssertionError(impossible);
        }
    }

    private Queues() {}

    /** Exchanging the tail never fails, but leaves a gap in the list for a moment. So it will do if the kernel only adds. */
    static boolean offer(Queue queue, Object item) {
        if (!Device.onlyOffers()) {
            return queue.offer(item);
        }
        Device.checkNotNull(item);
        Link link = Device.newLink();
        link.item = item;
        Link last = (Link) TAIL.getAndSet(queue, link);
        // The tail that the host left may lag behind the last link, or have dropped off the list and be linked to itself.
        for (Link next; (next = last.next) != null; ) {
            last = next == last ? queue.head : next;
        }
        last.next = link;
        return true;
    }
}
