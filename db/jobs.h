/* Jobs as their owners see them. To each owner, the jobs of others do not exist; an owner of NULL sees all. A
 * batch is the jobs that carry its id. */
#pragma once

#include "db/files.h"

/* One job, or all those of a batch. */
struct selection {
    const char *owner, *id;
    bool is_batch;
};

/* How jobs are read in bounded memory.
 *
 * A row has the columns of the table, and "outputs": rows of "name", "dtype", "shape" and, if the job has
 * succeeded and the output is about SHOWN_VALUES_MAX elements or fewer, its .npy file as "content". */
enum { SHOWN_VALUES_MAX = 1000 };
struct job_reader {
    row_visitor *visit; /* borrows each row, during a snapshot, until it returns false */
    void *context;
    bool is_brief;     /* leaves out "request", "defaults" and "outputs" */
    int64_t allowance; /* the bytes that one row and its view may take */

    int64_t wanted; /* set to what the next job takes if that is more, and else to 0 */
    bool is_at_end; /* set to whether all the jobs have been visited */
};

MUST_USE enum status jobs_get(struct db *db, const char *owner, const char *id, struct job_reader *reader,
                              struct error *err);

/* A row for each stored "status" of a batch: its "jobs", how many of those are "running", and their "first"
 * seq. `running` is an object whose keys are the jobs that run now. The caller releases `tallies`, even on
 * failure. */
MUST_USE enum status jobs_tally(struct db *db, const struct selection *batch, const json_t *running,
                                json_t **tallies, struct error *err);

/* The "seq" of the last job that skipping `count` jobs of a batch leaves out; INT64_MAX if it has fewer. */
MUST_USE enum status jobs_skip(struct db *db, const char *batch, int64_t count, int64_t *seq,
                               struct error *err);

MUST_USE enum status jobs_are_finished(struct db *db, const struct selection *selection, bool *finished,
                                       struct error *err);

struct job_filter {
    const char *owner, *kind, *status, *batch; /* each may be NULL */
    const json_t *running;                     /* an object whose keys are the jobs that run now */
    bool
        is_whole_batch; /* in sweep order, and ERR_NOT_FOUND if it is gone; otherwise the newest come first */
    int64_t cursor;     /* the "seq" after which to go on */
};

/* Visits the next few hundred jobs at most. */
MUST_USE enum status jobs_list(struct db *db, const struct job_filter *filter, struct job_reader *reader,
                               struct error *err);

/* The job's "status" and "error", its output "names" and, if it has that output, FILE_COLUMNS. */
MUST_USE enum status jobs_get_output(struct db *db, const char *owner, const char *id, const char *name,
                                     json_t **row, struct error *err);

/* Neither stops a running attempt: tell the scheduler afterwards. Cancelling a finished job changes nothing,
 * and deleting one whose outputs an unfinished job needs is ERR_CONFLICT. */
MUST_USE enum status jobs_cancel(struct db *db, struct selection *selection, struct error *err);
MUST_USE enum status jobs_delete(struct db *db, struct selection *selection, struct error *err);
