/* Stored bytes: small ones in the database, large ones as files that a row names. A large one is written,
 * synced, renamed into files/, and the directory synced, all before the row that names it is committed. */
#pragma once

#include "db/db.h"
#include "src/base/names.h"

#define FILES_DIRECTORY "files"
enum { FILE_PATH_MAX = 96 };

/* Bytes on their way into the store. */
struct new_file {
    char sha256[SHA256_LENGTH + 1]; /* empty for an output */
    int64_t bytes;
    const char *content;      /* not owned; NULL if the bytes are at `path` */
    char path[FILE_PATH_MAX]; /* synced */
    bool is_named_by_row;
};

/* db_write for a change that calls files_insert. Files that no row came to name are removed. */
MUST_USE enum status files_write(struct db *db, struct new_file *files, int count,
                                 enum status (*change)(struct sql *sql, void *context), void *context,
                                 struct error *err);

/* Gives the row's id. If the owner has a file with the same hash already, that one serves. */
MUST_USE enum status files_insert(struct sql *sql, const char *owner, struct new_file *file, int64_t *id);

/* What to select for a stored file f: "bytes", and either "content" or "path". */
#define FILE_COLUMNS "f.bytes, f.content, '" FILES_DIRECTORY "/' || f.name AS path"

/* A descriptor that holds a flock on the stored files, or -1. While a backup holds a shared one, none is
 * removed. */
int files_lock(int operation);

/* Removes the files whose rows are gone. Call after a change that may have dropped some. */
void files_purge(struct db *db);

/* At start-up: removes temporaries and recorded deletions. Any other unknown file is set aside, because the
 * database may have been restored from a backup. */
MUST_USE enum status files_tidy(struct db *db, struct error *err);
