/* From a request's body to stored jobs. */
#include "api/jobs.h"

#include <gnutls/crypto.h>
#include <string.h>

#include "api/form.h"
#include "api/sweep.h"
#include "db/submit.h"
#include "src/base/json.h"
#include "src/kinds/kind.h"

enum {
    SWEPT_LIST_MAX = 16, /* in a sweep, a longer list is stored once and not in every job */
    SWEEP_BYTES_MAX = 256 << 20,
    IDEMPOTENCY_KEY_MAX = 255,
};

static void submission_release(struct submission *submission) {
    for (struct new_job *job = submission->jobs; submission->job_count > 0; job++, submission->job_count--) {
        json_decref(job->request);
        json_decref(job->defaults);
        json_decref(job->swept);
        json_decref(job->inputs);
    }
}

static enum status request_check(json_t *json, struct new_job *job, struct error *err) {
    SCOPED(request_release) struct request request;
    TRY(request_read(json, &request, err));
    job->kind = request.kind->name;
    job->priority = request.common.priority;
    job->keep_s = request.common.keep_s;
    json_decref(job->defaults);
    job->defaults = json_incref(request.defaults);
    return OK;
}

/* What normalising did to the first job, so that a sweep's later jobs can share it: each field → its value
 * before and after. */
static enum status request_normalise(json_t *request, json_t *first, struct error *err) {
    const struct kind *kind;
    const char *key;
    json_t *value;
    /* A request with no usable kind is refused when it is checked. */
    if (kind_of(request, &kind, err) != OK || !kind->normalise) return OK;
    bool is_alike = json_object_size(first) > 0;
    json_object_foreach (first, key, value)
        is_alike &= json_object_get(request, key) == json_object_get(value, "before");
    json_object_foreach (is_alike ? first : NULL, key, value)
        if (json_object_set(request, key, json_object_get(value, "after"))) return fail_memory(err);
    json_auto_t *before = json_copy(request);
    TRY(kind->normalise(request, err));
    if (json_object_size(first) > 0) return OK;
    json_object_foreach (request, key, value)
        if (value != json_object_get(before, key))
            json_object_set_new(
                first, key, json_pack("{sO* sO}", "before", json_object_get(before, key), "after", value));
    return OK;
}

/* A list's shape can be checked only before it becomes a file. Later jobs of a sweep leave that to the
 * worker, so that a long shared list is walked once. */
static enum status job_make(struct intake *intake, json_t *base, json_t *sweep, json_t *first, int64_t index,
                            struct new_job *job) {
    struct error *err = &intake->x->err;
    *job = (struct new_job){
        .id = id_new(), .inputs = json_object(), .request = sweep ? NULL : json_incref(base)};
    if (sweep) TRY(sweep_request(base, sweep, index, &job->request, err));
    TRY(request_normalise(job->request, first, err));
    if (index == 0) TRY(request_check(job->request, job, err));
    TRY(intake_arrays(intake, job->request, sweep ? SWEPT_LIST_MAX : SHOWN_VALUES_MAX, job->inputs));
    if (index > 0) TRY(request_check(job->request, job, err));
    if (sweep) job->swept = sweep_values(sweep, index, job->request);
    return OK;
}

/* Adds the newest job, which stands for `alike` of them. */
static enum status sweep_size_check(struct submission *submission, int64_t alike, struct error *err) {
    int64_t bytes =
        (int64_t)json_dumpb(submission->jobs[submission->job_count - 1].request, NULL, 0, JSON_COMPACT);
    if ((submission->request_bytes += bytes) + (alike - 1) * bytes <= SWEEP_BYTES_MAX) return OK;
    return fail(err, ERR_TOO_LARGE, "the sweep's requests have more than %d bytes of text together; split it",
                SWEEP_BYTES_MAX);
}

static enum status jobs_make(struct intake *intake, struct submission *submission) {
    struct exchange *x = intake->x;
    json_auto_t *base = NULL;
    struct new_file body;
    if (!x->form) TRY(spool_finish(x->body, false, &body, &x->err));
    TRY(x->form ? form_request(x->form, intake, &base) : json_body_parse(intake, &body, &base));
    TRY(intake_long_lists(intake, base));
    json_auto_t *given = json_incref(json_object_get(base, "sweep"));
    json_t *sweep = json_is_null(given) ? NULL : given;
    json_object_del(base, "sweep");

    json_auto_t *first = json_object();
    int64_t count = 1;
    if (sweep) TRY(sweep_count(sweep, &count, &x->err));
    TRY(ALLOC(&intake->arena, submission->jobs, count));
    for (int64_t k = 0; k < count; k++) {
        enum status status =
            job_make(intake, base, sweep, first, k, &submission->jobs[submission->job_count++]);
        if (status != OK && sweep) {
            size_t used = strlen(x->err.detail);
            snprintf(x->err.detail + used, sizeof x->err.detail - used,
                     " (in job %lld of the sweep, counting from 0)", (long long)k);
        }
        TRY(status);
        if (sweep) TRY(sweep_size_check(submission, k == 0 ? count : 1, &x->err));
    }
    submission->is_batch = sweep;
    submission->id = sweep ? id_new() : submission->jobs[0].id;
    return OK;
}

static int hash_feed(const char *text, size_t size, void *hash) {
    return gnutls_hash(hash, text, size);
}

/* Of what the request means, since a retried form has another boundary. */
static enum status fingerprint_take(struct submission *submission, struct error *err) {
    size_t length = strlen(submission->idempotency_key);
    if (length == 0 || length > IDEMPOTENCY_KEY_MAX)
        return fail_field(err, "Idempotency-Key", "must be 1 to %d characters", IDEMPOTENCY_KEY_MAX);
    gnutls_hash_hd_t hash;
    if (gnutls_hash_init(&hash, GNUTLS_DIG_SHA256)) return fail_memory(err);
    int failed = gnutls_hash(hash, &submission->is_batch, sizeof submission->is_batch);
    for (int64_t k = 0; k < submission->job_count; k++)
        failed |=
            json_dump_callback(submission->jobs[k].request, hash_feed, hash, JSON_COMPACT | JSON_SORT_KEYS);
    unsigned char digest[SHA256_LENGTH / 2];
    gnutls_hash_deinit(hash, digest);
    hex_encode(digest, sizeof digest, submission->fingerprint);
    return failed ? fail_memory(err) : OK;
}

static enum status reply_dry_run(struct exchange *x, const struct submission *submission) {
    json_auto_t *jobs = json_array();
    for (const struct new_job *job = submission->jobs; job < submission->jobs + submission->job_count;
         job++) {
        SCOPED(request_release) struct request request;
        TRY(request_read(job->request, &request, &x->err));
        json_array_append_new(jobs, json_pack("{sb ss so sO*}", "dry_run", true, "kind", job->kind, "request",
                                              request_view(job->request, job->defaults), "runs_as",
                                              request.translation));
    }
    return reply_json(x, MHD_HTTP_OK,
                      submission->is_batch ? json_pack("{sb sO}", "dry_run", true, "jobs", jobs)
                                           : json_incref(json_array_get(jobs, 0)));
}

static enum status submit(struct exchange *x, struct submission *submission) {
    SCOPED(intake_close) struct intake intake;
    intake_open(x, &intake);
    enum status status = jobs_make(&intake, submission);
    json_object_clear(intake.stored_lists);
    json_turn_end(&intake);
    submission->files = intake.files;
    submission->file_count = intake.file_count;
    if (status == OK && submission->idempotency_key) status = fingerprint_take(submission, &x->err);
    if (status == OK) status = submission_store(x->server->db, submission, &x->err);
    if (status == OK && !submission->is_dry_run) scheduler_wake(x->server->scheduler);
    if (status == OK && submission->is_dry_run) status = reply_dry_run(x, submission);
    submission_release(submission);
    submission->jobs = NULL;
    return status;
}

enum status handle_submit(struct exchange *x) {
    struct submission submission = {.owner = x->owner,
                                    .quotas = &x->server->settings->quotas,
                                    .is_dry_run = x->query.dry_run,
                                    .idempotency_key = exchange_header(x, "Idempotency-Key")};
    TRY(submit(x, &submission));
    exchange_drop_body(x);
    if (submission.is_dry_run) return OK;
    TRY(reply_selection(x, MHD_HTTP_CREATED,
                        &(struct selection){x->owner, submission.id.text, submission.is_batch}));
    reply_header(x, MHD_HTTP_HEADER_LOCATION, "/v1/%s/%s", submission.is_batch ? "batches" : "jobs",
                 submission.id.text);
    if (submission.is_replay) reply_header(x, "Idempotent-Replayed", "true");
    return OK;
}
