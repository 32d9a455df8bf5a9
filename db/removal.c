/* Cancelling and deleting jobs. Once the first transaction is committed the rest is sure to follow, so only
 * that one can fail. */
#include "db/jobs.h"

#include "db/batches.h"
#include "db/ending.h"
#include "db/room.h"
#include "src/base/json.h"

struct removal {
    const struct selection *selection;
    struct batch_change change; /* if the selection is a batch */
    bool is_done;
};

#define SELECT_JOB(column)                                                                                   \
    "SELECT seq, owner FROM jobs WHERE " column                                                              \
    " = ?2 AND (?1 IS NULL OR +owner = ?1) AND " BATCH_IS_WHOLE("jobs.batch")

/* The "seq" and "owner" of the job, or of any job of the batch. */
static enum status job_find(struct sql *sql, const struct selection *selection, json_t **job) {
    TRY(sql_row(sql, job, selection->is_batch ? SELECT_JOB("batch") : SELECT_JOB("id"), "tt",
                selection->owner, selection->id));
    return *job ? OK
                : fail(sql->err, ERR_NOT_FOUND, "there is no %s %.80s", selection->is_batch ? "batch" : "job",
                       selection->id);
}

static enum status batch_begin(struct sql *sql, struct removal *removal, const json_t *job) {
    struct batch_change change = removal->change;
    change.owner = json_member_text(job, "owner");
    return batch_change_begin(sql, &change, &removal->is_done);
}

static enum status cancel(struct sql *sql, void *context) {
    struct removal *removal = context;
    json_auto_t *job = NULL;
    TRY(job_find(sql, removal->selection, &job));
    if (removal->selection->is_batch) return batch_begin(sql, removal, job);
    return queue_end_job(sql, json_member_integer(job, "seq"), "cancelled", NULL);
}

#define SELECT_DEPENDENT(column)                                                                             \
    "SELECT (SELECT id FROM jobs WHERE seq = job) AS id FROM jobs CROSS JOIN job_sources ON source = seq"    \
    " WHERE " column " = ?"

static enum status erase(struct sql *sql, void *context) {
    struct removal *removal = context;
    const struct selection *selection = removal->selection;
    json_auto_t *job = NULL;
    json_auto_t *dependent = NULL;
    TRY(job_find(sql, selection, &job));
    TRY(sql_row(sql, &dependent, selection->is_batch ? SELECT_DEPENDENT("batch") : SELECT_DEPENDENT("id"),
                "t", selection->id));
    if (dependent)
        return fail(sql->err, ERR_CONFLICT, "job %s needs an output of this; wait for it, or cancel it",
                    json_member_text(dependent, "id"));
    if (selection->is_batch) return batch_begin(sql, removal, job);
    return sql_run(sql, "DELETE FROM jobs WHERE seq = ?", "i", json_member_integer(job, "seq"));
}

static enum status removal_run(struct db *db, const struct selection *selection, const char *action,
                               enum draw draw, db_change *begin, struct error *err) {
    struct removal removal = {.selection = selection,
                              .change = {.batch = selection->id, .action = action},
                              .is_done = !selection->is_batch};
    TRY(db_write_drawing(db, draw, begin, &removal, err));
    if (!removal.is_done) batch_change_finish(db, &removal.change);
    return OK;
}

enum status jobs_cancel(struct db *db, struct selection *selection, struct error *err) {
    TRY(removal_run(db, selection, BATCH_CANCEL, DRAW_MOST, cancel, err));
    /* So that what was cancelled can be deleted at once. */
    for (bool has_more = true; has_more;) {
        has_more = false;
        if (dependents_advance(db, selection->owner, &has_more, err) != OK) break;
    }
    return OK;
}

enum status jobs_delete(struct db *db, struct selection *selection, struct error *err) {
    TRY(removal_run(db, selection, BATCH_DELETE, DRAW_ALL, erase, err));
    room_reclaim(db);
    return OK;
}
