/** Rootbeer's API over {@link warpcheck.Gpu}, so that its programs run unchanged and with no rewriting step. */
package org.trifort.rootbeer.runtime;
