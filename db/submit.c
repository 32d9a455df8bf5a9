#include "db/submit.h"

#include <stdio.h>
#include <string.h>

#include "db/batches.h"
#include "db/ending.h"
#include "src/base/clock.h"
#include "src/base/json.h"

enum {
    /* A sweep with more jobs or bytes is stored in slices. */
    WHOLE_JOBS_MAX = 200,
    WHOLE_BYTES_MAX = 4 << 20,
    JOB_ROW_BYTES = 1024, /* what the quota counts for a job, beside its text */
};

struct storing {
    struct submission *submission;
    int64_t cursor, position; /* of the next job */
    int64_t bytes;            /* written in this transaction */
    int64_t first_seq;        /* 0 unless it goes in slices */
};

static enum status dataset_missing(struct sql *sql, const char *field, const char *sha256) {
    return fail_field(sql->err, field, "there is no dataset %s; upload the file to /v1/datasets", sha256);
}

static enum status dataset_pin(struct sql *sql, const struct submission *submission, int64_t seq,
                               const char *field, const char *sha256) {
    const json_t *place = json_object_get(submission->places, sha256);
    int64_t file;
    if (place)
        TRY(files_insert(sql, submission->owner, &submission->files[json_integer_value(place)], &file));
    TRY(sql_run(sql,
                "INSERT INTO job_inputs SELECT ?, id, ? OR NOT is_dataset FROM files WHERE owner = ? AND "
                "sha256 = ? ON CONFLICT (job, file) DO UPDATE SET job = job",
                "iitt", seq, (int64_t)(place != NULL), submission->owner, sha256));
    return sql_changes(sql) ? OK : dataset_missing(sql, field, sha256);
}

/* The "seq" and "status" of the job whose output a field takes. The caller releases it, even on failure. */
static enum status source_find(struct sql *sql, const char *owner, const char *field, const json_t *spec,
                               json_t **source) {
    const char *id = json_member_text(spec, "job"), *output = json_member_text(spec, "output");
    TRY(sql_row(sql, source,
                "SELECT seq, status, EXISTS (SELECT 1 FROM job_outputs WHERE job = seq AND name = ?) AS "
                "has_output FROM jobs WHERE owner = ? AND id = ? AND " BATCH_IS_WHOLE("jobs.batch"),
                "ttt", output, owner, id));
    if (!*source) return fail_field(sql->err, field, "there is no job %s", id);
    if (strcmp(json_member_text(*source, "status"), "succeeded") == 0 &&
        !json_member_integer(*source, "has_output"))
        return fail_field(sql->err, field, "job %s has no output \"%s\"", id, output);
    return OK;
}

/* Leaves an error in *doom if the source can no longer succeed. */
static enum status source_link(struct sql *sql, const char *owner, int64_t seq, const char *field,
                               const json_t *spec, json_t **doom) {
    json_auto_t *source = NULL;
    TRY(source_find(sql, owner, field, spec, &source));
    const char *status = json_member_text(source, "status");
    if (strcmp(status, "succeeded") != 0 && strcmp(status, "queued") != 0 && !*doom)
        *doom = queue_dependency_error(json_member_text(spec, "job"), status);
    return sql_run(sql, "INSERT OR IGNORE INTO job_sources VALUES (?, ?, ?)", "iit", seq,
                   json_member_integer(source, "seq"), json_member_text(spec, "output"));
}

static enum status inputs_parse(struct sql *sql, const struct new_job *job, json_t **inputs) {
    *inputs = job->inputs ? json_loads(job->inputs, 0, NULL) : NULL;
    return job->inputs && !*inputs ? fail_memory(sql->err) : OK;
}

static enum status inputs_link(struct sql *sql, const struct submission *submission,
                               const struct new_job *job, int64_t seq) {
    json_auto_t *inputs = NULL;
    json_auto_t *doom = NULL;
    TRY(inputs_parse(sql, job, &inputs));
    bool has_source = false;
    const char *field;
    json_t *spec;
    json_object_foreach (inputs, field, spec) {
        const char *dataset = json_member_text(spec, "dataset");
        TRY(dataset ? dataset_pin(sql, submission, seq, field, dataset)
                    : source_link(sql, submission->owner, seq, field, spec, &doom));
        has_source |= !dataset;
    }
    if (doom) return queue_end_job(sql, seq, "failed", doom);
    if (!has_source) return OK;
    return sql_run(sql,
                   "UPDATE jobs SET blockers = (SELECT count(DISTINCT source) FROM job_sources JOIN jobs s "
                   "ON s.seq = source WHERE job = ?1 AND s.status = 'queued') WHERE seq = ?1",
                   "i", seq);
}

static enum status job_store(struct sql *sql, struct storing *storing) {
    const struct submission *submission = storing->submission;
    struct new_job job;
    submission->job_read(submission->context, &storing->cursor, &job);
    int64_t position = storing->position++;
    storing->bytes += job.bytes;
    TRY(sql_run(
        sql,
        "INSERT INTO jobs (seq, id, owner, kind, priority, keep_us, batch, position, swept,"
        " idempotency_key, fingerprint, created_at, defaults, request)"
        " VALUES (nullif(?, 0), ?, ?, ?, ?, nullif(?, -1), ?, nullif(?, -1), ?, ?, nullif(?, ''), ?, ?, ?)",
        "itttiititttitt", storing->first_seq ? storing->first_seq + position : 0, job.id.text,
        submission->owner, job.kind, job.priority, job.keep_s < 0 ? -1 : (int64_t)(job.keep_s * 1e6),
        submission->is_batch ? submission->id.text : NULL, submission->is_batch ? position : -1, job.swept,
        submission->idempotency_key, submission->fingerprint, clock_wall_us(), job.defaults, job.request));
    return inputs_link(sql, submission, &job, sql_last_id(sql));
}

static enum status replay_find(struct sql *sql, struct submission *submission) {
    json_auto_t *earlier = NULL;
    if (!submission->idempotency_key) return OK;
    TRY(sql_row(sql, &earlier,
                "SELECT coalesce(batch, id) AS id, fingerprint, " BATCH_IS_WHOLE(
                    "jobs.batch") " AS is_whole"
                                  " FROM jobs WHERE owner = ? AND idempotency_key = ?",
                "tt", submission->owner, submission->idempotency_key));
    if (!earlier) return OK;
    if (!json_member_integer(earlier, "is_whole"))
        return fail(sql->err, ERR_BUSY,
                    "a sweep with this Idempotency-Key is being stored or deleted; try again");
    if (strcmp(json_member_text(earlier, "fingerprint"), submission->fingerprint) != 0)
        return fail_field(sql->err, "Idempotency-Key",
                          "was used for another request, %s; give each request a key of its own",
                          json_member_text(earlier, "id"));
    snprintf(submission->id.text, sizeof submission->id.text, "%s", json_member_text(earlier, "id"));
    submission->is_replay = true;
    return OK;
}

/* ---- Checking. */

static enum status file_find(struct sql *sql, const char *owner, const char *sha256, json_t **row) {
    return sql_row(sql, row, "SELECT 1 FROM files WHERE owner = ? AND sha256 = ?", "tt", owner, sha256);
}

static enum status inputs_check(struct sql *sql, const struct submission *submission,
                                const struct new_job *job) {
    json_auto_t *inputs = NULL;
    TRY(inputs_parse(sql, job, &inputs));
    const char *field;
    json_t *spec;
    json_object_foreach (inputs, field, spec) {
        const char *dataset = json_member_text(spec, "dataset");
        json_auto_t *row = NULL;
        if (!dataset) TRY(source_find(sql, submission->owner, field, spec, &row));
        if (!dataset || json_object_get(submission->places, dataset)) continue;
        TRY(file_find(sql, submission->owner, dataset, &row));
        if (!row) return dataset_missing(sql, field, dataset);
    }
    return OK;
}

enum status submission_check(struct db *db, struct submission *submission, struct error *err) {
    READING(sql, db, err);
    TRY(replay_find(sql, submission));
    if (submission->is_replay) return OK;
    int64_t bytes = 0;
    for (int64_t k = 0, cursor = 0; k < submission->job_count; k++) {
        struct new_job job;
        submission->job_read(submission->context, &cursor, &job);
        TRY(inputs_check(sql, submission, &job));
        bytes += JOB_ROW_BYTES + (int64_t)strlen(job.request) + (job.swept ? (int64_t)strlen(job.swept) : 0);
    }
    for (int k = 0; k < submission->file_count; k++) {
        json_auto_t *twin = NULL;
        TRY(file_find(sql, submission->owner, submission->files[k].sha256, &twin));
        if (!twin) bytes += submission->files[k].bytes;
    }
    return quotas_check(sql, submission->quotas, submission->owner, submission->job_count, bytes);
}

/* ---- Storing. */

/* Everybody waits for the writer, so what is plainly too much is refused before it is written. */
static enum status whole_store(struct sql *sql, void *context) {
    struct submission *submission = context;
    TRY(replay_find(sql, submission));
    if (submission->is_replay) return OK;
    TRY(quotas_check(sql, submission->quotas, submission->owner, submission->job_count,
                     submission->request_bytes));
    for (struct storing storing = {.submission = submission}; storing.position < submission->job_count;)
        TRY(job_store(sql, &storing));
    return quotas_check(sql, submission->quotas, submission->owner, 0, 0);
}

static enum status slice_store(struct sql *sql, void *context, bool *is_done) {
    struct storing *storing = context;
    struct submission *submission = storing->submission;
    if (!storing->first_seq) {
        TRY(replay_find(sql, submission));
        *is_done = submission->is_replay;
        if (*is_done) return OK;
        TRY(batch_store_begin(sql, submission->owner, submission->id.text, submission->job_count,
                              &storing->first_seq));
    }
    /* Other submissions may have taken the room since the last slice. */
    TRY(quotas_check(sql, submission->quotas, submission->owner, submission->job_count - storing->position,
                     0));
    storing->bytes = 0;
    while (storing->position < submission->job_count && storing->bytes < WHOLE_BYTES_MAX &&
           sql_slice_goes_on(sql))
        TRY(job_store(sql, storing));
    *is_done = storing->position == submission->job_count;
    if (!*is_done) return OK;
    TRY(quotas_check(sql, submission->quotas, submission->owner, 0, 0));
    return batch_store_end(sql, submission->id.text);
}

static bool fits_one_transaction(const struct submission *submission) {
    int64_t bytes = submission->request_bytes;
    for (int k = 0; k < submission->file_count; k++)
        if (submission->files[k].content) bytes += submission->files[k].bytes;
    return !submission->is_batch || (submission->job_count <= WHOLE_JOBS_MAX && bytes <= WHOLE_BYTES_MAX);
}

enum status submission_store(struct db *db, struct submission *submission, struct error *err) {
    if (fits_one_transaction(submission))
        return files_write(db, submission->files, submission->file_count, whole_store, submission, err);
    /* A fault is found for much less than it costs to store the jobs before it, and to delete them. */
    TRY(submission_check(db, submission, err));
    if (submission->is_replay) return OK;
    enum status status = files_place(submission->files, submission->file_count, err);
    if (status == OK)
        status =
            db_write_slices(db, DRAW_NOTHING, slice_store, &(struct storing){.submission = submission}, err);
    if (status != OK) batch_store_abandon(db, submission->id.text);
    files_settle(db, submission->files, submission->file_count, status);
    return status;
}
