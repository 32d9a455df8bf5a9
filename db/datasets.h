/* Uploaded files, known by the SHA-256 of their bytes. A row has "id", "owner", "bytes" and "created_at". An
 * owner of NULL finds anybody's. */
#pragma once

#include "db/files.h"
#include "db/usage.h"

MUST_USE enum status datasets_add(struct db *db, const struct quotas *quotas, const char *owner,
                                  struct new_file *file, bool *existed, struct error *err);
MUST_USE enum status datasets_get(struct db *db, const char *owner, const char *id, json_t **row,
                                  struct error *err);

/* Newest first. Each row's "seq" can serve as `before` for the next page. */
MUST_USE enum status datasets_list(struct db *db, const char *owner, int64_t before, int64_t limit,
                                   json_t **rows, struct error *err);

/* ERR_CONFLICT while an unfinished job needs it. */
MUST_USE enum status datasets_delete(struct db *db, const char *owner, const char *id, struct error *err);

/* "id", "bytes" and "is_dataset" of a file that the owner has, as a dataset or with a job. One that is
 * damaged is not found, so that clients upload it again. */
MUST_USE enum status datasets_get_any(struct db *db, const char *owner, const char *id, json_t **row,
                                      struct error *err);
