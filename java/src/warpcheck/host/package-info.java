/** The host's side of a launch: compiling, moving objects, and running on JVM threads. Not for programs. */
package warpcheck.host;
