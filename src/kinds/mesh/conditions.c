/* What a request says of the nodes, the regions and the boundary. */
#include "src/kinds/mesh/problem.h"

#include <float.h>

#include "src/base/parallel.h"
#include "src/formats/dense.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/input.h"

#define ANY_NUMBER (-(double)INFINITY)

/* ---- Starting and fixed values. */

/* One number, or one for each of `count` things. */
static enum status vector_take(struct run *run, const struct array *array, const char *path, int64_t count,
                               const char *things, double *values) {
    char shape[SHAPE_TEXT_MAX];
    if (array->rank > 0 && (!array_is_vector(array) || array_count(array) != count))
        return fail_field(run->err, path,
                          "has shape %s, and must be one number, or one for each of the %lld %s",
                          array_shape_text(array, shape), (long long)count, things);
    SCRATCH(scratch, run->host);
    const loose_float64 *checked;
    TRY(error_blame(run->err, path,
                    dense_finite(run, &scratch, array, array->rank ? "element " : "the value", count,
                                 &checked, &(double){0})));
    parallel_copy(values, checked, count * (int64_t)sizeof *values);
    return OK;
}

/* The numbers of the nodes that a mask of booleans picks. */
static enum status mask_expand(struct problem *p, struct array *array) {
    double *picked;
    int64_t count = 0;
    if (array_count(array) != p->nodes)
        return fail_field(p->run->err, "fixed.nodes",
                          "is a mask, and must have one boolean for each of the %lld nodes",
                          (long long)p->nodes);
    TRY(ALLOC(p->run->host, picked, p->nodes));
    for (int64_t i = 0; i < p->nodes; i++)
        if (array_get(array, i) != 0) picked[count++] = (double)(i + p->params->index_base);
    *array = array_vector(DTYPE_FLOAT64, picked, count);
    return OK;
}

static enum status listed_fix(struct problem *p) {
    struct run *run = p->run;
    const json_t *given = json_object_get(p->params->fixed.json, "values");
    struct array array;
    const loose_int32 *listed;
    TRY(input_dense(p->task, json_object_get(p->params->fixed.json, "nodes"), "fixed.nodes", -1, &array));
    if (array.dtype == DTYPE_BOOL) TRY(mask_expand(p, &array));
    TRY(error_blame(run->err, "fixed.nodes",
                    dense_nodes(run, run->host, &array, p->params->index_base, p->nodes, &listed)));
    int64_t count = array_count(&array);
    int32_t *nodes;
    double *values;
    TRY(ALLOC(run->host, nodes, count));
    TRY(ALLOC(run->host, values, count));
    memcpy(nodes, listed, sizeof *nodes * (size_t)count);
    if (!json_is_string(given)) TRY(input_dense(p->task, given, "fixed.values", count, &array));
    TRY(json_is_string(given) ? amount_evaluate(p, given, "fixed.values", (struct simplices){count, 1, nodes},
                                                ANY_NUMBER, values)
                              : vector_take(run, &array, "fixed.values", count, "fixed nodes", values));
    for (int64_t k = 0; k < count; k++) {
        if (p->role[nodes[k]] == ROLE_FIXED && p->values[nodes[k]] != values[k])
            return fail_field(run->err, "fixed.nodes", "lists node %lld twice, with the values %g and %g",
                              (long long)(nodes[k] + p->params->index_base), p->values[nodes[k]], values[k]);
        p->role[nodes[k]] = ROLE_FIXED;
        p->values[nodes[k]] = values[k];
    }
    return OK;
}

static enum status group_fix(struct problem *p, const char *key, const json_t *amount) {
    char path[PATH_TEXT_MAX];
    struct group group;
    TRY(group_find(p, key, path_join("fixed", key, path), -1, &group));
    struct simplices corners = {group.simplices.count * group.simplices.corners, 1, group.simplices.nodes};
    SCRATCH(scratch, p->run->host);
    double *values;
    TRY(ALLOC(&scratch, values, corners.count));
    TRY(amount_evaluate(p, amount, path, corners, ANY_NUMBER, values));
    for (int64_t k = 0; k < corners.count; k++)
        p->role[corners.nodes[k]] = ROLE_FIXED, p->values[corners.nodes[k]] = values[k];
    return OK;
}

/* Where groups share a node, the later one wins, and any wins over the whole surface. */
enum status start_read(struct problem *p, const struct array *values) {
    json_t *fixed = p->params->fixed.json, *amount, *surface = json_object_get(fixed, WHOLE_SURFACE);
    TRY(ALLOC(p->run->host, p->values, p->nodes));
    TRY(ALLOC(p->run->host, p->role, p->nodes));
    memset(p->role, ROLE_FREE, (size_t)p->nodes);
    TRY(vector_take(p->run, values, "values", p->nodes, "nodes", p->values));
    if (fixed_is_listed(fixed)) return listed_fix(p);
    if (surface) TRY(group_fix(p, WHOLE_SURFACE, surface));
    const char *key;
    json_object_foreach (fixed, key, amount)
        if (strcmp(key, WHOLE_SURFACE) != 0) TRY(group_fix(p, key, amount));
    return OK;
}

/* ---- Regions. */

/* A cell takes the mean of its nodes' values. */
static enum status cells_from_array(struct problem *p, const json_t *spec, const char *path, double least,
                                    double *each) {
    struct simplices cells = cells_of(&p->mesh);
    struct array array;
    TRY(input_dense(p->task, spec, path, -1, &array));
    bool is_by_node = array_count(&array) == p->nodes;
    if (is_by_node && cells.count == p->nodes)
        return fail_field(
            p->run->err, path,
            "may be by cell or by node, since the mesh has %lld of each; give it as text or by region",
            (long long)p->nodes);
    SCRATCH(scratch, p->run->host);
    double *given = each;
    if (is_by_node) TRY(ALLOC(&scratch, given, p->nodes));
    TRY(vector_take(p->run, &array, path, is_by_node ? p->nodes : cells.count, "cells, or for each node",
                    given));
    for (int64_t i = 0; is_by_node && i < cells.count; i++) {
        each[i] = 0;
        for (int k = 0; k < cells.corners; k++)
            each[i] += given[cells.nodes[i * cells.corners + k]] / cells.corners;
    }
    return amounts_bound(p, path, given, is_by_node ? p->nodes : cells.count, least);
}

static enum status cells_from_regions(struct problem *p, json_t *regions, const char *field, double least,
                                      double *each) {
    int64_t count = cells_of(&p->mesh).count;
    for (int64_t i = 0; i < count; i++) each[i] = least > 0 ? (double)NAN : 0;
    const char *key;
    json_t *amount;
    json_object_foreach (regions, key, amount) {
        SCRATCH(scratch, p->run->host);
        char path[PATH_TEXT_MAX];
        struct group group;
        double *values;
        TRY(group_find(p, key, path_join(field, key, path), p->mesh.dimension, &group));
        TRY(ALLOC(&scratch, values, group.simplices.count));
        TRY(amount_evaluate(p, amount, path, group.simplices, least, values));
        for (int64_t k = 0; k < group.simplices.count; k++) each[group.places[k]] = values[k];
    }
    const struct elements *cells = &p->mesh.elements[p->mesh.dimension];
    for (int64_t k = 0; k < cells->member_count; k++)
        if (isnan(each[cells->members[k].element]))
            return fail_field(p->run->err, field, "has no value for the region with tag %d",
                              cells->members[k].tag);
    for (int64_t i = 0; i < count; i++)
        if (isnan(each[i]))
            return fail_field(p->run->err, field,
                              "has no value for cell %lld, counting from 0, which is in no region",
                              (long long)i);
    return OK;
}

static enum status cells_coefficient(struct problem *p, json_t *given, const char *field, double least,
                                     struct coefficient *coefficient) {
    struct simplices cells = cells_of(&p->mesh);
    if (!given) return OK;
    if (json_is_number(given))
        return amount_evaluate(p, given, field, (struct simplices){1}, least, &coefficient->usual);
    double *each;
    TRY(ALLOC(p->run->host, each, cells.count));
    coefficient->each = each;
    if (json_is_string(given)) return amount_evaluate(p, given, field, cells, least, each);
    return named_arrays_are_one(given) ? cells_from_array(p, given, field, least, each)
                                       : cells_from_regions(p, given, field, least, each);
}

/* ---- Flux and convection. */

static enum status facets_read(struct problem *p, const char *field, const char *key, const json_t *flux,
                               struct convection convection, struct element_set *set) {
    char path[PATH_TEXT_MAX], inner[PATH_TEXT_MAX];
    struct group group;
    TRY(group_find(p, key, path_join(field, key, path), p->mesh.dimension - 1, &group));
    struct simplices facets = group.simplices;
    TRY(periodic_facets_refuse(p, facets, path));
    double *load, *mass = NULL;
    TRY(ALLOC(p->run->host, load, facets.count));
    TRY(amount_evaluate(p, flux ? flux : convection.ambient, flux ? path : path_join(path, "ambient", inner),
                        facets, ANY_NUMBER, load));
    if (!flux) TRY(ALLOC(p->run->host, mass, facets.count));
    if (!flux)
        TRY(amount_evaluate(p, convection.coefficient, path_join(path, "coefficient", inner), facets, 0,
                            mass));
    *set = (struct element_set){facets, .mass = {mass}, .load = {load}};
    bool has_effect = false;
    for (int64_t i = 0; i < facets.count; i++) {
        if (mass && isnan(p->level)) p->level = load[i];
        if (mass) load[i] = mass[i] * (load[i] - p->level);
        for (int k = 0; k < facets.corners; k++) {
            uint8_t *role = &p->role[master_of(p->master, facets.nodes[i * facets.corners + k])];
            has_effect |= *role != ROLE_FIXED;
            if (mass && mass[i] > 0 && *role == ROLE_FREE) *role = ROLE_COOLED;
        }
    }
    return has_effect
               ? OK
               : fail_field(
                     p->run->err, path,
                     "would have no effect, since all its nodes are fixed; fix the other sides by name");
}

enum status element_sets_read(struct problem *p) {
    const struct mesh_params *params = p->params;
    TRY(ALLOC(
        p->run->host, p->sets,
        (int64_t)(1 + json_object_size(params->flux.json) + json_object_size(params->convection.json))));
    struct element_set *set = p->sets;
    *set = (struct element_set){cells_of(&p->mesh), .stiffness.usual = 1};
    TRY(cells_coefficient(p, params->conductivity.json, "conductivity", DBL_MIN, &set->stiffness));
    TRY(cells_coefficient(p, params->source.json, "source", ANY_NUMBER, &set->load));
    const char *key;
    json_t *given;
    json_object_foreach (params->flux.json, key, given)
        TRY(facets_read(p, "flux", key, given, (struct convection){0}, ++set));
    json_object_foreach (params->convection.json, key, given)
        TRY(facets_read(p, "convection", key, NULL, convection_of(given), ++set));
    p->set_count = (int)(set - p->sets) + 1;
    return OK;
}
