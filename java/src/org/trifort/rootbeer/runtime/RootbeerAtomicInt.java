package org.trifort.rootbeer.runtime;

import java.util.concurrent.atomic.AtomicInteger;

/** A counter that threads share. */
public class RootbeerAtomicInt {
    private final AtomicInteger count = new AtomicInteger();

    /** Returns the old value. */
    public int atomicAdd(int value) {
        return count.getAndAdd(value);
    }

    @Override
    public String toString() {
        return count.toString();
    }
}
