/* Jobs as their owners see them. To each owner, the jobs of others do not exist. */
#pragma once

#include "db/files.h"

struct new_job {
    struct id id;
    const char *kind;
    int64_t priority;
    json_t *request, *defaults;
    json_t *datasets; /* each id that the request uses → the field that names it */
};

struct submission {
    const char *owner;
    struct new_job *jobs;
    int job_count;
    struct new_file *files; /* those that came with the request */
    int file_count;
};

/* Stores all of it or none. */
MUST_USE enum status jobs_submit(struct db *db, struct submission *submission, struct error *err);

/* A job's row has the columns of the table, and "outputs": rows of "name", "dtype", "shape" and, if the job
 * has succeeded and the output has at most SHOWN_VALUES_MAX elements, its .npy file as "content". */
enum { SHOWN_VALUES_MAX = 1000 };
MUST_USE enum status jobs_get(struct db *db, const char *owner, const char *id, json_t **row,
                              struct error *err);
MUST_USE enum status jobs_is_finished(struct db *db, const char *owner, const char *id, bool *finished,
                                      struct error *err);

struct job_filter {
    const char *owner, *kind, *status; /* kind and status may be NULL */
    const json_t *running;             /* an object whose keys are the jobs that run now */
    int64_t before, limit;             /* `before` is a "seq" */
};

/* Newest first. */
MUST_USE enum status jobs_list(struct db *db, const struct job_filter *filter, json_t **rows,
                               struct error *err);

/* The job's "status" and "error", its output "names" and, if it has that output, FILE_COLUMNS. */
MUST_USE enum status jobs_get_output(struct db *db, const char *owner, const char *id, const char *name,
                                     json_t **row, struct error *err);

/* Neither stops a running attempt: tell the scheduler afterwards. Cancelling a finished job changes nothing.
 */
MUST_USE enum status jobs_cancel(struct db *db, const char *owner, const char *id, struct error *err);
MUST_USE enum status jobs_delete(struct db *db, const char *owner, const char *id, struct error *err);
