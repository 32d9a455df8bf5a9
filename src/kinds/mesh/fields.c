#include "src/kinds/mesh/mesh.h"

#include "src/base/embed.h"
#include "src/base/json.h"
#include "src/base/names.h"
#include "src/expr/parse.h"
#include "src/kinds/array_spec.h"
#include "src/kinds/kind.h"

const char *const coordinate_names[] = {"x", "y", "z", NULL};

static const struct field fields[] = {
    {FIELD(mesh_params, neighbors), .doc = "Each node's neighbours: a list for each node, or one flat list "
                                           "with neighbor_counts or neighbor_ends."},
    {FIELD(mesh_params, neighbor_counts), .doc = "How many neighbours each node has."},
    {FIELD(mesh_params, neighbor_ends), .doc = "The running totals of those counts."},
    {FIELD(mesh_params, mesh), .may_be_one = true,
     .doc = "In place of neighbors: a Gmsh file, or {\"points\", \"cells\"} of triangles or tetrahedra."},
    {FIELD(mesh_params, index_base), .max = 1, .preset = "0",
     .doc = "The number of the first node, throughout the request."},
    {FIELD(mesh_params, values), .preset = "0", .doc = "Each node's value at the start."},
    {FIELD(mesh_params, fixed),
     .doc = "Values that do not change: {\"nodes\", \"values\"}, or a number or text in x, y, z for each "
            "group. \"boundary\" is the whole outer surface."},
    {FIELD(mesh_params, sweeps), .max = 1e12,
     .doc = "Exactly this many Jacobi sweeps. Without it, the converged field is found."},
    {FIELD(mesh_params, damping), .min = 1e-9, .max = 1, .preset = "1",
     .doc = "The share of the way to the neighbours' mean that a sweep goes."},
    {FIELD(mesh_params, tolerance), .min = 1e-16, .max = 1,
     .doc = "The relative residual of the converged field, as for the linear kind."},
    {FIELD(mesh_params, weights), .choices = (const char *const[]){"auto", "uniform", "fem", NULL},
     .preset = "auto",
     .doc =
         "uniform is the plain mean; fem solves -div(k grad u) = f with linear elements. auto is fem for a "
         "mesh with no sweeps, and otherwise uniform."},
    {FIELD(mesh_params, conductivity), .may_be_one = true,
     .doc = "k: a number, text in x, y, z, an array by cell or node, or one for each region. Default: 1."},
    {FIELD(mesh_params, source), .may_be_one = true, .doc = "f, in the same forms. Default: 0."},
    {FIELD(mesh_params, flux),
     .doc = "The inward flux k du/dn for each boundary group, as a number or text."},
    {FIELD(mesh_params, convection),
     .doc = "{\"coefficient\": h, \"ambient\": a} for each boundary group, for an outward flux h (u - a)."},
    {FIELD(mesh_params, periodic), .preset = "true",
     .doc = "Whether the nodes that a Gmsh file's $Periodic section pairs share one value."},
    {FIELD(mesh_params, allow_touching), .preset = "false",
     .doc =
         "Accepts parts that touch or overlap without sharing nodes, as a crack's faces do. Nothing passes "
         "between them."},
    {FIELD(mesh_params, precision), .choices = precision_names, .preset = "float64",
     .doc = "Of plain sweeps, and of the output."},
    {0}};

bool weights_are_fem(const struct mesh_params *params, bool has_sweeps) {
    return params->weights == WEIGHTS_AUTO ? params->mesh.json && !has_sweeps
                                           : params->weights == WEIGHTS_FEM;
}

bool fixed_is_listed(const json_t *fixed) {
    return json_object_get(fixed, "nodes") || json_object_get(fixed, "values");
}

struct convection convection_of(const json_t *given) {
    if (json_array_size(given) == 2)
        return (struct convection){json_array_get(given, 0), json_array_get(given, 1)};
    return (struct convection){json_object_get(given, "coefficient"), json_object_get(given, "ambient")};
}

static enum status amount_check(const json_t *amount, const char *path, struct error *err) {
    if (json_is_number(amount)) return OK;
    if (!json_is_string(amount)) return fail_field(err, path, "must be a number, or text in x, y and z");
    return formula_check((struct formula){path, json_string_value(amount)}, coordinate_names, err);
}

static enum status amounts_check(json_t *given, const char *field, struct error *err) {
    if (named_arrays_are_one(given)) return json_is_string(given) ? amount_check(given, field, err) : OK;
    char path[PATH_TEXT_MAX];
    const char *key;
    json_t *amount;
    json_object_foreach (given, key, amount) TRY(amount_check(amount, path_join(field, key, path), err));
    return OK;
}

static enum status convection_check(json_t *given, struct error *err) {
    if (given && (!json_is_object(given) || json_is_number(json_object_get(given, "coefficient"))))
        return fail_field(err, "convection",
                          "must be an object such as {\"boundary\": {\"coefficient\": 7, \"ambient\": 20}}");
    char path[PATH_TEXT_MAX], inner[PATH_TEXT_MAX];
    const char *key;
    json_t *group;
    json_object_foreach (given, key, group) {
        path_join("convection", key, path);
        if (json_array_size(group) != 2)
            TRY(members_check(group, path, (const char *const[]){"coefficient", "ambient", NULL}, err));
        TRY(amount_check(convection_of(group).coefficient, path_join(path, "coefficient", inner), err));
        TRY(amount_check(convection_of(group).ambient, path_join(path, "ambient", inner), err));
    }
    return OK;
}

static enum status graph_check(const struct mesh_params *p, struct error *err) {
    json_t *mesh = p->mesh.json, *values = json_object_get(p->fixed.json, "values");
    if (!mesh == !p->neighbors) return fail_field(err, "mesh", "or else neighbors is required, and not both");
    if (p->neighbor_counts && p->neighbor_ends)
        return fail_field(err, "neighbor_ends", "says the same as neighbor_counts; give one of them");
    if (mesh && (p->neighbor_counts || p->neighbor_ends))
        return fail_field(err, p->neighbor_ends ? "neighbor_ends" : "neighbor_counts",
                          "belongs with neighbors, not with a mesh");
    if (mesh && !named_arrays_are_one(mesh))
        TRY(members_check(mesh, "mesh", (const char *const[]){"points", "cells", NULL}, err));
    if (mesh && named_arrays_are_one(mesh) && array_spec_form(mesh) != FORM_DATASET)
        return fail_field(err, "mesh",
                          "must be {\"points\", \"cells\"} or a Gmsh file: upload it to /v1/datasets, or "
                          "send it with curl -F mesh=@FILE");
    if (!mesh && p->weights == WEIGHTS_FEM)
        return fail_field(err, "weights", "\"fem\" needs a mesh with points and cells");
    if (!mesh && json_object_size(p->fixed.json) &&
        (!fixed_is_listed(p->fixed.json) || json_is_string(values)))
        return fail_field(
            err, "fixed",
            "must be {\"nodes\", \"values\"} in numbers, since neighbors have no groups or coordinates");
    if (!fixed_is_listed(p->fixed.json)) return amounts_check(p->fixed.json, "fixed", err);
    if (json_object_size(p->fixed.json) > 2)
        return fail_field(err, "fixed", "must be either {\"nodes\", \"values\"} or by group, not both");
    TRY(members_check(p->fixed.json, "fixed", (const char *const[]){"nodes", "values", NULL}, err));
    return json_is_string(values) ? amount_check(values, "fixed.values", err) : OK;
}

static enum status check(const void *untyped, struct error *err) {
    const struct mesh_params *p = untyped;
    TRY(graph_check(p, err));
    if (p->sweeps > 0 && p->tolerance > 0)
        return fail_field(
            err, "tolerance",
            "asks for the converged field, and sweeps for a number of sweeps; give one of them");
    const struct {
        const char *name;
        json_t *given;
    } physics[] = {{"conductivity", p->conductivity.json},
                   {"source", p->source.json},
                   {"flux", p->flux.json},
                   {"convection", p->convection.json}};
    for (int k = 0; k < COUNT_OF(physics); k++) {
        if (physics[k].given && !weights_are_fem(p, p->sweeps > 0))
            return fail_field(err, physics[k].name, "needs \"weights\": \"fem\"");
        if (physics[k].given != p->convection.json)
            TRY(amounts_check(physics[k].given, physics[k].name, err));
    }
    return convection_check(p->convection.json, err);
}

/* Lists of unequal length are no array, so they become a flat one with counts. */
static enum status normalise(json_t *request, struct error *err) {
    json_t *lists = json_object_get(request, "neighbors");
    size_t count = json_array_size(lists), first = json_array_size(json_array_get(lists, 0));
    bool is_ragged = count > 0 && first == 0;
    for (size_t k = 0; k < count; k++) {
        if (!json_is_array(json_array_get(lists, k))) return OK;
        is_ragged |= json_array_size(json_array_get(lists, k)) != first;
    }
    if (!is_ragged) return OK;
    for (int k = 0; k < 2; k++) {
        const char *name = k ? "neighbor_ends" : "neighbor_counts";
        if (json_object_get(request, name) && !json_is_null(json_object_get(request, name)))
            return fail_field(err, name,
                              "belongs with a flat list of neighbors, not with a list for each node");
    }
    json_auto_t *flat = json_array();
    json_auto_t *counts = json_array();
    int failed = 0;
    for (size_t k = 0; k < count; k++)
        failed |= json_array_extend(flat, json_array_get(lists, k)) |
                  json_array_append_new(counts,
                                        json_integer((json_int_t)json_array_size(json_array_get(lists, k))));
    return failed || json_object_set(request, "neighbor_counts", counts) ||
                   json_object_set(request, "neighbors", flat)
               ? fail_memory(err)
               : OK;
}

EMBED(mesh_example, "examples/ring.json");
EMBED(mesh_views, "src/kinds/mesh/views.json");

const struct kind mesh_kind = {
    .name = "mesh",
    .doc = "Relaxes values on a graph or mesh, or solves a Poisson problem on it with finite elements.",
    .fields = fields,
    .params_size = sizeof(struct mesh_params),
    .outputs = (const char *const[]){"values", "residual_history", "points", "cells", "node_numbers", NULL},
    .example = mesh_example,
    .views = mesh_views,
    .check = check,
    .normalise = normalise};
