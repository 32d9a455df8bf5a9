/* The table ended_sources is a stack, so a chain of failures is followed depth first, and one that is short
 * never waits behind one that is long. */
#include "db/ending.h"

#include <string.h>

#include "db/schema.h"
#include "src/base/clock.h"
#include "src/base/json.h"

json_t *queue_dependency_error(const char *source, const char *status) {
    return json_pack("{ss so}", "code", status_code(ERR_DEPENDENCY), "detail",
                     json_sprintf("the job needs an output of job %s, whose status is %s", source, status));
}

/* *awaited is a row with the job's "id" if it has ended now and has dependents, and otherwise NULL. */
static enum status status_set(struct sql *sql, int64_t seq, const char *status, const json_t *error,
                              json_t **awaited) {
    TRY(sql_run(
        sql, "UPDATE jobs SET status = ?, failure = ?, finished_at = ? WHERE seq = ? AND status = 'queued'",
        "tjii", status, error, clock_wall_us(), seq));
    if (sql_changes(sql) == 0) return OK;
    return sql_row(sql, awaited, "SELECT id FROM jobs WHERE seq = ? AND " IS_AWAITED, "i", seq);
}

static enum status source_push(struct sql *sql, int64_t seq, const json_t *error) {
    return sql_run(sql, "INSERT INTO ended_sources (source, error) VALUES (?, ?)", "ij", seq, error);
}

/* Its own dependents get the same error, which names the first cause. */
static enum status dependent_fail(struct sql *sql, int64_t seq, const json_t *error) {
    json_auto_t *awaited = NULL;
    TRY(status_set(sql, seq, "failed", error, &awaited));
    return awaited ? source_push(sql, seq, error) : OK;
}

/* Counts afresh, since the job may have come after its source had ended. */
static enum status dependent_free(struct sql *sql, int64_t seq) {
    return sql_run(sql,
                   "UPDATE jobs SET blockers = (SELECT count(DISTINCT source) FROM job_sources JOIN jobs s"
                   " ON s.seq = source WHERE job = ?1 AND s.status <> 'succeeded') WHERE seq = ?1",
                   "i", seq);
}

/* Works on the entries of the stack from the id `lowest` up. */
static enum status dependents_settle(struct sql *sql, int64_t lowest, bool *is_done) {
    while (sql_slice_goes_on(sql)) {
        json_auto_t *top = NULL;
        TRY(sql_row(sql, &top,
                    "SELECT id, error, (SELECT min(job) FROM job_sources WHERE source = e.source"
                    " AND job > settled) AS next FROM ended_sources e WHERE id >= ? ORDER BY id DESC LIMIT 1",
                    "i", lowest));
        *is_done = !top;
        if (!top) break;
        int64_t id = json_member_integer(top, "id"), next = json_member_integer(top, "next");
        const json_t *error = json_object_get(top, "error");
        if (!next) {
            TRY(sql_run(sql, "DELETE FROM ended_sources WHERE id = ?", "i", id));
            continue;
        }
        TRY(sql_run(sql, "UPDATE ended_sources SET settled = ? WHERE id = ?", "ii", next, id));
        TRY(error ? dependent_fail(sql, next, error) : dependent_free(sql, next));
    }
    return OK;
}

static enum status dependents_slice(struct sql *sql, void *unused, bool *is_done) {
    (void)unused;
    return dependents_settle(sql, 0, is_done);
}

static enum status source_find(struct db *db, const char *owner, json_t **row, struct error *err) {
    READING(sql, db, err);
    return sql_row(
        sql, row,
        "SELECT 1 FROM ended_sources WHERE ?1 IS NULL OR (SELECT owner FROM jobs WHERE seq = source) = ?1",
        "t", owner);
}

enum status dependents_advance(struct db *db, const char *owner, bool *has_more, struct error *err) {
    json_auto_t *source = NULL;
    TRY(source_find(db, owner, &source, err));
    if (!source) return OK;
    bool is_done;
    TRY(db_write_slice(db, DRAW_NOTHING, dependents_slice, NULL, &is_done, err));
    db_news_post(db);
    *has_more = true;
    return OK;
}

enum status queue_end_job(struct sql *sql, int64_t seq, const char *status, const json_t *error) {
    json_auto_t *awaited = NULL;
    TRY(status_set(sql, seq, status, error, &awaited));
    if (!awaited) return OK;
    bool has_succeeded = strcmp(status, "succeeded") == 0, is_done;
    json_auto_t *doom =
        has_succeeded ? NULL : queue_dependency_error(json_member_text(awaited, "id"), status);
    if (!has_succeeded && !doom) return fail_memory(sql->err);
    TRY(source_push(sql, seq, doom));
    return dependents_settle(sql, sql_last_id(sql), &is_done);
}
