/* The data directory, which is the process's working directory: a SQLite database and the large files that
 * its rows name. Any thread may call any function here. */
#pragma once

#include "db/sql.h"

#define DATABASE_FILE "gpusolve.db"
#define LOG_FILE DATABASE_FILE "-wal"

struct db;

/* Creates the directory if need be, enters and locks it, brings the schema up to date and tidies up after a
 * crash. */
MUST_USE enum status db_open(const char *directory, struct db **db, struct error *err);
void db_close(struct db *db);

/* Ends the changes that go in slices. What they have recorded is finished after the next start. */
void db_stop(struct db *db);

/* Runs `change` on the one writing connection, and returns once it is on disk. If it fails, nothing of it is
 * kept. Changes that arrive together share a commit, so `change` may run on another caller's thread. */
typedef enum status db_change(struct sql *sql, void *context);
MUST_USE enum status db_write(struct db *db, db_change *change, void *context, struct error *err);

/* How much of the reserve a change may use on a full disk. One that draws on it may be run more than once. */
enum draw {
    DRAW_NOTHING,
    DRAW_MOST, /* for one that leads to a deletion, but takes room itself */
    DRAW_ALL,  /* for a deletion */
};
MUST_USE enum status db_write_drawing(struct db *db, enum draw draw, db_change *change, void *context,
                                      struct error *err);

/* A large change goes in slices, each a transaction of its own, and other changes commit between them. A
 * slice works while sql_slice_goes_on, and sets *is_done, which starts as false, once nothing is left.
 * ERR_UNAVAILABLE after db_stop. */
typedef enum status db_slice(struct sql *sql, void *context, bool *is_done);
MUST_USE enum status db_write_slice(struct db *db, enum draw draw, db_slice *slice, void *context,
                                    bool *is_done, struct error *err);
/* Until it is done. */
MUST_USE enum status db_write_slices(struct db *db, enum draw draw, db_slice *slice, void *context,
                                     struct error *err);

/* Before anything new is taken in. ERR_DISK_FULL while the reserve is spent, and cannot be set aside again.
 */
MUST_USE enum status db_room_check(struct db *db, struct error *err);

/* Notes that slices have ended jobs or let them start, which the scheduler cannot know. Taking the news
 * clears it. */
void db_news_post(struct db *db);
bool db_news_take(struct db *db);

/* A consistent view for reading. Keep it short: the log cannot be trimmed past it. */
struct snapshot {
    struct db *db;
    struct sql *sql;
};
MUST_USE enum status snapshot_open(struct db *db, struct snapshot *snapshot, struct error *err);
void snapshot_close(struct snapshot *snapshot);

/* Declares `name` as a connection that reads one snapshot until the end of the scope. */
#define READING(name, db, err)                                                                               \
    SCOPED(snapshot_close) struct snapshot name##_snapshot;                                                  \
    TRY(snapshot_open(db, &name##_snapshot, err));                                                           \
    struct sql *const name = name##_snapshot.sql
