package org.trifort.rootbeer.runtime;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import warpcheck.host.Target;

/** A launch that may not have ended. */
public class GpuFuture {
    private final CompletableFuture<Void> launch;

    GpuFuture(Runnable work) {
        launch = CompletableFuture.runAsync(work, task -> new Thread(task, "rootbeer").start());
    }

    /** Waits for the launch, and throws what it threw. */
    public void take() {
        try {
            launch.join();
        } catch (CompletionException wrapper) {
            throw Target.<RuntimeException>rethrow(wrapper.getCause());
        }
    }
}
