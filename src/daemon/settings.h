#pragma once

#include "src/kinds/fields.h"

struct settings {
    const char *listen, *data_dir, *device;
    int64_t slots, device_memory_mib, host_memory_mib;
    double checkpoint_s, idle_s;
    json_t *given; /* owns the texts */
};

/* Answers --help and --version itself, and exits. Call settings_release whatever the result. */
MUST_USE enum status settings_read(int argc, char **argv, struct settings *settings, struct error *err);
void settings_release(struct settings *settings);
