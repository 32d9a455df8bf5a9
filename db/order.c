/* Makes the order that sends a job to a worker. */
#include "db/queue.h"

#include <string.h>

#include "src/base/json.h"
#include "src/base/log.h"

/* Adds rows of "key" and FILE_COLUMNS to the order, under `member`. */
static enum status files_attach(const json_t *rows, struct frame *order, const char *member,
                                struct error *err) {
    json_t *files = json_object();
    if (json_object_set_new(order->body, member, files)) return fail_memory(err);
    for (size_t k = 0; k < json_array_size(rows); k++) {
        const json_t *row = json_array_get(rows, k), *content = json_object_get(row, "content");
        json_t *file = json_pack("{ss* sO}", "path", json_member_text(row, "path"), "bytes",
                                 json_object_get(row, "bytes"));
        if (json_object_set_new(files, json_member_text(row, "key"), file)) return fail_memory(err);
        if (!content) continue;
        char *room = frame_attach(order, file, (int64_t)json_string_length(content));
        if (!room) return fail_memory(err);
        memcpy(room, json_string_value(content), json_string_length(content));
    }
    return OK;
}

static enum status job_read(struct db *db, int64_t seq, json_t **job, json_t **inputs, json_t **checkpoint,
                            struct error *err) {
    READING(sql, db, err);
    TRY(sql_row(sql, job,
                "SELECT owner, " JOB_RAN_US " AS ran_us, request FROM jobs"
                " WHERE seq = ? AND status = 'queued'",
                "i", seq));
    if (!*job) return fail(err, ERR_NOT_FOUND, "the job has left the queue");
    TRY(sql_rows(sql, inputs,
                 "SELECT sha256 AS key, sha256, " FILE_COLUMNS
                 " FROM job_inputs JOIN files f ON id = file WHERE job = ?1"
                 " UNION ALL SELECT j.id || '/' || o.name, NULL, " FILE_COLUMNS
                 " FROM job_sources s JOIN jobs j ON j.seq = s.source"
                 " JOIN job_outputs o ON o.job = s.source AND o.name = s.output"
                 " JOIN files f ON f.id = o.file WHERE s.job = ?1",
                 "i", seq));
    return sql_rows(sql, checkpoint,
                    "SELECT o.name AS key, " FILE_COLUMNS
                    " FROM job_outputs o JOIN files f ON id = file WHERE job = ?",
                    "i", seq);
}

/* The first row whose file is damaged, or NULL. */
static const json_t *damaged_find(const json_t *rows, char damage[DAMAGE_TEXT_MAX]) {
    for (size_t k = 0; k < json_array_size(rows); k++)
        if (file_is_damaged(json_array_get(rows, k), damage)) return json_array_get(rows, k);
    return NULL;
}

struct refusal {
    int64_t seq;
    const json_t *error;
};

static enum status refusal_apply(struct sql *sql, void *context) {
    const struct refusal *refusal = context;
    return queue_end_job(sql, refusal->seq, "failed", refusal->error);
}

static enum status inputs_verify(struct db *db, const struct frame *order, int64_t seq, const json_t *inputs,
                                 struct error *err) {
    char damage[DAMAGE_TEXT_MAX];
    const json_t *input = damaged_find(inputs, damage);
    if (!input) return OK;
    bool is_upload = json_object_get(input, "sha256");
    error_set(err, ERR_INTERNAL, "", "the server's copy of the %s %s %s; %s",
              is_upload ? "dataset" : "output", json_member_text(input, "key"), damage,
              is_upload ? "upload the file again, and then submit the job again" : "run that job again");
    log_problem("job %s: %s", order->job.text, err->detail);
    json_auto_t *error = error_to_json(err);
    TRY(db_write(db, refusal_apply, &(struct refusal){.seq = seq, .error = error}, err));
    return fail(err, ERR_NOT_FOUND, "the job has failed");
}

static enum status checkpoint_drop(struct sql *sql, void *seq) {
    return sql_run(
        sql, "DELETE FROM job_outputs WHERE job = (SELECT seq FROM jobs WHERE seq = ? AND status = 'queued')",
        "i", *(const int64_t *)seq);
}

/* Its files make sense only together, so all go if one is damaged. */
static enum status checkpoint_verify(struct db *db, const struct frame *order, int64_t seq,
                                     json_t *checkpoint, struct error *err) {
    char damage[DAMAGE_TEXT_MAX];
    const json_t *saved = damaged_find(checkpoint, damage);
    if (!saved) return OK;
    log_problem("job %s starts over: its checkpoint of %s %s", order->job.text,
                json_member_text(saved, "key"), damage);
    json_array_clear(checkpoint);
    return db_write_drawing(db, DRAW_ALL, checkpoint_drop, &seq, err);
}

enum status queue_load(struct db *db, int64_t seq, struct frame *order, struct error *err) {
    json_auto_t *inputs = NULL;
    json_auto_t *checkpoint = NULL;
    TRY(job_read(db, seq, &order->body, &inputs, &checkpoint, err));
    TRY(inputs_verify(db, order, seq, inputs, err));
    TRY(checkpoint_verify(db, order, seq, checkpoint, err));
    TRY(files_attach(inputs, order, "files", err));
    return files_attach(checkpoint, order, "checkpoint", err);
}
