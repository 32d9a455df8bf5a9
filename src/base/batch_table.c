#include "src/base/batch_table.h"

/* Adds an object's plain values as cells, and those of objects within it under dotted names. */
static void results_add(json_t *cells, const json_t *swept, const char *prefix, json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        json_auto_t *name =
            json_sprintf("%s%s%s", !*prefix && json_object_get(swept, key) ? "result." : prefix, key,
                         json_is_object(value) ? "." : "");
        if (name && json_is_object(value))
            results_add(cells, swept, json_string_value(name), value);
        else if (name && !json_is_array(value))
            json_object_set(cells, json_string_value(name), value);
    }
}

json_t *batch_columns(json_t *swept) {
    json_t *columns = json_pack("{sn sn}", "id", "status");
    json_object_update(columns, swept);
    return columns;
}

json_t *batch_row(const json_t *job, const json_t *swept) {
    json_t *cells =
        json_pack("{sO sO}", "id", json_object_get(job, "id"), "status", json_object_get(job, "status"));
    json_object_update(cells, json_object_get(job, "swept"));
    results_add(cells, swept, "", json_object_get(job, "result"));
    results_add(cells, swept, "", json_object_get(job, "timing"));
    json_t *code = json_object_get(json_object_get(job, "error"), "code");
    json_object_set(cells, "error", code ? code : json_null());
    return cells;
}

json_t *batch_table(const json_t *batch) {
    const json_t *jobs = json_object_get(batch, "jobs");
    json_auto_t *swept = json_object();
    for (size_t k = 0; k < json_array_size(jobs); k++)
        json_object_update(swept, json_object_get(json_array_get(jobs, k), "swept"));
    json_auto_t *columns = batch_columns(swept);
    json_auto_t *rows = json_array();
    for (size_t k = 0; k < json_array_size(jobs); k++) {
        json_t *cells = batch_row(json_array_get(jobs, k), swept);
        json_object_update(columns, cells);
        if (json_array_append_new(rows, cells)) return NULL;
    }
    return json_pack("{sO sO sO}", "columns", columns, "swept", swept, "rows", rows);
}
