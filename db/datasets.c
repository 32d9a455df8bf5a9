#include "db/datasets.h"

#include "src/base/json.h"

#define SELECT_DATASETS                                                                                      \
    "SELECT id AS seq, sha256 AS id, bytes, created_at FROM files WHERE owner = ? AND is_dataset "

struct dataset {
    const char *owner, *id;
    struct new_file *file;
};

static enum status add(struct sql *sql, void *context) {
    const struct dataset *dataset = context;
    int64_t file;
    TRY(files_insert(sql, dataset->owner, dataset->file, &file));
    return sql_run(sql, "UPDATE files SET is_dataset = 1 WHERE id = ? AND NOT is_dataset", "i", file);
}

enum status datasets_add(struct db *db, const char *owner, struct new_file *file, struct error *err) {
    return files_write(db, file, 1, add, &(struct dataset){.owner = owner, .file = file}, err);
}

static enum status find(struct sql *sql, const char *owner, const char *id, json_t **row) {
    TRY(sql_row(sql, row, SELECT_DATASETS "AND sha256 = ?", "tt", owner, id));
    return *row ? OK : fail(sql->err, ERR_NOT_FOUND, "there is no dataset %.80s", id);
}

enum status datasets_get(struct db *db, const char *owner, const char *id, json_t **row, struct error *err) {
    READING(sql, db, err);
    return find(sql, owner, id, row);
}

enum status datasets_list(struct db *db, const char *owner, int64_t before, int64_t limit, json_t **rows,
                          struct error *err) {
    READING(sql, db, err);
    return sql_rows(sql, rows, SELECT_DATASETS "AND files.id < ? ORDER BY files.id DESC LIMIT ?", "tii",
                    owner, before, limit);
}

static enum status withdraw(struct sql *sql, void *context) {
    const struct dataset *dataset = context;
    json_auto_t *row = NULL;
    json_auto_t *user = NULL;
    TRY(find(sql, dataset->owner, dataset->id, &row));
    int64_t file = json_member_integer(row, "seq");
    TRY(sql_row(sql, &user,
                "SELECT id FROM job_inputs JOIN jobs ON seq = job WHERE file = ? AND status = 'queued'", "i",
                file));
    if (user)
        return fail(sql->err, ERR_CONFLICT, "job %s needs this dataset; wait for it, or cancel it",
                    json_member_text(user, "id"));
    return sql_run(sql, "UPDATE files SET is_dataset = 0 WHERE id = ?", "i", file);
}

enum status datasets_delete(struct db *db, const char *owner, const char *id, struct error *err) {
    TRY(db_write(db, withdraw, &(struct dataset){.owner = owner, .id = id}, err));
    files_purge(db);
    return OK;
}
