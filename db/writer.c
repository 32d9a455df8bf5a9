/* The one writing connection. Small changes share a group commit. Each slice of a large one has the writer
 * alone. The two sorts alternate, so a small change waits for at most one slice. */
#include "db/state.h"

#include <sys/param.h>

#include "db/reserve.h"
#include "src/base/lock.h"

#define SLICE_SECONDS 0.04
enum { SLICE_STEPS_LOG2 = 14, READERS_WAIT_MS = 100 };

struct write {
    STAILQ_ENTRY(write) link;
    db_change *change;
    void *context;
    struct error *err;
    enum status status;
    bool done;
    pthread_cond_t wake;
};

/* A change that fails is undone alone. Some failures, such as a full disk, end the whole transaction. */
static enum status change_apply(struct sql *sql, struct write *write, struct error *err) {
    TRY(sql_run(sql, "SAVEPOINT change", ""));
    sql->err = write->err;
    write->status = write->change(sql, write->context);
    sql->err = err;
    if (!sql_in_transaction(sql)) return (*err = *write->err).status;
    if (write->status != OK) TRY(sql_run(sql, "ROLLBACK TO change", ""));
    return sql_run(sql, "RELEASE change", "");
}

static enum status room_take(struct sql *sql, enum draw draw) {
    enum status status = sql_preallocate(sql);
    while (status == ERR_DISK_FULL && draw != DRAW_NOTHING && reserve_release_piece(draw))
        status = sql_preallocate(sql);
    return status;
}

static enum status group_apply(struct sql *sql, struct write_list *group, enum draw draw, struct error *err) {
    TRY(sql_run(sql, "BEGIN IMMEDIATE", ""));
    struct write *write = STAILQ_FIRST(group);
    if (STAILQ_NEXT(write, link)) {
        for (; write; write = STAILQ_NEXT(write, link)) TRY(change_apply(sql, write, err));
    } else {
        /* With nothing else to keep, it needs no savepoint, which would copy each page that it changes. */
        TRY(write->status = write->change(sql, write->context));
    }
    TRY(room_take(sql, draw));
    return sql_run(sql, "COMMIT", "");
}

static void group_commit(struct db *db, struct write_list *group, enum draw draw) {
    struct sql *sql = db->writer;
    struct error err = {0}, unreported;
    sql->err = &err;
    sql_slice_begin(sql, 1 << (SLICE_STEPS_LOG2 - db->slice_reduction), SLICE_SECONDS);
    enum status status = group_apply(sql, group, draw, &err);
    sql->err = &unreported;
    if (status != OK && sql_in_transaction(sql) && sql_run(sql, "ROLLBACK", "") != OK) status = ERR_INTERNAL;
    sql->err = NULL;
    for (struct write *write = STAILQ_FIRST(group); write && status != OK; write = STAILQ_NEXT(write, link)) {
        write->status = status;
        *write->err = err;
    }
}

/* ---- Taking turns. */

static bool group_may_write(const struct db *db) {
    return !db->is_writing && (db->was_alone || db->turns_served == db->turns_asked);
}

static bool turn_may_write(const struct db *db, int64_t turn) {
    return !db->is_writing && turn == db->turns_served && (!db->was_alone || STAILQ_EMPTY(&db->waiting));
}

static void writer_pass_on(struct db *db, bool was_alone) {
    db->is_writing = false;
    db->was_alone = was_alone;
    if (!STAILQ_EMPTY(&db->waiting)) pthread_cond_signal(&STAILQ_FIRST(&db->waiting)->wake);
    pthread_cond_broadcast(&db->turn_ended);
}

static struct db *turn_begin(struct db *db) {
    LOCKED(&db->mutex);
    int64_t turn = db->turns_asked++;
    while (!turn_may_write(db, turn)) pthread_cond_wait(&db->turn_ended, &db->mutex);
    db->is_writing = true;
    return db;
}

static void turn_end(struct db **db) {
    LOCKED(&(*db)->mutex);
    (*db)->turns_served++;
    writer_pass_on(*db, true);
}

/* Has the writer alone until the end of the scope. */
#define ALONE(db) SCOPED(turn_end) __attribute__((unused)) struct db *turn_ = turn_begin(db)

/* Group commit with no thread of its own: whoever finds the writer free commits everything that waits. */
enum status db_write(struct db *db, db_change *change, void *context, struct error *err) {
    struct write mine = {.change = change, .context = context, .err = err, .wake = PTHREAD_COND_INITIALIZER};
    LOCKED(&db->mutex);
    STAILQ_INSERT_TAIL(&db->waiting, &mine, link);
    while (!mine.done && !group_may_write(db)) pthread_cond_wait(&mine.wake, &db->mutex);
    if (mine.done) return mine.status;

    struct write_list group = STAILQ_HEAD_INITIALIZER(group);
    STAILQ_CONCAT(&group, &db->waiting);
    db->is_writing = true;
    pthread_mutex_unlock(&db->mutex);
    group_commit(db, &group, DRAW_NOTHING);
    pthread_mutex_lock(&db->mutex);
    writer_pass_on(db, false);
    for (struct write *write = STAILQ_FIRST(&group); write; write = STAILQ_NEXT(write, link)) {
        write->done = true;
        pthread_cond_signal(&write->wake);
    }
    return mine.status;
}

/* ---- Writing alone. */

static enum status commit_one(struct db *db, enum draw draw, struct write *write) {
    struct write_list group = STAILQ_HEAD_INITIALIZER(group);
    STAILQ_INSERT_TAIL(&group, write, link);
    group_commit(db, &group, draw);
    return write->status;
}

/* The slice is made smaller until it fits in the emptied log. If even one step does not, the log gets more of
 * the reserve. No other change can take that room meanwhile. */
static enum status commit_on_reserve(struct db *db, enum draw draw, struct write *write) {
    LOCKED(&db->reserving);
    db->has_reserve = false;
    for (;;) {
        reserve_log_empty(db->writer, READERS_WAIT_MS);
        if (commit_one(db, draw, write) != ERR_DISK_FULL) break;
        if (db->slice_reduction == SLICE_STEPS_LOG2 && !reserve_release_piece(draw)) break;
        db->slice_reduction = MIN(db->slice_reduction + 3, SLICE_STEPS_LOG2);
    }
    return write->status;
}

static enum status write_alone(struct db *db, enum draw draw, db_change *change, void *context,
                               struct error *err) {
    struct write write = {.change = change, .context = context, .err = err};
    ALONE(db);
    bool may_draw = draw != DRAW_NOTHING;
    enum status status = may_draw && !db->has_reserve ? ERR_DISK_FULL : commit_one(db, DRAW_NOTHING, &write);
    if (status == ERR_DISK_FULL && may_draw) status = commit_on_reserve(db, draw, &write);
    if (status == OK && db->slice_reduction > 0) db->slice_reduction--;
    return status;
}

enum status db_write_drawing(struct db *db, enum draw draw, db_change *change, void *context,
                             struct error *err) {
    enum status status = db_write(db, change, context, err);
    return status == ERR_DISK_FULL ? write_alone(db, draw, change, context, err) : status;
}

struct slicing {
    db_slice *slice;
    void *context;
    bool is_done;
};

static enum status slice_apply(struct sql *sql, void *context) {
    struct slicing *slicing = context;
    slicing->is_done = false;
    return slicing->slice(sql, slicing->context, &slicing->is_done);
}

enum status db_write_slice(struct db *db, enum draw draw, db_slice *slice, void *context, bool *is_done,
                           struct error *err) {
    if (db->is_stopping) return fail(err, ERR_UNAVAILABLE, "the server is stopping");
    struct slicing slicing = {.slice = slice, .context = context};
    TRY(write_alone(db, draw, slice_apply, &slicing, err));
    *is_done = slicing.is_done;
    return OK;
}

enum status db_write_slices(struct db *db, enum draw draw, db_slice *slice, void *context,
                            struct error *err) {
    for (bool is_done = false; !is_done;) TRY(db_write_slice(db, draw, slice, context, &is_done, err));
    return OK;
}

bool writer_log_empty(struct db *db) {
    ALONE(db);
    return reserve_log_empty(db->writer, db->has_reserve ? 0 : READERS_WAIT_MS);
}
