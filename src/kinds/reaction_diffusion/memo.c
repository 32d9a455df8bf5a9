#include "src/kinds/reaction_diffusion/memo.h"

#include <stdio.h>

struct expansion_key {
    char text[200];
};

static struct expansion_key key_of(const struct scope *scope, struct element element, enum key_part last) {
    struct expansion_key key;
    int used = snprintf(key.text, sizeof key.text, "%p", (const void *)element.given);
    for (int k = 0; k < element.rank; k++)
        used += snprintf(key.text + used, sizeof key.text - (size_t)used, " %d", element.subscripts[k]);
    if (last == KEY_ELEMENT) return key;
    const int8_t *by = scope->offset.along;
    int flags = scope->is_start | scope->is_on_face << 1 | scope->is_nested << 2 | scope->is_material << 3 |
                scope->extrapolates << 4;
    used += snprintf(key.text + used, sizeof key.text - (size_t)used, ":%d %d %d %d %d %d %d %d %d", by[0],
                     by[1], by[2], by[0] || by[1] || by[2] ? scope->walls : 0, scope->face, scope->across,
                     scope->probed_wall, scope->carried, flags);
    if (last == KEY_OWNER && scope->owner && !scope->is_nested)
        snprintf(key.text + used, sizeof key.text - (size_t)used, ":%d", scope->owner->field);
    return key;
}

struct expansion *expansion_find(const struct model *m, const struct scope *scope, struct element element,
                                 enum key_part last) {
    struct expansion_key key = key_of(scope, element, last);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): jansson is the hash table
    return (struct expansion *)(intptr_t)json_integer_value(json_object_get(m->known, key.text));
}

void expansion_note(struct model *m, const struct scope *scope, struct element element, enum key_part last,
                    const struct expansion *expansion) {
    struct expansion_key key = key_of(scope, element, last);
    if (json_object_set_new(m->known, key.text, json_integer((intptr_t)expansion)) && m->graph.status == OK)
        m->graph.status = fail_memory(m->err);
}
