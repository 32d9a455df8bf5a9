#include "api/intake.h"

#include <stdio.h>
#include <stdlib.h>

#include "src/base/json.h"
#include "src/formats/npy.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/kind.h"

void intake_open(struct exchange *x, struct intake *intake) {
    *intake = (struct intake){.x = x,
                              .pool = pool_of_host(INT64_MAX, &x->err),
                              .arena.pool = &intake->pool,
                              .stored_lists = json_object()};
}

void intake_close(struct intake *intake) {
    for (int k = 0; k < intake->file_count; k++) spool_close(&intake->spools[k]);
    free((void *)intake->spools);
    free(intake->files);
    free(intake->lists);
    json_decref(intake->stored_lists);
    arena_release(&intake->arena);
    json_turn_end(intake);
}

enum status intake_attach(struct intake *intake, struct spool **spool, const struct new_file *file,
                          json_t **reference) {
    size_t count = (size_t)intake->file_count + 1;
    struct spool **spools = reallocarray((void *)intake->spools, count, sizeof(struct spool *));
    if (spools) intake->spools = spools;
    struct new_file *files = reallocarray(intake->files, count, sizeof *files);
    if (files) intake->files = files;
    if (!spools || !files) return fail_memory(&intake->x->err);
    spools[intake->file_count] = *spool;
    files[intake->file_count++] = *file;
    *spool = NULL;
    *reference = json_pack("{ss}", "dataset", file->sha256);
    return *reference ? OK : fail_memory(&intake->x->err);
}

static enum status list_attach(struct intake *intake, json_t *list, const char *path, json_t **reference) {
    struct error *err = &intake->x->err;
    TRY(array_spec_check(list, path, err));
    SCRATCH(scratch, &intake->arena);
    struct array array;
    TRY(array_spec_inline(&scratch, list, &array));
    SCOPED(spool_close) struct spool *spool = NULL;
    struct new_file file;
    char header[NPY_HEADER_MAX];
    TRY(spool_open(&spool, err));
    TRY(spool_add(spool, header, (size_t)npy_header(&array, header), err));
    TRY(spool_add(spool, array.data, (size_t)array_bytes(&array), err));
    TRY(spool_finish(spool, true, &file, err));
    return intake_attach(intake, &spool, &file, reference);
}

struct array_walk {
    struct intake *intake;
    int64_t longest;
    json_t *inputs;
};

static enum status array_take(void *context, json_t *holder, const char *key, const char *path) {
    const struct array_walk *walk = context;
    struct error *err = &walk->intake->x->err;
    json_t *spec = json_object_get(holder, key);
    struct array stated;
    if (json_is_array(spec) && array_spec_shape(spec, &stated) && array_count(&stated) > walk->longest) {
        char address[32];
        snprintf(address, sizeof address, "%p", (void *)spec);
        json_t *reference = json_array_get(json_object_get(walk->intake->stored_lists, address), 1);
        if (!reference) {
            TRY(list_attach(walk->intake, spec, path, &reference));
            if (json_object_set_new(walk->intake->stored_lists, address, json_pack("[O o]", spec, reference)))
                return fail_memory(err);
        }
        if (json_object_set(holder, key, spec = reference)) return fail_memory(err);
    }
    if (json_object_get(walk->intake->stored_lists, json_member_text(spec, "dataset")))
        json_object_del(spec, "dtype"), json_object_del(spec, "shape");
    enum array_form form = array_spec_form(spec);
    return (form == FORM_DATASET || form == FORM_OUTPUT) && json_object_set(walk->inputs, path, spec)
               ? fail_memory(err)
               : OK;
}

static enum status arrays_walk(const struct kind *kind, json_t *request, array_visitor *visit,
                               void *context) {
    for (const struct field *field = kind->fields; field->name; field++) {
        json_t *given = json_object_get(request, field->name), *unused;
        bool is_one = field->type == FIELD_ARRAY || (field->may_be_one && named_arrays_are_one(given));
        if (is_one) TRY(array_spec_walk(request, field->name, field->name, visit, context));
        json_t *named = field->type == FIELD_NAMED_ARRAYS && !is_one ? given : NULL;
        const char *key;
        char path[PATH_TEXT_MAX];
        json_object_foreach (named, key, unused)
            TRY(array_spec_walk(named, key, path_join(field->name, key, path), visit, context));
    }
    return OK;
}

enum status intake_arrays(struct intake *intake, json_t *request, int64_t longest, json_t *inputs) {
    const struct kind *kind;
    TRY(kind_of(request, &kind, &intake->x->err));
    return arrays_walk(kind, request, array_take, &(struct array_walk){intake, longest, inputs});
}

/* Until the request has been checked, the reference states the shape, as a raw array's does. */
static enum status long_list_take(void *context, json_t *holder, const char *key, const char *path) {
    (void)path;
    struct intake *intake = context;
    struct error *err = &intake->x->err;
    const struct long_list *list = json_long_list(intake, json_object_get(holder, key));
    if (!list) return OK;
    SCOPED(spool_close) struct spool *spool = NULL;
    TRY(spool_open(&spool, err));
    char header[NPY_HEADER_MAX];
    TRY(spool_add(spool, header, (size_t)npy_header(&list->array, header), err));
    double values[4096];
    struct span rest = list->text;
    for (int64_t count; (count = long_list_read(&rest, values, COUNT_OF(values)));)
        TRY(spool_add(spool, (const char *)values, (size_t)count * sizeof *values, err));
    struct new_file file;
    json_t *reference;
    TRY(spool_finish(spool, true, &file, err));
    TRY(intake_attach(intake, &spool, &file, &reference));
    return json_object_set_new(holder, key, reference) ||
                   json_object_set_new(intake->stored_lists, file.sha256, json_true()) ||
                   json_object_update_new(reference,
                                          json_pack("{ss so}", "dtype", dtype_names[list->array.dtype],
                                                    "shape", array_shape_to_json(&list->array)))
               ? fail_memory(err)
               : OK;
}

enum status intake_long_lists(struct intake *intake, json_t *request) {
    if (intake->list_count == 0) return OK;
    const struct kind *kind;
    struct error unreported; /* a sweep may give the kind, and otherwise the check will tell */
    if (kind_of(request, &kind, &unreported) == OK) TRY(arrays_walk(kind, request, long_list_take, intake));
    return json_long_lists_restore(intake, request);
}
