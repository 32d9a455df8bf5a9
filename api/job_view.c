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

json_t *job_view(const json_t *row, const void *running) {
    const char *id = json_member_text(row, "id"), *status = json_member_text(row, "status");
    const json_t *attempt = strcmp(status, "queued") == 0 ? json_object_get(running, id) : NULL,
                 *run = attempt ? attempt : row;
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

enum status job_view_read(struct server *server, const char *owner, const char *id, json_t **view,
                          struct error *err) {
    json_auto_t *running = scheduler_running(server->scheduler, id);
    json_auto_t *row = NULL;
    TRY(jobs_get(server->db, owner, id, &row, err));
    *view = job_view(row, running);
    return *view ? OK : fail_memory(err);
}

/* It has succeeded only if all its jobs have. */
static int batch_status(const int64_t counts[JOB_STATUS_COUNT]) {
    int64_t begun = counts[JOB_RUNNING] + counts[JOB_SUCCEEDED] + counts[JOB_FAILED] + counts[JOB_CANCELLED];
    if (begun == 0) return JOB_QUEUED;
    if (counts[JOB_QUEUED] + counts[JOB_RUNNING] > 0) return JOB_RUNNING;
    if (counts[JOB_FAILED] > 0) return JOB_FAILED;
    return counts[JOB_CANCELLED] > 0 ? JOB_CANCELLED : JOB_SUCCEEDED;
}

static json_t *batch_view(const struct batch_page *page, const json_t *tallies, const json_t *rows) {
    int64_t counts[JOB_STATUS_COUNT] = {0}, first = INT64_MAX;
    for (size_t k = 0; k < json_array_size(tallies); k++) {
        const json_t *tally = json_array_get(tallies, k);
        int status = names_find(job_statuses, json_member_text(tally, "status"));
        int64_t running = json_member_integer(tally, "running");
        if (status >= 0) counts[status] += json_member_integer(tally, "jobs") - running;
        counts[JOB_RUNNING] += running;
        first = MIN(first, json_member_integer(tally, "first"));
    }
    json_t *jobs = json_array(), *named_counts = json_object();
    for (int status = 0; status < JOB_STATUS_COUNT; status++)
        json_object_set_new(named_counts, job_statuses[status], json_integer(counts[status]));
    for (size_t k = 0; k < json_array_size(rows); k++)
        json_array_append_new(jobs, job_view(json_array_get(rows, k), page->running));
    /* A cursor, with which a reader of the list of jobs steps over the batch. */
    json_t *older = page->limit < 0 ? NULL : json_sprintf("%lld", (long long)first);
    return json_pack("{ss ss so so so*}", "id", page->id, "status", job_statuses[batch_status(counts)],
                     "counts", named_counts, "jobs", jobs, "older", older);
}

enum status batch_view_read(struct exchange *x, const struct selection *batch, json_t **view) {
    json_auto_t *running = scheduler_running(x->server->scheduler, batch->id);
    struct batch_page page = {batch->owner, batch->id, running, x->query.offset, x->query.limit};
    json_auto_t *tallies = NULL;
    json_auto_t *rows = NULL;
    TRY(jobs_get_batch(x->server->db, &page, &tallies, &rows, &x->err));
    *view = batch_view(&page, tallies, rows);
    return *view ? OK : fail_memory(&x->err);
}
