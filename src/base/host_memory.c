/* How much RAM this process and its children may have. */
#include "src/base/arena.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MIB 0x1p20

/* Text that is absent, 0 or a word such as "max" sets no limit. */
static double limit_of(const char *text) {
    double number = text ? strtod(text, NULL) : 0;
    return number > 0 ? number : (double)INFINITY;
}

/* Slurm may stop a job that passes these, also where it uses no control groups. */
static double slurm_limit(void) {
    double by_cpus = limit_of(getenv("SLURM_MEM_PER_CPU")) * limit_of(getenv("SLURM_CPUS_ON_NODE"));
    double by_gpus = limit_of(getenv("SLURM_MEM_PER_GPU")) * limit_of(getenv("SLURM_GPUS_ON_NODE"));
    return MIB * fmin(limit_of(getenv("SLURM_MEM_PER_NODE")), fmin(by_cpus, by_gpus));
}

/* The least of a group and those above it. In a container only the top one may exist. */
static double group_limit(const char *mount, const char *group, const char *name) {
    double least = INFINITY;
    for (const char *end = strchr(group, 0); end; end = memrchr(group, '/', (size_t)(end - group))) {
        char path[PATH_MAX], text[32];
        snprintf(path, sizeof path, "%s%.*s/%s", mount, (int)(end - group), group, name);
        FILE *file = fopen(path, "re");
        if (!file) continue;
        least = fmin(least, limit_of(fgets(text, sizeof text, file)));
        fclose(file);
    }
    return least;
}

/* Each line is NUMBER:CONTROLLERS:PATH. That of version 2 names no controller. */
static double control_groups_limit(void) {
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return INFINITY;
    double least = INFINITY;
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group) continue;
        if (strstr(controllers, "memory"))
            least = fmin(least, group_limit("/sys/fs/cgroup/memory", group, "memory.limit_in_bytes"));
        if (*controllers) continue;
        least = fmin(least, group_limit("/sys/fs/cgroup", group, "memory.max"));
        least = fmin(least, group_limit("/sys/fs/cgroup", group, "memory.high"));
    }
    fclose(file);
    return least;
}

int64_t host_memory_bytes(void) {
    double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    return (int64_t)fmin(installed, fmin(slurm_limit(), control_groups_limit()));
}
