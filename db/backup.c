#include "db/backup.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>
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

struct copying {
    int directory;
    int64_t files;
    enum status status;
    struct error *err;
};

static bool file_copy(void *context, json_t *row) {
    struct copying *copying = context;
    const char *path = json_member_text(row, "path");
    SCOPED(file_close) int from = open(path, O_RDONLY | O_CLOEXEC);
    SCOPED(file_close)
    int to = from < 0 ? -1 : openat(copying->directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t moved = to < 0 ? -1 : 1;
    while (moved > 0) moved = sendfile(to, from, NULL, INT_MAX);
    if (moved < 0) copying->status = fail_errno(copying->err, "cannot copy %s", path);
    copying->files++;
    return copying->status == OK;
}

static void connection_close(struct sql **sql) {
    sql_close(*sql);
}

static enum status database_copy(const char *name, struct sql *to, struct sql **from, struct error *err) {
    TRY(sql_open(name, false, from, err));
    TRY(sql_script(*from, "BEGIN; SELECT count(*) FROM sqlite_master"));
    return sql_copy(*from, to);
}

enum status backup_take(const struct backup *backup, int64_t *files, struct error *err) {
    SCOPED(connection_close) struct sql *jobs = NULL;
    SCOPED(connection_close) struct sql *tokens = NULL;
    SCOPED(file_close) int hold = files_lock(LOCK_SH);
    if (hold < 0) return fail_errno(err, "cannot lock the stored files");
    TRY(database_copy(DATABASE_FILE, backup->jobs, &jobs, err));
    struct copying copying = {backup->directory, .err = err};
    if (mkdirat(backup->directory, FILES_DIRECTORY, 0700) != 0)
        return fail_errno(err, "cannot write the copy");
    TRY(sql_each(jobs, file_copy, &copying,
                 "SELECT '" FILES_DIRECTORY "/' || name AS path FROM files WHERE name IS NOT NULL", ""));
    TRY(copying.status);
    *files = copying.files;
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
