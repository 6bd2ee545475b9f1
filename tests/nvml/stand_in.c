/* A stand-in libnvidia-ml.so.1. Each call reads its answer from the file in STAND_IN_NVML, which
 * has a "key value" a line. A key that is absent is "not supported"; the value "hang" hangs,
 * and "error N" fails with that code. MIG slice S of card C is device 100 * (C + 1) + S. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, INVALID = 2, UNSUPPORTED = 3, NOT_FOUND = 6, TOO_SMALL = 7 };
typedef unsigned long long u64;
typedef long Device; /* The index plus one, since a handle is never null. */

static int text(Device device, const char *name, char *out, unsigned size) {
    char key[64], line[512];
    int result = UNSUPPORTED, length = snprintf(key, sizeof key, "%ld.%s ", device - 1, name);
    FILE *file = fopen(getenv("STAND_IN_NVML"), "r");
    while (file && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, length)) continue;
        line[strcspn(line, "\n")] = 0;
        while (!strcmp(line + length, "hang")) pause();
        snprintf(out, size, "%s", line + length);
        if (sscanf(out, "error %d", &result) != 1) result = OK;
    }
    if (file) fclose(file);
    return result;
}

static int wide(Device device, const char *name, u64 *out) {
    char value[64];
    int result = text(device, name, value, sizeof value);
    if (result == OK) *out = strtoull(value, NULL, 10);
    return result;
}

static int number(Device device, const char *name, unsigned *out) {
    u64 value;
    int result = wide(device, name, &value);
    if (result == OK) *out = value;
    return result;
}

int nvmlInitWithFlags(unsigned flags) {
    unsigned error = OK;
    number(0, "init_error", &error);
    return error;
}
int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int error) { return "stand-in error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return text(0, "driver", out, size); }
int nvmlSystemGetCudaDriverVersion(unsigned *out) { return number(0, "cuda", out); }
int nvmlSystemGetCudaDriverVersion_v2(unsigned *out) { return number(0, "cuda", out); }
int nvmlDeviceGetCount_v2(unsigned *out) { return number(0, "count", out); }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device *out) {
    unsigned count = 0;
    number(0, "count", &count);
    unsigned error = OK;
    *out = index + 1;
    if (number(*out, "handle_error", &error) == OK) return error;
    return index < count ? OK : INVALID;
}
int nvmlDeviceGetIndex(Device d, unsigned *out) { *out = d - 1; return OK; }
int nvmlDeviceGetName(Device d, char *out, unsigned size) { return text(d, "name", out, size); }
int nvmlDeviceGetUUID(Device d, char *out, unsigned size) { return text(d, "uuid", out, size); }
int nvmlDeviceGetTemperature(Device d, int sensor, unsigned *out) { return number(d, "temperature", out); }
int nvmlDeviceGetTemperatureV(Device d, unsigned *out) { return number(d, "temperature_v", out + 2); }
int nvmlDeviceGetPowerUsage(Device d, unsigned *out) { return number(d, "power_mw", out); }
int nvmlDeviceGetEnforcedPowerLimit(Device d, unsigned *out) { return number(d, "limit_mw", out); }
int nvmlDeviceGetPowerManagementLimit(Device d, unsigned *out) { return number(d, "limit_mw", out); }
int nvmlDeviceGetCurrentClocksThrottleReasons(Device d, u64 *out) { return wide(d, "throttle", out); }
int nvmlDeviceGetCurrentClocksEventReasons(Device d, u64 *out) { return wide(d, "throttle", out); }

int nvmlDeviceGetMigMode(Device d, unsigned *now, unsigned *pending) {
    *pending = 0;
    return number(d, "mig", now);
}
int nvmlDeviceGetMaxMigDeviceCount(Device d, unsigned *out) { *out = 7; return OK; }
int nvmlDeviceGetMigDeviceHandleByIndex(Device d, unsigned place, Device *out) {
    char uuid[96];
    *out = 100 * d + place + 1;
    return text(*out, "uuid", uuid, sizeof uuid) == OK ? OK : NOT_FOUND;
}

int nvmlDeviceGetCudaComputeCapability(Device d, unsigned *major, unsigned *minor) {
    return number(d, "major", major) ?: number(d, "minor", minor);
}
int nvmlDeviceGetUtilizationRates(Device d, unsigned *out) {
    out[1] = 0;
    number(d, "memory_util", out + 1);
    return number(d, "util", out);
}
int nvmlDeviceGetMemoryInfo(Device d, u64 *out) { /* total, free, used */
    int result = wide(d, "total", out) ?: wide(d, "used", out + 2);
    out[1] = out[0] - out[2];
    return result;
}

typedef struct { unsigned pid; u64 used; unsigned instance, compute_instance; } Process;

int nvmlDeviceGetComputeRunningProcesses_v3(Device d, unsigned *count, Process *out) {
    char list[512], *rest = list;
    unsigned pid, found = 0;
    long long used; /* -1 is NVML's "not available". */
    int taken, result = text(d, "processes", list, sizeof list);
    if (result != OK) return result;
    for (; sscanf(rest, "%u:%lld%n", &pid, &used, &taken) == 2; rest += taken, found++)
        if (found < *count) out[found] = (Process){pid, used, -1, -1};
    result = found > *count ? TOO_SMALL : OK;
    *count = found;
    return result;
}
int nvmlDeviceGetGraphicsRunningProcesses_v3(Device d, unsigned *count, Process *out) {
    *count = 0;
    return OK;
}
