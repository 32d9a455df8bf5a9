/* From a request's body to a stored job. */
#include "api/jobs.h"

#include "api/json_body.h"
#include "db/jobs.h"
#include "src/base/json.h"
#include "src/formats/npy.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/kind.h"

enum { ATTACHMENTS_MAX = 64 };

struct intake {
    struct exchange *x;
    struct arena *arena;
    json_t *datasets;
    int file_count;
    struct spool *spools[ATTACHMENTS_MAX];
    struct new_file files[ATTACHMENTS_MAX];
};

static void intake_close(struct intake *intake) {
    for (int k = 0; k < intake->file_count; k++) spool_close(&intake->spools[k]);
    json_decref(intake->datasets);
}

/* A long list becomes a .npy file that lives as long as the job, so that showing the job stays cheap. */
static enum status list_store(struct intake *intake, json_t *holder, const char *key, const char *path) {
    struct error *err = &intake->x->err;
    if (intake->file_count == ATTACHMENTS_MAX)
        return fail_field(err, path, "is one of more than %d long lists", ATTACHMENTS_MAX);
    SCRATCH(scratch, intake->arena);
    struct array array;
    TRY(array_spec_inline(&scratch, json_object_get(holder, key), &array));
    struct spool **spool = &intake->spools[intake->file_count];
    struct new_file *file = &intake->files[intake->file_count++];
    char header[NPY_HEADER_MAX];
    TRY(spool_open(spool, err));
    TRY(spool_add(*spool, header, (size_t)npy_header(&array, header), err));
    TRY(spool_add(*spool, array.data, (size_t)array_bytes(&array), err));
    TRY(spool_finish(*spool, true, file, err));
    return json_object_set_new(holder, key, json_pack("{ss}", "dataset", file->sha256)) ? fail_memory(err)
                                                                                        : OK;
}

static enum status array_take(void *context, json_t *holder, const char *key, const char *path) {
    struct intake *intake = context;
    const json_t *spec = json_object_get(holder, key);
    struct array stated;
    if (json_is_array(spec) && array_spec_shape(spec, &stated) && array_count(&stated) > SHOWN_VALUES_MAX)
        TRY(list_store(intake, holder, key, path));
    const char *dataset = json_member_text(json_object_get(holder, key), "dataset");
    return dataset && json_object_set_new(intake->datasets, dataset, json_string(path))
               ? fail_memory(&intake->x->err)
               : OK;
}

static enum status submit(struct exchange *x, struct id id) {
    struct pool pool = pool_of_host(host_memory_bytes(), &x->err);
    SCOPED(arena_release) struct arena arena = {.pool = &pool};
    SCOPED(json_turn_end) struct json_turn turn = {0};
    json_auto_t *json = NULL;
    struct new_file body;
    TRY(spool_finish(x->body, false, &body, &x->err));
    TRY(json_body_parse(&arena, &body, &turn, &json));

    SCOPED(request_release) struct request request;
    TRY(request_read(json, &request, &x->err));
    SCOPED(intake_close) struct intake intake = {.x = x, .arena = &arena, .datasets = json_object()};
    for (const struct field *field = request.kind->fields; field->name; field++)
        if (field->type == FIELD_ARRAY)
            TRY(array_spec_walk(json, field->name, field->name, array_take, &intake));
    json_turn_end(&turn);
    struct new_job job = {id,   request.kind->name, request.common.priority,
                          json, request.defaults,   intake.datasets};
    return jobs_submit(x->server->db,
                       &(struct submission){x->owner, &job, 1, intake.files, intake.file_count}, &x->err);
}

enum status handle_submit(struct exchange *x) {
    struct id id = id_new();
    TRY(submit(x, id));
    spool_close(&x->body);
    scheduler_wake(x->server->scheduler);
    TRY(reply_job(x, MHD_HTTP_CREATED, id.text));
    reply_header(x, MHD_HTTP_HEADER_LOCATION, "/v1/jobs/%s", id.text);
    return OK;
}
