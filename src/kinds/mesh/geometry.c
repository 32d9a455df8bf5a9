/* A mesh's points and cells, its groups, and amounts that vary over it. */
#include "src/kinds/mesh/problem.h"

#include <stdio.h>
#include <stdlib.h>

#include "src/base/names.h"
#include "src/base/parallel.h"
#include "src/expr/evaluate.h"
#include "src/formats/dense.h"
#include "src/kinds/input.h"

enum { GRAIN = 1 << 14, GROUPS_NAMED_MAX = 64 };

static enum status aligned(struct run *run, const void **values, int64_t count, size_t bytes) {
    if ((uintptr_t)*values % bytes == 0) return OK;
    void *copy;
    TRY(arena_alloc(run->host, count, bytes, &copy));
    parallel_copy(copy, *values, count * (int64_t)bytes);
    *values = copy;
    return OK;
}

/* Quadrangles in 3D have four nodes too. Whether the first cells all lie in planes, as no tetrahedra do. */
static bool cells_are_flat(const struct mesh *mesh) {
    enum { SAMPLED = 100 };
    for (int64_t i = 0; i < cells_of(mesh).count && i < SAMPLED; i++) {
        struct simplex_shape shape = simplex_shape_of(cells_of(mesh), points_of(mesh), i);
        if (!shape_is_flat(&shape, 1e-7)) return false;
    }
    return true;
}

static enum status arrays_read(struct problem *p) {
    struct run *run = p->run;
    struct mesh *mesh = &p->mesh;
    struct array points, cells;
    char shape[SHAPE_TEXT_MAX];
    TRY(input_table(p->task, json_object_get(p->params->mesh.json, "points"), "mesh.points", -1, &points));
    TRY(input_table(p->task, json_object_get(p->params->mesh.json, "cells"), "mesh.cells", -1, &cells));
    if (points.rank != 2 || points.shape[0] == 0 || points.shape[1] < 2 || points.shape[1] > 3)
        return fail_field(run->err, "mesh.points",
                          "has shape %s, and must have a row of 2 or 3 coordinates for each node",
                          array_shape_text(&points, shape));
    int64_t corners = cells.rank == 2 && cells.shape[0] > 0 ? cells.shape[1] : 0;
    if (corners < 3 || corners > points.shape[1] + 1)
        return fail_field(
            run->err, "mesh.cells",
            "has shape %s%s; only triangles, and tetrahedra in 3D, are supported, with a row for each",
            array_shape_text(&cells, shape),
            corners == 2                    ? ", as lines have"
            : corners == 4                  ? ", as quadrangles have"
            : corners == 8                  ? ", as hexahedra have"
            : corners == 6 || corners == 10 ? ", as prisms or second-order cells have"
                                            : "");
    *mesh = (struct mesh){points.shape[0], (int)points.shape[1], (int)corners - 1};
    struct elements *own = &mesh->elements[mesh->dimension];
    own->count = cells.shape[0];
    TRY(error_blame(run->err, "mesh.points",
                    dense_finite(run, run->host, &points, "element ", array_count(&points),
                                 (const loose_float64 **)&mesh->points, &(double){0})));
    TRY(error_blame(run->err, "mesh.cells",
                    dense_nodes(run, run->host, &cells, p->params->index_base, mesh->nodes,
                                (const loose_int32 **)&own->nodes)));
    TRY(aligned(run, (const void **)&mesh->points, array_count(&points), sizeof *mesh->points));
    TRY(aligned(run, (const void **)&own->nodes, array_count(&cells), sizeof *own->nodes));
    return corners == 4 && cells_are_flat(mesh)
               ? fail_field(run->err, "mesh.cells",
                            "are flat, as quadrangles are; only triangles and tetrahedra are supported")
               : OK;
}

enum status geometry_read(struct problem *p) {
    TRY(named_arrays_are_one(p->params->mesh.json)
            ? input_mesh(p->task, p->params->mesh.json, "mesh", &p->mesh)
            : arrays_read(p));
    p->nodes = p->mesh.nodes;
    return OK;
}

/* ---- Groups. */

/* The elements of one dimension that have any of the tags, each once. */
static enum status members_gather(struct problem *p, int dimension, const int64_t *tags, int64_t tag_count,
                                  struct group *group) {
    const struct elements *all = &p->mesh.elements[dimension];
    SCRATCH(scratch, p->run->host);
    bool *is_member;
    int64_t count = 0;
    TRY(ALLOC(&scratch, is_member, all->count));
    memset(is_member, false, (size_t)all->count);
    for (int64_t t = 0; t < tag_count; t++) {
        for (int64_t k = 0; k < all->member_count; k++)
            if (all->members[k].tag == tags[t]) is_member[all->members[k].element] = true;
        TRY(run_poll(p->run));
    }
    for (int64_t i = 0; i < all->count; i++) count += is_member[i];
    int32_t *places, *nodes;
    TRY(ALLOC(p->run->host, places, count));
    TRY(ALLOC(p->run->host, nodes, count * (dimension + 1)));
    *group = (struct group){{count, dimension + 1, nodes}, places};
    for (int64_t i = 0; i < all->count; i++) {
        if (!is_member[i]) continue;
        *places++ = (int32_t)i;
        nodes = mempcpy(nodes, all->nodes + i * (dimension + 1), sizeof *nodes * (size_t)(dimension + 1));
    }
    return OK;
}

/* Several tags may have one name. */
static enum status named_gather(struct problem *p, int dimension, const char *name, struct group *group) {
    const struct mesh *mesh = &p->mesh;
    SCRATCH(scratch, p->run->host);
    int64_t *tags, count = 0;
    TRY(ALLOC(&scratch, tags, mesh->name_count));
    for (int64_t k = 0; k < mesh->name_count; k++)
        if (mesh->names[k].dimension == dimension && strcmp(mesh->names[k].text, name) == 0)
            tags[count++] = mesh->names[k].tag;
    *group = (struct group){0};
    return count ? members_gather(p, dimension, tags, count, group) : OK;
}

static enum status group_unknown(struct problem *p, const char *key, const char *path, int dimension) {
    const char *known[GROUPS_NAMED_MAX + 2] = {NULL};
    char tags[GROUPS_NAMED_MAX][16];
    int count = 0;
    if (dimension != p->mesh.dimension) known[count++] = WHOLE_SURFACE;
    for (const struct group_name *name = p->mesh.names; name && name < p->mesh.names + p->mesh.name_count;
         name++) {
        bool fits = dimension < 0 || name->dimension == dimension;
        if (strcmp(name->text, key) == 0)
            return fits ? fail_field(p->run->err, path,
                                     "the group has no elements in the file; Gmsh drops the groups of format "
                                     "2.2 when it saves all elements")
                        : fail_field(p->run->err, path,
                                     "is a group of dimension %d, and this needs one of dimension %d",
                                     name->dimension, dimension);
        if (fits && count < GROUPS_NAMED_MAX) known[count++] = name->text;
    }
    const struct elements *elements = &p->mesh.elements[dimension < 0 ? p->mesh.dimension - 1 : dimension];
    for (int64_t k = 0; k < elements->member_count && count < GROUPS_NAMED_MAX; k++) {
        if (k && elements->members[k].tag == elements->members[k - 1].tag) continue;
        snprintf(tags[count], sizeof *tags, "%d", elements->members[k].tag);
        if (names_find(known, tags[count]) < 0) known[count] = tags[count], count++;
    }
    return fail_unknown(p->run->err, path, "group", key, known);
}

enum status group_find(struct problem *p, const char *key, const char *path, int dimension,
                       struct group *group) {
    const struct mesh *mesh = &p->mesh;
    if (dimension != mesh->dimension && strcmp(key, WHOLE_SURFACE) == 0) {
        TRY(surface_find(p));
        *group = (struct group){p->surface.outer};
        for (int64_t k = 0; k < mesh->name_count; k++)
            if (strcmp(mesh->names[k].text, key) == 0)
                json_array_append_new(
                    p->notes,
                    json_sprintf("%s is the whole outer surface; the file's group of that name is tag %d",
                                 path, mesh->names[k].tag));
        if (group->simplices.count) return OK;
        return fail_field(p->run->err, path, "%s",
                          p->surface.periodic.count
                              ? "the mesh is periodic on all sides, and has no outer surface; "
                                "\"periodic\": false ignores the file's $Periodic section"
                              : "the mesh is closed, and has no outer edge");
    }
    char *end;
    int64_t tag = strtoll(key, &end, 10);
    for (int by_tag = 0; by_tag <= (*key && !*end); by_tag++) {
        for (int k = 1; k <= mesh->dimension + 1; k++) {
            int d = (2 * mesh->dimension + 1 - k) % (mesh->dimension + 1);
            if (dimension >= 0 && d != dimension) continue;
            TRY(by_tag ? members_gather(p, d, &tag, 1, group) : named_gather(p, d, key, group));
            if (group->simplices.count) return OK;
        }
    }
    return group_unknown(p, key, path, dimension);
}

/* ---- Amounts. */

struct centring {
    const struct mesh *mesh;
    struct simplices simplices;
    double *centres;
};

static void centres_find(void *context, int64_t begin, int64_t end) {
    const struct centring *c = context;
    for (int64_t i = begin; i < end; i++) {
        for (int axis = 0; axis < 3; axis++) {
            double sum = 0;
            for (int k = 0; k < c->simplices.corners && axis < c->mesh->axes; k++)
                sum +=
                    c->mesh
                        ->points[(int64_t)c->simplices.nodes[i * c->simplices.corners + k] * c->mesh->axes +
                                 axis];
            c->centres[axis * c->simplices.count + i] = sum / c->simplices.corners;
        }
    }
}

static int64_t first_out_of_bounds(const double *values, int64_t count, double least) {
    for (int64_t i = 0; i < count; i++)
        if (!(values[i] >= least) || isinf(values[i])) return i;
    return -1;
}

static const char *bound_text(double least) {
    return least > 0 ? "finite and above 0" : least == 0 ? "finite and not negative" : "finite";
}

enum status amounts_bound(struct problem *p, const char *path, const double *values, int64_t count,
                          double least) {
    int64_t bad = first_out_of_bounds(values, count, least);
    if (bad < 0) return OK;
    if (count == 1)
        return fail_field(p->run->err, path, "is %g, and must be %s", values[bad], bound_text(least));
    return fail_field(p->run->err, path, "element [%lld] is %g, and must be %s", (long long)bad, values[bad],
                      bound_text(least));
}

enum status amount_evaluate(struct problem *p, const json_t *amount, const char *path, struct simplices where,
                            double least, double *values) {
    if (json_is_number(amount)) {
        double number = json_number_value(amount);
        for (int64_t i = 0; i < where.count; i++) values[i] = number;
        return amounts_bound(p, path, &number, 1, least);
    }
    SCRATCH(scratch, p->run->host);
    struct formula formula = {path, json_string_value(amount)};
    struct centring centring = {&p->mesh, where};
    TRY(formula_parse_in(&formula, coordinate_names, &scratch));
    TRY(ALLOC(&scratch, centring.centres, 3 * where.count));
    parallel_for(where.count, GRAIN, centres_find, &centring);
    TRY(formula_evaluate(p->run, &formula, centring.centres, (int32_t)where.count, values));
    int64_t bad = first_out_of_bounds(values, where.count, least);
    if (bad < 0) return OK;
    const double *at = centring.centres + bad;
    return fail_field(p->run->err, path, "is %g at (%g, %g, %g), and must be %s", values[bad], at[0],
                      at[where.count], at[2 * where.count], bound_text(least));
}

enum status geometry_output(struct problem *p) {
    struct simplices cells = cells_of(&p->mesh);
    if (!cells.count) return OK;
    TRY(task_output(p->task, "points",
                    (struct array){DTYPE_FLOAT64, 2, {p->nodes, p->mesh.axes}, p->mesh.points}));
    TRY(task_output(p->task, "cells",
                    (struct array){DTYPE_INT32, 2, {cells.count, cells.corners}, cells.nodes}));
    return task_output(p->task, "node_numbers", array_vector(DTYPE_INT64, p->mesh.numbers, p->nodes));
}
