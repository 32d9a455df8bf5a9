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

    bool is_inserted, is_named_by_row;
    bool has_replaced; /* a stored twin, which `replaced` then holds open, unless it was missing */
    int replaced;
};

/* Before and after the changes that call files_insert. Settle them whatever the `status` of placing and
 * changing was: files that no row came to name are then removed. */
MUST_USE enum status files_place(struct new_file *files, int count, struct error *err);
void files_settle(struct db *db, struct new_file *files, int count, enum status status);
/* Those two around db_write. */
MUST_USE enum status files_write(struct db *db, struct new_file *files, int count, db_change *change,
                                 void *context, struct error *err);

/* Gives the row's id. If the owner has a file with the same hash already, its row serves, and its bytes are
 * replaced by these, since they may have been damaged. */
MUST_USE enum status files_insert(struct sql *sql, const char *owner, struct new_file *file, int64_t *id);

/* What to select for a stored file f: "bytes", and either "content" or "path". */
#define FILE_COLUMNS "f.bytes, f.content, " FILE_PATH
#define FILE_PATH "'" FILES_DIRECTORY "/' || f.name AS path"

/* For a row with "bytes", any "path" and, if it is an upload, "sha256": whether the file is missing or has
 * the wrong size. `damage` then continues a sentence about it, as in "is missing". */
enum { DAMAGE_TEXT_MAX = 160 };
bool file_is_damaged(const json_t *row, char damage[DAMAGE_TEXT_MAX]);
/* The same as an error, for a file that is about to be read. */
MUST_USE enum status files_verify(const json_t *row, struct error *err);

/* A descriptor that holds a flock on the stored files, or -1. While a backup holds a shared one, none is
 * removed. */
int files_lock(int operation);

/* Removes files whose rows are gone, for a moment. Returns whether it removed any. */
bool files_purge(struct db *db);

/* At start-up: removes temporaries. Any other unknown file is set aside, because the
 * database may have been restored from a backup. */
MUST_USE enum status files_tidy(struct db *db, struct error *err);
