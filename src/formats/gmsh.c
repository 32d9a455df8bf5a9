/* The MSH formats, as the Gmsh manual gives them under "MSH file format" and "Legacy formats". */
#include "src/formats/mesh.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "src/base/mix.h"
#include "src/formats/gmsh_cursor.h"
#include "src/formats/lines.h"

#define FORMAT_MARK "$MeshFormat"
enum { POLL_ITEMS = 1 << 16 };

struct list {
    void *items;
    int64_t count, room;
};

struct entity_tag {
    int32_t dimension, entity, tag;
};

struct reader {
    struct cursor c;
    struct arena *arena, *scratch;
    struct mesh *mesh;
    bool is_legacy, is_binary;
    double *points;
    int64_t *numbers;
    int32_t
        *places; /* a hash table of 1 + each node's place, by its number; none while they count up by one */
    int64_t node_room;
    int place_bits;
    struct list nodes[DIMENSIONS], members[DIMENSIONS], entity_tags, ties;
};

static const char *format_mark_find(struct span text) {
    enum { PREAMBLE_MAX = 4096 };
    for (const char *at = text.at;
         at < text.at + MIN(PREAMBLE_MAX, span_size(text) - (int64_t)strlen(FORMAT_MARK)); at++)
        if (*at == '$' && strncasecmp(at, FORMAT_MARK, strlen(FORMAT_MARK)) == 0) return at;
    return NULL;
}

bool gmsh_recognise(struct span text) {
    return format_mark_find(text);
}

static bool word_is(struct span word, const char *name) {
    return (size_t)span_size(word) == strlen(name) && strncasecmp(word.at, name, strlen(name)) == 0;
}

/* Room for one more item, or NULL after a failure. */
static void *list_extend(struct reader *r, struct arena *arena, struct list *list, size_t item_bytes) {
    if (list->count % POLL_ITEMS == 0 && !r->c.status) r->c.status = run_poll(r->c.run);
    if (list->count == list->room && !r->c.status) {
        void *items;
        if ((r->c.status = arena_alloc(arena, list->room = 2 * list->room + 64, item_bytes, &items)))
            return NULL;
        if (list->count) memcpy(items, list->items, item_bytes * (size_t)list->count);
        arena_free(arena, list->items);
        list->items = items;
    }
    return r->c.status ? NULL : (char *)list->items + item_bytes * (size_t)list->count++;
}

/* ---- The header, names and entities. */

static void format_read(struct reader *r) {
    struct cursor *c = &r->c;
    double version = cursor_real(c);
    r->is_legacy = version >= 2 && version < 3;
    if (!r->is_legacy && version != 4.1)
        cursor_fail(c, "the format is version %g; save the mesh as 4.1 or 2.2, with gmsh -format msh41",
                    version);
    r->is_binary = cursor_int(c);
    c->size_bytes = cursor_int(c);
    if (!r->is_binary) return;
    if (c->size_bytes != 8 && (r->is_legacy || c->size_bytes != 4))
        cursor_fail(c, "a data size of %d is not known", c->size_bytes);
    cursor_line(c);
    c->is_binary = true;
    int32_t one = cursor_int(c);
    c->is_swapped = one == 1 << 24;
    if (one != 1 && !c->is_swapped)
        cursor_fail(c, "the binary data is damaged; was the file edited or sent as text?");
}

static void names_read(struct reader *r) {
    struct cursor *c = &r->c;
    struct list names = {0};
    c->is_binary = false;
    for (int64_t left = cursor_count(c); left > 0; left--) {
        struct group_name *name = list_extend(r, r->arena, &names, sizeof *name);
        if (!name) return;
        name->dimension = cursor_int(c);
        name->tag = cursor_int(c);
        struct span text = cursor_line(c);
        while (text.at < text.end && (is_space(*text.at) || *text.at == '"')) text.at++;
        while (text.at < text.end && (is_space(text.end[-1]) || text.end[-1] == '"')) text.end--;
        snprintf(name->text, sizeof name->text, "%.*s", (int)MIN(span_size(text), GROUP_NAME_MAX - 1),
                 text.at);
        if (name->dimension < 0 || name->dimension >= DIMENSIONS)
            cursor_fail(c, "a group cannot have dimension %d", name->dimension);
    }
    r->mesh->names = names.items;
    r->mesh->name_count = names.count;
}

static int entity_compare(const void *untyped_a, const void *untyped_b) {
    const struct entity_tag *a = untyped_a, *b = untyped_b;
    return a->dimension != b->dimension ? a->dimension - b->dimension
                                        : (a->entity > b->entity) - (a->entity < b->entity);
}

static void entities_read(struct reader *r) {
    struct cursor *c = &r->c;
    int64_t counts[DIMENSIONS];
    for (int d = 0; d < DIMENSIONS; d++) counts[d] = cursor_count(c);
    for (int d = 0; d < DIMENSIONS; d++) {
        for (int64_t k = 0; k < counts[d] && !c->status; k++) {
            int32_t entity = cursor_int(c);
            for (int bound = 0; bound < (d ? 6 : 3); bound++) cursor_real(c);
            for (int64_t tags = cursor_count(c); tags > 0; tags--) {
                struct entity_tag *added = list_extend(r, r->scratch, &r->entity_tags, sizeof *added);
                if (!added) return;
                /* The sign is the entity's orientation within the group. */
                *added = (struct entity_tag){d, entity, (int32_t)llabs(cursor_int(c))};
            }
            for (int64_t bounding = d ? cursor_count(c) : 0; bounding > 0; bounding--) cursor_int(c);
        }
    }
    if (r->entity_tags.count)
        qsort(r->entity_tags.items, (size_t)r->entity_tags.count, sizeof(struct entity_tag), entity_compare);
}

/* ---- Nodes. */

static enum status places_make(struct reader *r) {
    for (r->place_bits = 4; INT64_C(1) << r->place_bits < 2 * r->node_room;) r->place_bits++;
    TRY(ALLOC(r->scratch, r->places, INT64_C(1) << r->place_bits));
    memset(r->places, 0, sizeof *r->places << r->place_bits);
    return OK;
}

/* Runs of numbers stay together in the table, which keeps look-ups in the cache. */
static int32_t *place_of(const struct reader *r, int64_t number) {
    enum { RUN_BITS = 3 };
    for (uint64_t slot = (random_mix((uint64_t)number >> RUN_BITS) << RUN_BITS) +
                         ((uint64_t)number & ((1 << RUN_BITS) - 1));
         ; slot += (1 << RUN_BITS) + 1) {
        int32_t *place = &r->places[slot & ((UINT64_C(1) << r->place_bits) - 1)];
        if (!*place || r->numbers[*place - 1] == number) return place;
    }
}

static bool counts_up(const struct reader *r, int64_t node) {
    return (uint64_t)r->numbers[node] - (uint64_t)r->numbers[0] == (uint64_t)node;
}

/* -1 if there is no such node. */
static int32_t node_find(const struct reader *r, int64_t number) {
    if (r->places) return *place_of(r, number) - 1;
    uint64_t place = r->mesh->nodes ? (uint64_t)number - (uint64_t)r->numbers[0] : 0;
    return place < (uint64_t)r->mesh->nodes ? (int32_t)place : -1;
}

static void node_number_read(struct reader *r, int64_t node) {
    struct cursor *c = &r->c;
    r->numbers[node] = r->is_legacy ? cursor_int(c) : cursor_size(c);
    if (node % POLL_ITEMS == 0 && !c->status) c->status = run_poll(c->run);
    if (c->status || (!r->places && counts_up(r, node))) return;
    if (!r->places) {
        if ((c->status = places_make(r))) return;
        for (int64_t earlier = 0; earlier < node; earlier++)
            *place_of(r, r->numbers[earlier]) = (int32_t)earlier + 1;
    }
    int32_t *place = place_of(r, r->numbers[node]);
    if (*place) cursor_fail(c, "node %lld is listed twice", (long long)r->numbers[node]);
    *place = (int32_t)node + 1;
}

static void node_point_read(struct reader *r, int64_t node, int more) {
    for (int axis = 0; axis < 3; axis++)
        if (!isfinite(r->points[3 * node + axis] = cursor_real(&r->c)))
            cursor_fail(&r->c, "node %lld has a coordinate that is not finite", (long long)r->numbers[node]);
    for (; more > 0 && !r->c.status; more--) cursor_real(&r->c);
}

/* Format 2.2 has its counts as text even in a binary file. Gives the number of items, and of their blocks. */
static int64_t section_counts(struct reader *r, int64_t *blocks) {
    struct cursor *c = &r->c;
    c->is_binary = r->is_binary && !r->is_legacy;
    *blocks = r->is_legacy ? 0 : cursor_count(c);
    int64_t count = cursor_count(c);
    if (r->is_legacy)
        cursor_line(c);
    else
        cursor_size(c), cursor_size(c);
    c->is_binary = r->is_binary;
    return count;
}

static enum status nodes_read(struct reader *r) {
    struct cursor *c = &r->c;
    if (r->points) cursor_fail(c, "there is a second $Nodes section; merge the meshes in Gmsh");
    int64_t blocks, count = section_counts(r, &blocks), done = 0;
    TRY(c->status);
    TRY(ALLOC(r->arena, r->points, 3 * count));
    TRY(ALLOC(r->arena, r->numbers, count));
    r->node_room = count;
    for (; r->is_legacy && done < count && !c->status; done++)
        node_number_read(r, done), node_point_read(r, done, 0);
    for (; blocks > 0 && !c->status; blocks--) {
        int32_t dimension = cursor_int(c);
        cursor_int(c);
        bool is_parametric = cursor_int(c);
        int64_t end = done + cursor_count(c);
        if (end > count)
            cursor_fail(c, "there are more nodes than the %lld that the section states", (long long)count);
        for (int64_t node = done; node < end && !c->status; node++) node_number_read(r, node);
        for (; done < end && !c->status; done++) node_point_read(r, done, is_parametric ? dimension : 0);
    }
    r->mesh->nodes = done;
    return c->status;
}

/* ---- Elements. */

static int dimension_of(struct reader *r, int32_t type) {
    static const int32_t simplices[DIMENSIONS] = {15, 1, 2, 4};
    static const char *const others[] = {[3] = "quadrangles",
                                         [5] = "hexahedra",
                                         [6] = "prisms",
                                         [7] = "pyramids",
                                         [8] = "second-order lines",
                                         [9] = "second-order triangles",
                                         [10] = "second-order quadrangles",
                                         [11] = "second-order tetrahedra",
                                         [12] = "second-order hexahedra",
                                         [13] = "second-order prisms",
                                         [14] = "second-order pyramids"};
    for (int d = 0; d < DIMENSIONS; d++)
        if (simplices[d] == type) return d;
    cursor_fail(
        &r->c, "the mesh has %s (Gmsh's type %d); only first-order triangles and tetrahedra are supported",
        type > 0 && type < COUNT_OF(others) && others[type] ? others[type] : "elements of higher order",
        type);
    return 0;
}

static void member_add(struct reader *r, int d, int32_t tag) {
    struct membership *added = list_extend(r, r->arena, &r->members[d], sizeof *added);
    if (added) *added = (struct membership){(int32_t)r->nodes[d].count - 1, tag};
}

static void element_read(struct reader *r, int d) {
    int32_t *nodes = list_extend(r, r->arena, &r->nodes[d], sizeof *nodes * (size_t)(d + 1));
    for (int k = 0; nodes && k <= d; k++) {
        int64_t number = r->is_legacy ? cursor_int(&r->c) : cursor_size(&r->c);
        if ((nodes[k] = node_find(r, number)) < 0)
            cursor_fail(&r->c, "an element has node %lld, which is not among the nodes", (long long)number);
    }
}

static void legacy_elements_read(struct reader *r, int64_t count) {
    struct cursor *c = &r->c;
    while (count > 0 && !c->status) {
        if (!r->is_binary) cursor_int(c);
        int d = dimension_of(r, cursor_int(c));
        int32_t alike = r->is_binary ? cursor_int(c) : 1, tags = cursor_int(c);
        if (alike < 1 || alike > count)
            cursor_fail(c, "a block of %d elements does not fit the section", alike);
        for (; alike > 0 && !c->status; alike--, count--) {
            if (r->is_binary) cursor_int(c);
            int32_t physical = tags > 0 ? cursor_int(c) : 0;
            for (int k = 1; k < tags && !c->status; k++) cursor_int(c);
            element_read(r, d);
            if (physical) member_add(r, d, (int32_t)llabs(physical));
        }
    }
}

static void block_read(struct reader *r) {
    struct cursor *c = &r->c;
    struct entity_tag wanted = {cursor_int(c) % DIMENSIONS};
    wanted.entity = cursor_int(c);
    int d = dimension_of(r, cursor_int(c));
    const struct entity_tag *all = r->entity_tags.items;
    const struct entity_tag *first = all ? bsearch(&wanted, all, (size_t)r->entity_tags.count, sizeof wanted,
                                                   entity_compare)
                                         : NULL,
                            *end = first;
    while (first && first > all && entity_compare(first - 1, &wanted) == 0) first--;
    while (end && end < all + r->entity_tags.count && entity_compare(end, &wanted) == 0) end++;
    for (int64_t left = cursor_count(c); left > 0 && !c->status; left--) {
        cursor_size(c);
        element_read(r, d);
        for (const struct entity_tag *group = first; group != end; group++) member_add(r, d, group->tag);
    }
}

static void elements_read(struct reader *r) {
    if (!r->points) cursor_fail(&r->c, "there is no $Nodes section before the elements");
    int64_t blocks, count = section_counts(r, &blocks);
    if (r->is_legacy) legacy_elements_read(r, count);
    for (; blocks > 0 && !r->c.status; blocks--) block_read(r);
}

/* Format 2.2 lists an element again, perhaps reversed, each time that a group names it, which would double
 * its weight. */
static enum status repeats_merge(struct reader *r, int d) {
    int32_t *nodes = r->nodes[d].items, *moved, kept = 0;
    struct membership *members = r->members[d].items;
    int64_t corners = d + 1;
    TRY(ALLOC(r->scratch, moved, r->nodes[d].count));
    TRY(simplices_match(r->c.run, nodes, r->nodes[d].count, d + 1, moved));
    for (int64_t e = 0; e < r->nodes[d].count; e++) {
        if (moved[e] == e)
            memmove(nodes + corners * kept, nodes + corners * e, sizeof *nodes * (size_t)corners);
        moved[e] = moved[e] == e ? kept++ : moved[moved[e]];
    }
    for (int64_t k = 0; k < r->members[d].count; k++) members[k].element = moved[members[k].element];
    r->nodes[d].count = kept;
    return OK;
}

/* ---- Periodic nodes. */

/* The nodes are listed, so the transformation between their places is not needed. */
static void transformation_skip(struct reader *r) {
    enum { AFFINE_NUMBERS = 16 };
    struct cursor *c = &r->c, after = *c;
    int64_t count = r->is_legacy ? 0 : cursor_count(c);
    if (r->is_legacy && word_is(cursor_word(&after), "Affine")) {
        *c = after;
        count = AFFINE_NUMBERS;
    }
    for (; count > 0 && !c->status; count--) cursor_real(c);
}

static void periodic_read(struct reader *r) {
    struct cursor *c = &r->c;
    if (!r->points) cursor_fail(c, "there is no $Nodes section before the periodic nodes");
    /* Format 2.2 has this section as text even in a binary file. */
    c->is_binary = r->is_binary && !r->is_legacy;
    for (int64_t links = cursor_count(c); links > 0 && !c->status; links--) {
        for (int k = 0; k < 3; k++) cursor_int(c); /* the dimension, and the two entities */
        transformation_skip(r);
        for (int64_t pairs = cursor_count(c); pairs > 0 && !c->status; pairs--) {
            int32_t node = node_find(r, cursor_size(c));
            int32_t master = node_find(r, cursor_size(c));
            /* Gmsh also lists the nodes of entities that it did not save. */
            if (node < 0 || master < 0) continue;
            struct tie *added = list_extend(r, r->arena, &r->ties, sizeof *added);
            if (added) *added = (struct tie){.node = node, .master = master};
        }
    }
}

/* ---- Sections. */

static void section_read(struct reader *r, struct span name) {
    struct cursor *c = &r->c;
    char closer[64];
    snprintf(closer, sizeof closer, "$End%.*s", (int)MIN(span_size(name) - 1, 50), name.at + 1);
    if (word_is(name, "$PartitionedEntities")) cursor_fail(c, "the mesh is partitioned; save it whole");
    cursor_line(c);
    c->is_binary = r->is_binary && !word_is(name, FORMAT_MARK);
    if (word_is(name, FORMAT_MARK))
        format_read(r);
    else if (word_is(name, "$PhysicalNames"))
        names_read(r);
    else if (word_is(name, "$Entities"))
        entities_read(r);
    else if (word_is(name, "$Nodes"))
        c->status = nodes_read(r);
    else if (word_is(name, "$Elements"))
        elements_read(r);
    else if (word_is(name, "$Periodic"))
        periodic_read(r);
    else
        while (c->at < c->file.end &&
               !(*c->at == '$' &&
                 word_is((struct span){c->at, MIN(c->file.end, c->at + strlen(closer))}, closer)))
            c->at++;
    struct span word = cursor_word(c);
    if (span_size(word) == 0) cursor_fail(c, "the file is truncated: %s is missing", closer);
    if (!word_is(word, closer)) cursor_fail(c, "expected %s; the section is longer than it says", closer);
}

enum status gmsh_read(struct run *run, struct arena *arena, struct span file, struct mesh *mesh) {
    SCRATCH(scratch, arena);
    struct reader r = {{run, file, format_mark_find(file)}, arena, &scratch, mesh};
    *mesh = (struct mesh){0};
    for (struct span word; !r.c.status && span_size(word = cursor_word(&r.c)) > 0;)
        if (*word.at == '$') section_read(&r, word);
    TRY(r.c.status);
    for (int d = 0; d < DIMENSIONS; d++)
        if (r.nodes[d].count) mesh->dimension = d;
    for (int d = 0; d < DIMENSIONS; d++) {
        /* In format 4.1, two curves or surfaces may still have a facet in common. */
        if (r.is_legacy || d < mesh->dimension) TRY(repeats_merge(&r, d));
        mesh->elements[d] =
            (struct elements){r.nodes[d].count, r.members[d].count, r.nodes[d].items, r.members[d].items};
    }
    mesh->ties = r.ties.items;
    mesh->tie_count = r.ties.count;
    if (mesh->dimension < 2)
        return fail(run->err, ERR_INVALID,
                    "the mesh has no triangles or tetrahedra; once any physical group is defined, Gmsh saves "
                    "only those, so put the surface or volume in one");
    mesh->axes = mesh->dimension;
    for (int64_t node = 0; node < mesh->nodes; node++)
        if (r.points[3 * node + 2] != 0) mesh->axes = 3;
    for (int64_t k = 0; mesh->axes == 2 && k < 2 * mesh->nodes; k++)
        r.points[k] = r.points[k / 2 * 3 + k % 2];
    mesh->points = r.points;
    mesh->numbers = r.numbers;
    return OK;
}
