#include "api/jobs.h"

#include <string.h>

#include "db/jobs.h"
#include "src/base/json.h"
#include "src/formats/npy.h"

const char *const job_statuses[] = {"queued", "running", "succeeded", "failed", "cancelled", NULL};

static json_t *values_view(const struct array *array, int axis, int64_t *position) {
    if (axis == array->rank) return json_from_double(array_get(array, (*position)++));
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

static json_t *request_view(const json_t *row) {
    json_t *request = json_copy(json_object_get(row, "request"));
    json_object_update(request, json_object_get(row, "defaults"));
    return request;
}

static json_t *timing_view(const json_t *row, const json_t *run) {
    json_t *timing = json_pack("{sf sf sf sf sf}", "queued_s", 0.0, "load_s", 0.0, "setup_s", 0.0, "solve_s",
                               0.0, "store_s", 0.0);
    int64_t queued_us = json_member_integer(run, "started_at") - json_member_integer(row, "created_at");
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
    return json_pack(
        "{ss sO ss sO? sO so so sO? so so sO? so so so}", "id", id, "kind", json_object_get(row, "kind"),
        "status", attempt ? "running" : status, "device", json_object_get(run, "device"), "owner",
        json_object_get(row, "owner"), "request", request_view(row), "progress",
        progress ? json_incref(progress) : json_pack("{sf}", "fraction", 0.0), "result",
        json_object_get(row, "result"), "outputs", outputs, "timing", timing_view(row, run), "error",
        json_object_get(row, "error"), "created_at", time_view(row, "created_at"), "started_at",
        time_view(run, "started_at"), "finished_at", time_view(row, "finished_at"));
}
