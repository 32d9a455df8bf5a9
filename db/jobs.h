/* Jobs as their owners see them. To each owner, the jobs of others do not exist; an owner of NULL sees all. A
 * batch is the jobs that carry its id. */
#pragma once

#include "db/files.h"

/* One job, or all those of a batch. */
struct selection {
    const char *owner, *id;
    bool is_batch;
};

/* A row has the columns of the table, and "outputs": rows of "name", "dtype", "shape" and, if the job has
 * succeeded and the output is about SHOWN_VALUES_MAX elements or fewer, its .npy file as "content". */
enum { SHOWN_VALUES_MAX = 1000 };
MUST_USE enum status jobs_get(struct db *db, const char *owner, const char *id, json_t **row,
                              struct error *err);

struct batch_page {
    const char *owner, *id;
    const json_t *running; /* an object whose keys are the jobs that run now */
    int64_t offset, limit; /* a negative limit is none */
};

/* `rows` is the page, in the order of submission. `tallies` covers the whole batch at the same moment, with a
 * row for each stored "status": its "jobs", how many of those are "running", and their "first" seq. The
 * caller releases both, even on failure. */
MUST_USE enum status jobs_get_batch(struct db *db, const struct batch_page *page, json_t **tallies,
                                    json_t **rows, struct error *err);

MUST_USE enum status jobs_are_finished(struct db *db, const struct selection *selection, bool *finished,
                                       struct error *err);

struct job_filter {
    const char *owner, *kind, *status, *batch; /* each may be NULL */
    const json_t *running;                     /* an object whose keys are the jobs that run now */
    int64_t before, limit;                     /* `before` is a "seq" */
};

/* Newest first. */
MUST_USE enum status jobs_list(struct db *db, const struct job_filter *filter, json_t **rows,
                               struct error *err);

/* The job's "status" and "error", its output "names" and, if it has that output, FILE_COLUMNS. */
MUST_USE enum status jobs_get_output(struct db *db, const char *owner, const char *id, const char *name,
                                     json_t **row, struct error *err);

/* Neither stops a running attempt: tell the scheduler afterwards. Cancelling a finished job changes nothing,
 * and deleting one whose outputs an unfinished job needs is ERR_CONFLICT. */
MUST_USE enum status jobs_cancel(struct db *db, struct selection *selection, struct error *err);
MUST_USE enum status jobs_delete(struct db *db, struct selection *selection, struct error *err);
