/* Changes of a whole batch, which may be too large for one transaction. Each is first recorded in the table
 * batch_changes and then carried out in slices, so neither a stop nor a crash leaves it half done. While a
 * batch with unfinished jobs is being changed, none of its owner's jobs starts. */
#pragma once

#include "db/db.h"

/* Each but the first can be finished by anybody. */
#define BATCH_STORE "store"
#define BATCH_CANCEL "cancel"
#define BATCH_DELETE "delete"
#define BATCH_KEEP "keep" /* gives its jobs their times of expiry; a trigger records this one */

/* SQL: false while the batch in this column is being stored or deleted, and then users must not see it. */
#define BATCH_IS_WHOLE(column)                                                                               \
    "NOT EXISTS (SELECT 1 FROM batch_changes c WHERE c.batch = " column " AND c.action IN ('" BATCH_STORE    \
    "', '" BATCH_DELETE "'))"

/* SQL: whether the jobs of the owner in this column must wait. */
#define OWNER_IS_HELD(column)                                                                                \
    "EXISTS (SELECT 1 FROM batch_changes c WHERE c.owner = " column " AND c.action <> '" BATCH_KEEP "'"      \
    " AND EXISTS (SELECT 1 FROM jobs WHERE batch = c.batch AND status = 'queued'))"

struct batch_change {
    const char *batch, *action, *owner;
};

/* Within a change: records it, and carries out as much as the transaction has room for. */
MUST_USE enum status batch_change_begin(struct sql *sql, struct batch_change *change, bool *is_done);
/* Carries out the rest. If that fails, or the daemon stops, upkeep does so later. */
void batch_change_finish(struct db *db, struct batch_change *change);

/* One slice of one of the changes that are recorded. Sets *has_more if there was any. */
MUST_USE enum status batch_changes_advance(struct db *db, bool *has_more, struct error *err);

/* In the first and the last slice that store a batch. Its jobs must get the `count` seqs from `first_seq` on,
 * so that no other job comes between them in a list. */
MUST_USE enum status batch_store_begin(struct sql *sql, const char *owner, const char *batch, int64_t count,
                                       int64_t *first_seq);
MUST_USE enum status batch_store_end(struct sql *sql, const char *batch);
/* If the last slice is not reached: deletes what the others have stored. */
void batch_store_abandon(struct db *db, const char *batch);
/* At start-up: the same for all, but leaves the work to upkeep. */
MUST_USE enum status batches_abandon_stores(struct sql *sql);
