/* Storing new jobs. */
#pragma once

#include "db/files.h"
#include "db/usage.h"

struct new_job {
    struct id id;
    const char *kind;
    int64_t priority;
    double keep_s; /* negative to keep it */
    int64_t bytes; /* that storing it writes: its text, and the small files that it is the first to name */
    /* JSON text. */
    const char *request, *defaults;
    const char *swept;  /* what the sweep set, or NULL */
    const char *inputs; /* each field that is {"dataset"} or {"job", "output"} → that object; or NULL */
};

struct submission {
    const char *owner;
    const struct quotas *quotas;
    /* Reads the job at a cursor, which starts at 0, and moves that on. It may run on another thread. */
    void (*job_read)(void *context, int64_t *cursor, struct new_job *job);
    void *context;
    int64_t job_count, request_bytes; /* the latter of a batch, as text */
    struct new_file *files;           /* those that came with the request */
    int file_count;
    const json_t *places; /* each one's hash → its place among them */
    bool is_batch;
    const char *idempotency_key; /* or NULL */
    char fingerprint[SHA256_LENGTH + 1];

    struct id id;   /* of the batch or the one job; replaced by the earlier one's if this is a replay */
    bool is_replay; /* the key was known, so nothing was stored */
};

/* Stores all of it or none. */
MUST_USE enum status submission_store(struct db *db, struct submission *submission, struct error *err);

/* Makes the same checks, and only reads. */
MUST_USE enum status submission_check(struct db *db, struct submission *submission, struct error *err);
