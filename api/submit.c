/* From a request's body to stored jobs. */
#include "api/jobs.h"

#include <gnutls/crypto.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "api/form.h"
#include "api/staging.h"
#include "api/sweep.h"
#include "src/base/json.h"
#include "src/kinds/kind.h"

enum {
    SWEEP_BYTES_MAX = 256 << 20,
    /* Of a stored request, whose long lists are files. It is parsed whenever it is shown or run. */
    REQUEST_BYTES_MAX = 16 << 20,
    REQUEST_VALUES_MAX = 300000,
    IDEMPOTENCY_KEY_MAX = 255,
};

/* Of the processor's time. A kind's check of a large model takes a good part of a second. */
#define KIND_CHECK_SECONDS 4.0
#define SWEEP_SECONDS_MAX 60.0
#define SWEEP_SECONDS_UNJUDGED 10.0 /* before which its pace says too little */

/* Makes one job after another, and keeps only their text. */
struct making {
    struct intake *intake;
    struct submission *submission;
    struct staging *staging;
    json_t *base, *sweep;
    json_t *normalised; /* see request_normalise */
    int64_t count;
    double began, check_seconds;  /* by thread_seconds; the latter is the time in kinds' checks */
    gnutls_hash_hd_t fingerprint; /* only with an idempotency key */
};

static void making_close(struct making *making) {
    json_decref(making->base);
    json_decref(making->sweep);
    json_decref(making->normalised);
    if (making->fingerprint) gnutls_hash_deinit(making->fingerprint, NULL);
}

static double thread_seconds(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec + 1e-9 * (double)used.tv_nsec;
}

static double share_done(const struct making *making) {
    return (double)making->submission->job_count / (double)making->count;
}

static enum status pace_check(const struct making *making) {
    if (thread_seconds() - making->began <=
        MAX(SWEEP_SECONDS_UNJUDGED, SWEEP_SECONDS_MAX * share_done(making)))
        return OK;
    return fail(&making->intake->x->err, ERR_TOO_LARGE,
                "checking this sweep would take more than %.0f seconds; split it", SWEEP_SECONDS_MAX);
}

/* A costly sweep spends half of its time on its first jobs, and spreads the rest evenly. The other jobs have
 * only their fields checked here; the worker checks every job in full. A dry run has no worker. */
static enum status request_check(struct making *making, json_t *json, struct request *request) {
    struct exchange *x = making->intake->x;
    request_release(request);
    if (!making->sweep || x->query.dry_run) return request_read(json, request, &x->err);
    if (making->check_seconds > KIND_CHECK_SECONDS * (1 + share_done(making)) / 2)
        return request_read_fields(json, request, &x->err);
    double began = thread_seconds();
    TRY(request_read(json, request, &x->err));
    making->check_seconds += thread_seconds() - began;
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

static int64_t values_count(json_t *json) {
    int64_t count = 1;
    const char *key;
    json_t *member;
    json_object_foreach (json, key, member) count += values_count(member);
    for (size_t k = 0; k < json_array_size(json); k++) count += values_count(json_array_get(json, k));
    return count;
}

/* Counts a job's request, whose text has this many bytes. The first of a sweep stands for all. */
static enum status size_check(const struct making *making, json_t *request, int64_t bytes) {
    struct submission *submission = making->submission;
    struct error *err = &making->intake->x->err;
    if (bytes > REQUEST_BYTES_MAX ||
        (bytes > REQUEST_VALUES_MAX && values_count(request) > REQUEST_VALUES_MAX))
        return fail(err, ERR_TOO_LARGE,
                    "apart from its arrays, the request has more than %d values or %d bytes",
                    REQUEST_VALUES_MAX, REQUEST_BYTES_MAX);
    if (!making->sweep) return OK;
    submission->request_bytes += bytes;
    if ((submission->job_count == 0 ? bytes * making->count : submission->request_bytes) <= SWEEP_BYTES_MAX)
        return OK;
    return fail(err, ERR_TOO_LARGE, "the sweep's requests have more than %d bytes of text together; split it",
                SWEEP_BYTES_MAX);
}

static int hash_feed(const char *text, size_t size, void *hash) {
    return gnutls_hash(hash, text, size);
}

static void dry_run_write(const struct making *making, json_t *json, const struct request *request) {
    struct buffer *out = &making->intake->x->out;
    json_auto_t *view = json_pack("{sb ss so sO*}", "dry_run", true, "kind", request->kind->name, "request",
                                  request_view(json, request->defaults), "runs_as", request->translation);
    if (making->sweep)
        buffer_add_text(out, making->submission->job_count ? ", " : "{\"dry_run\": true, \"jobs\": [");
    buffer_add_json(out, view, 0);
    if (making->submission->job_count + 1 == making->count)
        buffer_add_text(out, making->sweep ? "]}\n" : "\n");
}

/* A list's shape can be checked only before it becomes a file. Later jobs of a sweep leave that to the
 * worker, so that a long shared list is walked once. */
static enum status job_make(struct making *making) {
    struct intake *intake = making->intake;
    struct exchange *x = intake->x;
    int64_t index = making->submission->job_count;
    if (index == 1) making->began = thread_seconds();
    if (index > 1) TRY(pace_check(making));
    intake->job_content_bytes = 0;
    json_auto_t *json = making->sweep ? NULL : json_incref(making->base);
    if (making->sweep) TRY(sweep_request(making->base, making->sweep, index, &json, &x->err));
    TRY(intake_long_lists(intake, json));
    TRY(request_normalise(json, making->normalised, &x->err));
    TRY(intake_reserve(intake, 0));

    SCOPED(request_release) struct request request = {0};
    json_auto_t *inputs = json_object();
    if (index == 0) TRY(request_check(making, json, &request));
    /* In a sweep, a longer list is stored once and not in every job. */
    TRY(intake_arrays(intake, json, making->sweep ? SHORT_LIST_MAX : SHOWN_VALUES_MAX, inputs));
    if (index > 0 || x->query.dry_run) TRY(request_check(making, json, &request));

    json_auto_t *swept = making->sweep ? sweep_values(making->sweep, index, json) : NULL;
    struct staged_job job = {.id = id_new(),
                             .request = &request,
                             .json = json,
                             .swept = swept,
                             .inputs = inputs,
                             .content_bytes = intake->job_content_bytes};
    if (!making->sweep) making->submission->id = job.id;
    int64_t bytes;
    TRY(staging_add(making->staging, &job, &bytes));
    TRY(size_check(making, json, bytes));
    if (making->fingerprint &&
        json_dump_callback(json, hash_feed, making->fingerprint, JSON_COMPACT | JSON_SORT_KEYS))
        return fail_memory(&x->err);
    if (x->query.dry_run) dry_run_write(making, json, &request);
    return OK;
}

static enum status body_read(struct intake *intake, json_t **json) {
    struct exchange *x = intake->x;
    if (x->form) return form_request(x->form, intake, json);
    struct new_file body;
    struct span text;
    TRY(spool_finish(x->body, false, &body, &x->err));
    TRY(json_body_text(intake, &body, &text));
    return json_body_parse(intake, text, json);
}

/* Takes the sweep out of the request, if it has one, and counts its jobs. */
static enum status sweep_take(struct making *making) {
    TRY(json_long_list_split(making->intake, making->base, "sweep"));
    json_t *sweep = json_object_get(making->base, "sweep"), *unused;
    making->sweep = json_is_null(sweep) ? NULL : json_incref(sweep);
    json_object_del(making->base, "sweep");
    if (!making->sweep) return OK;
    const char *key;
    json_object_foreach (making->sweep, key, unused)
        TRY(json_long_list_split(making->intake, making->sweep, key));
    making->submission->is_batch = true;
    making->submission->id = id_new();
    return sweep_count(making->sweep, &making->count, &making->intake->x->err);
}

/* Of what the request means, since a retried form has another boundary. */
static enum status fingerprint_begin(struct making *making, struct error *err) {
    const struct submission *submission = making->submission;
    size_t length = strlen(submission->idempotency_key);
    if (length == 0 || length > IDEMPOTENCY_KEY_MAX)
        return fail_field(err, "Idempotency-Key", "must be 1 to %d characters", IDEMPOTENCY_KEY_MAX);
    return gnutls_hash_init(&making->fingerprint, GNUTLS_DIG_SHA256) ||
                   gnutls_hash(making->fingerprint, &submission->is_batch, sizeof submission->is_batch)
               ? fail_memory(err)
               : OK;
}

/* Named arrays may be formulas. */
static bool may_check_slowly(const struct making *making) {
    const struct kind *kind;
    struct error unreported; /* the check will tell */
    if (making->sweep) return true;
    if (kind_of(making->base, &kind, &unreported) != OK) return false;
    for (const struct field *field = kind->fields; field->name; field++)
        if (field->type == FIELD_NAMED_ARRAYS) return true;
    return false;
}

static enum status jobs_make(struct intake *intake, struct staging *staging, struct submission *submission) {
    struct error *err = &intake->x->err;
    SCOPED(making_close)
    struct making making = {.intake = intake,
                            .submission = submission,
                            .staging = staging,
                            .normalised = json_object(),
                            .count = 1};
    TRY(body_read(intake, &making.base));
    TRY(sweep_take(&making));
    /* A check cannot be interrupted, and its memory is not counted, so only a few run at once. */
    if (may_check_slowly(&making)) TRY(memory_claim(intake->x, MEMORY_MEDIUM));
    if (submission->idempotency_key) TRY(fingerprint_begin(&making, err));
    for (; submission->job_count < making.count; submission->job_count++) {
        enum status status = job_make(&making);
        if (status == ERR_INVALID && making.sweep) {
            size_t used = strlen(err->detail);
            snprintf(err->detail + used, sizeof err->detail - used,
                     " (in job %lld of the sweep, counting from 0)", (long long)submission->job_count);
        }
        TRY(status);
    }
    if (!making.fingerprint) return OK;
    unsigned char digest[SHA256_LENGTH / 2];
    gnutls_hash_output(making.fingerprint, digest);
    hex_encode(digest, sizeof digest, submission->fingerprint);
    return OK;
}

static enum status submit(struct exchange *x, struct submission *submission) {
    SCOPED(intake_close) struct intake intake;
    intake_open(x, &intake);
    SCOPED(staging_close) struct staging staging = {.mappings = &intake.mappings};
    TRY(jobs_make(&intake, &staging, submission));
    TRY(intake_finish(&intake));
    TRY(staging_finish(&staging, submission));
    if (intake_bytes(&intake) <= MEMORY_SMALL) memory_release(x);
    submission->files = intake.files;
    submission->file_count = intake.file_count;
    submission->places = intake.places;
    return x->query.dry_run ? submission_check(x->server->db, submission, &x->err)
                            : submission_store(x->server->db, submission, &x->err);
}

enum status handle_submit(struct exchange *x) {
    struct submission submission = {.owner = x->owner,
                                    .quotas = &x->server->settings->quotas,
                                    .idempotency_key = exchange_header(x, "Idempotency-Key")};
    TRY(submit(x, &submission));
    exchange_drop_body(x);
    memory_release(x);
    if (x->query.dry_run) return reply_buffer(x, MHD_HTTP_OK, "application/json");
    scheduler_wake(x->server->scheduler);
    TRY(reply_selection(x, MHD_HTTP_CREATED,
                        &(struct selection){x->owner, submission.id.text, submission.is_batch}));
    reply_header(x, MHD_HTTP_HEADER_LOCATION, "/v1/%s/%s", submission.is_batch ? "batches" : "jobs",
                 submission.id.text);
    if (submission.is_replay) reply_header(x, "Idempotent-Replayed", "true");
    return OK;
}
