#include "src/base/arena.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The rest of the first line that starts with `prefix`. */
static bool line_find(const char *path, const char *prefix, char *rest, int room) {
    FILE *file = fopen(path, "re");
    bool is_found = false;
    while (file && !is_found && fgets(rest, room, file))
        is_found = strncmp(rest, prefix, strlen(prefix)) == 0;
    if (file) fclose(file);
    if (is_found)
        rest[strcspn(rest, "\n")] = 0,
                           memmove(rest, rest + strlen(prefix), strlen(rest) - strlen(prefix) + 1);
    return is_found;
}

static int64_t limit_lower(int64_t bytes, const char *text, int shift) {
    long long limit = text ? strtoll(text, NULL, 10) : 0;
    return limit > 0 && limit < bytes >> shift ? limit << shift : bytes;
}

/* Slurm, systemd and containers set their limits on a control group, or on one above it. */
int64_t host_memory_bytes(void) {
    int64_t bytes = limit_lower((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                                getenv("SLURM_MEM_PER_NODE"), 20);
    char group[1024], path[1100], limit[32];
    if (!line_find("/proc/self/cgroup", "0::", group, sizeof group)) return bytes;
    for (char *end = strchr(group, 0); end; end = strrchr(group, '/')) {
        *end = 0;
        snprintf(path, sizeof path, "/sys/fs/cgroup%s/memory.max", group);
        if (line_find(path, "", limit, sizeof limit)) bytes = limit_lower(bytes, limit, 0);
    }
    return bytes;
}
