#include "db/jobs.h"

#include <string.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/json.h"

/* Each takes the selection as its first three values. */
#define SELECTED "(id = ?2 OR batch = ?3) AND (?1 IS NULL OR +owner = ?1)"
#define SELECTION(s) (s)->owner, (s)->is_batch ? NULL : (s)->id, (s)->is_batch ? (s)->id : NULL

static enum status not_found(struct sql *sql, const struct selection *selection) {
    return fail(sql->err, ERR_NOT_FOUND, "there is no %s %.80s", selection->is_batch ? "batch" : "job",
                selection->id);
}

static enum status outputs_attach(struct sql *sql, json_t *row) {
    /* No output of SHOWN_VALUES_MAX elements is larger; the reader drops the rest by their shapes. */
    enum { CONTENT_MAX = 8 * SHOWN_VALUES_MAX + 512 };
    bool succeeded = strcmp(json_member_text(row, "status"), "succeeded") == 0;
    json_t *outputs = NULL;
    enum status status =
        sql_rows(sql, &outputs,
                 "SELECT o.name, dtype, shape, CASE WHEN bytes <= ? THEN content END AS content"
                 " FROM job_outputs o JOIN files ON id = file WHERE job = ? ORDER BY file",
                 "ii", (int64_t)(succeeded ? CONTENT_MAX : 0), json_member_integer(row, "seq"));
    return json_object_set_new(row, "outputs", outputs) ? fail_memory(sql->err) : status;
}

static enum status outputs_attach_all(struct sql *sql, const json_t *rows) {
    for (size_t k = 0; k < json_array_size(rows); k++) TRY(outputs_attach(sql, json_array_get(rows, k)));
    return OK;
}

enum status jobs_get(struct db *db, const char *owner, const char *id, json_t **row, struct error *err) {
    READING(sql, db, err);
    TRY(sql_row(sql, row, "SELECT * FROM jobs WHERE (?1 IS NULL OR +owner = ?1) AND id = ?2", "tt", owner,
                id));
    return *row ? outputs_attach(sql, *row) : not_found(sql, &(struct selection){owner, id, false});
}

static enum status find(struct sql *sql, const struct selection *selection, bool *finished) {
    json_auto_t *row = NULL;
    TRY(sql_row(sql, &row,
                "SELECT EXISTS (SELECT 1 FROM jobs WHERE id = ?2 AND +status = 'queued')"
                " OR EXISTS (SELECT 1 FROM jobs WHERE batch = ?3 AND status = 'queued') AS unfinished FROM "
                "jobs WHERE " SELECTED,
                "ttt", SELECTION(selection)));
    *finished = !json_member_integer(row, "unfinished");
    return row ? OK : not_found(sql, selection);
}

enum status jobs_are_finished(struct db *db, const struct selection *selection, bool *finished,
                              struct error *err) {
    READING(sql, db, err);
    return find(sql, selection, finished);
}

/* Counting and skipping read only an index, so a short page of a large batch is cheap. */
enum status jobs_get_batch(struct db *db, const struct batch_page *page, json_t **tallies, json_t **rows,
                           struct error *err) {
    READING(sql, db, err);
    bool finished;
    TRY(find(sql, &(struct selection){page->owner, page->id, true}, &finished));
    TRY(sql_rows(sql, tallies,
                 "SELECT status, count(*) AS jobs, min(seq) AS first, CASE status WHEN 'queued' THEN"
                 " (SELECT count(*) FROM jobs WHERE id IN (SELECT key FROM json_each(?2))"
                 " AND +batch = ?1 AND +status = 'queued') END AS running"
                 " FROM jobs WHERE batch = ?1 GROUP BY status",
                 "tj", page->id, page->running));
    TRY(sql_rows(sql, rows,
                 "SELECT * FROM jobs WHERE seq IN"
                 " (SELECT seq FROM jobs WHERE batch = ? ORDER BY +seq LIMIT ? OFFSET ?) ORDER BY seq",
                 "tii", page->id, page->limit, page->offset));
    return outputs_attach_all(sql, *rows);
}

/* One text for each index that may serve. A running job is stored as queued. */
#define LIST(narrowed)                                                                                       \
    "SELECT * FROM jobs WHERE " narrowed                                                                     \
    " AND seq < ?2 AND (?3 IS NULL OR kind = ?3) AND (?4 IS NULL OR status = ?4"                             \
    " AND (status = 'queued' AND id IN (SELECT key FROM json_each(?5))) = ?6) ORDER BY seq DESC LIMIT ?8"

#define ANY_OWNER "owner IN (SELECT owner FROM owners)"

static const char *list_query(const struct job_filter *filter, bool running) {
    if (filter->batch) return LIST("(?1 IS NULL OR +owner = ?1) AND batch = ?7");
    if (running) return LIST("(?1 IS NULL OR +owner = ?1) AND id IN (SELECT key FROM json_each(?5))");
    if (filter->status)
        return filter->owner ? LIST("owner = ?1 AND status = ?4") : LIST(ANY_OWNER " AND status = ?4");
    if (filter->kind)
        return filter->owner ? LIST("owner = ?1 AND kind = ?3") : LIST(ANY_OWNER " AND kind = ?3");
    return filter->owner ? LIST("owner = ?1") : LIST("true");
}

enum status jobs_list(struct db *db, const struct job_filter *filter, json_t **rows, struct error *err) {
    int64_t running = filter->status && strcmp(filter->status, "running") == 0;
    const char *text = list_query(filter, running);
    READING(sql, db, err);
    TRY(sql_rows(sql, rows, text, "tittjiti", filter->owner, filter->before, filter->kind,
                 running ? "queued" : filter->status, filter->running, running, filter->batch,
                 filter->limit));
    return outputs_attach_all(sql, *rows);
}

enum status jobs_get_output(struct db *db, const char *owner, const char *id, const char *name, json_t **row,
                            struct error *err) {
    READING(sql, db, err);
    TRY(sql_row(sql, row,
                "SELECT status, error, (SELECT group_concat(name, ', ') FROM job_outputs WHERE job = seq) AS "
                "names, " FILE_COLUMNS " FROM jobs j LEFT JOIN job_outputs o ON o.job = seq AND o.name = ? "
                "LEFT JOIN files f ON f.id = o.file"
                " WHERE (?2 IS NULL OR +j.owner = ?2) AND j.id = ?3",
                "ttt", name, owner, id));
    return *row ? OK : not_found(sql, &(struct selection){owner, id, false});
}
