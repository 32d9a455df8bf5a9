/* Storing new jobs. */
#pragma once

#include "db/files.h"
#include "db/usage.h"

struct new_job {
    struct id id;
    const char *kind;
    int64_t priority;
    double keep_s; /* negative to keep it */
    json_t *request, *defaults;
    json_t *swept;  /* what the sweep set, or NULL */
    json_t *inputs; /* each field that is {"dataset"} or {"job", "output"} → that object */
};

struct submission {
    const char *owner;
    const struct quotas *quotas;
    struct new_job *jobs;
    int64_t job_count, request_bytes; /* the latter of a batch, as text */
    struct new_file *files;           /* those that came with the request */
    int file_count;
    bool is_batch, is_dry_run;
    const char *idempotency_key; /* or NULL */
    char fingerprint[SHA256_LENGTH + 1];

    struct id id;   /* of the batch or the one job; replaced by the earlier one's if this is a replay */
    bool is_replay; /* the key was known, so nothing was stored */
};

/* Stores all of it or none. A dry run makes the same checks, and stores none. */
MUST_USE enum status submission_store(struct db *db, struct submission *submission, struct error *err);
