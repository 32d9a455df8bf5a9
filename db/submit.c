#include "db/submit.h"

#include <stdio.h>
#include <string.h>

#include "db/queue.h"
#include "src/base/clock.h"
#include "src/base/json.h"

struct storing {
    struct submission *submission;
    json_t *attached; /* each file's hash → its place in the submission */
};

static enum status dataset_pin(struct sql *sql, const struct storing *storing, int64_t seq, const char *field,
                               const char *sha256) {
    const struct submission *submission = storing->submission;
    const json_t *place = json_object_get(storing->attached, sha256);
    int64_t file;
    if (place)
        TRY(files_insert(sql, submission->owner, &submission->files[json_integer_value(place)], &file));
    TRY(sql_run(sql,
                "INSERT INTO job_inputs SELECT ?, id, ? OR NOT is_dataset FROM files WHERE owner = ? AND "
                "sha256 = ? ON CONFLICT (job, file) DO UPDATE SET job = job",
                "iitt", seq, (int64_t)(place != NULL), submission->owner, sha256));
    return sql_changes(sql) ? OK
                            : fail_field(sql->err, field,
                                         "there is no dataset %s; upload the file to /v1/datasets", sha256);
}

/* Leaves an error in *doom if the source can no longer succeed. */
static enum status source_link(struct sql *sql, const char *owner, int64_t seq, const char *field,
                               const json_t *spec, json_t **doom) {
    const char *id = json_member_text(spec, "job"), *output = json_member_text(spec, "output");
    json_auto_t *source = NULL;
    TRY(sql_row(sql, &source,
                "SELECT seq, status, EXISTS (SELECT 1 FROM job_outputs WHERE job = seq AND name = ?) AS "
                "has_output FROM jobs WHERE owner = ? AND id = ?",
                "ttt", output, owner, id));
    if (!source) return fail_field(sql->err, field, "there is no job %s", id);
    const char *status = json_member_text(source, "status");
    bool succeeded = strcmp(status, "succeeded") == 0;
    if (succeeded && !json_member_integer(source, "has_output"))
        return fail_field(sql->err, field, "job %s has no output \"%s\"", id, output);
    if (!succeeded && strcmp(status, "queued") != 0 && !*doom) *doom = queue_dependency_error(id, status);
    TRY(sql_run(sql, "INSERT OR IGNORE INTO job_sources VALUES (?, ?, ?)", "iit", seq,
                json_member_integer(source, "seq"), output));
    return sql_run(sql,
                   "UPDATE jobs SET blockers = (SELECT count(DISTINCT source) FROM job_sources JOIN jobs s "
                   "ON s.seq = source"
                   " WHERE job = ?1 AND s.status = 'queued') WHERE seq = ?1",
                   "i", seq);
}

static enum status job_store(struct sql *sql, const struct storing *storing, int64_t position) {
    const struct submission *submission = storing->submission;
    const struct new_job *job = &submission->jobs[position];
    TRY(sql_run(sql,
                "INSERT INTO jobs (id, owner, kind, priority, keep_us, batch, position, swept,"
                " idempotency_key, fingerprint, created_at, defaults, request)"
                " VALUES (?, ?, ?, ?, nullif(?, -1), ?, nullif(?, -1), ?, ?, nullif(?, ''), ?, ?, ?)",
                "tttiitijttijj", job->id.text, submission->owner, job->kind, job->priority,
                job->keep_s < 0 ? -1 : (int64_t)(job->keep_s * 1e6),
                submission->is_batch ? submission->id.text : NULL, submission->is_batch ? position : -1,
                job->swept, submission->idempotency_key, submission->fingerprint, clock_wall_us(),
                job->defaults, job->request));
    int64_t seq = sql_last_id(sql);
    json_auto_t *doom = NULL;
    const char *field;
    json_t *spec;
    json_object_foreach (job->inputs, field, spec) {
        const char *dataset = json_member_text(spec, "dataset");
        TRY(dataset ? dataset_pin(sql, storing, seq, field, dataset)
                    : source_link(sql, submission->owner, seq, field, spec, &doom));
    }
    return doom ? queue_end_job(sql, seq, "failed", doom) : OK;
}

static enum status replay_find(struct sql *sql, struct submission *submission) {
    json_auto_t *earlier = NULL;
    TRY(sql_row(
        sql, &earlier,
        "SELECT coalesce(batch, id) AS id, fingerprint FROM jobs WHERE owner = ? AND idempotency_key = ?",
        "tt", submission->owner, submission->idempotency_key));
    if (!earlier) return OK;
    if (strcmp(json_member_text(earlier, "fingerprint"), submission->fingerprint) != 0)
        return fail_field(sql->err, "Idempotency-Key",
                          "was used for another request, %s; give each request a key of its own",
                          json_member_text(earlier, "id"));
    snprintf(submission->id.text, sizeof submission->id.text, "%s", json_member_text(earlier, "id"));
    submission->is_replay = true;
    return OK;
}

/* Everybody waits for the writer, so what is plainly too much is refused before it is written. */
static enum status jobs_store(struct sql *sql, const struct storing *storing) {
    const struct submission *s = storing->submission;
    TRY(quotas_check(sql, s->quotas, s->owner, s->job_count, s->request_bytes));
    for (int64_t k = 0; k < s->job_count; k++) TRY(job_store(sql, storing, k));
    return quotas_check(sql, s->quotas, s->owner, 0, 0);
}

static enum status store(struct sql *sql, void *context) {
    const struct storing *storing = context;
    struct submission *submission = storing->submission;
    if (submission->idempotency_key) TRY(replay_find(sql, submission));
    if (!submission->is_replay) TRY(jobs_store(sql, storing));
    return submission->is_dry_run ? fail(sql->err, ERR_CANCELLED, "a dry run is undone") : OK;
}

enum status submission_store(struct db *db, struct submission *submission, struct error *err) {
    json_auto_t *attached = json_object();
    for (int k = 0; k < submission->file_count; k++)
        if (json_object_set_new(attached, submission->files[k].sha256, json_integer(k)))
            return fail_memory(err);
    enum status status = files_write(db, submission->files, submission->file_count, store,
                                     &(struct storing){submission, attached}, err);
    return status == ERR_CANCELLED ? OK : status;
}
