/* The end of a job, and what follows for its dependents: the jobs that take its outputs. */
#pragma once

#include "db/db.h"

/* Within a change: gives an unfinished job its final status, with an `error` if that is "failed". Frees or
 * fails its dependents as far as the transaction has room, and leaves the rest to dependents_advance. */
MUST_USE enum status queue_end_job(struct sql *sql, int64_t seq, const char *status, const json_t *error);

/* The error of a job whose `source` ended with `status`. */
json_t *queue_dependency_error(const char *source, const char *status);

/* One slice of that rest, if some is left of this owner's jobs, or with NULL of anybody's. It then sets
 * *has_more. */
MUST_USE enum status dependents_advance(struct db *db, const char *owner, bool *has_more, struct error *err);
