package warpcheck.device;

import java.util.concurrent.TimeUnit;
import warpcheck.device.Shadows.Lock;

/** Stands in for {@code ReentrantLock}, with the monitor of an object that only the lock has. */
final class Locks {
    private Locks() {}

    static void lock(Lock lock) {
        Device.lock(lock.sync);
    }

    static void lockInterruptibly(Lock lock) {
        lock(lock);
    }

    static boolean tryLock(Lock lock) {
        return Device.tryLock(lock.sync);
    }

    static boolean tryLock(Lock lock, long time, TimeUnit unit) {
        long start = System.nanoTime();
        for (int tries = 0; !tryLock(lock); tries++) {
            if (System.nanoTime() - start >= unit.toNanos(time)) {
                return false;
            }
            Device.backOff(tries);
        }
        return true;
    }

    static void unlock(Lock lock) {
        if (!isHeldByCurrentThread(lock)) {
            throw new IllegalMonitorStateException();
        }
        Device.unlock(lock.sync);
    }

    static int getHoldCount(Lock lock) {
        return Device.entries(lock.sync);
    }

    static boolean isHeldByCurrentThread(Lock lock) {
        return getHoldCount(lock) > 0;
    }

    static boolean isLocked(Lock lock) {
        return Device.isLocked(lock.sync);
    }
}
