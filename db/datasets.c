#include "db/datasets.h"

#include "db/room.h"
#include "src/base/json.h"

#define SELECT_DATASETS(owned)                                                                               \
    "SELECT id AS seq, sha256 AS id, owner, bytes, created_at FROM files WHERE is_dataset AND " owned
#define FOR_OWNER(owner, rest)                                                                               \
    (owner) ? SELECT_DATASETS("owner = ?1 ") rest                                                            \
            : SELECT_DATASETS("owner IN (SELECT owner FROM owners) ") rest

struct dataset {
    const char *owner, *id;
    struct new_file *file;
    const struct quotas *quotas;
    bool *existed;
};

static enum status add(struct sql *sql, void *context) {
    const struct dataset *dataset = context;
    int64_t file;
    TRY(files_insert(sql, dataset->owner, dataset->file, &file));
    TRY(sql_run(sql, "UPDATE files SET is_dataset = 1 WHERE id = ? AND NOT is_dataset", "i", file));
    *dataset->existed = sql_changes(sql) == 0;
    return quotas_check(sql, dataset->quotas, dataset->owner, 0, 0);
}

enum status datasets_add(struct db *db, const struct quotas *quotas, const char *owner, struct new_file *file,
                         bool *existed, struct error *err) {
    return files_write(db, file, 1, add,
                       &(struct dataset){.owner = owner, .file = file, .quotas = quotas, .existed = existed},
                       err);
}

static enum status find(struct sql *sql, const char *owner, const char *id, json_t **row) {
    json_auto_t *rows = NULL;
    TRY(sql_rows(sql, &rows, FOR_OWNER(owner, "AND sha256 = ?2"), "tt", owner, id));
    if (json_array_size(rows) > 1)
        return fail(sql->err, ERR_CONFLICT,
                    "several users have this dataset; say whose is meant with ?owner=");
    *row = json_incref(json_array_get(rows, 0));
    return *row ? OK : fail(sql->err, ERR_NOT_FOUND, "there is no dataset %.80s", id);
}

enum status datasets_get(struct db *db, const char *owner, const char *id, json_t **row, struct error *err) {
    READING(sql, db, err);
    return find(sql, owner, id, row);
}

enum status datasets_get_any(struct db *db, const char *owner, const char *id, json_t **row,
                             struct error *err) {
    READING(sql, db, err);
    json_auto_t *file = NULL;
    TRY(sql_row(sql, &file,
                "SELECT sha256, bytes, is_dataset, " FILE_PATH " FROM files f WHERE owner = ? AND sha256 = ?",
                "tt", owner, id));
    if (!file) return fail(err, ERR_NOT_FOUND, "you have no file %.80s", id);
    char damage[DAMAGE_TEXT_MAX];
    if (file_is_damaged(file, damage))
        return fail(err, ERR_NOT_FOUND, "the server's copy of %s %s; upload it again", id, damage);
    *row = json_pack("{ss sO sb}", "id", id, "bytes", json_object_get(file, "bytes"), "is_dataset",
                     json_member_integer(file, "is_dataset") != 0);
    return *row ? OK : fail_memory(err);
}

enum status datasets_list(struct db *db, const char *owner, int64_t before, int64_t limit, json_t **rows,
                          struct error *err) {
    READING(sql, db, err);
    return sql_rows(sql, rows, FOR_OWNER(owner, "AND files.id < ?2 ORDER BY files.id DESC LIMIT ?3"), "tii",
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
    TRY(db_write_drawing(db, DRAW_ALL, withdraw, &(struct dataset){.owner = owner, .id = id}, err));
    room_reclaim(db);
    return OK;
}
