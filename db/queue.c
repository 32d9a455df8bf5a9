#include "db/queue.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "db/batches.h"
#include "db/schema.h"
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
    TRY(sql_rows(sql, &rows,
                 "SELECT owner FROM owners WHERE unfinished_jobs > 0 AND NOT " OWNER_IS_HELD("owners.owner"),
                 ""));
    size_t count = json_array_size(rows);
    SCOPED(memory_free) struct ranked *owners = calloc(count + 1, sizeof *owners);
    if (!owners) return fail_memory(err);
    for (size_t k = 0; k < count; k++) {
        owners[k].owner = json_member_text(json_array_get(rows, k), "owner");
        owners[k].rank = order->rank(order->context, owners[k].owner);
    }
    qsort(owners, count, sizeof *owners, lower_rank_first);
    struct scan scan = {visit, context, true};
    for (size_t k = 0; k < count && scan.goes_on; k++) {
        order->owner_begin(order->context);
        TRY(sql_each(
            sql, scan_visit, &scan,
            "SELECT seq, id, owner, kind, batch, priority, needs_bytes, host_needs_bytes, deaths, strikes "
            "FROM jobs INDEXED BY queue WHERE owner = ? AND status = 'queued' AND blockers = 0 "
            "AND passes(?, seq) AND passes(?, needs_bytes) AND passes(?, host_needs_bytes) "
            "ORDER BY priority DESC, seq",
            "tfff", owners[k].owner, &(struct sql_filter){order->wants_seq, order->context},
            &(struct sql_filter){order->wants_need, order->context},
            &(struct sql_filter){order->wants_host_need, order->context}));
    }
    return OK;
}

enum status queue_request(struct db *db, int64_t seq, json_t **row, struct error *err) {
    READING(sql, db, err);
    return sql_row(sql, row, "SELECT request FROM jobs WHERE seq = ?", "i", seq);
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
                "SELECT owner, " IS_AWAITED " AS is_awaited FROM jobs "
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

struct deferral {
    int64_t seq;
    struct sizes needs;
};

static enum status deferral_apply(struct sql *sql, void *context) {
    const struct deferral *deferral = context;
    return sql_run(sql, "UPDATE jobs SET needs_bytes = ?, host_needs_bytes = ? WHERE seq = ?", "iii",
                   deferral->needs.of[MEMORY_DEVICE], deferral->needs.of[MEMORY_HOST], deferral->seq);
}

enum status queue_note_needs(struct db *db, int64_t seq, struct sizes needs, struct error *err) {
    return db_write(db, deferral_apply, &(struct deferral){.seq = seq, .needs = needs}, err);
}

struct note {
    int64_t seq, amount;
    const json_t *error;
    bool *has_failed;
};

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
