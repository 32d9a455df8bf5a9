/* What flags and the settings file say. Flags win. */
#pragma once

#include "db/usage.h"
#include "src/kinds/fields.h"

enum { WORDS_MAX = 3 };
enum { SLURM_DEVICE_CUDA, SLURM_DEVICE_CPU };
#define SLURM_PREFIX "slurm_"

struct settings {
    const char *listen, *data_dir, *device, *tls_certificate, *tls_key;
    bool behind_proxy;
    int64_t slots, device_memory_mib, host_memory_mib;
    int64_t user_jobs_max, user_storage_mib, queue_max, upload_mib, unpacked_mib, connections_max;
    double retention_s, checkpoint_s, idle_s, hang_s;
    struct quotas quotas;

    /* The file's [slurm] section. Without a directory there is no cluster. */
    const char *slurm_shared_dir, *slurm_partition, *slurm_account, *slurm_gpu_type, *slurm_time_limit,
        *slurm_options;
    const char *slurm_listen, *slurm_host, *slurm_worker;
    int64_t slurm_gpus, slurm_allocations_max;
    choice slurm_device;
    double slurm_idle_s;

    /* A command, such as token add alice. */
    const char *words[WORDS_MAX];
    int word_count;
    bool admin, data_dir_is_default;
    json_t *given; /* owns the texts */
};

/* Answers --help and --version itself, and exits. Call settings_release whatever the result. */
MUST_USE enum status settings_read(int argc, char **argv, struct settings *settings, struct error *err);
void settings_release(struct settings *settings);

/* For the file's reader. Names may have hyphens and capitals. */
MUST_USE enum status setting_find(const char *name, const struct field **field, struct error *err);
MUST_USE enum status setting_put(json_t *given, const struct field *field, const char *value,
                                 struct error *err);
/* Adds what `given` lacks. */
MUST_USE enum status settings_file_read(const char *path, json_t *given, struct error *err);
