#include "api/jobs.h"

#include <string.h>
#include <sys/param.h>

#include "src/base/json.h"
#include "src/formats/npy.h"

const char *const job_statuses[JOB_STATUS_COUNT + 1] = {"queued", "running",   "succeeded",
                                                        "failed", "cancelled", NULL};

static json_t *values_view(const struct array *array, int axis, int64_t *position) {
    if (axis == array->rank) return array_element_to_json(array, (*position)++);
    json_t *list = json_array();
    for (int64_t k = 0; k < array->shape[axis]; k++)
        json_array_append_new(list, values_view(array, axis + 1, position));
    return list;
}

static json_t *output_view(const char *job, const json_t *row) {
    json_t *view = json_pack("{sO sO so}", "shape", json_object_get(row, "shape"), "dtype",
                             json_object_get(row, "dtype"), "href",
                             json_sprintf("/v1/jobs/%s/outputs/%s.npy", job, json_member_text(row, "name")));
    const json_t *content = json_object_get(row, "content");
    if (!content) return view;
    struct span file = {json_string_value(content), json_string_value(content) + json_string_length(content)};
    struct array array;
    struct error unreported;
    if (npy_read(file, &array, &unreported) == OK && array_count(&array) <= SHOWN_VALUES_MAX)
        json_object_set_new(view, "values", values_view(&array, 0, &(int64_t){0}));
    return view;
}

json_t *request_view(json_t *request, json_t *defaults) {
    json_t *view = json_copy(request);
    json_object_update(view, defaults);
    return view;
}

static json_t *timing_view(const json_t *row, const json_t *run) {
    json_t *timing = json_pack("{sf sf sf sf sf}", "queued_s", 0.0, "load_s", 0.0, "setup_s", 0.0, "solve_s",
                               0.0, "store_s", 0.0);
    int64_t queued_us = json_member_integer(run, "started_at") - json_member_integer(row, "created_at") -
                        json_member_integer(row, "ran_us");
    if (queued_us > 0) json_object_set_new(timing, "queued_s", json_real((double)queued_us / 1e6));
    json_object_update(timing, json_object_get(row, "timing"));
    return timing;
}

/* A job that runs is stored as queued. NULL if it does not run. */
static const json_t *attempt_of(const json_t *row, const json_t *running) {
    bool is_unfinished = strcmp(json_member_text(row, "status"), "queued") == 0;
    return is_unfinished ? json_object_get(running, json_member_text(row, "id")) : NULL;
}

json_t *job_summary(const json_t *row, const json_t *running) {
    const json_t *attempt = attempt_of(row, running);
    return json_pack("{sO ss sO* sO* so sO*}", "id", json_object_get(row, "id"), "status",
                     attempt ? "running" : json_member_text(row, "status"), "swept",
                     json_object_get(row, "swept"), "result", json_object_get(row, "result"), "timing",
                     timing_view(row, attempt ? attempt : row), "error", json_object_get(row, "error"));
}

json_t *job_view(const json_t *row, const json_t *running) {
    const char *id = json_member_text(row, "id"), *status = json_member_text(row, "status");
    const json_t *attempt = attempt_of(row, running), *run = attempt ? attempt : row;
    json_t *progress = json_object_get(run, "progress"), *outputs = json_object();
    const json_t *stored = json_object_get(row, "outputs");
    for (size_t k = 0; k < json_array_size(stored); k++)
        json_object_set_new(outputs, json_member_text(json_array_get(stored, k), "name"),
                            output_view(id, json_array_get(stored, k)));
    return json_pack("{ss sO ss sO? sO sO* sO* sO* so so sO? so so sO? so so so}", "id", id, "kind",
                     json_object_get(row, "kind"), "status", attempt ? "running" : status, "device",
                     json_object_get(run, "device"), "owner", json_object_get(row, "owner"), "batch",
                     json_object_get(row, "batch"), "position", json_object_get(row, "position"), "swept",
                     json_object_get(row, "swept"), "request",
                     request_view(json_object_get(row, "request"), json_object_get(row, "defaults")),
                     "progress", progress ? json_incref(progress) : json_pack("{sf}", "fraction", 0.0),
                     "result", json_object_get(row, "result"), "outputs", outputs, "timing",
                     timing_view(row, run), "error", json_object_get(row, "error"), "created_at",
                     time_view(row, "created_at"), "started_at", time_view(run, "started_at"), "finished_at",
                     time_view(row, "finished_at"));
}

static bool row_keep(void *kept, json_t *row) {
    *(json_t **)kept = json_incref(row);
    return true;
}

enum status job_view_read(struct exchange *x, const char *owner, const char *id, json_t **view) {
    json_auto_t *row = NULL;
    struct job_reader reader = {.visit = row_keep, .context = (void *)&row};
    while (!row) {
        TRY(memory_claim(x, reader.wanted));
        reader.allowance = memory_allowance(x);
        json_auto_t *running = scheduler_running(x->server->scheduler, id);
        TRY(jobs_get(x->server->db, owner, id, &reader, &x->err));
        if (row) *view = job_view(row, running);
    }
    return *view ? OK : fail_memory(&x->err);
}

/* It has succeeded only if all its jobs have. */
static int batch_status(const int64_t counts[JOB_STATUS_COUNT]) {
    int64_t begun = counts[JOB_RUNNING] + counts[JOB_SUCCEEDED] + counts[JOB_FAILED] + counts[JOB_CANCELLED];
    if (begun == 0) return JOB_QUEUED;
    if (counts[JOB_QUEUED] + counts[JOB_RUNNING] > 0) return JOB_RUNNING;
    if (counts[JOB_FAILED] > 0) return JOB_FAILED;
    return counts[JOB_CANCELLED] > 0 ? JOB_CANCELLED : JOB_SUCCEEDED;
}

static json_t *batch_summary(const char *id, const json_t *tallies, bool is_paged) {
    int64_t counts[JOB_STATUS_COUNT] = {0}, first = INT64_MAX;
    for (size_t k = 0; k < json_array_size(tallies); k++) {
        const json_t *tally = json_array_get(tallies, k);
        int status = names_find(job_statuses, json_member_text(tally, "status"));
        int64_t running = json_member_integer(tally, "running");
        if (status >= 0) counts[status] += json_member_integer(tally, "jobs") - running;
        counts[JOB_RUNNING] += running;
        first = MIN(first, json_member_integer(tally, "first"));
    }
    json_t *named_counts = json_object();
    for (int status = 0; status < JOB_STATUS_COUNT; status++)
        json_object_set_new(named_counts, job_statuses[status], json_integer(counts[status]));
    /* A cursor, with which a reader of the list of jobs steps over the batch. */
    json_t *older = is_paged ? json_sprintf("%lld", (long long)first) : NULL;
    return json_pack("{ss ss so so*}", "id", id, "status", job_statuses[batch_status(counts)], "counts",
                     named_counts, "older", older);
}

enum status batch_summary_read(struct exchange *x, const struct selection *batch, json_t **summary) {
    json_auto_t *running = scheduler_running(x->server->scheduler, batch->id);
    json_auto_t *tallies = NULL;
    TRY(jobs_tally(x->server->db, batch, running, &tallies, &x->err));
    *summary = batch_summary(batch->id, tallies, x->query.limit >= 0);
    return *summary ? OK : fail_memory(&x->err);
}
