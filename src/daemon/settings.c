#include "src/daemon/settings.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config.h"
#include "src/base/json.h"
#include "src/base/protocol.h"

enum { FLAG_MAX = 64 };

static const struct field fields[] = {
    {FIELD(settings, listen), .max = 300, .preset = "127.0.0.1:8470",
     .doc = "HOST:PORT. Port 0 picks a free one. Beyond loopback it needs TLS, or behind_proxy."},
    {FIELD(settings, tls_certificate), .max = PATH_MAX,
     .doc = "A PEM file with the server's certificate and its chain. SIGHUP reads it again."},
    {FIELD(settings, tls_key), .max = PATH_MAX, .doc = "A PEM file with its key."},
    {FIELD(settings, behind_proxy), .preset = "false",
     .doc = "A proxy provides TLS. Every request then needs a token."},
    {FIELD(settings, data_dir), .max = PATH_MAX,
     .doc = "Where jobs and files are kept. Default: ~/.local/state/gpusolve"},
    {FIELD(settings, device), .max = 1000, .preset = "auto",
     .doc = "auto, cpu, cuda, a list such as cuda:0,1, or none with Slurm."},
    {FIELD(settings, slots), .min = 1, .max = SLOTS_MAX, .preset = "16",
     .doc = "Jobs that run at once on each device."},
    {FIELD(settings, device_memory_mib), .min = 1, .max = 1e9,
     .doc = "Memory that a device's jobs share. Default: what is free on a GPU; half of RAM on the CPU"},
    {FIELD(settings, host_memory_mib), .min = 1, .max = 1e9,
     .doc = "RAM that one job may use. Default: what all jobs share, which is 80% of RAM"},
    {FIELD(settings, user_jobs_max), .min = 1, .max = 1e9, .preset = "200000",
     .doc = "Unfinished jobs that one user may have."},
    {FIELD(settings, user_storage_mib), .min = 1, .max = 1e12,
     .doc = "What one user may store. Default: no limit"},
    {FIELD(settings, queue_max), .min = 1, .max = 1e9, .preset = "2000000",
     .doc = "Unfinished jobs of all users."},
    {FIELD(settings, upload_mib), .min = 1, .max = 1e12, .preset = "262144",
     .doc = "The largest upload or form."},
    {FIELD(settings, unpacked_mib), .min = 1, .max = 1e12, .preset = "32768",
     .doc = "The most that a compressed file may hold."},
    {FIELD(settings, connections_max), .min = 4, .max = 100000, .preset = "1000",
     .doc = "Open connections. One user's requests may take half of those that others leave."},
    {FIELD(settings, retention_s), .min = 1, .max = 1e11,
     .doc = "Seconds after which a finished job is deleted. Default: never"},
    {FIELD(settings, hang_s), .min = 0.5, .max = 1e6, .preset = "20",
     .doc = "Seconds after which a silent worker, or one whose job does not stop, is replaced."},
    {FIELD(settings, checkpoint_s), .min = 0.01, .max = 1e9, .preset = "60",
     .doc = "Seconds between a running job's checkpoints."},
    {FIELD(settings, idle_s), .min = 0, .max = 1e9, .preset = "300",
     .doc = "Seconds after which unused device memory is given back."},
    {FIELD(settings, slurm_shared_dir), .max = 2000,
     .doc =
         "A directory that the nodes see under the same path. With it, a backlog gets workers from Slurm."},
    {FIELD(settings, slurm_partition), .max = 200, .doc = "The partition to ask."},
    {FIELD(settings, slurm_account), .max = 200, .doc = "The account to charge."},
    {FIELD(settings, slurm_gpus), .min = 1, .max = 64, .preset = "1",
     .doc = "GPUs in each allocation, all on one node. Each gets a worker."},
    {FIELD(settings, slurm_gpu_type), .max = 100, .doc = "Their type in Slurm, such as h100."},
    {FIELD(settings, slurm_time_limit), .max = 40, .preset = "4:00:00",
     .doc = "Of each allocation, as sbatch --time takes it."},
    {FIELD(settings, slurm_allocations_max), .min = 1, .max = 10000, .preset = "4",
     .doc = "Allocations at once, pending ones included."},
    {FIELD(settings, slurm_idle_s), .min = 0.1, .max = 1e9, .preset = "60",
     .doc = "Seconds after which an allocation with nothing to do is given back."},
    {FIELD(settings, slurm_options), .max = 2000,
     .doc = "More arguments for sbatch, with spaces between them."},
    {FIELD(settings, slurm_listen), .max = 300, .preset = "0.0.0.0:8471",
     .doc = "HOST:PORT for the workers' encrypted links."},
    {FIELD(settings, slurm_host), .max = 255,
     .doc = "The name by which nodes reach this machine. Default: that of slurm_listen, or the host name"},
    {FIELD(settings, slurm_worker), .max = PATH_MAX,
     .doc = "The path of gpusolve-worker on the nodes. Default: as here"},
    {FIELD(settings, slurm_device), .choices = (const char *const[]){"cuda", "cpu", NULL}, .preset = "cuda",
     .doc = "What the workers run on: cuda or cpu."},
    {0}};

static char *swap_all(char *text, char from, char to) {
    for (char *at = text; (at = strchr(at, from));) *at = to;
    return text;
}

static void help_print(void) {
    printf("usage: gpusolved [--config FILE] [--SETTING VALUE]...\n"
           "       gpusolved token add USER [--admin] | list | revoke ID|USER   [--data-dir DIR]\n"
           "       gpusolved backup NEW_DIRECTORY   [--data-dir DIR]\n"
           "       gpusolved check   [--data-dir DIR]\n"
           "Runs numerical jobs, sent over HTTP, on this machine's GPUs. Flags override the file.\n\n");
    for (const struct field *field = fields; field->name; field++) {
        char flag[FLAG_MAX];
        snprintf(flag, sizeof flag, "%s", field->name);
        printf("  --%-22s %s%s%s\n", swap_all(flag, '_', '-'), field->doc, field->preset ? " Default: " : "",
               field->preset ? field->preset : "");
    }
    printf("  --help, --version\n");
}

enum status setting_find(const char *name, const struct field **field, struct error *err) {
    char plain[FLAG_MAX];
    snprintf(plain, sizeof plain, "%.*s", (int)strcspn(name, "="), name);
    for (char *at = plain; *at; at++) *at = (char)tolower((unsigned char)*at);
    return fields_find((const struct field *[]){fields, NULL}, "setting", swap_all(plain, '-', '_'), field,
                       err);
}

enum status setting_put(json_t *given, const struct field *field, const char *value, struct error *err) {
    if (!*value) return fail_field(err, field->name, "needs a value");
    if (field->type == FIELD_BOOLEAN && strcasecmp(value, "true") == 0) value = "true";
    if (field->type == FIELD_BOOLEAN && strcasecmp(value, "false") == 0) value = "false";
    /* Paths need not be UTF-8. */
    json_object_set_new(given, field->name,
                        field->type == FIELD_TEXT ? json_string_nocheck(value)
                                                  : field_from_text(field, value));
    return fields_read((const struct field[]){*field, {0}}, given, &(struct settings){0}, given, err);
}

/* Takes the value too, unless it is in the same word. A switch needs none. */
static enum status flag_read(char ***at, struct settings *settings, const char **file, struct error *err) {
    const char *flag = **at, *value = strchr(flag, '=');
    const struct field *field = NULL;
    if (strcspn(flag, "=") != strlen("--config") || strncmp(flag, "--config", strlen("--config")) != 0)
        TRY(setting_find(flag + 2, &field, err));
    bool is_switch = field && field->type == FIELD_BOOLEAN && (!(*at)[1] || (*at)[1][0] == '-');
    value = value ? value + 1 : is_switch ? "true" : *++*at;
    if (!value) return fail(err, ERR_INVALID, "%s needs a value", flag);
    if (!field) *file = value;
    return field ? setting_put(settings->given, field, value, err) : OK;
}

static enum status arguments_read(char **at, struct settings *settings, struct error *err) {
    const char *file = NULL;
    for (; *at; at++) {
        if (strcmp(*at, "--help") == 0 || strcmp(*at, "-h") == 0) help_print(), exit(0);
        if (strcmp(*at, "--version") == 0) puts("gpusolved " PACKAGE_VERSION), exit(0);
        if (strcmp(*at, "--admin") == 0)
            settings->admin = true;
        else if (strncmp(*at, "--", 2) == 0)
            TRY(flag_read(&at, settings, &file, err));
        else if (settings->word_count < WORDS_MAX)
            settings->words[settings->word_count++] = *at;
        else
            return fail(err, ERR_INVALID, "there are too many arguments; see --help");
    }
    return file ? settings_file_read(file, settings->given, err) : OK;
}

/* The daemon works inside the data directory, and reads these again from there. */
static enum status path_anchor(json_t *given, const char *name, struct error *err) {
    const char *path = json_member_text(given, name);
    char here[PATH_MAX], whole[2 * PATH_MAX];
    if (!path || *path == '/') return OK;
    if (!getcwd(here, sizeof here)) return fail_errno(err, "cannot find %s", path);
    snprintf(whole, sizeof whole, "%s/%s", here, path);
    return json_object_set_new(given, name, json_string_nocheck(whole)) ? fail_memory(err) : OK;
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
    *settings = (struct settings){.given = json_object()};
    TRY(arguments_read(argv + (argc > 0), settings, err));
    settings->data_dir_is_default = !json_member_text(settings->given, "data_dir");
    if (settings->data_dir_is_default) TRY(data_dir_default(settings->given, err));
    TRY(path_anchor(settings->given, "tls_certificate", err));
    TRY(path_anchor(settings->given, "tls_key", err));
    TRY(path_anchor(settings->given, "slurm_shared_dir", err));
    for (const struct field *field = fields;
         field->name && !json_object_get(settings->given, "slurm_shared_dir"); field++)
        if (strncmp(field->name, SLURM_PREFIX, strlen(SLURM_PREFIX)) == 0 &&
            json_object_get(settings->given, field->name))
            return fail_field(err, field->name, "needs slurm_shared_dir, which is shared_dir under [slurm]");
    TRY(fields_read(fields, settings->given, settings, settings->given, err));
    if (!settings->tls_certificate != !settings->tls_key)
        return fail(err, ERR_INVALID, "tls_certificate and tls_key go together");
    settings->quotas =
        (struct quotas){settings->user_storage_mib ? settings->user_storage_mib << 20 : INT64_MAX / 2,
                        settings->user_jobs_max, settings->queue_max};
    return OK;
}

void settings_release(struct settings *settings) {
    json_decref(settings->given);
}
