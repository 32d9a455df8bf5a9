#include "db/batches.h"

#include <string.h>

#include "db/ending.h"
#include "db/room.h"
#include "db/schema.h"
#include "src/base/json.h"
#include "src/base/log.h"

/* Each step changes one job of the batch, and says whether there was one. */

static enum status cancel_step(struct sql *sql, const char *batch, bool *has_found) {
    json_auto_t *job = NULL;
    TRY(sql_row(sql, &job, "SELECT seq FROM jobs WHERE batch = ? AND status = 'queued'", "t", batch));
    *has_found = job != NULL;
    return job ? queue_end_job(sql, json_member_integer(job, "seq"), "cancelled", NULL) : OK;
}

static enum status delete_step(struct sql *sql, const char *batch, bool *has_found) {
    TRY(sql_run(sql,
                "DELETE FROM jobs WHERE seq = (SELECT seq FROM jobs INDEXED BY jobs_by_batch"
                " WHERE batch = ? AND NOT " IS_AWAITED ")",
                "t", batch));
    *has_found = sql_changes(sql) > 0;
    return OK;
}

/* A batch whose first jobs failed as they were stored may have got unfinished ones since. Their end records
 * this change again. */
static enum status keep_step(struct sql *sql, const char *batch, bool *has_found) {
    TRY(sql_run(sql,
                "UPDATE jobs SET expires_at = (SELECT max(finished_at) FROM jobs WHERE batch = ?1) + " KEPT_US
                " WHERE seq = (SELECT seq FROM jobs INDEXED BY jobs_awaiting_expiry WHERE batch = ?1"
                " AND " AWAITS_EXPIRY ") AND NOT EXISTS (SELECT 1 FROM jobs WHERE batch = ?1"
                " AND status = 'queued')",
                "t", batch));
    *has_found = sql_changes(sql) > 0;
    return OK;
}

static bool action_is(const struct batch_change *change, const char *action) {
    return strcmp(change->action, action) == 0;
}

static enum status change_record(struct sql *sql, const struct batch_change *change) {
    return sql_run(sql, "INSERT OR IGNORE INTO batch_changes VALUES (?, ?, ?)", "ttt", change->batch,
                   change->action, change->owner);
}

static enum status change_forget(struct sql *sql, const char *batch, const char *action) {
    return sql_run(sql, "DELETE FROM batch_changes WHERE batch = ? AND action = ?", "tt", batch, action);
}

static enum status change_slice(struct sql *sql, void *context, bool *is_done) {
    const struct batch_change *change = context;
    bool has_found = true;
    while (has_found && sql_slice_goes_on(sql))
        TRY(action_is(change, BATCH_CANCEL)   ? cancel_step(sql, change->batch, &has_found)
            : action_is(change, BATCH_DELETE) ? delete_step(sql, change->batch, &has_found)
                                              : keep_step(sql, change->batch, &has_found));
    *is_done = !has_found;
    return has_found ? OK : change_forget(sql, change->batch, change->action);
}

static enum draw draw_of(const struct batch_change *change) {
    return action_is(change, BATCH_DELETE) ? DRAW_ALL : DRAW_MOST;
}

enum status batch_change_begin(struct sql *sql, struct batch_change *change, bool *is_done) {
    TRY(change_record(sql, change));
    return change_slice(sql, change, is_done);
}

void batch_change_finish(struct db *db, struct batch_change *change) {
    struct error err;
    if (db_write_slices(db, draw_of(change), change_slice, change, &err) != OK)
        log_problem("the rest of the order to %s batch %s is put off: %s", change->action, change->batch,
                    err.detail);
    db_news_post(db);
}

/* Deletions come first, since the others may be waiting for their room. */
static enum status change_find(struct db *db, json_t **row, struct error *err) {
    READING(sql, db, err);
    return sql_row(sql, row,
                   "SELECT batch, action FROM batch_changes c WHERE NOT EXISTS (SELECT 1 FROM batch_changes"
                   " WHERE batch = c.batch AND action = '" BATCH_STORE "')"
                   " ORDER BY action <> '" BATCH_DELETE "' LIMIT 1",
                   "");
}

enum status batch_changes_advance(struct db *db, bool *has_more, struct error *err) {
    json_auto_t *row = NULL;
    TRY(change_find(db, &row, err));
    if (!row) return OK;
    struct batch_change change = {.batch = json_member_text(row, "batch"),
                                  .action = json_member_text(row, "action")};
    bool is_done;
    TRY(db_write_slice(db, draw_of(&change), change_slice, &change, &is_done, err));
    if (is_done && !action_is(&change, BATCH_KEEP)) db_news_post(db);
    *has_more = true;
    return OK;
}

enum status batch_store_begin(struct sql *sql, const char *owner, const char *batch, int64_t count,
                              int64_t *first_seq) {
    json_auto_t *last = NULL;
    TRY(sql_row(sql, &last, "SELECT seq FROM sqlite_sequence WHERE name = 'jobs'", ""));
    *first_seq = json_member_integer(last, "seq") + 1;
    TRY(sql_run(sql,
                last ? "UPDATE sqlite_sequence SET seq = seq + ? WHERE name = 'jobs'"
                     : "INSERT INTO sqlite_sequence VALUES ('jobs', ?)",
                "i", count));
    return change_record(sql, &(struct batch_change){.batch = batch, .action = BATCH_STORE, .owner = owner});
}

enum status batch_store_end(struct sql *sql, const char *batch) {
    return change_forget(sql, batch, BATCH_STORE);
}

/* Of one batch, or with NULL of all. */
static enum status stores_abandon(struct sql *sql, const char *batch) {
    return sql_run(sql,
                   "UPDATE batch_changes SET action = '" BATCH_DELETE "' WHERE action = '" BATCH_STORE "'"
                   " AND (?1 IS NULL OR batch = ?1)",
                   "t", batch);
}

static enum status store_abandon(struct sql *sql, void *context) {
    struct batch_change *deletion = context;
    TRY(stores_abandon(sql, deletion->batch));
    deletion->action = sql_changes(sql) ? BATCH_DELETE : NULL;
    return OK;
}

void batch_store_abandon(struct db *db, const char *batch) {
    struct batch_change deletion = {.batch = batch};
    struct error err;
    if (db_write_drawing(db, DRAW_ALL, store_abandon, &deletion, &err) != OK) {
        log_problem("batch %s stays half stored until the next start: %s", batch, err.detail);
        return;
    }
    if (deletion.action) batch_change_finish(db, &deletion);
    room_reclaim(db);
}

enum status batches_abandon_stores(struct sql *sql) {
    return stores_abandon(sql, NULL);
}
