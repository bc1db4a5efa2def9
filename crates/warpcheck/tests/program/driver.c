// A stand-in for a driver that opens a card and loads no code. DRIVER has its version, its card's
// compute capability and the status of cuInit.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int setting(int index) {
    int settings[3];
    sscanf(getenv("DRIVER"), "%d %d %d", settings, settings + 1, settings + 2);
    return settings[index];
}

int cuDriverGetVersion(int *version) { return *version = setting(0), 0; }
int cuInit() { return setting(2); }
int cuGetErrorString(int error, const char **text) { return *text = "the stand-in refuses", 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device) { return *device = 0; }
int cuDeviceGetName(char *name) { return strcpy(name, "Stand-in"), 0; }
int cuDeviceGetAttribute(int *value, int which) {
    return *value = which == 75 ? setting(1) / 10 : which == 76 ? setting(1) % 10 : 1, 0;
}
int cuDevicePrimaryCtxRetain(long *context) { return *context = 1, 0; }
int cuDevicePrimaryCtxRelease_v2() { return 0; }
int cuCtxGetCurrent(long *context) { return *context = 1, 0; }
int cuCtxSetCurrent() { return 0; }
int cuMemGetInfo_v2(size_t *free, size_t *total) { return *free = *total = 1 << 30, 0; }
int cuModuleLoadData() { return 200; }
// NVRTC asks the driver for its cache.
int cuGetExportTable() { return 801; }
