#include "db/expiry.h"

#include "db/batches.h"
#include "db/schema.h"
#include "db/state.h"
#include "src/base/clock.h"
#include "src/base/json.h"
#include "src/base/lock.h"

enum { JOBS_AT_ONCE = 5000 };

void expiry_hold(struct db *db, const char *batch) {
    LOCKED(&db->mutex);
    json_count(db->held_batches, batch, 1);
}

void expiry_let_go(struct db *db, const char *batch) {
    LOCKED(&db->mutex);
    json_count(db->held_batches, batch, -1);
}

static json_t *holds_copy(struct db *db) {
    LOCKED(&db->mutex);
    return json_deep_copy(db->held_batches);
}

#define IS_NOT_HELD(holds) "(batch IS NULL OR batch NOT IN (SELECT key FROM json_each(" holds ")))"

/* Jobs are searched in the order of their submission, a part at each call, until one is too young to have
 * ended in time. An index by their ends would cost every job another page written. */
static enum status retained_find(struct sql *sql, struct expiry *expiry, const json_t *holds, json_t **jobs) {
    int64_t now = clock_wall_us(), ended_by = now - (int64_t)(1e6 * expiry->retention_s);
    json_auto_t *first = NULL;
    TRY(sql_row(sql, &first, "SELECT seq, created_at FROM jobs WHERE seq >= ? ORDER BY seq", "i",
                expiry->next_seq));
    int64_t seq = json_member_integer(first, "seq"), created_at = json_member_integer(first, "created_at");
    /* One from the future was stored by a wrong clock, and says nothing of those after it. */
    bool is_past_the_old = !first || (created_at > ended_by && created_at <= now);
    expiry->next_seq = is_past_the_old ? 0 : seq + JOBS_AT_ONCE;
    if (is_past_the_old) return OK;
    /* A batch's time starts when its last job ends. */
    return sql_rows(sql, jobs,
                    "SELECT seq FROM jobs j WHERE seq >= ?1 AND seq < ?2 AND finished_at <= ?3"
                    " AND NOT EXISTS (SELECT 1 FROM jobs WHERE batch = j.batch AND status = 'queued')"
                    " AND NOT EXISTS (SELECT 1 FROM jobs WHERE batch = j.batch AND finished_at > ?3)"
                    " AND NOT " IS_AWAITED " AND " IS_NOT_HELD("?4") " AND " BATCH_IS_WHOLE("j.batch"),
                    "iiij", seq, expiry->next_seq, ended_by, holds);
}

static enum status expired_find(struct db *db, struct expiry *expiry, json_t **jobs, struct error *err) {
    json_auto_t *holds = holds_copy(db);
    READING(sql, db, err);
    TRY(sql_rows(sql, jobs,
                 "SELECT seq FROM jobs WHERE expires_at <= ?1 AND " IS_NOT_HELD("?3") " AND NOT " IS_AWAITED
                                                                                      " LIMIT ?2",
                 "iij", clock_wall_us(), (int64_t)JOBS_AT_ONCE, holds));
    json_auto_t *retained = NULL;
    if (expiry->retention_s > 0) TRY(retained_find(sql, expiry, holds, &retained));
    return retained && json_array_extend(*jobs, retained) ? fail_memory(err) : OK;
}

struct deletion {
    const json_t *jobs;
    size_t first, reached; /* of the list; a slice that is undone starts from the first again */
};

static enum status deletion_slice(struct sql *sql, void *context, bool *is_done) {
    struct deletion *deletion = context;
    size_t count = json_array_size(deletion->jobs), k = deletion->first;
    for (; k < count && sql_slice_goes_on(sql); k++)
        TRY(sql_run(sql, "DELETE FROM jobs WHERE seq = ? AND NOT " IS_AWAITED, "i",
                    json_member_integer(json_array_get(deletion->jobs, k), "seq")));
    deletion->reached = k;
    *is_done = k == count;
    return OK;
}

enum status expiry_advance(struct db *db, struct expiry *expiry, bool *has_more, struct error *err) {
    json_auto_t *jobs = NULL;
    TRY(expired_find(db, expiry, &jobs, err));
    struct deletion deletion = {.jobs = jobs};
    for (bool is_done = json_array_size(jobs) == 0; !is_done; deletion.first = deletion.reached)
        TRY(db_write_slice(db, DRAW_ALL, deletion_slice, &deletion, &is_done, err));
    /* A trickle waits for the next round, so that it shares one commit. */
    *has_more |= json_array_size(jobs) >= JOBS_AT_ONCE / 2;
    return OK;
}
