#include "api/schema.h"

static json_t *bound(const struct field *field, double value) {
    return field->type == FIELD_REAL ? json_real(value) : json_integer((json_int_t)value);
}

json_t *field_schema(const struct field *field) {
    static const char *const types[] = {
        [FIELD_INTEGER] = "integer", [FIELD_REAL] = "number", [FIELD_BOOLEAN] = "boolean",
        [FIELD_CHOICE] = "string",   [FIELD_TEXT] = "string", [FIELD_NAMED_ARRAYS] = "object",
        [FIELD_JSON] = NULL};
    bool is_number = field->type == FIELD_INTEGER || field->type == FIELD_REAL;
    json_t *choices = field->choices ? json_array() : NULL;
    for (int k = 0; field->choices && field->choices[k]; k++)
        json_array_append_new(choices, json_string(field->choices[k]));
    return json_pack(
        "{ss* ss* so* ss so* so* so* so* so* so*}", "type", field->may_be_one ? NULL : types[field->type],
        "$ref", field->type == FIELD_ARRAY ? "#/components/schemas/Array" : NULL, "additionalProperties",
        field->type == FIELD_NAMED_ARRAYS && !field->may_be_one
            ? json_pack("{ss}", "$ref", "#/components/schemas/ArrayOrText")
            : NULL,
        "description", field->doc, "enum", choices, "minimum", is_number ? bound(field, field->min) : NULL,
        "maximum", is_number ? bound(field, field->max) : NULL, "maxLength",
        field->type == FIELD_TEXT ? bound(field, field->max) : NULL, "default",
        field->preset ? field_from_text(field, field->preset) : NULL, "x-takes-arrays",
        field->type == FIELD_ARRAY || field->type == FIELD_NAMED_ARRAYS ? json_true() : NULL);
}

json_t *kind_properties(const struct kind *kind) {
    json_t *properties = json_object();
    const struct field *tables[] = {common_fields, kind->fields};
    for (int k = 0; k < COUNT_OF(tables); k++)
        for (const struct field *field = tables[k]; field->name; field++)
            json_object_set_new(properties, field->name, field_schema(field));
    json_object_set_new(json_object_get(properties, "kind"), "enum", json_pack("[s]", kind->name));
    json_object_set_new(properties, "sweep",
                        json_pack("{s[ss] ss}", "type", "object", "array", "description",
                                  "Field names, dotted to reach members, with a list of values each, for a "
                                  "job per combination; or a list of sets of overrides."));
    return properties;
}

json_t *kind_required(const struct kind *kind) {
    json_t *required = json_pack("[s]", "kind");
    for (const struct field *field = kind->fields; field->name; field++)
        if (field->required) json_array_append_new(required, json_string(field->name));
    return required;
}
