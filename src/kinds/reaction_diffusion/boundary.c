/* Reads `boundary`: a condition, or conditions by field, by side, or by both. The narrowest that applies
 * wins. */
#include "src/kinds/reaction_diffusion/model.h"

#include <string.h>

#include "src/base/json.h"
#include "src/base/names.h"
#include "src/kinds/array_spec.h"

static const char *const plain_names[] = {"periodic", "no_flux", NULL};
static const char *const valued_names[] = {"value", "derivative", "robin", "flux", NULL};
static const char *const side_names[] = {"x", "y", "z", "x-", "x+", "y-", "y+", "z-", "z+", NULL};

/* A condition with amounts has one member. A field may be called `value`, so one that holds a condition is
 * that. */
static int valued_kind(const struct model *m, json_t *json, bool may_be_field) {
    const char *key = json_object_iter_key(json_object_iter(json));
    int found = json_object_size(json) == 1 ? names_find(valued_names, key) : -1;
    if (found < 0) return -1;
    const json_t *inner = json_object_get(json, key);
    bool holds_condition = json_is_object(inner) || names_find(plain_names, json_string_value(inner)) >= 0;
    return may_be_field && holds_condition && json_object_get(m->vocabulary.names, key)
               ? -1
               : CONDITION_VALUE + found;
}

static enum status condition_read(struct model *m, json_t *json, const char *path,
                                  struct condition *condition) {
    int kind =
        json_is_string(json) ? names_find(plain_names, json_string_value(json)) : valued_kind(m, json, false);
    if (kind < 0)
        return fail_field(m->err, path,
                          "must be \"periodic\", \"no_flux\", {\"value\": V}, {\"flux\": q}, "
                          "{\"derivative\": G} or {\"robin\": [A, G]}");
    *condition = (struct condition){(enum condition_kind)kind};
    if (kind < CONDITION_VALUE) return OK;
    char inner[PATH_TEXT_MAX];
    json_t *given = json_object_get(json, valued_names[kind - CONDITION_VALUE]);
    path_join(path, valued_names[kind - CONDITION_VALUE], inner);
    int count = kind == CONDITION_ROBIN ? 2 : 1;
    if (count == 2 && json_array_size(given) != 2)
        return fail_field(m->err, inner, "must be [A, G], for derivative + A × value = G");
    TRY(ALLOC(m->arena, condition->amounts, count));
    for (int k = 0; k < count; k++) {
        json_t *amount = count == 2 ? json_array_get(given, (size_t)k) : given;
        if (!json_is_number(amount) && !json_is_string(amount))
            return fail_field(m->err, inner, "takes numbers or text, not %s; name an array in `parameters`",
                              json_type_name(amount));
        condition->amounts[k] = (struct given){0};
        TRY(model_given_read(m, amount, inner, &condition->amounts[k]));
    }
    return OK;
}

/* Sets the sides in `mask` of one field, or of all. */
static enum status condition_set(struct model *m, json_t *json, const char *path, struct symbol *field,
                                 unsigned mask) {
    struct condition condition;
    TRY(condition_read(m, json, path, &condition));
    for (struct symbol *each = m->groups; each < m->groups + m->group_count; each++)
        for (int side = 0; side < 2 * m->axes; side++)
            if (mask >> side & 1 && (!field || each == field)) each->sides[side] = condition;
    return OK;
}

static bool names_field(const struct model *m, const char *key) {
    const json_t *number = json_object_get(m->vocabulary.names, key);
    return number && m->symbols[json_integer_value(number)].kind == SYMBOL_FIELD;
}

static enum status conditions_read(struct model *m, json_t *json, const char *path, struct symbol *field) {
    if (!json_is_object(json) || valued_kind(m, json, !field) >= 0)
        return condition_set(m, json, path, field, ~0U);
    enum { AXES_FIRST, THEN_SIDES, THEN_FIELDS };
    for (int round = AXES_FIRST; round <= THEN_FIELDS; round++) {
        const char *key;
        json_t *value;
        json_object_foreach (json, key, value) {
            char inner[PATH_TEXT_MAX];
            path_join(path, key, inner);
            int found = !field && names_field(m, key) ? -1 : names_find(side_names, key), side = found - AXES;
            if (round != (found < 0 ? THEN_FIELDS : side < 0 ? AXES_FIRST : THEN_SIDES)) continue;
            if (found < 0 && field) return fail_unknown(m->err, inner, "side", key, side_names);
            if ((side < 0 ? found : side / 2) >= m->axes)
                return fail_field(m->err, inner, "is not a side of a grid with %d ax%cs", m->axes,
                                  m->axes == 1 ? 'i' : 'e');
            struct symbol *named = NULL;
            if (found < 0) TRY(model_field_find(m, key, inner, &named, &(struct given){0}));
            TRY(found < 0 ? conditions_read(m, value, inner, named)
                          : condition_set(m, value, inner, field, side < 0 ? 3U << 2 * found : 1U << side));
        }
    }
    return OK;
}

enum status boundaries_read(struct model *m, json_t *boundary) {
    if (boundary) TRY(conditions_read(m, boundary, "boundary", NULL));
    for (struct symbol *field = m->groups; field < m->groups + m->group_count; field++) {
        for (int side = 0; side < 2 * m->axes; side++) {
            if (field->sides[side].kind == CONDITION_PERIODIC) continue;
            if (field->sides[side ^ 1].kind == CONDITION_PERIODIC)
                return fail_field(m->err, "boundary",
                                  "%s has a wall at %s and is periodic at %s; give both sides a condition",
                                  field->name, side_names[AXES + side], side_names[AXES + (side ^ 1)]);
            field->walls |= 1 << side / 2;
        }
        m->walls |= field->walls;
    }
    return OK;
}
