#include "db/state.h"

#include <stdlib.h>
#include <unistd.h>

#include "db/batches.h"
#include "db/directory.h"
#include "db/files.h"
#include "db/reserve.h"
#include "db/run_times.h"
#include "db/schema.h"
#include "src/base/file.h"
#include "src/base/lock.h"
#include "src/base/log.h"

enum { IDLE_READERS_MAX = 32 };

static enum status crash_settle(struct sql *sql, void *unused) {
    (void)unused;
    TRY(batches_abandon_stores(sql));
    return run_times_end_all(sql);
}

enum status db_open(const char *directory, struct db **opened, struct error *err) {
    struct db *db = *opened = malloc(sizeof *db);
    if (!db) return fail_memory(err);
    *db = (struct db){.lock = -1,
                      .mutex = PTHREAD_MUTEX_INITIALIZER,
                      .reserving = PTHREAD_MUTEX_INITIALIZER,
                      .held_batches = json_object(),
                      .turn_ended = PTHREAD_COND_INITIALIZER,
                      .waiting = STAILQ_HEAD_INITIALIZER(db->waiting)};
    TRY(directory_claim(directory, &db->lock, err));
    TRY(directory_check_database(err));
    unlink(RESERVE_FILE); /* so that it can start on a full disk */
    TRY(sql_open(DATABASE_FILE, true, &db->writer, err));
    TRY(schema_apply(db->writer));
    sql_log_limit(db->writer, reserve_log_bytes() / 2);
    TRY(files_tidy(db, err));
    TRY(db_write_drawing(db, DRAW_ALL, crash_settle, NULL, err));
    if (db_room_check(db, err) != OK) log_problem("%s", err->detail);
    return OK;
}

void db_stop(struct db *db) {
    db->is_stopping = true;
}

void db_close(struct db *db) {
    if (!db) return;
    while (db->idle_readers) {
        struct sql *reader = db->idle_readers;
        db->idle_readers = reader->next;
        sql_close(reader);
    }
    sql_close(db->writer);
    json_decref(db->held_batches);
    file_close(&db->lock);
    free(db);
}

void db_news_post(struct db *db) {
    db->has_news = true;
}

bool db_news_take(struct db *db) {
    return atomic_exchange(&db->has_news, false);
}

/* A reader's cache is dropped at every commit, so a large one would only take memory. */
static enum status reader_open(struct sql **sql, struct error *err) {
    TRY(sql_open(DATABASE_FILE, false, sql, err));
    return sql_script(*sql, "PRAGMA cache_size = -256");
}

static bool reader_keep(struct db *db, struct sql *sql) {
    LOCKED(&db->mutex);
    if (db->idle_reader_count == IDLE_READERS_MAX) return false;
    sql->next = db->idle_readers;
    db->idle_readers = sql;
    db->idle_reader_count++;
    return true;
}

enum status snapshot_open(struct db *db, struct snapshot *snapshot, struct error *err) {
    pthread_mutex_lock(&db->mutex);
    *snapshot = (struct snapshot){db, db->idle_readers};
    if (snapshot->sql) {
        db->idle_readers = snapshot->sql->next;
        db->idle_reader_count--;
    }
    pthread_mutex_unlock(&db->mutex);
    if (!snapshot->sql) TRY(reader_open(&snapshot->sql, err));
    snapshot->sql->err = err;
    return sql_run(snapshot->sql, "BEGIN", "");
}

void snapshot_close(struct snapshot *snapshot) {
    struct sql *sql = snapshot->sql;
    if (!sql) return;
    struct error unreported;
    sql->err = &unreported;
    bool ended = sql_run(sql, "COMMIT", "") == OK;
    sql->err = NULL;
    if (!ended || !reader_keep(snapshot->db, sql)) sql_close(sql);
}
