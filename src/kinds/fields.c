#include "src/kinds/fields.h"

#include <string.h>

#include "src/base/json.h"
#include "src/base/names.h"
#include "src/base/number.h"
#include "src/kinds/array_spec.h"

const char *const precision_names[] = {"float64", "float32", NULL};

bool named_arrays_are_one(const json_t *json) {
    return json_is_string(json) || array_spec_form(json) != FORM_NONE;
}

enum status fields_find(const struct field *const *tables, const char *what, const char *name,
                        const struct field **field, struct error *err) {
    const char *known[FIELDS_MAX + 1] = {NULL};
    for (int count = 0; *tables; tables++)
        for (*field = *tables; (*field)->name && count < FIELDS_MAX; ++*field) {
            if (strcmp((*field)->name, name) == 0) return OK;
            known[count++] = (*field)->name;
        }
    return fail_unknown(err, name, what, name, known);
}

static enum status wrong_type(const struct field *field, const char *wanted, const json_t *json,
                              struct error *err) {
    if (json_is_string(json))
        return fail_field(err, field->name, "must be %s, not the string \"%.60s\"", wanted,
                          json_string_value(json));
    if (json_is_number(json))
        return fail_field(err, field->name, "must be %s, not %.15g", wanted, json_number_value(json));
    return fail_field(err, field->name, "must be %s, not %s", wanted, json_type_name(json));
}

static enum status range_check(const struct field *field, double value, struct error *err) {
    if (value >= field->min && value <= field->max) return OK;
    return fail_field(err, field->name, "must be from %.15g to %.15g, not %.15g", field->min, field->max,
                      value);
}

static enum status named_arrays_check(const struct field *field, json_t *json, struct error *err) {
    if (field->may_be_one && named_arrays_are_one(json))
        return json_is_string(json) ? OK : array_spec_check(json, field->name, err);
    if (!json_is_object(json)) return wrong_type(field, "an object of names and values", json, err);
    const char *key;
    json_t *value;
    char path[PATH_TEXT_MAX];
    json_object_foreach (json, key, value)
        if (!json_is_string(value)) TRY(array_spec_check(value, path_join(field->name, key, path), err));
    return OK;
}

static enum status field_read(const struct field *field, json_t *json, void *member, struct error *err) {
    switch (field->type) {
    case FIELD_INTEGER:
        if (!json_to_integer(json, member)) return wrong_type(field, "a whole number", json, err);
        return range_check(field, json_number_value(json), err);
    case FIELD_REAL:
        if (!json_to_double(json, member)) return wrong_type(field, "a number", json, err);
        return range_check(field, *(double *)member, err);
    case FIELD_BOOLEAN:
        *(bool *)member = json_is_true(json);
        return json_is_boolean(json) ? OK : wrong_type(field, "true or false", json, err);
    case FIELD_CHOICE:
        if (!json_is_string(json)) return wrong_type(field, "a string", json, err);
        *(choice *)member = names_find(field->choices, json_string_value(json));
        return *(choice *)member >= 0
                   ? OK
                   : fail_unknown(err, field->name, "value", json_string_value(json), field->choices);
    case FIELD_TEXT:
        if (!json_is_string(json)) return wrong_type(field, "a string", json, err);
        *(const char **)member = json_string_value(json);
        if ((double)json_string_length(json) <= field->max) return OK;
        return fail_field(err, field->name, "is longer than the limit of %.0f bytes", field->max);
    case FIELD_ARRAY: *(json_t **)member = json; return array_spec_check(json, field->name, err);
    case FIELD_NAMED_ARRAYS:
        ((struct named_arrays *)member)->json = json;
        return named_arrays_check(field, json, err);
    case FIELD_JSON: ((struct any_json *)member)->json = json; return OK;
    }
    return OK;
}

enum status fields_read(const struct field *table, const json_t *object, void *values, json_t *defaults,
                        struct error *err) {
    for (const struct field *field = table; field->name; field++) {
        json_t *json = json_object_get(object, field->name);
        if (!json || json_is_null(json)) {
            if (field->required) return fail_field(err, field->name, "is required. %s", field->doc);
            if (!field->preset) continue;
            json = field_from_text(field, field->preset);
            if (json_object_set_new(defaults, field->name, json)) return fail_memory(err);
        }
        TRY(field_read(field, json, (char *)values + field->offset, err));
    }
    return OK;
}

json_t *field_from_text(const struct field *field, const char *text) {
    static const char *const truths[] = {"0", "1", "false", "true", "False", "True", "no", "yes", NULL};
    if (field->type == FIELD_CHOICE || field->type == FIELD_TEXT) return json_from_text(text);
    int truth = names_find(truths, text);
    if (field->type == FIELD_BOOLEAN && truth >= 0) return json_boolean(truth % 2);
    json_t *json = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, NULL);
    if (json) return json;
    double number; /* such as .5, which JSON does not allow */
    const char *end = text + strlen(text);
    return number_parse(text, end, '.', &number) == end ? json_from_double(number) : json_from_text(text);
}

enum status members_check(json_t *object, const char *field, const char *const *members, struct error *err) {
    char path[PATH_TEXT_MAX];
    TRY(members_known_check(object, field, members, err));
    for (; *members; members++)
        if (!json_object_get(object, *members))
            return fail_field(err, path_join(field, *members, path), "is required");
    return OK;
}
