/* What each owner has stored and queued, which triggers keep count of, and the limits on it. */
#pragma once

#include "db/db.h"

enum { OWNER_MAX = 64 };

struct quotas {
    int64_t stored_bytes, unfinished_jobs; /* of one owner */
    int64_t queue_length;                  /* of all together */
};

/* "jobs", "unfinished_jobs", "datasets" and "stored_bytes" of one owner, or with NULL of all together. */
MUST_USE enum status usage_get(struct db *db, const char *owner, json_t **usage, struct error *err);
/* The same for each owner, with its "owner". */
MUST_USE enum status usage_list(struct db *db, json_t **rows, struct error *err);

/* Within a change: whether the owner would be within the quotas with that many more jobs and bytes. */
MUST_USE enum status quotas_check(struct sql *sql, const struct quotas *quotas, const char *owner,
                                  int64_t jobs, int64_t bytes);
MUST_USE enum status storage_check(const struct quotas *quotas, int64_t bytes, struct error *err);
