/* The `mesh` kind: a value at each node of a graph or mesh, relaxed by sweeps or solved for. */
#pragma once

#include "src/kinds/fields.h"

enum { WEIGHTS_AUTO, WEIGHTS_UNIFORM, WEIGHTS_FEM };

struct mesh_params {
    json_t *neighbors, *neighbor_counts, *neighbor_ends, *values;
    struct named_arrays mesh, fixed, conductivity, source, flux;
    struct any_json convection;
    int64_t index_base, sweeps;
    double tolerance, damping;
    choice weights, precision;
    bool periodic, allow_touching;
};

/* Whether the weights are those of finite elements. */
bool weights_are_fem(const struct mesh_params *params, bool has_sweeps);

/* What text may use. */
extern const char *const coordinate_names[];

/* Whether `fixed` is {"nodes", "values"}, and not by group. */
bool fixed_is_listed(const json_t *fixed);

/* A group's convection is {"coefficient", "ambient"}, or a list of the two. */
struct convection {
    json_t *coefficient, *ambient;
};
struct convection convection_of(const json_t *given);
