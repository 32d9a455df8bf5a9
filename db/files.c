#include "db/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"
#include "src/base/protocol.h"

#define SET_ASIDE_DIRECTORY "set-aside"

static enum status files_place(struct new_file *files, int count, struct error *err) {
    bool moved = false;
    for (struct new_file *file = files; file < files + count; file++) {
        if (file->content) continue;
        char path[FILE_PATH_MAX];
        snprintf(path, sizeof path, FILES_DIRECTORY "/%s", id_new().text);
        if (rename(file->path, path) != 0) return fail_errno(err, "cannot store a file");
        memcpy(file->path, path, sizeof path);
        moved = true;
    }
    return !moved || directory_sync(FILES_DIRECTORY) ? OK : fail_errno(err, "cannot store a file");
}

enum status files_write(struct db *db, struct new_file *files, int count,
                        enum status (*change)(struct sql *sql, void *context), void *context,
                        struct error *err) {
    enum status status = files_place(files, count, err);
    if (status == OK) status = db_write(db, change, context, err);
    /* After an I/O error the commit may have reached the disk all the same; start-up will know. */
    bool may_be_committed = status == OK || status == ERR_INTERNAL;
    for (struct new_file *file = files; file < files + count; file++)
        if (!file->content && !(file->is_named_by_row && may_be_committed)) unlink(file->path);
    return status;
}

enum status files_insert(struct sql *sql, const char *owner, struct new_file *file, int64_t *id) {
    const char *sha256 = file->sha256[0] ? file->sha256 : NULL;
    json_auto_t *twin = NULL;
    if (sha256)
        TRY(sql_row(sql, &twin, "SELECT id FROM files WHERE owner = ? AND sha256 = ?", "tt", owner, sha256));
    *id = json_member_integer(twin, "id");
    if (twin) return OK;
    TRY(sql_run(sql,
                "INSERT INTO files (owner, sha256, is_dataset, bytes, created_at, name, content) VALUES (?, "
                "?, 0, ?, ?, ?, ?)",
                "ttiitb", owner, sha256, file->bytes, clock_wall_us(),
                file->content ? NULL : strrchr(file->path, '/') + 1, file->content, file->bytes));
    file->is_named_by_row = true;
    *id = sql_last_id(sql);
    return OK;
}

int files_lock(int operation) {
    int directory = open(FILES_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory >= 0 && flock(directory, operation) != 0) file_close(&directory);
    return directory;
}

static enum status deletions_read(struct db *db, json_t **names, struct error *err) {
    READING(sql, db, err);
    return sql_rows(sql, names, "SELECT name FROM deleted_files", "");
}

static enum status deletions_forget(struct sql *sql, void *names) {
    return sql_run(
        sql,
        "DELETE FROM deleted_files WHERE name IN (SELECT json_extract(value, '$.name') FROM json_each(?))",
        "j", names);
}

static enum status deletions_carry_out(struct db *db, struct error *err) {
    json_auto_t *names = NULL;
    TRY(deletions_read(db, &names, err));
    if (json_array_size(names) == 0) return OK;
    /* A backup that starts later cannot see these. */
    SCOPED(file_close) int hold = files_lock(LOCK_EX | LOCK_NB);
    if (hold < 0 && errno == EWOULDBLOCK) return OK;
    file_close(&hold);
    for (size_t k = 0; k < json_array_size(names); k++) {
        char path[FILE_PATH_MAX];
        snprintf(path, sizeof path, FILES_DIRECTORY "/%s",
                 json_member_text(json_array_get(names, k), "name"));
        if (!path_remove(path)) return fail_errno(err, "cannot remove %s", path);
    }
    if (!directory_sync(FILES_DIRECTORY)) return fail_errno(err, "cannot sync " FILES_DIRECTORY);
    return db_write_freeing(db, deletions_forget, names, err);
}

void files_purge(struct db *db) {
    static pthread_mutex_t one_at_a_time =
        PTHREAD_MUTEX_INITIALIZER; /* or each would take the other for a backup */
    LOCKED(&one_at_a_time);
    struct error err;
    if (deletions_carry_out(db, &err) != OK) log_problem("%s", err.detail);
}

static enum status set_aside(const char *path, const char *name, struct error *err) {
    char aside[PATH_MAX];
    snprintf(aside, sizeof aside, SET_ASIDE_DIRECTORY "/%s", name);
    if (access(aside, F_OK) == 0)
        snprintf(aside, sizeof aside, SET_ASIDE_DIRECTORY "/%.200s.%s", name, id_new().text);
    if (!directory_make(SET_ASIDE_DIRECTORY) || rename(path, aside) != 0)
        return fail_errno(err, "cannot set %s aside", path);
    log_problem("the database does not know %s; moved it to %s", path, aside);
    return OK;
}

static void listing_close(DIR **listing) {
    if (*listing) closedir(*listing);
}

static enum status directory_tidy(struct db *db, const char *directory, bool is_scratch, struct error *err) {
    SCOPED(listing_close) DIR *listing = directory_make(directory) ? opendir(directory) : NULL;
    if (!listing) return fail_errno(err, "cannot open %s", directory);
    READING(sql, db, err);
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) continue;
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", directory, name);
        if (is_scratch && hex_is(name, ID_LENGTH)) {
            path_remove(path); /* may fail while the last daemon's worker is on its way out */
            continue;
        }
        json_auto_t *row = NULL;
        if (!is_scratch)
            TRY(sql_row(
                sql, &row,
                "SELECT 1 FROM files WHERE name = ?1 UNION ALL SELECT 1 FROM deleted_files WHERE name = ?1",
                "t", name));
        if (!row) TRY(set_aside(path, name, err));
    }
    return OK;
}

enum status files_tidy(struct db *db, struct error *err) {
    TRY(directory_tidy(db, SCRATCH_DIRECTORY, true, err));
    files_purge(db);
    TRY(directory_tidy(db, FILES_DIRECTORY, false, err));
    return directory_sync(".") ? OK : fail_errno(err, "cannot sync the data directory");
}
