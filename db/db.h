/* The data directory, which is the process's working directory: a SQLite database and the large files that
 * its rows name. Any thread may call any function here. */
#pragma once

#include "db/sql.h"

#define DATABASE_FILE "gpusolve.db"

struct db;

/* Creates the directory if need be, enters and locks it, brings the schema up to date and tidies up after a
 * crash. */
MUST_USE enum status db_open(const char *directory, struct db **db, struct error *err);
void db_close(struct db *db);

/* Runs `change` on the one writing connection, and returns once it is on disk. If it fails, nothing of it is
 * kept. Changes that arrive together share a commit, so `change` may run on another caller's thread. */
MUST_USE enum status db_write(struct db *db, enum status (*change)(struct sql *sql, void *context),
                              void *context, struct error *err);

/* The same for a change that frees room, which must work on a full disk too. It then draws on a reserve. */
MUST_USE enum status db_write_freeing(struct db *db, enum status (*change)(struct sql *sql, void *context),
                                      void *context, struct error *err);
/* Before anything new is taken in. ERR_DISK_FULL while the reserve is spent, and cannot be set aside again.
 */
MUST_USE enum status db_room_check(struct db *db, struct error *err);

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
