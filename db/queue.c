#include "db/queue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/clock.h"
#include "src/base/file.h"
#include "src/base/json.h"

struct ranked {
    int64_t rank;
    const char *owner;
};

static int lower_rank_first(const void *a, const void *b) {
    const struct ranked *first = a, *second = b;
    return first->rank == second->rank  ? strcmp(first->owner, second->owner)
           : first->rank < second->rank ? -1
                                        : 1;
}

struct scan {
    row_visitor *visit;
    void *context;
    bool goes_on;
};

static bool scan_visit(void *context, json_t *row) {
    struct scan *scan = context;
    return scan->goes_on = scan->visit(scan->context, row);
}

enum status queue_scan(struct db *db, const struct queue_order *order, row_visitor *visit, void *context,
                       struct error *err) {
    READING(sql, db, err);
    json_auto_t *rows = NULL;
    TRY(sql_rows(sql, &rows, "SELECT owner FROM owners WHERE unfinished_jobs > 0", ""));
    size_t count = json_array_size(rows);
    SCOPED(memory_free) struct ranked *owners = calloc(count + 1, sizeof *owners);
    if (!owners) return fail_memory(err);
    for (size_t k = 0; k < count; k++) {
        owners[k].owner = json_member_text(json_array_get(rows, k), "owner");
        owners[k].rank = order->rank(order->context, owners[k].owner);
    }
    qsort(owners, count, sizeof *owners, lower_rank_first);
    struct scan scan = {visit, context, true};
    for (size_t k = 0; k < count && scan.goes_on; k++)
        TRY(sql_each(
            sql, scan_visit, &scan,
            "SELECT seq, id, owner, kind, batch, needs_bytes, deaths, strikes FROM jobs INDEXED BY queue "
            "WHERE owner = ? AND status = 'queued' AND blockers = 0 AND passes(?, seq) AND passes(?, "
            "needs_bytes) ORDER BY priority DESC, seq",
            "tff", owners[k].owner, &(struct sql_filter){order->wants_seq, order->context},
            &(struct sql_filter){order->wants_need, order->context}));
    return OK;
}

enum status queue_request(struct db *db, int64_t seq, json_t **row, struct error *err) {
    READING(sql, db, err);
    return sql_row(sql, row, "SELECT request FROM jobs WHERE seq = ?", "i", seq);
}

/* Adds rows of "key" and FILE_COLUMNS to the order, under `member`. */
static enum status files_attach(struct sql *sql, const char *query, int64_t seq, struct frame *order,
                                const char *member) {
    json_auto_t *rows = NULL;
    TRY(sql_rows(sql, &rows, query, "i", seq));
    json_t *files = json_object();
    if (json_object_set_new(order->body, member, files)) return fail_memory(sql->err);
    for (size_t k = 0; k < json_array_size(rows); k++) {
        const json_t *row = json_array_get(rows, k), *content = json_object_get(row, "content");
        json_t *file = json_pack("{ss*}", "path", json_member_text(row, "path"));
        if (json_object_set_new(files, json_member_text(row, "key"), file)) return fail_memory(sql->err);
        if (!content) continue;
        char *room = frame_attach(order, file, (int64_t)json_string_length(content));
        if (!room) return fail_memory(sql->err);
        memcpy(room, json_string_value(content), json_string_length(content));
    }
    return OK;
}

enum status queue_load(struct db *db, int64_t seq, struct frame *order, struct error *err) {
    READING(sql, db, err);
    TRY(sql_row(sql, &order->body,
                "SELECT owner, needs_bytes, ran_us, request FROM jobs WHERE seq = ? AND status = 'queued'",
                "i", seq));
    if (!order->body) return fail(err, ERR_NOT_FOUND, "the job has left the queue");
    TRY(files_attach(sql,
                     "SELECT sha256 AS key, " FILE_COLUMNS
                     " FROM job_inputs JOIN files f ON id = file WHERE job = ?1 UNION ALL SELECT j.id || '/' "
                     "|| o.name, " FILE_COLUMNS
                     " FROM job_sources s JOIN jobs j ON j.seq = s.source JOIN job_outputs o ON o.job = "
                     "s.source AND o.name = s.output JOIN files f ON f.id = o.file WHERE s.job = ?1",
                     seq, order, "files"));
    return files_attach(sql,
                        "SELECT o.name AS key, " FILE_COLUMNS
                        " FROM job_outputs o JOIN files f ON id = file WHERE job = ?",
                        seq, order, "checkpoint");
}

json_t *queue_dependency_error(const char *source, const char *status) {
    return json_pack("{ss so}", "code", status_code(ERR_DEPENDENCY), "detail",
                     json_sprintf("the job needs an output of job %s, whose status is %s", source, status));
}

/* Fails all that waits for this job, directly or through others, naming this one as the cause. */
static enum status dependents_fail(struct sql *sql, int64_t seq, const char *status) {
    json_auto_t *cause = NULL;
    TRY(sql_row(sql, &cause,
                "SELECT id FROM jobs WHERE seq = ?1 AND EXISTS (SELECT 1 FROM job_sources WHERE source = ?1)",
                "i", seq));
    if (!cause) return OK;
    json_auto_t *error = queue_dependency_error(json_member_text(cause, "id"), status);
    return sql_run(sql,
                   "WITH RECURSIVE waiting (job) AS (SELECT job FROM job_sources WHERE source = ? UNION "
                   "SELECT s.job FROM job_sources s JOIN waiting ON s.source = waiting.job) UPDATE jobs SET "
                   "status = 'failed', error = ?, finished_at = ? WHERE seq IN waiting",
                   "iji", seq, error, clock_wall_us());
}

enum status queue_end_job(struct sql *sql, int64_t seq, const char *status, const json_t *error) {
    TRY(sql_run(sql,
                "UPDATE jobs SET status = ?, error = ?, finished_at = ? WHERE seq = ? AND status = 'queued'",
                "tjii", status, error, clock_wall_us(), seq));
    if (sql_changes(sql) == 0) return OK;
    if (error) return dependents_fail(sql, seq, status);
    return sql_run(
        sql,
        "UPDATE jobs SET blockers = blockers - 1 WHERE seq IN (SELECT job FROM job_sources WHERE source = ?)",
        "i", seq);
}

struct commit {
    const struct attempt_record *attempt;
    const struct frame *frame;
    const json_t *outputs;
    struct new_file *files;
    bool *frees_others;
};

static enum status outputs_replace(struct sql *sql, const struct commit *commit, const char *owner) {
    int64_t seq = commit->attempt->seq;
    if (json_array_size(commit->outputs) > 0)
        TRY(sql_run(sql, "DELETE FROM job_outputs WHERE job = ?", "i", seq));
    for (size_t k = 0; k < json_array_size(commit->outputs); k++) {
        const json_t *output = json_array_get(commit->outputs, k);
        int64_t file;
        TRY(files_insert(sql, owner, &commit->files[k], &file));
        TRY(sql_run(sql, "INSERT INTO job_outputs VALUES (?, ?, ?, ?, ?)", "ittji", seq,
                    json_member_text(output, "name"), json_member_text(output, "dtype"),
                    json_object_get(output, "shape"), file));
    }
    return OK;
}

static enum status commit_apply(struct sql *sql, void *context) {
    const struct commit *commit = context;
    const struct attempt_record *attempt = commit->attempt;
    json_auto_t *job = NULL;
    TRY(sql_row(sql, &job,
                "SELECT owner, EXISTS (SELECT 1 FROM job_sources WHERE source = seq) AS is_awaited FROM jobs "
                "WHERE seq = ? AND status IN ('queued', 'cancelled')",
                "i", attempt->seq));
    if (!job) return OK;
    *commit->frees_others = json_member_integer(job, "is_awaited");
    TRY(outputs_replace(sql, commit, json_member_text(job, "owner")));
    enum status room = json_array_size(commit->outputs)
                           ? quotas_check(sql, attempt->quotas, json_member_text(job, "owner"), 0, 0)
                           : OK;
    if (commit->frame->type != FRAME_END || (room != OK && room != ERR_QUOTA)) return room;
    json_t *body = commit->frame->body;
    if (room != OK && !json_object_get(body, "error") &&
        json_object_set_new(body, "error", error_to_json(sql->err)))
        return fail_memory(sql->err);
    if (room != OK) TRY(sql_run(sql, "DELETE FROM job_outputs WHERE job = ?", "i", attempt->seq));
    const json_t *error = json_object_get(body, "error");
    TRY(sql_run(
        sql, "UPDATE jobs SET started_at = ?, device = ?, progress = ?, result = ?, timing = ? WHERE seq = ?",
        "itjjji", attempt->started_at, attempt->device, attempt->progress, json_object_get(body, "result"),
        json_object_get(body, "timing"), attempt->seq));
    return queue_end_job(sql, attempt->seq, error ? "failed" : "succeeded", error);
}

/* A worker may only hand over files from its attempt's own directory. */
static enum status output_locate(const struct frame *frame, const json_t *output, struct new_file *file,
                                 struct error *err) {
    *file = (struct new_file){.bytes = json_member_integer(output, "bytes"),
                              .content = frame_attachment(frame, output)};
    if (file->content) return OK;
    const char *path = json_member_text(output, "path"), *name = path ? strrchr(path, '/') : NULL;
    if (!name) return fail(err, ERR_INTERNAL, "the worker sent an output with no bytes");
    snprintf(file->path, sizeof file->path, SCRATCH_DIRECTORY "/%s%s", frame->attempt.text, name);
    return OK;
}

enum status queue_commit(struct db *db, const struct attempt_record *attempt, const struct frame *frame,
                         bool *frees_others, struct error *err) {
    const json_t *outputs = json_object_get(frame->body, "outputs");
    size_t count = json_array_size(outputs);
    SCOPED(memory_free) struct new_file *files = calloc(count + 1, sizeof *files);
    if (!files) return fail_memory(err);
    for (size_t k = 0; k < count; k++) TRY(output_locate(frame, json_array_get(outputs, k), &files[k], err));
    return files_write(db, files, (int)count, commit_apply,
                       &(struct commit){attempt, frame, outputs, files, frees_others}, err);
}

struct note {
    int64_t seq, amount;
    const json_t *error;
    bool *has_failed;
};

static enum status need_apply(struct sql *sql, void *context) {
    const struct note *note = context;
    return sql_run(sql, "UPDATE jobs SET needs_bytes = ? WHERE seq = ?", "ii", note->amount, note->seq);
}

enum status queue_note_need(struct db *db, int64_t seq, int64_t bytes, struct error *err) {
    return db_write(db, need_apply, &(struct note){seq, bytes, NULL}, err);
}

static enum status run_time_apply(struct sql *sql, void *context) {
    const struct note *note = context;
    return sql_run(sql, "UPDATE jobs SET ran_us = ran_us + ? WHERE seq = ?", "ii", note->amount, note->seq);
}

enum status queue_note_run_time(struct db *db, int64_t seq, double seconds, struct error *err) {
    return db_write(db, run_time_apply, &(struct note){seq, (int64_t)(1e6 * seconds), NULL}, err);
}

static enum status crash_apply(struct sql *sql, void *context) {
    const struct note *note = context;
    json_auto_t *job = NULL;
    TRY(sql_run(sql, "UPDATE jobs SET deaths = deaths + 1, strikes = strikes + ? WHERE seq = ?", "ii",
                note->amount, note->seq));
    TRY(sql_row(sql, &job, "SELECT strikes FROM jobs WHERE seq = ?", "i", note->seq));
    *note->has_failed = json_member_integer(job, "strikes") >= STRIKES_MAX;
    return *note->has_failed ? queue_end_job(sql, note->seq, "failed", note->error) : OK;
}

enum status queue_note_crash(struct db *db, int64_t seq, int64_t strikes, const json_t *error,
                             bool *has_failed, struct error *err) {
    return db_write(db, crash_apply, &(struct note){seq, strikes, error, has_failed}, err);
}

/* A batch's time starts when its last job ends. */
#define EXPIRED                                                                                              \
    "SELECT seq FROM jobs j WHERE (expires_at <= ?1 OR finished_at <= ?2 AND NOT EXISTS (SELECT 1 FROM "     \
    "jobs WHERE batch = j.batch AND status = 'queued') AND NOT EXISTS (SELECT 1 FROM jobs WHERE batch = "    \
    "j.batch AND finished_at > ?2)) AND NOT EXISTS (SELECT 1 FROM job_sources WHERE source = seq) LIMIT "    \
    "5000"

struct expiry {
    int64_t now, ended_by;
};

static enum status expired_find(struct db *db, const struct expiry *expiry, json_t **row, struct error *err) {
    READING(sql, db, err);
    return sql_row(sql, row, EXPIRED, "ii", expiry->now, expiry->ended_by);
}

static enum status expired_delete(struct sql *sql, void *context) {
    const struct expiry *expiry = context;
    return sql_run(sql, "DELETE FROM jobs WHERE seq IN (" EXPIRED ")", "ii", expiry->now, expiry->ended_by);
}

enum status queue_expire(struct db *db, double retention_s, struct error *err) {
    struct expiry expiry = {clock_wall_us(),
                            retention_s > 0 ? clock_wall_us() - (int64_t)(1e6 * retention_s) : 0};
    json_auto_t *row = NULL;
    TRY(expired_find(db, &expiry, &row, err));
    if (row) TRY(db_write_freeing(db, expired_delete, &expiry, err));
    files_purge(db);
    return OK;
}
