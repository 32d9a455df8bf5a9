#include "src/daemon/settings.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "config.h"
#include "src/base/arena.h"
#include "src/base/json.h"

enum { FLAG_MAX = 64 };

static const struct field fields[] = {
    {FIELD(settings, listen), .max = 300, .preset = "127.0.0.1:8470",
     .doc = "HOST:PORT on loopback. Port 0 picks a free one."},
    {FIELD(settings, data_dir), .max = PATH_MAX,
     .doc = "Where jobs and files are kept. Default: ~/.local/state/gpusolve"},
    {FIELD(settings, device), .max = 300, .preset = "auto",
     .doc = "auto, cpu, cuda, or a list such as cuda:0,1."},
    {FIELD(settings, slots), .min = 1, .max = 64, .preset = "16",
     .doc = "Jobs that run at once on each device."},
    {FIELD(settings, device_memory_mib), .min = 1, .max = 1e9,
     .doc = "Memory that a device's jobs share. Default: what is free on a GPU; half of RAM on the CPU"},
    {FIELD(settings, host_memory_mib), .min = 1, .max = 1e9,
     .doc = "RAM that one job may use to decode its inputs. Default: half of RAM"},
    {FIELD(settings, checkpoint_s), .min = 0.01, .max = 1e9, .preset = "60",
     .doc = "Seconds between a running job's checkpoints."},
    {FIELD(settings, idle_s), .min = 0, .max = 1e9, .preset = "300",
     .doc = "Seconds after which unused device memory is given back."},
    {0}};

static char *swap_all(char *text, char from, char to) {
    for (char *at = text; (at = strchr(at, from));) *at = to;
    return text;
}

static void help_print(void) {
    printf("usage: gpusolved [--SETTING VALUE]...\nRuns numerical jobs, sent over HTTP, on this machine's "
           "GPUs.\n\n");
    for (const struct field *field = fields; field->name; field++) {
        char flag[FLAG_MAX];
        snprintf(flag, sizeof flag, "%s", field->name);
        printf("  --%-18s %s%s%s\n", swap_all(flag, '_', '-'), field->doc, field->preset ? " Default: " : "",
               field->preset ? field->preset : "");
    }
    printf("  --help, --version\n");
}

static enum status flags_read(int argc, char **argv, json_t *given, struct error *err) {
    for (int k = 1; k < argc; k++) {
        const char *flag = argv[k], *value = strchr(flag, '=');
        if (strcmp(flag, "--help") == 0 || strcmp(flag, "-h") == 0) help_print(), exit(0);
        if (strcmp(flag, "--version") == 0) puts("gpusolved " PACKAGE_VERSION), exit(0);
        if (strncmp(flag, "--", 2) != 0)
            return fail(err, ERR_INVALID, "unexpected argument \"%s\"; see --help", flag);
        char name[FLAG_MAX];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(flag + 2, "="), flag + 2);
        const struct field *tables[] = {fields, NULL}, *field;
        TRY(fields_find(tables, "setting", swap_all(name, '-', '_'), &field, err));
        value = value ? value + 1 : argv[++k];
        if (!value) return fail(err, ERR_INVALID, "%s needs a value", flag);
        /* Paths need not be UTF-8. */
        json_object_set_new(given, name,
                            field->type == FIELD_TEXT ? json_string_nocheck(value)
                                                      : field_from_text(field, value));
    }
    return OK;
}

static enum status data_dir_default(json_t *given, struct error *err) {
    static const char *const places[][2] = {
        {"STATE_DIRECTORY", ""}, {"XDG_STATE_HOME", "/gpusolve"}, {"HOME", "/.local/state/gpusolve"}};
    for (int k = 0; k < COUNT_OF(places); k++) {
        const char *base = getenv(places[k][0]);
        if (!base || !*base) continue;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%s", base, places[k][1]);
        return json_object_set_new(given, "data_dir", json_string_nocheck(path)) ? fail_memory(err) : OK;
    }
    return fail(err, ERR_INVALID, "HOME is not set; give --data-dir");
}

enum status settings_read(int argc, char **argv, struct settings *settings, struct error *err) {
    *settings = (struct settings){.host_memory_mib = host_memory_bytes() / 2 >> 20, .given = json_object()};
    TRY(flags_read(argc, argv, settings->given, err));
    if (!json_member_text(settings->given, "data_dir")) TRY(data_dir_default(settings->given, err));
    return fields_read(fields, settings->given, settings, settings->given, err);
}

void settings_release(struct settings *settings) {
    json_decref(settings->given);
}
