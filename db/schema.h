#pragma once

#include "db/sql.h"

/* How long a job stays after it, or its batch, has ended. The least of a second lets a waiting client read
 * a job whose keep_s is 0. */
#define KEPT_US "max(keep_us, 1000000)"
/* Of a job with a keep_s, until that time starts. */
#define AWAITS_EXPIRY "keep_us IS NOT NULL AND expires_at IS NULL"
/* Of a job whose outputs an unfinished job needs. */
#define IS_AWAITED "EXISTS (SELECT 1 FROM job_sources WHERE source = seq)"

/* 0 for a new database. Fails for one that this release cannot read, or that has lost its tables. */
MUST_USE enum status schema_version(struct sql *sql, int64_t *version);

/* Sets up the writing connection and migrates the database. One from a newer release is refused untouched. */
MUST_USE enum status schema_apply(struct sql *sql);
