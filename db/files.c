#include "db/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"
#include "src/base/lock.h"
#include "src/base/log.h"
#include "src/base/protocol.h"

#define SET_ASIDE_DIRECTORY "set-aside"
#define PURGE_SECONDS 0.05

enum status files_place(struct new_file *files, int count, struct error *err) {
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

static enum status name_find(struct db *db, const char *name, json_t **row, struct error *err) {
    READING(sql, db, err);
    return sql_row(sql, row, "SELECT 1 FROM files WHERE name = ?", "t", name);
}

/* After an I/O error the commit may have reached the disk all the same; start-up will know. After another
 * failure, an earlier slice may have committed the row, and another request may have come to share it. */
static bool may_be_named(struct db *db, const struct new_file *file, enum status status) {
    if (!file->is_named_by_row) return false;
    json_auto_t *row = NULL;
    struct error unreported;
    return status == OK || status == ERR_INTERNAL ||
           name_find(db, strrchr(file->path, '/') + 1, &row, &unreported) != OK || row;
}

void files_settle(struct db *db, struct new_file *files, int count, enum status status) {
    bool has_replaced = false;
    for (struct new_file *file = files; file < files + count; file++) {
        if (!file->content && !may_be_named(db, file, status)) unlink(file->path);
        if (file->has_replaced) file_close(&file->replaced);
        has_replaced |= file->has_replaced;
    }
    if (has_replaced && !directory_sync(FILES_DIRECTORY)) log_problem("cannot sync " FILES_DIRECTORY);
}

enum status files_write(struct db *db, struct new_file *files, int count, db_change *change, void *context,
                        struct error *err) {
    enum status status = files_place(files, count, err);
    if (status == OK) status = db_write(db, change, context, err);
    files_settle(db, files, count, status);
    return status;
}

/* The twin keeps its name, which orders may be carrying to workers. It is held open, so that freeing a large
 * file does not hold up the writer. */
static enum status twin_replace(const char *path, struct new_file *file, struct error *err) {
    file->replaced = open(path, O_RDONLY | O_CLOEXEC);
    file->has_replaced = true;
    return rename(file->path, path) == 0 ? OK : fail_errno(err, "cannot store a file");
}

static bool file_starts_with(const char *path, const char *content, size_t size) {
    SCOPED(file_close) int file = open(path, O_RDONLY | O_CLOEXEC);
    SCOPED(memory_free) char *stored = malloc(size + 1);
    return file >= 0 && stored && file_read_all(file, stored, size) && memcmp(stored, content, size) == 0;
}

/* Bytes of one hash are not always kept in the same way: under load, a small upload goes to a file. */
static enum status twin_repair(struct sql *sql, const json_t *twin, struct new_file *file) {
    const char *path = json_member_text(twin, "path");
    int64_t id = json_member_integer(twin, "id");
    if (!file->content) return path ? twin_replace(path, file, sql->err) : OK;
    char damage[DAMAGE_TEXT_MAX];
    if (path && !file_is_damaged(twin, damage) && file_starts_with(path, file->content, (size_t)file->bytes))
        return OK;
    TRY(sql_run(sql, "INSERT INTO deleted_files SELECT name FROM files WHERE id = ? AND name IS NOT NULL",
                "i", id));
    return sql_run(sql, "UPDATE files SET name = NULL, content = ?1 WHERE id = ?2 AND content IS NOT ?1",
                   "bi", file->content, file->bytes, id);
}

enum status files_insert(struct sql *sql, const char *owner, struct new_file *file, int64_t *id) {
    const char *sha256 = file->sha256[0] ? file->sha256 : NULL;
    json_auto_t *twin = NULL;
    if (sha256)
        TRY(sql_row(sql, &twin,
                    "SELECT id, sha256, bytes, " FILE_PATH " FROM files f WHERE owner = ? AND sha256 = ?",
                    "tt", owner, sha256));
    *id = json_member_integer(twin, "id");
    bool is_repeat = file->is_inserted;
    file->is_inserted = true;
    if (twin) return is_repeat ? OK : twin_repair(sql, twin, file);
    if (file->has_replaced) return fail(sql->err, ERR_CONFLICT, "a file was deleted meanwhile; try again");
    TRY(sql_run(sql,
                "INSERT INTO files (owner, sha256, is_dataset, bytes, created_at, name, content) VALUES (?, "
                "?, 0, ?, ?, ?, ?)",
                "ttiitb", owner, sha256, file->bytes, clock_wall_us(),
                file->content ? NULL : strrchr(file->path, '/') + 1, file->content, file->bytes));
    file->is_named_by_row = true;
    *id = sql_last_id(sql);
    return OK;
}

bool file_is_damaged(const json_t *row, char damage[DAMAGE_TEXT_MAX]) {
    const char *path = json_member_text(row, "path");
    if (!path) return false;
    struct stat facts;
    if (stat(path, &facts) != 0) {
        snprintf(damage, DAMAGE_TEXT_MAX, errno == ENOENT ? "is missing" : "cannot be read: %m");
        return true;
    }
    /* An output may be a link to a file that has grown since. */
    int64_t bytes = json_member_integer(row, "bytes");
    if (facts.st_size == bytes || (facts.st_size > bytes && !json_object_get(row, "sha256"))) return false;
    snprintf(damage, DAMAGE_TEXT_MAX, "has %lld bytes in place of %lld", (long long)facts.st_size,
             (long long)bytes);
    return true;
}

enum status files_verify(const json_t *row, struct error *err) {
    char damage[DAMAGE_TEXT_MAX];
    if (!file_is_damaged(row, damage)) return OK;
    return fail(err, ERR_INTERNAL, "the server's copy of this is damaged: %s %s",
                json_member_text(row, "path"), damage);
}

int files_lock(int operation) {
    int directory = open(FILES_DIRECTORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory >= 0 && flock(directory, operation) != 0) file_close(&directory);
    return directory;
}

static enum status deletions_read(struct db *db, json_t **names, struct error *err) {
    READING(sql, db, err);
    return sql_rows(sql, names, "SELECT name FROM deleted_files LIMIT 1000", "");
}

static enum status deletions_forget(struct sql *sql, void *names) {
    return sql_run(
        sql,
        "DELETE FROM deleted_files WHERE name IN (SELECT json_extract(value, '$.name') FROM json_each(?))",
        "j", names);
}

static enum status deletions_carry_out(struct db *db, bool *has_removed, struct error *err) {
    json_auto_t *names = NULL;
    TRY(deletions_read(db, &names, err));
    if (json_array_size(names) == 0) return OK;
    /* A backup that starts later cannot see these. */
    SCOPED(file_close) int hold = files_lock(LOCK_EX | LOCK_NB);
    if (hold < 0 && errno == EWOULDBLOCK) return OK;
    file_close(&hold);
    double deadline = clock_now() + PURGE_SECONDS;
    size_t count = 0;
    do {
        char path[FILE_PATH_MAX];
        snprintf(path, sizeof path, FILES_DIRECTORY "/%s",
                 json_member_text(json_array_get(names, count++), "name"));
        if (!path_remove(path)) return fail_errno(err, "cannot remove %s", path);
    } while (count < json_array_size(names) && clock_now() < deadline);
    while (json_array_size(names) > count) json_array_remove(names, json_array_size(names) - 1);
    if (!directory_sync(FILES_DIRECTORY)) return fail_errno(err, "cannot sync " FILES_DIRECTORY);
    TRY(db_write_drawing(db, DRAW_ALL, deletions_forget, names, err));
    *has_removed = true;
    return OK;
}

bool files_purge(struct db *db) {
    static pthread_mutex_t one_at_a_time =
        PTHREAD_MUTEX_INITIALIZER; /* or each would take the other for a backup */
    LOCKED(&one_at_a_time);
    struct error err;
    bool has_removed = false;
    if (deletions_carry_out(db, &has_removed, &err) != OK) log_problem("%s", err.detail);
    return has_removed;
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
    TRY(directory_tidy(db, FILES_DIRECTORY, false, err));
    return directory_sync(".") ? OK : fail_errno(err, "cannot sync the data directory");
}
