#include "api/sweep.h"

#include <stdio.h>
#include <string.h>

#include "src/base/json.h"
#include "src/kinds/array_spec.h"

static enum status key_check(const char *key, struct error *err) {
    size_t length = strlen(key);
    if (length == 0 || length >= PATH_TEXT_MAX || key[0] == '.' || key[length - 1] == '.' ||
        strstr(key, ".."))
        return fail_field(err, "sweep", "\"%.60s\" is not a field's name", key);
    return OK;
}

enum status sweep_count(json_t *sweep, int64_t *count, struct error *err) {
    const char *key;
    json_t *value;
    char field[PATH_TEXT_MAX];
    *count = json_is_object(sweep) ? json_object_size(sweep) > 0 : (int64_t)json_array_size(sweep);
    if (*count == 0)
        return fail_field(
            err, "sweep",
            "must be an object of lists, such as {\"rhs\": [1, 2]}, or a list of objects, and not empty");
    json_object_foreach (sweep, key, value) {
        TRY(key_check(key, err));
        if (json_array_size(value) == 0)
            return fail_field(err, path_join("sweep", key, field),
                              "must be a list of at least one value; reach a member with a dotted name");
        if (*count <= SWEEP_JOBS_MAX) *count *= (int64_t)json_array_size(value);
    }
    if (*count > SWEEP_JOBS_MAX)
        return error_set(err, ERR_TOO_LARGE, "sweep", "has more than the limit of %d jobs", SWEEP_JOBS_MAX),
               ERR_TOO_LARGE;
    for (size_t k = 0; k < json_array_size(sweep); k++) {
        json_t *overrides = json_array_get(sweep, k);
        if (!json_is_object(overrides))
            return fail_field(err, "sweep", "element [%zu] is %s, not an object of fields", k,
                              json_type_name(overrides));
        json_object_foreach (overrides, key, value) TRY(key_check(key, err));
    }
    return OK;
}

static json_t *overrides_of(json_t *sweep, int64_t index) {
    if (json_is_array(sweep)) return json_incref(json_array_get(sweep, (size_t)index));
    const char *key;
    json_t *list, *overrides = json_object();
    size_t stride = 1;
    json_object_foreach (sweep, key, list) stride *= json_array_size(list);
    json_object_foreach (sweep, key, list) {
        stride /= json_array_size(list);
        json_object_set(overrides, key, json_array_get(list, (size_t)index / stride % json_array_size(list)));
    }
    return overrides;
}

/* Splits off the first part of a dotted name. Returns the rest, or NULL. */
static const char *name_split(const char *name, char first[PATH_TEXT_MAX]) {
    size_t length = strcspn(name, ".");
    snprintf(first, PATH_TEXT_MAX, "%.*s", (int)length, name);
    return name[length] ? name + length + 1 : NULL;
}

/* Copies each object on the way, because other jobs share it. */
static enum status override(json_t *object, const char *name, const char *whole_name, json_t *value,
                            struct error *err) {
    char first[PATH_TEXT_MAX];
    const char *rest = name_split(name, first);
    if (!rest) return json_object_set(object, first, value) ? fail_memory(err) : OK;
    json_t *inner = json_object_get(object, first);
    if (inner && !json_is_object(inner))
        return fail_field(err, whole_name, "cannot be swept, because %s is %s and has no members", first,
                          json_type_name(inner));
    inner = inner ? json_copy(inner) : json_object();
    return json_object_set_new(object, first, inner) ? fail_memory(err)
                                                     : override(inner, rest, whole_name, value, err);
}

enum status sweep_request(json_t *base, json_t *sweep, int64_t index, json_t **request, struct error *err) {
    json_auto_t *overrides = overrides_of(sweep, index);
    *request = json_copy(base);
    if (!overrides || !*request) return fail_memory(err);
    const char *key;
    json_t *value;
    json_object_foreach (overrides, key, value) TRY(override(*request, key, key, value, err));
    return OK;
}

json_t *sweep_values(json_t *sweep, int64_t index, json_t *request) {
    json_t *values = json_object(), *value;
    const char *key;
    json_object_foreach (json_is_array(sweep) ? json_array_get(sweep, (size_t)index) : sweep, key, value) {
        char first[PATH_TEXT_MAX];
        value = request;
        for (const char *rest = key; rest;) {
            rest = name_split(rest, first);
            value = json_object_get(value, first);
        }
        json_object_set(values, key, value);
    }
    return values;
}
