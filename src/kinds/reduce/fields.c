#include "src/kinds/reduce/reduce.h"

#include <stdio.h>
#include <string.h>

#include "src/base/embed.h"
#include "src/base/json.h"
#include "src/base/names.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/kind.h"

const char *const reduction_names[] = {"max",  "min", "max_abs", "argmax", "argmin",   "argmax_abs", "sum",
                                       "mean", "std", "norm_1",  "norm_2", "norm_inf", "norm_fro",   NULL};

static const struct field fields[] = {
    {FIELD(reduce_params, array), .required = true,
     .doc = "A dense array of any shape and dtype, or a sparse matrix."},
    {FIELD(reduce_params, ops), .preset = "[\"min\", \"max\", \"max_abs\", \"sum\", \"mean\", \"std\"]",
     .doc = "A list, or text with commas, of: max, min, max_abs, argmax, argmin, argmax_abs, sum, mean, std, "
            "norm_1, norm_2, norm_inf, norm_fro."},
    {FIELD(reduce_params, axis),
     .doc = "The axis to reduce along, which gives an output for each op. Default: the whole array."},
    {FIELD(reduce_params, skip_nan), .preset = "false",
     .doc = "Leave NaN out, as NumPy's nanmax and the like do."},
    {0}};

static enum status names_read(const char *text, struct reductions *reductions, struct error *err) {
    if (!text) return fail_field(err, "ops", "must be a list of names, such as [\"max_abs\", \"mean\"]");
    do {
        char name[64];
        text += strspn(text, ", ");
        snprintf(name, sizeof name, "%.*s", (int)strcspn(text, ", "), text);
        int found = names_find(reduction_names, name);
        if (found < 0) return fail_unknown(err, "ops", "op", name, reduction_names);
        reductions->wanted[found] = true;
        text += strcspn(text, ", ");
    } while (text[strspn(text, ", ")]);
    return OK;
}

static enum status shape_check(const struct array *array, int64_t axis, bool has_axis,
                               struct reductions *reductions, struct error *err) {
    char shape[SHAPE_TEXT_MAX];
    array_shape_text(array, shape);
    if (array_count(array) == 0) return fail_field(err, "array", "is empty: it has shape %s", shape);
    if (array_count(array) == INT64_MAX)
        return fail_field(err, "array", "has shape %s, which is past the limit of 2^63 elements", shape);
    if (has_axis && (axis < -array->rank || axis >= array->rank))
        return fail_field(err, "axis", "%lld is out of range for the shape %s", (long long)axis, shape);
    if (has_axis) reductions->axis = (int)(axis < 0 ? axis + array->rank : axis);
    for (enum reduction op = REDUCE_NORM_1; op < REDUCE_NORM_FRO && !has_axis; op++)
        if (reductions->wanted[op] && array->rank > (op == REDUCE_NORM_2 ? 1 : 2))
            return fail_field(
                err, "ops",
                "%s is not offered for a whole array of shape %s%s; use norm_fro, or give an axis",
                reduction_names[op], shape,
                array->rank == 2 ? ", since it would be the largest singular value" : "");
    return OK;
}

enum status reductions_read(const struct reduce_params *params, const struct array *array,
                            struct reductions *reductions, struct error *err) {
    const json_t *ops = params->ops.json;
    *reductions = (struct reductions){.axis = -1};
    if (json_array_size(ops) == 0) TRY(names_read(json_string_value(ops), reductions, err));
    for (size_t k = 0; k < json_array_size(ops); k++)
        TRY(names_read(json_string_value(json_array_get(ops, k)), reductions, err));
    int64_t axis = 0;
    if (params->axis.json && !json_to_integer(params->axis.json, &axis))
        return fail_field(err, "axis", "must be one whole number");
    return array ? shape_check(array, axis, params->axis.json, reductions, err) : OK;
}

static enum status check(const void *untyped, struct error *err) {
    const struct reduce_params *params = untyped;
    struct array stated;
    return reductions_read(params, array_spec_shape(params->array, &stated) ? &stated : NULL,
                           &(struct reductions){0}, err);
}

EMBED(reduce_example, "examples/seasons.json");
EMBED(reduce_views, "src/kinds/reduce/views.json");

const struct kind reduce_kind = {.name = "reduce",
                                 .doc = "Extremes, sums and norms of an array.",
                                 .fields = fields,
                                 .params_size = sizeof(struct reduce_params),
                                 .outputs = reduction_names,
                                 .example = reduce_example,
                                 .views = reduce_views,
                                 .check = check};
