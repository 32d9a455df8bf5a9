#include "db/db.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "db/files.h"
#include "db/schema.h"
#include "src/base/file.h"
#include "src/base/lock.h"
#include "src/base/log.h"

#define RESERVE_FILE "reserve"
enum { RESERVE_BYTES = 32 << 20, RESERVE_PIECES = 32, RESERVE_SHARE = 16 /* of a small disk */ };

struct write {
    STAILQ_ENTRY(write) link;
    enum status (*change)(struct sql *sql, void *context);
    void *context;
    struct error *err;
    enum status status;
    bool done;
    pthread_cond_t wake;
};
STAILQ_HEAD(write_list, write);

struct db {
    int lock;
    struct sql *writer; /* also the only one to checkpoint, which older SQLite needs to be safe */
    pthread_mutex_t mutex;
    struct write_list waiting;
    bool committing;
    struct sql *idle_readers;
    pthread_mutex_t reserving;
    atomic_bool has_reserve;
};

static enum status directory_enter(const char *directory, int *lock, struct error *err) {
    if (!directory_make(directory) || chdir(directory) != 0)
        return fail_errno(err, "cannot use %s", directory);
    *lock = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0 || flock(*lock, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? fail(err, ERR_CONFLICT, "another gpusolved is using %s", directory)
                                    : fail_errno(err, "cannot lock %s", directory);
    /* A sticky directory, such as /tmp, belongs to everybody, and making it private would lock them out. */
    struct stat facts;
    if (fstat(*lock, &facts) == 0 && facts.st_mode & S_ISVTX)
        return fail(err, ERR_CONFLICT, "%s is shared with other users; name a directory inside it",
                    directory);
    if (chmod(".", 0700) != 0) return fail_errno(err, "cannot make %s private", directory);
    directory_sync(".."); /* its parent need not be readable */
    return OK;
}

enum status db_open(const char *directory, struct db **opened, struct error *err) {
    struct db *db = *opened = malloc(sizeof *db);
    if (!db) return fail_memory(err);
    *db = (struct db){.lock = -1,
                      .mutex = PTHREAD_MUTEX_INITIALIZER,
                      .reserving = PTHREAD_MUTEX_INITIALIZER,
                      .waiting = STAILQ_HEAD_INITIALIZER(db->waiting)};
    TRY(directory_enter(directory, &db->lock, err));
    unlink(RESERVE_FILE); /* so that it can start on a full disk */
    TRY(sql_open(DATABASE_FILE, true, &db->writer, err));
    TRY(schema_apply(db->writer));
    TRY(files_tidy(db, err));
    if (db_room_check(db, err) != OK) log_problem("%s", err->detail);
    return OK;
}

void db_close(struct db *db) {
    if (!db) return;
    while (db->idle_readers) {
        struct sql *reader = db->idle_readers;
        db->idle_readers = reader->next;
        sql_close(reader);
    }
    sql_close(db->writer);
    file_close(&db->lock);
    free(db);
}

/* A change that fails is undone alone. Some failures, such as a full disk, end the whole transaction. */
static enum status batch_apply(struct sql *sql, struct write_list *batch, struct error *err) {
    TRY(sql_run(sql, "BEGIN IMMEDIATE", ""));
    for (struct write *write = STAILQ_FIRST(batch); write; write = STAILQ_NEXT(write, link)) {
        TRY(sql_run(sql, "SAVEPOINT change", ""));
        sql->err = write->err;
        write->status = write->change(sql, write->context);
        sql->err = err;
        if (!sql_in_transaction(sql)) return (*err = *write->err).status;
        if (write->status != OK) TRY(sql_run(sql, "ROLLBACK TO change", ""));
        TRY(sql_run(sql, "RELEASE change", ""));
    }
    return sql_run(sql, "COMMIT", "");
}

static void batch_commit(struct sql *sql, struct write_list *batch) {
    struct error err, unreported;
    sql->err = &err;
    enum status status = batch_apply(sql, batch, &err);
    sql->err = &unreported;
    if (status != OK && sql_in_transaction(sql) && sql_run(sql, "ROLLBACK", "") != OK) status = ERR_INTERNAL;
    sql->err = NULL;
    for (struct write *write = STAILQ_FIRST(batch); write && status != OK; write = STAILQ_NEXT(write, link)) {
        write->status = status;
        *write->err = err;
    }
}

/* Group commit with no thread of its own: whoever finds the writer free commits everything that waits. */
enum status db_write(struct db *db, enum status (*change)(struct sql *sql, void *context), void *context,
                     struct error *err) {
    struct write mine = {.change = change, .context = context, .err = err, .wake = PTHREAD_COND_INITIALIZER};
    LOCKED(&db->mutex);
    STAILQ_INSERT_TAIL(&db->waiting, &mine, link);
    while (db->committing && !mine.done) pthread_cond_wait(&mine.wake, &db->mutex);
    if (mine.done) return mine.status;

    struct write_list batch = STAILQ_HEAD_INITIALIZER(batch);
    STAILQ_CONCAT(&batch, &db->waiting);
    db->committing = true;
    pthread_mutex_unlock(&db->mutex);
    batch_commit(db->writer, &batch);
    pthread_mutex_lock(&db->mutex);
    db->committing = false;
    if (!STAILQ_EMPTY(&db->waiting)) pthread_cond_signal(&STAILQ_FIRST(&db->waiting)->wake);
    for (struct write *write = STAILQ_FIRST(&batch); write; write = STAILQ_NEXT(write, link)) {
        write->done = true;
        pthread_cond_signal(&write->wake);
    }
    return mine.status;
}

/* Takes as much as there is, so that running jobs cannot. Leaves the cause in errno if that is not all. */
static bool reserve_take(void) {
    struct statvfs disk;
    SCOPED(file_close) int file = open(RESERVE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || fstatvfs(file, &disk) != 0) return false;
    off_t piece =
        1 + (off_t)MIN(RESERVE_BYTES, disk.f_blocks * disk.f_frsize / RESERVE_SHARE) / RESERVE_PIECES;
    for (int k = 0; k < RESERVE_PIECES; k++)
        if ((errno = posix_fallocate(file, k * piece, piece))) return false;
    return true;
}

enum status db_write_freeing(struct db *db, enum status (*change)(struct sql *sql, void *context),
                             void *context, struct error *err) {
    enum status status = db_write(db, change, context, err);
    if (status != ERR_DISK_FULL) return status;
    LOCKED(&db->reserving);
    db->has_reserve = false;
    unlink(RESERVE_FILE);
    status = db_write(db, change, context, err);
    db->has_reserve = reserve_take();
    return status;
}

enum status db_room_check(struct db *db, struct error *err) {
    if (db->has_reserve) return OK;
    LOCKED(&db->reserving);
    bool is_whole = reserve_take();
    db->has_reserve = is_whole;
    return is_whole ? OK
                    : fail_errno(err, "the server has no room for anything new; delete jobs or datasets");
}

enum status snapshot_open(struct db *db, struct snapshot *snapshot, struct error *err) {
    pthread_mutex_lock(&db->mutex);
    *snapshot = (struct snapshot){db, db->idle_readers};
    if (snapshot->sql) db->idle_readers = snapshot->sql->next;
    pthread_mutex_unlock(&db->mutex);
    if (!snapshot->sql) TRY(sql_open(DATABASE_FILE, false, &snapshot->sql, err));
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
    if (!ended) {
        sql_close(sql);
        return;
    }
    LOCKED(&snapshot->db->mutex);
    sql->next = snapshot->db->idle_readers;
    snapshot->db->idle_readers = sql;
}
