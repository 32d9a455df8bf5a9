#include "src/kinds/array_spec.h"

#include <stdio.h>

#include "src/base/json.h"
#include "src/base/names.h"
#include "src/kinds/generator.h"

/* Forms that are objects. The first member tells the form; the first `arrays` are array fields themselves. */
static const struct object_form {
    const char *members[5];
    int required, arrays;
} object_forms[FORM_NONE] = {
    [FORM_CSR] = {{"indptr", "indices", "data", "shape"}, 3, 3},
    [FORM_COO] = {{"row", "col", "data", "shape"}, 4, 3},
    [FORM_PATTERN] = {{"pattern", "data"}, 2, 2},
    [FORM_DATASET] = {{"dataset", "dtype", "shape"}, 1, 0},
    [FORM_OUTPUT] = {{"job", "output"}, 2, 0},
    [FORM_GENERATED] = {{"generate", "shape", "n"}, 1, 0},
};

enum array_form array_spec_form(const json_t *spec) {
    double number;
    if (json_to_double(spec, &number)) return FORM_NUMBER;
    if (json_is_array(spec)) return FORM_LIST;
    enum array_form form = FORM_CSR;
    while (form < FORM_NONE && !json_object_get(spec, object_forms[form].members[0])) form++;
    return form;
}

/* ---- Nested lists. */

struct list_walk {
    struct array array;
    double *values; /* NULL to check only */
    int64_t done;
    const char *path;
    struct error *err;
};

/* The shape that the first element at each depth implies. False if it has too many axes. */
static bool list_shape(const json_t *spec, struct array *array) {
    *array = (struct array){.dtype = DTYPE_FLOAT64};
    for (; json_is_array(spec); spec = json_array_get(spec, 0)) {
        if (array->rank == RANK_MAX) return false;
        array->shape[array->rank++] = (int64_t)json_array_size(spec);
    }
    return true;
}

static enum status list_misfit(const struct list_walk *walk, const json_t *item, int depth) {
    struct array outer = walk->array;
    int64_t position = walk->done;
    for (; outer.rank > depth; outer.rank--) position /= outer.shape[outer.rank - 1];
    char where[SHAPE_TEXT_MAX];
    array_position_text(&outer, position, where);
    if (depth == walk->array.rank)
        return fail_field(walk->err, walk->path, "element %s is %s, not a number", where,
                          json_type_name(item));
    if (!json_is_array(item))
        return fail_field(walk->err, walk->path, "element %s is %s, not a list like the first", where,
                          json_type_name(item));
    return fail_field(walk->err, walk->path, "element %s has length %zu, and the first has length %lld",
                      where, json_array_size(item), (long long)walk->array.shape[depth]);
}

static enum status list_walk(struct list_walk *walk, const json_t *item, int depth) {
    if (depth == walk->array.rank) {
        double value;
        if (!json_to_double(item, &value)) return list_misfit(walk, item, depth);
        if (walk->values) walk->values[walk->done] = value;
        walk->done++;
        return OK;
    }
    if (!json_is_array(item) || (int64_t)json_array_size(item) != walk->array.shape[depth])
        return list_misfit(walk, item, depth);
    for (size_t k = 0; k < json_array_size(item); k++)
        TRY(list_walk(walk, json_array_get(item, k), depth + 1));
    return OK;
}

static enum status list_check(const json_t *spec, const char *path, struct error *err) {
    struct list_walk walk = {.path = path, .err = err};
    if (!list_shape(spec, &walk.array)) return fail_field(err, path, "has more than %d axes", RANK_MAX);
    if (array_count(&walk.array) == 0 && json_array_size(spec) > 0)
        return fail_field(err, path, "its first row is empty");
    return list_walk(&walk, spec, 0);
}

enum status array_spec_inline(struct arena *arena, const json_t *spec, struct array *array) {
    struct list_walk walk = {.path = "", .err = arena->pool->err};
    list_shape(spec, &walk.array);
    TRY(ALLOC(arena, walk.values, array_count(&walk.array)));
    *array = walk.array;
    array->data = walk.values;
    return list_walk(&walk, spec, 0);
}

/* ---- Objects. */

static enum status form_check(json_t *spec, const struct object_form *form, const char *path,
                              struct error *err) {
    char member[PATH_TEXT_MAX];
    TRY(members_known_check(spec, path, form->members, err));
    for (int k = 0; k < form->required; k++)
        if (!json_object_get(spec, form->members[k]))
            return fail_field(err, path_join(path, form->members[k], member), "is required beside \"%s\"",
                              form->members[0]);
    for (int k = 0; k < form->arrays; k++) {
        json_t *value = json_object_get(spec, form->members[k]);
        path_join(path, form->members[k], member);
        enum array_form inner = array_spec_form(value);
        bool is_pattern = form == &object_forms[FORM_PATTERN] && k == 0;
        if (inner == FORM_PATTERN ||
            (!is_pattern && (inner == FORM_CSR || inner == FORM_COO || inner == FORM_GENERATED)))
            return fail_field(err, member, "must be a plain array, not a sparse matrix");
        TRY(array_spec_check(value, member, err));
    }
    return OK;
}

static enum status sparse_shape_check(const json_t *spec, const char *path, struct error *err) {
    char member[PATH_TEXT_MAX];
    struct array array;
    if (array_shape_from_json(&array, json_object_get(spec, "shape"), err) == OK && array.rank == 2)
        return OK;
    return fail_field(err, path_join(path, "shape", member),
                      "must be the number of rows and of columns, such as [100, 100]");
}

static enum status dataset_check(const json_t *spec, const char *path, struct error *err) {
    char member[PATH_TEXT_MAX];
    if (!hex_is(json_member_text(spec, "dataset"), SHA256_LENGTH))
        return fail_field(err, path_join(path, "dataset", member),
                          "must be the id that POST /v1/datasets gave: 64 hexadecimal digits");
    const json_t *dtype = json_object_get(spec, "dtype"), *shape = json_object_get(spec, "shape");
    if (!dtype && !shape) return OK;
    if (!dtype || !shape)
        return fail_field(err, path_join(path, dtype ? "shape" : "dtype", member),
                          "is required: a raw array needs both dtype and shape");
    if (names_find(dtype_names, json_string_value(dtype)) < 0)
        return fail_unknown(err, path_join(path, "dtype", member), "dtype",
                            json_is_string(dtype) ? json_string_value(dtype) : "", dtype_names);
    struct array array;
    return error_blame(err, path_join(path, "shape", member), array_shape_from_json(&array, shape, err));
}

static enum status output_check(const json_t *spec, const char *path, struct error *err) {
    char member[PATH_TEXT_MAX];
    if (!hex_is(json_member_text(spec, "job"), ID_LENGTH))
        return fail_field(err, path_join(path, "job", member), "must be the id of a job");
    const json_t *output = json_object_get(spec, "output");
    if (json_string_length(output) > 0 && json_string_length(output) < PATH_TEXT_MAX) return OK;
    return fail_field(err, path_join(path, "output", member), "must be the name of an output, such as \"x\"");
}

bool array_spec_member_is_text(const char *member) {
    static const char *const texts[] = {"dataset", "dtype", "job", "output", "generate", NULL};
    return names_find(texts, member) >= 0;
}

enum status array_spec_check(json_t *spec, const char *path, struct error *err) {
    enum array_form form = array_spec_form(spec);
    if (form == FORM_NUMBER || form == FORM_LIST) return list_check(spec, path, err);
    if (form == FORM_NONE)
        return fail_field(err, path,
                          "is %s, and must be a number, nested lists, CSR {shape, indptr, indices, data}, "
                          "COO {shape, row, col, data}, "
                          "{pattern, data}, {dataset}, {job, output} or {generate}. To use a file, upload it "
                          "to /v1/datasets, or send it with curl -F FIELD=@FILE",
                          json_type_name(spec));
    TRY(form_check(spec, &object_forms[form], path, err));
    struct generator generator;
    if (form == FORM_GENERATED) return generator_read(spec, path, &generator, err);
    if (form == FORM_DATASET) return dataset_check(spec, path, err);
    if (form == FORM_OUTPUT) return output_check(spec, path, err);
    return json_object_get(spec, "shape") ? sparse_shape_check(spec, path, err) : OK;
}

bool array_spec_shape(const json_t *spec, struct array *array) {
    struct error unused;
    struct generator generator;
    enum array_form form = array_spec_form(spec);
    if (form == FORM_NUMBER || form == FORM_LIST) return list_shape(spec, array);
    if (form == FORM_PATTERN) return array_spec_shape(json_object_get(spec, "pattern"), array);
    if (form != FORM_GENERATED)
        return array_shape_from_json(array, json_object_get(spec, "shape"), &unused) == OK;
    if (generator_read(spec, "", &generator, &unused) != OK) return false;
    *array = (struct array){.rank = 2, .shape = {generator.rows, generator.rows}};
    return true;
}

enum status array_spec_walk(json_t *holder, const char *key, const char *path, array_visitor *visit,
                            void *context) {
    json_t *spec = json_object_get(holder, key);
    enum array_form form = array_spec_form(spec);
    if (form == FORM_NONE) return OK;
    if (object_forms[form].arrays == 0) return visit(context, holder, key, path);
    for (int k = 0; k < object_forms[form].arrays; k++) {
        char member[PATH_TEXT_MAX];
        const char *name = object_forms[form].members[k];
        TRY(array_spec_walk(spec, name, path_join(path, name, member), visit, context));
    }
    return OK;
}
