#include "db/jobs.h"

#include <string.h>

#include "db/batches.h"
#include "src/base/json.h"

#define IS_WHOLE "(batch IS NULL OR " BATCH_IS_WHOLE("jobs.batch") ")"
#define IS_VISIBLE "(?1 IS NULL OR +owner = ?1) AND " IS_WHOLE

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

/* About the most memory that a job takes as JSON: a number of one digit takes 24 times its text, and an
 * output may show SHOWN_VALUES_MAX of them. */
#define BRIEF_BYTES "24 * (ifnull(length(swept), 0) + ifnull(length(result), 0))"
#define VIEW_BYTES                                                                                           \
    BRIEF_BYTES                                                                                              \
    " + 24 * length(CAST(request AS BLOB)) + 65536 * (SELECT count(*) FROM job_outputs WHERE job = seq)"
#define ONE_JOB " FROM jobs WHERE id = ?2 AND " IS_VISIBLE
#define BRIEF_COLUMNS "seq, id, status, swept, result, timing, error, created_at, started_at, ran_us"

static enum status job_visit(struct sql *sql, const char *owner, const char *id, struct job_reader *reader,
                             bool *goes_on) {
    json_auto_t *row = NULL;
    TRY(sql_row(sql, &row,
                reader->is_brief ? "SELECT " BRIEF_COLUMNS ONE_JOB " AND " BRIEF_BYTES " <= ?3"
                                 : "SELECT *" ONE_JOB " AND " VIEW_BYTES " <= ?3",
                "tti", owner, id, reader->allowance));
    if (row && !reader->is_brief) TRY(outputs_attach(sql, row));
    *goes_on = row && reader->visit(reader->context, row);
    reader->wanted = 0;
    if (row) return OK;
    TRY(sql_row(sql, &row,
                reader->is_brief ? "SELECT " BRIEF_BYTES " AS bytes" ONE_JOB
                                 : "SELECT " VIEW_BYTES " AS bytes" ONE_JOB,
                "tt", owner, id));
    reader->wanted = json_member_integer(row, "bytes");
    return row ? OK : not_found(sql, &(struct selection){.owner = owner, .id = id});
}

enum status jobs_get(struct db *db, const char *owner, const char *id, struct job_reader *reader,
                     struct error *err) {
    READING(sql, db, err);
    bool unused;
    return job_visit(sql, owner, id, reader, &unused);
}

static enum status find(struct sql *sql, const struct selection *selection, bool *finished) {
    json_auto_t *row = NULL;
    TRY(sql_row(
        sql, &row,
        selection->is_batch
            ? "SELECT EXISTS (SELECT 1 FROM jobs WHERE batch = ?2 AND status = 'queued') AS unfinished"
              " FROM jobs WHERE seq = (SELECT seq FROM jobs WHERE batch = ?2) AND " IS_VISIBLE
            : "SELECT status = 'queued' AS unfinished" ONE_JOB,
        "tt", selection->owner, selection->id));
    *finished = !json_member_integer(row, "unfinished");
    return row ? OK : not_found(sql, selection);
}

enum status jobs_are_finished(struct db *db, const struct selection *selection, bool *finished,
                              struct error *err) {
    READING(sql, db, err);
    return find(sql, selection, finished);
}

/* Counting and skipping read only an index, so a short page of a large batch is cheap. */
enum status jobs_tally(struct db *db, const struct selection *batch, const json_t *running, json_t **tallies,
                       struct error *err) {
    READING(sql, db, err);
    bool finished;
    TRY(find(sql, batch, &finished));
    return sql_rows(sql, tallies,
                    "SELECT status, count(*) AS jobs, min(seq) AS first, CASE status WHEN 'queued' THEN"
                    " (SELECT count(*) FROM jobs WHERE id IN (SELECT key FROM json_each(?2))"
                    " AND +batch = ?1 AND +status = 'queued') END AS running"
                    " FROM jobs WHERE batch = ?1 GROUP BY status",
                    "tj", batch->id, running);
}

enum status jobs_skip(struct db *db, const char *batch, int64_t count, int64_t *seq, struct error *err) {
    READING(sql, db, err);
    json_auto_t *row = NULL;
    TRY(sql_row(sql, &row, "SELECT seq FROM jobs WHERE batch = ? ORDER BY +seq LIMIT 1 OFFSET ?", "ti", batch,
                count - 1));
    *seq = row ? json_member_integer(row, "seq") : INT64_MAX;
    return OK;
}

/* No other job lies between those of a batch, so they are read in order from the table itself. The index by
 * batch and status gives the first and the last. */
#define BATCH_END(extreme)                                                                                   \
    "(SELECT " extreme "((SELECT " extreme "(seq) FROM jobs WHERE batch = ?7 AND status = column1))"         \
    " FROM (VALUES ('queued'), ('succeeded'), ('failed'), ('cancelled')))"
#define IN_BATCH "(?1 IS NULL OR +owner = ?1) AND +batch = ?7"
#define BATCH_ONWARDS                                                                                        \
    "SELECT id FROM jobs WHERE " IN_BATCH                                                                    \
    " AND seq > max(?2, " BATCH_END("min") " - 1) AND seq <= " BATCH_END("max") " ORDER BY seq LIMIT ?8"

/* One text for each index that may serve. A running job is stored as queued. */
#define LIST_BEFORE(narrowed, before)                                                                        \
    "SELECT id FROM jobs WHERE " narrowed " AND seq < " before " AND " IS_WHOLE                              \
    " AND (?3 IS NULL OR kind = ?3) AND (?4 IS NULL OR status = ?4"                                          \
    " AND (status = 'queued' AND id IN (SELECT key FROM json_each(?5))) = ?6) ORDER BY seq DESC LIMIT ?8"
#define LIST(narrowed) LIST_BEFORE(narrowed, "?2")

#define ANY_OWNER "owner IN (SELECT owner FROM owners)"

static const char *list_query(const struct job_filter *filter, bool running) {
    if (filter->is_whole_batch) return BATCH_ONWARDS;
    if (filter->batch)
        return LIST_BEFORE(IN_BATCH " AND seq >= " BATCH_END("min"), "min(?2, " BATCH_END("max") " + 1)");
    if (running) return LIST("(?1 IS NULL OR +owner = ?1) AND id IN (SELECT key FROM json_each(?5))");
    if (filter->status)
        return filter->owner ? LIST("owner = ?1 AND status = ?4") : LIST(ANY_OWNER " AND status = ?4");
    if (filter->kind)
        return filter->owner ? LIST("owner = ?1 AND kind = ?3") : LIST(ANY_OWNER " AND kind = ?3");
    return filter->owner ? LIST("owner = ?1") : LIST("true");
}

enum status jobs_list(struct db *db, const struct job_filter *filter, struct job_reader *reader,
                      struct error *err) {
    enum { VISITS_MAX = 200 };
    int64_t running = filter->status && strcmp(filter->status, "running") == 0;
    READING(sql, db, err);
    bool finished;
    if (filter->is_whole_batch)
        TRY(find(sql, &(struct selection){.owner = filter->owner, .id = filter->batch, .is_batch = true},
                 &finished));
    json_auto_t *rows = NULL;
    TRY(sql_rows(sql, &rows, list_query(filter, running), "tittjiti", filter->owner, filter->cursor,
                 filter->kind, running ? "queued" : filter->status, filter->running, running, filter->batch,
                 (int64_t)VISITS_MAX + 1));
    size_t tried = 0;
    reader->wanted = 0;
    for (bool goes_on = true; goes_on && tried < json_array_size(rows) && tried < VISITS_MAX; tried++)
        TRY(job_visit(sql, NULL, json_member_text(json_array_get(rows, tried), "id"), reader, &goes_on));
    reader->is_at_end = tried == json_array_size(rows) && !reader->wanted;
    return OK;
}

enum status jobs_get_output(struct db *db, const char *owner, const char *id, const char *name, json_t **row,
                            struct error *err) {
    READING(sql, db, err);
    TRY(sql_row(sql, row,
                "SELECT status, error, (SELECT group_concat(name, ', ') FROM job_outputs WHERE job = seq) AS "
                "names, " FILE_COLUMNS " FROM jobs j LEFT JOIN job_outputs o ON o.job = seq AND o.name = ? "
                "LEFT JOIN files f ON f.id = o.file"
                " WHERE (?2 IS NULL OR +j.owner = ?2) AND j.id = ?3 AND " BATCH_IS_WHOLE("j.batch"),
                "ttt", name, owner, id));
    return *row ? OK : not_found(sql, &(struct selection){owner, id, false});
}
