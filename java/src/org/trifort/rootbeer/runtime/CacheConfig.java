package org.trifort.rootbeer.runtime;

/** A hint that today's cards do not need. */
public enum CacheConfig {
    PREFER_NONE,
    PREFER_SHARED,
    PREFER_L1,
    PREFER_EQUAL
}
