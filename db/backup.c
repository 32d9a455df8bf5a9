#include "db/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "db/files.h"
#include "db/tokens.h"
#include "src/base/file.h"
#include "src/base/json.h"

/* The database gets its name last, so a copy that has one is whole. */
#define UNFINISHED_FILE DATABASE_FILE ".unfinished"

static enum status database_make(const char *directory, const char *name, uid_t user, gid_t group,
                                 struct sql **sql, struct error *err) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", directory, name);
    TRY(sql_open(path, true, sql, err));
    if (geteuid() == 0 && lchown(path, user, group) != 0) return fail_errno(err, "cannot hand over %s", path);
    return sql_script(*sql, "PRAGMA journal_mode = OFF; PRAGMA locking_mode = EXCLUSIVE");
}

enum status backup_open(const char *path, uid_t user, gid_t group, struct backup *backup, struct error *err) {
    /* Removing it fails unless it is empty. */
    if ((rmdir(path) != 0 && errno != ENOENT) || !directory_make(path))
        return fail_errno(err, "cannot make %s a new directory", path);
    backup->directory = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (backup->directory < 0) return fail_errno(err, "cannot open %s", path);
    TRY(database_make(path, UNFINISHED_FILE, user, group, &backup->jobs, err));
    TRY(database_make(path, TOKENS_FILE, user, group, &backup->tokens, err));
    return geteuid() != 0 || fchown(backup->directory, user, group) == 0
               ? OK
               : fail_errno(err, "cannot hand over %s", path);
}

/* A file that is damaged is reported, and copied as far as it can be. */
static enum status file_copy(struct sql *sql, const json_t *row, int directory, struct findings *findings) {
    const char *path = json_member_text(row, "path");
    char damage[DAMAGE_TEXT_MAX] = "";
    file_is_damaged(row, damage);
    SCOPED(file_close) int from = open(path, O_RDONLY | O_CLOEXEC);
    if (from < 0) {
        if (!damage[0]) snprintf(damage, sizeof damage, "cannot be read: %m");
        return damage_report(sql, findings, row, damage);
    }
    SCOPED(file_close) int to = openat(directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0) return fail_errno(sql->err, "cannot copy %s", path);
    char piece[256 << 10];
    ssize_t size;
    while ((size = read(from, piece, sizeof piece)) > 0)
        if (!file_write_all(to, piece, (size_t)size)) return fail_errno(sql->err, "cannot copy %s", path);
    if (size < 0) snprintf(damage, sizeof damage, "cannot be read: %m");
    findings->files++;
    return damage[0] ? damage_report(sql, findings, row, damage) : OK;
}

static enum status database_copy(const char *name, struct sql *to, struct sql **from, struct error *err) {
    TRY(sql_open(name, false, from, err));
    TRY(sql_script(*from, "BEGIN; SELECT count(*) FROM sqlite_master"));
    return sql_copy(*from, to);
}

enum status backup_take(const struct backup *backup, struct findings *findings, struct error *err) {
    SCOPED(sql_release) struct sql *jobs = NULL;
    SCOPED(sql_release) struct sql *tokens = NULL;
    SCOPED(file_close) int hold = files_lock(LOCK_SH);
    if (hold < 0 && errno != ENOENT) return fail_errno(err, "cannot lock the stored files");
    TRY(database_copy(DATABASE_FILE, backup->jobs, &jobs, err));
    json_auto_t *files = NULL;
    TRY(sql_rows(jobs, &files,
                 "SELECT id, owner, sha256, bytes, " FILE_PATH " FROM files f WHERE name IS NOT NULL", ""));
    TRY(sql_script(jobs, "COMMIT")); /* or the daemon's log would grow for as long as the copying takes */
    if (mkdirat(backup->directory, FILES_DIRECTORY, 0700) != 0)
        return fail_errno(err, "cannot write the copy");
    for (size_t k = 0; k < json_array_size(files); k++)
        TRY(file_copy(jobs, json_array_get(files, k), backup->directory, findings));
    if (access(TOKENS_FILE, F_OK) == 0) TRY(database_copy(TOKENS_FILE, backup->tokens, &tokens, err));
    bool is_stored = syncfs(backup->directory) == 0 &&
                     renameat(backup->directory, UNFINISHED_FILE, backup->directory, DATABASE_FILE) == 0 &&
                     fsync(backup->directory) == 0;
    return is_stored ? OK : fail_errno(err, "cannot write the copy");
}

void backup_close(struct backup *backup) {
    sql_close(backup->jobs);
    sql_close(backup->tokens);
    file_close(&backup->directory);
}
