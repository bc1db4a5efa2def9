/**
 * Code that is compiled for the device: the entry points, and what stands in for JDK methods that
 * are native or lean on reflection. The table in {@code substitutes.rs} says which. Not for programs.
 */
package warpcheck.device;
