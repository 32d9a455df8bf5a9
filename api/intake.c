#include "api/intake.h"

#include <gnutls/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/json.h"
#include "src/base/protocol.h"
#include "src/formats/npy.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/kind.h"

/* A job's small files go into the database in one transaction, for which all users wait. */
enum { JOB_CONTENT_BYTES_MAX = 16 << 20 };

int64_t intake_bytes(const struct intake *intake) {
    return memory_of_json() + intake->pool.used + intake->list_room * (int64_t)sizeof *intake->lists +
           intake->file_room * (int64_t)(sizeof *intake->files + sizeof *intake->sources);
}

enum status intake_reserve(struct intake *intake, int64_t more) {
    TRY(exchange_check(intake->x));
    int64_t bytes = intake_bytes(intake) + more;
    if (bytes <= MEMORY_LARGE) return memory_claim(intake->x, bytes);
    return fail(&intake->x->err, ERR_TOO_LARGE,
                "the request takes more than %d MiB to read, as 3 million values do outside the rectangular "
                "lists of array fields; send large arrays as files, or split the sweep",
                MEMORY_LARGE >> 20);
}

static enum status pool_grow(struct pool *pool, double bytes) {
    TRY(intake_reserve(pool->owner, pool->reserved + (int64_t)bytes - pool->used));
    pool->reserved += (int64_t)bytes;
    return OK;
}

void intake_open(struct exchange *x, struct intake *intake) {
    *intake = (struct intake){.x = x,
                              .pool = pool_of_host(INT64_MAX, &x->err),
                              .arena.pool = &intake->pool,
                              .mappings.arena = &intake->arena};
    memory_count_json();
    intake->pool.grow = pool_grow;
    intake->pool.owner = intake;
    intake->places = json_object();
    intake->stored_lists = json_object();
}

void intake_close(struct intake *intake) {
    for (int k = 0; k < intake->file_count; k++) spool_close(&intake->sources[k].spool);
    free(intake->sources);
    free(intake->files);
    free(intake->lists);
    json_decref(intake->places);
    json_decref(intake->stored_lists);
    buffer_close(&intake->contents);
    arena_release(&intake->arena);
}

/* ---- Files. */

static enum status files_grow(struct intake *intake) {
    int room = intake->file_room + intake->file_room / 2 + 1;
    struct new_file *files = reallocarray(intake->files, (size_t)room, sizeof *files);
    if (files) intake->files = files;
    struct file_source *sources = reallocarray(intake->sources, (size_t)room, sizeof *sources);
    if (sources) intake->sources = sources;
    if (!files || !sources) return fail_memory(&intake->x->err);
    intake->file_room = room;
    return intake_reserve(intake, 0);
}

/* Gives the file's place. If that is a new one, it takes over the spool, which may be NULL. */
static enum status file_add(struct intake *intake, const struct new_file *file, struct spool **spool,
                            int *place) {
    const json_t *known = json_object_get(intake->places, file->sha256);
    *place = known ? (int)json_integer_value(known) : intake->file_count;
    if (known) return OK;
    if (intake->file_count == intake->file_room) TRY(files_grow(intake));
    intake->files[*place] = *file;
    intake->sources[*place] = (struct file_source){.spool = *spool, .offset = intake->contents.size};
    intake->file_count++;
    *spool = NULL;
    return json_object_set_new(intake->places, file->sha256, json_integer(*place))
               ? fail_memory(&intake->x->err)
               : OK;
}

static json_t *reference_to(const struct intake *intake, int place) {
    return json_pack("{ss}", "dataset", intake->files[place].sha256);
}

enum status intake_attach(struct intake *intake, struct spool **spool, const struct new_file *file,
                          json_t **reference) {
    int place;
    TRY(file_add(intake, file, spool, &place));
    *reference = reference_to(intake, place);
    return *reference ? OK : fail_memory(&intake->x->err);
}

enum status intake_finish(struct intake *intake) {
    json_object_clear(intake->stored_lists);
    const char *contents;
    TRY(buffer_map(&intake->contents, &intake->mappings, &contents));
    for (int k = 0; k < intake->file_count; k++)
        if (!intake->sources[k].spool) intake->files[k].content = contents + intake->sources[k].offset;
    return OK;
}

/* ---- Lists as files. */

/* A list on its way to being a .npy file. */
struct list_file {
    struct array array; /* with its data, unless `text` holds the numbers */
    struct span text;
    char header[NPY_HEADER_MAX];
    int64_t header_bytes;
};

static enum status list_buffer(struct intake *intake, struct list_file *list, int *place) {
    SCRATCH(scratch, &intake->arena);
    struct new_file file = {.bytes = list->header_bytes + array_bytes(&list->array)};
    char *bytes;
    TRY(ALLOC(&scratch, bytes, file.bytes));
    void *values = mempcpy(bytes, list->header, (size_t)list->header_bytes);
    mappings_note_read(&intake->mappings, span_size(list->text));
    if (list->array.data)
        memcpy(values, list->array.data, (size_t)array_bytes(&list->array));
    else
        long_list_read(&list->text, values, array_count(&list->array));
    unsigned char digest[SHA256_LENGTH / 2];
    if (gnutls_hash_fast(GNUTLS_DIG_SHA256, bytes, (size_t)file.bytes, digest))
        return fail_memory(&intake->x->err);
    hex_encode(digest, sizeof digest, file.sha256);
    int known = intake->file_count;
    TRY(file_add(intake, &file, &(struct spool *){NULL}, place));
    if (*place < known) return OK;
    buffer_add(&intake->contents, bytes, (size_t)file.bytes);
    intake->job_content_bytes += file.bytes;
    return buffer_check(&intake->contents, &intake->x->err);
}

static enum status list_spool(struct intake *intake, struct list_file *list, bool is_small, int *place) {
    struct error *err = &intake->x->err;
    SCOPED(spool_close) struct spool *spool = NULL;
    TRY(spool_open(&spool, err));
    if (is_small) TRY(spool_keep_on_disk(spool, err));
    TRY(spool_add(spool, list->header, (size_t)list->header_bytes, err));
    if (list->array.data) TRY(spool_add(spool, list->array.data, (size_t)array_bytes(&list->array), err));
    while (span_size(list->text) > 0) {
        double values[4096];
        const char *before = list->text.at;
        int64_t count = long_list_read(&list->text, values, COUNT_OF(values));
        mappings_note_read(&intake->mappings, list->text.at - before);
        TRY(spool_add(spool, (const char *)values, (size_t)count * sizeof *values, err));
        TRY(exchange_check(intake->x));
    }
    struct new_file file;
    TRY(spool_finish(spool, true, &file, err));
    return file_add(intake, &file, &spool, place);
}

static enum status list_store(struct intake *intake, struct list_file *list, int *place) {
    list->header_bytes = npy_header(&list->array, list->header);
    bool is_small = list->header_bytes + array_bytes(&list->array) <= INLINE_FILE_MAX;
    TRY(is_small && intake->job_content_bytes < JOB_CONTENT_BYTES_MAX
            ? list_buffer(intake, list, place)
            : list_spool(intake, list, is_small, place));
    intake->sources[*place].is_list = true;
    return intake_reserve(intake, 0);
}

static enum status list_attach(struct intake *intake, json_t *json, const char *path, json_t **reference) {
    TRY(array_spec_check(json, path, &intake->x->err));
    SCRATCH(scratch, &intake->arena);
    struct list_file list = {0};
    TRY(array_spec_inline(&scratch, json, &list.array));
    int place;
    TRY(list_store(intake, &list, &place));
    *reference = reference_to(intake, place);
    return *reference ? OK : fail_memory(&intake->x->err);
}

/* A list that other jobs of a sweep share is walked once. It is kept, so that its address stays its own. */
static enum status list_reference(struct intake *intake, json_t *list, const char *path, json_t **reference) {
    char address[32];
    snprintf(address, sizeof address, "%p", (void *)list);
    *reference = json_incref(json_array_get(json_object_get(intake->stored_lists, address), 1));
    if (*reference) return OK;
    TRY(list_attach(intake, list, path, reference));
    /* If this fails, the list is only walked again. */
    if (list->refcount > 1)
        json_object_set_new(intake->stored_lists, address, json_pack("[O O]", list, *reference));
    return OK;
}

static bool refers_to_list(const struct intake *intake, const json_t *spec) {
    const json_t *place = json_object_get(intake->places, json_member_text(spec, "dataset"));
    return place && intake->sources[json_integer_value(place)].is_list;
}

struct array_walk {
    struct intake *intake;
    int64_t longest;
    json_t *inputs;
    json_t *datasets; /* the ids among those */
};

static enum status array_take(void *context, json_t *holder, const char *key, const char *path) {
    const struct array_walk *walk = context;
    struct error *err = &walk->intake->x->err;
    json_t *spec = json_object_get(holder, key);
    struct array stated;
    if (json_is_array(spec) && array_spec_shape(spec, &stated) && array_count(&stated) > walk->longest) {
        TRY(list_reference(walk->intake, spec, path, &spec));
        if (json_object_set_new(holder, key, spec)) return fail_memory(err);
    }
    if (refers_to_list(walk->intake, spec)) {
        json_object_del(spec, "dtype");
        json_object_del(spec, "shape");
    }
    /* Each input costs time in the writer, so a file that several fields name is listed once. */
    const char *dataset = json_member_text(spec, "dataset");
    if (json_object_get(walk->datasets, dataset)) return OK;
    enum array_form form = array_spec_form(spec);
    if (form == FORM_DATASET && dataset) json_object_set_new(walk->datasets, dataset, json_true());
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
    json_auto_t *datasets = json_object();
    struct array_walk walk = {.intake = intake, .longest = longest, .inputs = inputs, .datasets = datasets};
    return arrays_walk(kind, request, array_take, &walk);
}

/* Until the request has been checked, the reference states the shape, as a raw array's does. */
static enum status long_list_take(void *context, json_t *holder, const char *key, const char *path) {
    (void)path;
    struct intake *intake = context;
    struct marked_list *marked = json_long_list(intake, json_object_get(holder, key));
    if (!marked) return OK;
    const struct array *array = &marked->list.array;
    if (marked->file < 0)
        TRY(list_store(intake, &(struct list_file){.array = *array, .text = marked->list.text},
                       &marked->file));
    json_t *reference = json_pack("{ss ss so}", "dataset", intake->files[marked->file].sha256, "dtype",
                                  dtype_names[array->dtype], "shape", array_shape_to_json(array));
    return json_object_set_new(holder, key, reference) ? fail_memory(&intake->x->err) : OK;
}

enum status intake_long_lists(struct intake *intake, json_t *request) {
    const struct kind *kind;
    struct error unreported; /* the check will tell */
    if (intake->list_count == 0 || kind_of(request, &kind, &unreported) != OK) return OK;
    TRY(arrays_walk(kind, request, long_list_take, intake));
    enum status status = json_long_lists_restore(intake, request);
    /* A list may be too large only because its name is misspelt. */
    SCOPED(request_release) struct request unused = {0};
    if (status == ERR_TOO_LARGE) TRY(request_read_fields(request, &unused, &intake->x->err));
    return status;
}
