/* Reads a request's grid and names. */
#include "src/kinds/reaction_diffusion/model.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "src/base/json.h"
#include "src/base/names.h"
#include "src/kinds/array_spec.h"

enum { GROUPS_MAX = 256, SYMBOLS_MAX = 8192, TEXT_BYTES_MAX = 1 << 20, CELLS_MAX = 2000000000 };

static enum status grid_read(struct model *m, const struct grid_params *params) {
    struct array shape = {0};
    if (array_shape_from_json(&shape, params->shape.json, m->err) != OK || shape.rank < 1 ||
        shape.rank > AXES || array_count(&shape) == 0)
        return fail_field(m->err, "shape", "must be 1 to 3 lengths above 0, such as [256, 256]");
    if (array_count(&shape) > CELLS_MAX)
        return fail_field(m->err, "shape", "has more than the limit of %d cells", CELLS_MAX);
    m->axes = shape.rank;
    m->cells = (int32_t)array_count(&shape);
    const json_t *spacing = params->spacing.json;
    for (int axis = 0; axis < AXES; axis++) {
        int listed = axis < m->axes ? m->axes - 1 - axis : 0;
        m->extent[axis] = axis < m->axes ? (int32_t)shape.shape[listed] : 1;
        m->spacing[axis] = json_number_value(
            json_array_size(spacing) == (size_t)m->axes ? json_array_get(spacing, (size_t)listed) : spacing);
        if (!(m->spacing[axis] >= 1e-100 && m->spacing[axis] <= 1e100))
            return fail_field(m->err, "spacing",
                              "must be a number above 0, or a list of %d such in the order of shape",
                              m->axes);
    }
    return OK;
}

static const char *const kind_words[] = {[SYMBOL_INDEX] = "an index",
                                         [SYMBOL_FIELD] = "a field",
                                         [SYMBOL_DEFINED] = "defined",
                                         [SYMBOL_PARAMETER] = "a parameter"};

static struct symbol *symbol_named(const struct model *m, const char *name, int length) {
    char terminated[NAME_BYTES_MAX + 2];
    snprintf(terminated, sizeof terminated, "%.*s", length, name);
    const json_t *number = json_object_get(m->vocabulary.names, terminated);
    return number ? m->symbols + json_integer_value(number) : NULL;
}

/* Reads the "[i, j]" that may follow the name in a key. */
static enum status key_read(struct model *m, const char *key, const char *path, struct given *given) {
    int length = name_length(key);
    const char *at = key + length;
    for (given->rank = 0; *at == (given->rank ? ',' : '[') && given->rank < SUBSCRIPTS_MAX;
         at += strspn(at, " ")) {
        at += 1 + strspn(at + 1, " ");
        const struct symbol *index = symbol_named(m, at, name_length(at));
        if (!index || index->kind != SYMBOL_INDEX)
            return fail_field(m->err, path, "\"%.*s\" is not an index; give its length in `indices`",
                              (int)strcspn(at, ",]"), at);
        for (int k = 0; k < given->rank; k++)
            if (given->indices[k] == index->which)
                return fail_field(m->err, path, "uses the index %s twice; declare a second one", index->name);
        given->indices[given->rank++] = index->which;
        at += name_length(at);
    }
    if (length > 0 && length <= NAME_BYTES_MAX && strcmp(at, given->rank ? "]" : "") == 0) return OK;
    return fail_field(
        m->err, path,
        "is not a name: use up to %d letters, digits and underscores, and up to %d indices, as in P[i]",
        NAME_BYTES_MAX, SUBSCRIPTS_MAX);
}

static enum status symbol_add(struct model *m, enum symbol_kind kind, const char *name, int which,
                              struct symbol **added) {
    *added = &m->symbols[m->symbol_count];
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes a name not found for a missing table
    **added = (struct symbol){.kind = kind, .which = which};
    snprintf((*added)->name, sizeof(*added)->name, "%.*s", name_length(name), name);
    return json_object_set_new(m->vocabulary.names, (*added)->name, json_integer(m->symbol_count++))
               ? fail_memory(m->err)
               : OK;
}

/* The user's names come first in lists of known names, and hide these. */
static enum status builtins_add(struct model *m) {
    static const char *const names[] = {"x", "y", "z", "dx", "dy", "dz", "Lx", "Ly", "Lz", "t"};
    struct symbol *added;
    for (int k = 0; k < COUNT_OF(names); k++)
        if (k % AXES < m->axes && !json_object_get(m->vocabulary.names, names[k]))
            TRY(symbol_add(m, (enum symbol_kind)(k / AXES), names[k], k % AXES, &added));
    return OK;
}

static enum status index_read(struct model *m, struct symbol *index, const json_t *json, const char *path) {
    int64_t length;
    if (m->index_count == INDICES_MAX)
        return fail_field(m->err, "indices", "has more than the limit of %d", INDICES_MAX);
    if (index->value.rank || !json_to_integer(json, &length) || length < 1 || length > FIELDS_OF_A_MODEL_MAX)
        return fail_field(m->err, path, "must be a length from 1 to %d", FIELDS_OF_A_MODEL_MAX);
    m->index_lengths[index->which = m->index_count++] = (int)length;
    return OK;
}

static enum status field_place(struct model *m, struct symbol *field) {
    field->which = m->field_count;
    field->count = 1;
    for (int k = 0; k < field->value.rank; k++) field->count *= m->index_lengths[field->value.indices[k]];
    if (++m->group_count <= GROUPS_MAX && (m->field_count += field->count) <= FIELDS_OF_A_MODEL_MAX)
        return OK;
    return fail_field(m->err, "equations",
                      "has more than the limit of %d equations, or of %d fields with their indices",
                      GROUPS_MAX, FIELDS_OF_A_MODEL_MAX);
}

struct section {
    const char *name, *example;
    json_t *json;
    enum symbol_kind kind;
};

static enum status section_declare(struct model *m, const struct section *section) {
    if (section->kind == SYMBOL_FIELD ? json_object_size(section->json) == 0
                                      : section->json && !json_is_object(section->json))
        return fail_field(m->err, section->name, "must be an object such as %s", section->example);
    if (section->kind == SYMBOL_FIELD) m->groups = &m->symbols[m->symbol_count];
    const char *key;
    json_t *json;
    json_object_foreach (section->json, key, json) {
        char path[PATH_TEXT_MAX];
        struct given given = {0};
        TRY(key_read(m, key, path_join(section->name, key, path), &given));
        struct symbol *symbol = symbol_named(m, key, name_length(key));
        if (symbol)
            return fail_field(m->err, path, "%s is already %s", symbol->name, kind_words[symbol->kind]);
        TRY(symbol_add(m, section->kind, key, 0, &symbol));
        symbol->value = given;
        symbol->value.is_parameter = section->kind == SYMBOL_PARAMETER;
        if (section->kind == SYMBOL_INDEX) TRY(index_read(m, symbol, json, path));
        if (section->kind == SYMBOL_FIELD) TRY(field_place(m, symbol));
    }
    return OK;
}

enum status model_given_read(struct model *m, json_t *json, const char *path, struct given *given) {
    char *kept;
    TRY(ALLOC(m->arena, kept, (int64_t)strlen(path) + 1));
    given->formula.path = memcpy(kept, path, strlen(path) + 1);
    enum array_form form = array_spec_form(json);
    if (form != FORM_NUMBER && (given->formula.text = json_string_value(json))) {
        if ((m->work += (int64_t)json_string_length(json)) > TEXT_BYTES_MAX)
            return fail_field(m->err, path, "brings the model's text past the limit of %d bytes",
                              TEXT_BYTES_MAX);
        return formula_parse(&given->formula, &m->vocabulary, m->arena);
    }
    given->spec = json;
    if (form == FORM_NUMBER || form == FORM_LIST) return array_spec_inline(m->arena, json, &given->array);
    return m->source.read ? m->source.read(m->source.context, json, path, &given->array) : OK;
}

static enum status section_read(struct model *m, const struct section *section) {
    const char *key;
    json_t *json;
    json_object_foreach (section->json, key, json) {
        char path[PATH_TEXT_MAX];
        path_join(section->name, key, path);
        if (section->kind != SYMBOL_PARAMETER && !json_is_string(json) && !json_is_number(json))
            return fail_field(m->err, path, "must be text, not %s; arrays belong in `parameters`",
                              json_type_name(json));
        TRY(model_given_read(m, json, path, &symbol_named(m, key, name_length(key))->value));
    }
    return OK;
}

enum status model_field_find(struct model *m, const char *key, const char *path, struct symbol **field,
                             struct given *given) {
    *field = symbol_named(m, key, name_length(key));
    if (!*field || (*field)->kind != SYMBOL_FIELD) {
        const char *known[GROUPS_MAX + 1] = {NULL};
        for (int k = 0; k < m->group_count; k++) known[k] = m->groups[k].name;
        return fail_unknown(m->err, path, "field", key, known);
    }
    const struct given *equation = &(*field)->value;
    *given = (struct given){0};
    TRY(key_read(m, key, path, given));
    if (given->rank && (given->rank != equation->rank ||
                        memcmp(given->indices, equation->indices, sizeof given->indices) != 0))
        return fail_field(m->err, path, "must have the indices of %s, or none", equation->formula.path);
    given->rank = equation->rank;
    memcpy(given->indices, equation->indices, sizeof given->indices);
    return OK;
}

/* `initial` or `noise`. */
static enum status by_field_read(struct model *m, const char *name, json_t *object, size_t member) {
    const char *key;
    json_t *json;
    json_object_foreach (object, key, json) {
        char path[PATH_TEXT_MAX];
        struct symbol *field;
        struct given given;
        TRY(model_field_find(m, key, path_join(name, key, path), &field, &given));
        struct given *place = (struct given *)((char *)field + member);
        if (place->formula.path) return fail_field(m->err, path, "is given twice");
        *place = given;
        TRY(model_given_read(m, json, path, place));
    }
    return OK;
}

enum status model_build(struct model *m, const struct grid_params *params, struct arena *arena,
                        struct array_source source) {
    enum { BUILTINS = 3 * AXES + 1 };
    *m = (struct model){arena, arena->pool->err, source, .vocabulary = {json_object(), model_functions, true},
                        .known = json_object()};
    const struct section sections[] = {
        {"indices", "{\"i\": 4}", params->indices.json, SYMBOL_INDEX},
        {"equations", "{\"u\": \"laplace(u) + u*(1 - u)\"}", params->equations.json, SYMBOL_FIELD},
        {"define", "{\"growth\": \"u*(1 - u)\"}", params->define.json, SYMBOL_DEFINED},
        {"parameters", "{\"D\": 0.1}", params->parameters.json, SYMBOL_PARAMETER}};
    TRY(grid_read(m, params));
    size_t count = 0;
    for (int k = 0; k < COUNT_OF(sections); k++)
        if ((count += json_object_size(sections[k].json)) > SYMBOLS_MAX)
            return fail_field(m->err, sections[k].name, "brings the model past the limit of %d names",
                              SYMBOLS_MAX);
    TRY(ALLOC(arena, m->symbols, (int64_t)count + BUILTINS));
    for (int k = 0; k < COUNT_OF(sections); k++) TRY(section_declare(m, &sections[k]));
    TRY(builtins_add(m));
    for (int k = 1; k < COUNT_OF(sections); k++) TRY(section_read(m, &sections[k]));
    TRY(by_field_read(m, "initial", params->initial.json, offsetof(struct symbol, initial)));
    TRY(by_field_read(m, "noise", params->noise.json, offsetof(struct symbol, noise)));
    TRY(boundaries_read(m, params->boundary.json));
    graph_open(&m->graph, arena, MODEL_TERMS_MAX);
    if (json_object_size(params->noise.json)) TRY(ALLOC(arena, m->normals, m->field_count));
    return error_blame(m->err, "equations", model_expand(m));
}

void model_close(struct model *m) {
    json_decref(m->vocabulary.names);
    json_decref(m->known);
    m->vocabulary.names = m->known = NULL;
}

struct array model_shape_of(const struct model *m, const struct symbol *group) {
    struct array array = {0};
    for (int k = 0; group && k < group->value.rank; k++)
        array.shape[array.rank++] = m->index_lengths[group->value.indices[k]];
    for (int axis = m->axes - 1; axis >= 0; axis--) array.shape[array.rank++] = m->extent[axis];
    return array;
}

const char *model_field_name(const struct model *m, int field, char text[FIELD_NAME_MAX]) {
    const struct symbol *group = m->groups;
    while (field >= group->which + group->count) group++;
    struct array leading = model_shape_of(m, group);
    leading.rank = group->value.rank;
    char position[SHAPE_TEXT_MAX];
    snprintf(text, FIELD_NAME_MAX, "%s%s", group->name,
             array_position_text(&leading, field - group->which, position));
    return text;
}
