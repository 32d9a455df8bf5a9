#include "src/kinds/kind.h"

#include <stdlib.h>

#include "src/base/json.h"

#define KIND_DECLARATION(name) extern const struct kind name##_kind;
KINDS(KIND_DECLARATION)
#define KIND_ADDRESS(name) &name##_kind,
const struct kind *const kinds[KIND_COUNT] = {KINDS(KIND_ADDRESS)};
#define KIND_NAME(name) #name,
const char *const kind_names[KIND_COUNT + 1] = {KINDS(KIND_NAME) NULL};

const struct field common_fields[] = {
    {FIELD(common_params, kind), .required = true, .choices = kind_names,
     .doc = "What to compute, such as \"linear\"."},
    {FIELD(common_params, name), .max = 1000, .doc = "A label of your own."},
    {FIELD(common_params, priority), .min = -10, .max = 10, .preset = "0",
     .doc = "Queued jobs with a higher priority start first."},
    {FIELD(common_params, timeout_s), .min = 1e-6, .max = 1e9,
     .doc = "The job fails once it has run for this many seconds."},
    {FIELD(common_params, keep_s), .min = 0, .max = 1e9,
     .doc = "The job is deleted this many seconds after it ends. Without it, the job stays until you delete "
            "it."},
    {0}};

enum status kind_of(const json_t *json, const struct kind **kind, struct error *err) {
    struct common_params common;
    TRY(fields_read((const struct field[]){common_fields[0], {0}}, json, &common, NULL, err));
    *kind = kinds[common.kind];
    return OK;
}

enum status request_read_fields(json_t *json, struct request *request, struct error *err) {
    *request = (struct request){.common.keep_s = -1, .defaults = json_object()};
    if (!json_is_object(json))
        return fail(err, ERR_INVALID, "a request must be a JSON object, not %s", json_type_name(json));
    TRY(fields_read(common_fields, json, &request->common, request->defaults, err));
    const struct kind *kind = request->kind = kinds[request->common.kind];
    const struct field *tables[] = {kind->fields, common_fields, NULL}, *field;
    const char *key;
    json_t *value;
    json_object_foreach (json, key, value) TRY(fields_find(tables, "field", key, &field, err));
    request->params = calloc(1, kind->params_size);
    if (!request->params) return fail_memory(err);
    return fields_read(kind->fields, json, request->params, request->defaults, err);
}

enum status request_read(json_t *json, struct request *request, struct error *err) {
    TRY(request_read_fields(json, request, err));
    const struct kind *kind = request->kind;
    if (!kind->translate) return kind->check(request->params, err);
    TRY(kind->translate(request->params, json, &request->translation, err));
    struct request translated;
    enum status status = request_read(request->translation, &translated, err);
    free(request->params);
    request->params = translated.params;
    request->translation_defaults = translated.defaults;
    return status;
}

void request_release(struct request *request) {
    free(request->params);
    json_decref(request->defaults);
    json_decref(request->translation);
    json_decref(request->translation_defaults);
    *request = (struct request){0};
}
