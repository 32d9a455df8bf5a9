#include "db/jobs.h"

#include <string.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/json.h"

#define SELECT_JOBS "SELECT * FROM jobs WHERE owner = ?1 "

static enum status no_job(struct sql *sql, const char *id) {
    return fail(sql->err, ERR_NOT_FOUND, "there is no job %.80s", id);
}

static enum status inputs_pin(struct sql *sql, const struct submission *submission, const struct new_job *job,
                              int64_t seq) {
    const char *sha256;
    json_t *field;
    json_object_foreach (job->datasets, sha256, field) {
        int64_t came_with_job = 0, unused;
        for (struct new_file *file = submission->files; file < submission->files + submission->file_count;
             file++) {
            if (strcmp(file->sha256, sha256) != 0) continue;
            came_with_job = 1;
            TRY(files_insert(sql, submission->owner, file, &unused));
        }
        TRY(sql_run(sql, "INSERT INTO job_inputs SELECT ?, id, ? FROM files WHERE owner = ? AND sha256 = ?",
                    "iitt", seq, came_with_job, submission->owner, sha256));
        if (sql_changes(sql) == 0)
            return fail_field(sql->err, json_string_value(field),
                              "there is no dataset %s; upload the file to /v1/datasets", sha256);
    }
    return OK;
}

static enum status submit(struct sql *sql, void *context) {
    const struct submission *submission = context;
    for (const struct new_job *job = submission->jobs; job < submission->jobs + submission->job_count;
         job++) {
        TRY(sql_run(sql,
                    "INSERT INTO jobs (id, owner, kind, priority, created_at, defaults, request) VALUES (?, "
                    "?, ?, ?, ?, ?, ?)",
                    "tttiijj", job->id.text, submission->owner, job->kind, job->priority, clock_wall_us(),
                    job->defaults, job->request));
        TRY(inputs_pin(sql, submission, job, sql_last_id(sql)));
    }
    return OK;
}

enum status jobs_submit(struct db *db, struct submission *submission, struct error *err) {
    return files_write(db, submission->files, submission->file_count, submit, submission, err);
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

enum status jobs_get(struct db *db, const char *owner, const char *id, json_t **row, struct error *err) {
    READING(sql, db, err);
    TRY(sql_row(sql, row, SELECT_JOBS "AND id = ?2", "tt", owner, id));
    return *row ? outputs_attach(sql, *row) : no_job(sql, id);
}

static enum status find(struct sql *sql, const char *owner, const char *id, int64_t *seq, bool *finished) {
    json_auto_t *row = NULL;
    TRY(sql_row(sql, &row, "SELECT seq, status <> 'queued' AS finished FROM jobs WHERE owner = ? AND id = ?",
                "tt", owner, id));
    *seq = json_member_integer(row, "seq");
    *finished = json_member_integer(row, "finished");
    return row ? OK : no_job(sql, id);
}

enum status jobs_is_finished(struct db *db, const char *owner, const char *id, bool *finished,
                             struct error *err) {
    READING(sql, db, err);
    int64_t seq;
    return find(sql, owner, id, &seq, finished);
}

enum status jobs_list(struct db *db, const struct job_filter *filter, json_t **rows, struct error *err) {
#define PAGE " AND seq < ?2 AND (?3 IS NULL OR kind = ?3) ORDER BY seq DESC LIMIT ?4"
    READING(sql, db, err);
    if (!filter->status) {
        TRY(sql_rows(sql, rows, SELECT_JOBS PAGE, "titi", filter->owner, filter->before, filter->kind,
                     filter->limit));
    } else {
        int64_t running = strcmp(filter->status, "running") == 0;
        TRY(sql_rows(
            sql, rows,
            SELECT_JOBS
            "AND status = ?5 AND (status = 'queued' AND id IN (SELECT key FROM json_each(?6))) = ?7" PAGE,
            "tititji", filter->owner, filter->before, filter->kind, filter->limit,
            running ? "queued" : filter->status, filter->running, running));
    }
    for (size_t k = 0; k < json_array_size(*rows); k++) TRY(outputs_attach(sql, json_array_get(*rows, k)));
    return OK;
}

enum status jobs_get_output(struct db *db, const char *owner, const char *id, const char *name, json_t **row,
                            struct error *err) {
    READING(sql, db, err);
    TRY(sql_row(sql, row,
                "SELECT status, error, (SELECT group_concat(name, ', ') FROM job_outputs WHERE job = seq) AS "
                "names, " FILE_COLUMNS " FROM jobs j LEFT JOIN job_outputs o ON o.job = seq AND o.name = ? "
                "LEFT JOIN files f ON f.id = o.file"
                " WHERE j.owner = ? AND j.id = ?",
                "ttt", name, owner, id));
    return *row ? OK : no_job(sql, id);
}

struct target {
    const char *owner, *id;
};

static enum status cancel(struct sql *sql, void *context) {
    const struct target *target = context;
    int64_t seq;
    bool finished;
    TRY(find(sql, target->owner, target->id, &seq, &finished));
    json_auto_t *error =
        json_pack("{ss ss}", "code", status_code(ERR_CANCELLED), "detail", "the job was cancelled");
    return queue_end_job(sql, seq, "cancelled", error);
}

enum status jobs_cancel(struct db *db, const char *owner, const char *id, struct error *err) {
    return db_write(db, cancel, &(struct target){owner, id}, err);
}

static enum status erase(struct sql *sql, void *context) {
    const struct target *target = context;
    int64_t seq;
    bool finished;
    TRY(find(sql, target->owner, target->id, &seq, &finished));
    return sql_run(sql, "DELETE FROM jobs WHERE seq = ?", "i", seq);
}

enum status jobs_delete(struct db *db, const char *owner, const char *id, struct error *err) {
    TRY(db_write(db, erase, &(struct target){owner, id}, err));
    files_purge(db);
    return OK;
}
